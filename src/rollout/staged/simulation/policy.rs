//! Histories under a policy: freeze windows, clusters that never succeed, and clusters that come and go.

use std::ops::Range;

use super::checks::snapshot_of;
use super::setup::object;
use super::*;
use crate::api::{MemberCluster, SUCCEEDED};

const DEADLINE: SignedDuration = SignedDuration::from_secs(300);

#[derive(Default)]
pub struct Terms {
    windows: Vec<Range<Timestamp>>,
    budget: usize,
    watches: bool,
    pub broken: HashSet<String>,
    pub left: HashSet<String>,
    /// When each cluster was first bound.
    pub bound: HashMap<String, Timestamp>,
    /// The reasons that the run's conditions have had.
    reasons: HashSet<String>,
}

impl Hub {
    fn with_policy(seed: u64) -> Self {
        let mut hub = Self::new(seed, 1);
        let rng = &mut hub.rng;
        let at = |second| Timestamp::from_second(second).unwrap();
        let windows: Vec<_> = (0..2).map(|_| rng.i64(0..200)).map(|from| at(from)..at(from + 45)).collect();
        let broken = hub.api.model.clusters.names().filter(|_| rng.u8(..6) == 0).map(Into::into).collect();
        let terms =
            Terms { windows, budget: rng.usize(..3), watches: rng.bool(), broken, ..Terms::default() };
        let text = |time: Timestamp| time.strftime("%F %T").to_string();
        let windows = terms
            .windows
            .iter()
            .map(|window| json!({"name": "w", "from": text(window.start), "until": text(window.end)}));
        let spec = json!({
            "placements": [{}],
            "freeze": {"timeZone": "UTC", "windows": windows.into_iter().collect::<Vec<_>>()},
            "health": {"clusterDeadline": "5m", "failureBudget": terms.budget, "watchFinishedClusters": terms.watches},
            "fleetChanges": "Tolerate",
        });
        hub.api.model.objects_mut().rollout_policies =
            [object("rules", json!({}), json!({"spec": spec}))].into_iter().collect();
        hub.ledger.terms = Some(terms);
        hub
    }

    /// A cluster joins, leaves, or moves to another stage.
    pub fn churn(&mut self) {
        let names: Vec<String> = self.api.model.clusters.names().map(Into::into).collect();
        let (Some(terms), Some(name)) = (&mut self.ledger.terms, self.rng.choice(names)) else { return };
        let member =
            |name: &str, stage| object::<MemberCluster>(name, json!({"stage": stage}), json!({"spec": {}}));
        match self.rng.u8(..3) {
            0 => {
                self.api.model.objects_mut().clusters.insert(member(&format!("new{}", self.api.version), "a"))
            }
            1 => self.api.model.objects_mut().clusters.insert(member(&name, "c")),
            _ => {
                self.api.model.objects_mut().clusters.remove(&name);
                if let Some(read) =
                    self.api.model.deployed().binding(&name).map(|binding| binding.metadata.clone())
                {
                    self.api.update_binding(&read, |binding| binding.spec.state = BindingState::Unscheduled);
                }
                terms.left.insert(name);
            }
        }
    }

    /// The run has stored that it goes on without this cluster.
    pub fn is_given_up(&self, cluster: &str) -> bool {
        let mut records = self.api.model.full_runs().flat_map(clusters);
        records.any(|record| record.cluster_name == cluster && record.is_settled() && !record.has_succeeded())
    }

    pub fn check_move_under_policy(&self, stored: &Run, write: &Write) {
        let Some(terms) = self.ledger.terms.as_ref().filter(|_| write.moves_a_cluster()) else { return };
        let (Write::Bind(read, ..) | Write::DeleteBinding(read)) = write else { return };
        let Some(binding) =
            self.api.model.bindings.get(&read.name).filter(|binding| is_as_read(&binding.metadata, read))
        else {
            return;
        };
        let cluster = &binding.spec.target_cluster.to_string();
        let is_repair = self.ledger.done.contains_key(&(1, cluster.clone()));
        assert!(
            is_repair || !terms.windows.iter().any(|window| window.contains(&self.api.now)),
            "{cluster} moves in a freeze"
        );
        assert!(is_repair || !stored.is_finished(), "{cluster} moves after the run has failed");
    }

    pub fn check_status_under_policy(&mut self, old: &Run, new: &Run) {
        let Some(terms) = &mut self.ledger.terms else { return };
        terms.reasons.extend(new.status.conditions.0.iter().map(|condition| condition.reason.to_string()));
        let deployed = self.api.model.deployed();
        let is_unhealthy = |record: &&ClusterStatus| {
            deployed
                .binding(&record.cluster_name)
                .is_some_and(|binding| snapshot_of(binding) == Some(1) && !binding.is_done())
        };
        for (was, is) in clusters(old).zip(clusters(new)) {
            let name = &is.cluster_name;
            assert!(!is.is_skipped() || terms.left.contains(name), "{name} is skipped, and has not left");
            // One that was never bound has been waiting for its old binding to go.
            if let Some(bound) = terms.bound.get(name).filter(|_| is.has_failed() && !was.has_failed()) {
                let is_done = deployed
                    .binding(name)
                    .is_some_and(|binding| snapshot_of(binding) == Some(1) && binding.is_done());
                assert!(
                    !is_done && self.api.now.duration_since(*bound) >= DEADLINE,
                    "{name} is failed early"
                );
            }
        }
        for (at, (was, is)) in old.status.stages.iter().zip(&new.status.stages).enumerate() {
            let earlier = new
                .status
                .stages
                .iter()
                .take(at)
                .filter(|_| terms.watches && was.start_time.is_none() && is.start_time.is_some());
            earlier.for_each(|stage| {
                assert!(
                    stage.clusters.iter().filter(is_unhealthy).count() <= terms.budget,
                    "a stage starts past an unhealthy one"
                )
            });
        }
        let is_over_budget =
            new.status.stages.iter().any(|stage| {
                stage.clusters.iter().filter(|record| record.has_failed()).count() > terms.budget
            });
        let has_failed = new.status.conditions.verdict(SUCCEEDED) == Some(false);
        let is_in_vain = clusters(new).all(|record| record.is_settled() && !record.has_succeeded());
        assert!(has_failed == is_over_budget || (has_failed && is_in_vain), "{:#?}", new.status.conditions);
        for record in clusters(new).filter(|record| new.has_succeeded() && !record.has_failed()) {
            let name = &record.cluster_name;
            let snapshot = deployed.binding(&record.cluster_name).and_then(snapshot_of);
            assert!(
                if terms.left.contains(name) {
                    record.is_skipped()
                } else {
                    snapshot == Some(1) && !terms.broken.contains(name)
                },
                "{name} is misreported"
            );
        }
    }
}

#[test]
fn windows_budgets_and_churn_are_kept_to_and_only_a_spent_budget_fails_a_run() {
    let ledgers = histories(HISTORIES / 2, Hub::with_policy);
    for reason in [
        "FreezeWindow",
        "ClusterDeadlineExceeded",
        "FleetChanged",
        "FinishedClustersUnhealthy",
        "UpdateRunFailed",
        "UpdateRunSucceeded",
    ] {
        let seen = ledgers
            .iter()
            .flat_map(|ledger| &ledger.terms)
            .filter(|terms| terms.reasons.contains(reason))
            .count();
        assert!(seen > 0, "no history comes to {reason}");
    }
}
