//! etcd on Unix sockets and kube-apiserver on loopback, with a token for each of the sandbox's users.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use base64::Engine;
use rcgen::CertificateParams;
use ring::rand::SystemRandom;
use serde_json::json;

use super::process::{Children, free_port};
use super::tools::Tools;
use crate::api::names::hex;
use crate::hub::Hub;
use crate::webhook::tls::new_key;
use crate::webhook::trust::HUB_AGENT_GROUP;

/// The group that the loop's permissions are bound to.
pub const DRIVERS: &str = "sandbox:drivers";

/// The same for release on change.
pub const RELEASERS: &str = "sandbox:releasers";

const ETCD_SOCKET: &str = "etcd.sock:0";

#[derive(Clone, Copy)]
pub struct User {
    pub name: &'static str,
    groups: &'static [&'static str],
    pub kubeconfig: &'static str,
}

pub const ADMIN: User = User { name: "sandbox-admin", groups: &["system:masters"], kubeconfig: "kubeconfig" };
pub const HUB_AGENT: User = User {
    name: "system:serviceaccount:fleet-system:hub-agent-sa",
    groups: &["system:serviceaccounts", HUB_AGENT_GROUP],
    kubeconfig: "hub-agent.kubeconfig",
};
pub const GUARD: User = User {
    name: "system:serviceaccount:fleet-gate:fleetgate",
    groups: &["system:serviceaccounts", "system:serviceaccounts:fleet-gate"],
    kubeconfig: "fleetgate.kubeconfig",
};
/// The same service account, with the permissions of the loops too.
pub const DRIVER: User = User {
    groups: &[GUARD.groups[0], GUARD.groups[1], DRIVERS],
    kubeconfig: "fleetgate-drive.kubeconfig",
    ..GUARD
};
/// Each of those two with the permissions for release on change too.
pub const RELEASING_GUARD: User = User {
    groups: &[GUARD.groups[0], GUARD.groups[1], RELEASERS],
    kubeconfig: "fleetgate-auto.kubeconfig",
    ..GUARD
};
pub const RELEASING_DRIVER: User = User {
    groups: &[GUARD.groups[0], GUARD.groups[1], DRIVERS, RELEASERS],
    kubeconfig: "fleetgate-drive-auto.kubeconfig",
    ..GUARD
};
pub const MEMBER_AGENT: User =
    User { name: "member-agent", groups: &["members"], kubeconfig: "member-agent.kubeconfig" };

pub struct ControlPlane {
    dir: PathBuf,
    /// Of its files and logs.
    prefix: &'static str,
    pub url: String,
}

impl ControlPlane {
    pub async fn start(prefix: &'static str, tools: &Tools, children: &mut Children) -> Result<Self> {
        let port = free_port()?;
        let plane = Self { dir: children.dir.clone(), prefix, url: format!("https://127.0.0.1:{port}") };
        let dir = &plane.dir;
        plane.write_credentials()?;
        // Any user of the machine could reach a port. etcd wants a socket's name in the form host:port, and
        // a relative one stays within the limit on its length, however deep the folder is.
        let etcd_url = format!("unix://{prefix}{ETCD_SOCKET}");
        let peer_url = format!("unix://{prefix}etcd-peer.sock:0");

        let mut etcd = children.command(&tools.etcd);
        etcd.current_dir(dir).env("ETCD_UNSUPPORTED_ARCH", "arm64").args([
            &format!("--data-dir={prefix}etcd"),
            "--unsafe-no-fsync",
            &format!("--listen-client-urls={etcd_url}"),
            &format!("--advertise-client-urls={etcd_url}"),
            &format!("--listen-peer-urls={peer_url}"),
            &format!("--initial-advertise-peer-urls={peer_url}"),
            &format!("--initial-cluster=default={peer_url}"),
        ]);
        children.spawn(&format!("{prefix}etcd"), &mut etcd)?;
        let is_listening = async || Ok(plane.file(ETCD_SOCKET).metadata()?);
        children.wait_for("etcd", is_listening).await?;

        let mut api_server = children.command(&tools.api_server);
        api_server.current_dir(dir).args([
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            &format!("--tls-cert-file={prefix}apiserver.crt"),
            &format!("--tls-private-key-file={prefix}apiserver.key"),
            &format!("--token-auth-file={prefix}tokens.csv"),
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            &format!("--service-account-key-file={prefix}service-accounts.pub"),
            &format!("--service-account-signing-key-file={prefix}service-accounts.key"),
            // No controller manager runs here to make each namespace's default service account.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        children.spawn(&format!("{prefix}kube-apiserver"), &mut api_server)?;
        let client = plane.connect(ADMIN).await?.client();
        let is_ready =
            async || Ok(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?);
        children.wait_for("kube-apiserver", is_ready).await?;
        Ok(plane)
    }

    fn write_credentials(&self) -> Result<()> {
        let write = |name: &str, text: &str| std::fs::write(self.file(name), text);
        let key = new_key()?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&key)?.pem();
        write("apiserver.crt", &certificate)?;
        write("apiserver.key", &key.serialize_pem())?;
        let signing = new_key()?;
        write("service-accounts.key", &signing.serialize_pem())?;
        write("service-accounts.pub", &signing.public_key_pem())?;

        let authority = base64::engine::general_purpose::STANDARD.encode(certificate);
        let cluster = json!({"server": self.url, "certificate-authority-data": authority});
        let mut tokens = String::new();
        for user in [ADMIN, HUB_AGENT, GUARD, DRIVER, RELEASING_GUARD, RELEASING_DRIVER, MEMBER_AGENT] {
            let random = ring::rand::generate::<[u8; 16]>(&SystemRandom::new());
            let token = hex(&random.map_err(|_| anyhow!("no source of randomness"))?.expose());
            tokens += &format!("{token},{name},{name},\"{}\"\n", user.groups.join(","), name = user.name);
            std::fs::write(self.token_file(user), &token)?;
            let kubeconfig = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "sandbox", "cluster": cluster}],
                "users": [{"name": "user", "user": {"token": token}}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "user"}}],
                "current-context": "sandbox",
            });
            write(user.kubeconfig, &kubeconfig.to_string())?;
        }
        Ok(write("tokens.csv", &tokens)?)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{}{name}", self.prefix))
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.file(user.kubeconfig)
    }

    pub fn token_file(&self, user: User) -> PathBuf {
        self.kubeconfig(user).with_added_extension("token")
    }

    pub async fn connect(&self, user: User) -> Result<Hub> {
        Hub::with_config(Hub::config(Some(&self.kubeconfig(user)), None).await?)
    }
}
