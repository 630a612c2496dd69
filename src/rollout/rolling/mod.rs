//! One pass of a rolling update: the fleet and the time go in; writes and the next wake-up come out.

mod budget;
mod health;
mod stall;
mod survey;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

pub use budget::Limits;
pub use health::{FirstSeen, Health, health};
pub use stall::{Reason, Stall};

use super::policy::freeze;
use super::snapshot::retry;
use crate::api::binding::{Binding, BindingState, Overrides, ROLLOUT_STARTED};
use crate::api::condition::{Conditions, Stamp, Truth};
use crate::api::meta::Meta;
use crate::api::overrides::OverrideSnapshot;
use crate::api::placement::{ApplyStrategy, Placement, RollingUpdate};
use crate::api::snapshot::master_name;
use crate::fleet::Fleet;
use crate::text::quoted;
use budget::Need;
use survey::SurveyedBinding;

/// What every cluster should come to have.
pub struct Release {
    pub index: u64,
    pub overrides: Vec<OverrideSnapshot>,
}

#[derive(Debug)]
pub enum Write<'a> {
    SetApplyStrategy(&'a Meta, ApplyStrategy),
    /// Bind to this snapshot, then write [`started`].
    Bind(&'a Meta, String, Overrides, ApplyStrategy),
    /// Raise the binding's generation by rewording its scheduling decision.
    Reword(&'a Meta, String),
    SetConditions(&'a Meta, Conditions),
    Delete(&'a Meta),
}

#[derive(Debug, Default)]
pub struct Step<'a> {
    pub writes: Vec<Write<'a>>,
    pub wake: Option<Timestamp>,
    pub stall: Option<Stall>,
}

/// Without a release nothing is bound or updated, and the rest goes on.
pub fn step<'a>(
    placement: &Placement,
    fleet: &'a Fleet,
    release: Option<&Release>,
    first_seen: &FirstSeen,
    now: Timestamp,
) -> Step<'a> {
    let settings = match settings(placement, fleet) {
        Ok(settings) => settings,
        Err(stall) => return Step { stall: Some(stall), ..Step::default() },
    };
    // These writes make every report stale, so no budget can be worked out before they land.
    let strategy = placement.spec.apply_strategy();
    let writes: Vec<_> = out_of_sync(placement, fleet)
        .map(|binding| Write::SetApplyStrategy(&binding.metadata, strategy))
        .collect();
    if !writes.is_empty() {
        return Step { writes, ..Step::default() };
    }

    let period = SignedDuration::from_secs(settings.unavailable_period_seconds.max(0));
    let seats = survey::survey(fleet, release, |binding| health(binding, first_seen, period, now));
    let limits = limits(placement, &settings, fleet);
    let mut granted = budget::grant(limits, &Vec::from_iter(seats.iter().map(|seat| seat.slot)));
    let mut step = Step::default();
    let frozen = freeze::frozen(fleet, None, now).map(|frozen| {
        granted.fill(false);
        step.wake_at(frozen.review_at);
        frozen.to_string()
    });
    for (seat, &is_granted) in seats.iter().zip(&granted) {
        let (binding, meta) = (seat.binding, &seat.binding.metadata);
        if let Some(Health::Pending(Some(until))) = seat.slot.health {
            step.wake_at(until);
        }
        match (seat.slot.need, release) {
            (Need::Remove, _) if is_granted => step.writes.push(Write::Delete(meta)),
            (_, Some(release)) if is_granted => {
                let snapshot = master_name(&fleet.key.name, release.index);
                step.writes.push(Write::Bind(meta, snapshot, seat.overrides.clone(), strategy));
            }
            _ if !binding.is_selected() => {}
            _ => step.tend(seat, release, hold_message(seat, limits, frozen.as_deref()), now),
        }
    }
    let is_held = |seat: &SurveyedBinding| seat.slot.need != Need::Nothing || seat.obstacle.is_some();
    if !granted.contains(&true) && seats.iter().any(is_held) {
        step.stall = Some(
            frozen.map_or_else(|| stall::diagnose(limits, &seats), |frozen| Reason::Frozen.because(frozen)),
        );
    }
    step
}

impl<'a> Step<'a> {
    fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    /// Keeps a selected binding that does not move served: the work generator needs a fresh `RolloutStarted`.
    fn tend(
        &mut self,
        seat: &SurveyedBinding<'a>,
        release: Option<&Release>,
        held: Option<String>,
        now: Timestamp,
    ) {
        let (binding, meta) = (seat.binding, &seat.binding.metadata);
        let is_fresh = binding.status.conditions.fresh(ROLLOUT_STARTED, meta.generation).is_some();
        let retry =
            release.filter(|_| held.is_none()).and_then(|release| retry::after_miss(binding, release.index));
        let conditions = match (held, retry) {
            (Some(message), _) => marked(binding, Truth::False, "RolloutNotStartedYet", message, now),
            (None, Some((due, reason))) if due <= now => {
                return self.writes.push(Write::Reword(meta, reason));
            }
            (None, Some((due, _))) => return self.wake_at(due),
            _ if binding.spec.state != BindingState::Bound || (release.is_none() && is_fresh) => return,
            _ => started(binding, now),
        };
        if conditions != binding.status.conditions {
            self.writes.push(Write::SetConditions(meta, conditions));
        }
    }
}

/// It has no count that changes as the rollout goes on, or every step would rewrite every held binding.
fn hold_message(seat: &SurveyedBinding, limits: Limits, frozen: Option<&str>) -> Option<String> {
    let cause = match seat.slot.need {
        Need::Bind | Need::Update if frozen.is_some() => frozen?.to_owned(),
        Need::Bind => format!("maxSurge allows the workload on at most {} clusters", limits.ceiling()),
        Need::Update => {
            format!("maxUnavailable requires {} of {} clusters to stay ready", limits.floor(), limits.target)
        }
        Need::Nothing | Need::Remove => seat.obstacle?.to_owned(),
    };
    Some(format!("Held back: {cause}"))
}

pub fn started(binding: &Binding, now: Timestamp) -> Conditions {
    let message = format!("Rolling out {}", binding.spec.resource_snapshot_name);
    marked(binding, Truth::True, "RolloutStarted", message, now)
}

fn marked(binding: &Binding, status: Truth, reason: &str, message: String, now: Timestamp) -> Conditions {
    let (mut conditions, generation) = (binding.status.conditions.clone(), binding.metadata.generation);
    // A new generation starts anew, and its time to come up counts from now.
    if conditions.fresh(ROLLOUT_STARTED, generation).is_none() {
        conditions.remove(ROLLOUT_STARTED);
    }
    conditions.set(Stamp { generation, now }.condition(ROLLOUT_STARTED, status, reason, message));
    conditions
}

/// The bindings that the placement's apply strategy has yet to reach.
pub fn out_of_sync<'a>(placement: &Placement, fleet: &'a Fleet) -> impl Iterator<Item = &'a Binding> {
    let wanted = Some(placement.spec.apply_strategy());
    fleet
        .bindings
        .iter()
        .filter(move |binding| !binding.metadata.is_deleting() && binding.spec.apply_strategy != wanted)
}

fn settings(placement: &Placement, fleet: &Fleet) -> Result<RollingUpdate, Stall> {
    if let Some(run) = fleet.active_runs().next().filter(|_| placement.spec.is_external()) {
        let name = quoted(&run.metadata.name);
        return Err(
            Reason::RunActive.because(format!("run {name} is active on this placement. Stop or delete it"))
        );
    }
    placement.rolling_update().map_err(|fault| {
        Reason::InvalidLimits.because(format!("annotation {} {fault}", crate::api::keys::ROLLING_UPDATE))
    })
}

pub fn limits(placement: &Placement, settings: &RollingUpdate, fleet: &Fleet) -> Limits {
    let scheduled = || fleet.bindings.iter().filter(|binding| !binding.is_unscheduled()).count();
    let target = placement.spec.wanted_clusters().unwrap_or_else(scheduled);
    Limits { target, unavailable: settings.max_unavailable.of(target), surge: settings.max_surge.of(target) }
}
