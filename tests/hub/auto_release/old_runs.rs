//! Which runs are deleted.

use serde_json::{Value, json};

use super::{at_gate, finish, released, run, runs};
use crate::policy::policy;
use crate::support::{Scope, in_both_scopes, wait_until};

#[test]
fn discarded_runs_beyond_ten_go_with_their_requests() {
    let world = released(Scope::Namespaced, "discards", "0s");
    let mut requests = Vec::new();
    for number in 2..=13 {
        world.edit_app(&number.to_string());
        requests.push(at_gate(&world, number));
    }
    wait_until("the oldest to go", || world.alice.get(&run(&world, 2)), Value::is_null);
    assert_eq!(world.alice.get(&requests[0]), Value::Null);
    assert_eq!(runs(&world).len(), 12);
}

#[test]
fn a_retention_spares_kept_releases_withdrawals_and_runs_from_git() {
    in_both_scopes(|scope| {
        let world = released(scope, "retained", "0s");
        world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": 2}})).ok();
        for number in 2..=7 {
            world.edit_app(&number.to_string());
            at_gate(&world, number);
            if number <= 3 {
                finish(&world, number);
            }
        }
        world
            .alice
            .patch(
                &run(&world, 5),
                json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}}),
            )
            .ok();
        world.cli(&["reject", &world.name, "-m", "no"]).ok();
        world.edit_app("8");
        at_gate(&world, 8);

        world
            .alice
            .create(&policy(&world, json!({"retention": {"superseded": "1s", "succeeded": "1s"}})))
            .clean();
        wait_until(
            "the pruning",
            || runs(&world),
            |runs| *runs == ["run-2", "run-3", "run-5", "run-7", "run-8"],
        );
    });
}
