//! Judges a write on the cache, and confirms a denial with a live read.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::live_read_policy::LiveReadPolicy;
use super::live_reader::LiveReader;
use super::{Admission, ask};
use crate::api::{Catalog, FleetObject, Kind, Link, Placement, Run, Scope, StoredRun};
use crate::content::{ContentCache, Unavailable};
use crate::hub::content;
use crate::model::PlacementModel;
use crate::rules::{self, Basis, Change, Context, Finding, Rule, Settings, Subject, Verdict, hold, links};
use crate::webhook::readiness::Component;
use crate::webhook::review::Request;

/// A CRD applied in the same command as a placement takes a moment to be served.
const NEW_CRD_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

/// What is known around one write.
pub(super) struct ReviewInputs {
    catalog: Option<Arc<Catalog>>,
    pub model: PlacementModel,
    other_placements: Vec<PlacementModel>,
    content: ContentCache,
    /// In place of the replica's.
    settings: Option<Box<Settings>>,
}

impl Admission {
    pub(super) fn context<'a>(&'a self, request: &'a Request, inputs: &'a ReviewInputs) -> Context<'a> {
        Context {
            user: &request.user_info.username,
            groups: &request.user_info.groups,
            is_own: request.user_info.username == self.own_user,
            now: Timestamp::now(),
            is_trusted: self.trust.includes(&request.user_info),
            dry_run: request.is_dry_run(),
            settings: inputs.settings.as_deref().unwrap_or(&self.settings),
            catalog: inputs.catalog.as_deref(),
            model: &inputs.model,
            other_placements: &inputs.other_placements,
            content: &inputs.content,
        }
    }

    /// If not, the cache may be stale, half filled or empty. Ask before taking anything from it.
    pub(super) fn has_current_cache(&self) -> bool {
        self.readiness.has(Component::Caches)
    }

    fn cached(&self, subject: &Subject) -> ReviewInputs {
        let placement = match subject {
            Subject::Approval(change) | Subject::ApprovalStatus(change) => {
                self.cache.get::<StoredRun>(&change.latest().run_key()).and_then(|run| run.placement_key())
            }
            _ => subject.placement_key(),
        };
        let busy = match subject {
            Subject::MemberCluster(_) => self.cache.placements_with(StoredRun::may_move_clusters),
            Subject::RolloutPolicy(_) => self.cache.keys::<Placement>(),
            _ => Vec::new(),
        };
        ReviewInputs {
            catalog: self.discovery.cached(),
            model: self.cache.model(&placement.unwrap_or_else(|| subject.meta().key().sibling(""))),
            other_placements: busy.iter().map(|placement| self.cache.model(placement)).collect(),
            content: ContentCache::default(),
            settings: matches!(subject, Subject::RolloutPolicy(_))
                .then(|| self.settings_with_endpoints().into()),
        }
    }

    /// The cache, and live, the runs that a new run names: they may have come in the same apply.
    pub(super) async fn inputs(&self, subject: &Subject, deadline: Instant) -> ReviewInputs {
        let mut inputs = self.cached(subject);
        let Subject::Run(Change::Create(new @ Run { metadata, spec, .. })) = subject else { return inputs };
        if links::supersedes_all(new, &self.settings) {
            let reader =
                LiveReader { hub: &self.hub, cache: &self.cache, is_current: self.has_current_cache() };
            let is_needed =
                |run: &StoredRun| run.placement_name() == Some(&spec.placement_name) && !run.is_finished();
            if let Ok(stored) = ask(deadline, Box::pin(reader.runs_near(&inputs.model.key, is_needed))).await
            {
                for run in stored.model(&inputs.model.key).runs.iter().filter(|run| is_needed(run)) {
                    inputs.model.objects_mut().runs.insert(run.clone());
                }
            }
        }
        for name in Link::BOTH.into_iter().filter_map(|link| metadata.annotation(link.request())) {
            let key = metadata.key().sibling(name);
            let Ok(stored) = ask(deadline, Box::pin(self.hub.get::<Run>(&key))).await else {
                continue;
            };
            match stored {
                Some(run) if run.spec.placement_name == spec.placement_name => {
                    inputs.model.objects_mut().runs.insert(run)
                }
                _ => inputs.model.objects_mut().remove_run(name),
            }
        }
        inputs
    }

    /// Allows from a current cache, and re-reads what a denial rests on.
    pub(super) async fn judge(&self, subject: &Subject, request: &Request<'_>, deadline: Instant) -> Verdict {
        let is_current = self.has_current_cache();
        let mut inputs = self.inputs(subject, deadline).await;
        inputs.content = self.content_for(subject);
        let live_read = if is_current {
            let is_behind = self.cache.freshness.is_behind((Kind::RolloutPolicy, Scope::Cluster));
            LiveReadPolicy::under_policy(subject, &inputs.model, is_behind)
        } else {
            LiveReadPolicy::without_cache(subject, request.user_info.username == self.own_user)
        };
        let mut verdict = Verdict::default();
        if live_read == LiveReadPolicy::Skip {
            verdict = self.decide(subject, request, &mut inputs, deadline).await;
        }
        let mut failure = None;
        if live_read != LiveReadPolicy::Skip || verdict.needs_confirming(Basis::Model) {
            let reader = LiveReader { hub: &self.hub, cache: &self.cache, is_current };
            match ask(deadline, Box::pin(reader.around(subject, &inputs.model))).await {
                Ok(live) => (inputs.model, inputs.other_placements) = live,
                Err(cause) => failure = Some(cause),
            }
            verdict = self.decide(subject, request, &mut inputs, deadline).await;
        }
        if verdict.needs_confirming(Basis::Discovery) {
            verdict = Box::pin(self.judge_on_fresh_kinds(subject, request, &mut inputs, deadline)).await;
        }
        if let Some(cause) = failure {
            tracing::warn!(%cause, "cannot confirm a verdict on the hub");
            self.report_failed_read(&mut verdict, live_read, &cause, is_current);
        }
        if let Some(cause) = inputs.content.outage()
            && verdict.denials.is_empty()
            && hold::is_last_verdict_on_content(subject, self.context(request, &inputs))
        {
            verdict.extend(self.settings.verdict([cannot_tell(cause)]));
        }
        verdict
    }

    /// Judges, and reads the content that the rules ask for. A write that is refused without it costs no
    /// read.
    async fn decide(
        &self,
        subject: &Subject,
        request: &Request<'_>,
        inputs: &mut ReviewInputs,
        deadline: Instant,
    ) -> Verdict {
        let context = self.context(request, inputs);
        if let Subject::Run(change) = subject
            && let Some(finding) = hold::unjudged_start(change, context)
        {
            let mut verdict = rules::judge(subject, context);
            verdict.extend(self.settings.verdict([finding]));
            return verdict;
        }
        let verdict = rules::judge(subject, context);
        if !inputs.content.has_needs() || (!verdict.denials.is_empty() && !self.observes()) {
            return verdict;
        }
        // The rest of the time is for confirming a denial, and for a run's claim.
        let deadline = Instant::now() + deadline.duration_since(Instant::now()) / 2;
        let mut content = std::mem::take(&mut inputs.content);
        let judge = |content: &ContentCache| {
            rules::judge(subject, Context { content, ..self.context(request, inputs) })
        };
        let verdict = content::resolve(&mut content, |need| self.fetch(need, deadline), judge).await;
        inputs.content = content;
        verdict
    }

    /// Says that the live read failed, in place of findings that only the cache speaks for.
    fn report_failed_read(
        &self,
        verdict: &mut Verdict,
        live_read: LiveReadPolicy,
        cause: &Unavailable,
        is_current: bool,
    ) {
        let is_waiting = is_current && verdict.denials.iter().any(|denial| denial.wait.is_some());
        let is_outage = matches!(cause, Unavailable::Outage(_));
        let admitted = self.settings.verdict(match live_read {
            // What the write waits for, such as the scheduler, is held up by the same outage.
            LiveReadPolicy::Skip => (is_waiting && is_outage).then(|| cannot_tell(cause)),
            LiveReadPolicy::FailOpen => {
                let message = format!("what this does to rollouts was not checked: {cause}");
                Some(Finding::new(Rule::HubUnreadable, "metadata.name", message).excused_if(true))
            }
            LiveReadPolicy::FailClosed => Some(cannot_tell(cause)),
        });
        // If the operator has turned the refusal off, the cache is the only safeguard left.
        let keeps_cached =
            if live_read == LiveReadPolicy::FailClosed { admitted.denials.is_empty() } else { is_current };
        if !keeps_cached {
            for findings in [&mut verdict.denials, &mut verdict.warnings] {
                findings.retain(|finding| finding.rule.entry().basis != Basis::Model);
            }
        }
        verdict.extend(admitted);
    }

    async fn judge_on_fresh_kinds(
        &self,
        subject: &Subject,
        request: &Request<'_>,
        inputs: &mut ReviewInputs,
        deadline: Instant,
    ) -> Verdict {
        let may_wait = !self.observes() && selects_custom_kind(subject);
        let mut pauses = NEW_CRD_PAUSES.into_iter();
        loop {
            inputs.catalog = ask(deadline, self.discovery.refresh()).await.ok();
            let verdict = self.decide(subject, request, inputs, deadline).await;
            let is_unknown = verdict.denials.iter().any(|finding| finding.rule == Rule::SelectorUnknownKind);
            match pauses.next() {
                Some(pause) if may_wait && is_unknown => tokio::time::sleep(pause).await,
                _ => return verdict,
            }
        }
    }
}

fn cannot_tell(cause: &Unavailable) -> Finding {
    let message = format!("fleetgate cannot tell whether this is safe: {cause}. Try again");
    Finding::new(Rule::HubUnreadable, "metadata.name", message).for_want_of(cause)
}

/// The group of a CRD always has a dot.
fn selects_custom_kind(subject: &Subject) -> bool {
    let Subject::Placement(change) = subject else { return false };
    change.latest().spec.resource_selectors.iter().any(|selector| selector.group.contains('.'))
}
