//! Runs against the fleet that they would roll out to.

use serde_json::{Value, json};

use super::{assert_says, soon_denied, soon_warned};
use crate::support::{Printed, Reply, SCOPES, World, condition, guarded, merged, wait_until};

const PLACEMENT: &str = "spec.placementName";
const STRATEGY: &str = "spec.stagedRolloutStrategyName";
const INDEX: &str = "spec.resourceSnapshotIndex";
const STARTED_BY: &str = "metadata.annotations[fleetgate.dev/started-by]";

fn try_run(world: &World, index: &str) -> Reply {
    world.alice.dry_run().create(&world.run_of("try", "Run", index))
}

fn policy_snapshot(world: &World) -> Value {
    world.object("SchedulingPolicySnapshot", &world.named("0"), json!({"policyHash": "aGFzaA=="}))
}

#[test]
fn what_is_not_there_yet_is_denied_but_only_warned_about_in_a_dry_run_or_a_restore() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "not-there", &[("a", 1)]);
        let typo = world.name.replace("there", "three");
        let hint = format!("(did you mean {:?}?)", world.name);
        let short = merged(
            &world.placement(),
            json!({"metadata": {"name": world.named("short")}, "spec": {"policy": {"placementType": "PickN", "numberOfClusters": 2}}}),
        );
        world.alice.create(&short).ok();
        let on_short =
            merged(&world.run("probe", "Run"), json!({"spec": {"placementName": world.named("short")}}));
        let probe = || world.alice.dry_run().create(&on_short).warnings.concat();
        crate::support::wait_until("the scheduler's answer", probe, |said| {
            said.contains("the scheduler says")
        });
        let snapshot = world.add_snapshot(0);
        world.hub.admin.patch(&snapshot, json!({"metadata": {"annotations": {"kubernetes-fleet.io/number-of-resource-snapshots": "3"}}})).ok();
        for (rule, field, spec, said) in [
            ("run-placement-missing", PLACEMENT, json!({"placementName": typo}), hint.as_str()),
            ("run-strategy-missing", STRATEGY, json!({"stagedRolloutStrategyName": typo}), &hint),
            (
                "run-not-scheduled",
                PLACEMENT,
                json!({"placementName": world.named("short")}),
                "is not fully scheduled",
            ),
            (
                "run-snapshot-incomplete",
                INDEX,
                json!({"resourceSnapshotIndex": "0"}),
                "only 1 of the 3 parts",
            ),
        ] {
            let run = |state| merged(&world.run(rule, state), json!({"spec": spec}));
            soon_warned(rule, field, || world.alice.dry_run().create(&run("Run")));
            let refused = |reply: Reply| {
                if rule == "run-snapshot-incomplete" {
                    reply.deferred(rule, field)
                } else {
                    reply.denied(rule, field)
                }
            };
            assert_says(&refused(world.alice.create(&run("Run"))), &[said]);
            refused(world.alice.create(&run("Initialize")));
            world.alice.create(&run("Stop")).warned(rule, field);
            refused(world.set_state(&run("Stop"), "Run"));
            try_run(&world, "").passes(rule);
        }
    }
}

#[test]
fn a_run_whose_stages_do_not_fit_the_clusters_is_denied() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "misfit", &[("a", 2), ("b", 1)]);
        let stage = |name| world.stage(name, json!({}));
        let everything = json!({"name": "all", "labelSelector": {}});
        let sorted = |key| world.stage("a", json!({"sortingLabelKey": key}));
        let gated =
            |name| world.stage(name, json!({"name": "twice", "afterStageTasks": [{"type": "Approval"}]}));
        let waiting =
            |time| world.stage("a", json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": time}]}));
        for (rule, said, bad, good) in [
            (
                "run-stage-overlap",
                r#"stages "a" and "all" both match 2 clusters"#,
                vec![stage("a"), everything.clone()],
                vec![everything.clone()],
            ),
            (
                "run-cluster-unstaged",
                &*format!("1 cluster ({:?})", world.named("b-1")),
                vec![stage("a")],
                vec![stage("a"), stage("b")],
            ),
            (
                "run-sorting-label",
                r#"has "a""#,
                vec![sorted("stage"), stage("b")],
                vec![sorted("order"), stage("b")],
            ),
            (
                "run-sorting-label",
                "has no such label",
                vec![sorted("rank"), stage("b")],
                vec![sorted("order"), stage("b")],
            ),
            (
                "run-strategy-invalid",
                "at least 1s",
                vec![waiting("0s"), stage("b")],
                vec![waiting("1s"), stage("b")],
            ),
            (
                "run-strategy-invalid",
                "one approval would open both",
                vec![gated("a"), gated("b")],
                vec![gated("a"), stage("b")],
            ),
        ] {
            world.set_stages(&bad);
            assert_says(&soon_denied(rule, STRATEGY, || try_run(&world, "")), &[said]);
            world.set_stages(&good);
            try_run(&world, "").clean();
        }
        world.stop_simulating();
        world.hub.hub_agent().create(&world.new_binding("gone-1")).ok();
        assert_says(
            &soon_denied("run-cluster-unstaged", STRATEGY, || try_run(&world, "")),
            &["no MemberCluster"],
        );
    }
}

#[test]
fn a_run_is_denied_on_a_placement_that_cannot_take_one() {
    for scope in SCOPES {
        let world = World::with_clusters(guarded(), scope, "cannot-take", &[("a", 1)]);
        let placement = merged(&world.placement(), json!({"spec": {"strategy": null}}));
        for object in [world.strategy(), placement.clone()] {
            world.alice.create(&object).ok();
        }
        world.wait_until_scheduled(1);
        try_run(&world, "").denied("run-placement-type", PLACEMENT);
        world.alice.patch(&placement, json!({"spec": {"strategy": {"type": "External"}}})).ok();
        try_run(&world, "").clean();

        assert_says(&try_run(&world, "0").denied("run-snapshot-missing", INDEX), &["none yet"]);
        for index in [0, 2] {
            world.add_snapshot(index);
        }
        assert_says(&try_run(&world, "1").denied("run-snapshot-missing", INDEX), &["(it has indexes 2, 0)"]);
        try_run(&world, "2").clean();

        let unknown =
            json!({"spec": {"resourceSelectors": [{"group": "", "version": "v1", "kind": "Gizmo"}]}});
        world.hub.break_glass().patch(&placement, unknown).ok();
        assert_says(&soon_denied("run-selection", PLACEMENT, || try_run(&world, "")), &["Gizmo"]);
        try_run(&world, "2").clean();

        world.stop_simulating();
        let latest = json!({"kubernetes-fleet.io/parent-CRP": world.name, "kubernetes-fleet.io/is-latest-snapshot": "true"});
        let rival = merged(
            &policy_snapshot(&world),
            json!({"metadata": {"name": world.named("00"), "labels": latest}}),
        );
        world.hub.admin.create(&rival).ok();
        soon_denied("run-policy-snapshot", PLACEMENT, || try_run(&world, "2"));
        world.hub.admin.delete(&rival).ok();
        try_run(&world, "2").clean();
    }
}

#[test]
fn a_run_is_not_admitted_on_a_policy_that_the_scheduler_has_yet_to_see() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "unseen-policy", &[("a", 1), ("b", 1)]);
        let frozen = json!({"labels": {"sandbox.fleetgate.dev/simulate": "false"}});
        world
            .alice
            .patch(&world.placement(), json!({"metadata": frozen, "spec": {"revisionHistoryLimit": 3}}))
            .ok();
        try_run(&world, "").clean();
        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("b")}})).ok();
        assert_says(
            &soon_warned("run-not-scheduled", PLACEMENT, || try_run(&world, "")),
            &["has not seen its latest policy"],
        );
    }
}

#[test]
fn what_a_run_will_do_that_may_surprise_is_warned_about() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "surprise", &[("a", 1), ("b", 1)]);
        try_run(&world, "").passes("run-stale-content");
        let [_, newest] = [0, 1].map(|index| world.add_snapshot(index));
        let latest = json!({"metadata": {"labels": {"kubernetes-fleet.io/is-latest-snapshot": "true"}}});
        world.hub.hub_agent().patch(&newest, latest).ok();
        let detected = || {
            let mark = "kubernetes-fleet.io/next-resource-snapshot-candidate-detection-time";
            world.alice.get(&newest)["metadata"]["annotations"][mark].take()
        };
        crate::support::wait_until("the leader's mark", detected, |time| time == "2000-01-01T00:00:00Z");
        assert_says(
            &soon_warned("run-stale-content", INDEX, || try_run(&world, "")),
            &["makes no new snapshot for another"],
        );

        world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(1)).ok();
        assert_says(
            &soon_warned("run-rollback", INDEX, || try_run(&world, "0")),
            &["1 cluster back from snapshot 1 to 0"],
        );
        try_run(&world, "1").clean();

        let stages = |tasks| {
            [
                world.stage("a", json!({})),
                world.stage("b", json!({})),
                world.stage("none", json!({"afterStageTasks": tasks})),
            ]
        };
        world.set_stages(&stages(json!([])));
        try_run(&world, "1").clean();
        world.set_stages(&stages(json!([{"type": "Approval"}])));
        assert_says(&soon_warned("run-empty-gate", STRATEGY, || try_run(&world, "1")), &[r#"stage "none""#]);

        world.alice.patch(&world.placement(), json!({"spec": {"policy": world.policy("b")}})).ok();
        assert_says(
            &soon_warned("run-empties-clusters", PLACEMENT, || try_run(&world, "1")),
            &[&world.named("b-1")],
        );
    }
}

#[test]
fn a_warning_on_a_stored_object_becomes_one_event() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "warning-event", &[("a", 1)]);
        let dry = world.run_of_first("dry", "Initialize");
        let run = world.run_of_first("one", "Initialize");
        world.alice.dry_run().create(&dry).warned("run-not-started", "spec.state");
        let warning = world.alice.create(&run).warned("run-not-started", "spec.state");
        assert_eq!(
            wait_until(
                "the Event",
                || world.alice.events(&run, "AdmissionWarning"),
                |events| !events.is_empty()
            ),
            [warning.as_str()]
        );
        assert_eq!(world.alice.events(&dry, "AdmissionWarning"), Vec::<String>::new());

        let command = warning.split("fleetgate ").nth(1).unwrap().trim_end_matches(" [run-not-started]");
        world
            .initializing(&run, || {
                Printed::of(&mut world.hub.command(&command.split(' ').collect::<Vec<_>>()))
            })
            .ok();
        assert_eq!(world.alice.get(&run)["spec"]["state"], "Run");
    }
}

#[test]
fn a_run_that_etcd_could_not_store_is_refused_with_the_limit() {
    let check = |clusters: usize| {
        let member = |n| json!({"apiVersion": "cluster.kubernetes-fleet.io/v1beta1", "kind": "MemberCluster", "metadata": {"name": format!("member-{n}"), "labels": {"env": "prod"}}});
        let members = json!({"apiVersion": "v1", "kind": "List", "items": (0..clusters).map(member).collect::<Vec<_>>()});
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        std::fs::write(&file, members.to_string()).unwrap();
        let mut command = std::process::Command::new(crate::support::FLEETGATE);
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
        Printed::of(
            command.args(["check", "placement.yaml", "strategy.yaml", "run-v1.yaml"]).arg(file.path()),
        )
    };
    check(3300).ok();
    let refused = check(3500);
    assert!(
        refused.code == Some(1) && refused.out.contains("run-too-large") && refused.out.contains("1536 KiB"),
        "{refused:#?}"
    );
}

#[test]
fn resuming_is_judged_by_the_frozen_plan_and_by_what_happened_since() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "resume", &[("a", 2), ("b", 1)]);
        for index in [0, 1] {
            world.add_snapshot(index);
        }
        let run = world.initialized_run("one", "Stop", "0");
        world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(0)).ok();
        world.mark(&run, "/stagesStatus/0/clusters/0", "Started");
        let resume = || world.alice.dry_run().patch(&run, json!({"spec": {"state": "Run"}}));

        world.alice.delete(&world.strategy()).ok();
        world.hub.hub_agent().patch(&world.binding("a-2"), world.binding_to(1)).ok();
        resume().passes("run-resume-moved");
        world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(1)).ok();
        assert_says(
            &soon_denied("run-resume-moved", "spec.state", resume),
            &[&format!("({:?})", world.named("a-1"))],
        );
        world.hub.hub_agent().patch(&world.binding("a-1"), world.binding_to(0)).ok();

        let relabel =
            |labels| world.alice.patch(&world.cluster("a-2"), json!({"metadata": {"labels": labels}})).ok();
        relabel(json!({"other": "x"}));
        resume().passes("run-plan-outdated");
        relabel(json!({"stage": "b"}));
        assert_says(&soon_denied("run-plan-outdated", "spec.state", resume), &[r#"stage "a""#]);

        world.mark(&run, "", "Succeeded");
        resume().warned("run-finished", "spec.state");
        world.alice.patch(&run, json!({"metadata": {"labels": {"a": "b"}}})).passes("run-finished");
    }
}

#[test]
fn an_untrusted_status_write_can_neither_revive_a_run_nor_change_its_plan() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "frozen", &[("a", 1)]);
        world.set_stages(&[
            world.stage("a", json!({"afterStageTasks": [{"type": "TimedWait", "waitTime": "1h"}]}))
        ]);
        world.add_snapshot(0);
        let run = world.initialized_run("one", "Run", "0");
        world.mark(&run, "", "Succeeded");
        let set = |pointer: &str, value: Value| {
            world
                .alice
                .update(&run, "/status", |run| *run["status"].pointer_mut(pointer).unwrap() = value.clone())
        };
        let wait = "/stagedUpdateStrategySnapshot/stages/0/afterStageTasks/0/waitTime";
        for (pointer, value, field) in [
            ("/conditions", json!([condition("Initialized", "True", 1)]), "conditions"),
            ("/conditions/0/status", json!("False"), "conditions"),
            ("/conditions/1/status", json!("Unknown"), "conditions"),
            ("/resourceSnapshotIndexUsed", json!("9"), "resourceSnapshotIndexUsed"),
            ("/appliedStrategy/type", json!("ReportDiff"), "appliedStrategy"),
            (wait, json!("1s"), "stagedUpdateStrategySnapshot"),
            ("/stagesStatus/0/clusters", json!([]), "stagesStatus"),
        ] {
            set(pointer, value).denied("run-status-frozen", &format!("status.{field}"));
        }
        set(wait, json!("1h0m0s")).clean();
        set("/conditions/1/message", json!("a note")).clean();
    }
}

#[test]
fn who_started_a_run_is_recorded_and_cannot_be_forged() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "starter", &[("a", 1)]);
        let claiming = |user: Value| json!({"metadata": {"annotations": {"fleetgate.dev/started-by": user}}});
        let starter = |run: Value| run["metadata"]["annotations"]["fleetgate.dev/started-by"].clone();
        let restored = merged(&world.run("restored", "Stop"), claiming("mallory".into()));
        assert_eq!(starter(world.alice.create(&restored).clean()), Value::Null);
        let run = merged(&world.run("one", "Run"), claiming("mallory".into()));
        assert_eq!(starter(world.alice.create(&run).clean()), "alice");

        let bob = world.hub.user("bob");
        bob.patch(&run, claiming("bob".into())).denied("actor-forged", STARTED_BY);
        world.hub.hub_agent().patch(&run, claiming("mallory".into())).denied("actor-forged", STARTED_BY);
        assert_eq!(starter(bob.patch(&run, claiming(Value::Null)).clean()), "alice");
        assert_eq!(
            starter(
                bob.patch(&run, merged(&claiming("mallory".into()), json!({"spec": {"state": "Stop"}})))
                    .clean()
            ),
            "alice"
        );
        assert_eq!(starter(bob.patch(&run, json!({"spec": {"state": "Run"}})).clean()), "bob");
    }
}

#[test]
fn a_placement_whose_selectors_never_resolved_gets_a_denial_that_says_why() {
    for scope in SCOPES {
        let world = World::with_clusters(guarded(), scope, "unresolved", &[("a", 1)]);
        let unknown =
            json!({"spec": {"resourceSelectors": [{"group": "", "version": "v1", "kind": "Gizmo"}]}});
        world.hub.break_glass().create(&merged(&world.placement(), unknown)).ok();
        world.alice.create(&world.strategy()).ok();
        let reply = world.alice.create(&world.run("one", "Run"));
        assert!(!reply.is_denied_by("run-not-scheduled"), "waiting would not help: {reply:#?}");
        assert_says(&reply.denied("run-selection", PLACEMENT), &["Gizmo"]);
    }
}
