//! Rules that need only the object. Each has a case that it catches and a near miss that it lets through.

mod placements;
mod policies;
mod runs;
mod selectors;
mod strategies;

use serde_json::{Value, json};

use crate::support::Reply;

#[derive(Clone, Copy)]
enum Outcome {
    Deny,
    Warn,
}
use Outcome::{Deny, Warn};

/// A rule, its outcome and field, and two patches: one that it catches, and one that it does not.
struct Case(&'static str, Outcome, String, Value, Value);

impl Case {
    #[track_caller]
    fn check(&self, write: impl Fn(&Value) -> Reply) {
        let Self(rule, outcome, field, bad, good) = self;
        match outcome {
            Deny => write(bad).denied(rule, field),
            Warn => write(bad).warned(rule, field),
        };
        write(good).passes(rule);
    }
}

/// A case whose two patches differ in one value.
fn case<T>(
    rule: &'static str,
    outcome: Outcome,
    field: &str,
    patch: impl Fn(T) -> Value,
    bad: T,
    good: T,
) -> Case {
    Case(rule, outcome, field.into(), patch(bad), patch(good))
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn name(name: String) -> Value {
    json!({"metadata": {"name": name}})
}
