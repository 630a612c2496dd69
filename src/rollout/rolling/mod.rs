//! One pass of a rolling update: the model and the time go in; writes and the next wake-up come out.

mod budget;
mod health;
mod stall;
mod survey;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

pub use budget::Limits;
pub use health::{FirstSeen, Health, health};
pub use stall::{Stall, StallReason, diagnose};
pub use survey::{BindingFacts, SurveyedBinding, survey};

use super::gates::wait::PolicyWait;
use super::step::{BoundContent, Mover, Step, Write};
use crate::api::{
    Binding, BindingState, Conditions, Placement, ROLLOUT_STARTED, RollingUpdate, Stamp, Truth, master_name,
};
use crate::model::PlacementModel;
use crate::release::overrides::Release;
use crate::release::snapshot::retry;
use crate::text::{one_line, quoted};
use budget::Move;

pub fn step(
    placement: &Placement,
    model: &PlacementModel,
    release: Option<&Release>,
    first_seen: &FirstSeen,
    now: Timestamp,
) -> Step {
    let settings = match settings(placement, model) {
        Ok(settings) => settings,
        Err(stall) => return Step { stall: Some(stall), ..Step::default() },
    };
    let strategy = placement.spec.apply_strategy();
    let period = SignedDuration::from_secs(settings.unavailable_period_seconds.max(0));
    let snapshot = release.map(|release| master_name(&model.key.name, release.index));
    let member = |binding: &Binding| model.member(&binding.spec.target_cluster);
    let overrides = |binding: &Binding| {
        let both = release.zip(member(binding));
        both.map(|(release, member)| release.overrides_for(&member.metadata.labels)).unwrap_or_default()
    };
    let surveyed = survey(placement, model, now, |binding| BindingFacts {
        is_member: member(binding).is_some(),
        is_behind: snapshot.as_ref().is_some_and(|snapshot| {
            binding.spec.resource_snapshot_name != *snapshot || *binding.spec.overrides != overrides(binding)
        }),
        health: health(binding, first_seen, period, now),
    });
    let halt = PolicyWait::of_all_clusters(model, None, now);
    // These writes make every report stale, so no budget can be worked out before they land.
    let is_due = |entry: &&SurveyedBinding| {
        entry.lacks_apply_strategy && entry.protector().is_none() && !entry.is_frozen()
    };
    let sync = |entry: &SurveyedBinding| Write::SetApplyStrategy(entry.binding.metadata.clone(), strategy);
    let writes: Vec<_> = surveyed.iter().filter(is_due).map(sync).collect();
    if halt.is_none() && !writes.is_empty() {
        return Step { writes, ..Step::default() };
    }

    let limits = limits(placement, &settings, model);
    let thaw = stall::freeze_of_some(&surveyed, model, now).map(|frozen| frozen.review_at);
    let wake = halt.as_ref().and_then(PolicyWait::review_at).or(thaw);
    let mut step = Step { stall: diagnose(limits, &surveyed, model, now), wake, ..Step::default() };
    let mut granted = budget::grant(limits, &surveyed.iter().map(|entry| entry.slot).collect::<Vec<_>>());
    if halt.is_some() {
        granted.fill(false);
    }
    let halt = halt.map(|halt| halt.to_string());
    for (entry, is_granted) in surveyed.iter().zip(granted) {
        let binding = entry.binding;
        let meta = &entry.binding.metadata;
        if let Some(Health::Pending(Some(until))) = entry.slot.health {
            step.wake_at(until);
        }
        match (entry.slot.need, &snapshot) {
            (Move::Remove, _) if is_granted => step.writes.push(Write::DeleteBinding(meta.clone())),
            (_, Some(snapshot)) if is_granted => {
                let content = BoundContent {
                    snapshot: snapshot.clone(),
                    overrides: overrides(binding),
                    apply_strategy: Some(strategy),
                };
                step.writes.push(Write::Bind(meta.clone(), content, Mover::rolling_update(snapshot)));
            }
            _ if !binding.is_selected() => {}
            _ => step.keep_served(entry, release, held_back_message(entry, limits, halt.as_deref()), now),
        }
    }
    step
}

impl Step {
    /// Keeps a selected binding that does not move served: the work generator needs a fresh `RolloutStarted`.
    fn keep_served(
        &mut self,
        entry: &SurveyedBinding,
        release: Option<&Release>,
        held: Option<String>,
        now: Timestamp,
    ) {
        let binding = entry.binding;
        let meta = &entry.binding.metadata;
        let is_fresh = binding.status.conditions.fresh(ROLLOUT_STARTED, meta.generation).is_some();
        let retry = release.and_then(|release| retry::after_miss(binding, release.index));
        let conditions = match (held, retry) {
            (Some(message), _) => marked(binding, Truth::False, "RolloutNotStartedYet", message, now),
            (None, Some((due, reason))) if due <= now => {
                return self.writes.push(Write::Reword(meta.clone(), reason, None));
            }
            (None, Some((due, _))) => return self.wake_at(due),
            _ if binding.spec.state != BindingState::Bound || (release.is_none() && is_fresh) => return,
            _ => {
                let mover = Mover::rolling_update(&binding.spec.resource_snapshot_name);
                marked(binding, Truth::True, "RolloutStarted", mover.message().into(), now)
            }
        };
        if conditions != binding.status.conditions {
            self.writes.push(Write::SetBindingConditions(meta.clone(), conditions));
        }
    }
}

/// It has no count that changes as the rollout goes on, or every step would rewrite every held binding.
fn held_back_message(entry: &SurveyedBinding, limits: Limits, halt: Option<&str>) -> Option<String> {
    let cause = match entry.slot.need {
        _ if entry.is_passed_over => "the cluster is in maintenance".into(),
        Move::Bind | Move::Update if halt.is_some() => halt?.to_owned(),
        Move::Bind => format!("maxSurge allows the workload on at most {} clusters", limits.ceiling()),
        Move::Update => {
            format!("maxUnavailable requires {} of {} clusters to stay ready", limits.floor(), limits.target)
        }
        Move::Nothing | Move::Remove => entry.hindrance?.to_string(),
    };
    Some(format!("Held back: {cause}"))
}

fn marked(binding: &Binding, status: Truth, reason: &str, message: String, now: Timestamp) -> Conditions {
    let mut conditions = binding.status.conditions.clone();
    let generation = binding.metadata.generation;
    // A new generation starts anew, and its time to come up counts from now.
    if conditions.fresh(ROLLOUT_STARTED, generation).is_none() {
        conditions.remove(ROLLOUT_STARTED);
    }
    conditions.set(Stamp { generation, now }.condition(ROLLOUT_STARTED, status, reason, message));
    conditions
}

/// Ours, on one of a placement's bindings, since only the leader can tell that no release can be made.
const NO_RELEASE: &str = "fleetgate.dev/NoRelease";

pub fn stored_fault(model: &PlacementModel) -> Option<Stall> {
    let condition = model.bindings.iter().find_map(|binding| binding.status.conditions.get(NO_RELEASE))?;
    Some(StallReason::NoSnapshot.because(condition.message.to_string()))
}

/// The write that makes [`stored_fault`] say this, or nothing.
pub fn store_fault(model: &PlacementModel, fault: Option<&str>, now: Timestamp) -> Option<Write> {
    let marked = model.bindings.iter().find(|binding| binding.status.conditions.get(NO_RELEASE).is_some());
    let Binding { metadata, status, .. } =
        marked.or_else(|| model.bindings.iter().find(|it| it.is_selected()))?;
    let mut conditions = status.conditions.clone();
    match fault {
        Some(fault) => {
            let stamp = Stamp { generation: metadata.generation, now };
            conditions.set(stamp.condition(NO_RELEASE, Truth::True, "NoSnapshot", one_line(fault, 1000)));
        }
        None => conditions.remove(NO_RELEASE),
    }
    (conditions != status.conditions).then_some(Write::SetBindingConditions(metadata.clone(), conditions))
}

/// The bindings that the placement's apply strategy has yet to reach.
pub fn out_of_sync<'a>(
    placement: &Placement,
    model: &'a PlacementModel,
) -> impl Iterator<Item = &'a Binding> {
    let wanted = Some(placement.spec.apply_strategy());
    let kept = model.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    kept.filter(move |it| {
        it.spec.apply_strategy != wanted && model.maintenance(&it.spec.target_cluster).is_none()
    })
}

pub fn settings(placement: &Placement, model: &PlacementModel) -> Result<RollingUpdate, Stall> {
    if placement.spec.is_external()
        && let Some(run) = model.active_runs().next()
    {
        let name = quoted(&run.metadata.name);
        return Err(StallReason::RunActive
            .because(format!("run {name} is active on this placement. Stop or delete it")));
    }
    placement.rolling_update().map_err(|fault| {
        StallReason::InvalidLimits.because(format!("annotation {} {fault}", crate::api::keys::ROLLING_UPDATE))
    })
}

pub fn limits(placement: &Placement, settings: &RollingUpdate, model: &PlacementModel) -> Limits {
    let scheduled = || model.bindings.iter().filter(|binding| !binding.is_unscheduled()).count();
    let target = placement.spec.wanted_clusters().unwrap_or_else(scheduled);
    let resting =
        |it: &&Binding| !it.is_unscheduled() && model.maintenance(&it.spec.target_cluster).is_some();
    let target = target.saturating_sub(model.bindings.iter().filter(resting).count());
    Limits { target, unavailable: settings.max_unavailable.of(target), surge: settings.max_surge.of(target) }
}
