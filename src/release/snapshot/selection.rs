//! Which objects a placement selects: what to read from the hub, and what of that to keep.

use std::collections::HashSet;

use serde_json::Value;

use super::Filter;
use crate::api::{
    Catalog, Key, LabelSelector, Manifest, Placement, ResourceSelector, Scope, SelectionScope, ServedKind,
};
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::text::{listed, quoted};

/// Objects of one kind to read.
pub struct Query<'a> {
    pub kind: &'a ServedKind,
    pub namespace: Option<String>,
    pub name: Option<&'a str>,
    pub labels: Option<&'a LabelSelector>,
    /// For a query of Namespaces: how much of their content is selected with them.
    namespace_scope: Option<SelectionScope>,
}

pub struct Selection<'a> {
    pub catalog: &'a Catalog,
    pub filter: &'a Filter,
}

fn fault(message: String) -> Obstacle {
    Cause::Selection.because(message)
}

/// Whether the placement could select this object, or with `None` any of its kind. Labels are not looked at.
pub fn may_select(placement: &Placement, kind: &ServedKind, object: Option<&Key>) -> bool {
    let name = object.map(|key| &key.name);
    let namespace = object.and_then(|key| key.namespace.as_ref());
    let chosen = placement.spec.selector_mode_namespace().map(|selector| &selector.name);
    let own = placement.metadata.namespace.as_ref().or(chosen);
    placement.spec.resource_selectors.iter().any(|selector| {
        let names =
            |name: Option<&String>| selector.name.is_empty() || name.is_none_or(|it| *it == selector.name);
        if selector.group == kind.group && selector.kind == kind.kind {
            return names(name) && namespace.is_none_or(|namespace| Some(namespace) == own);
        }
        let takes_content = selector.selection_scope == SelectionScope::NamespaceWithResources;
        selector.is_namespace() && takes_content && kind.scope == Scope::Namespaced && names(namespace)
    })
}

/// Those of `objects` that the placement selects. A namespace that it names need not be among them.
pub fn picks<'a>(placement: &Placement, objects: &[&'a Manifest]) -> Vec<&'a Manifest> {
    let selectors = &placement.spec.resource_selectors;
    let chosen = placement.spec.selector_mode_namespace().map(|selector| &selector.name);
    let own = placement.metadata.namespace.as_ref().or(chosen).map_or("", String::as_str);
    let takes = |selector: &ResourceSelector, object: &Manifest| {
        let [group, kind, namespace, name] = object.identity();
        let is_within = namespace == own || (namespace.is_empty() && placement.metadata.namespace.is_none());
        selector.kind == kind
            && selector.group == group
            && is_within
            && selector.takes(name, &object.labels())
    };

    let mut whole = HashSet::new();
    for selector in selectors
        .iter()
        .filter(|it| it.is_namespace() && it.selection_scope == SelectionScope::NamespaceWithResources)
    {
        whole.insert(selector.name.as_str());
        whole.extend(objects.iter().filter(|object| takes(selector, object)).map(|object| object.name()));
    }
    whole.remove("");
    let is_picked = |object: &&Manifest| {
        whole.contains(object.namespace()) || selectors.iter().any(|it| takes(it, object))
    };
    objects.iter().copied().filter(is_picked).collect()
}

impl<'a> Selection<'a> {
    pub fn queries(&self, placement: &'a Placement) -> Result<Vec<Query<'a>>, Obstacle> {
        let selectors = placement.spec.resource_selectors.iter();
        let placed = selectors.filter(|s| self.filter.places_kind(&s.group, &s.version, &s.kind));
        placed.filter_map(|selector| self.query(selector, placement).transpose()).collect()
    }

    fn query(
        &self,
        selector: &'a ResourceSelector,
        placement: &Placement,
    ) -> Result<Option<Query<'a>>, Obstacle> {
        let name = quoted(&selector.kind);
        if self.catalog.is_unavailable(selector) {
            return Err(Cause::HubUnavailable.because(format!("the API that serves {name} is not answering")));
        }
        let Some(kind) = self.catalog.find(selector) else {
            let group = quoted(&selector.group);
            let version = quoted(&selector.version);
            return Err(fault(format!("the hub does not serve {name} in group {group}, version {version}")));
        };
        if let Some(malformed) = selector.label_selector.iter().flat_map(LabelSelector::faults).next() {
            return Err(fault(malformed));
        }
        let chosen = placement.spec.selector_mode_namespace();
        let wrong_scope = |scope| fault(format!("{name} is {scope}, and the placement is not"));
        let namespace = match (kind.scope, placement.metadata.key().namespace) {
            (Scope::Cluster, None) => None,
            (Scope::Cluster, Some(_)) => return Err(wrong_scope("cluster-scoped")),
            (Scope::Namespaced, Some(own)) => Some(own),
            (Scope::Namespaced, None) => Some(chosen.ok_or_else(|| wrong_scope("namespaced"))?.name.clone()),
        };
        let (name, labels) = match selector.name.as_str() {
            "" => (None, selector.label_selector.as_ref()),
            name => (Some(name), None),
        };
        let namespace_scope = selector.is_namespace().then_some(selector.selection_scope);
        Ok(kind.watchable.then_some(Query { kind, namespace, name, labels, namespace_scope }))
    }

    /// Reduces the answer to `query` to what is placed, and returns the queries that follow from it.
    pub fn sift(&self, query: &Query<'a>, found: &mut Vec<Manifest>) -> Result<Vec<Query<'a>>, Obstacle> {
        found.retain(|object| query.labels.is_none_or(|selector| selector.matches(&object.labels())));
        if query.namespace_scope.is_some_and(|scope| scope != SelectionScope::NamespaceOnly)
            && let Some(reserved) = found.iter().find(|it| self.filter.forbids_namespace(it.name()))
        {
            let name = quoted(reserved.name());
            return Err(fault(format!("namespace {name} is reserved, and its content cannot be placed")));
        }
        found.retain(|object| !object.is_deleting() && !self.is_hub_made(object));
        match query.namespace_scope {
            Some(SelectionScope::NamespaceWithResourceSelectors) if found.is_empty() => {
                Err(fault(format!("namespace {} does not exist", quoted(query.name.unwrap_or_default()))))
            }
            Some(SelectionScope::NamespaceWithResources) if !found.is_empty() => self.content_queries(found),
            _ => Ok(Vec::new()),
        }
    }

    /// A query for each kind that these namespaces can hold, at its preferred version.
    fn content_queries(&self, namespaces: &[Manifest]) -> Result<Vec<Query<'a>>, Obstacle> {
        // Going on without a group would release a snapshot that deletes its objects from every member.
        let silent = self.catalog.unavailable.iter();
        let needed = silent.filter(|(group, version)| self.filter.places_from(group, version));
        let apis = listed(needed.map(|(group, version)| format!("{group}/{version}")));
        if !apis.is_empty() {
            return Err(Cause::HubUnavailable.because(format!(
                "API {apis} is not answering, so the namespace cannot be read whole. \
                 Repair it, or list it in --skipped-propagating-apis"
            )));
        }
        let mut queries = Vec::new();
        for namespace in namespaces {
            for kind in self.catalog.preferred().filter(|it| it.scope == Scope::Namespaced && self.places(it))
            {
                let namespace = Some(namespace.name().to_owned());
                queries.push(Query { kind, namespace, name: None, labels: None, namespace_scope: None });
            }
        }
        Ok(queries)
    }

    pub fn places(&self, kind: &ServedKind) -> bool {
        kind.watchable && self.filter.places_kind(&kind.group, &kind.version, &kind.kind)
    }

    /// Objects that controllers on the hub made, and that each member makes for itself.
    fn is_hub_made(&self, object: &Manifest) -> bool {
        let metadata = &object.0["metadata"];
        match (object.api_version(), object.kind()) {
            ("apps/v1", "ReplicaSet" | "ControllerRevision") => metadata["ownerReferences"].get(0).is_some(),
            ("v1", "ConfigMap") => object.name() == "kube-root-ca.crt",
            ("v1", "ServiceAccount") => object.name() == "default",
            ("v1", "Secret") => object.0["type"] == "kubernetes.io/service-account-token",
            ("v1", "PersistentVolumeClaim") => self.filter.hub_runs_workloads,
            ("discovery.k8s.io/v1", "EndpointSlice") => {
                metadata["labels"]["endpointslice.kubernetes.io/managed-by"] != Value::Null
            }
            _ => false,
        }
    }
}
