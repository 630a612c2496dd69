//! KubeFleet's real agents, from binaries that the user supplies.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use super::control_plane::{ADMIN, ControlPlane, HUB_AGENT, MEMBER_AGENT};
use super::process::{Children, free_port, say};
use super::setup;
use super::tools::Tools;
use crate::api::{
    CLUSTER_GROUP, ConditionStatus, Key, Kind, MemberCluster, Object, STORAGE_VERSION, Scope, Skipped,
};
use crate::hub::{Collection, Hub};

/// The member cluster that the real member agent serves.
pub const REAL_MEMBER: &str = "real-1";

pub struct HubAgent {
    pub binary: PathBuf,
    /// Added after the sandbox's own, so they win.
    pub flags: Vec<OsString>,
    pub webhooks: bool,
}

impl HubAgent {
    /// Its webhook server cannot be told where to listen, and takes port 9443 on every interface.
    pub fn check_stays_on_loopback(&self) -> Result<()> {
        ensure!(
            !self.flags.iter().any(|flag| flag.to_string_lossy().contains("enable-webhook")),
            "use --hub-agent-webhooks to turn the hub agent's webhooks on"
        );
        let routes =
            || std::fs::read_to_string("/proc/net/route").ok().map(|table| table.lines().skip(1).count());
        ensure!(
            !self.webhooks || routes() == Some(0),
            "the hub agent's webhooks listen on every interface, so they run only in a network namespace \
             that has nothing but loopback: unshare -rn sh -c 'ip link set lo up && fleetgate sandbox ...'"
        );
        Ok(())
    }

    pub async fn start(
        &self,
        drives_runs: bool,
        plane: &ControlPlane,
        children: &mut Children,
    ) -> Result<()> {
        say("Starting KubeFleet's hub agent...");
        if self.webhooks {
            let service = json!({
                "metadata": {"name": "fleetwebhook", "namespace": "fleet-system"},
                "spec": {"type": "ExternalName", "externalName": "localhost"},
            });
            setup::create::<Service>(&plane.connect(ADMIN).await?, service).await?;
        }
        let mut agent = children.command(&self.binary);
        agent.env("KUBECONFIG", plane.kubeconfig(HUB_AGENT)).env("POD_NAMESPACE", "fleet-system");
        agent.args([
            "--metrics-bind-address=0",
            "--health-probe-bind-address=0",
            "--enable-cluster-inventory-apis=false",
            "--webhook-client-connection-type=service",
            &format!("--enable-webhook={}", self.webhooks),
            &format!("--enable-guard-rail={}", self.webhooks),
            &format!("--enable-staged-update-run-apis={drives_runs}"),
        ]);
        children.spawn("hub-agent", agent.args(&self.flags))
    }
}

/// Removing a member deletes a namespace, and removing a placement relies on the garbage collector.
pub fn start_kube_controllers(tools: &Tools, plane: &ControlPlane, children: &mut Children) -> Result<()> {
    let binary = tools.api_server.with_file_name("kube-controller-manager");
    if !binary.is_file() {
        say("There is no kube-controller-manager beside kube-apiserver, so namespaces and members will not \
             finish deleting.");
        return Ok(());
    }
    let mut manager = children.command(&binary);
    manager.arg("--kubeconfig").arg(plane.kubeconfig(ADMIN)).args([
        "--controllers=namespace-controller,garbage-collector-controller",
        "--use-service-account-credentials",
        "--leader-elect=false",
        "--secure-port=0",
    ]);
    children.spawn("kube-controller-manager", &mut manager)
}

/// A second API server, which the member agent applies the hub's Work objects to.
pub async fn start_member(
    binary: &Path,
    hub: &ControlPlane,
    admin: &Hub,
    tools: &Tools,
    crds: &[CustomResourceDefinition],
    children: &mut Children,
) -> Result<()> {
    say("Starting a member cluster with KubeFleet's member agent...");
    let member = ControlPlane::start("member-", tools, children).await?;
    let applied_work = crds.iter().find(|crd| crd.spec.names.kind == "AppliedWork");
    let applied_work = std::slice::from_ref(applied_work.context("KUBEFLEET_CRDS has no AppliedWork")?);
    setup::install_crds(&member.connect(ADMIN).await?, applied_work, children).await?;

    let identity =
        json!({"kind": "User", "apiGroup": "rbac.authorization.k8s.io", "name": MEMBER_AGENT.name});
    let cluster = json!({
        "metadata": {"labels": {"env": "staging", "region": "east", "order": "0"}},
        "spec": {"identity": identity, "heartbeatPeriodSeconds": 5},
    });
    admin.create::<MemberCluster>(&Key::parse(REAL_MEMBER), cluster).await?;
    // The agent exits if it cannot read its namespace, which the hub agent has yet to grant.
    let as_member = hub.connect(MEMBER_AGENT).await?;
    let namespace = format!("fleet-member-{REAL_MEMBER}");
    let own = Collection::new(CLUSTER_GROUP, STORAGE_VERSION, "internalmemberclusters", Some(&namespace));
    let may_read = async || Ok(as_member.current_version(&own).await?);
    children.wait_for("the hub agent to admit the member", may_read).await?;

    let mut agent = children.command(binary);
    agent.env("KUBECONFIG", member.kubeconfig(ADMIN));
    agent.env("MEMBER_CLUSTER_NAME", REAL_MEMBER).env("HUB_SERVER_URL", &hub.url);
    agent.env("CONFIG_PATH", hub.token_file(MEMBER_AGENT)).env("CA_BUNDLE", hub.file("apiserver.crt"));
    for flag in ["metrics", "hub-metrics", "health-probe", "hub-health-probe"] {
        agent.arg(format!("--{flag}-bind-address=127.0.0.1:{}", free_port()?));
    }
    children.spawn("member-agent", &mut agent)
}

pub async fn all_have_joined(admin: &Hub) -> Result<()> {
    let members: Vec<Object<Skipped, ConditionStatus>> =
        admin.list_whole(&Collection::of(Kind::MemberCluster, Scope::Cluster, None), "").await?;
    for Object { metadata, status, .. } in members {
        ensure!(status.conditions.is_true("Joined"), "{} has not joined; see hub-agent.log", metadata.name);
    }
    Ok(())
}
