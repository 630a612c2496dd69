//! A release, followed in a browser.

use serde_json::json;

use super::browser::{Browser, ENTER, ESCAPE, RIGHT};
use super::served::Served;
use super::{gated_world, let_read, path};
use crate::support::{Scope, World, driven, items, name_of, text, wait_until};

const HOSTILE_NOTE: &str = "<img src=x onerror=alert(1)> & <b>bold</b>";
const FAILURE: &str = "the simulated member was told to fail";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_browser_follows_a_release_in_both_scopes_and_for_a_user_with_one_namespace() {
    let hub = driven();
    let browser = Browser::start();
    let admin = Served::start(&hub.dir.join("kubeconfig"), &[]);
    for scope in [Scope::Cluster, Scope::Namespaced] {
        let world = gated_world(hub, scope, "browsed");
        follow_a_release(&browser, &admin, &world);
        browser.shows("#history", &["Succeeded", "4 clusters: adds", "Approved by carol at stage prod"]);
    }

    let world = gated_world(hub, Scope::Namespaced, "browsed-by-team");
    let_read(&world, "team");
    let kubeconfig = hub.dir.join("kubeconfig");
    let team = Served::start(&kubeconfig, &["--as", "team", "-n", &world.name]);
    follow_a_release(&browser, &team, &world);
    browser.shows("#notices", &["Not read", "memberclusters"]);
    browser.shows("#changes", &["Not known: you may not list memberclusters"]);

    // A script error and a breach of the content policy both end up here. A page that is loading is a 503.
    let log = browser.call("se/log", json!({"type": "browser"}));
    let complaints: Vec<_> =
        items(&log).iter().filter(|entry| !text(&entry["message"]).contains("status of 503")).collect();
    assert!(complaints.is_empty(), "{complaints:#?}");

    drop(team);
    browser.shows("#offline", &["fleetgate ui does not answer"]);
    browser.shows("#holdings", &["Snapshot 0"]);
}

/// It ends on the placement's page.
fn follow_a_release(browser: &Browser, ui: &Served, world: &World) {
    let run = world.run("run-1", "Run");
    browser.open(&ui.address);
    browser.shows("#filters", &["All"]);
    browser.press(&format!("/{}", world.name));
    browser.shows("#others", &["Rollouts 1", "Not started"]);
    world.tell("prod-2", "fail");
    world.cli(&["start", &world.name, "--strategy", &world.name, "-m", HOSTILE_NOTE]).ok();
    browser.shows("#pressing", &["Needs approval", name_of(&run), "1 of 4 done"]);
    assert_eq!(browser.value_of("document.activeElement.value"), world.name);

    browser.click("#pressing b a");
    browser.shows("#audit-trail", &[HOSTILE_NOTE]);
    assert_eq!(browser.value_of("location.href"), ui.address.clone() + &path(world, "runs", name_of(&run)));
    browser.click("#next .copy");
    browser.call("permissions", json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"}));
    let copied = wait_until(
        "the copy",
        || browser.value_of("navigator.clipboard.readText()"),
        |copied| text(copied).contains(name_of(&run)),
    );

    browser.click("[data-key=prod] .cells a");
    browser.shows("#cluster", &[&world.named("prod-1"), "Not reached"]);
    browser.press(RIGHT);
    browser.shows("#cluster", &[&world.named("prod-2"), "Not reached"]);
    let kept = "[document.activeElement.search, document.activeElement.isSame, scrollY > 0]";
    browser.value_of("document.activeElement.isSame = true");

    let approve: Vec<_> =
        text(&copied).split(' ').skip(1).chain(["--as=carol", "--as-group=system:masters"]).collect();
    crate::support::Printed::of(&mut world.hub.command(&approve)).ok();
    browser.shows("#cluster", &[&world.named("prod-2"), "Failing", FAILURE]);
    browser.shows("#failing", &["Failing: 1 cluster", FAILURE, &world.named("prod-2")]);
    browser.shows("#stages", &["Approved by carol", "2 of 3 done, 1 failing"]);
    assert_eq!(browser.value_of(kept), json!([format!("?cluster={}", world.named("prod-2")), true, true]));
    assert_eq!(browser.value_of("document.documentElement.scrollWidth <= innerWidth"), true);

    browser.call("refresh", json!({}));
    browser.shows("#cluster", &[FAILURE]);
    browser.press(ESCAPE);
    wait_until(
        "the panel to close",
        || browser.value_of("document.querySelector('#cluster') === null"),
        |is_closed| is_closed == true,
    );
    browser.press(ENTER);
    world.tell("prod-2", "succeed");
    browser.shows("h1", &["Succeeded"]);
    browser.shows("#cluster", &[&world.named("prod-2"), "Done"]);

    browser.value_of("scrollTo(0, 0)");
    browser.click("nav a:last-child");
    browser.shows("#holdings", &[&format!("Snapshot 0, from {} 4 clusters", name_of(&run))]);
}
