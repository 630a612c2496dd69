//! From a review's raw objects to the typed write that the rules judge.

use serde_json::value::RawValue;

use super::parts::Parts;
use super::review::{Operation, Request};
use crate::api::{FleetObject, Kind, Run, RunStatus};
use crate::rules::mutate::Part;
use crate::rules::{Change, Finding, Rule, Subject, decode};

/// Above the 256 KiB that annotations may have, and far above any placement that is meant seriously.
const MAX_MUTATED_BYTES: usize = 512 << 10;

/// `Ok(None)` is a write that fleetgate has no rules for.
pub fn subject(kind: Kind, request: &Request) -> Result<Option<Subject>, Finding> {
    let is_write = matches!(request.operation, Operation::Create | Operation::Update);
    if is_write {
        decode::refuse_legacy(kind, request.client_version())?;
    }
    Ok(match (kind, request.sub_resource.as_str()) {
        (Kind::Placement, "") => change(request)?.map(Subject::Placement),
        (Kind::Strategy, "") => change(request)?.map(Subject::Strategy),
        (Kind::Run, "") => run_change(request)?.map(Subject::Run),
        (Kind::Run, "status") => change(request)?.map(Subject::RunStatus),
        (Kind::Approval, "") => change(request)?.map(Subject::Approval),
        (Kind::Approval, "status") => change(request)?.map(Subject::ApprovalStatus),
        (Kind::Binding, "") => change(request)?.map(Subject::Binding),
        (Kind::MemberCluster, "") => change(request)?.map(Subject::MemberCluster),
        (Kind::Eviction, "") => change(request)?.map(Subject::Eviction),
        (Kind::Budget, "") => change(request)?.map(Subject::Budget),
        (Kind::Override, "") => change(request)?.map(Subject::Override),
        (Kind::Envelope, "") => change(request)?.map(Subject::Envelope),
        (Kind::RolloutPolicy, "") => change(request)?.map(Subject::RolloutPolicy),
        _ => None,
    })
}

fn run_change(request: &Request) -> Result<Option<Change<Run>>, Finding> {
    Ok(match change(request)? {
        // The API server drops the status of a new object, but only after mutation.
        Some(Change::Create(new)) => Some(Change::Create(Run { status: RunStatus::default(), ..new })),
        other => other,
    })
}

fn change<T: FleetObject>(request: &Request) -> Result<Option<Change<T>>, Finding> {
    let decode = |parts, name| typed::<T>(parts, name, request);
    let new = || decode(request.object, "object");
    let old = || decode(request.old_object, "oldObject");
    match request.operation {
        Operation::Connect => Ok(None),
        Operation::Create => Ok(Some(Change::Create(new()?))),
        Operation::Delete => Ok(old().ok().map(Change::Delete)),
        Operation::Update => match (old(), new()) {
            (Ok(old), Ok(new)) => Ok(Some(Change::Update { old, new })),
            // Labels and finalizers stay editable on an object that was stored unreadable.
            (Err(_), Err(fault)) => {
                Err(fault.excused_if(keeps(request, Part::Spec) && keeps(request, Part::Status)))
            }
            // A repair must not be a way round the rules.
            (Err(_), Ok(new))
                if matches!(T::KIND, Kind::Placement | Kind::Strategy) && request.old_object.is_some() =>
            {
                Ok(Some(Change::Create(new)))
            }
            // Any other object may be repaired too. A run's repair might start it unseen.
            (Err(fault), Ok(_)) => {
                Err(fault.excused_if(T::KIND != Kind::Run && request.old_object.is_some()))
            }
            (Ok(_), Err(fault)) => Err(fault),
        },
    }
}

/// The API server encodes equal values alike.
fn keeps(request: &Request, part: Part) -> bool {
    request
        .object
        .zip(request.old_object)
        .is_some_and(|(new, old)| new.get(part).map(RawValue::get) == old.get(part).map(RawValue::get))
}

/// The part of an object that mutation works on. As a tree it takes many times its size, hence the limit.
pub fn part(object: Parts<'_>, part: Part) -> Option<&RawValue> {
    object.get(part).filter(|raw| raw.get().len() <= MAX_MUTATED_BYTES)
}

fn typed<T: FleetObject>(parts: Option<Parts>, name: &str, request: &Request) -> Result<T, Finding> {
    let parts = parts.ok_or_else(|| Finding::new(Rule::Undecodable, name, "the review has none"))?;
    let is_status_read = matches!(T::KIND, Kind::Run | Kind::Approval | Kind::Binding);
    let parts = if is_status_read { parts } else { parts.without_status() };
    let mut object: T = parts.decode().or_else(|_| decode::text(&parts.to_json(), name))?;
    if !request.namespace.is_empty() {
        object.meta_mut().namespace = Some(request.namespace.clone());
    }
    Ok(object)
}
