//! Every object that is known, from a hub or from files, indexed so that a placement's fleet is cheap to get.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use super::namespaces::Lookup;
use super::order;
use crate::api::approval::Approval;
use crate::api::binding::Binding;
use crate::api::catalog::{Catalog, ServedKind};
use crate::api::cluster::MemberCluster;
use crate::api::kind::Kind;
use crate::api::meta::{FleetObject, Key};
use crate::api::placement::Placement;
use crate::api::rollout_policy::RolloutPolicy;
use crate::api::run::Run;
use crate::api::snapshot::{PolicySnapshot, ResourceSnapshot};
use crate::api::strategy::Strategy;
use crate::fleet::{Fleet, Named};
use crate::rules::{Context, Finding, Settings, Subject, decode};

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

/// By placement; for kinds that belong to none, by namespace under an empty name.
struct Groups<T>(HashMap<Key, Named<T>>);

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: FleetObject> Groups<T> {
    fn add(&mut self, object: &Value) -> Result<(), Finding> {
        let object: T = decode::value(object)?;
        let group = object.meta().key().sibling(object.placement_name().unwrap_or_default());
        self.0.entry(group).or_default().insert(object);
        Ok(())
    }

    fn get(&self, group: &Key) -> Named<T> {
        self.0.get(group).cloned().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct World {
    pub catalog: Catalog,
    placements: Groups<Placement>,
    strategies: Groups<Strategy>,
    runs: Groups<Run>,
    approvals: Groups<Approval>,
    bindings: Groups<Binding>,
    policy_snapshots: Groups<PolicySnapshot>,
    resource_snapshots: Groups<ResourceSnapshot>,
    clusters: Groups<MemberCluster>,
    policies: Groups<RolloutPolicy>,
    placement_of_run: HashMap<Key, Key>,
    /// Who will apply the manifests is unknown, so they are taken to be in every group that may exempt a run.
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
            Kind::Placement => self.placements.add(object),
            Kind::Strategy => self.strategies.add(object),
            Kind::Run => {
                let placement = object["spec"]["placementName"].as_str().unwrap_or_default();
                self.placement_of_run.insert(key.clone(), key.sibling(placement));
                self.runs.add(object)
            }
            Kind::Approval => self.approvals.add(object),
            Kind::Binding => self.bindings.add(object),
            Kind::PolicySnapshot => self.policy_snapshots.add(object),
            Kind::ResourceSnapshot => self.resource_snapshots.add(object),
            Kind::MemberCluster => self.clusters.add(object),
            Kind::RolloutPolicy => {
                self.groups.extend(
                    decode::value::<Vec<String>>(&object["spec"]["freeze"]["exemptGroups"])
                        .unwrap_or_default(),
                );
                self.policies.add(object)
            }
            Kind::OverrideSnapshot | Kind::Eviction => Ok(()),
        }
    }

    pub fn fleet(&self, placement: &Key) -> Fleet {
        let namespace = placement.sibling("");
        Fleet {
            key: placement.clone(),
            runs: self.runs.get(placement),
            bindings: self.bindings.get(placement),
            policy_snapshots: self.policy_snapshots.get(placement),
            resource_snapshots: self.resource_snapshots.get(placement),
            placements: self.placements.get(&namespace),
            strategies: self.strategies.get(&namespace),
            approvals: self.approvals.get(&namespace),
            clusters: self.clusters.get(&Key::default()),
            policies: self.policies.get(&Key::default()),
        }
    }

    pub fn fleet_of(&self, subject: &Subject) -> Fleet {
        let placement = match subject {
            Subject::Approval(change) => self.placement_of_run.get(&change.latest().run_key()).cloned(),
            _ => subject.placement_key(),
        };
        let mut fleet = self.fleet(&placement.unwrap_or_else(|| subject.meta().key().sibling("")));
        if let Subject::Run(change) = subject {
            order::drop_successors(change.latest(), &mut fleet);
        }
        fleet
    }

    /// The fleets of the placements that a policy binds; none for any other subject.
    pub fn bound_fleets(&self, subject: &Subject) -> Vec<Fleet> {
        let Subject::RolloutPolicy(change) = subject else { return Vec::new() };
        let keys = self
            .placements
            .0
            .values()
            .flat_map(|placements| placements.iter().map(|placement| placement.metadata.key()));
        let bound: BTreeSet<Key> = keys.filter(|key| change.latest().spec.binds(key)).collect();
        bound.iter().map(|key| self.fleet(key)).collect()
    }

    pub fn busy_fleets(&self) -> Vec<Fleet> {
        let busy = self.runs.0.iter().filter(|(_, runs)| runs.iter().any(Run::is_active));
        let mut fleets: Vec<_> = busy.map(|(placement, _)| self.fleet(placement)).collect();
        fleets.sort_by(|a, b| a.key.cmp(&b.key));
        fleets
    }

    /// An ordinary user's write. It is no dry run, because every sibling that it could wait for is in the world.
    pub fn context<'a>(&'a self, settings: &'a Settings, fleet: &'a Fleet) -> Context<'a> {
        Context {
            user: "you",
            groups: &self.groups,
            is_own: false,
            now: self.now,
            is_trusted: false,
            dry_run: false,
            settings,
            catalog: Some(&self.catalog),
            fleet,
            busy_fleets: &[],
        }
    }
}
