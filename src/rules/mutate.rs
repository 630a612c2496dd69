//! Mutation. It edits the raw object, so that fields unknown to fleetgate survive, and never denies.

use std::iter::zip;

use json_patch::Patch;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::actor::Record;
use super::hold::{self, Correction};
use super::policy::exemption::Exempting;
use super::policy::votes;
use super::{Change, Context, Finding, Subject, auto_release, confirmations, defaults, links};
use crate::api::keys::{
    ARCHIVED, AUTO_RELEASE_STATE, CONFIRMATIONS, CREATED_BY, HOLD, LEADER_RECORDS, REJECTED, STARTED_BY,
    STOPS, WITHDRAWS,
};
use crate::api::{
    ACCEPTED, APPROVED, APPROVED_BY, Approval, Binding, Condition, Hold, Meta, Placement, REJECTED_BY, Run,
    RunState, STARTING_HOLD, Safeguard, Stamp, Stop, Truth,
};

/// The parts of an object that mutation may touch. The rest, often a large status, is not parsed twice.
#[derive(Clone, Copy)]
pub enum Part {
    Spec,
    Metadata,
    Status,
}

impl Part {
    pub fn of(subject: &Subject) -> Option<Self> {
        match subject {
            Subject::Placement(_) | Subject::Binding(_) => Some(Self::Spec),
            Subject::Run(_) | Subject::MemberCluster(_) => Some(Self::Metadata),
            Subject::ApprovalStatus(_) => Some(Self::Status),
            _ => None,
        }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Spec => "spec",
            Self::Metadata => "metadata",
            Self::Status => "status",
        }
    }
}

/// The patch for an object whose [`Part`] is `raw`.
///
/// `unpruned` is the stored placement, when the request came through a version that hides some fields.
pub fn patch(subject: &Subject, raw: &RawValue, unpruned: Option<&Placement>, context: Context) -> Patch {
    let mut state = None;
    let mut patch = match subject {
        Subject::Placement(change) => defaults::patch(change, raw, unpruned),
        Subject::Binding(Change::Create(binding)) => {
            patch_for(Part::Spec, raw, |spec| fill_apply_strategy(binding, context, spec))
        }
        Subject::Run(change) => {
            patch_for(Part::Metadata, raw, |metadata| state = complete_run(change, context, metadata))
        }
        Subject::ApprovalStatus(Change::Update { old, new }) => {
            patch_for(Part::Status, raw, |status| complete_approval(old, new, context, status))
        }
        _ => Patch::default(),
    };
    let records = match subject {
        Subject::Placement(change) => vec![
            (CONFIRMATIONS, confirmations::of_placement(change, context).annotation()),
            (AUTO_RELEASE_STATE, auto_release::state_after(change, context)),
        ],
        Subject::MemberCluster(change) => {
            vec![(CONFIRMATIONS, confirmations::of_member(change, context).annotation())]
        }
        _ => Vec::new(),
    };
    patch.0.extend(with_records(subject.meta(), &records).0);
    if let (Subject::Run(change), Some(state)) = (subject, state) {
        let spec = |state| json!({"spec": {"state": state}});
        patch.0.extend(json_patch::diff(&spec(change.latest().spec.state), &spec(state)).0);
    }
    patch
}

/// The patch that makes an edit of one part.
fn patch_for(part: Part, raw: &RawValue, edit: impl FnOnce(&mut Value)) -> Patch {
    let Ok(written) = serde_json::from_str::<Value>(raw.get()) else { return Patch::default() };
    let mut edited = written.clone();
    edit(&mut edited);
    let whole = |part_value| Value::Object(Map::from_iter([(part.key().to_owned(), part_value)]));
    json_patch::diff(&whole(written), &whole(edited))
}

/// What the writer is told of a patch that keeps their write from having its effect.
pub fn warning(subject: &Subject, context: Context) -> Option<Finding> {
    let Subject::Run(change) = subject else { return None };
    hold::correction(change, context)?.warning
}

fn to_value(value: impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

fn remove(raw: &mut Value, parent: &str, key: &str) {
    if let Some(Value::Object(parent)) = raw.pointer_mut(parent) {
        parent.remove(key);
    }
}

fn with_records(new: &Meta, records: &[(&str, Option<String>)]) -> Patch {
    if records.iter().all(|(key, record)| record.as_deref() == new.annotation(key)) {
        return Patch::default();
    }
    let mut written = json!({"metadata": {}});
    if !new.annotations.is_empty() {
        written["metadata"]["annotations"] = json!(*new.annotations);
    }
    let mut edited = written.clone();
    for (key, record) in records {
        set_annotation(&mut edited["metadata"], key, record.as_deref());
    }
    json_patch::diff(&written, &edited)
}

/// On create only. On an update, a changed spec would raise the generation and abort a run in flight.
fn fill_apply_strategy(binding: &Binding, context: Context, raw: &mut Value) {
    if let (None, Some(placement), Some(raw)) =
        (binding.spec.apply_strategy, context.model.placement(), raw.as_object_mut())
    {
        raw.insert("applyStrategy".into(), to_value(placement.spec.apply_strategy()));
    }
}

/// Returns the state that the run gets in place of the one that was written.
fn complete_run(change: &Change<Run>, context: Context, raw: &mut Value) -> Option<RunState> {
    for (key, value) in links::records(change, context) {
        if change.latest().metadata.annotation(key) != value.as_deref() {
            set_annotation(raw, key, value.as_deref());
        }
    }
    if change.old().is_none() || change.activated().is_some() {
        remove(raw, "/labels", ARCHIVED);
    }
    record_withdrawn(change, context, raw);
    for safeguard in Safeguard::BOTH {
        let exempting = Exempting { safeguard, change, context };
        let exemptions = exempting.record();
        if exemptions != exempting.written() {
            let record = (!exemptions.is_empty()).then(|| json!(exemptions).to_string());
            set_annotation(raw, safeguard.record(), record.as_deref());
        }
    }
    let creator = Record::of_creator(change, context);
    // Adding it to a stop would make that wait for a hook that fails closed.
    if !creator.is_awaited() || change.old().is_none() || change.activated().is_some() {
        correct(CREATED_BY, &creator, change, raw);
    }
    correct(REJECTED, &Record::of_rejection(change, context), change, raw);
    for key in LEADER_RECORDS {
        correct(key, &Record::of_leader(key, change, context), change, raw);
    }
    let correction = hold::correction(change, context);
    let Some(Correction { state, hold, .. }) = correction else {
        record_stop(change, context, raw);
        if change.activated().is_some() {
            record_resume(change, context, raw);
        }
        correct(STARTED_BY, &Record::of_starter(change, context), change, raw);
        return None;
    };
    let stored = |key| change.old().and_then(|old| old.metadata.annotation(key));
    let is_starting = |hold: Option<&str>| hold == Some(STARTING_HOLD);
    let begins_to_start = is_starting(hold.as_deref()) && !is_starting(stored(HOLD));
    if begins_to_start {
        correct(STARTED_BY, &Record::of_starter(change, context), change, raw);
    } else {
        set_annotation(raw, STARTED_BY, stored(STARTED_BY));
    }
    set_annotation(raw, HOLD, hold.as_deref());
    if change.latest().metadata.annotation(STOPS).is_none() {
        set_annotation(raw, STOPS, stored(STOPS));
    }
    record_stop(change, context, raw);
    if begins_to_start {
        record_resume(change, context, raw);
    }
    Some(state)
}

/// A rollback that does not say what it undoes takes back whatever it finds on the clusters.
fn record_withdrawn(change: &Change<Run>, context: Context, raw: &mut Value) {
    let run = change.latest();
    if run.metadata.annotation(WITHDRAWS).is_some() || hold::is_restore(change, context.settings) {
        return;
    }
    if let Some(old) = change.old() {
        set_annotation(raw, WITHDRAWS, old.metadata.annotation(WITHDRAWS));
    } else if run.claims_rollback() || context.model.run(run).rollback().is_proven() {
        let undone = context.model.history().undone_by(run);
        set_annotation(raw, WITHDRAWS, (!undone.is_empty()).then(|| json!(undone).to_string()).as_deref());
    }
}

fn set_annotation(raw: &mut Value, key: &str, value: Option<&str>) {
    remove(raw, "/annotations", key);
    if let Some(value) = value {
        json_patch::merge(raw, &json!({"annotations": {key: value}}));
    }
}

fn record_stop(change: &Change<Run>, context: Context, raw: &mut Value) {
    let Change::Update { old, new } = change else { return };

    let is_stop = if old.is_starting() {
        new.hold().is_some_and(|hold| hold != Hold::Starting)
            || new.spec.state == RunState::Stop && old.spec.state != RunState::Stop
    } else {
        old.is_active() && new.spec.state == RunState::Stop
    };
    if is_stop && !context.is_own && new.metadata.has_room_for_records() {
        let stop = Stop::new(
            context.user,
            new.metadata.annotation(HOLD).filter(|hold| *hold != STARTING_HOLD),
            context.now,
        );
        set_annotation(raw, STOPS, Some(&old.stops_with(stop)));
    }
}

fn record_resume(change: &Change<Run>, context: Context, raw: &mut Value) {
    let stored = change.old().filter(|old| !context.is_own && old.metadata.has_room_for_records());
    if let Some(stops) = stored.and_then(|old| old.stops_resumed(context.user, context.now)) {
        set_annotation(raw, STOPS, Some(&stops));
    }
}

fn correct(key: &str, record: &Record, change: &Change<Run>, raw: &mut Value) {
    // An edit of the stored record is left for the validator to refuse, but must not block a stop.
    let is_edit = record.written.is_some()
        && change.old().is_some_and(|old| old.spec.state == change.latest().spec.state);
    if !is_edit && record.written != record.truth {
        set_annotation(raw, key, record.truth);
    }
}

fn complete_approval(old: &Approval, new: &Approval, context: Context, raw: &mut Value) {
    let mut request = new.clone();
    let conditions = &mut request.status.conditions;
    if let Some(approved) = conditions.0.iter_mut().find(|c| c.name == APPROVED && c.observed_generation == 0)
    {
        approved.observed_generation = new.metadata.generation;
    }
    // A repeated approval by merge patch replaces the whole list.
    if request.is_approved() && new.status.conditions.get(ACCEPTED).is_none() {
        request.status.conditions.0.extend(old.status.conditions.get(ACCEPTED).cloned());
    }
    for (name, stored) in zip(Approval::VERDICT_CONDITIONS, old.verdict_conditions()) {
        // As below, a forgery is corrected only if the validator will not see it.
        if !context.is_own
            && (context.is_trusted || new.status.conditions.get(name).is_none())
            && new.status.conditions.get(name) != stored
        {
            request.status.conditions.remove(name);
            request.status.conditions.0.extend(stored.cloned());
        }
    }
    votes::complete(old, &mut request, context);
    let answered = request.clone();
    let records = [
        (APPROVED_BY, Record::of_approver(old, &answered, context.user), old.opens_gate()),
        (REJECTED_BY, Record::of_rejecter(old, &answered, context.user), old.is_rejected()),
    ];
    for (name, record, was_answered) in records {
        let stored = old.status.conditions.get(name);
        // A forgery is left for the validator to refuse, unless the validator will not see it.
        let is_forged = record.written.is_some()
            && record.written != stored.map(|it| &*it.message)
            && !context.is_trusted;
        if !is_forged && record.written != record.truth {
            let kept = stored.filter(|_| was_answered).cloned();
            let record =
                record.truth.and_then(|user| kept.or_else(|| answerer_condition(&answered, name, user)));
            request.status.conditions.remove(name);
            request.status.conditions.0.extend(record);
        }
    }
    if request != *new
        && let Some(raw) = raw.as_object_mut()
    {
        raw.insert("conditions".into(), to_value(&request.status.conditions));
    }
}

fn answerer_condition(request: &Approval, name: &str, user: &str) -> Option<Condition> {
    let approved = request.status.conditions.get(APPROVED)?;
    let stamp = Stamp { generation: approved.observed_generation, now: approved.last_transition_time() };
    Some(stamp.condition(name, Truth::True, "Recorded", user))
}
