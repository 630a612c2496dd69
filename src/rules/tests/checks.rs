//! Checks: their fields, the gate that they need, their verdict, and exemptions from them.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{CHECK_EXEMPTED, CHECK_EXEMPTION, HOLD, NOTIFIED};
use crate::api::{Conditions, Consequence, Judgement, Verdict};
use crate::rollout::checks::gate::{Checks, GateCheck};

const CONDITIONS: &str = "status.conditions";
const STRATEGY: &str = "spec.stagedRolloutStrategyName";

pub fn pairs(t: &mut Table) {
    fields(t);
    gates(t);
    approvals(t);
    exemptions(t);
}

fn check() -> Value {
    json!({
        "name": "errors", "requiredBefore": env("prod"), "source": "metrics", "query": "errors", "max": 0.01,
        "exemptGroups": ["sre"],
    })
}

fn checked(check: Value) -> Value {
    rollout_policy(json!({"checks": [check]}))
}

fn fields(t: &mut Table) {
    let create = |check| hub().create(checked(check));
    for (field, wrong, says) in [
        ("name", json!("Errors"), "is no name"),
        ("source", json!("https://metrics.example.com"), "A policy holds no address"),
        ("query", json!("errors_$placement"), "must stand between quotes"),
        ("query", json!("x".repeat(9000)), "over 8192 bytes"),
        ("max", NULL, "give min, max or both"),
        ("min", json!(1), "1 is above max, 0.01"),
        ("for", json!("0s"), "at least 1s"),
        ("for", json!("25h"), "limit of 24h"),
        ("warmUp", json!("2"), "is not a duration"),
        ("failAfter", json!("1d"), "is not a duration"),
        ("failureBudget", json!("5"), "is no budget"),
        ("exemptGroups", json!(["*"]), "is nobody"),
    ] {
        t.denies("rollout-policy-field", &format!("spec.checks[0].{field}"), says)
            .when(create(check().set(field, wrong)))
            .but_not(create(check()));
    }
    let reporting = check().set("onFailure", "Report");
    t.denies("rollout-policy-field", "spec.checks[0].approves", "has no effect")
        .when(create(reporting.set("approves", true)))
        .but_not(create(reporting));
    let two = |name| hub().create(rollout_policy(json!({"checks": [check(), check().set("name", name)]})));
    t.denies("rollout-policy-field", "spec.checks[1].name", "two checks")
        .when(two("errors"))
        .but_not(two("other"));
    t.warns(
        "endpoint-missing",
        "spec.checks[0].source",
        r#"no source "metric" (did you mean "metrics"?), so the check waits"#,
    )
    .when(create(check().set("source", "metric")))
    .but_not(create(check()));
    t.warns("rollout-policy-idle", "spec.checks[0].requiredBefore", "nothing is protected")
        .when(create(check().set("requiredBefore", env("production"))))
        .but_not(create(check()));

    let notify = |entry| hub().create(rollout_policy(json!({"notify": [entry]})));
    let sound = || notify(json!({"to": "releases", "events": ["Held"]}));
    t.warns("endpoint-missing", "spec.notify[0].to", "nothing is sent")
        .when(notify(json!({"to": "chat"})))
        .but_not(sound());
    t.denies("rollout-policy-field", "spec.notify[0].to", "A policy holds no address")
        .when(notify(json!({"to": "https://hooks.example.com/1"})))
        .but_not(sound());
    t.denies("rollout-policy-field", "spec.notify[0].events", "list some events")
        .when(notify(json!({"to": "releases", "events": []})))
        .but_not(sound());
    if !t.has_loops {
        t.warns("rollout-policy-needs-loop", "spec.checks[0].onFailure", "only holds the run")
            .when(create(check().set("onFailure", "RollBack")))
            .but_not(create(check().set("onFailure", "Hold")));
    }
}

fn gates(t: &mut Table) {
    let release = |check, strategy| hub().with_all([checked(check), strategy]).create(run("first", "Run"));
    let gated_at = |place: &str| {
        ungated_strategy().set(&format!("spec.stages.{place}StageTasks"), json!([{"type": "Approval"}]))
    };
    let says = r#"requires check "errors" to pass before stage "prod" updates 1 cluster"#;
    for (wrong, right) in [(ungated_strategy(), strategy()), (gated_at("0.before"), gated_at("1.before"))] {
        t.denies("required-gate", STRATEGY, says)
            .when(release(check(), wrong))
            .but_not(release(check(), right));
    }
    t.denies("required-gate", STRATEGY, r#"before stage "canary" updates"#)
        .when(release(check().set("requiredBefore", env("canary")), gated_at("0.before")))
        .but_not(release(check().set("onFailure", "Report"), ungated_strategy()));
    t.denies(
        "required-gate",
        "spec.strategy.type",
        r#"requires check "errors" at an approval before 1 cluster"#,
    )
    .when(hub().with(checked(check())).create(rolling_placement()))
    .but_not(hub().with(checked(check().set("onFailure", "Report"))).create(rolling_placement()));
}

/// `request` with a verdict on `check` that is this many minutes old.
fn judged(request: Value, check: &Value, verdict: Verdict, minutes: i64) -> Value {
    let check = serde_json::from_value(check.clone()).unwrap();
    let basis = &Checks(vec![GateCheck { policy: "rules", check: &check, is_exempt: false }]).basis();
    let time = NOW.parse::<Timestamp>().unwrap() - SignedDuration::from_mins(minutes);
    let mut conditions: Conditions =
        serde_json::from_value(request["status"]["conditions"].clone()).unwrap_or_default();
    let consequence = Consequence::Nothing;
    let evidence = "errors: 0 of 1 in bounds";
    Judgement { verdict, consequence, evidence, basis, since: time, time }.write_into(&mut conditions, 1);
    request.set(CONDITIONS, conditions)
}

fn approvals(t: &mut Table) {
    let at_gate = hub_with_run("Run", AtGate).with(checked(check()));
    let approve = |check: &Value, verdict, age| {
        let [old, new] = [request(), approved_by("bob")].map(|request| judged(request, check, verdict, age));
        at_gate.update_status(&old, new).by("bob")
    };
    for (write, says) in [
        (
            approve(&check(), Verdict::Waiting, 0),
            "before an approval. It is waiting: errors: 0 of 1 in bounds",
        ),
        (
            approve(&check(), Verdict::Failed, 0),
            r#"It has failed: errors: 0 of 1 in bounds. To go back: fleetgate rollback web"#,
        ),
        (approve(&check(), Verdict::Passed, 7), "It has no recent verdict"),
        (approve(&check().set("max", 1), Verdict::Passed, 0), "It has no recent verdict"),
        (at_gate.update_status(&request(), approved_by("bob")).by("bob"), "It has no recent verdict"),
    ] {
        t.denies("check", CONDITIONS, says).when(write).but_not(approve(&check(), Verdict::Passed, 6));
    }

    let forge = |new| at_gate.update_status(&request(), judged(new, &check(), Verdict::Passed, 0));
    t.denies("check-verdict-forged", CONDITIONS, "only fleetgate writes")
        .when(forge(request()))
        .but_not(forge(request()).by(FLEETGATE));
    t.denies("check-verdict-forged", CONDITIONS, "only fleetgate writes")
        .and(denial("check", CONDITIONS, "no recent verdict"))
        .when(forge(approved_by("alice")))
        .but_not(forge(approved_by(FLEETGATE)).by(FLEETGATE));

    let resume = |request, verdict| {
        let stored = [checked(check()), judged(request, &check(), verdict, 0)];
        hub_with_run("Stop", AtGate).with_all(stored).start(&first_run("Stop", AtGate))
    };
    for allowed in [resume(accepted(), Verdict::Passed), resume(request(), Verdict::Failed)] {
        t.denies("check", "spec.state", "before the approved run goes on. It has failed")
            .when(resume(accepted(), Verdict::Failed))
            .but_not(allowed);
    }

    let approved = first_run("Stop", AtGate).set(
        "status.stagesStatus.0.afterStageTaskStatus.0.conditions",
        all_true(&["ApprovalRequestApproved"]),
    );
    let without_request = hub_with_run("Stop", AtGate).without(request());
    t.denies(
        "check",
        "spec.state",
        r#"no longer be judged) before the approved run goes on. Its approval request is gone, or a later run has taken its place. Create a new run; or a member of "sre""#,
    )
    .when(without_request.with(checked(check())).start(&approved))
    .but_not(without_request.start(&approved));

    let approve_stopped = |run| {
        let [old, new] = [request(), approved_by("bob")].map(|it| judged(it, &check(), Verdict::Passed, 0));
        at_gate.with(run).update_status(&old, new).by("bob")
    };
    t.denies("check", CONDITIONS, "a later run has taken its place")
        .when(approve_stopped(first_run("Stop", AtGate).annotate(HOLD, "superseded by second")))
        .but_not(approve_stopped(first_run("Stop", AtGate).annotate(HOLD, "stopped")));

    let mark = || hub().update(&run("first", "Stop"), run("first", "Stop").annotate(NOTIFIED, "0123456789"));
    t.denies("actor-forged", &annotation(NOTIFIED), "fleetgate's record")
        .when(mark())
        .but_not(mark().by(FLEETGATE));
}

fn exemptions(t: &mut Table) {
    let exempted = |run: Value, user| {
        let record = json!([{"policy": "rules", "check": "errors", "user": user, "reason": "no metrics"}]);
        run.annotate(CHECK_EXEMPTION, "no metrics").annotate(CHECK_EXEMPTED, record.to_string())
    };
    let ungated = hub().with_all([checked(check()), ungated_strategy()]);
    let granted = || ungated.create(exempted(run("first", "Run"), "alice")).in_group("sre");
    t.denies("required-gate", STRATEGY, "requires check")
        .when(ungated.create(run("first", "Run")))
        .but_not(granted());
    t.denies("check-exemption", &annotation(CHECK_EXEMPTED), "fleetgate's record")
        .when(ungated.create(exempted(run("first", "Run"), "bob")).in_group("sre"))
        .but_not(granted());
    let asking = run("first", "Stop").annotate(CHECK_EXEMPTION, "no metrics");
    t.denies(
        "check-exemption",
        &annotation(CHECK_EXEMPTION),
        r#"only members of "sre" may exempt a run from this placement's checks"#,
    )
    .when(hub().with(checked(check())).create(asking).in_group("dev"))
    .but_not(granted());
    let approve = |run| {
        hub_with_run("Run", AtGate)
            .with_all([checked(check()), run])
            .update_status(&request(), approved_by("bob"))
            .by("bob")
    };
    t.denies("check", CONDITIONS, "requires a pass")
        .when(approve(first_run("Run", AtGate)))
        .but_not(approve(exempted(first_run("Run", AtGate), "alice")));
}
