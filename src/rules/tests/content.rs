//! What a run would render, and envelopes and budgets.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::overrides::{sound, stocked};
use super::table::*;
use crate::api::Scope;

const PLACEMENT: &str = "spec.placementName";

pub fn pairs(t: &mut Table) {
    runs(t);
    envelopes(t);
    if t.scope == Scope::Cluster {
        budgets(t);
    }
}

fn runs(t: &mut Table) {
    let under = |it: Value| stocked().with(it).create(run("first", "Run"));
    let missing = tuning("canary", "add", "/metadata/labels/tier", "a");
    t.denies("run-render-fails", PLACEMENT, r#"it has no "/metadata/labels""#)
        .when(under(missing.clone()))
        .but_not(under(sound()));
    t.denies("run-render-fails", PLACEMENT, "canary-1")
        .when(stocked().with(missing.clone()).start(&run("first", "Initialize")))
        .but_not(stocked().with(missing).edit(&run("first", "Run"), "spec.state", "Stop"));
    t.warns("run-override-untried", PLACEMENT, r#"first takes effect in stage "prod""#)
        .when(under(tuning("prod", "replace", "/spec/size", 2)))
        .but_not(under(sound()));
    t.warns("content-unchecked", PLACEMENT, "it is too large")
        .when(
            stocked().with(snapshot(1).set("spec.unreadable", "it is too large")).create(run("first", "Run")),
        )
        .but_not(stocked().create(run("first", "Run")));
}

fn envelopes(t: &mut Table) {
    let inside =
        if t.scope == Scope::Cluster { widget("a") } else { widget("a").set("metadata.namespace", "shop") };
    let holding = |data: Value| {
        hub().create(json!({"kind": "ResourceEnvelope", "metadata": {"name": "box"}, "data": data}))
    };
    for (second, says) in [
        (inside.clone(), "a second time"),
        (inside.set("kind", NULL), "has no kind"),
        (inside.set("metadata.name", NULL), "has no metadata.name"),
        (inside.set("metadata.namespace", "other"), "namespace"),
        (inside.set("kind", "Gadget"), r#"holds a "Gadget", which is"#),
    ] {
        t.denies("envelope-entry", "data[b]", says)
            .when(holding(json!({"a": inside, "b": second})))
            .but_not(holding(json!({"a": inside, "b": inside.set("metadata.name", "b")})));
    }
}

fn budgets(t: &mut Table) {
    let create = |spec| hub().create(budget(spec));
    let by_number = || create(json!({"minAvailable": 1}));
    for (field, spec) in [
        ("spec.maxUnavailable", json!({"maxUnavailable": 1})),
        ("spec.minAvailable", json!({"minAvailable": "50%"})),
    ] {
        t.denies("budget-blocks-evictions", field, "is PickAll").when(create(spec)).but_not(by_number());
    }
    t.denies("budget-field", "spec.minAvailable", "is no limit")
        .when(create(json!({"minAvailable": -1})))
        .but_not(by_number());
    t.warns("budget-idle", "metadata.name", r#"did you mean "web"?"#)
        .when(hub().create(budget(json!({"minAvailable": 1})).set("metadata.name", "wep")))
        .but_not(by_number());

    let rule = "eviction-invalid";
    let evict = eviction("prod-1");
    t.denies(rule, "spec.clusterName", r#"did you mean "prod-1"?"#)
        .when(hub().create(eviction("prod1")))
        .but_not(hub().create(evict.clone()));
    t.denies(rule, PLACEMENT, "is PickFixed")
        .when(hub().with(placement().set("spec.policy.placementType", "PickFixed")).create(evict.clone()))
        .but_not(hub().create(evict.clone()));
    t.denies(rule, PLACEMENT, "there is no ClusterResourcePlacement")
        .when(empty_hub().create(evict.clone()))
        .but(empty_hub().create(evict).dry_run(), [warning(rule, PLACEMENT, "there is no")]);
}
