//! Which checks stand at a gate, and whether the stored verdict lets a run through.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::api::names::sha256_hex;
use crate::api::{Approval, Check, ClusterStatus, Judgement, Run, Side, StageId, TaskType, Verdict};
use crate::model::PlacementModel;
use crate::model::plan::Plan;
use crate::model::plan::progress::{RunStage, RunStages};
use crate::text::{listed_names, quoted};

/// How long a check may still be waiting after it could have passed.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

pub struct GateCheck<'a> {
    pub policy: &'a str,
    pub check: &'a Check,
    pub is_exempt: bool,
}

impl GateCheck<'_> {
    /// The others are judged and shown, and have no effect.
    pub fn binds(&self) -> bool {
        !self.is_exempt && !self.check.only_reports()
    }
}

/// The checks at one gate of one run.
pub struct Checks<'a>(pub Vec<GateCheck<'a>>);

impl<'a> Checks<'a> {
    pub fn at(run: &Run, plan: &Plan, model: &'a PlacementModel, gate: (StageId, Side)) -> Self {
        let mut found = Vec::new();
        for (policy, spec) in model.policy().each().filter(|(_, spec)| spec.faults.is_empty()) {
            for check in &spec.checks {
                if model.policy().guards(plan, gate, &check.required_before) {
                    let is_exempt = run.is_exempt_from_check(policy, &check.name);
                    found.push(GateCheck { policy, check, is_exempt });
                }
            }
        }
        Self(found)
    }

    pub fn binding(&self) -> impl Iterator<Item = &GateCheck<'a>> {
        self.0.iter().filter(|check| check.binds())
    }

    /// Stored with a verdict, so that none outlives an edit of the checks.
    pub fn basis(&self) -> String {
        let checks: Vec<_> = self.0.iter().map(|it| (it.policy, it.check, it.is_exempt)).collect();
        sha256_hex(json!(checks).to_string().as_bytes())[..16].into()
    }

    /// The request's verdict, if it is recent and of these very checks.
    pub fn fresh_judgement<'r>(&self, request: &'r Approval, now: Timestamp) -> Option<Judgement<'r>> {
        request.judgement().filter(|judgement| now < judgement.expiry() && judgement.basis == self.basis())
    }

    /// Why a run may not pass the gate at `stage`, whose request this is.
    pub fn unpassed(&self, stage: &str, request: Option<&Approval>, now: Timestamp) -> Option<Unpassed<'a>> {
        let policy = self.binding().next()?.policy;
        let judgement = request.and_then(|request| self.fresh_judgement(request, now));
        if judgement.is_some_and(|judgement| judgement.verdict == Verdict::Passed) {
            return None;
        }
        let names = listed_names(self.binding().filter(|it| it.policy == policy).map(|it| &it.check.name));
        let gone = if request.is_none() { " (where it can no longer be judged)" } else { "" };
        Some(Unpassed {
            policy,
            effect: format!("requires a pass of check {names} at stage {}{gone}", quoted(stage)),
        })
    }
}

pub struct Unpassed<'a> {
    pub policy: &'a str,
    /// The rest of a sentence about the policy. It leaves out the evidence, which keeps changing.
    pub effect: String,
}

impl fmt::Display for Unpassed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "policy {} {}", quoted(self.policy), self.effect)
    }
}

/// The last gate at which a run has asked, as long as it has moved no cluster beyond it.
pub struct LastGate<'r, 'f> {
    pub stage: RunStage<'r>,
    side: Side,
    pub request: Option<&'f Approval>,
    pub checks: Checks<'f>,
    pub is_approved: bool,
}

impl<'r, 'f> LastGate<'r, 'f> {
    /// `None` also if the gate has no checks.
    pub fn of(run: &'r Run, model: &'f PlacementModel) -> Option<Self> {
        if !run.is_open() || !model.policy().has_checks() {
            return None;
        }
        let stages = RunStages::of(run).ok()?;
        let gates = stages.all().flat_map(|stage| Side::BOTH.map(|side| (stage, side)));
        let asked = gates.filter_map(|(stage, side)| {
            let record = stage.record.task(side, TaskType::Approval).filter(|record| record.has_asked())?;
            Some((stage, side, record))
        });
        let (stage, side, record) = asked.last()?;
        if record.waiver().is_some() || has_gone_past(&stages, (stage.id, side)) {
            return None;
        }
        let request =
            model.approvals.get(&record.approval_request_name).filter(|it| !it.predates(&run.metadata));
        let is_approved = record.has_passed() || request.is_some_and(Approval::opens_gate);
        let checks = Checks::at(run, &model.run(run).plan()?, model, (stage.id, side));
        (!checks.0.is_empty()).then_some(Self { stage, side, request, checks, is_approved })
    }

    pub fn unpassed(&self, now: Timestamp) -> Option<Unpassed<'f>> {
        self.checks.unpassed(&self.stage.record.stage_name, self.request, now)
    }
}

/// A [`LastGate`] with a request, on which its verdict can be stored.
pub struct OpenGate<'a> {
    pub stage: RunStage<'a>,
    pub side: Side,
    pub request: &'a Approval,
    pub checks: Checks<'a>,
}

impl<'a> OpenGate<'a> {
    pub fn of(run: &'a Run, model: &'a PlacementModel) -> Option<Self> {
        let LastGate { stage, side, request, checks, .. } = LastGate::of(run, model)?;
        Some(Self { stage, side, request: request?, checks })
    }

    /// The gate as it was when a query went out, even if the run has gone on since.
    pub fn at(run: &'a Run, model: &'a PlacementModel, (id, side): (StageId, Side)) -> Option<Self> {
        let stage = RunStages::of(run).ok()?.all().find(|stage| stage.id == id)?;
        let request =
            model.approvals.get(&stage.record.task(side, TaskType::Approval)?.approval_request_name)?;
        Some(Self {
            stage,
            side,
            request,
            checks: Checks::at(run, &model.run(run).plan()?, model, (id, side)),
        })
    }

    /// When a verdict that has been Waiting since this time comes to need a person.
    pub fn overdue_at(&self, since: Timestamp) -> Option<Timestamp> {
        let longest = self.checks.binding().map(|it| it.check.warm_up() + it.check.pass_after()).max()?;
        // A long window is sampled coarsely, and so ends up to a step earlier.
        since.checked_add(longest + longest / 240 + PATIENCE).ok()
    }

    /// Whether a pass gives the approval. Every check that would otherwise want a person has to say so, and
    /// no policy may name who approves here, or ask for several people.
    pub fn approves_itself(&self, run: &Run, model: &PlacementModel) -> bool {
        let is_unnamed = |plan: Plan| {
            let covering = model.policy().covering(&plan, (self.stage.id, self.side));
            covering.iter().all(|(_, rule)| rule.names_nobody() && rule.count() == 1)
        };
        self.checks.binding().next().is_some()
            && self.checks.0.iter().all(|it| it.check.approves || it.check.only_reports())
            && model.run(run).plan().is_some_and(is_unnamed)
    }
}

/// A stopped run is judged until a later one has taken its place. After that its verdict counts for nothing.
pub fn is_judged(run: &Run, model: &PlacementModel) -> bool {
    run.is_active_or_policy_held() || (run.is_in_play() && !model.history().is_overtaken(run))
}

/// That of the last gate which has had one.
pub fn last_judgement<'a>(run: &Run, model: &'a PlacementModel) -> Option<Judgement<'a>> {
    let tasks =
        run.status.stages.iter().flat_map(|stage| stage.before_tasks.iter().chain(&stage.after_tasks));
    let requests = tasks.filter_map(|task| model.approvals.get(&task.approval_request_name));
    requests.rev().filter(|request| !request.predates(&run.metadata)).find_map(Approval::judgement)
}

fn has_gone_past(stages: &RunStages, gate: (StageId, Side)) -> bool {
    stages.behind(gate).flat_map(|stage| &stage.record.clusters).any(ClusterStatus::has_started)
}

/// The run has its approval, but the verdict has stopped being a pass before it went on.
pub fn lapsed_pass<'a>(run: &Run, model: &'a PlacementModel, now: Timestamp) -> Option<Unpassed<'a>> {
    LastGate::of(run, model).filter(|gate| gate.is_approved)?.unpassed(now)
}

/// Whether a check will still judge the run's clusters. A follower must leave them as they are until then.
pub fn has_check_to_pass(run: &Run, model: &PlacementModel) -> bool {
    if !model.policy().has_checks() {
        return false;
    }
    let (Ok(stages), Some(plan)) = (RunStages::of(run), model.run(run).plan()) else { return false };
    let is_checked = |stage: RunStage, side| {
        stage.record.task(side, TaskType::Approval).is_some()
            && !has_gone_past(&stages, (stage.id, side))
            && Checks::at(run, &plan, model, (stage.id, side)).binding().next().is_some()
    };
    stages.all().any(|stage| Side::BOTH.into_iter().any(|side| is_checked(stage, side)))
}
