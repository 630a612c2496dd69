//! Reads a stored policy whatever it holds, and notes everything that would make a safeguard vanish.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::monitoring::Check;
use super::spec::{FaultKind, Freeze, PlacementPattern, PolicyFault, RolloutPolicySpec};
use crate::api::decoding::{Fault, decode_part};
use crate::api::window::{Moment, weekday};
use crate::api::zone::time_zone;
use crate::api::{Key, query};
use crate::text::quoted;

/// Bounds memory on a policy with a million faults.
const MAX_FAULTS: usize = 200;
const MAX_CHECK_TIME: Duration = Duration::from_hours(24);

pub(super) fn spec<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RolloutPolicySpec, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    let mut spec = decode_part(raw.get(), "spec").unwrap_or_else(|fault| RolloutPolicySpec {
        placements: readable_patterns(raw.get()),
        faults: vec![PolicyFault { kind: FaultKind::Undecodable, fault }],
        ..RolloutPolicySpec::default()
    });
    let mut faults = Faults(std::mem::take(&mut spec.faults));
    for (at, pattern) in spec.placements.iter_mut().enumerate() {
        faults.widen_where_faulty(pattern, &format!("spec.placements[{at}]"));
    }
    for (at, mut pattern) in std::mem::take(&mut spec.except_placements).into_iter().enumerate() {
        if !faults.widen_where_faulty(&mut pattern, &format!("spec.exceptPlacements[{at}]")) {
            spec.except_placements.push(pattern);
        }
    }
    faults.in_safeguards(&spec);
    Ok(RolloutPolicySpec { faults: faults.0, ..spec })
}

/// What cannot be read becomes the pattern that matches everything.
fn readable_patterns(spec: &str) -> Vec<PlacementPattern> {
    let spec: Value = serde_json::from_str(spec).unwrap_or_default();
    let Some(patterns) = spec["placements"].as_array() else { return vec![PlacementPattern::default()] };
    patterns.iter().map(|pattern| PlacementPattern::deserialize(pattern).unwrap_or_default()).collect()
}

struct Faults(Vec<PolicyFault>);

impl Faults {
    fn add(&mut self, kind: FaultKind, field: &str, message: String) {
        if self.0.len() < MAX_FAULTS {
            self.0.push(PolicyFault { kind, fault: Fault { field: field.into(), message } });
        }
    }

    /// Returns whether it had to.
    fn widen_where_faulty(
        &mut self,
        PlacementPattern { name, namespace }: &mut PlacementPattern,
        field: &str,
    ) -> bool {
        let name = name.take_if(|name| self.in_pattern(name, "-.", &format!("{field}.name")));
        let field = format!("{field}.namespace");
        let namespace = namespace.take_if(|it| !it.is_empty() && self.in_pattern(it, "-", &field));
        name.or(namespace).is_some()
    }

    /// Returns whether the pattern has a fault.
    fn in_pattern(&mut self, pattern: &str, punctuation: &str, field: &str) -> bool {
        let fits =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '*' || punctuation.contains(c);
        let is_faulty =
            pattern.is_empty() || pattern.len() > 253 || !pattern.chars().all(fits) || pattern.contains(".*");
        if is_faulty {
            let message = format!(
                "{} would not match what you mean. Write a name, in which * stands for any text; \
                 it is no regular expression",
                quoted(pattern)
            );
            self.add(FaultKind::Malformed, field, message);
        }
        is_faulty
    }

    fn in_safeguards(&mut self, spec: &RolloutPolicySpec) {
        for (at, rule) in spec.approvals.iter().enumerate() {
            let field = format!("spec.approvals[{at}]");
            if let Some(stage) = &rule.stage {
                self.in_pattern(stage, "", &format!("{field}.stage"));
            } else if rule.required_before.is_none() {
                let message =
                    "give either stage, to say who approves there, or requiredBefore, to require an approval";
                self.add(FaultKind::Malformed, &field, message.into());
            }
            if rule.count == Some(0) {
                self.add(
                    FaultKind::Malformed,
                    &format!("{field}.count"),
                    "a gate takes at least 1 person".into(),
                );
            }
            for fault in rule.required_before.iter().flat_map(|selector| selector.faults()) {
                self.add(FaultKind::Selector, &format!("{field}.requiredBefore"), fault);
            }
        }
        for (at, check) in spec.checks.iter().enumerate() {
            self.in_check(check, &format!("spec.checks[{at}]"));
        }
        if let Some(retention) = &spec.retention {
            for (field, age) in [("superseded", &retention.superseded), ("succeeded", &retention.succeeded)] {
                if let Some(age) = age.as_ref().filter(|age| age.parse().is_none()) {
                    let message = format!(
                        "{} is no length of time. Write days or hours, such as 400d or 24h",
                        quoted(&age.0)
                    );
                    self.add(FaultKind::Malformed, &format!("spec.retention.{field}"), message);
                }
            }
        }
        if let Some(freeze) = &spec.freeze {
            self.in_freeze(freeze);
        }
        if let Some(deadline) = spec.health.as_ref().and_then(|health| health.cluster_deadline.as_ref())
            && let Err(error) = deadline.parse()
        {
            let message = format!("{} {error}", quoted(&deadline.0));
            self.add(FaultKind::Malformed, "spec.health.clusterDeadline", message);
        }
    }

    fn in_check(&mut self, check: &Check, field: &str) {
        for fault in check.required_before.faults() {
            self.add(FaultKind::Selector, &format!("{field}.requiredBefore"), fault);
        }
        let mut malformed =
            |name: &str, message| self.add(FaultKind::Malformed, &format!("{field}.{name}"), message);
        if let Err(fault) = query::fill(&check.query, &Key::parse("namespace/name")) {
            malformed("query", fault);
        }
        match (check.min, check.max) {
            (None, None) => malformed("max", "give min, max or both, or every value would pass".into()),
            (Some(min), Some(max)) if min > max => malformed("min", format!("{min} is above max, {max}")),
            _ => {}
        }
        let times =
            [("warmUp", &check.warm_up), ("for", &check.pass_after), ("failAfter", &check.fail_after)];
        for (name, time) in times {
            let Some(time) = time else { continue };
            match time.parse() {
                Err(error) => malformed(name, format!("{} {error}", quoted(&time.0))),
                Ok(length) if length > MAX_CHECK_TIME => {
                    malformed(name, format!("{} is longer than the limit of 24h", quoted(&time.0)))
                }
                Ok(_) => {}
            }
        }
    }

    fn in_freeze(&mut self, freeze: &Freeze) {
        if let Err(fault) = time_zone(&freeze.time_zone) {
            self.add(FaultKind::Malformed, "spec.freeze.timeZone", fault);
        }
        for fault in freeze.clusters.iter().flat_map(|selector| selector.faults()) {
            self.add(FaultKind::Selector, "spec.freeze.clusters", fault);
        }
        for (at, window) in freeze.windows.iter().enumerate() {
            let field = format!("spec.freeze.windows[{at}]");
            let mut is_readable = true;
            for fault in window.days.iter().flatten().filter_map(|day| weekday(day).err()) {
                self.add(FaultKind::Malformed, &format!("{field}.days"), fault);
                is_readable = false;
            }
            for (end, text) in [("from", &window.from), ("until", &window.until)] {
                if let Err(fault) = Moment::parse(text) {
                    self.add(FaultKind::Malformed, &format!("{field}.{end}"), fault);
                    is_readable = false;
                }
            }
            // Whether the ends fit together depends on neither the zone nor the time.
            if is_readable && let Err(fault) = window.spans(&TimeZone::UTC, Timestamp::UNIX_EPOCH) {
                self.add(FaultKind::Malformed, &field, format!("window {} {fault}", quoted(&window.name)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::RolloutPolicy;

    #[test]
    fn no_type_of_a_policy_ignores_a_field() {
        let schema = schemars::schema_for!(RolloutPolicySpec).to_value();
        let types = schema["$defs"].as_object().unwrap().iter().map(|(name, schema)| (name.as_str(), schema));
        let mut lenient = Vec::new();
        for (name, schema) in types.chain([("RolloutPolicySpec", &schema)]) {
            if schema["properties"].is_object() && schema["additionalProperties"] != false {
                lenient.push(name);
            }
        }
        // These two are Kubernetes' own, and no version of fleetgate adds to them.
        assert_eq!(lenient, ["LabelSelector", "Requirement"]);
    }

    #[test]
    fn a_policy_that_is_not_understood_binds_whatever_its_readable_patterns_leave_open() {
        let placements = ["web", "shop/web", "shop/db", "bank/db"];
        let shop = json!([{"namespace": "shop"}]);
        for (spec, field, bound) in [
            (json!({"placements": shop, "quotas": []}), "spec.quotas", &placements[1..3]),
            (json!({"placements": shop, "fleetChanges": "Pause"}), "spec.fleetChanges", &placements[1..3]),
            (
                json!({"placements": [{"name": "d.*", "namespace": "shop"}]}),
                "spec.placements[0].name",
                &placements[1..3],
            ),
            (
                json!({"placements": [{"name": "db", "namespace": "Shop"}]}),
                "spec.placements[0].namespace",
                &placements[2..],
            ),
            (
                json!({"placements": [{"name": "db", "team": "a"}]}),
                "spec.placements[0].team",
                &placements[..],
            ),
            (
                json!({"placements": [{}], "exceptPlacements": [{"name": "web"}, {"name": "d.*"}]}),
                "spec.exceptPlacements[1].name",
                &placements[2..],
            ),
            (json!({"placements": "db"}), "spec.placements", &placements[..]),
            (json!([]), "spec", &placements[..]),
        ] {
            let RolloutPolicy { spec, .. } = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(spec.faults.iter().map(|it| &it.fault.field).collect::<Vec<_>>(), [field]);
            let binds = placements.into_iter().filter(|placement| spec.binds(&Key::parse(placement)));
            assert_eq!(binds.into_iter().collect::<Vec<_>>(), bound, "{field}");
        }
    }
}
