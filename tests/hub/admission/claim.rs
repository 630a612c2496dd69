//! At most one active run per placement.

use std::sync::Barrier;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::assert_says;
use crate::support::{
    Balancer, Reply, SCOPES, Scope, World, condition, guarded, items, merged, name_of, text, wait_until,
};

/// Sends one request for each item at the same moment.
pub fn all_at_once<T: Sync>(items: &[T], request: impl Fn(&T) -> Reply + Sync) -> Vec<Reply> {
    let start = Barrier::new(items.len());
    std::thread::scope(|threads| {
        let sent = items.iter().map(|item| {
            threads.spawn(|| {
                start.wait();
                request(item)
            })
        });
        sent.collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn claim_of(world: &World) -> Option<Value> {
    let key = if world.scope == Scope::Cluster { world.name.clone() } else { format!("{0}/{0}", world.name) };
    let leases = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "fleet-gate"}});
    world
        .hub
        .admin
        .list(&leases, "fleetgate.dev/claim")
        .into_iter()
        .find(|lease| lease["metadata"]["annotations"]["fleetgate.dev/placement"] == key)
}

#[test]
fn sixteen_requests_at_once_over_two_replicas_admit_exactly_one_in_each_of_fifty_rounds() {
    let hub = guarded();
    let worlds = SCOPES.map(|scope| World::staged(hub, scope, "race", &[("a", 1)]));
    let stopped = worlds.each_ref().map(|world| {
        (0..8)
            .map(|n| world.alice.create(&world.run_of_first(&format!("old{n}"), "Stop")).ok())
            .collect::<Vec<_>>()
    });
    let refusals = || {
        hub.replicas.each_ref().map(|replica| replica.metric(&["fleetgate_findings_total", "run-conflict"]))
    };
    let before = refusals();
    for round in 0..50 {
        let world = &worlds[round % 2];
        let stopped = &stopped[round % 2];
        // Every other one has no index, and so is stored as starting.
        let new = (0..8).map(|n| (true, world.run_of(&format!("r{round}x{n}"), "Run", ["0", ""][n % 2])));
        let requests: Vec<_> = new.chain(stopped.iter().map(|run| (false, run.clone()))).collect();
        let replies = all_at_once(&requests, |(is_new, run)| {
            if *is_new { world.alice.create(run) } else { world.set_state(run, "Run") }
        });

        let (admitted, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(Reply::is_ok);
        assert_eq!(admitted.len(), 1, "round {round}: {admitted:#?} {refused:#?}");
        let winner = &admitted[0].body;
        for reply in refused {
            assert_says(&reply.denied("run-conflict", "spec.state"), &[name_of(winner)]);
        }
        let stored = hub.admin.list(winner, "");
        let active = stored.iter().filter(|run| {
            run["spec"]["placementName"] == world.name
                && (run["spec"]["state"] == "Run" || !crate::release::annotation(run, "hold").is_null())
        });
        assert_eq!(active.map(name_of).collect::<Vec<_>>(), [name_of(winner)]);
        world
            .alice
            .patch(
                winner,
                json!({"metadata": {"annotations": {"fleetgate.dev/hold": null}}, "spec": {"state": "Stop"}}),
            )
            .ok();
    }
    assert!(
        refusals().iter().zip(before).all(|(after, before)| *after > before),
        "one replica saw none of the requests"
    );
}

#[test]
fn runs_on_different_placements_never_block_each_other() {
    let worlds: Vec<_> = (0..8)
        .flat_map(|n| SCOPES.map(|scope| World::staged(guarded(), scope, &format!("apart{n}"), &[("a", 1)])))
        .collect();
    all_at_once(&worlds, |world| world.alice.create(&world.run("one", "Run")))
        .into_iter()
        .for_each(|reply| drop(reply.ok()));

    // The same name in the other scope is another placement.
    let cluster = &worlds[0];
    let namespaced = &worlds[1];
    let twin = merged(&namespaced.placement(), json!({"metadata": {"name": cluster.name}}));
    namespaced.alice.create(&twin).ok();
    let run = merged(&namespaced.run("twin", "Run"), json!({"spec": {"placementName": cluster.name}}));
    wait_until(
        "the twin to be scheduled",
        || namespaced.alice.create(&run),
        |reply| !reply.is_denied_by("run-not-scheduled"),
    )
    .ok();
}

#[test]
fn finishing_stopping_or_deleting_the_active_run_frees_the_placement_at_once() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "frees", &[("a", 1)]);
        let finish = |run: &Value, name, status| {
            world.hub.hub_agent().patch_status(run, json!({"conditions": [condition(name, status, 1)]}))
        };
        let ends: [&dyn Fn(&Value) -> Reply; 6] = [
            &|run| finish(run, "Succeeded", "True"),
            &|run| finish(run, "Succeeded", "False"),
            &|run| finish(run, "Initialized", "False"),
            &|run| world.set_state(run, "Stop"),
            &|run| world.alice.delete(run),
            &|run| {
                world.alice.patch(run, json!({"metadata": {"finalizers": ["example.com/held"]}})).ok();
                world.alice.delete(run)
            },
        ];
        let mut active = world.alice.create(&world.run("first", "Run")).ok();
        for (n, end) in ends.iter().enumerate() {
            let next = world.run(&format!("next{n}"), "Run");
            let message = world.alice.create(&next).denied("run-conflict", "spec.state");
            assert_says(
                &message,
                &[&format!("run {:?} is still rolling out", name_of(&active)), "fleetgate stop"],
            );
            end(&active).ok();
            active = world.alice.create(&next).ok();
        }
    }
}

#[test]
fn a_dry_run_a_denied_run_and_a_duplicate_name_hold_nothing() {
    for scope in SCOPES {
        let world = World::staged(guarded(), scope, "holds-nothing", &[("a", 1)]);
        world.alice.dry_run().create(&world.run("dry", "Run")).ok();
        world
            .alice
            .create(&world.run_of("doomed", "Run", "7"))
            .denied("run-snapshot-missing", "spec.resourceSnapshotIndex");
        world.alice.create(&world.run("taken", "Stop")).ok();
        let duplicate = world.alice.create(&world.run("taken", "Run"));
        assert_eq!((duplicate.code, text(&duplicate.body["reason"])), (409, "AlreadyExists"));
        assert_eq!(claim_of(&world), None);

        let generated = merged(
            &world.run("", "Run"),
            json!({"metadata": {"name": null, "generateName": world.named("")}}),
        );
        let run = world.alice.create(&generated).ok();
        assert_says(
            text(&claim_of(&world).unwrap()["metadata"]["annotations"]["fleetgate.dev/attempts"]),
            &[name_of(&run), text(&run["metadata"]["uid"])],
        );
        super::soon_denied("run-conflict", "spec.state", || {
            world.alice.dry_run().create(&world.run("dry", "Run"))
        });
    }
}

#[test]
fn a_run_stored_without_a_claim_is_still_the_active_one() {
    let world = World::staged(guarded(), Scope::Namespaced, "unclaimed", &[("a", 1)]);
    world.hub.break_glass().create(&world.run("forced", "Run")).ok();
    super::soon_denied("run-conflict", "spec.state", || {
        world.alice.dry_run().create(&world.run("next", "Run"))
    });
    assert_eq!(claim_of(&world), None);
}

#[test]
fn a_claim_that_cannot_be_read_refuses_the_run_and_says_how_to_mend_it() {
    let world = World::staged(guarded(), Scope::Cluster, "undecided", &[("a", 1)]);
    let run = world.alice.create(&world.run("one", "Run")).ok();
    world
        .hub
        .admin
        .patch(
            &merged(
                &claim_of(&world).unwrap(),
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}),
            ),
            json!({"metadata": {"annotations": {"fleetgate.dev/attempts": "?"}}}),
        )
        .ok();
    world.set_state(&run, "Stop").ok();
    let message = world.set_state(&run, "Run").deferred("run-claim-undecided", "spec.state");
    let command = message.split("kubectl ").nth(1).unwrap().split(". Try again").next().unwrap();
    assert!(world.hub.kubectl(&command.split(' ').collect::<Vec<_>>(), &Value::Null).0);
    world.set_state(&run, "Run").ok();
}

/// Takes a minute: that is how long an attempt is pending.
#[test]
fn a_run_that_a_later_webhook_refuses_blocks_others_for_a_minute_and_never_its_own_retry() {
    let worlds = SCOPES.map(|scope| World::staged(guarded(), scope, "vetoed", &[("a", 1)]));
    let [retried, abandoned] = &worlds;
    let veto = json!({
        "name": "veto.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": Balancer::start().url()},
        "objectSelector": {"matchLabels": {"veto": "true"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}],
    });
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "veto"}, "webhooks": [veto]});
    guarded().admin.create(&configuration).ok();
    for world in &worlds {
        let vetoed = merged(&world.run("vetoed", "Run"), json!({"metadata": {"labels": {"veto": "true"}}}));
        wait_until("the veto", || world.alice.dry_run().create(&vetoed).code, |&code| code == 500);
        assert_says(text(&world.alice.create(&vetoed).body["message"]), &["veto.example.com"]);
        assert_says(
            &world.alice.create(&world.run("other", "Run")).deferred("run-conflict", "spec.state"),
            &["may still be stored", "try again in"],
        );
    }
    retried.alice.create(&retried.run("vetoed", "Run")).ok();

    let attempts: Value = serde_json::from_str(text(
        &claim_of(abandoned).unwrap()["metadata"]["annotations"]["fleetgate.dev/attempts"],
    ))
    .unwrap();
    let attempted: Timestamp = text(&items(&attempts)[0]["time"]).parse().unwrap();
    let sleep_until = |seconds| {
        std::thread::sleep(
            Duration::try_from((attempted + Duration::from_secs(seconds)).duration_since(Timestamp::now()))
                .unwrap_or_default(),
        )
    };
    // The API server may go on with a write for 34 s.
    sleep_until(35);
    abandoned.alice.create(&abandoned.run("other", "Run")).deferred("run-conflict", "spec.state");
    sleep_until(61);
    let other = abandoned.alice.create(&abandoned.run("other", "Run")).ok();

    abandoned.alice.delete(&other).ok();
    wait_until("the leader to clean up the claim", || claim_of(abandoned), Option::is_none);
    assert!(claim_of(retried).is_some(), "the claim of an active run was cleaned up");
}

#[test]
fn a_refused_update_leaves_the_object_in_place_under_kubectl_apply_force() {
    let world = World::staged(guarded(), Scope::Cluster, "force", &[("a", 1)]);
    let apply = |manifest: &Value| world.hub.kubectl(&["apply", "--force", "-f", "-"], manifest);
    for manifest in [world.placement(), world.run("one", "Run"), world.run("two", "Stop")] {
        assert!(apply(&manifest).0);
    }
    let bad_placement =
        merged(&world.placement(), json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1}}}}));
    for (manifest, rule) in
        [(bad_placement, "[rolling-update-unused]"), (world.run("two", "Run"), "[run-conflict]")]
    {
        let before = world.alice.get(&manifest);
        let (applied, said) = apply(&manifest);
        assert!(!applied);
        assert_says(&said, &["Forbidden", rule]);
        assert_eq!(world.alice.get(&manifest), before);
    }
}
