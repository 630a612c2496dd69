//! `check` and `plan` with a hub, exports from one, and `/v1/check`.

use serde_json::{Value, json};

use super::{NONE, RUN, check, fed, found, joined, messages, offline, report_of, stream};
use crate::admission::assert_says;
use crate::support::{Printed, SCOPES, Scope, World, condition, guarded, items, merged};

fn check_live(world: &World, objects: &[Value]) -> Value {
    report_of(fed(world.command(&["check", "--live", "-o", "json", "-"]), stream(objects)))
}

#[test]
fn files_are_judged_as_changes_to_the_hub_and_change_nothing() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "check-live", &[("a", 2)]);
        world.add_snapshot(0);
        let first = world.initialized_run("v1", "Run", "0");
        let has_summary = |run: &Value| run["metadata"]["annotations"]["fleetgate.dev/changes"].is_string();
        let first =
            crate::support::wait_until("the leader's last write", || world.alice.get(&first), has_summary);
        let unchanged = [world.placement(), world.strategy(), world.run_of("v1", "Run", "0")];
        assert_eq!(check_live(&world, &unchanged)["findings"], json!([]));

        let second = world.run_of("v2", "Run", "7");
        let report = check_live(&world, std::slice::from_ref(&second));
        assert_eq!(
            found(&report, "error"),
            ["run-snapshot-missing spec.resourceSnapshotIndex", "run-conflict spec.state"]
        );
        let refusal = world.alice.dry_run().create(&second);
        assert_says(&refusal.denied("run-conflict", "spec.state"), &[messages(&report["findings"])[1]]);

        let edited = merged(&world.placement(), json!({"spec": {"policy": world.policy("a")}}));
        assert_eq!(found(&check_live(&world, &[edited]), "error"), ["placement-edit-during-run spec.policy"]);
        let relabelled = merged(&world.cluster("a-1"), json!({"metadata": {"labels": {"stage": "b"}}}));
        assert_eq!(
            found(&check_live(&world, &[relabelled]), "warning"),
            ["cluster-change-aborts-run metadata.labels"]
        );
        let handover = [world.run_of("v2", "Run", "0"), world.run_of("v1", "Stop", "0")];
        assert_eq!(found(&check_live(&world, &handover), "error"), NONE);
        assert_eq!((world.alice.get(&first), world.alice.get(&second)), (first, Value::Null));
    }
}

#[test]
fn a_field_that_was_applied_and_has_left_the_file_is_taken_as_removed() {
    for (name, flags) in [("check-client", &[][..]), ("check-server", &["--server-side"])] {
        let world = World::empty(guarded(), Scope::Namespaced, name);
        let (applied, said) = world.hub.kubectl(&[&["apply", "-f", "-"], flags].concat(), &world.placement());
        assert!(applied, "{said}");
        let without = merged(&world.placement(), json!({"spec": {"strategy": null}}));
        assert_eq!(
            found(&check_live(&world, &[without]), "error"),
            ["rollout-type-change spec.strategy.type"]
        );
    }
}

#[test]
fn a_run_of_a_placement_in_the_same_files_is_planned_on_the_hubs_clusters() {
    let world = World::with_clusters(guarded(), Scope::Cluster, "check-new", &[("a", 1), ("b", 1)]);
    let run = world.run("v1", "Run");
    let placement = world.placement();
    let report = check_live(&world, &[run.clone(), placement.clone(), world.strategy()]);
    assert_eq!(
        (found(&report, "error").len(), found(&report, "warning")),
        (0, vec!["run-not-scheduled spec.placementName".into()])
    );
    let short = merged(&world.strategy(), json!({"spec": {"stages": [world.stage("a", json!({}))]}}));
    let report = check_live(&world, &[run.clone(), placement, short]);
    assert_eq!(found(&report, "error"), ["run-cluster-unstaged spec.stagedRolloutStrategyName"]);
    assert_says(
        &found(&check_live(&world, &[run]), "error").concat(),
        &["run-placement-missing", "run-strategy-missing"],
    );
}

#[test]
fn in_an_export_only_unfinished_runs_are_active() {
    let world = World::staged(guarded(), Scope::Namespaced, "check-export", &[("a", 1)]);
    world.add_snapshot(0);
    world.mark(&world.initialized_run("v1", "Run", "0"), "", "Succeeded");
    world.initialized_run("v2", "Run", "0");
    let kinds = "resourceplacements,stagedupdateruns,stagedupdatestrategies,resourcebindings,resourcesnapshots,schedulingpolicysnapshots";
    let (_, export) = world.hub.kubectl(&["get", kinds, "-n", &world.name, "-o", "yaml"], &Value::Null);
    let report = check(&export);
    assert_eq!((&report["findings"], &report["summary"]["checked"]), (&json!([]), &json!(4)));
    let manifests = ["v1", "v2"].map(|name| world.run_of(name, "Run", "0").to_string());
    assert_eq!(check(joined(&[&manifests[0], &export, &manifests[1]]))["findings"], json!([]));
    let report = check(joined(&[&export, &world.run("v3", "Run").to_string()]));
    assert_eq!(found(&report, "error"), ["run-conflict spec.state"; 2]);
    assert!(!messages(&report["findings"]).concat().contains(&world.named("v1")));
}

#[test]
fn a_live_plan_shows_what_each_cluster_has_and_which_are_emptied() {
    let world = World::staged(guarded(), Scope::Namespaced, "plan", &[("a", 3), ("b", 1)]);
    (0..2).for_each(|index| drop(world.add_snapshot(index)));
    for cluster in ["a-1", "b-1"] {
        world.hub.hub_agent().patch(&world.binding(cluster), world.binding_to(0)).ok();
    }
    world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("b")}})).ok();
    world.wait_until_scheduled(3);
    world.set_stages(&[
        world.stage("a", json!({"maxConcurrency": 2, "afterStageTasks": [{"type": "Approval"}]}))
    ]);
    let flags = ["plan", "--placement", &world.name, "--strategy", &world.name, "--snapshot", "1"];
    let planned =
        crate::support::wait_until("the schedule", || world.cli(&flags), |printed| printed.code == Some(0));
    insta::assert_snapshot!("plan-live", planned.ok());

    let plan = report_of(fed(
        world.command(&["plan", "--live", "-o", "json", "-"]),
        world.run_of("v1", "Run", "1").to_string(),
    ));
    assert_eq!(plan["plan"]["emptied"], json!([{"name": world.named("b-1"), "from": 0}]));
    assert_eq!(items(&plan["plan"]["stages"][0]["waves"]).len(), 2);
}

#[test]
fn a_hub_that_cannot_be_read_is_no_verdict() {
    let nobody = guarded().command(&["check", "--live", "--as", "nobody", "-"]);
    let refused = fed(nobody, RUN);
    assert!(
        refused.code == Some(2)
            && refused
                .err
                .contains("to list each of these:\n  clusterapprovalrequests\n  clusterresourcebindings"),
        "{refused:#?}"
    );
    let lost = Printed::of(&mut offline(&["doctor"]));
    assert!(lost.code == Some(2) && lost.err.contains("no usable kubeconfig"), "{lost:#?}");
}

#[test]
fn the_server_answers_a_posted_bundle_as_the_command_does_and_without_the_hub() {
    let hub = guarded();
    let post = |body: &str| hub.replicas[0].post(hub, "/v1/check", body.as_bytes());
    let world = World::staged(hub, Scope::Cluster, "check-post", &[("a", 1)]);
    world.alice.create(&world.run("v1", "Run")).ok();
    let faulty = include_str!("../../../examples/refused/placement.yaml");
    for (bundle, verdict) in
        [(&*world.run("v2", "Run").to_string(), "allowed"), (faulty, "denied"), ("a: [", "unusable")]
    {
        let (code, answer) = post(bundle);
        let answer: Value =
            serde_json::from_str(&answer.replace(r#""file":"body""#, r#""file":"<stdin>""#)).unwrap();
        assert_eq!((code, &answer["verdict"], &answer), (200, &json!(verdict), &check(bundle)));
    }
    assert_says(&post(&"- a\n".repeat(100_001)).1, &["over the limit of 100000 values"]);
    assert_eq!(post(""), (400, "the body is empty. Post YAML or JSON".into()));
    assert_eq!(post(&"#".repeat(9 << 20)), (413, "the body is over the limit of 8 MiB".into()));
    let (code, answer) =
        post(&stream(&(0..2000).map(|at| world.run(&format!("r{at}"), "Run")).collect::<Vec<_>>()));
    assert!(code == 413 && answer.contains("10,000 findings"), "{code}");
}

#[test]
fn a_status_without_a_uid_still_ends_a_run() {
    let run: Value = serde_saphyr::from_str(RUN).unwrap();
    let ended = json!({"metadata": {"name": "web-v0"}, "status": {"conditions": [condition("Succeeded", "False", 1)]}});
    assert_eq!(check(stream(&[merged(&run, ended), run]))["findings"], json!([]));
}

#[test]
fn an_explicit_null_removes_a_field_that_no_apply_set() {
    let world = World::empty(guarded(), Scope::Namespaced, "check-null");
    let mut placement = world.placement();
    world.alice.create(&placement).ok();
    placement["spec"]["strategy"] = Value::Null;
    let (applied, said) = world.hub.kubectl(&["apply", "-f", "-"], &placement);
    assert!(!applied && said.contains("spec.strategy.type"), "{said}");
    assert_eq!(found(&check_live(&world, &[placement]), "error"), ["rollout-type-change spec.strategy.type"]);
}

#[test]
fn a_proposed_run_does_not_stand_in_the_way_of_the_edit_that_it_previews() {
    let world = World::staged(guarded(), Scope::Namespaced, "plan-edit", &[("a", 1), ("b", 1)]);
    let edited = merged(&world.placement(), json!({"spec": {"policy": world.policy("b")}}));
    let report = report_of(fed(
        world.command(&["plan", "--live", "-o", "json", "-"]),
        stream(&[edited, world.strategy()]),
    ));
    assert_eq!((found(&report, "error"), items(&report["plan"]["emptied"]).len()), (vec![], 1), "{report:#}");
}

#[test]
fn a_namespace_must_exist_or_be_among_the_files() {
    let world = World::empty(guarded(), Scope::Namespaced, "check-namespace");
    let lost = merged(
        &world.strategy(),
        json!({"metadata": {"namespace": "nosuch"}, "spec": {"stages": [world.stage("a", json!({}))]}}),
    );
    let report = check_live(&world, std::slice::from_ref(&lost));
    assert_eq!(found(&report, "error"), ["namespace-missing metadata.namespace"]);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nosuch"}});
    assert_eq!(found(&check_live(&world, &[lost.clone(), namespace]), "error"), NONE);
    let doctor = Printed::of(&mut world.hub.command(&["doctor", "-n", "nosuch"]));
    assert!(doctor.code == Some(2) && doctor.err.contains(r#"no namespace "nosuch""#), "{doctor:#?}");

    let rbac = "rbac.authorization.k8s.io";
    let user = "fleet-lister";
    let object = |kind, rest| {
        merged(&json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": user}}), rest)
    };
    let groups = [crate::support::GROUP, "cluster.kubernetes-fleet.io", "fleetgate.dev"];
    let role = json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]});
    let binding = json!({"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": user}, "subjects": [{"kind": "User", "name": user}]});
    world.hub.admin.create(&object("ClusterRole", role)).ok();
    world.hub.admin.create(&object("ClusterRoleBinding", binding)).ok();
    let limited = crate::support::wait_until(
        "the role",
        || fed(world.hub.command(&["check", "--live", "--as", user, "-"]), lost.to_string()),
        |printed| printed.code == Some(0),
    );
    let doubt = r#"whether namespace "nosuch" exists"#;
    assert_says(&limited.out, &["Unchecked:", doubt]);
    assert_says(
        &Printed::of(&mut world.hub.command(&["doctor", "-n", "nosuch", "--as", user])).out,
        &[doubt],
    );
}
