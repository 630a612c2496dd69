//! From a review's raw objects to the typed write that the rules judge.

use serde_json::Value;

use super::parts::Parts;
use super::review::{Operation, Request};
use crate::api::condition::ConditionStatus;
use crate::api::kind::Kind;
use crate::api::meta::{FleetObject, Object};
use crate::api::run::{Run, RunSpec, RunStatus};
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
        (Kind::RolloutPolicy, "") => change(request)?.map(Subject::RolloutPolicy),
        _ => None,
    })
}

/// A run with no more of its status than its own conditions.
type Outline = Object<RunSpec, ConditionStatus>;

impl FleetObject for Outline {
    const KIND: Kind = Kind::Run;
}

/// The clusters are most of a run, and only a write that starts it is judged by them.
fn run_change(request: &Request) -> Result<Option<Change<Run>>, Finding> {
    let run = |Object { metadata, spec, status }: Outline| Run {
        metadata,
        spec,
        status: RunStatus { conditions: status.conditions, ..RunStatus::default() },
    };
    // Only a write to /status changes it, so the old one need not be parsed too.
    let sharing_status = || {
        let conditions = request.object.filter(|_| keeps(request, Part::Status))?.conditions()?;
        let outline = |parts: Option<Parts>, name| {
            let object: Outline = typed(parts.map(Parts::without_status), name, request).ok()?;
            Some(Object { status: ConditionStatus { conditions: conditions.clone() }, ..object })
        };
        Some(Change::Update {
            old: outline(request.old_object, "oldObject")?,
            new: outline(request.object, "object")?,
        })
    };
    let quick = (request.operation == Operation::Update).then(sharing_status).flatten();
    Ok(match if quick.is_some() { quick } else { change(request)? } {
        None => None,
        // The API server drops the status of a new object, but only after mutation.
        Some(Change::Create(new)) => Some(Change::Create(Run { status: RunStatus::default(), ..run(new) })),
        Some(Change::Delete(old)) => Some(Change::Delete(run(old))),
        Some(Change::Update { old, new }) => {
            let (old, mut new) = (run(old), run(new));
            if new.is_active() && !old.is_active() {
                new.status = typed::<Run>(request.object, "object", request)?.status;
            }
            Some(Change::Update { old, new })
        }
    })
}

fn change<T: FleetObject>(request: &Request) -> Result<Option<Change<T>>, Finding> {
    let decode = |parts, name| typed::<T>(parts, name, request);
    let (new, old) = (|| decode(request.object, "object"), || decode(request.old_object, "oldObject"));
    match request.operation {
        Operation::Connect => Ok(None),
        Operation::Create => Ok(Some(Change::Create(new()?))),
        Operation::Delete => Ok(old().ok().map(Change::Delete)),
        Operation::Update => match (old(), new()) {
            (Ok(old), Ok(new)) => Ok(Some(Change::Update { old, new })),
            // Labels and finalizers stay editable on an object that was stored unreadable.
            (Err(_), Err(fault)) => {
                Err(Finding { excused: keeps(request, Part::Spec) && keeps(request, Part::Status), ..fault })
            }
            // So does its repair, unless that could start a run without a claim.
            (Err(fault), Ok(_)) => {
                Err(Finding { excused: T::KIND != Kind::Run && request.old_object.is_some(), ..fault })
            }
            (Ok(_), Err(fault)) => Err(fault),
        },
    }
}

/// The API server encodes equal values alike.
fn keeps(request: &Request, part: Part) -> bool {
    request.object.zip(request.old_object).is_some_and(|(new, old)| new.get(part) == old.get(part))
}

/// The part of an object that mutation works on. As a tree it takes many times its size, hence the limit.
pub fn part(object: Parts, part: Part) -> Option<Value> {
    serde_json::from_str(object.get(part).filter(|text| text.len() <= MAX_MUTATED_BYTES)?).ok()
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
