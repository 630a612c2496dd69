//! What replicas of different builds share: the certificates and the Leases.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Mode;
use super::load::Upgraded;
use crate::admission::assert_says;
use crate::serve::certificates::served;
use crate::support::{Gate, SCOPES, Scope, World, certificates, merged, name_of, text, wait_until};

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
    let (hub, secret) = (&upgraded.hub, upgraded.before_named(&Gate::secret()));
    let (old, new) = (&secret["data"], hub.admin.get(secret)["data"].take());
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
        let old = upgraded.before(|object| name_of(object) == "fleetgate-leader");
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
    for scope in SCOPES {
        let world = upgraded.world(scope, "claimed");
        let (admin, claim) = (&world.hub.admin, claim_before(upgraded, &world));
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
        let refusal = world.alice.create(&run).denied("run-conflict", "spec.state");
        assert_says(&refusal, &[&world.named("one"), "may still be stored"]);

        store_dated(Timestamp::now() - SignedDuration::from_mins(2));
        world.alice.create(&run).ok();
        assert_says(text(&admin.get(claim)["metadata"]["annotations"][ATTEMPTS]), &[name_of(&run)]);
    }
}
