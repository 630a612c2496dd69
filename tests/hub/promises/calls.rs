//! Calls to an API server that fails or does not answer.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::json;

use super::forged::forged_start;
use super::limits::padded;
use super::tap::{Tapped, plain_kubeconfig};
use crate::admission::assert_says;
use crate::support::{FLEETGATE, Hub, Printed, Scope, World, merged, text};

fn stop_through(server: &TcpListener) -> Command {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut command = Command::new(FLEETGATE);
    command.args(["stop", "web", "-n", "shop"]).env("KUBECONFIG", plain_kubeconfig(folder, server));
    command
}

#[test]
fn a_call_that_gets_no_answer_is_an_error_after_twenty_seconds() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    Printed::of(&mut stop_through(&silent)).fails_with(&["no answer within 20s"]);
}

#[test]
fn a_read_that_fails_is_not_repeated_unless_it_is_only_asked_to_wait_a_little() {
    for (status, seconds) in [("429 Too Many Requests", 3600), ("503 Service Unavailable", 1)] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let (sender, requests) = channel();
        let mut command = stop_through(&server);
        std::thread::spawn(move || {
            for mut client in server.incoming().flatten() {
                let head = BufReader::new(&client).lines().map_while(Result::ok);
                let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
                let _ = sender.send(head.into_iter().next());
                let headers = format!("Retry-After: {seconds}\r\nConnection: close\r\nContent-Length: 4");
                let _ = write!(client, "HTTP/1.1 {status}\r\n{headers}\r\n\r\nbusy");
            }
        });
        Printed::of(&mut command).fails_with(&["busy"]);
        let mut requests: Vec<_> = requests.try_iter().flatten().collect();
        requests.sort();
        assert!(!requests.is_empty() && requests.array_windows().all(|[a, b]| a != b), "{requests:#?}");
    }
}

#[test]
fn a_review_that_the_hub_keeps_waiting_is_refused_in_time_and_only_two_large_ones_wait_at_once() {
    let hub = Hub::borrowed();
    let world = World::staged(&hub, Scope::Cluster, "kept-waiting", &[("a", 1)]);
    let replica = Tapped::start(&hub);
    world.alice.dry_run().create(&world.run("one", "Run")).ok();
    replica.stall_everything();

    let large =
        merged(&world.run("large", "Run"), json!({"metadata": {"annotations": {"a": "a".repeat(40 << 10)}}}));
    let large = forged_start(&large).to_string();
    let post = |body: &[u8]| replica.gate.post(&hub, "/validate", body).0;
    std::thread::scope(|threads| {
        let posts = [(); 3].map(|()| threads.spawn(|| post(large.as_bytes())));
        let real = threads.spawn(|| world.alice.create(&world.run("one", "Run")));
        std::thread::sleep(Duration::from_secs(1));
        assert_eq!(post(&padded(1000)), 200);
        let waiting = posts.iter().filter(|post| !post.is_finished()).count();
        assert!(waiting >= 2, "the small review had to wait");

        let mut codes = posts.map(|post| post.join().unwrap());
        codes.sort();
        assert_eq!(codes, [200, 200, 503]);
        // Had the hook timed out, this would be the API server's 500.
        let refusal = real.join().unwrap();
        assert_eq!(refusal.code, 429, "{refusal:#?}");
        assert_says(text(&refusal.body["message"]), &["did not answer in time", "Try again"]);
    });
}
