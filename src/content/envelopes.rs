//! The objects inside an envelope, and what keeps KubeFleet from placing them.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::api::Manifest;
use crate::text::quoted;

/// What an override selects and patches when objects come in an envelope. No API says which a hub does.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Envelopes {
    Wrapper,
    Contents,
}

impl Envelopes {
    pub const CANNOT_TELL: &str =
        "fleetgate cannot tell which this hub runs; say so with --envelope-overrides";

    pub fn kubefleet(self) -> &'static str {
        match self {
            Self::Wrapper => "KubeFleet up to v0.3.1, whose overrides patch the envelope",
            Self::Contents => "KubeFleet after v0.3.1, whose overrides patch the objects in an envelope",
        }
    }
}

pub fn entries(envelope: &Manifest) -> impl Iterator<Item = Manifest> {
    envelope.0["data"].as_object().into_iter().flat_map(Map::values).cloned().map(Manifest)
}

/// Each faulty entry's key, and the rest of a sentence about it. A cluster envelope has the empty namespace.
pub fn faults<'a>(namespace: &str, data: &'a Map<String, Value>) -> Vec<(&'a str, String)> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    for (key, entry) in data {
        let head = ["apiVersion", "kind", "metadata"].map(|field| (field, entry[field].clone()));
        let object = Manifest(head.into_iter().collect());
        let needed =
            [("apiVersion", object.api_version()), ("kind", object.kind()), ("metadata.name", object.name())];
        let fault = if let Some((field, _)) = needed.iter().find(|(_, text)| text.is_empty()) {
            format!("has no {field}. Each entry is one whole object")
        } else if object.namespace() == namespace {
            if seen.insert(object.identity().map(str::to_owned)) {
                continue;
            }
            format!("holds {} a second time. Keep one", object.title())
        } else if namespace.is_empty() {
            format!("holds {}, which has a namespace. Use a ResourceEnvelope there", object.title())
        } else if object.namespace().is_empty() {
            let title = object.title();
            let namespace = quoted(namespace);
            format!(
                "holds {title}, which has no namespace. Give it {namespace}, or use a ClusterResourceEnvelope"
            )
        } else {
            let title = object.title();
            let namespace = quoted(namespace);
            format!("holds {title}, and the envelope is in namespace {namespace}. Put both in one")
        };
        found.push((key.as_str(), fault));
    }
    found
}
