//! Runs that follow or supersede another.

use serde_json::Value;

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{FOLLOWS, FOLLOWS_UIDS, SUPERSEDED_BY, SUPERSEDES, SUPERSEDES_UID};
use crate::content::Unavailable;
use crate::rules::links::supersede_forbidden;

pub fn pairs(t: &mut Table) {
    superseding(t);
    records(t);
    if t.has_loops {
        following(t);
    } else {
        t.denies("run-follows-needs-loop", &annotation(FOLLOWS), "would let this one overtake")
            .when(hub_with_run("Run", Succeeded).create(follower()))
            .but_not(hub_with_run("Run", Succeeded).create(run("new", "Run")));
        t.denies("run-follows-needs-loop", &annotation(FOLLOWS), "--loops staged")
            .and(denial("run-conflict", "spec.state", r#"run "first" is still rolling out"#))
            .when(hub_with_run("Run", InCanary).start(&follower().set("spec.state", "Stop")))
            .but_not(hub_with_run("Run", Succeeded).start(&follower().set("spec.state", "Stop")));
    }
}

/// Run `new` behind run `first`, as mutation leaves it.
fn follower() -> Value {
    run("new", "Run").annotate(FOLLOWS, "first").annotate(FOLLOWS_UIDS, "uid-first")
}

/// Run `new` in place of run `first`, as mutation leaves it.
fn successor() -> Value {
    run("new", "Run").annotate(SUPERSEDES, "first").annotate(SUPERSEDES_UID, "uid-first")
}

fn superseding(t: &mut Table) {
    let field = &annotation(SUPERSEDES);
    let active = hub_with_run("Run", InCanary);
    let stopped = hub_with_run("Stop", InCanary);
    let stops_first = || warning("run-supersedes", field, r#"stops and holds run "first""#);
    t.finds(stops_first()).when(active.create(successor())).but_not(stopped.create(successor()));
    t.denies("run-conflict", "spec.state", r#"superseding "first" excuses no other run"#)
        .and(stops_first())
        .when(active.with(run("other", "Run")).create(successor()))
        .but(active.with(run("other", "Stop")).create(successor()), [stops_first()]);

    let naming = |name| stopped.create(run("new", "Run").annotate(SUPERSEDES, name));
    t.denies("run-link", field, "names itself").when(naming("new")).but_not(stopped.create(successor()));
    t.warns("run-link-missing", field, r#"has no run "frist" (did you mean "first"?)"#)
        .when(naming("frist"))
        .but_not(stopped.create(successor()));

    // The API server decides who may update a run. This function only words its refusal or its silence.
    t.denies("run-supersede-forbidden", field, r#"stops run "first", which user "bob" may not update"#)
        .when(Some(supersede_forbidden("bob", "first", None)))
        .but(
            Some(supersede_forbidden("bob", "first", Some(Unavailable::Outage("no answer".into())))),
            [denial("run-supersede-forbidden", field, r#"cannot tell whether user "bob" may update"#)],
        );
}

fn records(t: &mut Table) {
    let hub = hub_with_run("Stop", InCanary);
    for untrue in [None, Some("uid-other"), Some("uid-first,uid-other")] {
        t.denies("run-link-record", &annotation(SUPERSEDES_UID), "does not match what is stored")
            .when(hub.create(successor().annotate(SUPERSEDES_UID, untrue)))
            .but_not(hub.create(successor()));
    }
    let first = first_run("Stop", InCanary);
    let mark = |hub: &Hub| hub.update(&first, first.annotate(SUPERSEDED_BY, "uid-new"));
    t.denies("run-link-record", &annotation(SUPERSEDED_BY), "fleetgate's record")
        .when(mark(&hub.with(run("new", "Run"))))
        .but_not(mark(&hub.with(successor())));

    for (key, says) in [
        (SUPERSEDES, r#"created with "first""#),
        (SUPERSEDES_UID, r#"created with "uid-first""#),
        (FOLLOWS, "created without it"),
    ] {
        t.denies("run-link-change", &annotation(key), says)
            .when(hub.update(&successor(), successor().annotate(key, "other")))
            .but_not(hub.update(&successor(), successor().annotate("note", "other")));
    }
}

fn following(t: &mut Table) {
    let field = &annotation(FOLLOWS);
    let active = hub_with_run("Run", Planned);
    t.denies("run-conflict", "spec.state", "or to go behind it")
        .when(active.create(run("new", "Run")))
        .but_not(active.create(follower()));
    let ended = hub_with_run("Run", Succeeded);
    t.denies("run-link", field, r#"cannot both follow and supersede "first""#)
        .when(ended.create(follower().merge(successor())))
        .but_not(ended.create(follower()));

    let of = |index| active.create(follower().set("spec.resourceSnapshotIndex", index));
    t.denies("run-cannot-follow", field, "releases snapshot 1, and this one the older 0")
        .when(of("0"))
        .but_not(of("2"));
    t.denies("run-cannot-follow", field, r#"has the stages "canary, prod", and this one "canary, live""#)
        .when(active.with(strategy().set("spec.stages.1.name", "live")).create(follower()))
        .but_not(active.with(ungated_strategy()).create(follower()));
    for (says, ahead) in
        [("which is stopped", first_run("Stop", Planned)), ("has failed", failed(&first_run("Run", Planned)))]
    {
        t.warns("run-follows-halted", field, says)
            .when(hub().with(ahead).create(follower()))
            .but_not(active.create(follower()));
    }
}
