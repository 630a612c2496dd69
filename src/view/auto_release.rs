//! Whether a placement releases by itself, why a change is not starting, and which clusters lack their stage's release.

use super::model::{AutoReleaseView, Rollout, Trouble, ViewContext};
use crate::api::{Kind, Unreleased, UnreleasedReason};
use crate::model::PartialModel;
use crate::model::latecomers::Latecomer;
use crate::model::policy::freeze::Exempt;
use crate::release::catch_up;

impl Rollout {
    /// For the view that stands for the placement: its current run's, or its own.
    pub(super) fn add_auto_release(
        &mut self,
        partial: &PartialModel,
        ViewContext { now, settings, content }: ViewContext,
    ) {
        let Some(placement) =
            partial.seen().placement().filter(|it| it.is_staged() && !it.metadata.is_deleting())
        else {
            return;
        };
        if let Some(strategy) = placement.auto_release() {
            let is_off = settings.are_the_servers()
                && !settings.mode.running_loops().is_some_and(|loops| loops.auto_release);
            let off = || Unreleased {
                reason: UnreleasedReason::Refused,
                message: "fleetgate creates no runs now. That takes the chart's value autoRelease, \
                          and neither observe nor restoring"
                    .into(),
                since: now,
            };
            let unreleased = is_off.then(off).or(placement.auto_release_state().unreleased);
            self.auto_release = Some(AutoReleaseView { strategy: strategy.into(), unreleased });
        }

        let needed = [Kind::Run, Kind::Binding, Kind::Strategy, Kind::PolicySnapshot, Kind::MemberCluster];
        let Ok(model) = partial.with_all(&needed) else { return };
        let strategy = model.history().usual_strategy().or(model.history().released_strategies().pop());
        let Some(strategy) = strategy.filter(|_| !model.deployed().is_empty()) else { return };
        let freezes = model.policy().freezes(&Exempt::default(), now);
        let latecomers = model.latecomers(strategy);
        let may_catch_up = self.auto_release.is_some() && !latecomers.is_empty();
        let overrides = may_catch_up
            .then(|| catch_up::overrides_of_all(model, strategy, content, settings.envelopes).ok())
            .flatten()
            .unwrap_or_default();
        for Latecomer { binding, source } in latecomers {
            let cluster = &*binding.spec.target_cluster;
            let source = source.and_then(|source| {
                match overrides.get(&(cluster.into(), source.run.metadata().uid.clone())) {
                    Some(Err(cause)) => Err(cause.clone()),
                    _ => Ok(source),
                }
            });
            let is_awaited = model
                .history()
                .going_on()
                .flat_map(|run| run.status.updated_clusters())
                .any(|it| it.cluster_name == cluster && !it.is_settled());
            let cause = match source {
                _ if is_awaited && (source.is_err() || self.auto_release.is_none()) => continue,
                _ if self.auto_release.is_none() => {
                    "it lacks its stage's release, and gets one with the next run".into()
                }
                Err(cause) => format!("it takes a run, because {cause}"),
                Ok(_) if let Some(frozen) = freezes.of_any(&[cluster]) => {
                    format!("it catches up later, because {frozen}")
                }
                Ok(source) => format!("it is to catch up with the release of run {}", source.run.name()),
            };
            self.behind.push(Trouble { cluster: cluster.into(), cause });
        }
    }

    /// Why a change is not starting.
    pub fn not_starting(&self) -> Option<&Unreleased> {
        self.auto_release.as_ref()?.unreleased.as_ref()
    }
}

impl AutoReleaseView {
    pub fn in_words(&self) -> String {
        format!("each change by itself, with strategy {}", self.strategy)
    }
}
