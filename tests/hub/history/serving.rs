//! Admission and the loop beside a history.

use serde_json::json;

use super::relay::{Answer, Relay};
use super::{
    add_history, assert_lists_no_history, clear, count, gated_world, requiring_approval, without_gate,
};
use crate::support::{Hub, SCOPES};

/// The two stopped runs that were written last, and the request of each.
const READS_OF_STOPPED: usize = 4;

#[test]
fn admission_and_the_loop_read_no_history() {
    let hub = Hub::borrowed();
    let worlds = SCOPES.map(|scope| gated_world(&hub, scope, "long"));
    for world in &worlds {
        add_history(world);
        world.alice.create(&requiring_approval(world)).ok();
    }
    let (relay, gate) = Relay::with_ready_replica(&hub, "fleetgate-drive.kubeconfig", &["--loops=staged"]);
    for world in &worlds {
        for number in 0..super::STOPPED {
            world.reaches(
                &world.run(&format!("halted-{number:02}"), "Stop"),
                "Progressing",
                "UpdateRunStopped",
            );
        }
    }
    for world in &worlds {
        let alice = world.alice.dry_run();
        let run = world.run_of("new", "Run", "0");
        let reads = relay.reads_of(|| drop(alice.patch(&world.strategy(), without_gate(world)).ok()));
        assert_lists_no_history(&reads);
        assert_eq!(
            (count(&reads, &world.named("")), count(&reads, "resourceVersion=0")),
            (0, 0),
            "{reads:#?}"
        );

        let reads = relay.reads_of(|| drop(alice.create(&run).ok()));
        assert_lists_no_history(&reads);
        assert_eq!((count(&reads, "-done-"), count(&reads, "-halted-")), (0, READS_OF_STOPPED), "{reads:#?}");

        let reads = relay.reads_of(|| {
            world.alice.create(&run).ok();
            world.approve(&hub.user("bob"), &world.asks(&run, "before", "a")).ok();
            world.succeeds(&run);
        });
        assert_lists_no_history(&reads);
        let live_fleets = count(&reads, &format!("placements/{}", world.name));
        assert_eq!(count(&reads, "-done-"), 0, "{reads:#?}");
        assert!(
            live_fleets >= 4 && count(&reads, "-halted-") <= READS_OF_STOPPED * live_fleets,
            "{reads:#?}"
        );
    }
    drop(gate);
    worlds.iter().for_each(clear);
}

#[test]
fn a_strategy_keeps_its_gate_for_a_run_that_the_cache_has_not_seen_start() {
    let hub = Hub::borrowed();
    let worlds = SCOPES.map(|scope| gated_world(&hub, scope, "unseen"));
    let resumed = worlds.each_ref().map(|world| {
        world.alice.create(&requiring_approval(world)).ok();
        world.alice.create(&world.run("resumed", "Initialize")).ok()
    });
    let relay = Relay::start(&hub, "fleetgate.kubeconfig");
    relay.answer(|path| {
        (path.contains("stagedupdateruns?") && path.contains("watch=true")).then_some(Answer::Never)
    });
    let gate = relay.serve(&hub, &[]);
    gate.wait_until_ready();
    for (world, resumed) in worlds.iter().zip(&resumed) {
        let remove_gate = || world.alice.dry_run().patch(&world.strategy(), without_gate(world));
        remove_gate().ok();
        hub.break_glass().patch(resumed, json!({"spec": {"state": "Run"}})).ok();
        assert!(remove_gate().denied("required-gate", "spec.stages").contains("resumed"));
        hub.break_glass().patch(resumed, json!({"spec": {"state": "Stop"}})).ok();
        remove_gate().ok();
        hub.break_glass().create(&world.run("created", "Run")).ok();
        assert!(remove_gate().denied("required-gate", "spec.stages").contains("created"));
    }
    drop(gate);
    worlds.iter().for_each(clear);
}
