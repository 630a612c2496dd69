//! What replicas of different builds share: the certificates and the Leases.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::load::{Upgraded, create_anew, is_leaders_lease, recorded};
use super::{Build, Mode};
use crate::admission::assert_says;
use crate::serve::certificates::served;
use crate::staged::approval;
use crate::support::{
    Gate, Hub, Printed, Scope, World, certificates, items, merged, name_of, text, wait_until,
};

const ATTEMPTS: &str = "fleetgate.dev/attempts";

fn claim_before<'u>(upgraded: &'u Upgraded, world: &World) -> &'u Value {
    let key = if world.scope == Scope::Cluster { world.name.clone() } else { format!("{0}/{0}", world.name) };
    upgraded.before(|object| object["metadata"]["annotations"]["fleetgate.dev/placement"] == key)
}

/// The stored serving certificate has expired for good, and its CA lasts until the end of 2034.
#[test]
fn the_stored_ca_is_published_and_signs_a_new_serving_certificate_until_it_is_due_for_rotation() {
    // A third of the life of a CA under the default --cert-lifetime.
    const ROTATION_LEAD: SignedDuration = SignedDuration::from_hours(2160 * 10 / 3);
    let upgraded = Mode::Guard.upgraded();
    let hub = &upgraded.hub;
    let secret = upgraded.before_named(&Gate::secret());
    let old = &secret["data"];
    let new = hub.admin.get(secret)["data"].take();
    // This connection trusts only the published bundle.
    assert_eq!([served(hub, &upgraded.gate)], certificates(&new["tls.crt"])[..]);
    assert_ne!(new["tls.crt"], old["tls.crt"]);

    let ca = certificates(&old["ca.crt"]).remove(0);
    let expires = x509_parser::parse_x509_certificate(&ca).unwrap().1.validity().not_after.timestamp();
    if Timestamp::now() + ROTATION_LEAD < Timestamp::from_second(expires).unwrap() {
        assert_eq!((&new["ca.crt"], &new["ca.key"]), (&old["ca.crt"], &old["ca.key"]));
        assert_eq!(Gate::ca_bundle(hub), old["ca.crt"]);
    } else {
        assert_ne!(certificates(&Gate::ca_bundle(hub)).last(), Some(&ca), "no new CA is published");
    }
}

#[test]
fn the_lease_of_a_leader_that_died_is_taken_over() {
    for mode in Mode::BOTH {
        let upgraded = mode.upgraded();
        let old = upgraded.before(is_leaders_lease);
        assert!(old["spec"]["holderIdentity"].is_string());
        wait_until("this build to lead", || upgraded.gate.leads(), |&leads| leads);
        let new = upgraded.hub.admin.get(old);
        assert_says(text(&new["spec"]["holderIdentity"]), &[&format!("_{}_", upgraded.gate.pid())]);
        assert_eq!(new["metadata"]["uid"], old["metadata"]["uid"]);
        assert_eq!(new["spec"]["leaseTransitions"], old["spec"]["leaseTransitions"].as_u64().unwrap() + 1);
    }
}

#[test]
fn a_stored_claim_keeps_other_runs_out_while_it_is_new_and_then_gives_way() {
    let upgraded = Mode::Guard.upgraded();
    for world in Mode::Guard.worlds("claimed") {
        let admin = &world.hub.admin;
        let claim = claim_before(upgraded, &world);
        // As if a released replica had admitted its run at that time. The leader may clean up an old claim.
        let store_dated = |time: Timestamp| {
            let mut attempts: Value =
                serde_json::from_str(text(&claim["metadata"]["annotations"][ATTEMPTS])).unwrap();
            attempts[0]["time"] = json!(time);
            let annotations = json!({ATTEMPTS: attempts.to_string()});
            let metadata = json!({"uid": null, "resourceVersion": null, "annotations": annotations});
            let deleted = admin.delete(claim);
            assert!(deleted.is_ok() || deleted.code == 404, "{deleted:?}");
            admin.create(&merged(claim, json!({"metadata": metadata}))).ok();
        };
        let run = world.run("two", "Run");
        store_dated(Timestamp::now());
        let refusal = world.alice.create(&run).deferred("run-conflict", "spec.state");
        assert_says(&refusal, &[&world.named("one"), "may still be stored"]);

        store_dated(Timestamp::now() - SignedDuration::from_mins(2));
        world.alice.create(&run).ok();
        assert_says(text(&admin.get(claim)["metadata"]["annotations"][ATTEMPTS]), &[name_of(&run)]);
    }
}

/// People upgrade the command before the server. This build's leader would replace the settings, so none runs.
#[test]
fn commands_go_by_the_settings_that_a_released_leader_has_stated() {
    let hub = Hub::borrowed();
    let world = World::staged(&hub, Scope::Cluster, "stated-earlier", &[("a", 1)]);
    world.set_stages(&[
        world.stage("none", json!({"afterStageTasks": approval()})),
        world.stage("a", json!({})),
    ]);
    let plan = || world.cli(&["plan", &world.name, "--strategy", &world.name]);
    let only_in_drive_mode = "the run will wait there all the same";
    let by_default = plan().ok();
    assert!(!by_default.contains(only_in_drive_mode), "{by_default}");

    let lease = recorded(Build::AtFb976e1, Mode::Drive).into_iter().find(is_leaders_lease).unwrap();
    create_anew(&hub, &lease);
    // That leader ran with --rule=run-empty-gate=deny.
    let as_stated = plan();
    assert_eq!(as_stated.code, Some(1), "{as_stated:#?}");
    assert_says(&as_stated.out, &["run-empty-gate", only_in_drive_mode]);
    // Without the leader's report of its sources and sinks, this would be "unchecked".
    let doctor = Printed::of(&mut hub.command(&["doctor", "-o", "json"]));
    let doctor: Value = serde_json::from_str(&doctor.out).unwrap();
    let endpoints = items(&doctor["checks"]).iter().find(|check| check["check"] == "endpoints").unwrap();
    assert_eq!(endpoints["status"], "ok", "{endpoints:#}");
}
