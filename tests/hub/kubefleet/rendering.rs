//! `render` against the Works that KubeFleet's own work generator makes, for seeded objects and overrides.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Version, version, with_hub_agent};
use crate::content::{in_namespace, inputs};
use crate::support::{
    GROUP, Gate, Hub, SCOPES, Scope, World, find_condition, items, merged, name_of, text, wait_until,
};

const SEEDS: u64 = 240;
const AT_ONCE: u64 = 4;
const CLUSTERS: [&str; 2] = ["a-1", "b-1"];

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn each_input_has_its_outcome_in_guard_mode() {
    let hub = with_hub_agent(&[], |sandbox| _ = sandbox.arg("--clusters=12"));
    let _gate = Gate::start(&hub, &[]);
    inputs::apply_all(&hub, false);
}

#[test]
#[ignore = "needs KubeFleet's hub agent"]
fn render_equals_the_works_and_fails_where_kubefleet_does() {
    let hub = with_hub_agent(&[], |_| {});
    let fleet = World::with_clusters(&hub, Scope::Cluster, "fleet", &[("a", 1), ("b", 1)]);
    hub.admin
        .patch(&fleet.cluster("a-1"), json!({"metadata": {"labels": {"example.com/zone": "east"}}}))
        .ok();
    let outcomes: Vec<Result<bool, String>> = std::thread::scope(|threads| {
        let hub = &hub;
        let fleet = &fleet;
        let share = |first| {
            threads.spawn(move || {
                (first..SEEDS)
                    .step_by(AT_ONCE as usize)
                    .flat_map(|seed| compare(hub, fleet, seed))
                    .collect::<Vec<_>>()
            })
        };
        (0..AT_ONCE)
            .map(share)
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    let differences: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    let rendered = outcomes.iter().filter(|outcome| **outcome == Ok(true)).count();
    println!("{rendered} clusters have equal manifests, and {} fail in both", outcomes.len() - rendered);
    assert!((outcomes.len() / 4..outcomes.len() * 9 / 10).contains(&rendered), "too few of one outcome");
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// The stored objects first. The last is the one inside the envelope.
fn objects(world: &World, rng: &mut Rng) -> [Value; 5] {
    let mut object = |api_version: &str, kind, name, rest: Value| {
        let metadata = pick(
            rng,
            &[
                json!({}),
                json!({"labels": {"app": "web"}}),
                json!({"labels": {"app": "web"}, "annotations": {"a/b": "c"}}),
            ],
        );
        merged(&in_namespace(world, api_version, kind, name, rest), json!({"metadata": metadata}))
    };
    let labels = json!({"app": "web"});
    let containers =
        json!([{"name": "web", "image": "web:1", "args": ["a", "b"]}, {"name": "side", "image": "side:1"}]);
    let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}});
    let inner = object("v1", "ConfigMap", "inner", json!({"data": {"a": "1"}}));
    [
        object("v1", "ConfigMap", "settings", json!({"data": {"a": "1", "c": "<2>"}})),
        object("v1", "Secret", "login", json!({"data": {"a": "eA=="}})),
        object("apps/v1", "Deployment", "web", json!({"spec": deployment})),
        object(&format!("{GROUP}/v1beta1"), "ResourceEnvelope", "box", json!({"data": {"inner": inner}})),
        inner,
    ]
}

fn patch(kind: &str, rng: &mut Rng) -> Value {
    const ANYWHERE: [&str; 6] = [
        "/metadata/labels",
        "/metadata/labels/app",
        "/metadata/labels/new",
        "/metadata/annotations",
        "/metadata/annotations/a~1b",
        "/extra",
    ];
    let own: &[&str] = match kind {
        "Deployment" => &[
            "/spec/replicas",
            "/spec/strategy/type",
            "/spec/template/spec/containers/0/image",
            "/spec/template/spec/containers/-1/image",
            "/spec/template/spec/containers/0/args/-",
            "/spec/template/spec/containers/0/args/-1",
            "/spec/template/spec/containers/0/args/-3",
            "/spec/template/spec/containers/0/args/2",
            "/spec/template/spec/containers/0/args/01",
            "/spec/template/spec/containers/1",
            "/spec/template/spec/containers/2/image",
            "/spec/template/metadata/labels/app",
            "/spec/replicas/x",
        ],
        "ResourceEnvelope" => {
            &["/data/inner/data/a", "/data/inner/data/b", "/data/inner/metadata/labels/app"]
        }
        "Namespace" => &ANYWHERE,
        _ => &["/data/a", "/data/a", "/data/b", "/data/b~0c", "/data", "/extra/x"],
    };
    let paths = if rng.u8(..4) == 0 { &ANYWHERE } else { own };
    let path = pick(rng, paths);
    let op = pick(rng, &["add", "add", "add", "add", "replace", "replace", "remove"]);
    let word = pick(
        rng,
        &[
            "x",
            "x",
            "y-${MEMBER-CLUSTER-NAME}",
            "${MEMBER-CLUSTER-LABEL-KEY-stage}.${MEMBER-CLUSTER-NAME}",
            "${MEMBER-CLUSTER-LABEL-KEY-example.com/zone}",
        ],
    );
    let value = match rng.u8(..20) {
        _ if op == "remove" => Value::Null,
        0 => pick(
            rng,
            &[
                Value::Null,
                json!({}),
                json!("${MEMBER-CLUSTER-LABEL-KEY-stage"),
                json!("${MEMBER_CLUSTER_NAME}"),
            ],
        ),
        1 => pick(rng, &[json!(3), json!(1.5), json!([word, true])]),
        _ if ["labels", "annotations", "data", "extra"].iter().any(|map| path.ends_with(map)) => {
            json!({"app": word, "k": "v"})
        }
        _ => word.into(),
    };
    merged(&json!({"op": op, "path": path}), json!({"value": value}))
}

fn rules(kind: &str, rng: &mut Rng) -> Value {
    let of = |stage| json!({"labelSelector": {"matchLabels": {"stage": stage}}});
    let zoned =
        json!({"labelSelector": {"matchExpressions": [{"key": "example.com/zone", "operator": "Exists"}]}});
    let terms = [
        json!([]),
        json!([]),
        json!([of("a")]),
        json!([of("b")]),
        json!([of("none"), zoned]),
        json!([{"labelSelector": {}}]),
        Value::Null,
    ];
    let rule = |rng: &mut Rng| {
        let clusters = Some(pick(rng, &terms))
            .filter(Value::is_array)
            .map(|terms| json!({"clusterSelectorTerms": terms}));
        let effect = match rng.u8(..10) {
            0 => json!({"overrideType": "Delete"}),
            count => {
                json!({"jsonPatchOverrides": Value::from_iter((0..=count / 7).map(|_| patch(kind, rng)))})
            }
        };
        merged(&effect, json!({"clusterSelector": clusters}))
    };
    (0..rng.u8(1..=2)).map(|_| rule(rng)).collect()
}

/// Stores one combination, and its placement once the overrides have their snapshots.
fn store(world: &World, fleet: &World, rng: &mut Rng) {
    let admin = &world.hub.admin;
    let objects = objects(world, rng);
    objects[..4].iter().for_each(|object| drop(admin.create(object).ok()));
    let selector = |object: &Value| {
        let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
        json!({"group": group, "version": version, "kind": object["kind"], "name": name_of(object)})
    };
    let namespace = json!({"group": "", "version": "v1", "kind": "Namespace", "name": world.name});
    let mut overrides = Vec::new();
    for name in &["tune", "tune-1", "also"][..rng.usize(1..=3)] {
        let target = selector(&pick(rng, &objects));
        let placement = rng.bool().then(|| json!({"name": world.name, "scope": if rng.u8(..6) == 0 { "Cluster".into() } else { format!("{:?}", world.scope) }}));
        let spec = json!({"placement": placement, "resourceSelectors": [target], "policy": {"overrideRules": rules(text(&target["kind"]), rng)}});
        overrides.push(in_namespace(
            world,
            &format!("{GROUP}/v1beta1"),
            "ResourceOverride",
            name,
            json!({"spec": spec}),
        ));
    }
    if rng.u8(..4) == 0 {
        let spec = json!({"clusterResourceSelectors": [namespace], "policy": {"overrideRules": rules("Namespace", rng)}});
        overrides.push(fleet.object("ResourceOverride", &world.name, spec));
    }
    for it in overrides {
        admin.create(&it).ok();
        let snapshot = merged(
            &it,
            json!({"kind": format!("{}Snapshot", text(&it["kind"])), "metadata": {"name": format!("{}-0", name_of(&it))}}),
        );
        wait_until("the override's snapshot", || admin.get(&snapshot), Value::is_object);
    }
    let selectors = match world.scope {
        Scope::Cluster => vec![namespace],
        Scope::Namespaced => objects[..4].iter().map(selector).collect(),
    };
    let spec = json!({"resourceSelectors": selectors, "policy": fleet.policy("none")});
    admin.create(&world.object("ResourcePlacement", &world.name, spec)).ok();
}

fn by_name<'a>(manifests: impl IntoIterator<Item = &'a Value>) -> Value {
    json!(
        manifests
            .into_iter()
            .map(|it| (format!("{} {}", text(&it["kind"]), name_of(it)), it))
            .collect::<BTreeMap<_, _>>()
    )
}

/// The manifests in a cluster's Works, or KubeFleet's reason for having none.
fn placed(world: &World, cluster: &str) -> Result<Value, String> {
    let fault = |binding: &Value| {
        let conditions =
            ["Overridden", "WorkSynchronized"].map(|name| find_condition(&binding["status"], name));
        conditions
            .into_iter()
            .find(|it| it["status"] == "False")
            .map(|it| format!("{}=False: {}", it["type"], it["message"]))
    };
    let binding =
        || world.bindings().into_iter().find(|it| it["spec"]["targetCluster"] == cluster).unwrap_or_default();
    let is_made = |binding: &Value| {
        fault(binding).is_some() || find_condition(&binding["status"], "WorkSynchronized")["status"] == "True"
    };
    if let Some(fault) = fault(&wait_until("the work generator", binding, is_made)) {
        return Err(fault);
    }
    let like = json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": "Work", "metadata": {"namespace": format!("fleet-member-{cluster}")}});
    let works = world.hub.admin.list(&like, &world.parent_label());
    Ok(by_name(works.iter().flat_map(|work| items(&work["spec"]["workload"]["manifests"]))))
}

/// KubeFleet names the override's snapshot only after v0.3.1.
fn is_same_fault(theirs: &str, ours: &str) -> bool {
    let Some((_, named)) = ours.split_once(", override \"") else { return false };
    let name = named.split('"').next().unwrap().rsplit('/').next().unwrap();
    let reason = if ours.contains("Kubernetes refuses") { "" } else { "\"Overridden\"=False" };
    theirs.starts_with(reason)
        && (!theirs.contains("failed to apply on") || theirs.contains(&format!("\\\"{name}-0\\\"")))
}

/// For each cluster, whether it has manifests, or how fleetgate and KubeFleet differ.
fn compare(hub: &Hub, fleet: &World, seed: u64) -> [Result<bool, String>; 2] {
    let mut rng = Rng::with_seed(seed);
    let world = World::empty(hub, pick(&mut rng, &SCOPES), &format!("seed{seed}"));
    store(&world, fleet, &mut rng);
    let envelopes = if version() == Version::Released { "wrapper" } else { "contents" };
    CLUSTERS.map(|short| {
        let cluster = fleet.named(short);
        let theirs = placed(&world, &cluster);
        // One is rendered from the objects, and the other from their snapshot.
        let source = if short == CLUSTERS[0] { "--show-secrets" } else { "--snapshot=0" };
        let mut command = vec![
            "render",
            &world.name,
            "--cluster",
            &cluster,
            "-ojson",
            "--envelope-overrides",
            envelopes,
            "--show-secrets",
            source,
        ];
        command.dedup();
        let printed = world.cli(&command);
        match (theirs, serde_json::from_str::<Value>(&printed.out).map(|list| by_name(items(&list["items"]))))
        {
            (Ok(theirs), Ok(ours)) if theirs == ours => Ok(true),
            (Err(theirs), Err(_)) if is_same_fault(&theirs, &printed.err) => Ok(false),
            (Ok(theirs), Ok(ours)) => Err(format!(
                "seed {seed} on {short}, from theirs to ours: {}",
                json_patch::diff(&theirs, &ours)
            )),
            (theirs, _) => Err(format!(
                "seed {seed} on {short}: KubeFleet {:?}, fleetgate {:?}",
                theirs.err(),
                printed.err
            )),
        }
    })
}
