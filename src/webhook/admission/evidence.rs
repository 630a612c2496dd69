//! Gathers what the rules need, and confirms it before a denial.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::Admission;
use crate::api::{Catalog, FleetObject, Link, Meta, Placement, RolloutPolicy, Run};
use crate::fleet::Fleet;
use crate::hub::{self, live};
use crate::rules::{self, Basis, Change, Context, Rule, Subject, Verdict};
use crate::webhook::readiness::Component;
use crate::webhook::review::Request;

/// A CRD applied in the same command as a placement takes a moment to be served.
const NEW_CRD_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

/// What is known around one write.
pub(super) struct Known {
    catalog: Option<Arc<Catalog>>,
    fleet: Fleet,
    busy_fleets: Vec<Fleet>,
}

impl Admission {
    pub(super) fn context<'a>(&'a self, request: &'a Request, known: &'a Known) -> Context<'a> {
        Context {
            user: &request.user_info.username,
            groups: &request.user_info.groups,
            is_own: request.user_info.username == self.own_user,
            now: Timestamp::now(),
            is_trusted: self.trust.includes(&request.user_info),
            dry_run: request.is_dry_run(),
            settings: &self.settings,
            catalog: known.catalog.as_deref(),
            fleet: &known.fleet,
            busy_fleets: &known.busy_fleets,
        }
    }

    fn cached(&self, subject: &Subject) -> Known {
        let placement = match subject {
            Subject::Approval(change) | Subject::ApprovalStatus(change) => {
                self.cache.get::<Run>(&change.latest().run_key()).and_then(|run| run.placement_key())
            }
            _ => subject.placement_key(),
        };
        let busy = match subject {
            Subject::MemberCluster(_) => self.cache.placements_with(Run::is_active),
            Subject::RolloutPolicy(_) => self.cache.keys::<Placement>(),
            _ => Vec::new(),
        };
        Known {
            catalog: self.discovery.cached(),
            fleet: self.cache.fleet(&placement.unwrap_or_else(|| subject.meta().key().sibling(""))),
            busy_fleets: busy.iter().map(|placement| self.cache.fleet(placement)).collect(),
        }
    }

    /// The cache, and live, the runs that a new run names: they may have come in the same apply.
    pub(super) async fn known(&self, subject: &Subject, deadline: Instant) -> Known {
        let mut known = self.cached(subject);
        let Subject::Run(Change::Create(Run { metadata, spec, .. })) = subject else { return known };
        for name in Link::BOTH.into_iter().filter_map(|link| metadata.annotation(link.request())) {
            let key = metadata.key().sibling(name);
            let Ok(Ok(stored)) = timeout_at(deadline, Box::pin(self.hub.get::<Run>(&key))).await else {
                continue;
            };
            match stored {
                Some(run) if run.spec.placement_name == spec.placement_name => known.fleet.runs.insert(run),
                _ => known.fleet.runs.remove(name),
            }
        }
        known
    }

    /// Allows from the cache, and re-reads what a denial rests on.
    pub(super) async fn judge(&self, subject: &Subject, request: &Request<'_>, deadline: Instant) -> Verdict {
        let mut known = self.known(subject, deadline).await;
        let requires_approval = |policy: &RolloutPolicy| policy.spec.requires_approval();
        if matches!(subject, Subject::Strategy(_))
            && known.fleet.rollout_policies.iter().any(requires_approval)
        {
            known.busy_fleets = Box::pin(self.fleets_about_to_plan(subject.meta(), deadline)).await;
        }
        let is_stale = !known.fleet.key.name.is_empty() && !self.readiness.has(Component::Caches);
        let mut verdict = Verdict::default();
        let trusts_cache = !is_stale && !is_guarded_by_policy(subject, &known.fleet);
        if trusts_cache {
            verdict = rules::judge(subject, self.context(request, &known));
        }
        if !trusts_cache || verdict.needs_confirming(Basis::Fleet) {
            match timeout_at(deadline, Box::pin(self.live_fleet(subject, &known.fleet))).await {
                Ok(Ok(fleet)) => known.fleet = fleet,
                Ok(Err(error)) => tracing::warn!(%error, "judging from the cache alone"),
                Err(_) => {
                    tracing::warn!("judging from the cache alone: the API server did not answer in time")
                }
            }
            verdict = rules::judge(subject, self.context(request, &known));
        }
        if !verdict.needs_confirming(Basis::Discovery) {
            return verdict;
        }
        Box::pin(self.judge_on_fresh_kinds(subject, request, known, deadline)).await
    }

    async fn judge_on_fresh_kinds(
        &self,
        subject: &Subject,
        request: &Request<'_>,
        mut known: Known,
        deadline: Instant,
    ) -> Verdict {
        let may_wait = !self.observes() && selects_custom_kind(subject);
        let mut pauses = NEW_CRD_PAUSES.into_iter();
        loop {
            known.catalog = timeout_at(deadline, self.discovery.refresh()).await.ok().and_then(Result::ok);
            let verdict = rules::judge(subject, self.context(request, &known));
            let is_unknown = verdict.denials.iter().any(|finding| finding.rule == Rule::SelectorUnknownKind);
            match pauses.next() {
                Some(pause) if may_wait && is_unknown => tokio::time::sleep(pause).await,
                _ => return verdict,
            }
        }
    }

    /// The fleets with an active run that has yet to freeze this strategy.
    /// Runs are read live: one may just have been admitted.
    async fn fleets_about_to_plan(&self, strategy: &Meta, deadline: Instant) -> Vec<Fleet> {
        let is_waiting = |run: &Run| {
            run.is_active()
                && !run.is_initialized()
                && run.metadata.key().sibling(&run.spec.strategy_name) == strategy.key()
        };
        let Ok(Ok(runs)) = timeout_at(deadline, self.hub.list_near::<Run>(&strategy.key())).await else {
            let placements = self.cache.placements_with(is_waiting);
            return placements.iter().map(|placement| self.cache.fleet(placement)).collect();
        };
        let with_fleet = |run: Run| {
            let cached = self.cache.fleet(&run.placement_key()?);
            Some(Fleet { runs: [run].into_iter().collect(), ..cached })
        };
        runs.into_iter().filter(is_waiting).filter_map(with_fleet).collect()
    }

    async fn live_fleet(&self, subject: &Subject, cached: &Fleet) -> Result<Fleet, hub::Error> {
        let (Subject::Approval(change) | Subject::ApprovalStatus(change)) = subject else {
            return live::fleet(&self.hub, cached, None).await;
        };
        // A request names only its run, which the cache may not have yet.
        let run = change.latest().run_key();
        let placement = self.hub.get::<Run>(&run).await?.and_then(|run| run.placement_key());
        live::fleet(&self.hub, &self.cache.fleet(placement.as_ref().unwrap_or(&cached.key)), Some(&run.name))
            .await
    }
}

/// A wrong yes here would get past a policy, so it is not given from the cache.
fn is_guarded_by_policy(subject: &Subject, fleet: &Fleet) -> bool {
    match subject {
        Subject::Run(change) => change.activated().is_some() && fleet.requires_approval(),
        Subject::ApprovalStatus(_) => fleet.rollout_policies.iter().any(|policy| {
            let may_bind = fleet.key.name.is_empty() || policy.spec.binds(&fleet.key);
            may_bind && (policy.spec.freeze.is_some() || !policy.spec.approvals.is_empty())
        }),
        _ => false,
    }
}

/// The group of a CRD always has a dot.
fn selects_custom_kind(subject: &Subject) -> bool {
    let Subject::Placement(change) = subject else { return false };
    change.latest().spec.resource_selectors.iter().any(|selector| selector.group.contains('.'))
}
