//! Checks in guard mode, with the test in the place of KubeFleet's controller.

use serde_json::json;

use super::*;
use crate::support::{Gate, Monitored, condition, in_both_scopes, reason};

#[test]
fn the_leader_judges_approves_and_holds_for_another_controller_and_nobody_forges_its_verdict() {
    let monitored = Monitored::shared();
    let hub = Hub::borrowed();
    let file = hub.dir.join("guard-endpoints.yaml");
    std::fs::write(
        &file,
        json!({"sources": {"metrics": {"url": monitored.prometheus, "interval": "1s", "delay": "0s"}}})
            .to_string(),
    )
    .unwrap();
    let _gate = Gate::start(&hub, &["--endpoints", file.to_str().unwrap()]);
    in_both_scopes(|scope| {
        let world = canary_world(&hub, scope, "stock-checked");
        // This Prometheus does not scrape this hub, so the query makes the series.
        let set_rate = |rate: f64, more: Value| {
            let series =
                |short| format!(r#"label_replace(vector({rate}), "cluster", "$placement-{short}", "", "")"#);
            let query =
                json!({"query": format!("{} or {}", series("canary-1"), series("canary-2")), "warmUp": null});
            set_policy(&world, json!({"checks": [check(merged(&more, query))]}));
        };
        set_rate(0.5, json!({"onFailure": "RollBack"}));
        world.add_snapshot(0);
        let run = world.initialized_run("one", "Run", "0");
        for (at, short) in ["canary-1", "canary-2"].into_iter().enumerate() {
            hub.hub_agent().patch(&world.binding(short), world.binding_to(0)).ok();
            world.mark(&run, &format!("/stagesStatus/0/clusters/{at}"), "Succeeded");
        }
        let request = hub.hub_agent().create(&world.request(&run, "after", "canary")).ok();
        world.mark(&run, "/stagesStatus/0/afterStageTaskStatus/0", "ApprovalRequestCreated");

        let why = wait_for_annotation(&world, &run, "fleetgate.dev/not-rolled-back", "");
        assert_eq!(why, "KubeFleet's controller drives the runs, and this needs --loops staged");
        wait_for_annotation(&world, &run, "fleetgate.dev/hold", "check failed: errors: 0 of 2 in bounds");
        let forged = json!({"conditions": [condition(CHECKS, "True", 1)]});
        world
            .alice
            .patch_status(&request, forged.clone())
            .denied("check-verdict-forged", "status.conditions");
        assert_eq!(reason(&hub.hub_agent().patch_status(&request, forged).ok()["status"], CHECKS), "Failed");
        world.approve(&world.alice, &request).denied("check", "status.conditions");

        set_rate(0.0, json!({"approves": true}));
        wait_for_verdict(&world, &request, "Passed", "2 of 2 in bounds");
        world.cli(&["start", crate::support::name_of(&run)]).ok();
        let approved = wait_until(
            "the approval",
            || world.alice.get(&request)["status"].take(),
            |status| reason(status, "Approved") == "ChecksPassed",
        );
        assert!(
            text(&find_condition(&approved, "fleetgate.dev/ApprovedBy")["message"]).contains("fleetgate")
        );

        // The run has not gone on yet, so it waits when the pass is lost, and is let go when that is back.
        set_rate(f64::NAN, json!({"approves": true}));
        wait_for_annotation(&world, &run, "fleetgate.dev/hold", "policy: ");
        set_rate(0.0, json!({"approves": true}));
        crate::policy::wait_for_state(&world, &run, "Run");
        world.alice.delete(&policy(&world, json!({}))).ok();
        world.alice.delete(&run).ok();
    });
}
