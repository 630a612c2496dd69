//! The rows of "While fleetgate is down" that `serve::outage` leaves out.

use rustix::process::Signal;
use serde_json::json;

use crate::policy::{freeze, policy};
use crate::release::annotated;
use crate::support::{GROUP, Gate, Hub, SCOPES, World, condition, items, merged, wait_until};

const ANNOTATIONS: [&str; 8] = [
    "started-by",
    "follows",
    "follows-uids",
    "supersedes",
    "supersedes-uid",
    "superseded-by",
    "freeze-exemption",
    "freeze-exempted",
];

#[test]
fn binding_status_is_never_sent_a_hang_delays_a_stop_little_and_an_outage_loosens_no_safeguard() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    let worlds = SCOPES.map(|scope| World::staged(&hub, scope, "unreached", &[("a", 1)]));
    let [alice, agent] = [hub.user("alice"), hub.hub_agent()].map(|client| client.dry_run());
    let reviews = || gate.metric(&["fleetgate_review_duration_seconds_count"]);
    for world in &worlds {
        world.alice.create(&annotated(&world.run("held", "Stop"), "hold", "later")).ok();
        world.alice.create(&policy(world, freeze(3600, 7200))).ok();
        // What earlier tests left on this hub may draw a review meanwhile.
        let reviews_drawn = || {
            let before = reviews();
            alice
                .patch_status(&world.binding("a-1"), json!({"conditions": [condition("Applied", "True", 1)]}))
                .ok();
            agent.patch(&world.binding("a-1"), world.binding_to(0)).ok();
            hub.break_glass().dry_run().create(&world.run("forced", "Run")).ok();
            reviews() - before
        };
        wait_until("writes that draw no review", reviews_drawn, |&drawn| drawn == 0.0);
    }

    let active = worlds[0].start_first("active");
    gate.signal(Signal::STOP);
    worlds[0].set_state(&active, "Stop").ok();
    for kind in ["Validating", "Mutating"] {
        let configuration = hub.admin.get(&Gate::configuration(kind));
        for hook in items(&configuration["webhooks"]).iter().filter(|hook| hook["failurePolicy"] == "Ignore")
        {
            assert!(hook["timeoutSeconds"].as_u64().unwrap() <= 3, "{hook:#}");
        }
    }

    drop(gate);
    for world in &worlds {
        let held = world.run("held", "Stop");
        let rules = policy(world, freeze(3600, 7200));
        for client in [&alice, &agent] {
            client.create(&merged(&rules, json!({"metadata": {"name": "another"}}))).unreachable();
            client.patch(&rules, json!({"spec": {"freeze": null}})).unreachable();
            client
                .patch(&held, json!({"metadata": {"annotations": {"fleetgate.dev/hold": null}}}))
                .unreachable();
            for key in ANNOTATIONS {
                client.patch(&held, annotated(&json!({}), key, "x")).unreachable();
            }
            client.patch(&world.placement(), annotated(&json!({}), "rolling-update", "{}")).unreachable();
        }
        alice.patch(&held, annotated(&json!({}), "hold", "another reason")).ok();
        alice.patch(&rules, json!({"metadata": {"labels": {"a": "b"}}})).ok();
        world.alice.delete(&rules).ok();
    }
    let legacy = merged(&active, json!({"apiVersion": format!("{GROUP}/v1alpha1")}));
    agent.patch_status(&legacy, json!({})).unreachable();
}
