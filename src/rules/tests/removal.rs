//! Writes that take objects or clusters away, and placements that reach nothing or too much.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::overrides::stocked;
use super::table::*;
use crate::api::Scope;
use crate::api::keys::{CONFIRM_DELETION, CONFIRM_REMOVAL};

const SELECTORS: &str = "spec.resourceSelectors";
const PLACEMENT: &str = "spec.placementName";

pub fn pairs(t: &mut Table) {
    clusters(t);
    objects(t);
    runs(t);
    deletion(t);
    sharing(t);
    if t.scope == Scope::Cluster {
        namespaces(t);
    }
}

fn in_env(name: &str) -> Value {
    let terms = json!({"clusterSelectorTerms": [{"labelSelector": env(name)}]});
    placement()
        .set("spec.policy.affinity.clusterAffinity.requiredDuringSchedulingIgnoredDuringExecution", terms)
}

fn clusters(t: &mut Table) {
    let rule = "placement-leaves-nothing";
    let edit = |new| hub().update(&placement(), new);
    t.denies(rule, "spec.policy", r#"label "env=Prod" (did you mean "prod"?)"#)
        .when(edit(in_env("Prod")))
        .but(
            edit(in_env("prod")),
            [warning("placement-removes", "spec.policy", r#"from 1 cluster ("canary-1")"#)],
        );
    let confirmed = |it: Value, reason| it.annotate(CONFIRM_REMOVAL, reason);
    t.denies(rule, "spec.policy", "to a new reason")
        .when(hub().update(&confirmed(placement(), "old"), confirmed(in_env("Prod"), "old")))
        .but(
            hub().update(&confirmed(placement(), "old"), confirmed(in_env("Prod"), "new")),
            [warning("placement-removes", "spec.policy", r#"as confirmed: "new""#)],
        );
    t.denies(rule, "spec.policy", "to the reason")
        .when(edit(confirmed(in_env("Prod"), " ")))
        .but_not(edit(placement().label("team", "a")));
    let picking =
        |count| placement().set("spec.policy", json!({"placementType": "PickN", "numberOfClusters": count}));
    t.warns("placement-removes", "spec.policy.numberOfClusters", "2 of 2 clusters")
        .when(hub().update(&picking(2), picking(0)))
        .but_not(hub().update(&picking(1), picking(2)));

    let bare = empty_hub().with_all([member("canary-1"), member("prod-1")]);
    t.warns("placement-selects-nothing", "spec.policy", "no member cluster matches")
        .when(bare.create(in_env("Prod")))
        .but_not(bare.create(in_env("prod")));
    let fixed =
        |name| placement().set("spec.policy", json!({"placementType": "PickFixed", "clusterNames": [name]}));
    t.warns("cluster-unknown", "spec.policy.clusterNames[0]", r#"did you mean "prod-1"?"#)
        .when(bare.create(fixed("prod1")))
        .but_not(bare.create(fixed("prod-1")));
}

fn objects(t: &mut Table) {
    let both = hub().with_all([widget("a"), widget("b"), snapshot_of(0, &[widget("a"), widget("b")])]);
    let narrow = |name| both.edit(&placement(), "spec.resourceSelectors.0.name", name);
    t.warns("placement-removes", SELECTORS, "the next run removes 1 object (Widget")
        .when(narrow("a"))
        .but_not(both.update(&placement().set("spec.resourceSelectors.0.name", "a"), placement()));
    // Only the loops may read the objects themselves, so guard mode cannot know that there is no "c".
    let says = if t.has_loops { "no object on the hub matches" } else { "keep none of the placed objects" };
    t.denies("placement-leaves-nothing", SELECTORS, says)
        .when(narrow("c"))
        .but(narrow("b"), [warning("placement-removes", SELECTORS, "1 object")]);

    let rules = "spec.policy.overrideRules";
    let some = r#"a) from 1 cluster ("canary-1")"#;
    t.denies("placement-leaves-nothing", rules, "which is all that it has")
        .when(stocked().create(deleting(None)))
        .but(stocked().create(deleting(Some("canary"))), [warning("placement-removes", rules, some)]);
    t.warns("placement-removes", rules, "as confirmed")
        .when(stocked().create(deleting(None).annotate(CONFIRM_REMOVAL, "retired")))
        .but_not(stocked().with(scheduled("canary-1")).create(deleting(Some("canary"))));
}

/// An override that deletes widget `a` in one environment, or everywhere.
fn deleting(only: Option<&str>) -> Value {
    let terms = Value::from_iter(only.map(|name| json!({"labelSelector": env(name)})));
    let rule = json!({"overrideType": "Delete", "clusterSelector": {"clusterSelectorTerms": terms}});
    tuning("", "add", "", 0).set("spec.policy.overrideRules.0", rule)
}

fn namespaces(t: &mut Table) {
    let of = |name| {
        placement().set(
            "spec.resourceSelectors.0",
            json!({"group": "", "version": "v1", "kind": "Namespace", "name": name}),
        )
    };
    let field = "spec.resourceSelectors[0].name";
    let says = r#"no namespace "shpo" (did you mean "shop"?)"#;
    let bare = empty_hub().with(namespace("shop"));
    t.warns("selector-namespace-missing", field, says)
        .when(bare.create(of("shpo")))
        .but_not(bare.create(of("shop")));
    let live = hub().with_all([namespace("shop"), namespace("store")]);
    t.denies("placement-leaves-nothing", SELECTORS, "every object from 2 clusters")
        .and(warning("selector-namespace-missing", field, says))
        .when(live.update(&of("shop"), of("shpo")))
        .but_not(live.update(&of("shop"), of("store")));
}

fn runs(t: &mut Table) {
    let rule = "run-removes-everything";
    let new = run("first", "Run");
    let emptied = stocked().with(snapshot_of(1, &[]));
    t.denies(rule, PLACEMENT, r#"from 2 clusters ("canary-1", "prod-1"), because it releases no object"#)
        .when(emptied.create(new.clone()))
        .but(
            emptied.create(new.annotate(CONFIRM_REMOVAL, "retired")),
            [warning("run-removes-objects", PLACEMENT, "as confirmed")],
        );
    let earlier = first_run("Run", Progress::Succeeded)
        .set("metadata.name", "earlier")
        .annotate(CONFIRM_REMOVAL, "retired");
    t.denies(rule, PLACEMENT, r#"a new reason, because "retired" was given for something earlier"#)
        .when(emptied.with(earlier.clone()).create(new.annotate(CONFIRM_REMOVAL, "retired")))
        .but(
            emptied.with(earlier).create(new.annotate(CONFIRM_REMOVAL, "retired again")),
            [warning("run-removes-objects", PLACEMENT, "as confirmed")],
        );
    t.denies(rule, PLACEMENT, "it releases no object").when(emptied.create(new.clone())).but_not(
        emptied
            .with_all([scheduled("canary-1"), scheduled("prod-1"), snapshot_of(0, &[])])
            .create(new.clone()),
    );
    let under = |only| stocked().with(deleting(only)).create(new.clone());
    t.denies(rule, PLACEMENT, "its overrides delete every object")
        .when(under(None))
        .but(under(Some("canary")), [warning("run-removes-objects", PLACEMENT, "overrides delete 1 object")]);
    let after = |held: &[Value]| stocked().with(snapshot_of(0, held)).create(new.clone());
    t.warns("run-removes-objects", PLACEMENT, "removes 1 object (Widget")
        .when(after(&[widget("a"), widget("b")]))
        .but_not(after(&[widget("a")]));
}

fn deletion(t: &mut Table) {
    const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
    const NAMESPACES: &str = "system:serviceaccount:kube-system:namespace-controller";
    let field = "metadata.name";
    let retired = placement().annotate(CONFIRM_DELETION, "retired");
    let abandoning = placement().set("spec.strategy.deleteStrategy.propagationPolicy", "Abandon");
    t.denies("placement-delete-unconfirmed", field, "KubeFleet does not act on deleteStrategy Abandon")
        .when(hub().delete(abandoning.clone()))
        .but_not(hub().delete(abandoning.annotate(CONFIRM_DELETION, "retired")));
    for harmless in [
        hub().delete(retired.clone()),
        hub().delete(placement()).by(COLLECTOR),
        hub().with_all([scheduled("canary-1"), scheduled("prod-1")]).delete(placement()),
    ] {
        t.denies("placement-delete-unconfirmed", field, "empties 2 clusters at once")
            .when(
                hub().delete(
                    placement().annotate(CONFIRM_REMOVAL, "long ago").annotate(CONFIRM_DELETION, " "),
                ),
            )
            .but_not(harmless);
    }

    let protected = hub().with(rollout_policy(json!({"protectDeletion": true})));
    for user in ["alice", COLLECTOR, NAMESPACES] {
        t.denies("placement-delete-protected", field, CONFIRM_DELETION)
            .when(protected.delete(placement()).by(user))
            .but_not(protected.delete(retired.clone()).by(user));
    }
    t.denies("placement-delete-protected", field, r#"empties cluster "prod-1""#)
        .when(protected.delete(bound("prod-1", 0)).by(NAMESPACES))
        .but_not(protected.with(retired).delete(bound("prod-1", 0)).by(NAMESPACES));
}

fn sharing(t: &mut Table) {
    let named = |it: Value| it.set("metadata.name", "second");
    let co_owning = |it: Value| it.set("spec.strategy.applyStrategy.allowCoOwnership", true);
    for harmless in [
        hub().with(in_env("canary")).create(named(in_env("prod"))),
        hub().with(co_owning(placement())).create(named(co_owning(placement()))),
    ] {
        t.warns("placement-shares-object", SELECTORS, r#"1 cluster ("prod-1")"#)
            .when(hub().create(named(in_env("prod"))))
            .but_not(harmless);
    }
}
