//! Freezing a run's plan into its status.

use super::builder::StepBuilder;
use crate::api::{ConditionKind, Conditions, RunState};
use crate::model::history::succession;
use crate::model::plan::Plan;
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::release::overrides::Release;
use crate::rollout::gates::wait::Wait;
use crate::rollout::step::Need;
use crate::text::{counted, listed, quoted};

impl<'a> StepBuilder<'a> {
    pub(super) fn initialize(
        &mut self,
        rival: Option<Wait<'a>>,
        release: Option<&Result<Release, Obstacle>>,
    ) {
        let run = self.run;
        let model = self.model;
        // The run ahead takes its snapshot first, so that this one's is not the older.
        let unplanned = succession::runs_ahead(run, model).find(|ahead| !ahead.is_initialized());
        let wait = rival.or(unplanned.map(Wait::RunAhead));
        self.set_blocked(wait.as_ref());
        // A restored run must not snapshot a hub that is only half restored.
        if let Some(hold) = run.hold()
            && !run.is_active()
        {
            return self.wait_to_initialize(format!("the run is held: {}", quoted(&hold.to_string())));
        }
        if let Some(wait) = wait {
            return self.wait_to_initialize(wait.to_string());
        }
        if let Some(cause) =
            model.strategies.get(&run.spec.strategy_name).and_then(|it| it.spec.beyond_our_loop())
        {
            return self.cannot_initialize(&[Cause::Strategy.because(cause)]);
        }
        match (Plan::predicted(run, model), release) {
            (Err(obstacles), _) => self.cannot_initialize(&obstacles),
            (Ok(_), None) => self.step.need = Some(Need::Release),
            (Ok(_), Some(Err(obstacle))) => self.cannot_initialize(std::slice::from_ref(obstacle)),
            (Ok(plan), Some(Ok(release))) => self.freeze_plan(&plan, release),
        }
    }

    fn freeze_plan(&mut self, plan: &Plan, release: &Release) {
        if let Some(obstacle) = self.model.run(self.run).obstacle_to_following(Some(release.index)) {
            return self.cannot_initialize(&[obstacle]);
        }
        if let Some(ungated) = self.model.policy().ungated(self.run, plan, ..) {
            return self.cannot_initialize(&[Cause::Ungated.because(ungated.to_string())]);
        }
        self.status = plan.first_status(&self.run.metadata.name);
        self.status.resource_snapshot_index_used = release.index.to_string();
        for cluster in self.status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
            if let Some(member) = self.model.clusters.get(&cluster.cluster_name) {
                cluster.overrides = release.overrides_for(&member.metadata.labels);
            }
        }
        let message = format!(
            "the run releases resource snapshot {} to {} in {}",
            release.index,
            counted(plan.updated_clusters().count(), "cluster"),
            counted(plan.updates().count(), "stage")
        );
        self.set(ConditionKind::INITIALIZED, message);
        let rollback = self.model.run(self.run).rollback();
        if rollback.is_proven() {
            self.set(ConditionKind::ROLLS_BACK, "");
        }
        if rollback.only_restores() {
            self.set(ConditionKind::RESTORES_RELEASE, "");
        }
    }

    fn cannot_initialize(&mut self, obstacles: &[Obstacle]) {
        if obstacles.iter().all(|obstacle| obstacle.cause.will_pass()) {
            return self.wait_to_initialize(listed(obstacles.iter().map(|obstacle| &obstacle.message)));
        }
        let lasting = obstacles.iter().filter(|obstacle| !obstacle.cause.will_pass());
        self.status.conditions = Conditions::default();
        self.set(ConditionKind::NOT_INITIALIZED, listed(lasting.map(|obstacle| &obstacle.message)));
    }

    fn wait_to_initialize(&mut self, message: String) {
        match self.run.spec.state {
            RunState::Initialize => {}
            RunState::Run => self.set(ConditionKind::RUN_WAITING, &message),
            RunState::Stop => {
                self.set(ConditionKind::RUN_STOPPED, "the run is stopped, and has moved no cluster")
            }
        }
        self.set(ConditionKind::INITIALIZING, message);
    }
}
