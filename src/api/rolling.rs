//! The limits of a rolling update, from a placement's spec or from our annotation.

use serde_json::{Map, Value};

use super::{IntOrPercent, Placement, PlacementSpec, RollingUpdate, keys};
use crate::text::{did_you_mean, one_line, quoted};

const FIELDS: [&str; 3] = ["maxUnavailable", "maxSurge", "unavailablePeriodSeconds"];

impl Placement {
    pub fn is_rolled_by_annotation(&self) -> bool {
        self.spec.is_external() && self.metadata.annotation(keys::ROLLING_UPDATE).is_some()
    }

    /// Only runs move its clusters.
    pub fn is_staged(&self) -> bool {
        self.spec.is_external() && !self.is_rolled_by_annotation()
    }

    /// The error completes a sentence about the annotation.
    pub fn rolling_update(&self) -> Result<RollingUpdate, String> {
        let text = match self.metadata.annotation(keys::ROLLING_UPDATE) {
            Some(text) if self.spec.is_external() => text,
            _ => return Ok(self.spec.strategy.rolling_update.clone().unwrap_or_default()),
        };
        let fields: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
            format!("is no JSON object ({}). Write {{}} for the defaults", one_line(&error.to_string(), 200))
        })?;
        if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
            return Err(format!("has no field {}{}", quoted(unknown), did_you_mean(unknown, FIELDS)));
        }
        serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| format!("has a bad {}", one_line(&error.to_string(), 200)))
    }
}

impl PlacementSpec {
    /// `None` for `PickAll`.
    pub fn wanted_clusters(&self) -> Option<usize> {
        self.policy.as_ref()?.wanted_clusters()
    }
}

impl IntOrPercent {
    /// As a rolling limit: a percentage rounds up, and what is unreadable is 0.
    pub fn of(&self, total: usize) -> usize {
        match self {
            Self::Int(count) => usize::try_from(*count).unwrap_or(0),
            Self::Text(_) => total.saturating_mul(self.percent().unwrap_or(0).into()).div_ceil(100),
        }
    }
}
