//! An object as the write that the webhook would be asked about.

use serde_json::Value;
use serde_json::value::to_raw_value;

use super::world::World;
use crate::api::{FleetObject, Kind, Run};
use crate::content::ContentCache;
use crate::rules::mutate::{self, Part};
use crate::rules::{Change, Finding, Level, Rule, Settings, Subject, decode};

/// Mutates `new` in place, and returns what validation would get, with the warning of mutation if any.
/// `Ok(None)` for a kind without rules.
pub fn mutated(
    kind: Kind,
    old: Option<&Value>,
    new: &mut Value,
    world: &World,
    settings: &Settings,
) -> Result<Option<(Subject, Option<Finding>)>, Finding> {
    let Some(sent) = subject(kind, old, new)? else { return Ok(None) };
    let model = world.model_of(&sent);
    let content = ContentCache::default();
    // A check has the content, so it need not leave a start to the leader.
    let mut settings = settings.clone();
    settings.levels.insert(Rule::RunUnjudged, Level::Off);
    let context = world.context(&settings, &model, &content);
    let patch = Part::of(&sent)
        .and_then(|part| to_raw_value(&new[part.key()]).ok())
        .map(|raw| mutate::patch(&sent, &raw, None, context));
    let warning = mutate::warning(&sent, context);
    let is_patched = patch.is_some_and(|patch| !patch.is_empty() && json_patch::patch(new, &patch).is_ok());
    let subject = if is_patched { subject(kind, old, new)? } else { Some(sent) };
    Ok(subject.map(|subject| (subject, warning)))
}

pub fn subject(kind: Kind, old: Option<&Value>, new: &Value) -> Result<Option<Subject>, Finding> {
    Ok(Some(match kind {
        Kind::Placement => Subject::Placement(change(old, new)?),
        Kind::Strategy => Subject::Strategy(change(old, new)?),
        Kind::Run => Subject::Run(change(old, new)?),
        Kind::Approval => Subject::Approval(change(old, new)?),
        Kind::Binding => Subject::Binding(change(old, new)?),
        Kind::MemberCluster => Subject::MemberCluster(change(old, new)?),
        Kind::Eviction => Subject::Eviction(change(old, new)?),
        Kind::Budget => Subject::Budget(change(old, new)?),
        Kind::Override => Subject::Override(change(old, new)?),
        Kind::Envelope => Subject::Envelope(change(old, new)?),
        Kind::RolloutPolicy => Subject::RolloutPolicy(change(old, new)?),
        Kind::PolicySnapshot | Kind::ResourceSnapshot | Kind::OverrideSnapshot => return Ok(None),
    }))
}

/// The repair of an object that was stored unreadable is judged as a new one.
fn change<T: FleetObject>(old: Option<&Value>, new: &Value) -> Result<Change<T>, Finding> {
    let new = decode::value(new)?;
    Ok(match old.and_then(|old| decode::value(old).ok()) {
        Some(old) => Change::Update { old, new },
        None => Change::Create(new),
    })
}

/// The old object to use for judging a stored one as it stands.
/// For an active run it is a stopped one, so that the rules on starting apply.
pub fn before_standing(kind: Kind, stored: &Value) -> Value {
    let mut old = stored.clone();
    if kind == Kind::Run
        && decode::value(stored).is_ok_and(|run: Run| run.is_active() && run.hold().is_none())
    {
        json_patch::merge(&mut old, &serde_json::json!({"spec": {"state": "Stop"}}));
    }
    old
}
