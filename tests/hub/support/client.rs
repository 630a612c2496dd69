//! A small blocking Kubernetes client that shows codes and warnings. Objects are addressed by their manifests.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use base64::Engine;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Reply, eventually, items, name_of, text, version_of};

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub url: String,
    token: String,
    impersonation: Vec<(&'static str, String)>,
    query: &'static str,
}

pub fn certificates(pem_in_base64: &Value) -> Vec<CertificateDer<'static>> {
    let pem = base64::engine::general_purpose::STANDARD.decode(text(pem_in_base64)).unwrap();
    CertificateDer::pem_slice_iter(&pem).map(Result::unwrap).collect()
}

/// `ca` is PEM in base64.
pub fn agent_trusting(ca: &Value) -> ureq::Agent {
    #[expect(deprecated, reason = "ring is the provider that fleetgate is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let roots = RootCerts::new_with_certs(
        &certificates(ca).iter().map(|der| Certificate::from_der(der).to_owned()).collect::<Vec<_>>(),
    );
    let config = ureq::Agent::config_builder().tls_config(TlsConfig::builder().root_certs(roots).build());
    config
        .proxy(None)
        .max_idle_connections(32)
        .max_idle_connections_per_host(32)
        .http_status_as_error(false)
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .build()
        .new_agent()
}

pub fn plural_of(object: &Value) -> String {
    let kind = text(&object["kind"]).to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

fn collection_of(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let plural = plural_of(object);
    let within = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    format!("/{}/{version}{within}/{plural}", if version.contains('/') { "apis" } else { "api" })
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

impl Client {
    pub fn from_kubeconfig(path: &Path) -> Self {
        let config: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let cluster = &config["clusters"][0]["cluster"];
        let token = text(&config["users"][0]["user"]["token"]).into();
        let agent = agent_trusting(&cluster["certificate-authority-data"]);
        Self { agent, url: text(&cluster["server"]).into(), token, impersonation: Vec::new(), query: "" }
    }

    /// Acts as another user, whom RBAC allows everything.
    pub fn acting_as(&self, user: &str, groups: &[&str]) -> Self {
        let groups =
            groups.iter().chain(&["system:masters"]).map(|group| ("Impersonate-Group", (*group).to_owned()));
        Self {
            impersonation: groups.chain([("Impersonate-User", user.to_owned())]).collect(),
            ..self.clone()
        }
    }

    /// Acts as a user who has only what RBAC gives them.
    pub fn limited_to(&self, user: &str) -> Self {
        Self { impersonation: vec![("Impersonate-User", user.to_owned())], ..self.clone() }
    }

    pub fn dry_run(&self) -> Self {
        Self { query: "?dryRun=All", ..self.clone() }
    }

    fn request(&self, method: &str, path: &str) -> http::request::Builder {
        let content_type =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request =
            http::Request::builder().method(method).uri(format!("{}{path}{}", self.url, self.query));
        let request = request
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type);
        self.impersonation.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let request =
            self.request(method, path).body(body.map(Value::to_string).unwrap_or_default()).unwrap();
        let mut response = self.agent.run(request).unwrap();
        // A warning header is `299 - "text"`.
        let warnings = response
            .headers()
            .get_all("warning")
            .iter()
            .map(|header| serde_json::from_slice(&header.as_bytes()[6..]).unwrap());
        let warnings = warnings.collect();
        let body =
            serde_json::from_reader(BufReader::new(response.body_mut().as_reader())).unwrap_or_default();
        Reply {
            code: response.status().as_u16(),
            body,
            warnings,
            denial_code: if method == "POST" { 422 } else { 403 },
        }
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.send("POST", &collection_of(object), Some(object))
    }

    /// Tries again after a 429, as client-go does.
    pub fn create_patiently(&self, object: &Value) -> Reply {
        let mut reply = self.create(object);
        for _ in 0..10 {
            let Some(seconds) = reply.body["details"]["retryAfterSeconds"].as_u64() else { break };
            std::thread::sleep(Duration::from_secs(seconds));
            reply = self.create(object);
        }
        reply
    }

    /// The stored object, or null.
    pub fn get(&self, object: &Value) -> Value {
        let reply = self.send("GET", &path_of(object), None);
        if reply.code == 404 { Value::Null } else { reply.ok() }
    }

    pub fn list(&self, like: &Value, labels: &str) -> Vec<Value> {
        items(
            &self.send("GET", &format!("{}?labelSelector={labels}", collection_of(like)), None).ok()["items"],
        )
        .to_vec()
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Reply {
        self.send("PATCH", &path_of(object), Some(&patch))
    }

    pub fn patch_status(&self, object: &Value, status: Value) -> Reply {
        self.send("PATCH", &format!("{}/status", path_of(object)), Some(&json!({"status": status})))
    }

    /// Reads, edits and writes back whole, as a controller does. `subresource` is "" or "/status".
    pub fn update(&self, object: &Value, subresource: &str, edit: impl Fn(&mut Value)) -> Reply {
        eventually("an update without a conflict", || {
            let mut stored = self.get(object);
            edit(&mut stored);
            let reply = self.send("PUT", &format!("{}{subresource}", path_of(object)), Some(&stored));
            if reply.code == 409 { Err(reply) } else { Ok(reply) }
        })
    }

    pub fn delete(&self, object: &Value) -> Reply {
        let options = json!({"dryRun": (!self.query.is_empty()).then_some(["All"])});
        self.send("DELETE", &path_of(object), Some(&options))
    }

    pub fn delete_all(&self, like: &Value, labels: &str) -> Reply {
        self.send("DELETE", &format!("{}?labelSelector={labels}", collection_of(like)), None)
    }

    /// Watch events from now on, beginning with the objects that exist.
    pub fn watch(&self, like: &Value, labels: &str) -> impl Iterator<Item = Value> + Send + use<> {
        self.watch_from(0, like, &format!("labelSelector={labels}"))
    }

    /// Every version of an object that follows this stored one. Unlike polling, it misses no passing state.
    pub fn versions_after(&self, stored: &Value) -> Receiver<Value> {
        let selector = format!("fieldSelector=metadata.name={}", name_of(stored));
        let events = self.watch_from(version_of(stored), stored, &selector);
        let (sender, versions) = channel();
        std::thread::spawn(move || {
            for mut event in events {
                if sender.send(event["object"].take()).is_err() {
                    return;
                }
            }
        });
        versions
    }

    /// A busy API server ends a watch that falls behind, so this one resumes for as long as the server answers.
    fn watch_from(
        &self,
        mut version: u64,
        like: &Value,
        selector: &str,
    ) -> impl Iterator<Item = Value> + Send + use<> {
        let client = self.clone();
        let path = format!("{}?watch=true&{selector}", collection_of(like));
        let open = move |version: u64| {
            let request = client.request("GET", &format!("{path}&resourceVersion={version}"));
            let response = client.agent.run(request.body(()).unwrap()).ok()?;
            response.status().is_success().then(|| BufReader::new(response.into_body().into_reader()).lines())
        };
        let mut lines = open(version).expect("the watch is refused");
        std::iter::from_fn(move || {
            loop {
                let Some(Ok(line)) = lines.next() else {
                    lines = open(version)?;
                    continue;
                };
                let event: Value = serde_json::from_str(&line).unwrap();
                assert_ne!(event["type"], "ERROR", "{event}");
                version = version.max(version_of(&event["object"]));
                return Some(event);
            }
        })
    }

    /// The messages of the Events about an object.
    pub fn events(&self, object: &Value, reason: &str) -> Vec<String> {
        let selector = format!(
            "involvedObject.name={},involvedObject.kind={},reason={reason}",
            name_of(object),
            text(&object["kind"])
        );
        let events = self.send("GET", &format!("/api/v1/events?fieldSelector={selector}"), None).ok();
        items(&events["items"]).iter().map(|event| text(&event["message"]).to_owned()).collect()
    }
}
