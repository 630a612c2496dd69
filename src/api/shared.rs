//! Values that many objects have in common, kept once.
//!
//! A hub's bindings differ in little but their names and times. Sharing the rest lets 100,000 fit in memory.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub use arcstr::ArcStr as Text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Reads like a `T`, and is copied when it is changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Shared<T>(Arc<T>);

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

pub trait Counted: Clone + Eq + Hash {
    fn has_other_owners(&self) -> bool;
}

impl Counted for Text {
    fn has_other_owners(&self) -> bool {
        Self::strong_count(self).is_some_and(|owners| owners > 1)
    }
}

impl<T: Clone + Eq + Hash> Counted for Shared<T> {
    fn has_other_owners(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// One copy of each value in use. Those that nothing uses any more go whenever the pool has doubled.
#[derive(Default)]
pub struct Pool<T> {
    values: HashSet<T>,
    sweep_at: usize,
}

const SMALLEST_SWEEP: usize = 256;

impl<T: Counted> Pool<T> {
    pub fn share(&mut self, value: &mut T) {
        if let Some(known) = self.values.get(value) {
            return value.clone_from(known);
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(T::has_other_owners);
            self.sweep_at = SMALLEST_SWEEP.max(2 * self.values.len());
        }
        self.values.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_and_unused_ones_go() {
        let mut pool = Pool::default();
        let mut kept = Text::from("kept");
        pool.share(&mut kept);
        for number in 0..10_000 {
            pool.share(&mut Text::from(number.to_string()));
        }
        let mut again = Text::from("kept");
        pool.share(&mut again);
        assert!(Text::ptr_eq(&kept, &again) && pool.values.len() <= SMALLEST_SWEEP);
    }

    #[test]
    fn a_change_does_not_show_through_another_owner() {
        let original = Shared::from(vec![1]);
        let mut copy = original.clone();
        copy.push(2);
        assert_eq!((&original[..], &copy[..]), (&[1][..], &[1, 2][..]));
    }
}
