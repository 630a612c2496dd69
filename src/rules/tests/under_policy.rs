//! What a stored RolloutPolicy asks of other writes.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::Progress::*;
use super::objects::*;
use super::table::*;
use crate::api::keys::{
    CONFIRM_DELETION, CONFIRM_REMOVAL, CONFIRMATIONS, FREEZE_EXEMPTED, FREEZE_EXEMPTION, ROLLING_UPDATE,
    STARTED_BY,
};
use crate::api::{Act, Confirmations, Scope, Vote};

const STATE: &str = "spec.state";
const CONDITIONS: &str = "status.conditions";

pub fn pairs(t: &mut Table) {
    required_gates(t);
    placements(t);
    changes_outside_runs(t);
    approvers(t);
    votes(t);
    freezes(t);
    freezes_of_some_clusters(t);
    exemptions(t);
}

fn protect_prod() -> Value {
    rollout_policy(json!({"approvals": [{"requiredBefore": env("prod")}]}))
}

/// It is now 12:00.
fn freeze_until(time: &str) -> Value {
    let window = json!({"name": "audit", "from": "Wed 08:00", "until": format!("Wed {time}")});
    rollout_policy(json!({"freeze": {"timeZone": "UTC", "windows": [window], "exemptGroups": ["sre"]}}))
}

fn required_gates(t: &mut Table) {
    let field = "spec.stagedRolloutStrategyName";
    let gated = hub().with(protect_prod());
    let ungated = gated.with(ungated_strategy());
    let says = r#"policy "rules" requires an approval before stage "prod" updates 1 cluster ("prod-1")"#;
    let approval = json!([{"type": "Approval"}]);
    let release = |strategy| gated.with(strategy).create(run("first", "Run"));
    t.denies("required-gate", field, says).when(release(ungated_strategy())).but_not(release(strategy()));
    t.denies("required-gate", field, says)
        .when(release(ungated_strategy().set("spec.stages.1.afterStageTasks", &approval)))
        .but_not(release(ungated_strategy().set("spec.stages.1.beforeStageTasks", &approval)));
    t.denies("required-gate", field, says)
        .when(ungated.start(&run("first", "Stop")))
        .but(ungated.create(run("first", "Stop")), [warning("required-gate", field, says)]);

    let remove_gate = |run| gated.with(run).update(&strategy(), ungated_strategy());
    t.denies("required-gate", "spec.stages", r#"run "first" is about to take its stages"#)
        .when(remove_gate(run("first", "Run")))
        .but_not(remove_gate(first_run("Run", Planned)));

    let initialize = |strategy: Value| {
        let old = run("first", "Initialize");
        gated.with(strategy.clone()).update_status(&old, planned(&old, &strategy))
    };
    t.denies("required-gate", "status.stagesStatus", says)
        .when(initialize(ungated_strategy()))
        .but_not(initialize(strategy()));
}

fn placements(t: &mut Table) {
    let field = "spec.strategy.type";
    let protected = hub().with(protect_prod());
    t.denies("required-gate", field, r#"before 1 cluster ("prod-1"), and a rolling update has none"#)
        .when(protected.create(rolling_placement()))
        .but_not(protected.create(placement()));
    let no_prod_yet = empty_hub().with_all([protect_prod(), member("canary-1")]);
    let terms = "spec.policy.affinity.clusterAffinity.\
                 requiredDuringSchedulingIgnoredDuringExecution.clusterSelectorTerms";
    t.warns("rollout-policy-cannot-hold", field, r#"if a cluster that policy "rules" protects joins"#)
        .when(no_prod_yet.create(rolling_placement()))
        .but_not(
            no_prod_yet.create(rolling_placement().set(terms, json!([{"labelSelector": env("canary")}]))),
        );
    let naming = |cluster| {
        let fixed = json!({"placementType": "PickFixed", "clusterNames": [cluster]});
        no_prod_yet.create(rolling_placement().set("spec.policy", fixed))
    };
    t.warns("rollout-policy-cannot-hold", field, r#"if a cluster that policy "rules" protects joins"#)
        .and(warning("cluster-unknown", "spec.policy.clusterNames[0]", "prod-1"))
        .when(naming("prod-1"))
        .but_not(naming("canary-1"));

    let narrowed = placement().set(terms, json!([{"labelSelector": env("canary")}]));
    let rolled = narrowed.annotate(ROLLING_UPDATE, "{}");
    let annotate = |hub: Hub| hub.update(&narrowed, rolled.clone());
    let handover = if t.has_loops { "rolling-replaces-runs" } else { "rolling-loop-off" };
    let handover = || warning(handover, &annotation(ROLLING_UPDATE), "");
    t.denies("required-gate", &annotation(ROLLING_UPDATE), r#"before 1 cluster ("prod-1")"#)
        .and(handover())
        .when(annotate(protected.with(unscheduled("prod-1"))))
        .but(annotate(protected.without(scheduled("prod-1"))), [handover()]);

    t.warns("rollout-policy-cannot-hold", field, "also during the freezes")
        .when(hub().with(freeze_until("09:00")).create(rolling_placement()))
        .but_not(hub().with(freeze_until("09:00")).create(placement()));

    let rule = "placement-delete-under-policy";
    let retired = placement().annotate(CONFIRM_DELETION, "retired");
    t.warns(rule, "metadata.name", r#"empties 2 clusters at once, although policy "rules" freezes"#)
        .when(hub().with(freeze_until("12:01")).delete(retired.clone()))
        .but_not(hub().with(freeze_until("12:00")).delete(retired.clone()));
    t.warns(rule, "metadata.name", r#"requires an approval before cluster "prod-1""#)
        .when(protected.delete(retired.clone()))
        .but_not(protected.with(scheduled("prod-1")).delete(retired));
}

fn changes_outside_runs(t: &mut Table) {
    const APPLY: &str = "spec.strategy.applyStrategy";
    let frozen = hub().with(freeze_until("12:01"));
    let thawed = hub().with(freeze_until("12:00"));
    let protected = hub().with(protect_prod());

    let applying = placement().annotate(ROLLING_UPDATE, "{}");
    let reporting = applying.set("spec.strategy.applyStrategy.type", "ReportDiff");
    let reach = || warning("apply-strategy-reach", APPLY, "2 clusters");
    for harmless in [thawed.update(&reporting, applying.clone()), frozen.update(&applying, reporting.clone())]
    {
        t.denies("apply-strategy-under-policy", APPLY, r#"although policy "rules" freezes"#)
            .and(reach())
            .when(frozen.update(&reporting, applying.clone()))
            .but(harmless, [reach()]);
    }

    let rule = "eviction-under-policy";
    t.denies(rule, "spec.targetCluster", "annotate the binding")
        .when(protected.delete(bound("prod-1", 0)))
        .but_not(protected.delete(bound("prod-1", 0).annotate(CONFIRM_REMOVAL, "broken")));
    if t.scope == Scope::Namespaced {
        return;
    }
    t.denies(rule, "spec.clusterName", "freezes")
        .when(frozen.create(eviction("canary-1")))
        .but_not(thawed.create(eviction("canary-1")));
    let mut record = Confirmations::default();
    record.open(Act::Drain("new disks"), CREATED.parse().unwrap());
    let explained =
        member("prod-1").annotate(CONFIRM_REMOVAL, "new disks").annotate(CONFIRMATIONS, record.annotation());
    let cordoned = explained.set("spec.taints", json!([{"key": "cordon-key"}]));
    for harmless in [
        protected.create(eviction("canary-1")),
        protected.create(eviction("prod-1").annotate(CONFIRM_REMOVAL, "drain")),
        protected.with(cordoned).create(eviction("prod-1")),
    ] {
        t.denies(rule, "spec.clusterName", r#"requires an approval before cluster "prod-1""#)
            .when(protected.with(explained.clone()).create(eviction("prod-1")))
            .but_not(harmless);
    }
}

/// An approval of the run that alice started.
fn approve(policy: Value, user: &'static str) -> Write {
    hub_with_run("Run", AtGate).with(policy).update_status(&request(), approved_by(user)).by(user)
}

fn approvers(t: &mut Table) {
    let entry = |entry| rollout_policy(json!({"approvals": [entry]}));
    let only_bob = |stage| entry(json!({"stage": stage, "users": ["bob"]}));
    for allowed in [approve(only_bob("can*"), "bob"), approve(only_bob("prod"), "carol")] {
        t.denies("approver", CONDITIONS, r#"lets only "bob" approve at stage "canary", and not "carol""#)
            .when(approve(only_bob("can*"), "carol"))
            .but_not(allowed);
    }
    let only_sre = || entry(json!({"requiredBefore": env("prod"), "groups": ["sre"]}));
    t.denies("approver", CONDITIONS, r#"only members of "sre""#)
        .when(approve(only_sre(), "bob").in_group("dev"))
        .but_not(approve(only_sre(), "bob").in_group("sre"));

    let starter = |is_allowed| entry(json!({"stage": "*", "allowStarter": is_allowed}));
    for allowed in [approve(starter(true), "alice"), approve(starter(false), "bob")] {
        t.denies("approver", CONDITIONS, r#""alice" started this run"#)
            .when(approve(starter(false), "alice"))
            .but_not(allowed);
    }
    let approve_unrecorded = |policy| {
        let unrecorded = first_run("Run", AtGate).annotate(STARTED_BY, NULL);
        hub_with_run("Run", AtGate)
            .with_all([unrecorded, policy])
            .update_status(&request(), approved_by("alice"))
    };
    t.denies("approver", CONDITIONS, "nobody is recorded as having started this run")
        .when(approve_unrecorded(starter(false)))
        .but_not(approve_unrecorded(starter(true)));

    let start_unrecorded = |policy| hub().with(policy).create(run("first", "Run").annotate(STARTED_BY, NULL));
    let unrecorded = || warning("actor-unrecorded", &annotation(STARTED_BY), "did not run");
    t.denies("approver", STATE, "needs to know who starts the run")
        .and(unrecorded())
        .when(start_unrecorded(starter(false)))
        .but(start_unrecorded(starter(true)), [unrecorded()]);
}

fn votes(t: &mut Table) {
    let vote = |user: &str, groups: &[&str], run_uid: &str| {
        let groups = groups.iter().map(ToString::to_string).collect();
        let vote = Vote {
            user: user.into(),
            groups,
            run_uid: run_uid.into(),
            time: NOW.parse().unwrap(),
            note: String::new(),
        };
        json!(vote.condition(1))
    };
    let with_vote = |mut request: Value, vote: &Value| {
        let earlier = request["status"]["conditions"].as_array().cloned().unwrap_or_default();
        request["status"]["conditions"] = [earlier, vec![vote.clone()]].concat().into();
        request
    };
    let run = first_run("Run", AtGate);
    let uid = run["metadata"]["uid"].as_str().unwrap();
    let two = hub_with_run("Run", AtGate)
        .with(rollout_policy(json!({"approvals": [{"stage": "*", "groups": ["sre"], "count": 2}]})));
    let approve_after = |hub: &Hub, earlier: Value| {
        hub.update_status(&with_vote(request(), &earlier), with_vote(approved_by("bob"), &earlier))
            .by("bob")
            .in_group("sre")
    };
    // His own, an outsider's, the starter's, and one for another run.
    for useless in [
        vote("bob", &["sre"], uid),
        vote("carol", &[], uid),
        vote("alice", &["sre"], uid),
        vote("carol", &["sre"], "other"),
    ] {
        t.denies("approver", CONDITIONS, r#"besides "bob", this gate needs 1 of the members of "sre""#)
            .when(approve_after(&two, useless))
            .but_not(approve_after(&two, vote("carol", &["sre"], uid)));
    }
    let teams = hub_with_run("Run", AtGate).with(rollout_policy(
        json!({"approvals": [{"stage": "*", "groups": ["sre"]}, {"stage": "*", "groups": ["qa"]}]}),
    ));
    t.denies("approver", CONDITIONS, r#"members of "qa""#)
        .when(approve_after(&teams, vote("carol", &["sre"], uid)))
        .but_not(approve_after(&teams, vote("carol", &["qa"], uid)));

    let write =
        |vote: Value| two.update_status(&request(), with_vote(request(), &vote)).by("bob").in_group("sre");
    for forged in [vote("carol", &["sre"], uid), vote("bob", &["sre", "qa"], uid)] {
        t.denies("actor-forged", CONDITIONS, "Leave the votes as they are")
            .when(write(forged))
            .but_not(write(vote("bob", &["sre"], uid)));
    }
    let drop_vote_of =
        |user| two.update_status(&with_vote(request(), &vote(user, &["sre"], uid)), request()).by("bob");
    t.denies("actor-forged", CONDITIONS, "would drop the votes of others")
        .when(drop_vote_of("carol"))
        .but_not(drop_vote_of("bob"));
}

fn freezes_of_some_clusters(t: &mut Table) {
    let of = |name, until| freeze_until(until).set("spec.freeze.clusters", env(name));
    if t.scope == Scope::Cluster {
        let evict = |cluster| hub().with(of("prod", "12:01")).create(eviction(cluster));
        t.denies("eviction-under-policy", "spec.clusterName", r#"to 1 cluster ("prod-1")"#)
            .when(evict("prod-1"))
            .but_not(evict("canary-1"));
    }
    let start = |policy, strategy| hub().with_all([policy, strategy]).create(run("first", "Run"));
    if t.has_loops {
        t.denies("freeze", STATE, "no run starts")
            .when(start(freeze_until("12:01"), strategy()))
            .but_not(start(of("prod", "12:01"), ungated_strategy()));
        t.denies("freeze", CONDITIONS, "no approval is given")
            .when(approve(freeze_until("12:01"), "bob"))
            .but_not(approve(of("prod", "12:01"), "bob"));
        return;
    }
    for allowed in [start(of("prod", "12:01"), strategy()), start(of("prod", "12:00"), ungated_strategy())] {
        t.denies("freeze", STATE, "would not stop short of them")
            .when(start(of("prod", "12:01"), ungated_strategy()))
            .but_not(allowed);
    }
    for allowed in [approve(of("canary", "12:01"), "bob"), approve(of("prod", "12:00"), "bob")] {
        t.denies("freeze", CONDITIONS, "no approval that lets the run reach them")
            .when(approve(of("prod", "12:01"), "bob"))
            .but_not(allowed);
    }
}

fn freezes(t: &mut Table) {
    let create = |until, state| hub().with(freeze_until(until)).create(run("first", state));
    for allowed in [create("12:00", "Run"), create("12:01", "Stop")] {
        t.denies("freeze", STATE, r#"("audit") until Wed 2026-03-04 12:01 UTC"#)
            .when(create("12:01", "Run"))
            .but_not(allowed);
    }
    let frozen = hub().with(freeze_until("12:01"));
    t.denies("freeze", STATE, r#"A member of "sre" can exempt one run: fleetgate start first"#)
        .when(frozen.start(&run("first", "Stop")))
        .but_not(frozen.edit(&run("first", "Run"), STATE, "Stop"));
    t.denies("freeze", CONDITIONS, "no approval is given before then")
        .when(approve(freeze_until("12:01"), "bob"))
        .but_not(approve(freeze_until("12:00"), "bob"));
}

fn exemptions(t: &mut Table) {
    let frozen = hub().with(freeze_until("12:01"));
    let exempted = |state, user, reason| {
        let record = json!([{"policy": "rules", "user": user, "reason": reason}]);
        run("first", state).annotate(FREEZE_EXEMPTION, reason).annotate(FREEZE_EXEMPTED, record.to_string())
    };
    let as_sre = |run| frozen.create(run).in_group("sre");
    let granted = || as_sre(exempted("Run", "alice", "hotfix"));
    let asking = run("first", "Stop").annotate(FREEZE_EXEMPTION, "hotfix");
    let reason = &annotation(FREEZE_EXEMPTION);
    let record = &annotation(FREEZE_EXEMPTED);
    t.denies("freeze", STATE, "no run starts").when(as_sre(run("first", "Run"))).but_not(granted());
    t.denies("freeze-exemption", reason, "needs a reason")
        .when(as_sre(exempted("Run", "alice", " ")))
        .but_not(granted());
    t.denies("freeze-exemption", reason, r#"only members of "sre" may exempt"#)
        .when(frozen.create(asking.clone()).in_group("dev"))
        .but_not(as_sre(exempted("Stop", "alice", "hotfix")));
    t.warns("freeze-exemption", reason, "exempts the run from nothing")
        .when(hub().create(asking))
        .but_not(hub().create(run("first", "Stop")));
    t.denies("freeze-exemption", record, "fleetgate's record")
        .when(as_sre(exempted("Run", "bob", "hotfix")))
        .but_not(granted());
}
