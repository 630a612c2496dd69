//! What the scheduler has decided for a placement.

use std::collections::BTreeSet;

use super::obstacle::{Cause, Obstacle};
use crate::api::{Placement, PlacementType, PolicySnapshot, SCHEDULED, SchedulingPolicy, Truth, keys};
use crate::model::PlacementModel;
use crate::text::{counted, listed_names, one_line, quoted};

pub struct Schedule<'a> {
    snapshot: &'a PolicySnapshot,
    pub policy_index: &'a str,
    /// How many clusters `PickN` or `PickFixed` asks for.
    pub wanted: Option<usize>,
    /// Includes clusters whose binding is being deleted but was not unscheduled.
    pub selected: BTreeSet<&'a str>,
    pub unscheduled: BTreeSet<&'a str>,
    /// Clusters that the scheduler has not yet judged under the latest policy.
    undecided: BTreeSet<&'a str>,
}

impl<'a> Schedule<'a> {
    pub fn read(model: &'a PlacementModel) -> Result<Self, Obstacle> {
        let snapshot = latest_snapshot(model)?;
        let malformed = |fault: &str| {
            let name = quoted(&snapshot.metadata.name);
            Cause::PolicySnapshot
                .because(format!("policy snapshot {name} {fault}. Delete it; the hub agent makes a new one"))
        };
        let policy_index = snapshot.metadata.label(keys::POLICY_INDEX).filter(|index| !index.is_empty());
        let policy_index = policy_index.ok_or_else(|| malformed("has no policy index"))?;
        let policy = snapshot.spec.policy.clone().unwrap_or_default();
        let count = snapshot.metadata.annotation(keys::NUMBER_OF_CLUSTERS).and_then(|n| n.parse().ok());
        let wanted = match policy.placement_type {
            PlacementType::PickAll => None,
            PlacementType::PickN => Some(count.ok_or_else(|| malformed("has no valid number of clusters"))?),
            PlacementType::PickFixed => Some(policy.cluster_names().len()),
        };
        let [mut selected, mut unscheduled, mut undecided] = <[Vec<&str>; 3]>::default();
        for binding in model.bindings.iter() {
            let list = if binding.is_unscheduled() {
                &mut unscheduled
            } else if binding.spec.scheduling_policy_snapshot_name == snapshot.metadata.name {
                &mut selected
            } else {
                &mut undecided
            };
            list.push(&binding.spec.target_cluster);
        }
        let [selected, unscheduled, undecided] = [selected, unscheduled, undecided].map(BTreeSet::from_iter);
        Ok(Self { snapshot, policy_index, wanted, selected, unscheduled, undecided })
    }

    /// Why a run cannot yet freeze this schedule.
    pub fn unfinished(&self, placement: &Placement) -> Option<Obstacle> {
        let name = &placement.metadata.name;
        let report = self.snapshot.status.conditions.fresh(SCHEDULED, self.snapshot.metadata.generation);
        if self.lags_behind(placement) {
            return Some(not_scheduled(
                Cause::Scheduling,
                name,
                "the hub agent has not seen its latest policy",
            ));
        }
        if report.is_none() {
            return Some(not_scheduled(Cause::Scheduling, name, "the scheduler has not reported"));
        }
        let detail = if let Some(report) = report.filter(|report| report.status != Truth::True) {
            format!("the scheduler says {}", quoted(&one_line(&report.message, 200)))
        } else if !self.undecided.is_empty() {
            return Some(Cause::Rescheduling.because(format!(
                "the scheduler has yet to judge {} under the latest policy of placement {}; \
                 the run waits for that",
                listed_names(&self.undecided),
                quoted(name)
            )));
        } else if self.selected.is_empty() && self.unscheduled.is_empty() {
            "its policy selects no cluster".to_owned()
        } else {
            let wanted = self.wanted.filter(|&wanted| wanted != self.selected.len())?;
            format!("it wants {} and has {}", counted(wanted, "cluster"), self.selected.len())
        };
        Some(not_scheduled(Cause::NotScheduled, name, &detail))
    }

    /// Whether the placement's policy has been edited since the snapshot was taken.
    fn lags_behind(&self, placement: &Placement) -> bool {
        let seen =
            self.snapshot.metadata.annotation(keys::PLACEMENT_GENERATION).and_then(|g| g.parse::<i64>().ok());
        let policy = placement.spec.policy.as_ref();
        let frozen = self.snapshot.spec.policy.as_ref().map(SchedulingPolicy::without_count);
        let count = policy.and_then(|policy| usize::try_from(policy.number_of_clusters?).ok());
        seen.is_some_and(|seen| seen < placement.metadata.generation)
            && (policy.map(SchedulingPolicy::without_count) != frozen
                || count.is_some_and(|count| Some(count) != self.wanted))
    }
}

fn latest_snapshot(model: &PlacementModel) -> Result<&PolicySnapshot, Obstacle> {
    let latest: Vec<_> = model.policy_snapshots.iter().filter(|s| s.metadata.is_latest_snapshot()).collect();
    let none = "it has no policy snapshot (if that lasts, its own conditions say why)";
    match latest[..] {
        [snapshot] => Ok(snapshot),
        [] => Err(not_scheduled(Cause::Scheduling, &model.key.name, none)),
        _ => Err(Cause::PolicySnapshot.because(format!(
            "policy snapshots {} are all labelled latest. Delete all but the newest",
            listed_names(latest.iter().map(|snapshot| &snapshot.metadata.name))
        ))),
    }
}

fn not_scheduled(cause: Cause, placement: &str, detail: &str) -> Obstacle {
    cause.because(format!("placement {} is not fully scheduled: {detail}", quoted(placement)))
}
