//! The invariants, checked against what has really happened and not against any run's status.

use super::*;
use crate::api::SUCCEEDED;

const WAIT: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub struct Ledger {
    /// When each cluster first succeeded on each snapshot.
    pub done: HashMap<(u64, String), Timestamp>,
    /// Requests that a run made and a user then approved.
    pub approved: HashSet<String>,
    /// The newest snapshot that each cluster has been bound to.
    newest: HashMap<String, u64>,
    /// The run that asked for each binding's deletion.
    deleter: HashMap<String, u64>,
    /// The most snapshots of runs that were on clusters at one time.
    pub most_versions: usize,
    pub terms: Option<policy::Terms>,
    pub days: Option<release_days::Days>,
    pub metrics: Option<metrics::Metrics>,
}

impl Hub {
    fn is_stored(&self, run: u64) -> bool {
        self.api.model.full_run(&format!("r{run}")).is_some()
    }

    fn is_done(&self, run: u64, cluster: &str) -> bool {
        self.ledger.done.contains_key(&(run, cluster.into()))
    }

    fn in_flight(&self, run: u64) -> usize {
        let moved = self
            .api
            .model
            .bindings
            .iter()
            .filter(|binding| binding.is_selected() && snapshot_of(binding) == Some(run));
        moved
            .map(|binding| &binding.spec.target_cluster)
            .filter(|cluster| !self.is_done(run, cluster) && !self.is_given_up(cluster))
            .count()
    }

    fn check_gate(&self, run: u64, stage: &Stage, side: Side) {
        let name = side.request_name(&format!("r{run}"), &stage.name);
        let is_open = self.ledger.approved.contains(&name) || self.may_pass(stage, side);
        assert!(!stage.has_approval(side) || is_open, "{name} is skipped");
    }

    /// The first `count` stages are wholly behind the run.
    pub fn check_passed(&self, run: u64, count: usize) {
        for (stage, clusters) in &self.stages[..count] {
            Side::BOTH.into_iter().for_each(|side| self.check_gate(run, stage, side));
            let waits = stage.after_stage_tasks.iter().any(|task| task.wait_time.is_some())
                && !self.may_pass(stage, Side::After);
            for cluster in clusters.iter().filter(|cluster| !self.is_given_up(cluster)) {
                let done = self
                    .ledger
                    .done
                    .get(&(run, cluster.clone()))
                    .unwrap_or_else(|| panic!("{cluster} is skipped"));
                assert!(
                    !waits || self.api.now.duration_since(*done) >= WAIT,
                    "the wait after {cluster} is cut short"
                );
            }
        }
    }

    pub fn check_sent(&mut self, stored: &Run, write: &Write) {
        self.check_move_under_policy(stored, write);
        self.check_write_on_release_day(write);
        assert!(
            !write.moves_a_cluster() || stored.spec.state == RunState::Run,
            "a stopped run moves a cluster"
        );
        if let Write::DeleteBinding(binding) = write
            && self.api.model.bindings.get(&binding.name).is_some_and(|stored| !stored.metadata.is_deleting())
            && let Some(earlier) = self.ledger.deleter.insert(binding.uid.clone(), number(stored))
        {
            assert!(
                earlier == number(stored) || !self.is_stored(earlier),
                "two runs delete {}",
                binding.name
            );
        }
    }

    pub fn check_status(&mut self, old: &Run, new: &Run) {
        self.check_status_under_policy(old, new);
        self.check_status_on_release_day(old, new);
        let run = number(new);
        let conditions = &new.status.conditions;
        if ConditionKind::RUN_STOPPED.is_in(conditions)
            && !ConditionKind::RUN_STOPPED.is_in(&old.status.conditions)
            && self.ledger.metrics.is_none()
        {
            assert_eq!(self.in_flight(run), 0, "the run says that it has stopped");
        }
        if run == 0 {
            return;
        }
        if new.has_succeeded() {
            self.check_passed(run, self.stages.len());
        }
        if !new.is_finished() || self.ledger.terms.is_some() || self.ledger.days.is_some() {
            return;
        }
        assert!(conditions.is_true(SUCCEEDED), "{conditions:#?}");
        assert!(
            !self.api.model.bindings.iter().any(Binding::is_unscheduled),
            "a dropped cluster is not emptied"
        );
        // An evicted cluster in a stage that a follower has entered is the follower's to fill.
        let is_last = !(run + 1..=self.runs).any(|later| self.is_stored(later));
        let released = self
            .api
            .model
            .bindings
            .iter()
            .filter(|binding| binding.is_selected() && snapshot_of(binding) >= Some(run));
        assert!(
            !is_last || released.count() == self.api.model.clusters.iter().count(),
            "a cluster is left empty or behind"
        );
    }

    pub fn check_bind(&mut self, run: &Run, cluster: &String) {
        let run = number(run);
        if run == 0 {
            return;
        }
        let at = self.stages.iter().position(|(_, clusters)| clusters.contains(cluster)).unwrap();
        let (stage, clusters) = &self.stages[at];
        self.check_passed(run, at);
        self.check_gate(run, stage, Side::Before);
        (1..run).filter(|&ahead| self.is_stored(ahead)).for_each(|ahead| self.check_passed(ahead, at + 1));
        assert!(
            self.is_done(run, cluster) || self.in_flight(run) <= stage.concurrency(clusters.len()),
            "maxConcurrency is exceeded"
        );
        let on_cluster =
            self.api.model.bindings.iter().filter(|binding| binding.spec.target_cluster == *cluster);
        assert_eq!(on_cluster.count(), 1, "bound beside a deleting binding");
        self.ledger
            .terms
            .iter_mut()
            .for_each(|terms| _ = terms.bound.entry(cluster.clone()).or_insert(self.api.now));
        let newest = self.ledger.newest.insert(cluster.clone(), run).unwrap_or(0);
        assert!(newest <= run || !self.is_stored(newest), "{cluster} goes back from {newest} to {run}");
        let versions: HashSet<_> =
            self.api.model.bindings.iter().filter_map(snapshot_of).filter(|&index| index > 0).collect();
        self.ledger.most_versions = self.ledger.most_versions.max(versions.len());
    }
}

pub fn snapshot_of(binding: &Binding) -> Option<u64> {
    crate::api::index_in_master_name("p", &binding.spec.resource_snapshot_name)
}
