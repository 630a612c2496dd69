//! What users, members and the scheduler do meanwhile.

use super::checks::snapshot_of;
use super::setup::{binding, object};
use super::*;
use crate::api::{AVAILABLE, Link, ROLLOUT_STARTED};

impl Hub {
    pub fn create_run(&mut self) {
        self.created += 1;
        let spec = json!({"placementName": "p", "stagedRolloutStrategyName": "s", "state": "Run"});
        let mut run: Run = object(&format!("r{}", self.created), json!({}), json!({"spec": spec}));
        let line = self
            .api
            .model
            .runs
            .iter()
            .last()
            .map(|ahead| succession::record(Link::Follows, ahead, &self.api.model));
        run.metadata.annotations.extend(line.map(|line| (keys::FOLLOWS_UIDS.into(), line)));
        self.api.model.objects_mut().runs.insert(run);
    }

    /// Members and the scheduler act on one binding. Returns whether they had anything to do.
    pub fn serve(&mut self, binding: &Binding, succeeds: bool) -> bool {
        let cluster = &binding.spec.target_cluster.to_string();
        let stamp = Stamp { generation: binding.metadata.generation, now: self.api.now };
        if binding.metadata.is_deleting() {
            self.api.model.objects_mut().bindings.remove(&binding.metadata.name);
            return true;
        }
        let succeeds =
            succeeds && !self.ledger.terms.as_ref().is_some_and(|terms| terms.broken.contains(cluster));
        if !binding.reports(ROLLOUT_STARTED) || binding.is_done() == succeeds {
            return false;
        }
        let available =
            stamp.condition(AVAILABLE, if succeeds { Truth::True } else { Truth::False }, "Reported", "");
        self.api.update_binding(&binding.metadata, |binding| binding.status.conditions.set(available));
        if succeeds {
            self.ledger.done.entry((snapshot_of(binding).unwrap(), cluster.clone())).or_insert(self.api.now);
        }
        true
    }

    /// Returns whether the scheduler had a binding to replace.
    pub fn reschedule(&mut self) -> bool {
        let deployed = self.api.model.deployed();
        let Some(bare) = self.api.model.clusters.names().find(|cluster| !deployed.is_selected(cluster))
        else {
            return false;
        };
        self.api.version += 1;
        let mut replacement = binding(&format!("{bare}-{}", self.api.version), bare, "Scheduled");
        replacement.metadata.creation_timestamp = Some(Stamp { generation: 1, now: self.api.now }.time());
        self.api.model.objects_mut().bindings.insert(replacement);
        true
    }

    /// Returns whether there was a request to approve.
    pub fn approve(&mut self) -> bool {
        let Some(open) =
            self.api.model.approvals.iter().find(|it| !it.is_approved() && !it.is_rejected()).cloned()
        else {
            return false;
        };
        let approved =
            Stamp { generation: 1, now: self.api.now }.condition(APPROVED, Truth::True, "Fine", "");
        self.api.update_request(&open.metadata, |request| request.status.conditions.set(approved));
        self.ledger.approved.insert(open.metadata.name)
    }

    pub fn set_state(&mut self, name: &str, state: RunState) {
        let read = self.api.model.full_run(name).unwrap().metadata.clone();
        self.api.update_run(&read, |run| {
            (run.spec.state, run.metadata.generation) = (state, read.generation + 1)
        });
    }

    pub fn chaotic_turn(&mut self) {
        let bindings: Vec<Binding> = self.api.model.bindings.iter().cloned().collect();
        let some = self.rng.choice(&bindings);
        let now = self.api.now;
        let runs: Vec<Run> = self.api.model.full_runs().cloned().collect();
        let name = &self.rng.choice(&runs).unwrap().metadata.name;
        let is_under_way = runs.iter().any(|run| run.is_initialized() && run.is_open());
        match (self.rng.u8(..100), some) {
            (..45, _) => drop(self.control(name, true)),
            (45..65, Some(binding)) => _ = self.serve(binding, true),
            (65..68, Some(binding)) => _ = self.serve(binding, false),
            (68, Some(binding)) if is_under_way => {
                self.api.update_binding(&binding.metadata, |evicted| {
                    evicted.metadata.deletion_timestamp = Some(now)
                });
            }
            // The scheduler restamps a binding, which makes every condition on it stale.
            (69, Some(binding)) => {
                self.api.update_binding(&binding.metadata, |binding| binding.metadata.generation += 1);
            }
            (70..75, _) => _ = self.reschedule(),
            (75..82, _) => _ = self.approve(),
            (82..84, _) => self.set_state(name, RunState::Stop),
            (84..89, _) => self.set_state(name, RunState::Run),
            (89..93, _) if !self.late.is_empty() => {
                let (run, write) = self.late.swap_remove(self.rng.usize(..self.late.len()));
                self.apply(&run, &write, true);
            }
            (93, _) if self.created < self.runs => self.create_run(),
            // The third run must then stay behind the first.
            (94, _) if self.created == 3 && self.rng.u8(..4) == 0 => {
                self.api.model.objects_mut().runs.remove("r2")
            }
            (95, _) if is_under_way => self.churn(),
            (96..99, _) if self.ledger.days.is_some() => self.release_day(),
            _ => self.api.now += SignedDuration::from_millis(self.rng.i64(0..20_000)),
        }
        self.past.push(self.api.model.clone());
    }
}
