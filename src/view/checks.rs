//! What the checks at a run's gates have found.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Evidence, Verdict};
use crate::model::PlacementModel;
use crate::rollout::checks::gate::OpenGate;
use crate::rollout::gates::Gates;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChecksView {
    pub stage: String,
    /// "before" or "after" the stage.
    pub side: &'static str,
    pub verdict: Verdict,
    /// One line for each check: its name, the count of clusters in bounds, and the worst against the bound.
    pub evidence: Vec<Evidence>,
    pub judged_at: Option<Timestamp>,
    /// The run has passed this gate, so the verdict is history.
    pub is_past: bool,
    /// Until there is a pass, the run cannot be approved or go on.
    pub is_blocking: bool,
    /// It is still waiting well after it could have passed.
    pub is_overdue: bool,
}

/// The verdicts that are stored, and at the open gate also one that is missing or out of date.
pub fn of_gates(gates: &Gates, model: &PlacementModel) -> Vec<ChecksView> {
    let open = OpenGate::of(gates.run, model);
    let views = gates.approvals().filter_map(|gate| {
        let request = model.approvals.get(&gate.record.approval_request_name)?;
        let stored = request.judgement();
        let open = open.as_ref().filter(|open| open.request == request);
        let (verdict, evidence) = match open {
            Some(open) if open.checks.fresh_judgement(request, gates.now).is_none() => {
                let lines = open.checks.0.iter().map(|it| Evidence {
                    check: it.check.name.clone(),
                    findings: "no recent verdict".into(),
                });
                (Verdict::Waiting, lines.collect())
            }
            // Its checks have been removed.
            None if !gate.record.has_passed() => return None,
            _ => (stored?.verdict, stored?.evidence.lines().map(Evidence::parse).collect()),
        };
        let since = stored.map(|stored| stored.since).or(request.metadata.creation_timestamp);
        let overdue_at = open.zip(since).and_then(|(open, since)| open.overdue_at(since));
        Some(ChecksView {
            stage: gate.stage.record.stage_name.clone(),
            side: gate.side.word(),
            verdict,
            evidence,
            judged_at: stored.map(|stored| stored.time),
            is_overdue: verdict == Verdict::Waiting && overdue_at.is_some_and(|time| time <= gates.now),
            is_past: open.is_none(),
            is_blocking: open
                .is_some_and(|open| verdict != Verdict::Passed && open.checks.binding().next().is_some()),
        })
    });
    views.collect()
}
