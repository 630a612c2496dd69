//! Rules that need only the object, through each hook and in each scope.
//!
//! Their permutations are in `src/rules/tests`. Here are those that depend on a real server: on its defaults
//! and pruning, on its discovery, and on what the CRD lets through to the webhook.

mod discovery;
mod placements;
mod runs;
mod strategies;

use serde_json::{Value, json};

use crate::support::Reply;

/// `write` is denied with the first value, and passes with the second.
#[track_caller]
fn denies<T>(rule: &str, field: &str, write: impl Fn(T) -> Reply, [bad, good]: [T; 2]) {
    write(bad).denied(rule, field);
    write(good).passes(rule);
}

/// `write` gets a warning with the first value, and none of this rule with the second.
#[track_caller]
fn warns<T>(rule: &str, field: &str, write: impl Fn(T) -> Reply, [bad, good]: [T; 2]) {
    write(bad).warned(rule, field);
    write(good).passes(rule);
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}
