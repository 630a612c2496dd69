//! Object metadata and identity.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Kind, Scope, Shared, keys};
use crate::text::shell_word;

pub type Labels = BTreeMap<String, String>;

/// Names an object of a known kind. The namespace, or its absence, gives the scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(from = "String", into = "String")]
pub struct Key {
    pub namespace: Option<String>,
    pub name: String,
}

impl Key {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Self {
        match text.split_once('/') {
            Some((namespace, name)) => Self { namespace: Some(namespace.to_owned()), name: name.to_owned() },
            None => Self { namespace: None, name: text.to_owned() },
        }
    }

    pub fn scope(&self) -> Scope {
        if self.namespace.is_some() { Scope::Namespaced } else { Scope::Cluster }
    }

    /// Another object in the same scope and namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.to_owned() }
    }

    /// The arguments that name this object to kubectl, for commands that users paste. KubeFleet's next API has kinds of the same names.
    pub fn kubectl_args(&self, kind: Kind) -> String {
        let object = format!("{}.{} {}", kind.singular(self.scope()), kind.group(), shell_word(&self.name));
        match &self.namespace {
            Some(namespace) => format!("{object} -n {}", shell_word(namespace)),
            None => object,
        }
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Shared<Labels>,
    pub annotations: Shared<Labels>,
    pub finalizers: Shared<Vec<String>>,
    pub managed_fields: Shared<Vec<Writer>>,
}

/// The API server's record of who last changed part of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Writer {
    pub manager: String,
    pub subresource: String,
    pub time: Option<Timestamp>,
}

impl Meta {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone().filter(|ns| !ns.is_empty()), name: self.name.clone() }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// The items of an annotation that holds a comma-separated list.
    pub fn annotation_list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.annotation(key).into_iter().flat_map(|list| list.split(',')).filter(|item| !item.is_empty())
    }

    /// An annotation that holds JSON. `None` also if it cannot be read.
    pub fn record<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.annotation(key)?).ok()
    }

    /// Whether both are versions of one object, with no change to its spec between them.
    pub fn has_spec_of(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation == other.generation
    }

    /// The reason that someone has given for emptying clusters.
    pub fn removal_confirmation(&self) -> Option<&str> {
        self.reason(keys::CONFIRM_REMOVAL)
    }

    pub fn deletion_confirmation(&self) -> Option<&str> {
        self.reason(keys::CONFIRM_DELETION)
    }

    pub fn rolled_back_confirmation(&self) -> Option<&str> {
        self.reason(keys::CONFIRM_ROLLED_BACK)
    }

    fn reason(&self, key: &str) -> Option<&str> {
        self.annotation(key).filter(|reason| !reason.trim().is_empty())
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Kubernetes allows 256 KiB of annotations, and no record of ours may take the room that a hold needs.
    pub fn has_room_for_records(&self) -> bool {
        self.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() < 200 << 10
    }

    pub fn is_kept(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == keys::KEPT_FINALIZER)
    }

    /// The merge patch that adds or removes a finalizer, unless that is already done.
    pub fn finalizer_patch(&self, finalizer: &str, wanted: bool) -> Option<serde_json::Value> {
        let others = self.finalizers.iter().map(String::as_str).filter(|other| *other != finalizer);
        let finalizers: Vec<&str> = others.chain(wanted.then_some(finalizer)).collect();
        (finalizers.len() != self.finalizers.len())
            .then(|| serde_json::json!({"metadata": {"finalizers": finalizers}}))
    }

    /// The placement that a binding or snapshot belongs to; empty if the label is missing.
    pub fn parent_placement(&self) -> &str {
        self.label(keys::PARENT_PLACEMENT).unwrap_or_default()
    }

    pub fn is_latest_snapshot(&self) -> bool {
        self.label(keys::IS_LATEST_SNAPSHOT) == Some("true")
    }
}

/// The usual shape of a KubeFleet object.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Object<Spec, Status: Default = Skipped> {
    #[serde(default)]
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// A part of an object that is skipped while decoding.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Skipped {}

pub trait HasMeta {
    fn meta(&self) -> &Meta;
    fn meta_mut(&mut self) -> &mut Meta;
}

impl<Spec, Status: Default> HasMeta for Object<Spec, Status> {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

/// A type that stands for one KubeFleet kind.
pub trait FleetObject: HasMeta + DeserializeOwned + Clone + fmt::Debug + Send + Sync + 'static {
    const KIND: Kind;

    /// The name of the placement that this object belongs to, for kinds that belong to one.
    fn placement_name(&self) -> Option<&str> {
        None
    }

    /// Only a run can be: it is then found by its name, and left out of every pass over its placement's runs.
    fn is_archived(&self) -> bool {
        false
    }

    fn placement_key(&self) -> Option<Key> {
        self.placement_name().map(|name| self.meta().key().sibling(name))
    }
}
