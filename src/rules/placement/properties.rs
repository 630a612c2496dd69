//! Cluster properties in a scheduling policy.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::api::names::{self, SEGMENT_SYNTAX};
use crate::api::quantity::Quantity;
use crate::api::{PropertyRequirement, PropertySelector};
use crate::rules::Rule;
use crate::rules::finding::Findings;
use crate::text::{listed, quoted};

pub const RESOURCE_PREFIX: &str = "resources.kubernetes-fleet.io/";

pub fn check_name(name: &str, field: String, out: &mut Findings) {
    if let Some(remedy) = name_fault(name) {
        out.add(Rule::PropertyName, field, format!("{} is no usable property name. {remedy}", quoted(name)));
    }
}

fn name_fault(name: &str) -> Option<String> {
    let Some(rest) = name.strip_prefix(RESOURCE_PREFIX) else {
        let path = match name.split_once('/') {
            Some((domain, path)) if names::is_dns_subdomain(domain) => path,
            _ => name,
        };
        let is_valid = path.split('/').all(names::is_segment);
        return (!is_valid).then(|| format!("Each part between slashes has {SEGMENT_SYNTAX}"));
    };
    match rest.split_once('-') {
        Some(("total" | "allocatable" | "available", resource)) if names::is_qualified_name(name) => resource
            .contains('-')
            .then(|| "The scheduler cannot read a resource name with a dash in it".into()),
        _ => Some(format!(
            "After {RESOURCE_PREFIX} write total-, allocatable- or available- and a resource, \
             such as available-cpu"
        )),
    }
}

pub fn check_selector(selector: &PropertySelector, field: &str, out: &mut Findings) {
    let mut properties: BTreeMap<&str, PossibleValues> = BTreeMap::new();
    for (at, requirement) in selector.match_expressions.iter().enumerate() {
        let field = format!("{field}[{at}]");
        check_name(&requirement.name, format!("{field}.name"), out);
        let operator = serde_json::from_value::<Operator>(requirement.operator.as_str().into());
        if operator.is_err() {
            let written = quoted(&requirement.operator);
            let message = format!("{written} is no property operator. Use Gt, Ge, Lt, Le, Eq or Ne");
            out.add(Rule::PropertyExpression, format!("{field}.operator"), message);
        }
        match (operator, quantity(requirement)) {
            (_, Err(fault)) => out.add(Rule::PropertyExpression, format!("{field}.values"), fault),
            (Ok(operator), Ok(Quantity::Nanos(value))) => {
                properties.entry(&requirement.name).or_insert(ANY_VALUE).narrow(operator, value);
            }
            _ => {}
        }
    }
    for (name, _) in properties.iter().filter(|(_, possible)| possible.is_empty()) {
        let on_property = selector.match_expressions.iter().filter(|requirement| requirement.name == *name);
        let demands = listed(on_property.map(|r| quoted(&format!("{} {}", r.operator, r.values.join(" ")))));
        let message = format!(
            "no value of {} meets all of {demands}, so the term matches no cluster. \
             Put alternatives in separate terms",
            quoted(name)
        );
        out.add(Rule::PropertyContradiction, field, message);
    }
}

#[derive(Deserialize)]
enum Operator {
    Gt,
    Ge,
    Lt,
    Le,
    Eq,
    Ne,
}

fn quantity(PropertyRequirement { name, values, .. }: &PropertyRequirement) -> Result<Quantity, String> {
    let [value] = &values[..] else {
        return Err(format!("{} is compared with {} values. Give exactly one", quoted(name), values.len()));
    };
    Quantity::parse(value).ok_or_else(|| {
        format!("{} is no Kubernetes quantity. Write a number such as 3, 500m or 8Gi", quoted(value))
    })
}

/// The values that a property may still have, in billionths. Both ends are included.
struct PossibleValues {
    low: i128,
    high: i128,
    excluded: Vec<i128>,
}

const ANY_VALUE: PossibleValues = PossibleValues { low: i128::MIN, high: i128::MAX, excluded: Vec::new() };

impl PossibleValues {
    fn narrow(&mut self, operator: Operator, value: i128) {
        let (low, high) = match operator {
            Operator::Gt => (value.saturating_add(1), i128::MAX),
            Operator::Ge => (value, i128::MAX),
            Operator::Lt => (i128::MIN, value.saturating_sub(1)),
            Operator::Le => (i128::MIN, value),
            Operator::Eq => (value, value),
            Operator::Ne => return self.excluded.push(value),
        };
        self.low = self.low.max(low);
        self.high = self.high.min(high);
    }

    fn is_empty(&self) -> bool {
        self.low > self.high || (self.low == self.high && self.excluded.contains(&self.low))
    }
}
