//! Answers one review: gathers what the rules need, confirms before denying, and takes the claim.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::decode;
use super::metrics::Metrics;
use super::readiness::{Component, Readiness};
use super::report::Report;
use super::review::{Request, Response};
use super::trust::{Trust, breaks_glass};
use crate::api::catalog::Catalog;
use crate::api::keys::{SUPERSEDES, SUPERSEDES_UID};
use crate::api::kind::{Kind, STORAGE_VERSION};
use crate::api::meta::{FleetObject, Meta};
use crate::api::placement::Placement;
use crate::api::rollout_policy::RolloutPolicy;
use crate::api::run::{Link, Run};
use crate::api::text::quoted;
use crate::fleet::Fleet;
use crate::hub::cache::Cache;
use crate::hub::claims::{Claims, Outcome};
use crate::hub::discovery::Discovery;
use crate::hub::events::Events;
use crate::hub::{self, Hub, access, live};
use crate::rollout::line;
use crate::rules::claim::Attempt;
use crate::rules::mutate::{self, Part};
use crate::rules::{
    self, Basis, Change, Context, Finding, Level, Rule, Settings, Subject, Verdict, git, hold, links,
};

/// A CRD applied in the same command as a placement takes a moment to be served.
const NEW_CRD_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

const NO_ANSWER: &str = "the API server did not answer in time";

pub struct Admission {
    pub hub: Hub,
    pub cache: Arc<Cache>,
    pub discovery: Arc<Discovery>,
    pub claims: Arc<Claims>,
    pub events: Arc<Events>,
    pub metrics: Arc<Metrics>,
    pub readiness: Arc<Readiness>,
    pub settings: Settings,
    pub trust: Trust,
    pub own_user: String,
    /// Deny nothing, change nothing, and report what would have been refused.
    pub observe: bool,
}

/// What is known around one write.
#[derive(Default)]
struct Known {
    catalog: Option<Arc<Catalog>>,
    fleet: Fleet,
    busy_fleets: Vec<Fleet>,
}

impl Admission {
    pub async fn mutate(&self, request: &Request<'_>, deadline: Instant) -> Response {
        let kind = kind_of(request).filter(|_| !self.observe);
        let Some((kind, subject)) = kind.and_then(|kind| Some((kind, decode::subject(kind, request).ok()??)))
        else {
            return Response::allow(request);
        };
        let held = match &subject {
            Subject::Run(change) => hold::held_back(change, &self.settings),
            _ => None,
        };
        let response = match held {
            Some((_, warning)) => {
                self.report(kind, request).answer(Some(subject.meta()), self.settings.verdict([warning]))
            }
            None => Response::allow(request),
        };
        response.with_patch(&self.patch(&subject, request, deadline).await)
    }

    fn report<'a>(&'a self, kind: Kind, request: &'a Request) -> Report<'a> {
        Report { kind, request, observe: self.observe, metrics: &self.metrics, events: &self.events }
    }

    pub async fn validate(&self, request: &Request<'_>, deadline: Instant) -> Response {
        let Some(kind) = kind_of(request) else { return Response::allow(request) };
        // While observing, judge the object as mutation would have left it.
        let mutated = if self.observe { self.mutated(kind, request, deadline).await } else { None };
        let request = &Request { object: mutated.as_deref().or(request.object), ..request.clone() };
        let report = self.report(kind, request);
        let subject = match decode::subject(kind, request) {
            Ok(Some(subject)) if !self.trust.exempts(&request.user_info, &subject) => subject,
            Ok(_) => return Response::allow(request),
            Err(finding) => return report.answer(None, self.settings.verdict([finding])),
        };
        // Webhooks run before the name check, and any other answer would hide the real reason.
        if let Subject::Run(Change::Create(run)) = &subject
            && let Ok(Ok(Some(_))) =
                timeout_at(deadline, self.hub.get_meta(Kind::Run, &run.metadata.key())).await
        {
            return report.already_exists(&run.metadata);
        }
        let mut verdict = self.judge(&subject, request, deadline).await;
        if let Subject::Run(Change::Create(run)) = &subject {
            verdict.extend(self.settings.verdict(self.authorize_superseding(run, request, deadline).await));
        }
        if let Subject::Run(change) = &subject
            && change.activated().is_some()
            && verdict.denials.is_empty()
            && self.takes_claims(request)
        {
            verdict.extend(self.settings.verdict(self.claim(change, deadline).await));
        }
        git::add_fixes(&mut verdict.denials, subject.meta());
        report.answer(Some(subject.meta()), verdict)
    }

    /// The leader stops the old run under its own identity, which must not lend the requester more than they have.
    async fn authorize_superseding(
        &self,
        run: &Run,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<Finding> {
        let old = run.metadata.annotation(SUPERSEDES_UID).and(run.metadata.annotation(SUPERSEDES))?;
        let (user, key) = (&request.user_info, run.metadata.key().sibling(old));
        let cause =
            match timeout_at(deadline, access::may_change_run(&self.hub, user.for_access_review(), &key))
                .await
            {
                Ok(Ok(true)) => return None,
                // Nothing is done to a run that has succeeded.
                _ if self.cache.get::<Run>(&key).is_some_and(|old| {
                    old.has_succeeded() && run.metadata.annotation(SUPERSEDES_UID) == Some(&old.metadata.uid)
                }) =>
                {
                    return None;
                }
                Ok(Ok(false)) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some(NO_ANSWER.to_owned()),
            };
        Some(links::supersede_forbidden(&user.username, old, cause))
    }

    fn takes_claims(&self, request: &Request) -> bool {
        !request.is_dry_run() && !self.observe && self.settings.level(Rule::RunConflict) == Level::Deny
    }

    fn context<'a>(&'a self, request: &'a Request, known: &'a Known) -> Context<'a> {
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
    async fn known(&self, subject: &Subject, deadline: Instant) -> Known {
        let mut known = self.cached(subject);
        let Subject::Run(Change::Create(Run { metadata, spec, .. })) = subject else { return known };
        for name in Link::BOTH.into_iter().filter_map(|link| metadata.annotation(link.request())) {
            if let Ok(Ok(stored)) =
                timeout_at(deadline, self.hub.get::<Run>(&metadata.key().sibling(name))).await
            {
                known.fleet.runs.remove(name);
                let stored = stored.filter(|run| run.spec.placement_name == spec.placement_name);
                stored.into_iter().for_each(|run| known.fleet.runs.insert(run));
            }
        }
        known
    }

    /// Allows from the cache, and re-reads what a denial rests on.
    async fn judge(&self, subject: &Subject, request: &Request<'_>, deadline: Instant) -> Verdict {
        let mut known = self.known(subject, deadline).await;
        let requires_approval = |policy: &RolloutPolicy| policy.spec.requires_approval();
        if matches!(subject, Subject::Strategy(_)) && known.fleet.policies.iter().any(requires_approval) {
            known.busy_fleets = self.fleets_about_to_plan(subject.meta(), deadline).await;
        }
        let mut verdict = rules::judge(subject, self.context(request, &known));
        let is_stale = !known.fleet.key.name.is_empty() && !self.readiness.has(Component::Caches);
        // A wrong yes here would get past a policy, so it is not given from the cache.
        let is_guarded = match subject {
            Subject::Run(change) => {
                change.activated().is_some()
                    && known.fleet.binding_policies().any(|(_, policy)| policy.requires_approval())
            }
            Subject::ApprovalStatus(_) => known.fleet.policies.iter().any(|policy| {
                let may_bind = known.fleet.key.name.is_empty() || policy.spec.binds(&known.fleet.key);
                may_bind && (policy.spec.freeze.is_some() || !policy.spec.approvals.is_empty())
            }),
            _ => false,
        };
        if verdict.needs_confirming(Basis::Fleet) || is_stale || is_guarded {
            match timeout_at(deadline, self.live_fleet(subject, &known.fleet)).await {
                Ok(Ok(fleet)) => known.fleet = fleet,
                Ok(Err(error)) => tracing::warn!(%error, "judging from the cache alone"),
                Err(_) => {
                    tracing::warn!("judging from the cache alone: the API server did not answer in time")
                }
            }
            verdict = rules::judge(subject, self.context(request, &known));
        }
        let pauses = NEW_CRD_PAUSES.into_iter().filter(|_| !self.observe && selects_custom_kind(subject));
        for pause in [Duration::ZERO].into_iter().chain(pauses) {
            let is_worth_waiting = pause.is_zero()
                || verdict.denials.iter().any(|finding| finding.rule == Rule::SelectorUnknownKind);
            if !verdict.needs_confirming(Basis::Discovery) || !is_worth_waiting {
                break;
            }
            tokio::time::sleep(pause).await;
            known.catalog = timeout_at(deadline, self.discovery.refresh()).await.ok().and_then(Result::ok);
            verdict = rules::judge(subject, self.context(request, &known));
        }
        verdict
    }

    /// The fleets with an active run that has yet to freeze this strategy. Runs are read live: one may just have been admitted.
    async fn fleets_about_to_plan(&self, strategy: &Meta, deadline: Instant) -> Vec<Fleet> {
        let is_waiting = |run: &Run| {
            run.is_active()
                && !run.is_initialized()
                && run.metadata.key().sibling(&run.spec.strategy_name) == strategy.key()
        };
        let Ok(Ok(runs)) = timeout_at(deadline, self.hub.list_near::<Run>(&strategy.key())).await else {
            return self
                .cache
                .placements_with(is_waiting)
                .iter()
                .map(|placement| self.cache.fleet(placement))
                .collect();
        };
        let with_fleet = |run: Run| {
            Some(Fleet {
                runs: [run.clone()].into_iter().collect(),
                ..self.cache.fleet(&run.placement_key()?)
            })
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

    async fn claim(&self, change: &Change<Run>, deadline: Instant) -> Option<Finding> {
        let meta = &change.latest().metadata;
        let placement = change.latest().placement_key()?;
        let attempt = Attempt {
            run: meta.name.clone(),
            uid: change.old().map_or(meta, |old| &old.metadata).uid.clone(),
            base_version: change.old().map(|old| old.metadata.resource_version.clone()),
            time: Timestamp::now(),
        };
        let is_excused =
            |other: &Run| line::may_run_beside(change.latest(), other, self.settings.staged_loop);
        let outcome = timeout_at(deadline, self.claims.take(&placement, attempt, is_excused)).await;
        self.metrics.count_claim(match outcome {
            Ok(Ok(Outcome::Granted)) => "granted",
            Ok(Ok(_)) => "refused",
            _ => "undecided",
        });
        let cause = match outcome {
            Ok(Ok(Outcome::Granted)) => return None,
            Ok(Ok(Outcome::Active(rival))) => {
                return Some(rules::active_rival(change, &rival, &self.settings));
            }
            Ok(Ok(Outcome::Pending { run, until })) => {
                return Some(rules::pending_rival(
                    &run,
                    &placement.name,
                    until.duration_since(Timestamp::now()),
                ));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => NO_ANSWER.to_owned(),
        };
        let message = format!(
            "cannot tell whether another run is starting on placement {}: {cause}. Try again",
            quoted(&placement.name)
        );
        Some(Finding::new(Rule::RunClaimUndecided, "spec.state", message))
    }

    async fn patch(&self, subject: &Subject, request: &Request<'_>, deadline: Instant) -> json_patch::Patch {
        let Some(raw) =
            Part::of(subject).zip(request.object).and_then(|(part, object)| decode::part(object, part))
        else {
            return json_patch::Patch::default();
        };
        let unpruned = match subject {
            Subject::Placement(Change::Update { old, .. }) if request.client_version() != STORAGE_VERSION => {
                self.unpruned(old, deadline).await
            }
            _ => None,
        };
        let known = self.known(subject, deadline).await;
        mutate::patch(subject, raw, unpruned.as_deref(), self.context(request, &known))
    }

    /// The stored placement, with the fields that v1 has already pruned from the review's old object.
    async fn unpruned(&self, old: &Placement, deadline: Instant) -> Option<Arc<Placement>> {
        let key = old.metadata.key();
        let cached =
            self.cache.get::<Placement>(&key).filter(|cached| cached.metadata.uid == old.metadata.uid);
        if cached
            .as_ref()
            .is_some_and(|cached| cached.metadata.resource_version == old.metadata.resource_version)
        {
            return cached;
        }
        match timeout_at(deadline, self.hub.get::<Placement>(&key)).await {
            Ok(Ok(stored)) => stored.map(Arc::new),
            _ => cached,
        }
    }

    async fn mutated(&self, kind: Kind, request: &Request<'_>, deadline: Instant) -> Option<Box<RawValue>> {
        let patch = self.patch(&decode::subject(kind, request).ok()??, request, deadline).await;
        let mut object: Value =
            serde_json::from_str(request.object.filter(|_| !patch.is_empty())?.get()).ok()?;
        json_patch::patch(&mut object, &patch).ok()?;
        serde_json::value::to_raw_value(&object).ok()
    }
}

/// The kind to act on; `None` for a request that fleetgate stays out of.
fn kind_of(request: &Request) -> Option<Kind> {
    Kind::parse(&request.kind.group, &request.kind.kind).filter(|_| !breaks_glass(&request.user_info))
}

/// The group of a CRD always has a dot.
fn selects_custom_kind(subject: &Subject) -> bool {
    matches!(subject, Subject::Placement(change) if change.latest().spec.resource_selectors.iter().any(|s| s.group.contains('.')))
}
