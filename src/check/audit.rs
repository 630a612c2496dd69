//! What is already wrong among a hub's stored objects.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::report::{Severity, graded};
use super::world::{Inventory, World};
use super::write;
use crate::api::keys::MAINTENANCE;
use crate::api::{APPROVED, Approval, Key, Kind, MemberCluster, Run};
use crate::content::ContentCache;
use crate::model::PlacementModel;
use crate::model::history::succession;
use crate::rollout::requests::commands;
use crate::rules::{self, Change, Finding, Rule, Settings, Subject, Trait};
use crate::text::quoted;

pub const ONE_CONTROLLER: &str =
    "Start the hub agent with --enable-staged-update-run-apis=false, or fleetgate without --loops staged.";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Objects,
    Conflicts,
    Approvals,
    Members,
    Controllers,
    HubAgent,
    Registration,
    Reachability,
    Certificate,
    Endpoints,
    Version,
}

#[derive(Serialize)]
pub struct Problem {
    #[serde(skip)]
    pub topic: Topic,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<&'static str>,
    pub object: String,
    pub message: String,
    pub fix: String,
}

impl Problem {
    pub fn error(topic: Topic, object: &str, message: impl Into<String>, fix: &str) -> Self {
        let object = object.into();
        let message = message.into();
        let fix = fix.into();
        Self { topic, severity: Severity::Error, rule: None, object, message, fix }
    }

    pub fn warning(topic: Topic, object: &str, message: impl Into<String>, fix: &str) -> Self {
        Self { severity: Severity::Warning, ..Self::error(topic, object, message, fix) }
    }
}

pub fn stored_objects(hub: &Inventory, settings: &Settings, now: Timestamp) -> Vec<Problem> {
    let mut world = World::serving(hub.catalog.clone(), &[], now);
    let mut problems = Vec::new();
    for (kind, key, object) in hub.values() {
        if let Err(fault) = world.add(kind, &key, &object) {
            problems.extend(broken(kind, &key, vec![fault], settings));
        }
    }
    for (kind, key, object) in hub.values() {
        problems.extend(audit(kind, &key, object, &world, settings).unwrap_or_default());
    }
    problems
}

fn title(kind: Kind, key: &Key) -> String {
    format!("{} {key}", kind.name(key.scope()))
}

fn audit(
    kind: Kind,
    key: &Key,
    mut object: Value,
    world: &World,
    settings: &Settings,
) -> Option<Vec<Problem>> {
    // Judged as new, a placement or cluster also shows the faults that only a create is refused for.
    let old = match kind {
        Kind::Placement | Kind::MemberCluster | Kind::RolloutPolicy => None,
        _ => Some(write::before_standing(kind, &object)),
    };
    let stored = write::subject(kind, Some(&object), &object).ok()??;
    let model = world.model_of(&stored);
    // Nothing is put on it: content is for `diff` to look at.
    let content = ContentCache::default();
    let context = world.context(settings, &model, &content);
    let (subject, _) = write::mutated(kind, old.as_ref(), &mut object, world, settings).ok()??;
    let mut findings: Vec<_> = graded(rules::judge(&subject, context)).map(|(_, finding)| finding).collect();
    findings.retain(|finding| !finding.rule.is(Trait::NotAudited));
    let mut problems = Vec::new();
    match stored {
        Subject::Run(change) if !change.latest().is_open() => return None,
        Subject::Run(change) => {
            let run = change.latest();
            // One conflict is reported once, on the run that came later.
            let mut earlier =
                model.history().full_by_creation().take_while(|other| other.metadata.name != key.name);
            if !earlier.any(|other| other.is_active() && !succession::may_run_beside(run, other, true)) {
                findings.retain(|finding| finding.rule != Rule::RunConflict);
            }
            problems.extend(two_controllers(run));
        }
        Subject::MemberCluster(change) => problems.extend(out_of_service(change.latest(), world.now)),
        Subject::Approval(change) => {
            let request = change.latest();
            problems.extend(orphaned(request, &model));
            let unchanged =
                Subject::ApprovalStatus(Change::Update { old: request.clone(), new: request.clone() });
            findings.extend(graded(rules::judge(&unchanged, context)).map(|(_, finding)| finding));
            if request.metadata.is_deleting() {
                findings.clear();
            }
        }
        _ => {}
    }
    problems.extend(broken(kind, key, findings, settings));
    Some(problems)
}

/// Admission only warns of a fault that is already stored. Here it counts in full.
fn broken(kind: Kind, key: &Key, findings: Vec<Finding>, settings: &Settings) -> Vec<Problem> {
    let unexcused = findings.into_iter().map(|it| Finding { excused: it.rule.is(Trait::NotThereYet), ..it });
    let problem = |(severity, finding): (Severity, Finding)| {
        let topic = if finding.rule == Rule::RunConflict {
            Topic::Conflicts
        } else if kind == Kind::Approval {
            Topic::Approvals
        } else {
            Topic::Objects
        };
        let message = format!("{}: {}", finding.field, finding.message);
        let problem = Problem::error(topic, &title(kind, key), message, finding.rule.entry().remedy);
        Problem { rule: Some(finding.rule.id()), severity, ..problem }
    };
    graded(settings.verdict(unexcused)).map(problem).collect()
}

fn out_of_service(member: &MemberCluster, now: Timestamp) -> Option<Problem> {
    let key = member.metadata.key();
    let (message, fix) = match (member.maintenance(), member.silent_since(now)) {
        (Some(reason), _) => (
            format!(
                "it is in maintenance ({}). fleetgate's loops pass it over, and KubeFleet's do not",
                quoted(reason)
            ),
            format!(
                "When it is back: kubectl annotate {} {MAINTENANCE}-",
                key.kubectl_args(Kind::MemberCluster)
            ),
        ),
        (None, Some(last)) => (
            format!("it has sent no heartbeat since {last}, so a run would wait there"),
            Rule::ClusterSilent.entry().remedy.into(),
        ),
        (None, None) => return None,
    };
    Some(Problem::warning(Topic::Members, &title(Kind::MemberCluster, &key), message, &fix))
}

fn orphaned(request: &Approval, model: &PlacementModel) -> Option<Problem> {
    if !request.status.conditions.is_true(APPROVED) || request.metadata.is_deleting() {
        return None;
    }
    let fate = match model.runs.get(&request.spec.run) {
        None => "does not exist, and a new run of that name would pass this gate unasked",
        Some(run) if run.is_finished() && !request.is_accepted() => "has ended without accepting it",
        Some(_) => return None,
    };
    let key = request.metadata.key();
    let message = format!("the request is approved, but run {} {fate}", quoted(&request.spec.run));
    let fix = commands::delete(Kind::Approval, &key);
    Some(Problem::warning(Topic::Approvals, &title(Kind::Approval, &key), message, &fix))
}

/// A run that another controller wrote before fleetgate did was handed over, not fought over.
fn two_controllers(run: &Run) -> Option<Problem> {
    let (rival, theirs) = run.last_rival_write()?;
    let ours = run.last_own_write()?;
    if theirs < ours {
        return None;
    }
    let message = format!("fleetgate wrote this run's status at {ours}, and {} at {theirs}", quoted(rival));
    let fix = format!("{ONE_CONTROLLER} If the run was handed over on purpose, nothing.");
    Some(Problem::warning(Topic::Controllers, &title(Kind::Run, &run.metadata.key()), message, &fix))
}
