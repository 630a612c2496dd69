//! Checks, notices and protection from deletion, and what runs and placements record of them.

use serde_json::{Value, json};

use super::{Build, Mode};
use crate::admission::assert_says;
use crate::release::wait_for_the_leader_to_look;
use crate::support::name_of;

#[test]
fn a_run_that_was_exempted_from_a_check_passes_the_gate_without_it() {
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "check-exempt") {
        let run = world.run("one", "Run");
        wait_for_the_leader_to_look(&world);
        let shown = world.cli(&["status", name_of(&run), "-o", "json"]).json();
        let exemption =
            json!({"policy": world.name, "check": "errors", "user": "carol", "reason": "known noise"});
        assert_eq!(shown["run"]["exemptions"], json!([exemption]));
        // This hub has no source of metrics, so the check cannot pass.
        world.approve(&world.alice, &world.request(&run, "before", "prod")).ok();
        world.succeeds(&run);
    }
}

#[test]
fn a_notice_that_was_sent_is_not_sent_again_and_the_next_one_is() {
    let sink = &Mode::Drive.upgraded().sink;
    for world in Mode::Drive.worlds_of(Build::AtFb976e1, "notified") {
        let run = world.run("one", "Run");
        wait_for_the_leader_to_look(&world);
        world.approve(&world.alice, &world.request(&run, "before", "prod")).clean();
        sink.receives(&["run.Succeeded", name_of(&run)]);
        // A sink gets its notices in order, so a repeated one would have come by now.
        let notices = sink.posts().into_iter().map(|call| call.json());
        let of_run = notices.filter(|notice| notice["subject"] == name_of(&run));
        let events: Vec<Value> = of_run.map(|notice| notice["data"]["event"].clone()).collect();
        assert_eq!(events, ["Approved", "Succeeded"]);
    }
}

#[test]
fn a_stored_reason_for_a_removal_no_longer_confirms_a_deletion() {
    for world in Mode::Guard.worlds_of(Build::AtFb976e1, "protected") {
        let delete = || world.alice.dry_run().delete(&world.placement());
        let refusal = delete().denied("placement-delete-protected", "metadata.name");
        assert_says(&refusal, &["fleetgate.dev/confirm-deletion=REASON"]);
        world.confirm_deletion();
        delete().ok();
    }
}
