//! What it costs to know what a release does to 1,000 clusters.

use serde_json::{Value, json};

use crate::measure::{Caller, cpu_time, percentile, settle, timed};
use crate::reviews::review;
use crate::seed::staged_world;
use crate::support::{GROUP, Gate, Hub, Printed, World, eventually, merged};

const OBJECTS: usize = 200;
const OVERRIDES: usize = 20;
const REVIEWS: u32 = 50;

fn deployment(world: &World, number: usize, version: u32) -> Value {
    let labels = json!({"app": format!("app-{number}")});
    let env = Value::from_iter(
        (0..8).map(|at| json!({"name": format!("SETTING_{at}"), "value": "a value of the usual length"})),
    );
    let image = format!("registry.example.com/app-{number}:{version}");
    let container = json!({"name": "app", "image": image, "env": env, "ports": [{"containerPort": 8080}], "resources": {"limits": {"memory": "1Gi"}}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": format!("app-{number}"), "namespace": world.name, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    })
}

/// It sets the replicas by stage, and a variable to `value` on every cluster.
fn tuning(world: &World, number: usize, value: &str) -> Value {
    let rule = |terms: Value, path: &str, value: Value| json!({"clusterSelector": {"clusterSelectorTerms": terms}, "jsonPatchOverrides": [{"op": "replace", "path": path, "value": value}]});
    let stage = world.stages[number % world.stages.len()].0;
    let rules = [
        rule(json!([{"labelSelector": {"matchLabels": {"stage": stage}}}]), "/spec/replicas", json!(3)),
        rule(json!([]), "/spec/template/spec/containers/0/env/0/value", json!(value)),
    ];
    let selector =
        json!({"group": "apps", "version": "v1", "kind": "Deployment", "name": format!("app-{number}")});
    json!({
        "apiVersion": format!("{GROUP}/v1beta1"), "kind": "ResourceOverride",
        "metadata": {"name": format!("tune-{number}"), "namespace": world.name},
        "spec": {"resourceSelectors": [selector], "policy": {"overrideRules": rules}},
    })
}

pub fn wide() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged"]);
    let world = staged_world(&hub, "wide", &[("a", 10), ("b", 90), ("c", 300), ("d", 300), ("e", 300)]);
    let store = |object: &Value| {
        if hub.admin.create(object).code == 409 {
            hub.admin.patch(object, object.clone()).ok();
        }
    };
    (0..OBJECTS).for_each(|number| store(&deployment(&world, number, 1)));
    world.cli(&["start", &world.name, "--strategy", &world.name]).ok();
    world.cli(&["status", &world.name, "--watch", "--timeout=10m"]).ok();
    (0..OBJECTS).for_each(|number| store(&deployment(&world, number, 2)));

    for value in ["${MEMBER-CLUSTER-LABEL-KEY-stage}", "${MEMBER-CLUSTER-NAME}"] {
        (0..OVERRIDES).for_each(|number| store(&tuning(&world, number, value)));
        settle(&hub);
        println!("1,000 clusters, {OBJECTS} Deployments, {OVERRIDES} overrides with {value}");
        for (content, index) in [("a snapshot", json!("0")), ("the hub's objects", Value::Null)] {
            let run =
                |state| merged(&world.run("next", state), json!({"spec": {"resourceSnapshotIndex": index}}));
            let caller = Caller::new(&gate.listen, "/validate");
            let body = review(&run("Run"), Some(&run("Initialize")));
            let answer = || caller.answer(&body).unwrap().to_string();
            eventually("a judged run", || {
                Some(answer()).filter(|it| !it.contains("content-unchecked")).ok_or_else(answer)
            });
            let before = cpu_time(gate.pid());
            let took = percentile(&(0..REVIEWS).map(|_| caller.allowed(&body)).collect::<Vec<_>>(), 50);
            let cpu = (cpu_time(gate.pid()) - before) / REVIEWS;
            println!("  the verdict on a run of {content}: {cpu:.1?} of CPU, answered in {took:.1?}");
        }
        let mut printed = String::new();
        let took =
            [(); 3].map(|()| timed(|| printed = Printed::of(&mut world.command(&["diff", &world.name])).out));
        println!(
            "  diff: {:.2?} (median of 3), {} KB. {}",
            percentile(&took, 50),
            printed.len() / 1000,
            printed.lines().next().unwrap()
        );
    }
}
