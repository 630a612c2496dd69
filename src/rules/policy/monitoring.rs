//! Whether a policy's checks and notices can work, beyond what it takes to understand them.

use std::collections::HashSet;

use super::promql;
use crate::api::{IntOrPercent, Key, RolloutPolicySpec, names, query};
use crate::rules::{Context, Findings, Rule};
use crate::text::{did_you_mean, quoted};

/// Each check is a query for each waiting run and interval, and each sink a mark on every run.
pub const MAX_CHECKS: usize = 10;
pub const MAX_SINKS: usize = 10;
const MAX_QUERY: usize = 8192;

pub fn check_fields(spec: &RolloutPolicySpec, out: &mut Findings) {
    for (at, check) in spec.checks.iter().enumerate().filter(|(_, check)| check.query.len() <= MAX_QUERY) {
        let filled = query::fill(&check.query, &Key::parse("any/any")).ok();
        if let Some(doubt) = filled.and_then(|query| promql::doubt(&query)) {
            out.add(
                Rule::CheckQuery,
                format!("spec.checks[{at}].query"),
                format!("in check {}, {doubt}", quoted(&check.name)),
            );
        }
    }
    let mut wrong = |field: String, message: String| out.add(Rule::RolloutPolicyField, field, message);
    // The value is not quoted, since it may be an address, which can be a credential.
    let no_address = |noun| {
        format!("give the name of a {noun} in the operator's endpoints file. A policy holds no address")
    };
    let mut taken = HashSet::new();
    for (at, check) in spec.checks.iter().enumerate() {
        let field = |name| format!("spec.checks[{at}].{name}");
        if !names::is_dns_label(&check.name) {
            wrong(
                field("name"),
                format!("{} is no name. Use up to 63 of a-z, 0-9 and -", quoted(&check.name)),
            );
        }
        if !names::is_dns_label(&check.source) {
            wrong(field("source"), no_address("source"));
        }
        if !taken.insert(&check.name) {
            wrong(field("name"), format!("two checks are named {}. Rename one", quoted(&check.name)));
        }
        if check.query.len() > MAX_QUERY {
            wrong(field("query"), format!("the query is over {MAX_QUERY} bytes long. Use a recording rule"));
        }
        if check.pass_after().as_secs() == 0 {
            wrong(field("for"), "one sample would pass the check. Ask for at least 1s".into());
        }
        if let Some(fault) = check.failure_budget.as_ref().and_then(budget_fault) {
            wrong(field("failureBudget"), fault);
        }
        if check.approves && check.only_reports() {
            wrong(
                field("approves"),
                "a check with onFailure Report has no effect. Remove one of the two".into(),
            );
        }
    }
    for (at, subscription) in spec.notify.iter().enumerate() {
        if !names::is_dns_label(&subscription.to) {
            wrong(format!("spec.notify[{at}].to"), no_address("sink"));
        }
        if subscription.events.as_ref().is_some_and(Vec::is_empty) {
            wrong(
                format!("spec.notify[{at}].events"),
                "list some events, or leave the field out for all".into(),
            );
        }
    }
}

pub fn budget_fault(budget: &IntOrPercent) -> Option<String> {
    (!matches!(budget, IntOrPercent::Int(0..)) && budget.percent().is_none())
        .then(|| format!("{budget} is no budget. Use a number from 0, without quotes, or 0% to 100%"))
}

pub fn warn_of_missing_endpoints(spec: &RolloutPolicySpec, context: Context, out: &mut Findings) {
    let Some(known) = &context.settings.endpoints else { return };
    let mut warn = |field: String, noun: &str, name: &str, known: &[String], effect: &str| {
        if names::is_dns_label(name) && !known.iter().any(|known| known == name) {
            let hint = did_you_mean(name, known.iter().map(String::as_str));
            let message = format!(
                "fleetgate's endpoints file has no {noun} {}{hint}, so {effect}. Ask the operator to add it",
                quoted(name)
            );
            out.add(Rule::EndpointMissing, field, message);
        }
    };
    for (at, check) in spec.checks.iter().enumerate() {
        warn(format!("spec.checks[{at}].source"), "source", &check.source, &known.sources, "the check waits");
    }
    for (at, subscription) in spec.notify.iter().enumerate() {
        warn(format!("spec.notify[{at}].to"), "sink", &subscription.to, &known.sinks, "nothing is sent");
    }
}
