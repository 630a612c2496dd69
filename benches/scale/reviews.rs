//! The cost of a review.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::load;
use crate::measure::{Caller, cpu_time, percentile, process_with, settle, timed};
use crate::seed::{released_placements, settled_conditions, staged_world};
use crate::support::{
    GROUP, Gate, Hub, Scope, World, descendants, eventually, free_address, merged, now, tethered,
};

const ROUNDS: usize = 7;
const REVIEWS_A_ROUND: usize = 30_000;
const CONNECTIONS: usize = 16;

pub fn review(object: &Value, old: Option<&Value>) -> String {
    let kind = json!({"group": GROUP, "version": "v1beta1", "kind": object["kind"]});
    let resource = json!({"group": GROUP, "version": "v1beta1", "resource": format!("{}s", object["kind"].as_str().unwrap().to_lowercase())});
    let request = json!({
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "name": object["metadata"]["name"], "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": "alice", "groups": ["developers", "system:authenticated"]},
        "object": object, "oldObject": old, "dryRun": true,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

/// As `kubectl apply` sends it, and as mutation leaves it.
pub fn applied_placement(world: &World) -> Value {
    let written = merged(&world.placement(), json!({"metadata": {"labels": {"team": "storefront"}}}));
    let defaults = json!({"policy": {"placementType": "PickAll"}, "revisionHistoryLimit": 10, "strategy": {"applyStrategy": {"type": "ClientSideApply", "whenToApply": "Always"}}});
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": written.to_string()});
    merged(
        &written,
        json!({"metadata": {"annotations": annotations, "creationTimestamp": now()}, "spec": defaults}),
    )
}

pub fn small() {
    let stock = std::env::var_os("KUBEFLEET_HUB_AGENT");
    let hub = Hub::start_with(|sandbox| {
        stock.iter().for_each(|agent| _ = sandbox.arg("--hub-agent").arg(agent).arg("--hub-agent-webhooks"))
    });
    let gate = Gate::start(&hub, &[]);
    let bare_address = free_address();
    let mut bare = tethered(std::env::current_exe().unwrap().to_str().unwrap())
        .args([crate::bare::ROLE, &bare_address])
        .spawn()
        .unwrap();
    let body = review(&applied_placement(&World::empty(&hub, Scope::Cluster, "storefront")), None);
    let mut servers = vec![
        ("bare server", &*bare_address, "/validate".to_owned()),
        ("fleetgate", &gate.listen, "/validate".to_owned()),
    ];
    let stock_path = format!("/validate-{GROUP}-v1beta1-clusterresourceplacement");
    servers.extend(stock.as_ref().map(|_| ("KubeFleet", "127.0.0.1:9443", stock_path)));
    for (name, address, path) in &servers {
        eventually(name, || Caller::new(address, path).answer(&body));
    }
    let mut pids = vec![descendants(bare.id())[0], gate.pid()];
    pids.extend(stock.map(|_| process_with(&hub, "--enable-webhook=").0));
    let mut samples = vec![(Vec::new(), Vec::new()); servers.len()];
    for _ in 0..ROUNDS {
        for (((_, address, path), &pid), (costs, latencies)) in servers.iter().zip(&pids).zip(&mut samples) {
            let before = cpu_time(pid);
            latencies.extend(load::allowed(address, path, &body, REVIEWS_A_ROUND, CONNECTIONS));
            costs.push((cpu_time(pid) - before) / u32::try_from(REVIEWS_A_ROUND).unwrap());
        }
    }
    println!(
        "a review of {} bytes, {CONNECTIONS} connections, median of {ROUNDS} alternating rounds",
        body.len()
    );
    for ((name, ..), (costs, latencies)) in servers.iter().zip(&samples) {
        let times = percentile(costs, 50).div_duration_f64(percentile(&samples[0].0, 50));
        println!(
            "{name}: {:.1?} of CPU ({times:.2} times the bare server), p99 {:.1?}",
            percentile(costs, 50),
            percentile(latencies, 99)
        );
    }
    bare.wait().unwrap();
}

/// From a whole body to its answer, by fleetgate's own histogram: the median of the rounds' means.
fn server_time(gate: &Gate, review: &str) -> Duration {
    let caller = Caller::new(&gate.listen, "/validate");
    eventually("an allowed review", || match caller.answer(review) {
        Ok(answer) if answer["allowed"] == true => Ok(()),
        other => Err(other),
    });
    let total = || gate.metric(&["fleetgate_review_duration_seconds_sum", "validate"]);
    let round = |()| {
        let before = total();
        (0..200).for_each(|_| _ = caller.allowed(review));
        Duration::from_secs_f64((total() - before) / 200.0)
    };
    percentile(&[(); ROUNDS].map(round), 50)
}

pub fn large() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &[]);
    let world = World::empty(&hub, Scope::Cluster, "large");
    let members = (0..520).map(
        |n| json!({"clusterName": format!("member-{n}"), "conditions": settled_conditions(&json!(1), "run")}),
    );
    let placement = merged(
        &applied_placement(&world),
        json!({"status": {"placementStatuses": members.into_iter().collect::<Vec<_>>()}}),
    );
    let done = |name| json!({"type": name, "status": "True", "reason": "ClusterUpdatingSucceeded", "message": "", "observedGeneration": 1, "lastTransitionTime": now()});
    let clusters = (0..1500).map(
        |n| json!({"clusterName": format!("member-{n}"), "conditions": [done("Started"), done("Succeeded")]}),
    );
    let run = merged(
        &world.run("one", "Run"),
        json!({"status": {"conditions": [done("Initialized"), done("Progressing")], "stagesStatus": [{"stageName": "a", "clusters": clusters.into_iter().collect::<Vec<_>>()}]}}),
    );
    let edited = |old: &Value, edit: Value| review(&merged(old, edit), Some(old));
    let progress = [done("Initialized"), merged(&done("Progressing"), json!({"message": "in stage a"}))];
    let mut status_write: Value =
        serde_json::from_str(&edited(&run, json!({"status": {"conditions": progress}}))).unwrap();
    status_write["request"]["subResource"] = "status".into();
    for (what, body) in [
        ("an edit of a placement", edited(&placement, json!({"spec": {"revisionHistoryLimit": 5}}))),
        ("stopping a run", edited(&run, json!({"spec": {"state": "Stop"}}))),
        ("an untrusted write of a run's status", status_write.to_string()),
    ] {
        let took = server_time(&gate, &body);
        let floor = percentile(
            &[(); 101].map(|()| timed(|| _ = serde_json::from_str::<IgnoredAny>(&body).unwrap())),
            50,
        );
        println!("{what}, {} bytes: {took:.2?}; serde_json passes over it in {floor:.2?}", body.len());
    }
}

pub fn verdict() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged"]);
    let stages: Vec<_> =
        (0..31).map(|at| (&*format!("s{at}").leak(), if at == 0 { 40 } else { 32 })).collect();
    let world = staged_world(&hub, "wide", &stages);
    let body = review(&world.run("one", "Run"), Some(&world.run("one", "Initialize")));
    let answer = || Caller::new(&gate.listen, "/validate").answer(&body).unwrap();
    eventually("a whole plan", || {
        Some(answer()).filter(|answer| !answer.to_string().contains("run-not-scheduled")).ok_or(())
    });
    settle(&hub);
    println!("starting a run over 1,000 clusters and 31 stages: {:.2?}", server_time(&gate, &body));
    released_placements(&hub, 0..200);
    hub.admin.list(&world.any_binding(), "none");
    settle(&hub);
    println!("with 200 other placements and their 20,000 bindings: {:.2?}", server_time(&gate, &body));
}
