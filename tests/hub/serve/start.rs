//! Starting up: failures, readiness, and the shared certificate.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::admission::assert_says;
use crate::support::{
    FLEETGATE, GROUP, Gate, Hub, Printed, free_address, guarded, items, merged, text, wait_until,
};

/// Returns all that a failed start printed.
fn failure(kubeconfig: &Path, flags: &[&str]) -> String {
    let mut serve = Command::new(FLEETGATE);
    serve.arg("serve").args(flags).env("KUBECONFIG", kubeconfig);
    let output = serve
        .env("FLEETGATE_LISTEN", free_address())
        .env("FLEETGATE_OPS_LISTEN", free_address())
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && said.starts_with("error: ") && said.matches("error: ").count() == 1,
        "{said}"
    );
    said
}

#[test]
fn a_failure_at_start_is_one_message_with_the_remedy() {
    let hub = Hub::start();
    let own = hub.dir.join("fleetgate.kubeconfig");
    let edited =
        |pointer: &str, value: String| hub.edited_kubeconfig("fleetgate.kubeconfig", pointer, &value);
    assert_says(&failure(&hub.dir.join("absent"), &[]), &["no usable kubeconfig", "Set KUBECONFIG"]);
    assert_says(
        &failure(&edited("/clusters/0/cluster/server", format!("https://{}", free_address())), &[]),
        &["is unreachable", "Check that it is up"],
    );
    assert_says(&failure(&edited("/users/0/user/token", "wrong".into()), &[]), &["rejected our credentials"]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_says(
        &failure(&own, &["--listen", &taken.local_addr().unwrap().to_string()]),
        &["cannot listen on", "--listen"],
    );
    assert_says(
        &failure(&own, &["--namespace", "elsewhere"]),
        &["missing permissions", "leases in coordination.k8s.io, namespace elsewhere"],
    );
    assert_says(&failure(&own, &["--rule", "run-conflicts=off"]), &[r#"did you mean "run-conflict""#]);
    assert_says(&failure(&own, &["--register-url", "http://127.0.0.1:1"]), &["https URL"]);

    assert_says(
        &failure(&own, &["--loops=staged"]),
        &["missing permissions", "patch, delete: clusterresourcebindings"],
    );
    assert_says(
        &failure(&own, &["--tls-cert=absent.crt", "--tls-key=absent.key"]),
        &["cannot read absent.crt"],
    );
    assert_says(
        &failure(&own, &["--client-ca", own.to_str().unwrap()]),
        &["must be a PEM file of CA certificates"],
    );

    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("stagedupdateruns.{GROUP}")}});
    hub.admin.delete(&crd).ok();
    wait_until(
        "discovery to drop it",
        || hub.kubectl(&["api-resources", "-o", "name"], &Value::Null).1,
        |all| !all.contains("\nstagedupdateruns"),
    );
    assert_says(&failure(&own, &[]), &["lacks KubeFleet's CRDs (StagedUpdateRun)", "install KubeFleet"]);
}

#[test]
fn a_replica_is_ready_only_while_it_is_registered_and_restores_a_wiped_ca_bundle() {
    let hub = Hub::borrowed();
    let unregistered = Gate::spawn(&hub, None, &[]);
    let is_missing = |(code, said): &(u16, String)| *code == 503 && said.contains("--register-url");
    assert_eq!(wait_until("the reason", || unregistered.ops("/readyz"), is_missing).1.lines().count(), 1);
    assert_eq!(unregistered.ops("/healthz").0, 200);

    let registered = Gate::start(&hub, &[]);
    unregistered.wait_until_ready();
    let configuration = Gate::configuration("Validating");
    let webhooks = hub.admin.get(&configuration)["webhooks"].take();
    let wiped: Vec<_> = items(&webhooks)
        .iter()
        .map(|hook| merged(hook, json!({"clientConfig": {"caBundle": null}})))
        .collect();
    hub.admin.patch(&configuration, json!({"webhooks": wiped})).ok();
    wait_until(
        "the caBundle",
        || hub.admin.get(&configuration)["webhooks"].take(),
        |stored| *stored == webhooks,
    );

    hub.admin.delete(&configuration).ok();
    wait_until("readiness to go", || registered.ops("/readyz"), is_missing);
}

#[test]
fn replicas_that_start_together_share_one_ca() {
    let hub = guarded();
    let ca = hub.admin.get(&Gate::secret())["data"]["ca.crt"].take();
    for kind in ["Validating", "Mutating"] {
        let configuration = hub.admin.get(&Gate::configuration(kind));
        let bundles: Vec<_> =
            items(&configuration["webhooks"]).iter().map(|hook| &hook["clientConfig"]["caBundle"]).collect();
        assert!(!bundles.is_empty() && bundles.iter().all(|bundle| **bundle == ca));
    }
    assert_eq!(hub.replicas.each_ref().map(|replica| replica.post(hub, "/validate", b"{}").0), [400, 400]);
}

#[test]
fn observe_excludes_loops_and_restoring_only_while_it_is_on() {
    for other in ["--loops=staged", "--restoring"] {
        let serve = |observe| {
            Printed::of(Command::new(FLEETGATE).args(["serve", observe, other, "--kubeconfig=absent"]))
        };
        let refused = serve("--observe");
        assert!(refused.code == Some(2) && refused.err.contains("cannot be used with"), "{refused:?}");
        serve("--observe=false").fails_with(&["no usable kubeconfig"]);
    }
}

#[test]
fn a_replica_listens_on_ipv6_and_raises_its_open_file_limit() {
    let hub = guarded();
    let listen = free_address().replace("127.0.0.1", "[::1]");
    let with_few_files = ["-c", r#"ulimit -Sn 128 && exec "$0" serve "$@""#, FLEETGATE];
    let gate = Gate::run_build("sh", &hub.dir.join("fleetgate.kubeconfig"), listen, &with_few_files);
    gate.wait_until_ready();
    // Without enough files, each new connection would displace an older one.
    let _open: Vec<_> = (0..200).map(|_| TcpStream::connect(&gate.listen).unwrap()).collect();
    wait_until("all to be held", || gate.metric(&["fleetgate_connections "]), |&open| open == 200.0);
}

#[test]
fn registration_opts_out_on_aks_admits_to_events_and_puts_our_leases_first() {
    let hub = guarded();
    for kind in ["Validating", "Mutating"] {
        let is_opted_out =
            |stored: &Value| stored["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true";
        let stored = wait_until("the annotation", || hub.admin.get(&Gate::configuration(kind)), is_opted_out);
        assert!(items(&stored["webhooks"]).iter().all(|hook| hook["sideEffects"] == "NoneOnDryRun"));
    }
    let schema = wait_until("the FlowSchema", || hub.admin.get(&Gate::flow_schema()), Value::is_object);
    // The API server names the FlowSchema that it applied in a header of each answer.
    let own = hub.dir.join("fleetgate.kubeconfig");
    let is_ours = |path| {
        let get = ["get", "--raw", path, "-v=8", "--kubeconfig", own.to_str().unwrap()];
        hub.kubectl(&get, &Value::Null).1.contains(text(&schema["metadata"]["uid"]))
    };
    let lease = "/apis/coordination.k8s.io/v1/namespaces/fleet-gate/leases/fleetgate-leader";
    wait_until("it to apply", || is_ours(lease), |&applies| applies);
    assert!(!is_ours("/api/v1/namespaces/fleet-gate/secrets/fleetgate-tls"));
}
