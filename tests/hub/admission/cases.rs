//! The placement corpus in tests/cases.

use serde_json::{Value, json};

use crate::support::{Client, Reply, guarded, merged, on_generated_crds, text};

#[test]
fn every_placement_case_gives_its_verdict_field_and_defaults() {
    let cases = cases();
    let mut hubs = vec![guarded(), on_generated_crds()];
    hubs.dedup_by(|a, b| std::ptr::eq(*a, *b));
    for hub in hubs {
        hub.create_namespace("team-a");
        let failures: Vec<String> = cases
            .iter()
            .filter_map(|case| {
                Some(format!(
                    "{}: {}",
                    case["id"],
                    check(case, &replay(&hub.break_glass(), &hub.user("alice"), case)).err()?
                ))
            })
            .collect();
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

pub fn cases() -> Vec<Value> {
    let cases: Vec<Value> = include_str!("../../cases/placements.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 109);
    cases
}

/// `unchecked` stores the old object of an update, and `user` makes the write that is judged.
pub fn replay(unchecked: &Client, user: &Client, case: &Value) -> Reply {
    // The simulated scheduler would add its own finalizer, and bind every cluster of the shared hub.
    let unscheduled =
        |object| merged(object, json!({"metadata": {"labels": {"sandbox.fleetgate.dev/simulate": "false"}}}));
    let new = unscheduled(&case["object"]);
    if case["operation"] == "CREATE" {
        return user.create(&new);
    }
    let old = unscheduled(&case["oldObject"]);
    unchecked.create(&merged(&old, json!({"metadata": {"deletionTimestamp": null}}))).ok();
    if !old["metadata"]["deletionTimestamp"].is_null() {
        unchecked.delete(&old).ok();
    }
    user.update(&new, "", |stored| {
        let kept = ["resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"]
            .map(|key| (key, stored["metadata"][key].take()));
        *stored = merged(&new, json!({"metadata": Value::from_iter(kept)}));
    })
}

fn check(case: &Value, reply: &Reply) -> Result<(), String> {
    if reply.is_ok() != case["allowed"] {
        return Err(format!("got {}: {}", reply.code, reply.body["message"]));
    }
    if reply.is_ok() {
        let mut defaults = case["defaults"].as_object().into_iter().flatten();
        return match defaults.find(|(pointer, value)| reply.body.pointer(pointer) != Some(value)) {
            Some((pointer, value)) => {
                Err(format!("{pointer} is {:?}, not {value}", reply.body.pointer(pointer)))
            }
            None => Ok(()),
        };
    }
    let field = text(&case["field"]);
    let is_ours = text(&reply.body["message"]).contains("fleetgate.dev") && reply.code == reply.denial_code;
    // CEL reports a fault where its rule sits, which may be an ancestor of the field.
    let names_it = |(at, _): &(&str, &str)| match text(&case["decidedBy"]) {
        "schema" => !at.is_empty() && field.starts_with(at),
        _ => is_ours && *at == field,
    };
    if reply.causes().iter().any(names_it) {
        Ok(())
    } else {
        Err(format!("{field} is not named in {:?}", reply.causes()))
    }
}
