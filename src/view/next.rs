//! The commands that a view suggests. One that admission would refuse is left out, and the view says why.

use super::model::{Next, Phase, Rollout, ViewContext};
use crate::api::keys::{MAINTENANCE, NOT_ROLLED_BACK};
use crate::api::{Key, Kind, Run, StoredRun, Verdict};
use crate::model::history::{NoWay, Undo, succession};
use crate::model::{PartialModel, proposal};
use crate::rollout::checks::gate::LastGate;
use crate::rollout::gates::Gates;
use crate::rollout::mode::Mode;
use crate::rollout::requests::{self, NewRun, RollbackOptions, RunOptions, auto_rollback, commands};
use crate::rules::obstacle_to_start;
use crate::text::one_line;

/// Without any of these, a missing object would pass for a fault.
const TO_JUDGE: [Kind; 6] = [
    Kind::Placement,
    Kind::Strategy,
    Kind::Binding,
    Kind::PolicySnapshot,
    Kind::ResourceSnapshot,
    Kind::MemberCluster,
];
const STRATEGIES_OFFERED: usize = 3;

pub struct Adviser<'a> {
    pub view: &'a mut Rollout,
    pub partial: &'a PartialModel,
    pub view_context: ViewContext<'a>,
}

impl Adviser<'_> {
    pub fn on_run(&mut self, run: &Run) {
        let model = self.partial.seen();
        let name = &run.metadata.name;
        if self.view.is_placement_deleted {
            return;
        }
        if let Some(cause) = run.metadata.annotation(NOT_ROLLED_BACK)
            && matches!(self.view.phase, Phase::Failed | Phase::Stopping | Phase::Stopped)
        {
            self.view
                .obstacles
                .push(format!("It was not rolled back automatically: {}", one_line(cause, 800)));
        }
        let current = model.history().current_run().filter(|current| current.name() != name);
        let halted =
            succession::run_ahead_at(run, model, run.status.current_stage()).filter(|it| !it.is_active());
        let has_given_way = |current: &StoredRun| {
            current
                .full()
                .is_some_and(|current| current.is_active() && !succession::may_run_beside(run, current, true))
        };
        let failure = auto_rollback::due(model, self.view_context.now)
            .filter(|failure| failure.run.metadata.name == *name);
        if let Some(loops) = self.view_context.settings.mode.running_loops()
            && failure.is_some_and(|it| it.rollback(self.partial, loops).is_ok())
        {
            let command = commands::on_placement("status", model);
            return self
                .view
                .next
                .push(Next { aim: "for its automatic rollback, which is being prepared", command });
        }
        if let Some(undo) = current
            .filter(|current| current.name() == proposal::automatic_rollback_name(&run.metadata, model))
        {
            return self.offer("for its automatic rollback", "status", undo.name());
        }
        match (self.view.phase, current, halted) {
            (Phase::Succeeded, None, _)
                if self.view.auto_release.is_none()
                    && (!self.view.behind.is_empty()
                        || !self.view.deselected.is_empty()
                        || model
                            .stored_run(name)
                            .is_some_and(|run| !model.history().left_to_catch_up(run).is_empty())) =>
            {
                let is_only_emptying = self.view.behind.is_empty() && !self.view.deselected.is_empty();
                let aim = if is_only_emptying {
                    "to empty the clusters that are no longer selected"
                } else {
                    "for the clusters that lack its release"
                };
                return if run.claims_rollback() {
                    self.offer_rollback(aim, run)
                } else {
                    self.offer_new_run(aim)
                };
            }
            (Phase::Succeeded | Phase::Deleting, ..) => return,
            (Phase::NotStarted, ..) => {
                self.offer_start("to start it", run);
                return;
            }
            (Phase::Failed | Phase::Superseded | Phase::Rejected, Some(current), _) => {
                return self.offer("for the current run", "status", current.name());
            }
            (Phase::Stopping | Phase::Stopped, Some(current), _) if has_given_way(current) => {
                return self.offer("for the current run", "status", current.name());
            }
            (Phase::Rejected, None, _) => self.offer_new_run("for a new run, once the hub has a fix"),
            (Phase::Failed | Phase::Superseded, None, _) => self.offer_new_run("for a new run"),
            (Phase::Stopping | Phase::Stopped, ..) => {
                let aim =
                    if run.is_initialized() { "to resume" } else { "to release it from the first stage" };
                if !self.offer_start(aim, run) {
                    self.offer_new_run("for a new run");
                }
            }
            _ if self.view.outdated().is_some() => {
                self.view
                    .next
                    .push(Next { aim: "to replace it", command: requests::replacement(run, model) });
                return self.offer("to stop", "stop", name);
            }
            (_, _, Some(ahead)) => return self.offer("for the run ahead", "status", &ahead.metadata.name),
            _ => {
                self.offer_approval(run);
                self.offer("to stop", "stop", name);
                self.offer_maintenance();
                let has_failed_check =
                    self.view.blocking_checks().is_some_and(|it| it.verdict == Verdict::Failed);
                if self.view.phase != Phase::Stuck && self.view.failing.is_empty() && !has_failed_check {
                    return;
                }
            }
        }
        let targets = model.deployed().targets(run);
        let has_started = run
            .status
            .clusters_of_entered_stages()
            .any(|it| it.has_started() || targets.on_target(it).is_some());
        if has_started && !(run.claims_rollback() && run.is_active()) {
            self.offer_rollback("to go back", run);
        }
    }

    fn offer(&mut self, aim: &'static str, verb: &str, name: &str) {
        self.view.next.push(Next { aim, command: commands::on_run_named(verb, name, self.partial.key()) });
    }

    fn obstacle(&self, old: Option<&Run>, new: Run) -> Option<String> {
        if self.view_context.settings.mode == Mode::Observe {
            return None;
        }
        let model = self.partial.with_all(&TO_JUDGE).ok()?;
        let ViewContext { now, settings, content } = self.view_context;
        obstacle_to_start(old, new, model, content, settings, now).map(|finding| finding.cause())
    }

    fn offer_approval(&mut self, run: &Run) {
        let model = self.partial.seen();
        let approve = succession::runs_ahead(run, model).chain([run]).find_map(|run| {
            let (_, request) = Gates::of(run, model, self.view_context.now).ok()?.open_request()?;
            if LastGate::of(run, model).is_some_and(|gate| gate.unpassed(self.view_context.now).is_some()) {
                return None;
            }
            Some(Next { aim: "to go on", command: commands::answer("approve", run, &request.spec.stage) })
        });
        if !self.view.is_barred_by_freeze() && self.view.policy_fault.is_none() {
            self.view.next.extend(approve);
        }
    }

    fn offer_maintenance(&mut self) {
        let awaited = self.view.silent.iter().find(|it| self.view.in_flight.contains(&it.cluster));
        if let Some(silent) = awaited.filter(|_| self.view_context.settings.mode.drives_runs()) {
            let member = Key::parse(&silent.cluster).kubectl_args(Kind::MemberCluster);
            let command = format!("kubectl annotate {member} {MAINTENANCE}='no heartbeat'");
            self.view.next.push(Next { aim: "to go past the cluster without heartbeat", command });
        }
    }

    /// Returns whether the run can be started.
    fn offer_start(&mut self, aim: &'static str, run: &Run) -> bool {
        let Some(cause) = self.obstacle(Some(run), run.clone()) else {
            self.offer(aim, "start", &run.metadata.name);
            return true;
        };
        self.view.obstacles.push(format!("This run cannot be started now: {cause}"));
        false
    }

    pub fn offer_new_run(&mut self, aim: &'static str) {
        let model = self.partial.seen();
        let usual = model.history().usual_strategy().filter(|usual| !usual.is_empty());
        let last = usual
            .or(model.history().released_strategies().pop())
            .filter(|last| model.strategies.get(last).is_some());
        let mut refusal = "there is no strategy to release it by".to_owned();
        let mut admitted = Vec::new();
        for strategy in last.map_or_else(|| model.strategies.names().collect(), |last| vec![last]) {
            let options = RunOptions { strategy: Some(strategy.into()), ..RunOptions::default() };
            let Ok(new) = NewRun::start(self.partial, options, None, None) else { return };
            match self.obstacle(None, new.proposed.run()) {
                Some(cause) => refusal = cause,
                None if usual == Some(strategy) => admitted.push(commands::on_placement("start", model)),
                None => admitted.push(commands::start(model, strategy)),
            }
            if admitted.len() == STRATEGIES_OFFERED {
                break;
            }
        }
        if !self.partial.has_all(Kind::Strategy) {
            admitted.extend(usual.map(|_| commands::on_placement("start", model)));
        } else if admitted.is_empty() && self.view.obstacles.is_empty() {
            self.view.obstacles.push(format!("No new run can be started now: {refusal}"));
        }
        self.view.next.extend(admitted.into_iter().map(|command| Next { aim, command }));
    }

    fn offer_rollback(&mut self, aim: &'static str, run: &Run) {
        let model = self.partial.seen();
        let name = &run.metadata.name;
        let (undo, command) = match model.history().way_back(Undo::Unnamed) {
            Err(NoWay::Ambiguous(..)) => (Undo::Run(name), commands::rollback_from(model, name)),
            _ => (Undo::Unnamed, commands::on_placement("rollback", model)),
        };
        let rollback = NewRun::rollback(
            self.partial,
            RunOptions::default(),
            RollbackOptions { undo, ..RollbackOptions::default() },
        );
        let Some(rollback) = rollback.ok().filter(|rollback| rollback.origin.is_some()) else { return };
        match self.obstacle(None, rollback.run.proposed.run()) {
            Some(cause) => self.view.obstacles.push(format!("A rollback would be refused now: {cause}")),
            None => self.view.next.push(Next { aim, command }),
        }
    }
}
