//! A placement's objects together with what they mean. Every decision starts here.
//!
//! | Question | Ask |
//! |---|---|
//! | Which run is later, and where would a rollback go? | [`PlacementModel::history`] |
//! | What does a cluster have? | [`PlacementModel::deployed`] |
//! | What do the policies ask, taken together? | [`PlacementModel::policy`] |
//! | What is this run's plan, is it a rollback, does it need a person? | [`PlacementModel::run`] |
//! | What would a new run be? | [`PlacementModel::propose`] |

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::objects::PlacementObjects;
use crate::api::RolloutPolicy;

/// Reads like its [`PlacementObjects`].
#[derive(Debug, Default)]
pub struct PlacementModel {
    objects: PlacementObjects,
    pub(super) derived: Derived,
}

/// Each is worked out on first use, because the review of one binding must not walk every binding or run.
#[derive(Debug, Default)]
pub(super) struct Derived {
    pub policies: OnceLock<Vec<Arc<RolloutPolicy>>>,
}

impl PlacementModel {
    /// For changing the objects. What was derived from them is forgotten.
    pub fn objects_mut(&mut self) -> &mut PlacementObjects {
        self.derived = Derived::default();
        &mut self.objects
    }
}

impl From<PlacementObjects> for PlacementModel {
    fn from(objects: PlacementObjects) -> Self {
        Self { objects, derived: Derived::default() }
    }
}

/// The objects are shared, so this is cheap.
impl Clone for PlacementModel {
    fn clone(&self) -> Self {
        self.objects.clone().into()
    }
}

impl Deref for PlacementModel {
    type Target = PlacementObjects;

    fn deref(&self) -> &PlacementObjects {
        &self.objects
    }
}
