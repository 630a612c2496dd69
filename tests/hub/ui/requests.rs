//! Which requests are answered, and what they cost the hub.

use std::fs::File;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::served::Served;
use super::{gated_world, path};
use crate::support::{
    FLEETGATE, Hub, Printed, Scope, driven, eventually, free_address, name_of, tethered, wait_until,
};

#[test]
fn only_a_read_with_the_token_and_the_exact_host_is_answered() {
    let ui = Served::start(&driven().dir.join("kubeconfig"), &["-n", "default"]);
    ui.shows("", 200, &["<h1>Rollouts</h1>"]);
    let [_, _, host, token, _] = ui.address.split('/').collect::<Vec<_>>()[..] else {
        panic!("{}", ui.address)
    };
    let send = |method: &str, path: &str, claimed: &str| {
        let request = http::Request::builder().method(method).uri(format!("http://{host}{path}"));
        // A refused write's body is left unread, so the server may close that connection at any moment.
        let request = request.header("Host", claimed).header("Connection", "close");
        let mut response = ui.agent.run(request.body(()).unwrap()).unwrap();
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'; script-src 'self';"), "{policy}");
        assert_eq!(response.headers()["referrer-policy"], "no-referrer");
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    };
    let refused = |(code, text): (u16, String), wanted: u16, cause: &str| {
        assert!(code == wanted && text.starts_with(cause) && !text.contains(token), "{code} {text}");
    };
    let home = format!("/{token}/");
    assert_eq!([send("GET", &home, host).0, send("HEAD", &home, host).0], [200, 200]);
    for path in ["/", "/page.js", &format!("/{}/", &token[1..]), &format!("/{}/", "A".repeat(token.len()))] {
        refused(send("GET", path, host), 403, "Wrong or missing token");
    }
    for claimed in ["example.com", "127.0.0.1", &host.replace("127.0.0.1", "localhost")] {
        refused(send("GET", &home, claimed), 421, "Wrong host");
    }
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        refused(send(method, &home, host), 405, "This page only reads");
    }
    ui.shows("nowhere", 404, &["No such page"]);

    let again = Served::start(&driven().dir.join("kubeconfig"), &["-n", "default"]);
    assert!(!again.address.contains(token));
    Printed::of(&mut driven().command(&["ui", "--listen", host]))
        .fails_with(&["cannot listen on", "--listen"]);
}

#[test]
fn listen_takes_only_a_loopback_address() {
    for (address, cause) in [
        ("0.0.0.0:0", "only a loopback address"),
        ("[::]:0", "only a loopback address"),
        ("8001", "an address and a port"),
    ] {
        let printed = Printed::of(Command::new(FLEETGATE).args(["ui", "--listen", address]));
        assert!(printed.code == Some(2) && printed.err.contains(cause), "{printed:#?}");
    }
}

/// `kubectl proxy`, which logs each call, and can be taken away without harm to a shared hub.
struct Proxy(Child);

impl Proxy {
    fn start(hub: &Hub, address: &str, log: &Path) -> Self {
        let mut kubectl = tethered(hub.dir.join("bin/kubectl").to_str().unwrap());
        kubectl.args(["proxy", "--v=6", "--port", address.rsplit(':').next().unwrap()]);
        kubectl.env("KUBECONFIG", hub.dir.join("kubeconfig")).stderr(File::create(log).unwrap());
        let proxy = Self(kubectl.spawn().unwrap());
        eventually("kubectl proxy", || TcpStream::connect(address));
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

fn kubeconfig_for(hub: &Hub, address: &str) -> PathBuf {
    hub.edited_kubeconfig("kubeconfig", "/clusters/0/cluster/server", &format!("http://{address}"))
}

#[test]
fn ten_tabs_share_one_reading_and_a_lost_hub_is_told_until_it_is_back() {
    let world = gated_world(driven(), Scope::Namespaced, "tabs");
    let hub = world.hub;
    let run = world.start("one");
    let address = free_address();
    let kubeconfig = kubeconfig_for(hub, &address);
    let log = hub.dir.join("tabs-proxy.log");
    Printed::of(hub.command(&["ui"]).env("KUBECONFIG", &kubeconfig))
        .fails_with(&["cannot read the hub at", &address]);
    let request = world.asks(&run, "before", "prod");

    let proxy = Proxy::start(hub, &address, &log);
    let ui = Served::start(&kubeconfig, &["-n", &world.name]);
    let page = path(&world, "runs", name_of(&run));
    let began = Instant::now();
    std::thread::scope(|tabs| {
        for _ in 0..10 {
            tabs.spawn(|| ui.shows(&page, 200, &["Needs approval", "3 clusters: adds", "Live"]));
        }
    });
    let logged = std::fs::read_to_string(&log).unwrap();
    let calls: Vec<_> = logged.lines().filter(|line| line.contains("https://")).collect();
    let count =
        |parts: &[&str]| calls.iter().filter(|line| parts.iter().all(|part| line.contains(part))).count();
    assert_eq!(count(&["/stagedupdateruns?", "limit=500"]), 1, "{calls:#?}");
    // Content is read again every 15 s.
    let rounds = 1 + usize::try_from(began.elapsed().as_secs() / 15).unwrap();
    assert!((1..=rounds).contains(&count(&[&world.snapshot_name(0)])), "{calls:#?}");

    drop(proxy);
    let html = ui.shows(&page, 200, &["The hub cannot be reached.", "What you see is", "Needs approval"]);
    assert!(!html.contains("Live"), "{html}");
    world.approve(&hub.user("carol"), &request).ok();
    let _proxy = Proxy::start(hub, &address, &log);
    wait_until(
        "the alert to go",
        || ui.shows(&page, 200, &["Succeeded", "Live"]),
        |html| !html.contains("What you see is"),
    );
}

#[test]
fn no_member_is_called_silent_because_the_hub_is_lost() {
    let world = gated_world(driven(), Scope::Namespaced, "lost");
    let hub = world.hub;
    let run = world.start("one");
    world.asks(&run, "before", "prod");
    let address = free_address();
    let proxy = Proxy::start(hub, &address, &hub.dir.join("lost-proxy.log"));
    let ui = Served::start(&kubeconfig_for(hub, &address), &["-n", &world.name]);
    let page = path(&world, "runs", name_of(&run));
    let last_heartbeat = |seconds_ago: i64| {
        let time = (Timestamp::now() - SignedDuration::from_secs(seconds_ago)).strftime("%FT%TZ").to_string();
        let status = json!({"agentStatus": [{"type": "MemberAgent", "lastReceivedHeartbeat": time}]});
        hub.hub_agent().patch_status(&world.cluster("prod-1"), status).ok();
    };
    let calls_it_silent = |shown: &String| shown.contains("No heartbeat");

    last_heartbeat(600);
    ui.shows(&page, 200, &["No heartbeat"]);
    // A member is silent after 180 s.
    last_heartbeat(150);
    wait_until("the page to have it", || ui.shows(&page, 200, &["Live"]), |html| !calls_it_silent(html));
    drop(proxy);

    wait_until("it to be overdue", || world.cli(&["status", &world.name]).ok(), calls_it_silent);
    let html = ui.shows(&page, 200, &["The hub cannot be reached."]);
    assert!(!calls_it_silent(&html), "{html}");
}
