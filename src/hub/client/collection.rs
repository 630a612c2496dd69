//! Where the objects of a kind are.

use kube::Resource;
use kube::core::Request;

use crate::api::{Key, Kind, Scope};

/// The URL of a list of objects.
pub struct Collection {
    pub request: Request,
    pub label: String,
    pub metadata_only: bool,
}

impl Collection {
    pub fn new(group: &str, version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let request = Request::new(format!("{root}/{version}{within}/{plural}"));
        Self { request, label: plural.to_owned(), metadata_only: false }
    }

    pub fn built_in<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()), namespace)
    }

    /// Without a namespace, a namespaced kind is listed across all of them.
    pub fn of(kind: Kind, scope: Scope, namespace: Option<&str>) -> Self {
        let collection = Self::new(kind.group(), kind.version(), &kind.plural(scope), namespace);
        Self { metadata_only: matches!(kind, Kind::ResourceSnapshot | Kind::OverrideSnapshot), ..collection }
    }

    pub fn around(kind: Kind, key: &Key) -> Self {
        Self::of(kind, key.scope(), key.namespace.as_deref())
    }
}
