//! Notices outlive their sink and their leader.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::checks::canary_world;
use crate::policy::policy;
use crate::support::{Answer, Balancer, Endpoint, Gate, Hub, SCOPES, eventually, name_of, text, wait_until};

#[test]
fn every_event_arrives_through_killed_leaders_and_a_minute_without_the_sink_and_repeats_keep_their_id() {
    let hub = Hub::borrowed();
    let balancer = Balancer::start();
    let sink = Endpoint::start(Answer::status(503));
    let file = hub.dir.join("lost-endpoints.yaml");
    std::fs::write(
        &file,
        json!({"sinks": {"audit": {"format": "cloudevents", "url": sink.url}}}).to_string(),
    )
    .unwrap();
    let flags = ["--loops=staged", "--lease-duration=4s", "--endpoints", file.to_str().unwrap()];
    let mut rng = fastrand::Rng::with_seed(18);
    let mut replica = None;
    let mut replace_leader = || {
        std::thread::sleep(Duration::from_millis(rng.u64(..300)));
        drop(replica.take());
        let gate = replica.insert(Gate::spawn(&hub, Some(&balancer.url()), &flags));
        gate.wait_until_ready();
        balancer.route_to(&[&gate.listen]);
        wait_until("a leader", || gate.leads(), |&leads| leads);
    };
    replace_leader();
    hub.wait_until_consulted();
    let worlds = SCOPES.map(|scope| canary_world(&hub, scope, "lost"));
    let rules = worlds
        .each_ref()
        .map(|world| world.alice.create(&policy(world, json!({"notify": [{"to": "audit"}]}))).ok());

    let down_since = Instant::now();
    let mut expected = BTreeSet::new();
    for round in ["one", "two", "three"] {
        if round == "three" {
            std::thread::sleep(Duration::from_secs(60).saturating_sub(down_since.elapsed()));
            sink.answer(Answer::status(200));
        }
        let runs = worlds.each_ref().map(|world| world.start(round));
        replace_leader();
        for (world, run) in std::iter::zip(&worlds, &runs) {
            world.approve(&world.alice, &world.asks(run, "after", "canary")).ok();
            expected.extend(
                ["ApprovalNeeded", "Approved", "Succeeded"].map(|event| format!("{} {event}", name_of(run))),
            );
        }
        replace_leader();
        std::iter::zip(&worlds, &runs).for_each(|(world, run)| drop(world.succeeds(run)));
    }
    let ids_by_event = |only_accepted: bool| {
        let mut ids = BTreeMap::<String, BTreeSet<String>>::new();
        for event in
            sink.posts().iter().filter(|call| call.was_accepted || !only_accepted).map(|call| call.json())
        {
            let name = format!("{} {}", text(&event["subject"]), text(&event["data"]["event"]));
            ids.entry(name).or_default().insert(text(&event["id"]).into());
        }
        ids
    };
    wait_until(
        "every event",
        || ids_by_event(true).into_keys().collect::<BTreeSet<_>>(),
        |arrived| *arrived == expected,
    );
    let ids = ids_by_event(false);
    assert!(sink.posts().len() > ids.len() && ids.values().all(|ids| ids.len() == 1), "{ids:#?}");
    assert_eq!(ids.values().collect::<BTreeSet<_>>().len(), expected.len());

    // What is recorded is not sent again: the next leader's first message is about a new run.
    for (world, round) in worlds.iter().flat_map(|world| ["one", "two", "three"].map(|round| (world, round)))
    {
        let marks = || {
            world.alice.get(&world.run(round, "Run"))["metadata"]["annotations"]["fleetgate.dev/notified"]
                .take()
        };
        wait_until("the record", marks, |marks| text(marks).split(',').count() == 3);
    }
    let sent = sink.posts().len();
    replace_leader();
    let last = worlds[0].start("four");
    let first = eventually("a notice", || sink.posts().get(sent).cloned().ok_or(()));
    assert_eq!(first.json()["subject"], name_of(&last));
    worlds[0].approve(&worlds[0].alice, &worlds[0].asks(&last, "after", "canary")).ok();
    worlds[0].succeeds(&last);
    rules.iter().for_each(|rules| drop(hub.admin.delete(rules).ok()));
}
