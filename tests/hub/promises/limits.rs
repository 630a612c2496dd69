//! The limits of the TLS port that `serve::bad_input` leaves out. Each test loads only a replica of its own.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::forged::forged_start;
use super::{answer, bystander, review};
use crate::admission::claim::claim_of;
use crate::support::abuse::{self, Connection};
use crate::support::{Gate, Hub, Scope, Turn, World, driven, eventually, guarded, merged, wait_until};

fn connect(hub: &Hub, gate: &Gate) -> Connection {
    let config = abuse::tls_config().with_root_certificates(abuse::roots(hub)).with_no_client_auth();
    abuse::connect(gate, &Arc::new(config)).unwrap()
}

fn send(connection: &mut Connection, path: &str, headers: &str, announced: usize, body: &[u8]) {
    let head =
        format!("POST {path} HTTP/1.1\r\nHost: fleetgate\r\n{headers}Content-Length: {announced}\r\n\r\n");
    connection.write_all(&[head.as_bytes(), body].concat()).unwrap();
    connection.flush().unwrap();
}

/// A dry run, padded to `size`. It changes nothing, so neither a policy nor a stale cache makes it read the hub.
pub fn padded(size: usize) -> Vec<u8> {
    let strategy =
        json!({"kind": "ClusterStagedUpdateStrategy", "metadata": {"name": "a"}, "spec": {"stages": []}});
    let unchanged = json!({"dryRun": true, "operation": "UPDATE", "oldObject": strategy});
    let mut body = review(&strategy, unchanged).to_string().into_bytes();
    body.resize(size, b' ');
    body
}

#[test]
fn headers_over_32_kib_get_431() {
    let hub = guarded();
    let gate = &guarded().replicas[0];
    let mut within = connect(hub, gate);
    let mut endless = connect(hub, gate);
    send(&mut within, "/validate", &format!("Padding: {}\r\n", "a".repeat(31 << 10)), 0, b"");
    write!(endless, "POST /validate HTTP/1.1\r\nPadding: {}", "a".repeat(32 << 10)).unwrap();
    endless.flush().unwrap();
    assert_eq!([within, endless].map(abuse::answer), ["400", "431"]);
}

#[test]
fn a_spec_over_512_kib_is_not_mutated() {
    let world = World::empty(guarded(), Scope::Cluster, "huge-spec");
    let is_mutated = [511 << 10, 512 << 10].map(|size| {
        let placement = merged(&world.placement(), json!({"spec": {"future": "a".repeat(size)}}));
        let response = answer(world.hub, &guarded().replicas[0], "/mutate", &review(&placement, json!({})));
        assert_eq!(response["allowed"], true);
        response["patch"].is_string()
    });
    assert_eq!(is_mutated, [true, false]);
}

#[test]
fn connections_past_1024_displace_unused_ones() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.current.max(Some(4096)), ..files }).unwrap();
    let hub = guarded();
    let gate = bystander(guarded(), &[]);
    let displaced = || gate.metric(&["fleetgate_refused_requests_total", "displaced"]);
    let open = |count| (0..count).map(|_| TcpStream::connect(&gate.listen).unwrap()).collect::<Vec<_>>();
    let _turn = Turn::for_heavy_work();
    // Unused connections last 5 s, so on a slow machine it may take another try to have them all open.
    let mut unused = open(1023);
    assert_eq!((gate.post(hub, "/validate", &padded(1000)).0, displaced()), (200, 0.0));
    eventually("a connection to be displaced", || {
        if gate.metric(&["fleetgate_connections"]) < 1000.0 {
            unused.clear();
            unused = open(1023);
        }
        let _more = open(5);
        assert_eq!(gate.post(hub, "/validate", &padded(1000)).0, 200);
        assert!(gate.metric(&["fleetgate_connections"]) <= 1030.0);
        if displaced() > 0.0 { Ok(()) } else { Err(unused.len()) }
    });
}

#[test]
fn stalled_bodies_use_up_only_the_budget_of_their_own_route_and_never_affect_a_small_one() {
    let hub = guarded();
    let gate = bystander(guarded(), &[]);
    let code = |path, size| gate.post(hub, path, &padded(size)).0;
    // Memory is charged in doublings, so each of these holds 8 MiB, for 5 s.
    let stall = |path| {
        let mut connection = connect(hub, &gate);
        send(&mut connection, path, "", 8 << 20, &padded((4 << 20) + 1));
        connection
    };
    let _turn = Turn::for_heavy_work();
    for (path, budget_in_mib, other) in [("/v1/check", 16, "/validate"), ("/validate", 48, "/v1/check")] {
        eventually("the budget to be used up", || {
            let mut stalled: Vec<_> = (1..budget_in_mib / 8).map(|_| stall(path)).collect();
            let with_room = code(path, 512 << 10);
            stalled.push(stall(path));
            std::thread::sleep(Duration::from_millis(200));
            let meanwhile = [code(path, 32 << 10), code(other, 512 << 10), code(path, 512 << 10)];
            if (with_room, meanwhile) == (200, [200, 200, 503]) {
                Ok(())
            } else {
                Err((with_room, meanwhile))
            }
        });
        wait_until("the budget to be given back", || code(path, 512 << 10), |&code| code == 200);
    }
}

#[test]
fn a_bundle_is_given_five_seconds_of_work_and_one_that_waits_as_long_for_its_turn_gets_503() {
    let hub = guarded();
    let gate = bystander(guarded(), &[]);
    let world = World::empty(hub, Scope::Cluster, "slow-bundle");
    // Each run is planned on every cluster, through every stage.
    let stages: Vec<_> = (0..31).map(|n| world.stage(&format!("s{n}"), json!({}))).collect();
    let mut objects = vec![world.placement(), merged(&world.strategy(), json!({"spec": {"stages": stages}}))];
    objects.extend((0..2000).map(|n| world.cluster(&format!("s{}-{n}", n % 31))));
    objects.extend((0..3000).map(|n| world.run(&format!("r{n}"), "Stop")));
    let slow: String = objects.iter().map(|object| format!("{object}\n")).collect();
    let post = |bundle: &str| gate.post(hub, "/v1/check", bundle.as_bytes());

    let _turn = Turn::for_heavy_work();
    let answers = std::thread::scope(|threads| {
        let posts = [(); 2].map(|()| threads.spawn(|| post(&slow)));
        let mut answers = Vec::new();
        while !posts.iter().all(|post| post.is_finished()) {
            std::thread::sleep(Duration::from_secs(1));
            answers.push(post(&world.placement().to_string()));
        }
        answers.extend(posts.map(|post| post.join().unwrap()));
        answers
    });
    let codes: Vec<_> = answers.iter().map(|(code, _)| *code).collect();
    assert!(codes.contains(&413) && codes.contains(&503), "{codes:?}");
}

/// Takes two minutes, and next to no work.
#[test]
fn an_idle_connection_a_removed_crd_and_a_forged_lease_are_each_dropped_in_time() {
    let hub = guarded();
    let gate = bystander(guarded(), &[]);
    let absent = World::empty(driven(), Scope::Namespaced, "forged-lease");
    let forged =
        answer(absent.hub, &driven().replicas[0], "/validate", &forged_start(&absent.run("one", "Run")));
    assert!(forged["allowed"] == true && claim_of(&absent).is_some(), "{forged:#}");

    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "gadgets.gone.example.com"},
        "spec": {
            "group": "gone.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Gadget", "plural": "gadgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let selectors = json!([{"group": "gone.example.com", "version": "v1", "kind": "Gadget"}]);
    let selecting = review(
        &merged(&absent.placement(), json!({"spec": {"resourceSelectors": selectors}})),
        json!({"dryRun": true}),
    );
    let denied_by = || answer(hub, &gate, "/validate", &selecting)["auditAnnotations"]["denied"].take();
    hub.admin.create(&crd).ok();
    wait_until("the new kind", denied_by, Value::is_null);
    hub.admin.delete(&crd).ok();

    let mut connection = connect(hub, &gate);
    let began = Instant::now();
    send(&mut connection, "/validate", "", 1000, &padded(1000));
    connection.sock.set_read_timeout(Some(Duration::from_secs(150))).unwrap();
    assert_eq!(abuse::answer(Read::by_ref(&mut connection)), "200");
    assert!(began.elapsed() >= Duration::from_secs(120), "closed after {:?}", began.elapsed());

    assert_eq!(denied_by(), "selector-unknown-kind");
    wait_until("the leader to delete the Lease", || claim_of(&absent), Option::is_none);
}
