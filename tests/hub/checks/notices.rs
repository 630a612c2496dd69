//! What each kind of sink is sent.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;
use serde_json::json;

use super::*;
use crate::admission::assert_says;
use crate::support::{Answer, CREDENTIAL, Endpoint, Monitored, name_of};

#[test]
fn each_sink_gets_one_message_for_each_event_in_its_own_form_and_at_its_own_pace() {
    let monitored = Monitored::shared();
    let world = canary_world(&monitored.hub, Scope::Namespaced, "told");
    let dir = &monitored.hub.dir;
    let earlier = world.start("zero");
    world.approve(&world.alice, &world.asks(&earlier, "after", "canary")).ok();
    world.succeeds(&earlier);

    let slack = Endpoint::start(Answer::Status(429, "retry-after", "3"));
    let teams = Endpoint::start(Answer::status(202));
    let audit = Endpoint::start(Answer::status(204));
    let hung = Endpoint::start(Answer::Silence);
    std::fs::write(dir.join("slack-url"), format!("\u{feff}{}\r\n", slack.url)).unwrap();
    std::fs::write(dir.join("key"), format!("whsec_{}\n", STANDARD.encode(CREDENTIAL))).unwrap();
    std::fs::write(dir.join("token"), "first\n").unwrap();
    monitored.add("sinks", "slack", json!({"format": "slack", "urlFile": "slack-url"}));
    monitored.add("sinks", "teams", json!({"format": "teams", "url": teams.url}));
    monitored.add("sinks", "hung", json!({"format": "teams", "url": hung.url}));
    let signed =
        json!({"format": "cloudevents", "url": audit.url, "signingKeyFile": "key", "tokenFile": "token"});
    monitored.add("sinks", "audit", signed);
    let sinks = json!([{"to": "hung"}, {"to": "slack"}, {"to": "teams", "events": ["Held"]}, {"to": "audit"}, {"to": "audit"}]);
    set_policy(&world, json!({"notify": sinks, "checks": [check(json!({}))]}));

    world.edit_app("s3cret-value");
    world.tell("canary-1", "hang");
    let run = world.start("one");
    audit.receives(&["run.Stuck", &world.named("canary-1")]);
    let refused = wait_until("two tries", || slack.posts(), |posts| posts.len() >= 2);
    assert!(refused[1].time - refused[0].time >= Duration::from_secs(3));
    slack.answer(Answer::status(200));
    std::fs::write(dir.join("token"), "second").unwrap();
    world.tell("canary-1", "succeed");

    let asked = audit.receives(&["run.ApprovalNeeded"]);
    let event = asked.json();
    let approve = format!("fleetgate approve {} -n {} --stage canary", name_of(&run), world.name);
    assert_eq!(
        [&event["specversion"], &event["subject"], &event["id"]],
        ["1.0", name_of(&run), asked.header("webhook-id")]
    );
    assert_eq!(event["data"]["next"][0]["command"], approve);
    assert_eq!(
        event["data"]["checks"],
        json!([format!(
            "errors: 2 of 2 in bounds for 2 seconds; closest: {} at 0.002 (max 0.01)",
            world.named("canary-1")
        )])
    );
    assert_eq!(event["data"]["changes"], "canary, 2 clusters: no change; prod, 1 cluster: settings.version");
    assert_eq!(asked.header("authorization"), "Bearer second");
    assert!(asked.header("content-type").starts_with("application/cloudevents+json"));
    let content =
        format!("{}.{}.{}", asked.header("webhook-id"), asked.header("webhook-timestamp"), asked.body);
    let signature = STANDARD.decode(asked.header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, CREDENTIAL.as_bytes()), content.as_bytes(), &signature)
        .unwrap();

    world.cli(&["stop", name_of(&run), "-m", "<!channel> [look](http://example.com)"]).ok();
    let card = teams.receives(&["is held"]).json()["attachments"][0]["content"].take();
    assert_eq!(card["body"][1]["inlines"][0]["type"], "TextRun");
    assert_says(text(&card["body"][1]["inlines"][0]["text"]), &["Why: ", "<!channel> [look]"]);
    assert_eq!(slack.receives(&["is held"]).json()["blocks"][1]["text"]["type"], "plain_text");
    world.cli(&["start", name_of(&run)]).ok();
    world.cli(&["approve", name_of(&run)]).ok();
    slack.receives(&["has succeeded"]);
    audit.receives(&["run.Succeeded"]);

    let kinds: Vec<_> =
        audit.posts().iter().map(|call| text(&call.json()["data"]["event"]).to_owned()).collect();
    assert_eq!(kinds, ["Stuck", "ApprovalNeeded", "Held", "Approved", "Succeeded"]);
    let accepted = slack.posts().iter().filter(|call| call.was_accepted).count();
    assert_eq!((accepted, teams.posts().len()), (5, 1));
    assert!(slack.posts().array_windows().all(|[a, b]| b.time - a.time >= Duration::from_secs(1)));
    assert!([&audit, &slack].iter().flat_map(|sink| sink.posts()).all(|call| !call.body.contains("s3cret")));
    assert_eq!(monitored.gate.metric(&["fleetgate_notice_queue", "hung"]), 5.0);
    let sent = || monitored.gate.metric(&["fleetgate_notices_total", "audit", "sent"]);
    wait_until("the metric", sent, |&sent| sent == 5.0);
    assert!(!monitored.gate.log().contains(CREDENTIAL));
}

#[test]
fn a_gate_that_an_edit_frees_is_announced_and_each_hold_is_announced_once() {
    let monitored = Monitored::shared();
    let sink = Endpoint::start(Answer::status(200));
    let world = canary_world(&monitored.hub, Scope::Cluster, "freed");
    monitored.add("sinks", "freed", json!({"format": "cloudevents", "url": sink.url}));
    let set_check = |more| set_policy(&world, json!({"notify": [{"to": "freed"}], "checks": [check(more)]}));
    set_check(json!({"max": 0}));
    let run = world.start("one");
    let request = world.asks(&run, "after", "canary");
    sink.receives(&["run.Held", "check failed", "fleetgate start"]);

    // The verdict comes and goes while the run stays held.
    set_check(json!({"source": "absent"}));
    wait_for_verdict(&world, &request, "Waiting", "not in the endpoints file");
    set_check(json!({"max": 0}));
    wait_for_verdict(&world, &request, "Failed", "0 of 2 in bounds");
    world.cli(&["start", name_of(&run)]).ok();
    wait_until("the second hold", || sink.posts(), |posts| posts.len() == 2);

    set_check(json!({"source": "absent"}));
    wait_for_verdict(&world, &request, "Waiting", "not in the endpoints file");
    world.cli(&["start", name_of(&run)]).ok();
    let status = || world.cli(&["status", name_of(&run)]).ok();
    wait_until("the wait", status, |status| status.contains("Waiting after stage canary for its checks"));
    set_check(json!({"source": "absent", "onFailure": "Report"}));
    sink.receives(&["run.ApprovalNeeded", "fleetgate approve"]);
    let kinds: Vec<_> = sink.posts().iter().map(|call| call.json()["data"]["event"].take()).collect();
    assert_eq!(kinds, ["Held", "Held", "ApprovalNeeded"]);
}
