//! One pass of the leader, with the writes of both steps applied at once.

use super::*;
use crate::api::keys::{FOLLOWS_UIDS, RUN_FINALIZER, RUN_UID};
use crate::api::{Approval, BLOCKED, BindingState, Meta, Writer};
use crate::model::history::succession;
use crate::release::overrides::Release;
use crate::rollout::rolling::{self, FirstSeen};
use crate::rollout::staged::{self, Clock, Need, Observations, Write};

impl Hub {
    pub fn run_loops(&mut self) {
        for run in self.model.clone().full_runs() {
            match succession::successor(run, &self.model) {
                Some(new) => self.supersede(run, &succession::superseding_patch(run, new)),
                None => self.step(run),
            }
        }
        if self.model.placement().is_some_and(|placement| LOOPS.rolls(placement)) {
            self.roll();
        }
    }

    fn supersede(&mut self, old: &Run, patch: &Value) {
        let mut raw = json!({"metadata": {"annotations": old.metadata.annotations}, "spec": old.spec});
        json_patch::merge(&mut raw, patch);
        let patched = typed::<Run>(raw);
        let mut run = old.clone();
        run.metadata.annotations = patched.metadata.annotations;
        run.spec = patched.spec;
        self.model.objects_mut().runs.insert(run);
    }

    fn step(&mut self, run: &Run) {
        let clock = Clock { now: self.now, stuck_after: SignedDuration::from_mins(5) };
        let mut observed = Observations { is_live: true, release: None };
        let mut step = staged::step(run, &self.model, &observed, clock);
        if step.need == Some(Need::Release) {
            let index =
                parse_index(&run.spec.resource_snapshot_index).unwrap_or_else(|| self.take_snapshot());
            observed.release = Some(Ok(Release { index, overrides: Vec::new() }));
            step = staged::step(run, &self.model, &observed, clock);
        }
        let mut stored = run.clone();
        for write in step.writes {
            self.perform(&mut stored, write);
        }
        if let Some(status) = step.status {
            if let Some(blocked) = status.conditions.get(BLOCKED) {
                self.note(&*blocked.reason);
            }
            stored.status = status;
            let writer =
                Writer { manager: "fleetgate".into(), subresource: "status".into(), time: Some(self.now) };
            *stored.metadata.managed_fields = vec![writer];
        }
        self.model.objects_mut().runs.insert(stored);
    }

    fn perform(&mut self, run: &mut Run, write: Write) {
        match write {
            Write::AddFinalizer => run.metadata.finalizers.push(RUN_FINALIZER.into()),
            Write::Bind(read, _) => self.touch(&read, "binds", Some(run), |binding| {
                binding.spec.state = BindingState::Bound;
                binding.spec.resource_snapshot_name = run.snapshot_name().into();
                binding.spec.apply_strategy = run.status.applied_strategy;
                let ahead = run.metadata.annotation(FOLLOWS_UIDS).unwrap_or_default();
                binding.metadata.annotations.insert(RUN_UID.into(), run.metadata.uid.clone());
                binding.metadata.annotations.insert(FOLLOWS_UIDS.into(), ahead.into());
            }),
            Write::DeleteBinding(read) => self.empty(&read, Some(run)),
            Write::CreateRequest { stage, side } => {
                let created = request()
                    .set("metadata.name", side.request_name(&run.metadata.name, &stage))
                    .set("spec", json!({"parentStageRollout": run.metadata.name, "targetStage": stage}))
                    .annotate(RUN_UID, &run.metadata.uid);
                let created: Approval = self.created(created);
                self.model.objects_mut().approvals.insert(created);
            }
            Write::SetRequestConditions(read, conditions) => {
                let mut request = self.model.approvals.get(&read.name).unwrap().clone();
                request.status.conditions = conditions;
                self.model.objects_mut().approvals.insert(request);
            }
            Write::DeleteRequest(read) => self.model.objects_mut().approvals.remove(&read.name),
            // These change no content, and members here serve a binding without them.
            Write::CleanUp | Write::Reword(..) | Write::SetBindingConditions(..) => {}
        }
    }

    fn roll(&mut self) {
        let release = Release { index: self.take_snapshot(), overrides: Vec::new() };
        let model = self.model.clone();
        let step = rolling::step(
            model.placement().unwrap(),
            &model,
            Some(&release),
            &FirstSeen::default(),
            self.now,
        );
        if let Some(stall) = step.stall {
            self.note(format!("{:?}", stall.reason));
        }
        for write in step.writes {
            match write {
                rolling::Write::Bind(read, snapshot, _, strategy) => {
                    self.touch(read, "binds", None, |binding| {
                        binding.spec.state = BindingState::Bound;
                        binding.spec.resource_snapshot_name = snapshot.into();
                        binding.spec.apply_strategy = Some(strategy);
                    })
                }
                rolling::Write::SetApplyStrategy(read, strategy) => {
                    self.touch(read, "changes", None, |binding| binding.spec.apply_strategy = Some(strategy));
                }
                rolling::Write::Delete(read) => self.empty(read, None),
                rolling::Write::Reword(..) | rolling::Write::SetConditions(..) => {}
            }
        }
    }

    fn empty(&mut self, read: &Meta, run: Option<&Run>) {
        let now = self.now;
        self.touch(read, "empties", run, |binding| binding.metadata.deletion_timestamp = Some(now));
    }

    fn touch(&mut self, read: &Meta, verb: &str, run: Option<&Run>, change: impl FnOnce(&mut Binding)) {
        let mut binding = self.model.bindings.get(&read.name).unwrap().clone();
        self.check_touch(&binding, verb, run);
        change(&mut binding);
        binding.metadata.generation += 1;
        self.model.objects_mut().bindings.insert(binding);
    }
}
