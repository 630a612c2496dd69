//! Which objects a placement selects: what to read from the hub, and what of that to keep.

use serde_json::Value;

use super::Filter;
use crate::api::catalog::{Catalog, ServedKind};
use crate::api::kind::Scope;
use crate::api::manifest::Manifest;
use crate::api::meta::Key;
use crate::api::placement::{Placement, ResourceSelector, SelectionScope};
use crate::api::selector::LabelSelector;
use crate::rollout::obstacle::{Cause, Obstacle};
use crate::text::{listed, quoted};

/// Objects of one kind to read.
pub struct Query<'a> {
    pub kind: &'a ServedKind,
    pub namespace: Option<String>,
    pub name: Option<&'a str>,
    pub labels: Option<&'a LabelSelector>,
    /// The Namespace selector that this query serves.
    expands: Option<SelectionScope>,
}

pub struct Selection<'a> {
    pub catalog: &'a Catalog,
    pub filter: &'a Filter,
}

fn fault(message: String) -> Obstacle {
    Cause::Selection.because(message)
}

/// Whether a change to this object, or to any of its kind, can change what is selected. Labels are not looked at.
pub fn may_select(placement: &Placement, kind: &ServedKind, object: Option<&Key>) -> bool {
    let (name, namespace) = (object.map(|key| &key.name), object.and_then(|key| key.namespace.as_ref()));
    let names = |selector: &ResourceSelector, name: Option<&String>| {
        selector.name.is_empty() || name.is_none_or(|name| *name == selector.name)
    };
    let own = placement
        .metadata
        .namespace
        .as_ref()
        .or(placement.spec.selector_mode_namespace().map(|own| &own.name));
    placement.spec.resource_selectors.iter().any(|selector| {
        if selector.group == kind.group && selector.kind == kind.kind {
            names(selector, name) && namespace.is_none_or(|namespace| Some(namespace) == own)
        } else {
            let takes_content = selector.selection_scope == SelectionScope::NamespaceWithResources;
            selector.is_namespace()
                && takes_content
                && kind.scope == Scope::Namespaced
                && names(selector, namespace)
        }
    })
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
        let kind = self.catalog.find(selector).ok_or_else(|| {
            fault(format!(
                "the hub does not serve {name} in group {}, version {}",
                quoted(&selector.group),
                quoted(&selector.version)
            ))
        })?;
        if let Some(malformed) = selector.label_selector.iter().flat_map(LabelSelector::faults).next() {
            return Err(fault(malformed));
        }
        let own = placement.metadata.key().namespace;
        let namespace = match (kind.scope, own) {
            (Scope::Cluster, None) => None,
            (Scope::Namespaced, Some(own)) => Some(own),
            (Scope::Cluster, Some(_)) => {
                return Err(fault(format!("{name} is cluster-scoped, and the placement is not")));
            }
            (Scope::Namespaced, None) => {
                let selected =
                    placement.spec.selector_mode_namespace().map(|namespace| namespace.name.clone());
                Some(
                    selected
                        .ok_or_else(|| fault(format!("{name} is namespaced, and the placement is not")))?,
                )
            }
        };
        let by_name = Some(selector.name.as_str()).filter(|name| !name.is_empty());
        Ok(kind.watchable.then(|| Query {
            kind,
            namespace,
            name: by_name,
            labels: selector.label_selector.as_ref().filter(|_| by_name.is_none()),
            expands: selector.is_namespace().then_some(selector.selection_scope),
        }))
    }

    /// Reduces the answer to `query` to what is placed, and returns the queries that follow from it.
    pub fn sift(&self, query: &Query<'a>, found: &mut Vec<Manifest>) -> Result<Vec<Query<'a>>, Obstacle> {
        found.retain(|object| query.labels.is_none_or(|selector| selector.matches(&object.labels())));
        let scope = query.expands.filter(|&scope| scope != SelectionScope::NamespaceOnly);
        if let Some(forbidden) =
            found.iter().find(|namespace| scope.is_some() && self.filter.forbids_namespace(namespace.name()))
        {
            return Err(fault(format!(
                "namespace {} is reserved, and its content cannot be placed",
                quoted(forbidden.name())
            )));
        }
        found.retain(|object| !object.is_deleting() && !self.is_hub_made(object));
        match scope {
            Some(SelectionScope::NamespaceWithResourceSelectors) if found.is_empty() => {
                Err(fault(format!("namespace {} does not exist", quoted(query.name.unwrap_or_default()))))
            }
            Some(SelectionScope::NamespaceWithResources) if !found.is_empty() => {
                let kinds = self.namespaced_kinds()?;
                let within = |namespace: &Manifest| {
                    let namespace = Some(namespace.name().to_owned());
                    kinds.iter().map(move |kind| Query {
                        kind,
                        namespace: namespace.clone(),
                        name: None,
                        labels: None,
                        expands: None,
                    })
                };
                Ok(found.iter().flat_map(within).collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Each kind that a namespace can hold, at its preferred version.
    fn namespaced_kinds(&self) -> Result<Vec<&'a ServedKind>, Obstacle> {
        // Going on without a group would release a snapshot that deletes its objects from every member.
        let silent = self
            .catalog
            .unavailable
            .iter()
            .filter(|(group, version)| self.filter.places_from(group, version));
        let silent: Vec<String> = silent.map(|(group, version)| format!("{group}/{version}")).collect();
        if !silent.is_empty() {
            return Err(Cause::HubUnavailable.because(format!(
                "API {} is not answering, so the namespace cannot be read whole. Repair it, or list it in --skipped-propagating-apis",
                listed(silent)
            )));
        }
        Ok(self
            .catalog
            .preferred()
            .filter(|kind| kind.scope == Scope::Namespaced && self.places(kind))
            .collect())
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
