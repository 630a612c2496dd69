//! Which bindings `maxUnavailable` and `maxSurge` let move.

use super::health::Health;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many clusters the placement wants.
    pub target: usize,
    pub unavailable: usize,
    pub surge: usize,
}

impl Limits {
    /// How many clusters must stay ready.
    pub fn floor(self) -> usize {
        self.target.saturating_sub(self.unavailable)
    }

    /// How many clusters may hold the workload.
    pub fn ceiling(self) -> usize {
        self.target.saturating_add(self.surge)
    }
}

/// What a binding asks of the rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Nothing,
    Bind,
    Update,
    Remove,
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub need: Move,
    /// `None` where there is no workload: the binding was never bound, or its cluster has left. A cluster in
    /// maintenance is taken to have none.
    pub health: Option<Health>,
    pub is_deleting: bool,
}

impl Slot {
    pub fn is_ready(&self) -> bool {
        self.health.is_some_and(Health::is_ready) && !self.is_deleting
    }

    pub fn occupies_surge(&self) -> bool {
        self.health.is_some_and(Health::occupies_surge)
    }
}

/// For each slot, whether its need is met now. Earlier slots go first, and removals before updates.
pub fn grant(limits: Limits, slots: &[Slot]) -> Vec<bool> {
    let mut down = slots.iter().filter(|slot| slot.is_ready()).count().saturating_sub(limits.floor());
    let mut up = limits.ceiling().saturating_sub(slots.iter().filter(|slot| slot.occupies_surge()).count());
    let mut granted = vec![false; slots.len()];
    for need in [Move::Remove, Move::Update, Move::Bind] {
        for (slot, granted) in slots.iter().zip(&mut granted).filter(|(slot, _)| slot.need == need) {
            let serves_nobody = matches!(slot.health, None | Some(Health::Failed));
            *granted = match need {
                Move::Remove => serves_nobody || limits.target == 0 || spend(&mut down),
                Move::Update => serves_nobody || spend(&mut down),
                Move::Bind => spend(&mut up),
                Move::Nothing => false,
            };
            // An updated binding is pending again, and takes back the surge slot that it had given up.
            if *granted && need == Move::Update && !slot.occupies_surge() {
                spend(&mut up);
            }
        }
    }
    granted
}

fn spend(budget: &mut usize) -> bool {
    budget.checked_sub(1).map(|left| *budget = left).is_some()
}
