//! Reaching a hub as kubectl does: through a proxy, and with an OIDC token that has expired.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::support::{Gate, Hub, Printed, Scope, World, free_address, guarded, merged};

/// Only the test's proxy knows this name.
const HUB_NAME: &str = "hub.test";

/// A server on loopback that notes what each connection asked for.
struct Stub {
    address: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Stub {
    fn start(serve: impl Fn(TcpStream, &dyn Fn(String)) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stub = Self { address: listener.local_addr().unwrap().to_string(), asked: Arc::default() };
        let asked = Arc::clone(&stub.asked);
        let note = move |request| asked.lock().unwrap().push(request);
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| serve(client, &note)));
        stub
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}

fn read_head(reader: &mut impl BufRead) -> String {
    reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

fn read_bytes(client: &mut impl Read, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).unwrap();
    bytes
}

/// Speaks HTTP's CONNECT and SOCKS5, and joins every client to the hub, whatever it asks for.
fn proxy_to(hub: &Hub) -> Stub {
    let api_server = hub.admin.url.trim_start_matches("https://").to_owned();
    Stub::start(move |mut client, note| {
        let mut first = [0];
        if client.peek(&mut first).unwrap_or(0) == 0 {
            return;
        }
        if first == [5] {
            let methods = read_bytes(&mut client, 2)[1];
            read_bytes(&mut client, methods.into());
            client.write_all(&[5, 0]).unwrap();
            let length = usize::from(read_bytes(&mut client, 5)[4]);
            note(format!(
                "SOCKS {}",
                String::from_utf8_lossy(&read_bytes(&mut client, length + 2)[..length])
            ));
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        } else {
            note(read_head(&mut BufReader::new(&client)));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        }
        let server = TcpStream::connect(&api_server).unwrap();
        let upstream = (client.try_clone().unwrap(), server.try_clone().unwrap());
        for (mut from, mut to) in [upstream, (server, client)] {
            std::thread::spawn(move || {
                let _ = std::io::copy(&mut from, &mut to);
                to.shutdown(std::net::Shutdown::Write)
            });
        }
    })
}

/// One of the sandbox's kubeconfigs, with merge patches for its cluster and its user.
fn kubeconfig(hub: &Hub, name: &str, cluster: Value, user: Value) -> PathBuf {
    let mut config: Value = serde_json::from_slice(&std::fs::read(hub.dir.join(name)).unwrap()).unwrap();
    json_patch::merge(&mut config["clusters"][0]["cluster"], &cluster);
    json_patch::merge(&mut config["users"][0]["user"], &user);
    let path = hub.dir.join(format!("connecting-{:08x}.kubeconfig", fastrand::u32(..)));
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

fn status(world: &World, cluster: Value, user: Value) -> Command {
    let mut command = world.command(&["status", &world.name]);
    command.env_clear().env("KUBECONFIG", kubeconfig(world.hub, "kubeconfig", cluster, user));
    command
}

#[test]
fn the_proxy_is_the_one_that_kubectl_would_choose() {
    let world = World::staged(guarded(), Scope::Namespaced, "proxied", &[("a", 1)]);
    let proxy = proxy_to(world.hub);
    let [http, socks, with_password] =
        ["http://", "socks5://", "http://me:secret@"].map(|start| format!("{start}{}", proxy.address));
    let dead = format!("http://{}", free_address());
    let hidden = json!({"server": format!("https://{HUB_NAME}:6443"), "tls-server-name": "127.0.0.1"});
    let behind = |proxy: &str| merged(&hidden, json!({"proxy-url": proxy}));
    let run = |cluster: &Value, variables: &[(&str, &str)]| {
        Printed::of(status(&world, cluster.clone(), json!({})).envs(variables.iter().copied()))
    };
    let tunnel = format!("CONNECT {HUB_NAME}:6443");
    let password = STANDARD.encode("me:secret");
    for (cluster, variables, asked) in [
        (&hidden, &[("HTTPS_PROXY", &*http), ("NO_PROXY", "other.test")][..], &*tunnel),
        (&hidden, &[("https_proxy", &proxy.address)], &tunnel),
        (&hidden, &[("HTTPS_PROXY", &with_password)], &password),
        (&behind(&http), &[("HTTPS_PROXY", &dead), ("NO_PROXY", HUB_NAME)], &tunnel),
        (&behind(&socks), &[], &format!("SOCKS {HUB_NAME}")),
    ] {
        assert!(run(cluster, variables).ok().contains(&world.name));
        let requests = proxy.take_requests();
        assert!(requests.iter().any(|request| request.contains(asked)), "{variables:?}: {requests:?}");
    }
    for no_proxy in ["127.0.0.1", "", ",a,,127.0.0.1,"] {
        run(&json!({}), &[("HTTPS_PROXY", &dead), ("NO_PROXY", no_proxy)]).ok();
    }
    run(&behind(&dead.replace("http", "ftp")), &[]).fails_with(&["must begin with http://"]);
    run(&behind("not a url"), &[]).fails_with(&["proxy-url", "is not a URL"]);

    let own = kubeconfig(world.hub, "fleetgate.kubeconfig", behind(&socks), json!({}));
    Gate::run(&own, free_address(), &["serve"]).wait_until_ready();
}

/// Gives `id_token` for the refresh token "good". Returns its certificate too.
fn identity_provider(id_token: String) -> (Stub, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let provider = Arc::clone(CryptoProvider::get_default().unwrap());
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap());
    let stub = Stub::start(move |client, note| {
        let endpoint = format!("https://{}/token", client.local_addr().unwrap());
        let mut stream =
            BufReader::new(StreamOwned::new(ServerConnection::new(Arc::clone(&tls)).unwrap(), client));
        let head = read_head(&mut stream);
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let form = String::from_utf8(read_bytes(&mut stream, length.unwrap_or(0))).unwrap();
        let (code, body) = if head.starts_with("GET /.well-known/openid-configuration") {
            (200, json!({"token_endpoint": endpoint}))
        } else if form.contains("refresh_token=good") {
            note(form);
            (200, json!({"id_token": id_token}))
        } else {
            (400, json!({"error": "invalid_grant"}))
        };
        let body = body.to_string();
        let stream = stream.get_mut();
        write!(
            stream,
            "HTTP/1.1 {code} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    });
    (stub, identity.cert.pem())
}

#[test]
fn an_expired_oidc_token_is_refreshed_once_and_a_failure_says_so() {
    let world = World::staged(guarded(), Scope::Namespaced, "oidc", &[("a", 1)]);
    let hub = world.hub;
    // A service account's token is a JWT that the hub accepts without an OIDC setup of its own.
    let metadata = json!({"name": "reader", "namespace": world.name});
    hub.admin.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).ok();
    let reads = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    hub.grant(&format!("system:serviceaccount:{}:reader", world.name), reads);
    let token = hub.kubectl(&["create", "token", "reader", "-n", &world.name], &Value::Null).1;
    let (provider, certificate) = identity_provider(token.trim().to_owned());
    let roots = hub.dir.join("identity-provider.crt");
    std::fs::write(&roots, certificate).unwrap();

    let run = |refresh_token: &str| {
        let config = json!({
            "idp-issuer-url": format!("https://{}", provider.address),
            "client-id": "kubectl",
            "client-secret": "secret",
            "id-token": format!("e30.{}.x", URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)),
            "refresh-token": refresh_token,
        });
        let user = json!({"token": null, "auth-provider": {"name": "oidc", "config": config}});
        Printed::of(status(&world, json!({}), user).env("SSL_CERT_FILE", &roots))
    };
    assert!(run("good").ok().contains(&world.name));
    assert_eq!(provider.take_requests().len(), 1);
    run("revoked").fails_with(&["ID token expired and refreshing failed"]);
}
