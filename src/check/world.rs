//! Every object that is known, from a hub or from files, indexed by placement.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use super::report::Unknown;
use crate::api::{
    Approval, Binding, Catalog, Key, Kind, MemberCluster, Override, Placement, PolicySnapshot,
    ResourceSnapshot, RolloutPolicy, Run, ServedKind, StoredRun, Strategy,
};
use crate::content::ContentCache;
use crate::model::history::succession;
use crate::model::{Index, Indexed, Named, PlacementModel};
use crate::rules::{Context, Finding, Rule, Settings, Subject, decode};
use crate::text::quoted;

/// What a hub has stored and serves.
pub struct Inventory {
    pub objects: Vec<(Kind, Box<RawValue>)>,
    pub catalog: Catalog,
    /// Only those that were asked for.
    pub namespaces: HashMap<String, Lookup>,
}

impl Inventory {
    /// One at a time, because a tree takes many times the size of its text.
    pub(super) fn values(&self) -> impl Iterator<Item = (Kind, Key, Value)> {
        self.objects.iter().filter_map(|(kind, raw)| {
            let object: Value = serde_json::from_str(raw.get()).ok()?;
            let text = |field: &str| object["metadata"][field].as_str().map(str::to_owned);
            Some((*kind, Key { namespace: text("namespace"), name: text("name")? }, object))
        })
    }
}

#[derive(Default)]
pub struct World {
    pub catalog: Catalog,
    index: Index,
    /// Those of the files, by namespace.
    pub overrides: HashMap<Option<String>, Named<Override>>,
    /// The names of placements, by each name that they select and their own namespace. No name is the empty one.
    selecting: HashMap<Key, Vec<String>>,
    placement_of_run: HashMap<Key, Key>,
    /// Every group that may exempt a run. Whoever applies the manifests is given the benefit of the doubt.
    groups: Vec<String>,
    pub now: Timestamp,
}

impl World {
    /// `custom` replaces what `catalog` says of the same kinds.
    pub fn serving(mut catalog: Catalog, custom: &[ServedKind], now: Timestamp) -> Self {
        let replaced: HashSet<_> = custom.iter().map(|served| (&served.group, &served.kind)).collect();
        catalog.kinds.retain(|served| !replaced.contains(&(&served.group, &served.kind)));
        catalog.kinds.extend_from_slice(custom);
        Self { catalog, now, ..Self::default() }
    }

    pub fn add(&mut self, kind: Kind, key: &Key, object: &Value) -> Result<(), Finding> {
        match kind {
            Kind::Placement => {
                for selector in object["spec"]["resourceSelectors"].as_array().into_iter().flatten() {
                    let name = selector["name"].as_str().unwrap_or_default();
                    self.selecting.entry(key.sibling(name)).or_default().push(key.name.clone());
                }
                self.insert::<Placement>(object)
            }
            Kind::Strategy => self.insert::<Strategy>(object),
            Kind::Run => {
                let placement = object["spec"]["placementName"].as_str().unwrap_or_default();
                self.placement_of_run.insert(key.clone(), key.sibling(placement));
                self.insert::<StoredRun>(object)
            }
            Kind::Approval => self.insert::<Approval>(object),
            Kind::Binding => self.insert::<Binding>(object),
            Kind::PolicySnapshot => self.insert::<PolicySnapshot>(object),
            Kind::ResourceSnapshot => self.insert::<ResourceSnapshot>(object),
            Kind::MemberCluster => self.insert::<MemberCluster>(object),
            Kind::RolloutPolicy => {
                let groups = decode::value::<Vec<String>>(&object["spec"]["freeze"]["exemptGroups"]);
                self.groups.extend(groups.unwrap_or_default());
                for check in object["spec"]["checks"].as_array().into_iter().flatten() {
                    self.groups
                        .extend(decode::value::<Vec<String>>(&check["exemptGroups"]).unwrap_or_default());
                }
                self.insert::<RolloutPolicy>(object)
            }
            Kind::Override => decode::value(object)
                .map(|it| self.overrides.entry(key.namespace.clone()).or_default().insert(Arc::new(it))),
            Kind::OverrideSnapshot | Kind::Envelope | Kind::Budget | Kind::Eviction => Ok(()),
        }
    }

    fn insert<T: Indexed>(&mut self, object: &Value) -> Result<(), Finding> {
        decode::value::<T>(object).map(|object| self.index.insert(object.into()))
    }

    pub fn model(&self, placement: &Key) -> PlacementModel {
        self.index.model(placement)
    }

    pub fn model_of(&self, subject: &Subject) -> PlacementModel {
        let placement = match subject {
            Subject::Approval(change) => self.placement_of_run.get(&change.latest().run_key()).cloned(),
            _ => subject.placement_key(),
        };
        let mut model = self.model(&placement.unwrap_or_else(|| subject.meta().key().sibling("")));
        if let Subject::Run(change) = subject
            && change.latest().is_active()
        {
            // A hub would get the runs that follow or supersede this one only after it.
            let is_later = |other: &&Run| succession::may_run_beside(other, change.latest(), false);
            for later in model.clone().full_runs().filter(is_later) {
                model.objects_mut().runs.remove(&later.metadata.name);
            }
        }
        model
    }

    /// Those of its neighbours that may select one of its objects, and the placement itself.
    pub fn possible_rivals(&self, placement: &Placement, neighbours: &Named<Placement>) -> Named<Placement> {
        let key = placement.metadata.key();
        let selectors = &placement.spec.resource_selectors;
        if selectors.iter().any(|selector| selector.name.is_empty()) {
            return neighbours.clone();
        }
        let selected = selectors.iter().map(|selector| selector.name.as_str()).chain([""]);
        let names = selected.filter_map(|name| self.selecting.get(&key.sibling(name))).flatten();
        let mut rivals = Named::default();
        for rival in names.chain([&key.name]).filter_map(|name| neighbours.shared(name)) {
            rivals.insert(Arc::clone(rival));
        }
        rivals
    }

    /// The models of the placements that a policy binds; none for any other subject.
    pub fn bound_models(&self, subject: &Subject) -> Vec<PlacementModel> {
        let Subject::RolloutPolicy(change) = subject else { return Vec::new() };
        let keys = self.index.all::<Placement>().map(|placement| placement.metadata.key());
        let bound: BTreeSet<Key> = keys.filter(|key| change.latest().spec.binds(key)).collect();
        bound.iter().map(|key| self.model(key)).collect()
    }

    pub fn other_placements(&self) -> Vec<PlacementModel> {
        let busy: BTreeSet<_> =
            self.index.placements_with(StoredRun::may_move_clusters).into_iter().collect();
        busy.iter().map(|placement| self.model(placement)).collect()
    }

    /// An ordinary user's write. A dry run would excuse missing siblings, and here all of them are known.
    pub fn context<'a>(
        &'a self,
        settings: &'a Settings,
        model: &'a PlacementModel,
        content: &'a ContentCache,
    ) -> Context<'a> {
        Context {
            user: "you",
            groups: &self.groups,
            is_own: false,
            now: self.now,
            is_trusted: false,
            dry_run: false,
            settings,
            catalog: Some(&self.catalog),
            model,
            other_placements: &[],
            content,
        }
    }
}

const NAMESPACE_FIELD: &str = "metadata.namespace";

/// What a hub said when it was asked for a namespace.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookup {
    Found,
    Missing,
    Forbidden,
}

impl Lookup {
    pub(super) fn fault(self, namespace: &str) -> Option<Finding> {
        if self != Self::Missing {
            return None;
        }
        let message =
            format!("the hub has no namespace {}. Create it, or give its manifest too", quoted(namespace));
        Some(Finding::new(Rule::NamespaceMissing, NAMESPACE_FIELD, message))
    }

    pub(super) fn doubt(self, namespace: &str) -> Option<Unknown> {
        (self == Self::Forbidden).then(|| (NAMESPACE_FIELD.into(), Self::unchecked(namespace)))
    }

    pub fn unchecked(namespace: &str) -> String {
        format!("whether namespace {} exists, since you may not get it", quoted(namespace))
    }
}
