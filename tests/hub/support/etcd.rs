//! The etcd of a test's own hub, for objects that must keep the uid, generation and creation time that they have.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::client::plural_of;
use super::{Hub, merged, name_of, text};

pub struct Etcd {
    /// Our blocking client cannot reach a Unix socket.
    client: reqwest::Client,
    runtime: Runtime,
}

impl Etcd {
    pub fn of(hub: &Hub) -> Self {
        let client = reqwest::Client::builder().unix_socket(hub.dir.join("etcd.sock:0"));
        let client = client.no_proxy().tls_certs_only([]).build().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { client, runtime }
    }

    /// Calls a method of etcd's key-value API, such as `put` or `txn`.
    pub fn call(&self, method: &str, request: &Value) {
        self.runtime.block_on(async {
            let call = self.client.post(format!("http://localhost/v3/kv/{method}")).body(request.to_string());
            let response = call.send().await.unwrap();
            let status = response.status();
            let answer = response.text().await.unwrap();
            assert!(status.is_success(), "{status}: {answer}");
        });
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
        self.call("put", &request);
    }
}
