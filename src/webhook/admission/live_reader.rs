//! Reads live what one write needs, and takes from the cache only what it is known to have right.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::api::keys::{FOLLOWS, RESTORES};
use crate::api::{
    FleetObject, Key, Kind, Link, MemberCluster, Placement, RolloutPolicy, Run, Safeguard, StoredRun,
};
use crate::content::Unavailable;
use crate::hub::cache::Cache;
use crate::hub::load::{self, MAX_PLACEMENTS, Query, Wanted};
use crate::hub::summaries::{self, Area};
use crate::hub::{self, Hub};
use crate::model::{Index, PartialModel, PlacementModel, PlacementObjects, request_names};
use crate::rules::{Change, Subject};

/// For a policy or a member cluster, which may bear on every placement of the hub.
const MAX_FLEETS: usize = 20;

pub struct LiveReader<'a> {
    pub hub: &'a Hub,
    pub cache: &'a Cache,
    pub is_current: bool,
}

impl LiveReader<'_> {
    /// The subject's own model, and the others that it bears on. `known` is its model from the cache.
    pub async fn around(
        &self,
        subject: &Subject,
        known: &PlacementModel,
    ) -> Result<(PlacementModel, Vec<PlacementModel>), Unavailable> {
        Ok(match subject {
            Subject::Strategy(change) => {
                (known.clone(), self.about_to_plan(&change.latest().metadata.key(), known).await?)
            }
            Subject::MemberCluster(_) => (known.clone(), self.with_moving_runs().await?),
            Subject::RolloutPolicy(change) => {
                let bound = self.bound_by(change.latest()).await?;
                let clusters = self.hub.list_near::<MemberCluster>(&Key::default()).await?;
                (
                    PlacementModel::from(PlacementObjects {
                        clusters: clusters.into_iter().collect(),
                        ..PlacementObjects::clone(known)
                    }),
                    bound,
                )
            }
            _ => (self.own_model(subject, known.clone()).await?, Vec::new()),
        })
    }

    /// `known` with only what [`crate::rules::mutate`] looks at read again.
    pub async fn for_mutation(
        &self,
        subject: &Subject,
        known: &PlacementModel,
    ) -> hub::Result<PlacementModel> {
        let mut model = known.clone();
        match subject {
            Subject::Binding(change) if change.latest().spec.apply_strategy.is_none() => {
                model.objects_mut().placements =
                    self.hub.get::<Placement>(&model.key).await?.into_iter().collect();
            }
            Subject::Run(change) => {
                let meta = &change.latest().metadata;
                if change.old().is_none() && meta.annotation(FOLLOWS).is_some() {
                    // The line ahead is in the runs' metadata.
                    let runs =
                        load::runs_across(self.hub, self.cache, &[Area::around(&model.key)], |_| false)
                            .await?;
                    model.objects_mut().runs = runs.model(&model.key).runs.clone();
                }
                if Safeguard::BOTH.iter().any(|it| meta.annotation(it.request()).is_some()) {
                    model.objects_mut().rollout_policies = self.hub.policies().await?.into_iter().collect();
                }
            }
            Subject::ApprovalStatus(change) if change.latest().is_meant_as_vote() => {
                model = self.own_model(subject, model).await?;
            }
            _ => {}
        }
        Ok(model)
    }

    async fn own_model(&self, subject: &Subject, mut known: PlacementModel) -> hub::Result<PlacementModel> {
        let mut runs = Vec::new();
        match subject {
            Subject::Run(change) | Subject::RunStatus(change) => {
                let meta = &change.latest().metadata;
                runs.push(meta.name.as_str());
                runs.extend(meta.annotation(RESTORES));
                if change.old().is_none() {
                    runs.extend(Link::BOTH.into_iter().filter_map(|link| meta.annotation(link.request())));
                }
            }
            Subject::Approval(change) | Subject::ApprovalStatus(change) => {
                // A request names only its run, which the cache may not have yet.
                runs.push(&change.latest().spec.run);
                if let Some(run) = self.hub.get::<Run>(&change.latest().run_key()).await? {
                    known = self.cache.model(&known.key.sibling(&run.spec.placement_name));
                    known.objects_mut().runs.insert(run);
                }
            }
            _ => {}
        }
        if !self.is_current {
            let is_needed =
                |run: &StoredRun| run.placement_name() == Some(&known.key.name) && !run.is_finished();
            let stored =
                load::runs_across(self.hub, self.cache, &[Area::around(&known.key)], is_needed).await?;
            known.objects_mut().runs = stored.model(&known.key).runs.clone();
        }
        let mut model = load::confirm(self.hub, &known, runs).await?;
        self.add_early_requests(subject, &mut model).await?;
        if !self.is_current && matches!(subject, Subject::Run(_)) && model.placement().is_none() {
            // Their names are offered in place of a misspelt one.
            let siblings = summaries::keys(self.hub, Kind::Placement, Area::around(&known.key)).await?;
            model.objects_mut().placements = siblings
                .into_iter()
                .filter(|key| *key != known.key)
                .map(|key| Placement::selecting(key, Vec::new()))
                .collect();
        }
        Ok(model)
    }

    /// The requests that no stored run's plan leads to: the subject, or those that its run will ask for.
    async fn add_early_requests(&self, subject: &Subject, model: &mut PlacementModel) -> hub::Result<()> {
        let mut names = Vec::new();
        match subject {
            Subject::Approval(Change::Create(request)) => names.push(request.metadata.name.clone()),
            Subject::Run(change) if !change.latest().is_initialized() => {
                if let Some(strategy) = model.strategies.get(&change.latest().spec.strategy_name) {
                    names.extend(request_names(change.latest(), &strategy.spec));
                }
            }
            _ => {}
        }
        let keys: Vec<_> = names.iter().map(|name| model.key.sibling(name)).collect();
        for request in summaries::requests_named(self.hub, keys).await? {
            model.objects_mut().approvals.insert(request);
        }
        Ok(())
    }

    /// The placements under a required approval in which an active run has yet to freeze this strategy.
    async fn about_to_plan(
        &self,
        strategy: &Key,
        known: &PlacementModel,
    ) -> hub::Result<Vec<PlacementModel>> {
        let policies = if self.is_current {
            known.rollout_policies.clone()
        } else {
            self.hub.policies().await?.into_iter().collect()
        };
        let requiring: Vec<_> = policies.iter().filter(|policy| policy.spec.requires_approval()).collect();
        if requiring.is_empty() {
            return Ok(Vec::new());
        }
        let may_plan = |run: &StoredRun| {
            // A summary may lack the strategy.
            [&*strategy.name, ""].contains(&run.strategy_name())
                && !run.is_initialized()
                && run.is_open()
                && run.placement_key().is_some_and(|key| requiring.iter().any(|it| it.spec.binds(&key)))
        };
        let runs = self.runs_near(strategy, may_plan).await?;
        let is_waiting = |run: &StoredRun| may_plan(run) && run.full().is_some_and(Run::is_active);
        self.models(runs.placements_with(is_waiting), Some(&runs)).await
    }

    pub async fn runs_near(&self, near: &Key, is_needed: impl Fn(&StoredRun) -> bool) -> hub::Result<Index> {
        load::runs_near(self.hub, self.cache, self.is_current, near, is_needed).await
    }

    async fn with_moving_runs(&self) -> Result<Vec<PlacementModel>, Unavailable> {
        if self.is_current {
            return Ok(self
                .models(few(self.cache.placements_with(StoredRun::may_move_clusters))?, None)
                .await?);
        }
        let runs = load::runs_across(self.hub, self.cache, &Area::WHOLE_HUB, |run| {
            run.is_open() && run.is_initialized()
        })
        .await?;
        Ok(self.models(few(runs.placements_with(StoredRun::may_move_clusters))?, Some(&runs)).await?)
    }

    async fn bound_by(&self, policy: &RolloutPolicy) -> Result<Vec<PlacementModel>, Unavailable> {
        let mut bound = Vec::new();
        for area in Area::WHOLE_HUB {
            let keys = summaries::keys(self.hub, Kind::Placement, area).await?;
            bound.extend(keys.into_iter().filter(|key| policy.spec.binds(key)));
        }
        let bound = few(bound)?;
        let is_needed =
            |run: &StoredRun| run.is_open() && run.placement_key().is_some_and(|it| bound.contains(&it));
        let runs = load::runs_across(self.hub, self.cache, &Area::WHOLE_HUB, is_needed).await?;
        Ok(self.models(bound, Some(&runs)).await?)
    }

    /// `runs` stands in for the cached ones.
    async fn models(&self, placements: Vec<Key>, runs: Option<&Index>) -> hub::Result<Vec<PlacementModel>> {
        let known: Vec<_> = placements
            .into_iter()
            .collect::<BTreeSet<_>>()
            .iter()
            .map(|key| {
                let cached = self.cache.model(key);
                PlacementModel::from(PlacementObjects {
                    runs: runs.map_or(cached.runs.clone(), |runs| runs.model(key).runs.clone()),
                    ..PlacementObjects::clone(&cached)
                })
            })
            .collect();
        let mut queries = Vec::new();
        for neighbours in known.chunk_by(|a, b| a.key.namespace == b.key.namespace) {
            for batch in neighbours.chunks(MAX_PLACEMENTS) {
                queries.push(Query::confirming(
                    batch.iter().map(|known| Wanted { known, named_runs: Vec::new() }).collect(),
                ));
            }
        }
        let loaded = try_join_all(queries.iter().map(|query| load::load(self.hub, query))).await?;
        loaded.into_iter().flatten().map(|model| model.map(PartialModel::into_seen)).collect()
    }
}

fn few(placements: Vec<Key>) -> Result<Vec<Key>, Unavailable> {
    match placements.len() {
        ..=MAX_FLEETS => Ok(placements),
        count => Err(Unavailable::Because(format!(
            "it bears on {count} placements, and without its cache fleetgate reads at most {MAX_FLEETS}"
        ))),
    }
}
