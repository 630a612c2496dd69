//! One pass of the leader, with its writes applied at once.

use super::*;
use crate::api::{BLOCKED, Writer};
use crate::model::proposal::ProposedRun;
use crate::release::overrides::Release;
use crate::rollout::reconcile::{self, reconcile};
use crate::rollout::rolling::FirstSeen;
use crate::rollout::step::Write;
use crate::rules::Change;

impl Hub {
    pub fn run_loops(&mut self) {
        for due in reconcile::due_runs(&self.api.model.clone(), self.api.mode) {
            self.reconcile_run(&due.run.name);
        }
        if self.api.model.placement().is_some_and(|placement| LOOPS.rolls(placement)) {
            self.roll();
        }
        self.release_change();
    }

    fn release_change(&mut self) {
        let content = self.content;
        let take_snapshot = |api: &mut MemoryHub, run: &ProposedRun| {
            Ok(parse_index(&run.spec.resource_snapshot_index)
                .unwrap_or_else(|| others::take_snapshot(api, content)))
        };
        let step =
            self.api.reconcile_change(self.api.model.clone(), &format!("content-{content}"), take_snapshot);
        for write in step.writes {
            match &write {
                Write::CreateRun(proposed) => self.create_automatic(proposed.run()),
                Write::Bind(binding, _, mover) => {
                    if binding.name.contains("prod") {
                        self.note("production catches up");
                    }
                    let source = self
                        .api
                        .model
                        .full_runs()
                        .find(|run| mover.run_uid.as_ref() == Some(&run.metadata.uid))
                        .cloned();
                    self.perform(&[write], source.as_ref());
                }
                _ => self.perform(&[write], None),
            }
        }
    }

    fn create_automatic(&mut self, mut run: Run) {
        self.serial += 1;
        run.metadata.uid = format!("uid-{}", self.serial);
        run.metadata.creation_timestamp = Some(self.api.now);
        let run = self.mutated_for(FLEETGATE, None, run);
        if !self.admits(&Subject::Run(Change::Create(run.clone())), FLEETGATE) {
            return self.note("an automatic run is refused");
        }
        assert!(
            !self.denies || self.count == 2,
            "alice could approve her own change:\n{}",
            self.story.join("\n")
        );
        self.note("an automatic run is created");
        self.story.push(format!("the leader creates {} {}", run.metadata.name, json!(run.spec)));
        self.api.model.objects_mut().runs.insert(run);
    }

    fn reconcile_run(&mut self, name: &str) {
        let content = self.content;
        let take_snapshot = |api: &mut MemoryHub, run: &Run| {
            parse_index(&run.spec.resource_snapshot_index)
                .unwrap_or_else(|| others::take_snapshot(api, content))
        };
        let Some((run, step)) = self.api.reconcile_run(name, self.api.model.clone(), take_snapshot) else {
            return;
        };
        self.perform(&step.writes, Some(&run));
        if self.api.model.full_run(name).is_some_and(|run| run.rejection().is_some()) {
            self.note("a rejection is recorded");
        }
        let Some(status) = step.status else { return };
        if let Some(blocked) = status.conditions.get(BLOCKED) {
            self.note(&*blocked.reason);
        }
        let writer =
            Writer { manager: "fleetgate".into(), subresource: "status".into(), time: Some(self.api.now) };
        self.api.update_run(&run.metadata, |run| {
            run.status = status;
            *run.metadata.managed_fields = vec![writer];
        });
    }

    fn roll(&mut self) {
        let release =
            Release { index: others::take_snapshot(&mut self.api, self.content), overrides: Vec::new() };
        let subject =
            reconcile::Subject::RollingUpdate { release: Some(&release), first_seen: &FirstSeen::default() };
        let step = reconcile(&self.api.model, subject, self.api.mode, self.api.clock());
        if let Some(stall) = &step.stall {
            self.note(format!("{:?}", stall.reason));
        }
        self.perform(&step.writes, None);
    }

    /// `run` is `None` for the rolling loop.
    fn perform(&mut self, writes: &[Write], run: Option<&Run>) {
        for write in writes {
            let touched = match write {
                Write::Bind(read, ..) => Some((read, "binds")),
                Write::SetApplyStrategy(read, _) => Some((read, "changes")),
                Write::DeleteBinding(read) => Some((read, "empties")),
                _ => None,
            };
            if let Some((read, verb)) = touched {
                self.check_touch(&self.api.model.bindings.get(&read.name).unwrap().clone(), verb, run);
            }
            if let Some(follow_up) = self.api.apply(write) {
                self.api.apply(&follow_up);
            }
        }
    }
}
