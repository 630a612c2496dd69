//! An object of any kind, as a resource snapshot carries it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Labels, ObjectName, is_envelope};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Manifest(pub Value);

impl Manifest {
    fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version().split_once('/').unwrap_or(("", self.api_version()))
    }

    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn labels(&self) -> Labels {
        Labels::deserialize(&self.0["metadata"]["labels"]).unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    pub fn is_envelope(&self) -> bool {
        is_envelope(self.group_and_version().0, self.kind())
    }

    pub fn object_name(&self) -> ObjectName {
        let (group, version) = self.group_and_version();
        let [group, version, kind, name] = [group, version, self.kind(), self.name()].map(str::to_owned);
        ObjectName { group, version, kind, name }
    }
}

/// The content of one object of a resource snapshot.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotContent {
    pub selected_resources: Vec<Manifest>,
}
