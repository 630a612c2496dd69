//! An object of any kind, as a resource snapshot carries it, and the envelopes that wrap such objects.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{FleetObject, HasMeta, Kind, Labels, Meta, is_envelope};
use crate::text::one_line;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Manifest(pub Value);

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Manifest {
    /// The API server takes line breaks in base64, and does not store them.
    pub fn unwrap_base64(&mut self) {
        let field = match (self.api_version(), self.kind()) {
            ("v1", "Secret") => "data",
            ("v1", "ConfigMap") => "binaryData",
            _ => return,
        };
        let Some(Value::Object(encoded)) = self.0.get_mut(field) else { return };
        for value in encoded.values_mut() {
            if let Value::String(text) = value {
                text.retain(|c| c != '\r' && c != '\n');
            }
        }
    }

    pub fn api_version(&self) -> &str {
        text(&self.0["apiVersion"])
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version().split_once('/').unwrap_or(("", self.api_version()))
    }

    pub fn kind(&self) -> &str {
        text(&self.0["kind"])
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    pub fn labels(&self) -> Labels {
        Labels::deserialize(&self.0["metadata"]["labels"]).unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        !text(&self.0["metadata"]["deletionTimestamp"]).is_empty()
    }

    pub fn is_envelope(&self) -> bool {
        is_envelope(self.group_and_version().0, self.kind())
    }

    /// Group, kind, namespace and name: the same for one object in any version.
    pub fn identity(&self) -> [&str; 4] {
        [self.group_and_version().0, self.kind(), self.namespace(), self.name()]
    }

    /// Such as `Deployment shop/web`, for a message.
    pub fn title(&self) -> String {
        let slash = if self.namespace().is_empty() { "" } else { "/" };
        one_line(&format!("{} {}{slash}{}", self.kind(), self.namespace(), self.name()), 360)
    }
}

/// The content of one object of a resource snapshot.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotContent {
    pub selected_resources: Vec<Manifest>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Envelope {
    #[serde(default)]
    pub metadata: Meta,
    pub data: Map<String, Value>,
}

impl HasMeta for Envelope {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl FleetObject for Envelope {
    const KIND: Kind = Kind::Envelope;
}
