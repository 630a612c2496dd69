//! `--observe`, `--rule`, the trust flags, and `explain`.

use std::process::Command;

use serde_json::{Value, json};

use crate::admission::assert_says;
use crate::policy::{freeze, policy};
use crate::support::{
    Client, FLEETGATE, Gate, Hub, Reply, SCOPES, Scope, World, free_address, merged, name_of,
    stated_settings, tethered, text, wait_until,
};

#[test]
fn observing_reports_what_it_would_refuse_and_touches_nothing() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &["--observe"]);
    let world = World::staged(&hub, Scope::Namespaced, "observe", &[("a", 1)]);
    assert_eq!(world.apply_strategy(), Value::Null);
    let first = world.alice.create(&world.run("one", "Run")).clean();
    assert_eq!(first["metadata"].get("annotations"), None);

    let second = world.run("two", "Run");
    wait_until(
        "the first run to be cached",
        || world.alice.dry_run().create(&second),
        |reply| !reply.warnings.is_empty(),
    )
    .ok();
    let reply = world.alice.create(&second);
    assert_says(&reply.warnings.concat(), &["fleetgate would refuse this: spec.state: ", "[run-conflict]"]);
    reply.ok();
    wait_until(
        "the Event",
        || world.alice.events(&second, "AdmissionWouldDeny"),
        |events| events.iter().filter(|event| event.contains("would refuse")).count() == 1,
    );
    assert_says(&gate.log(), &["would-deny", r#"rule="run-conflict""#]);
    assert!(gate.metric(&["fleetgate_findings_total", "run-conflict", "would-deny"]) >= 1.0);
    let leases = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "fleet-gate"}});
    assert_eq!(hub.admin.list(&leases, "fleetgate.dev/claim"), Vec::<Value>::new());

    wait_until("a leader", || gate.leads(), |&leads| leads);
    for scope in SCOPES {
        status_foretells_no_refusal(&hub, scope);
    }
    let stated = stated_settings(&hub);
    assert_eq!(stated["mode"], "observe");
    assert_eq!(stated.get("holder"), None);

    drop(gate);
    world.alice.create(&world.run("three", "Run")).clean();
}

/// Of a stopped run in a freeze, where a server that enforces would refuse both a start and a rollback.
fn status_foretells_no_refusal(hub: &Hub, scope: Scope) {
    let world = World::staged(hub, scope, "observe-frozen", &[("a", 1)]);
    // An observing server fills in no defaults, and a run planned without an apply strategy would abort.
    let apply_strategy = json!({"spec": {"strategy": {"applyStrategy": {"type": "ClientSideApply"}}}});
    world.alice.patch(&world.placement(), apply_strategy).ok();
    world.add_snapshot(0);
    world.add_snapshot(1);
    let good = world.initialized_run("one", "Run", "0");
    world.mark(&good, "", "Succeeded");
    let stopped = world.initialized_run("two", "Stop", "1");
    world.mark(&stopped, "/stagesStatus/0/clusters/0", "Started");
    let enter =
        |run: &mut Value| run["status"]["stagesStatus"][0]["startTime"] = crate::support::now().into();
    hub.hub_agent().update(&stopped, "/status", enter).ok();
    let rules = world.alice.create(&policy(&world, freeze(-60, 3600))).ok();

    let shown = world.cli(&["status", name_of(&stopped)]).ok();
    for refusal in ["cannot be started now", "would be refused"] {
        assert!(!shown.contains(refusal), "{shown}");
    }
    assert_says(&shown, &[&format!("fleetgate start {}", name_of(&stopped)), "fleetgate rollback"]);
    world.alice.delete(&rules).ok();
}

#[test]
fn operators_choose_each_rules_level_and_whom_to_trust() {
    let hub = Hub::borrowed();
    let odd_name = r#"o'brien"] || true"#;
    let rules = ["--rule=run-conflict=warn,stage-no-selector=deny", "--rule=run-not-started=off"];
    let _gate =
        Gate::start(&hub, &[rules[0], rules[1], "--trusted-group=deployers", "--trusted-user", odd_name]);
    // The simulated scheduler is not trusted here, and works all the same.
    let world = World::staged(&hub, Scope::Cluster, "levels", &[("a", 1)]);
    world.alice.create(&world.run_of_first("quiet", "Initialize")).clean();
    world.alice.create(&world.run_of_first("one", "Run")).clean();
    wait_until(
        "a warning",
        || world.alice.dry_run().create(&world.run_of_first("two", "Run")),
        |reply: &Reply| !reply.warnings.is_empty(),
    )
    .ok();
    world.alice.create(&world.run_of_first("two", "Run")).warned("run-conflict", "spec.state");
    let no_selector = merged(
        &world.strategy(),
        json!({"metadata": {"name": "other"}, "spec": {"stages": [{"name": "a"}]}}),
    );
    world.alice.create(&no_selector).denied("stage-no-selector", "spec.stages[0].labelSelector");

    let jump = |client: Client| client.dry_run().patch(&world.binding("a-1"), world.binding_to(0));
    jump(hub.hub_agent()).denied("binding-stage-jump", "spec.resourceSnapshotName");
    jump(hub.admin.acting_as("carol", &["deployers"])).clean();
    jump(hub.user(odd_name)).clean();
}

#[test]
fn explain_lists_the_rules_and_explains_one() {
    let explain = |arguments: &[&str]| {
        let output = Command::new(FLEETGATE).arg("explain").args(arguments).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_says(&explain(&[]).1, &["Runs\n  run-conflict ", "\n  binding-stage-jump "]);
    assert_says(&explain(&["run-conflict"]).1, &["run-conflict (deny)", "Way out: "]);
    let (code, said) = explain(&["run-conflct"]);
    assert_eq!(code, Some(2));
    assert_says(&said, &[r#"did you mean "run-conflict""#]);
}

#[test]
fn logs_can_be_json_and_never_hold_a_secrets_content() {
    let hub = Hub::borrowed();
    let address = free_address();
    let kubeconfig = hub.dir.join("fleetgate-drive.kubeconfig");
    let log = hub.dir.join("json.log");
    let mut serve = tethered(FLEETGATE);
    serve.args([
        "serve",
        "--loops=staged",
        "--listen",
        &address,
        "--ops-listen",
        &free_address(),
        "--register-url",
        &format!("https://{address}"),
    ]);
    serve
        .env("KUBECONFIG", kubeconfig)
        .env("FLEETGATE_LOG_FORMAT", "json")
        .env("RUST_LOG", "trace,kube_client=trace");
    let mut replica = serve.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    hub.wait_until_consulted();
    let world = World::staged(&hub, Scope::Cluster, "json", &[("a", 1)]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": world.name}, "stringData": {"a": "a password to keep"}});
    let secret = hub.admin.create(&secret).ok();
    world.succeeds(&world.start("one"));
    world
        .alice
        .create(&world.run_of("two", "Run", "9"))
        .denied("run-snapshot-missing", "spec.resourceSnapshotIndex");
    replica.wait().unwrap();

    let log = std::fs::read_to_string(log).unwrap();
    let lines: Vec<Value> = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(lines.iter().any(|line| line["message"] == "denied"
        && line["user"] == "alice"
        && line["rule"] == "run-snapshot-missing"));
    let ours = hub.admin.get(&Gate::secret());
    for content in [
        text(&secret["data"]["a"]),
        "a password to keep",
        text(&ours["data"]["ca.key"]),
        text(&ours["data"]["tls.key"]),
        "PRIVATE KEY",
    ] {
        assert!(!log.contains(content));
    }
}
