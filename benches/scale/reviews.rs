//! The cost of a review.

use std::time::Duration;

use rustix::process::Pid;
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

/// As `kubectl apply` sends it, with the defaults of its CRD.
fn written_placement(world: &World) -> Value {
    let written = merged(&world.placement(), json!({"metadata": {"labels": {"team": "storefront"}}}));
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": written.to_string()});
    merged(&written, json!({"metadata": {"annotations": annotations}, "spec": {"revisionHistoryLimit": 10}}))
}

/// As mutation leaves that.
pub fn applied_placement(world: &World) -> Value {
    let apply = json!({"type": "ClientSideApply", "whenToApply": "Always"});
    let defaults = json!({"policy": {"placementType": "PickAll"}, "strategy": {"applyStrategy": apply}});
    merged(&written_placement(world), json!({"metadata": {"creationTimestamp": now()}, "spec": defaults}))
}

/// One server under one kind of review.
struct Contender {
    name: &'static str,
    /// The one that it is compared with.
    baseline: &'static str,
    pid: Pid,
    address: String,
    path: String,
    body: String,
    costs: Vec<Duration>,
    latencies: Vec<Duration>,
}

impl Contender {
    fn cost(&self) -> Duration {
        percentile(&self.costs, 50)
    }

    fn take_a_round(&mut self) {
        let before = cpu_time(self.pid);
        self.latencies.extend(load::allowed(
            &self.address,
            &self.path,
            &self.body,
            REVIEWS_A_ROUND,
            CONNECTIONS,
        ));
        self.costs.push((cpu_time(self.pid) - before) / u32::try_from(REVIEWS_A_ROUND).unwrap());
    }
}

pub fn small() {
    const BARE: &str = "the bare server";
    const BARE_BEFORE_MUTATION: &str = "the bare server, on the review for /mutate";
    const VALIDATE: &str = "fleetgate's /validate";
    let stock = std::env::var_os("KUBEFLEET_HUB_AGENT");
    let hub = Hub::start_with(|sandbox| {
        stock.iter().for_each(|agent| _ = sandbox.arg("--hub-agent").arg(agent).arg("--hub-agent-webhooks"))
    });
    let gate = Gate::start(&hub, &[]);
    let static_gate = std::env::var("FLEETGATE_STATIC").ok().map(|binary| {
        let arguments = ["serve", "--register-url", &format!("https://{}", gate.listen)];
        Gate::run_build(&binary, &hub.dir.join("fleetgate.kubeconfig"), free_address(), &arguments)
    });
    let bare_address = free_address();
    let mut bare = tethered(std::env::current_exe().unwrap().to_str().unwrap())
        .args([crate::bare::ROLE, &bare_address])
        .spawn()
        .unwrap();
    let world = World::empty(&hub, Scope::Cluster, "storefront");
    let mutated = review(&applied_placement(&world), None);
    let written = review(&written_placement(&world), None);
    eventually(BARE, || Caller::new(&bare_address, "/validate").answer(&mutated));
    let bare_pid = descendants(bare.id())[0];

    let contender = |name, baseline, pid, address: &str, path: &str, body: &str| {
        eventually(name, || Caller::new(address, path).answer(body));
        let [address, path, body] = [address, path, body].map(str::to_owned);
        Contender { name, baseline, pid, address, path, body, costs: Vec::new(), latencies: Vec::new() }
    };
    let mut contenders = vec![
        contender(BARE, BARE, bare_pid, &bare_address, "/validate", &mutated),
        contender(VALIDATE, BARE, gate.pid(), &gate.listen, "/validate", &mutated),
    ];
    if let Some(gate) = &static_gate {
        gate.wait_until_ready();
        contenders.push(contender(
            "the static binary",
            VALIDATE,
            gate.pid(),
            &gate.listen,
            "/validate",
            &mutated,
        ));
    }
    contenders.extend([
        contender(BARE_BEFORE_MUTATION, BARE, bare_pid, &bare_address, "/validate", &written),
        contender("fleetgate's /mutate", BARE_BEFORE_MUTATION, gate.pid(), &gate.listen, "/mutate", &written),
    ]);
    if stock.is_some() {
        let pid = process_with(&hub, "--enable-webhook=").0;
        let path = format!("/validate-{GROUP}-v1beta1-clusterresourceplacement");
        contenders.push(contender("KubeFleet", BARE, pid, "127.0.0.1:9443", &path, &mutated));
    }
    settle(&hub);
    for _ in 0..ROUNDS {
        contenders.iter_mut().for_each(Contender::take_a_round);
    }

    println!(
        "a review of {} bytes, {CONNECTIONS} connections, median of {ROUNDS} alternating rounds",
        mutated.len()
    );
    for contender in &contenders {
        let Contender { name, baseline, latencies, .. } = contender;
        let other = contenders.iter().find(|other| other.name == *baseline).unwrap();
        let times = contender.cost().div_duration_f64(other.cost());
        let p99 = percentile(latencies, 99);
        println!("{name}: {:.1?} of CPU ({times:.2} times {baseline}), p99 {p99:.1?}", contender.cost());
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
