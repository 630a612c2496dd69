//! Cluster properties in a scheduling policy.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::api::names::{self, SEGMENT_SYNTAX};
use crate::api::quantity::Quantity;
use crate::api::scheduling::{PropertyRequirement, PropertySelector};
use crate::rules::Rule;
use crate::rules::finding::Findings;
use crate::text::{listed, quoted};

const RESOURCE_PREFIX: &str = "resources.kubernetes-fleet.io/";

pub fn check_name(name: &str, field: String, out: &mut Findings) {
    let remedy = match name.strip_prefix(RESOURCE_PREFIX).map(|rest| rest.split_once('-')) {
        Some(Some(("total" | "allocatable" | "available", resource))) if names::is_qualified_name(name) => {
            if !resource.contains('-') {
                return;
            }
            "The scheduler cannot read a resource name with a dash in it".to_owned()
        }
        Some(_) => format!(
            "After {RESOURCE_PREFIX} write total-, allocatable- or available- and a resource, such as available-cpu"
        ),
        None => {
            let path = name
                .split_once('/')
                .filter(|(domain, _)| names::is_dns_subdomain(domain))
                .map_or(name, |(_, path)| path);
            if path.split('/').all(names::is_segment) {
                return;
            }
            format!("Each part between slashes has {SEGMENT_SYNTAX}")
        }
    };
    out.add(Rule::PropertyName, field, format!("{} is no usable property name. {remedy}", quoted(name)));
}

pub fn check_selector(selector: &PropertySelector, field: &str, out: &mut Findings) {
    let mut properties: BTreeMap<&str, Possible> = BTreeMap::new();
    for (at, requirement) in selector.match_expressions.iter().enumerate() {
        let field = format!("{field}[{at}]");
        check_name(&requirement.name, format!("{field}.name"), out);
        if let (Some(operator), Some(Quantity::Nanos(value))) =
            (operator(requirement, &field, out), quantity(requirement, &field, out))
        {
            properties.entry(&requirement.name).or_default().narrow(operator, value);
        }
    }
    for (name, _) in properties.iter().filter(|(_, possible)| possible.is_empty()) {
        let on_property = selector.match_expressions.iter().filter(|requirement| requirement.name == *name);
        let demands = listed(on_property.map(|r| quoted(&format!("{} {}", r.operator, r.values.join(" ")))));
        let message = format!(
            "no value of {} meets all of {demands}, so the term matches no cluster. Put alternatives in separate terms",
            quoted(name)
        );
        out.add(Rule::PropertyContradiction, field, message);
    }
}

#[derive(Clone, Copy)]
enum Operator {
    Gt,
    Ge,
    Lt,
    Le,
    Eq,
    Ne,
}

fn operator(requirement: &PropertyRequirement, field: &str, out: &mut Findings) -> Option<Operator> {
    Some(match requirement.operator.as_str() {
        "Gt" => Operator::Gt,
        "Ge" => Operator::Ge,
        "Lt" => Operator::Lt,
        "Le" => Operator::Le,
        "Eq" => Operator::Eq,
        "Ne" => Operator::Ne,
        other => {
            let message = format!("{} is no property operator. Use Gt, Ge, Lt, Le, Eq or Ne", quoted(other));
            out.add(Rule::PropertyExpression, format!("{field}.operator"), message);
            return None;
        }
    })
}

fn quantity(requirement: &PropertyRequirement, field: &str, out: &mut Findings) -> Option<Quantity> {
    let parsed = match &requirement.values[..] {
        [value] => Quantity::parse(value).ok_or_else(|| {
            format!("{} is no Kubernetes quantity. Write a number such as 3, 500m or 8Gi", quoted(value))
        }),
        values => Err(format!(
            "{} is compared with {} values. Give exactly one",
            quoted(&requirement.name),
            values.len()
        )),
    };
    parsed.map_err(|message| out.add(Rule::PropertyExpression, format!("{field}.values"), message)).ok()
}

/// The values that a property may still have. Quantities are whole numbers of billionths.
struct Possible {
    range: RangeInclusive<i128>,
    excluded: Vec<i128>,
}

impl Default for Possible {
    fn default() -> Self {
        Self { range: i128::MIN..=i128::MAX, excluded: Vec::new() }
    }
}

impl Possible {
    fn narrow(&mut self, operator: Operator, value: i128) {
        let (low, high) = match operator {
            Operator::Gt => (value.saturating_add(1), i128::MAX),
            Operator::Ge => (value, i128::MAX),
            Operator::Lt => (i128::MIN, value.saturating_sub(1)),
            Operator::Le => (i128::MIN, value),
            Operator::Eq => (value, value),
            Operator::Ne => return self.excluded.push(value),
        };
        self.range = low.max(*self.range.start())..=high.min(*self.range.end());
    }

    fn is_empty(&self) -> bool {
        self.range.is_empty()
            || (self.range.start() == self.range.end() && self.excluded.contains(self.range.start()))
    }
}
