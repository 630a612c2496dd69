//! Clusters that lack the release of their stage, because they have joined, were evicted or were in maintenance.

use std::collections::HashMap;

use super::PlacementModel;
use super::plan::{Plan, PlannedStage};
use super::proposal::ProposedRun;
use crate::api::keys::{CHECK_EXEMPTED, RUN_UID};
use crate::api::{
    Binding, Exemption, Hold, ROLLOUT_STARTED, Run, SUCCEEDED, Side, StageOutline, Stop, StoredRun, TaskType,
};
use crate::text::quoted;

pub struct Latecomer<'a> {
    pub binding: &'a Binding,
    /// The error is why it takes a run.
    pub source: Result<StageRelease<'a>, String>,
}

/// What the other clusters of a stage have.
#[derive(Clone)]
pub struct StageRelease<'a> {
    pub run: &'a StoredRun,
    pub stage: &'a str,
    pub peers: Vec<&'a Binding>,
    /// How many more of the stage's clusters may be catching up at once.
    pub free_slots: usize,
}

impl PlacementModel {
    /// By the stages of this strategy, in their order. A stage that a run is updating is left to that run.
    pub fn latecomers(&self, strategy: &str) -> Vec<Latecomer<'_>> {
        if !self.may_have_latecomers() {
            return Vec::new();
        }
        let run = ProposedRun::new(&self.key, "", strategy.into(), None).run();
        let Ok(plan) = Plan::predicted(&run, self) else { return Vec::new() };
        let mut brought_by = HashMap::new();
        for (run, clusters) in self.deployed().clusters_by_run() {
            brought_by
                .extend(clusters.into_iter().filter_map(|cluster| Some((cluster, self.runs.get(run)?))));
        }
        let survey = Survey { model: self, plan: &plan, brought_by };
        plan.updates().flat_map(|(stage, _)| survey.of_stage(stage)).collect()
    }

    /// Spares most placements the planning.
    fn may_have_latecomers(&self) -> bool {
        let snapshots = self.deployed().snapshot_counts();
        let has_skipped = |run: &StoredRun| {
            snapshots.contains_key(&run.snapshot()) && run.clusters_given_up().next().is_some()
        };
        snapshots.len() > 1 || snapshots.contains_key(&None) || self.runs.iter().any(has_skipped)
    }
}

struct Survey<'a, 'p> {
    model: &'a PlacementModel,
    plan: &'p Plan<'a>,
    brought_by: HashMap<&'a str, &'a StoredRun>,
}

impl<'a> Survey<'a, '_> {
    fn of_stage(&self, stage: &PlannedStage<'a>) -> Vec<Latecomer<'a>> {
        let model = self.model;
        let Some(spec) = stage.spec else { return Vec::new() };
        let name = spec.name.as_str();
        let is_updating_it = |run: &Run| {
            run.status
                .stages
                .iter()
                .any(|it| it.stage_name == name && it.start_time.is_some() && !it.is_settled())
        };
        if model.history().going_on().any(is_updating_it) {
            return Vec::new();
        }
        let in_service =
            stage.clusters.iter().filter(|it| model.member(it).is_some() && model.maintenance(it).is_none());
        let bindings: Vec<&Binding> =
            in_service.filter_map(|cluster| model.deployed().binding(cluster)).collect();
        let run_of = |binding: &Binding| self.brought_by.get(&*binding.spec.target_cluster).copied();
        let brought_any =
            |run: &&StoredRun| bindings.iter().any(|it| run_of(it).is_some_and(|it| it.name() == run.name()));
        let source = model.history().by_creation().rfind(brought_any);

        let needing_a_run = |cause: String| {
            let empty = bindings.iter().filter(|binding| binding.snapshot_index().is_none());
            empty.map(|&binding| Latecomer { binding, source: Err(cause.clone()) }).collect()
        };
        let Some(run) = source else {
            return needing_a_run(format!("no stored run has brought a release to stage {}", quoted(name)));
        };
        if !has_updated_stage(run, name, &bindings) {
            return needing_a_run(format!(
                "run {} has not updated all of stage {}",
                quoted(run.name()),
                quoted(name)
            ));
        }

        let (late, peers): (Vec<&Binding>, Vec<_>) =
            bindings.iter().partition(|binding| is_late(binding, run));
        let peers: Vec<_> = peers.into_iter().filter(|it| it.snapshot_index() == run.snapshot()).collect();
        let catching_up = peers.iter().filter(|it| !it.is_done() && came_after(it, run)).count();
        let free_slots = spec.concurrency(stage.clusters.len()).saturating_sub(catching_up);
        let release = StageRelease { run, stage: name, peers, free_slots };
        let doubt = self.doubt(run);
        let latecomer = |binding| {
            let obstacle = doubt.clone().or_else(|| self.missing_gate(binding, stage, &release));
            Latecomer { binding, source: obstacle.map_or_else(|| Ok(release.clone()), Err) }
        };
        late.into_iter().map(latecomer).collect()
    }

    /// Why the run's release must reach no further cluster.
    fn doubt(&self, run: &StoredRun) -> Option<String> {
        let release = run.release();
        let full = run.full();
        let fate = if self.model.history().withdrawals().iter().any(|it| it.withdrawn.release == release)
            || full.is_some_and(|run| self.model.run(run).rejection().is_some())
        {
            "was rolled back or rejected"
        } else if run.is_stopped_by_person() {
            "was stopped"
        } else if full.is_some_and(|run| {
            run.failure().is_some_and(|it| it.blames_the_release())
                || run.stops().iter().any(is_for_check) && !run.is_active() && !run.has_succeeded()
        }) {
            "has failed"
        } else {
            return None;
        };
        Some(format!("its stage has the release of run {}, which {fate}", quoted(run.name())))
    }

    /// A release has met a policy only if it has come to a cluster that the policy protects, past an approval.
    fn missing_gate(
        &self,
        binding: &Binding,
        stage: &PlannedStage,
        release: &StageRelease,
    ) -> Option<String> {
        let model = self.model;
        let labels =
            |binding: &Binding| model.member(&binding.spec.target_cluster).map(|it| &it.metadata.labels);
        // A rollback may have skipped its gates, because the release that it restores had passed them.
        let origin = model.history().origin_of(release.run.metadata(), release.run.snapshot()).ok().flatten();
        let approved = [Some(release.run), origin]
            .into_iter()
            .flatten()
            .find(|run| was_approved_before(run, release.stage));
        let name = quoted(release.run.name());

        for protection in model.policy().protections() {
            let protects =
                |binding: &Binding| labels(binding).is_some_and(|it| protection.selector.matches(it));
            let is_met = approved.is_some_and(|run| !is_exempt(run, protection.policy))
                && release.peers.iter().any(|peer| protects(peer));
            if protects(binding) && !is_met {
                return Some(format!(
                    "policy {} requires {} before it, which run {name} has not had",
                    quoted(protection.policy),
                    protection.demand()
                ));
            }
        }
        let is_gated = self.plan.updates().any(|(earlier, spec)| {
            (earlier.id <= stage.id && spec.has_approval(Side::Before))
                || (earlier.id < stage.id && spec.has_approval(Side::After))
        });
        (is_gated && approved.is_none())
            .then(|| format!("its stage takes an approval, which run {name} has not had"))
    }
}

fn is_for_check(stop: &Stop) -> bool {
    matches!(stop.hold.as_deref().map(Hold::parse), Some(Hold::FailedCheck(_)))
}

fn is_exempt(run: &StoredRun, policy: &str) -> bool {
    let exemptions: Vec<Exemption> = run.metadata().record(CHECK_EXEMPTED).unwrap_or_default();
    exemptions.iter().any(|it| it.policy == policy)
}

/// Not if the run has only come to a cluster that has been moved into the stage since.
fn has_updated_stage(run: &StoredRun, name: &str, bindings: &[&Binding]) -> bool {
    let Some(run) = run.full().filter(|run| !run.has_succeeded()) else { return true };
    let is_still_there = |cluster: &str| bindings.iter().any(|it| it.spec.target_cluster == cluster);
    run.status
        .stages
        .iter()
        .any(|it| it.stage_name == name && it.is_settled() && it.cluster_names().any(is_still_there))
}

fn is_late(binding: &Binding, run: &StoredRun) -> bool {
    let was_skipped =
        run.clusters_given_up().any(|it| it.is_skipped() && binding.spec.target_cluster == it.cluster_name);
    let has_caught_up = binding.metadata.annotation(RUN_UID) == Some(&run.metadata().uid)
        && binding.snapshot_index() == run.snapshot();
    binding.snapshot_index() < run.snapshot()
        || (was_skipped
            && !has_caught_up
            && (binding.snapshot_index() == run.snapshot() || run.claims_rollback()))
}

/// Whether the cluster got the run's release by catching up.
fn came_after(binding: &Binding, run: &StoredRun) -> bool {
    let has_failed =
        run.clusters_given_up().any(|it| it.has_failed() && binding.spec.target_cluster == it.cluster_name);
    match run.full() {
        _ if has_failed => false,
        Some(run) => !run
            .status
            .updated_clusters()
            .any(|it| it.has_succeeded() && binding.spec.target_cluster == it.cluster_name),
        None => !binding.reports(ROLLOUT_STARTED) || binding.started_at() >= run.time_of(SUCCEEDED),
    }
}

fn was_approved_before(run: &StoredRun, stage: &str) -> bool {
    let is_approved = |stage: &StageOutline, side| {
        stage
            .tasks(side)
            .iter()
            .any(|it| it.task_type == TaskType::Approval && it.has_passed() && it.waiver().is_none())
    };
    let mut has_approval = false;
    for outline in run.stage_outlines() {
        has_approval |= is_approved(&outline, Side::Before);
        if outline.name == stage {
            return has_approval;
        }
        has_approval |= is_approved(&outline, Side::After);
    }
    false
}
