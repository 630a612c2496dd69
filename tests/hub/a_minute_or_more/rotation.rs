//! Replicas that restart, and self-managed certificates that are replaced, under steady writes.

use std::time::Duration;

use rustix::process::Signal;

use crate::serve::certificates::served;
use crate::support::abuse::while_writing;
use crate::support::{Balancer, Gate, Hub, certificates, eventually, text, wait_until};

#[test]
fn a_rolling_restart_a_renewal_and_a_full_ca_rotation_fail_no_request() {
    let hub = Hub::start();
    let balancer = Balancer::start();
    let spawn = || {
        Gate::spawn(
            &hub,
            Some(&balancer.url()),
            &["--cert-lifetime=45s", "--shutdown-delay=10s", "--lease-duration=1h"],
        )
    };
    let route = |replicas: &[Gate]| {
        balancer.route_to(&replicas.iter().map(|replica| replica.listen.as_str()).collect::<Vec<_>>())
    };
    let mut replicas = vec![spawn(), spawn()];
    replicas.iter().for_each(Gate::wait_until_ready);
    route(&replicas);
    hub.wait_until_consulted();
    let first_ca = certificates(&Gate::ca_bundle(&hub));
    let first_served = served(&hub, &replicas[0]);

    while_writing(&hub, || {
        for _ in 0..2 {
            replicas.push(spawn());
            replicas[2].wait_until_ready();
            route(&replicas);
            let mut old = replicas.remove(0);
            old.signal(Signal::TERM);
            wait_until(
                "it to turn unready",
                || old.ops("/readyz"),
                |(_, said)| said.contains("shutting down"),
            );
            // A Service goes on sending to a pod for a moment after that.
            std::thread::sleep(Duration::from_secs(1));
            route(&replicas);
            assert!(old.exits_cleanly());
        }
        let holder = || {
            hub.admin
                .send(
                    "GET",
                    "/apis/coordination.k8s.io/v1/namespaces/fleet-gate/leases/fleetgate-leader",
                    None,
                )
                .ok()
        };
        wait_until("the Lease to be handed over, an hour before it would expire", holder, |lease| {
            let holder = text(&lease["spec"]["holderIdentity"]);
            holder.is_empty()
                || replicas.iter().any(|replica| holder.contains(&format!("_{}_", replica.pid())))
        });

        // The API server keeps its connections, so new ones are made here too, all along.
        let probe = || {
            (
                replicas.iter().map(|replica| served(&hub, replica)).collect::<Vec<_>>(),
                certificates(&Gate::ca_bundle(&hub)),
            )
        };
        assert_eq!(
            wait_until("the renewal", probe, |(served, _)| !served.contains(&first_served)).1,
            first_ca
        );

        // Each step of the rotation lasts only seconds, so a watch keeps them all.
        let versions = hub.admin.versions_after(&hub.admin.get(&Gate::configuration("Validating")));
        hub.admin.delete(&Gate::secret()).ok();
        wait_until("the old CA to be dropped", probe, |(_, trusted)| !trusted.contains(&first_ca[0]));
        let mut steps = Vec::new();
        eventually("the watch to catch up", || {
            for version in versions.try_iter() {
                steps.push(certificates(&version["webhooks"][0]["clientConfig"]["caBundle"]));
            }
            match steps.last() {
                Some(trusted) if !trusted.contains(&first_ca[0]) => Ok(()),
                _ => Err(steps.len()),
            }
        });
        steps.dedup();
        let old = &first_ca[0];
        let new = &steps[0][1];
        let steps: Vec<_> = steps.iter().map(Vec::from_iter).collect();
        assert_eq!(steps, [vec![old, new], vec![new, old], vec![new]]);
    });
    assert!(
        replicas[0].metric(&["fleetgate_certificate_expiry_timestamp_seconds"])
            > jiff::Timestamp::now().as_second() as f64
    );
}
