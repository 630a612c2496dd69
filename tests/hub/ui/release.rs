//! A release, followed in a browser.

use serde_json::json;

use super::browser::{Browser, ENTER, ESCAPE, RIGHT};
use super::served::Served;
use super::{gated_world, let_read, path};
use crate::staged::approval;
use crate::support::{Scope, World, driven, items, merged, name_of, text, wait_until};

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

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_first_screen_has_eight_rows_that_need_a_person_and_a_broken_member_once() {
    let world = World::staged(driven(), Scope::Namespaced, "paged", &[("a", 1), ("b", 1)]);
    world.edit_app("1");
    let strategy = |name: &str, gate| {
        let stages = [world.stage("a", json!({})), world.stage("b", json!({"beforeStageTasks": gate}))];
        world.alice.create(&world.object("StagedUpdateStrategy", name, json!({"stages": stages}))).ok();
    };
    strategy("gated", approval());
    for number in 0..11 {
        let name = format!("app-{number}");
        let sharing = json!({"strategy": {"applyStrategy": {"allowCoOwnership": true}}});
        world
            .alice
            .create(&merged(&world.placement(), json!({"metadata": {"name": name}, "spec": sharing})))
            .ok();
        let strategy = if number < 8 { "gated" } else { &world.name };
        let spec = json!({"placementName": name, "stagedRolloutStrategyName": strategy, "state": "Run"});
        let run =
            world.alice.create_patiently(&world.object("StagedUpdateRun", &format!("{name}-v1"), spec)).ok();
        if number < 8 {
            world.asks(&run, "before", "b")
        } else {
            world.succeeds(&run)
        };
    }
    world.cli(&["stop", "app-0", "-m", "waiting for the dba"]).ok();
    world.tell("b-1", "fail");

    let ui = Served::start(&world.hub.dir.join("kubeconfig"), &["-n", &world.name]);
    let browser = Browser::start();
    browser.call("window/rect", json!({"width": 1366, "height": 900}));
    browser.open(&ui.address);
    browser
        .shows("main", &[&format!("Member {} fails in 3 rollouts", world.named("b-1")), "8 need a person"]);
    let last_row = "document.querySelector('#pressing tr:nth-child(8)').getBoundingClientRect().bottom";
    let bottom = browser.value_of(last_row).as_f64().unwrap();
    assert!(bottom <= 657.0, "{bottom}");
    for (typed, found) in [("dba".to_owned(), "app-0-v1"), (format!("{}/app-3", world.name), "app-3-v1")] {
        browser.open(&format!("{}?q={typed}", ui.address));
        browser.shows("#pressing", &["Needs a person 1", found]);
    }
}

/// It ends on the placement's page.
pub fn follow_a_release(browser: &Browser, ui: &Served, world: &World) {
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

    let words = text(&copied).split(" --as ").next().unwrap().split(' ').skip(1);
    let approve: Vec<_> = words.chain(["--as=carol", "--as-group=system:masters"]).collect();
    crate::support::Printed::of(&mut world.hub.command(&approve)).ok();
    browser.shows("#cluster", &[&world.named("prod-2"), "Failing", FAILURE]);
    browser.shows("#failing", &["Failing: 1 cluster", FAILURE, &world.named("prod-2")]);
    browser.shows("#stages", &["Approved by carol", "2 of 3 done, 1 failing"]);
    assert_eq!(browser.value_of(kept), json!([format!("?cluster={}", world.named("prod-2")), true, true]));
    assert_eq!(browser.value_of("document.documentElement.scrollWidth <= innerWidth"), true);

    // Escape leads back to the name that opened the panel. In one column, the diff comes last.
    browser.value_of("document.querySelector('#failing .names a').click()");
    wait_until("the panel", || browser.value_of("document.activeElement.id"), |id| id == "close");
    browser.press(ESCAPE);
    wait_until(
        "the focus",
        || browser.value_of("document.activeElement.matches('#failing a')"),
        |is_back| is_back == true,
    );
    let top = |id: &str| browser.value_of(&format!("document.getElementById('{id}').offsetTop")).as_i64();
    assert!(top("facts") < top("stages") && top("audit-trail") < top("changes"));
    browser.press(ENTER);
    browser.shows("#cluster", &[FAILURE]);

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
