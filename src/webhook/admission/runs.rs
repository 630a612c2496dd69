//! What only the API server can decide about a run: the claim, and the rights to supersede and to have runs created.

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Admission, ask};
use crate::api::keys::{SUPERSEDES, SUPERSEDES_UID};
use crate::api::{Key, Kind, Run, StoredRun};
use crate::hub::access;
use crate::hub::claims::Claim;
use crate::model::history::succession;
use crate::rules::claim::Attempt;
use crate::rules::{self, Change, Finding, Level, Rule, Subject, Verdict, auto_release, links};
use crate::webhook::review::Request;

impl Admission {
    /// `None` for a create of a name that exists. Webhooks run before that check, and any other
    /// answer would hide the real reason.
    pub(super) async fn judge_run(
        &self,
        subject: &Subject,
        change: &Change<Run>,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<Verdict> {
        if let Change::Create(run) = change
            && let Ok(Some(_)) = ask(deadline, self.hub.get_meta(Kind::Run, &run.metadata.key())).await
        {
            return None;
        }
        let mut verdict = self.judge(subject, request, deadline).await;
        if let Change::Create(run) = change
            && run.metadata.annotation(SUPERSEDES_UID).is_some()
        {
            verdict
                .extend(self.settings.verdict(self.authorize_superseding(subject, request, deadline).await));
        }
        if change.activated().is_some() && verdict.denials.is_empty() && self.takes_claims(request) {
            verdict.extend(self.claim(change, deadline).await?);
        }
        Some(verdict)
    }

    /// The leader stops the old runs under its own identity, which must not lend the requester more rights.
    async fn authorize_superseding(
        &self,
        subject: &Subject,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<Finding> {
        let user = &request.user_info;
        let meta = subject.meta();
        let key = meta.key();
        let runs = self.inputs(subject, deadline).await.model.runs.clone();
        for uid in meta.annotation_list(SUPERSEDES_UID) {
            let old = runs.iter().find(|old| old.metadata().uid == uid);
            // Nothing is done to a run that has succeeded.
            if old.is_some_and(StoredRun::has_succeeded) {
                continue;
            }
            // For a run that is not found, the right to change every run has to do.
            let name = old.map(StoredRun::name);
            let review =
                access::may_write_run(&self.hub, user.for_access_review(), &["update", "patch"], &key, name);
            let cause = match ask(deadline, review).await {
                Ok(true) => continue,
                Ok(false) => None,
                Err(cause) => Some(cause),
            };
            let name = name.or(meta.annotation(SUPERSEDES)).unwrap_or_default();
            return Some(links::supersede_forbidden(&user.username, name, cause));
        }
        None
    }

    /// The same for the runs that the leader will create for a placement.
    pub(super) async fn authorize_auto_release(
        &self,
        placement: &Key,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Verdict {
        let user = &request.user_info;
        let review = access::may_write_run(&self.hub, user.for_access_review(), &["create"], placement, None);
        let cause = match ask(deadline, review).await {
            Ok(true) => return Verdict::default(),
            Ok(false) => None,
            Err(cause) => Some(cause),
        };
        self.settings.verdict([auto_release::forbidden(&user.username, cause)])
    }

    fn takes_claims(&self, request: &Request) -> bool {
        !request.is_dry_run() && !self.observes() && self.settings.level(Rule::RunConflict) == Level::Deny
    }

    /// `None` if another request has just created a run of this name.
    async fn claim(&self, change: &Change<Run>, deadline: Instant) -> Option<Verdict> {
        let meta = &change.latest().metadata;
        let placement = meta.key().sibling(&change.latest().spec.placement_name);
        let attempt = Attempt {
            run: meta.name.clone(),
            uid: change.old().map_or(meta, |old| &old.metadata).uid.clone(),
            base_version: change.old().map(|old| old.metadata.resource_version.clone()),
            time: Timestamp::now(),
        };
        let is_excused = |other: &Run| {
            succession::may_run_beside(change.latest(), other, self.settings.mode.drives_runs())
        };
        let outcome = ask(deadline, self.claims.take(&placement, attempt, is_excused)).await;
        self.metrics.count_claim(match outcome {
            Ok(Claim::Granted) => "granted",
            Ok(_) => "refused",
            Err(_) => "undecided",
        });
        let finding = match outcome {
            Ok(Claim::Granted) => {
                self.outage.end();
                return Some(Verdict::default());
            }
            Ok(Claim::AlreadyExists) => return None,
            Ok(Claim::Active(rival)) => rules::active_rival(change, &rival, &self.settings),
            Ok(Claim::Pending { run, until }) => {
                rules::pending_rival(&run, &placement.name, until.duration_since(Timestamp::now()))
            }
            Err(cause) => rules::claim_undecided(&placement.name, &cause),
        };
        Some(self.settings.verdict([finding]))
    }
}
