//! From the assessments of a gate's checks: the verdict to store, the approval to give, and the hold.

use jiff::Timestamp;
use serde_json::Value;

use super::gate::{GateCheck, OpenGate, is_judged};
use super::verdict::{Assessment, Subjects};
use crate::api::keys::{FIELD_MANAGER, NOT_ROLLED_BACK, STOPS};
use crate::api::{
    APPROVED, CHECKS_PASSED, Conditions, Consequence, Evidence, Hold, Judgement, Run, Stamp, Stop, TaskType,
    Truth, VERDICT_RENEWAL, Verdict,
};
use crate::model::PlacementModel;
use crate::rollout::gates::{freeze, policy_wait};
use crate::text::one_line;

/// With these two, the condition stays far below the 32 KiB that a message may have.
const MAX_LINES: usize = 10;
const MAX_LINE: usize = 700;

pub struct CheckStep {
    /// The request's conditions, if they should change.
    pub conditions: Option<Conditions>,
    /// The merge patch that stops and holds the run, and the reason for it. It goes first, because a run that
    /// has its approval may be about to go on.
    pub hold: Option<(Value, String)>,
    /// To be passed to the next step, once the conditions are stored.
    pub gist: String,
}

/// The runs whose checks are judged, with their gates.
pub fn open_gates(model: &PlacementModel) -> Vec<(&Run, OpenGate<'_>)> {
    if !model.policy().has_checks() {
        return Vec::new();
    }
    let judged = model.full_runs().filter(|run| is_judged(run, model));
    judged.filter_map(|run| Some((run, OpenGate::of(run, model)?))).collect()
}

pub fn subjects<'a>(run: &'a Run, model: &PlacementModel) -> Subjects<'a> {
    let deployed = model.deployed();
    let snapshot = run.snapshot_name();
    let mut subjects = Subjects::default();
    for cluster in run.status.updated_clusters().filter(|it| !it.is_skipped()) {
        let name = cluster.cluster_name.as_str();
        let Some(binding) = deployed.binding(name).filter(|_| model.maintenance(name).is_none()) else {
            continue;
        };
        match cluster.finished_at() {
            Some(time) if binding.spec.resource_snapshot_name == snapshot => {
                subjects.updated.push((name, time))
            }
            None if binding.snapshot_index().is_some() => subjects.unreached.push(name),
            _ => {}
        }
    }
    subjects
}

/// `assessments` has one for each of the gate's checks.
pub fn step(
    (run, gate): (&Run, &OpenGate),
    model: &PlacementModel,
    assessments: &[Assessment],
    last_gist: &str,
    has_own_loop: bool,
    now: Timestamp,
) -> CheckStep {
    let mut judged: Vec<_> = gate.checks.0.iter().zip(assessments).collect();
    judged.sort_by_key(|(check, found)| std::cmp::Reverse((check.binds(), found.verdict)));
    // So the checks that have no effect decide the verdict only where there are no others.
    let verdict = judged.first().map_or(Verdict::Waiting, |(_, found)| found.verdict);
    let consequence =
        judged.iter().map(|(check, found)| consequence(check, found)).max().unwrap_or(Consequence::Nothing);
    let lines: Vec<_> = judged.iter().take(MAX_LINES).map(|(check, found)| line(check, found)).collect();
    let gist: String = judged.iter().map(|(_, found)| format!("{}\n", found.gist)).collect();

    let request = gate.request;
    let basis = gate.checks.basis();
    let is_stored = request.judgement().is_some_and(|stored| {
        (stored.verdict, stored.consequence, stored.basis) == (verdict, consequence, &basis)
            && gist == last_gist
            && now.duration_since(stored.time) < VERDICT_RENEWAL
    });
    let approves = verdict == Verdict::Passed
        && may_approve(run, gate, model, now)
        && freeze::of_run(run, Some(request), model, has_own_loop, now).is_none();
    let conditions = (approves || !is_stored).then(|| {
        let mut conditions = request.status.conditions.clone();
        let generation = request.metadata.generation;
        let evidence = &lines.join("\n");
        let judgement = Judgement { verdict, consequence, evidence, basis: &basis, since: now, time: now };
        judgement.write_into(&mut conditions, generation);
        if approves {
            let stamp = Stamp { generation, now };
            conditions.set(stamp.condition(APPROVED, Truth::True, CHECKS_PASSED, "the checks have passed"));
        }
        conditions
    });
    let holds = consequence != Consequence::Nothing && run.is_active_or_policy_held();
    let hold = lines.first().filter(|_| holds).map(|worst| {
        let hold = Hold::FailedCheck(worst);
        // Unlike the hold, the record of the stop outlives a resumption and a rollback.
        let stop = Stop::new(FIELD_MANAGER, Some(&hold.to_string()), now);
        let mut patch = run.stop_patch(hold);
        patch["metadata"]["annotations"][STOPS] = run.stops_with(stop).into();
        patch["metadata"]["annotations"][NOT_ROLLED_BACK] = Value::Null;
        (patch, worst.clone())
    });
    CheckStep { conditions, hold, gist }
}

fn consequence(check: &GateCheck, found: &Assessment) -> Consequence {
    if found.verdict != Verdict::Failed || !check.binds() {
        Consequence::Nothing
    } else if !check.check.rolls_back() {
        Consequence::Hold
    } else if found.others_are_as_bad {
        Consequence::HoldAsOthersAreBad
    } else {
        Consequence::RollBack
    }
}

fn line(check: &GateCheck, found: &Assessment) -> String {
    let aside = match (check.is_exempt, check.check.only_reports()) {
        (true, _) => " (exempt)",
        (_, true) => " (report only)",
        _ => "",
    };
    let evidence =
        Evidence { check: format!("{}{aside}", check.check.name), findings: found.evidence.clone() };
    one_line(&evidence.to_string(), MAX_LINE)
}

/// Our loop's writes skip the webhook, so this applies what admission asks of an approval.
fn may_approve(run: &Run, gate: &OpenGate, model: &PlacementModel, now: Timestamp) -> bool {
    let timer = gate.stage.record.task(gate.side, TaskType::TimedWait);
    run.is_active()
        && !gate.request.opens_gate()
        && !gate.request.metadata.is_deleting()
        && timer.is_none_or(|timer| timer.has_passed())
        && model.run(run).rejection().is_none()
        && gate.approves_itself(run, model)
        && policy_wait(run, model, now, gate.stage.id..).is_none()
}
