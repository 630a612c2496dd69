//! The etcd of a test's own hub, for objects that must keep the uid, generation and creation time that they have.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::client::plural_of;
use super::{Hub, merged, name_of, text};

pub struct Etcd {
    agent: ureq::Agent,
    url: String,
}

impl Etcd {
    pub fn of(hub: &Hub) -> Self {
        let (_, command_line) = hub.server("etcd");
        let url =
            command_line.split(' ').find_map(|flag| flag.strip_prefix("--listen-client-urls=")).unwrap();
        Self { agent: ureq::Agent::config_builder().proxy(None).build().new_agent(), url: url.into() }
    }

    /// Stores a custom resource as the API server does: as JSON, without a resourceVersion.
    pub fn put(&self, object: &Value) {
        let (group, _) = text(&object["apiVersion"]).split_once('/').unwrap();
        let name = match object["metadata"]["namespace"].as_str() {
            Some(namespace) => format!("{namespace}/{}", name_of(object)),
            None => name_of(object).to_owned(),
        };
        let key = format!("/registry/{group}/{}/{name}", plural_of(object));
        let value = merged(object, json!({"metadata": {"resourceVersion": null}})).to_string();
        let request = json!({"key": STANDARD.encode(key), "value": STANDARD.encode(value)});
        let mut response =
            self.agent.post(format!("{}/v3/kv/put", self.url)).send(request.to_string()).unwrap();
        // The connection is used again only once the answer has been read.
        response.body_mut().read_to_vec().unwrap();
    }
}
