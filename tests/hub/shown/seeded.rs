//! After each of a seeded row of operations, an administrator's view and a viewer's are compared with the bindings.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{status, viewer};
use crate::rolling::{rolled, rolling_world};
use crate::support::*;

const OPERATIONS: u32 = 24;

type Names = BTreeSet<String>;

fn named_in(list: &Value) -> Names {
    items(list).iter().map(|it| it["cluster"].as_str().unwrap_or_else(|| text(it)).into()).collect()
}

fn is_failure(binding: &Value, condition: &Value) -> bool {
    ["Applied", "Available"].contains(&text(&condition["type"]))
        && condition["status"] == "False"
        && condition["observedGeneration"] == binding["metadata"]["generation"]
        && binding["status"]["failedPlacements"][0].is_object()
}

/// What the view gets wrong.
fn compare(world: &World, view: &Value, bindings: &[Value]) -> Result<(), String> {
    let standing = || bindings.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    let having = |has: &dyn Fn(&Value) -> bool| -> Names {
        standing().filter(|it| has(it)).map(|it| text(&it["spec"]["targetCluster"]).into()).collect()
    };
    let is_selected = |it: &Value| it["spec"]["state"] != "Unscheduled";
    let release = world.snapshot_name(view["snapshot"].as_u64().ok_or("it has no snapshot")? as u32);
    let selected = having(&is_selected);
    let members = world.hub.admin.list(&world.cluster("any-1"), &format!("world={}", world.name));
    let is_member = |it: &Value| members.iter().any(|member| it["spec"]["targetCluster"] == name_of(member));
    let left_with_release = having(&|it| {
        is_member(it) && !is_selected(it) && !text(&it["spec"]["resourceSnapshotName"]).is_empty()
    });
    let lacking = having(&|it| is_selected(it) && it["spec"]["resourceSnapshotName"] != release);

    let failing = having(&|it| {
        is_selected(it)
            && items(&it["status"]["conditions"]).iter().any(|condition| is_failure(it, condition))
    });

    let count = |name: &str| view["clusters"][name].as_u64().unwrap() as usize;
    let [told_failing, behind, deselected] =
        ["failing", "behind", "deselected"].map(|it| named_in(&view[it]));
    let is_staged = view["isRolling"] == false;
    let has_succeeded = view["phase"] == "Succeeded";
    let claims = [
        ("its state is known", view["phase"] != "Unknown"),
        (
            "each failing cluster is named",
            failing.iter().all(|it| told_failing.contains(it) || behind.contains(it)),
        ),
        ("each selected cluster is counted", count("total") >= selected.len()),
        ("no more are done than have it", !has_succeeded || count("done") <= (&selected - &lacking).len()),
        ("those that lack the release are named", !has_succeeded || lacking == behind),
        (
            "those that keep a release are named",
            !is_staged || !has_succeeded || left_with_release == deselected,
        ),
        (
            "the total is the fleet's",
            !has_succeeded || count("total") == selected.len() + left_with_release.len(),
        ),
        (
            "it is green only if all is well",
            view["state"] != "Succeeded"
                || (lacking.is_empty() && left_with_release.is_empty() && failing.is_empty()),
        ),
    ];
    match claims.into_iter().find(|(_, holds)| !holds) {
        Some((claim, _)) => Err(format!(
            "not true: {claim}. Selected {selected:?}, lacking {lacking:?}, failing {failing:?}. {view}"
        )),
        None => Ok(()),
    }
}

/// Returns the state.
fn agrees(world: &World, viewer: &str, after: &str) -> String {
    eventually(&format!("the views of {} after {after}", world.name), || {
        let bindings = world.bindings();
        let [whole, limited] = [status(world, &[]), status(world, &["--as", viewer])];
        if bindings != world.bindings() {
            return Err("the bindings are still changing".into());
        }
        compare(world, &whole, &bindings)?;
        compare(world, &limited, &bindings)?;
        match ["state", "clusters", "failing", "deselected"].into_iter().find(|it| whole[it] != limited[it]) {
            Some(field) => Err(format!("they differ in {field}: {whole} {limited}")),
            None => Ok(text(&whole["state"]).to_owned()),
        }
    })
}

/// Returns the states that it has come through.
fn play(world: &World, seed: u64, release: impl Fn(u32)) -> Names {
    let viewer = viewer(world);
    let mut rng = Rng::with_seed(seed);
    let mut members = vec!["a-1".to_owned(), "a-2".into()];
    let mut broken: Option<String> = None;
    let mut leaves_out_b = false;
    let mut states = Names::new();
    for step in 0..OPERATIONS {
        let operation = match rng.u8(..10) {
            0..2 => {
                let short = format!("{}-{}", ["a", "b"][rng.usize(..2)], step + 10);
                world.hub.hub_agent().create(&world.cluster(&short)).ok();
                members.push(short);
                "a join"
            }
            2 if members.len() > 2 => {
                let short = members.pop().unwrap();
                broken.take_if(|broken| *broken == short);
                world.hub.break_glass().delete(&world.cluster(&short)).ok();
                "a leave"
            }
            3 => {
                leaves_out_b = !leaves_out_b;
                let policy = world.policy(if leaves_out_b { "b" } else { "none" });
                world.hub.break_glass().patch(&world.placement(), json!({"spec": {"policy": policy}})).ok();
                "a change of policy"
            }
            4..7 if let Some(short) = broken.take() => {
                world.tell(&short, "succeed");
                "a repair"
            }
            4..6 => {
                world.tell(broken.insert(members[rng.usize(..members.len())].clone()), "fail");
                "a fault"
            }
            _ => "nothing",
        };
        let scheduled = members.iter().filter(|short| !(leaves_out_b && short.starts_with('b')));
        world.wait_until_scheduled(scheduled.count());
        states.insert(agrees(world, &viewer, operation));
        if operation == "nothing" || operation == "a fault" {
            release(step);
            states.insert(agrees(world, &viewer, "a release"));
        }
    }
    states
}

#[test]
fn the_view_of_a_staged_placement_agrees_with_its_bindings() {
    let states = in_both_scopes(|scope| {
        let world = World::staged(driven(), scope, "truthful", &[("a", 2), ("b", 0)]);
        world.edit_app("first");
        world.succeeds(&world.start("first"));
        play(&world, scope as u64 + 1, |step| {
            world.edit_app(&step.to_string());
            world.cli(&["start", &world.name, "--supersede"]).ok();
        })
    });
    let states: Vec<_> = states.iter().flatten().map(String::as_str).collect();
    assert!(
        ["Succeeded", "Incomplete", "Clusters failing"].iter().all(|it| states.contains(it)),
        "{states:?}"
    );
}

#[test]
fn the_view_of_a_rolling_placement_agrees_with_its_bindings() {
    let states = in_both_scopes(|scope| {
        let world = rolling_world(rolled(), scope, "truthful", 2, json!({"maxUnavailable": "100%"}));
        play(&world, scope as u64 + 1, |step| drop(world.edit_app(&step.to_string())))
    });
    let states: Vec<_> = states.iter().flatten().map(String::as_str).collect();
    assert!(["Succeeded", "Clusters failing"].iter().all(|it| states.contains(it)), "{states:?}");
}
