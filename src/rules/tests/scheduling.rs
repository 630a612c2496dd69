//! A placement's scheduling policy.

use serde_json::{Value, json};

use super::hub::*;
use super::objects::*;
use super::table::*;

const REQUIRED: &str = "spec.policy.affinity.clusterAffinity.\
                        requiredDuringSchedulingIgnoredDuringExecution.clusterSelectorTerms";
const PREFERRED: &str =
    "spec.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution";
const NAMES: &str = "spec.policy.clusterNames";
const COUNT: &str = "spec.policy.numberOfClusters";
const SPREAD: &str = "spec.policy.topologySpreadConstraints";
const TOLERATIONS: &str = "spec.policy.tolerations";

pub fn pairs(t: &mut Table) {
    shapes(t);
    cluster_names(t);
    affinity(t);
    properties(t);
    tolerations(t);
}

fn create(placement: Value) -> Write {
    empty_hub().create(placement)
}

fn pick_n() -> Value {
    placement().set("spec.policy", json!({"placementType": "PickN", "numberOfClusters": 1}))
}

fn pick_fixed(names: &[&str]) -> Value {
    placement().set("spec.policy", json!({"placementType": "PickFixed", "clusterNames": names}))
}

fn shapes(t: &mut Table) {
    t.denies("policy-shape", COUNT, "PickAll does not take numberOfClusters. Remove it, or use PickN")
        .when(create(placement().set(COUNT, 1)))
        .but_not(create(pick_n()));
    t.denies("policy-shape", TOLERATIONS, "use PickAll or PickN")
        .when(create(pick_fixed(&["a"]).set(TOLERATIONS, json!([]))))
        .but_not(create(pick_n().set(TOLERATIONS, json!([]))));
    let count = |count: Option<i64>| create(pick_n().set(COUNT, count));
    t.denies("policy-shape", COUNT, "PickN needs the number").when(count(None)).but_not(count(Some(0)));
    t.denies("policy-shape", COUNT, "-1 is no number").when(count(Some(-1))).but_not(count(Some(0)));

    let no_policy = placement().set("spec.policy", NULL);
    for old in [&placement(), &no_policy] {
        t.denies("policy-type-change", "spec.policy.placementType", "from PickAll to PickN")
            .when(empty_hub().update(old, pick_n()))
            .but_not(empty_hub().update(old, placement()));
    }
    t.denies("policy-type-change", "spec.policy", "cannot be removed")
        .when(empty_hub().update(&placement(), no_policy.clone()))
        .but_not(empty_hub().edit(&placement(), "spec.policy", json!({})));

    let spread = |key, skew| create(pick_n().set(SPREAD, json!([{"topologyKey": key, "maxSkew": skew}])));
    t.denies("topology-skew", &format!("{SPREAD}[0].maxSkew"), "0 is no skew")
        .when(spread("zone", 0))
        .but_not(spread("zone", 1));
    t.warns("topology-key", &format!("{SPREAD}[0].topologyKey"), "spreads nothing")
        .when(spread("", 1))
        .but_not(spread("a/b", 1));
}

fn cluster_names(t: &mut Table) {
    let first = &format!("{NAMES}[0]");
    let second = &format!("{NAMES}[1]");
    let joined = |names: &[&str]| empty_hub().with_all(names.iter().map(|name| member(name)));
    let fixed = |names: &[&str]| joined(names).create(pick_fixed(names));
    t.denies("cluster-name", second, r#""a" is listed twice"#)
        .when(fixed(&["a", "a"]))
        .but_not(fixed(&["a", "b"]));
    t.denies("cluster-name", first, "is no cluster name")
        .when(fixed(&[&"a".repeat(64)]))
        .but_not(fixed(&[&"a".repeat(63)]));
    let numbered: Vec<_> = (0..101).map(|n| format!("c{n}")).collect();
    let many = |n| fixed(&numbered.iter().take(n).map(String::as_str).collect::<Vec<_>>());
    t.denies("cluster-name", NAMES, "101 names are more than 100").when(many(101)).but_not(many(100));
    let dot_at = |at| fixed(&[&format!("{}.b", "a".repeat(at))]);
    t.denies("name-has-dot", first, "binding names invalid").when(dot_at(26)).but_not(dot_at(27));

    // A fault that is already stored only warns, wherever it moves to in its list.
    let from_bad = |names: &[&str]| joined(names).update(&pick_fixed(&["Bad"]), pick_fixed(names));
    let stored = |field| warning("cluster-name", field, r#""Bad" is no cluster name"#);
    t.denies("cluster-name", second, r#""Bad" is no"#)
        .and(stored(first))
        .when(from_bad(&["Bad", "Bad"]))
        .but(from_bad(&["new", "Bad"]), [stored(second)]);
    t.denies("cluster-name", first, r#""Worse" is no"#)
        .when(from_bad(&["Worse"]))
        .but_not(from_bad(&["good"]));
}

fn require(term: Value) -> Write {
    create(placement().set(REQUIRED, [term]))
}

fn prefer(weight: i64, term: Value) -> Write {
    create(pick_n().set(PREFERRED, json!([{"weight": weight, "preference": term}])))
}

fn sorter(name: &str) -> Value {
    json!({"propertySorter": {"name": name, "sortOrder": "Ascending"}})
}

fn affinity(t: &mut Table) {
    let terms = |count| create(placement().set(REQUIRED, vec![json!({}); count]));
    t.denies("affinity", REQUIRED, "11 terms are more than 10").when(terms(11)).but_not(terms(10));
    for (outside, inside) in [(101, 100), (-101, -100)] {
        t.denies("affinity", &format!("{PREFERRED}[0].weight"), "out of range")
            .when(prefer(outside, json!({})))
            .but_not(prefer(inside, json!({})));
    }
    t.denies("affinity", &format!("{REQUIRED}[0].propertySorter"), "cannot rank")
        .when(require(sorter("n")))
        .but_not(prefer(1, sorter("n")));
    let filter = || json!({"propertySelector": {"matchExpressions": []}});
    t.denies("affinity", &format!("{PREFERRED}[0].preference.propertySelector"), "cannot filter")
        .when(prefer(1, filter()))
        .but_not(require(filter()));
    t.denies("affinity", PREFERRED, "nothing to prefer")
        .when(create(placement().set(PREFERRED, json!([{"weight": 1, "preference": {}}]))))
        .but_not(prefer(1, json!({})));
    t.denies("label-selector", &format!("{REQUIRED}[0].labelSelector"), "not a label value")
        .when(require(json!({"labelSelector": env("a b")})))
        .but_not(require(json!({"labelSelector": env("a-b")})));
}

fn properties(t: &mut Table) {
    let field = &format!("{REQUIRED}[0].propertySelector.matchExpressions");
    let compare = |expressions: &[(&str, &str, &[&str])]| {
        let expressions = expressions
            .iter()
            .map(|(name, operator, values)| json!({"name": name, "operator": operator, "values": values}));
        require(json!({"propertySelector": {"matchExpressions": Value::from_iter(expressions)}}))
    };
    let named = |name: &str| compare(&[(name, "Gt", &["1"])]);
    let resource = |name| named(&format!("resources.kubernetes-fleet.io/{name}"));
    let name = &format!("{field}[0].name");
    t.denies("property-name", name, "with a dash")
        .when(resource("total-ephemeral-storage"))
        .but_not(resource("total-memory"));
    t.denies("property-name", name, "write total-, allocatable- or available-")
        .when(resource("free-cpu"))
        .but_not(resource("available-cpu"));
    t.denies("property-name", name, "Each part between slashes")
        .when(named("example.com/a//b"))
        .but_not(named("example.com/a/b"));
    t.denies("property-name", &format!("{PREFERRED}[0].preference.propertySorter.name"), "no usable")
        .when(prefer(1, sorter("a b")))
        .but_not(prefer(1, sorter("a_b")));

    t.denies("property-expression", &format!("{field}[0].operator"), r#""Gte" is no property operator"#)
        .when(compare(&[("n", "Gte", &["1"])]))
        .but_not(compare(&[("n", "Ge", &["1"])]));
    t.denies("property-expression", &format!("{field}[0].values"), "no Kubernetes quantity")
        .when(compare(&[("n", "Ge", &["8GB"])]))
        .but_not(compare(&[("n", "Ge", &["8G"])]));
    t.denies("property-expression", &format!("{field}[0].values"), "compared with 2 values")
        .when(compare(&[("n", "Eq", &["1", "2"])]))
        .but_not(compare(&[("n", "Eq", &["1"])]));

    let two_but = |value| compare(&[("n", "Ge", &["2"]), ("n", "Le", &["2"]), ("n", "Ne", &[value])]);
    t.denies("property-contradiction", field, r#"meets all of "Ge 2", "Le 2", "Ne 2000m""#)
        .when(two_but("2000m"))
        .but_not(two_but("2001m"));
    for (strict, loose) in [("Gt", "Ge"), ("Lt", "Le")] {
        let two_and = |operator| compare(&[("n", "Eq", &["2"]), ("n", operator, &["2"])]);
        t.denies("property-contradiction", field, "matches no cluster")
            .when(two_and(strict))
            .but_not(two_and(loose));
    }
}

fn tolerations(t: &mut Table) {
    let one = |key, operator, value| {
        create(placement().set(TOLERATIONS, json!([{"key": key, "operator": operator, "value": value}])))
    };
    let key = &format!("{TOLERATIONS}[0].key");
    let value = &format!("{TOLERATIONS}[0].value");
    t.denies("toleration", value, "Exists takes no value")
        .when(one("k", "Exists", "v"))
        .but_not(one("k", "Equal", "v"));
    t.denies("toleration", value, "no taint value")
        .when(one("k", "Equal", "-"))
        .but_not(one("k", "Equal", ""));
    t.denies("toleration", key, "Equal needs a key")
        .when(one("", "Equal", ""))
        .but_not(one("", "Exists", ""));
    t.denies("toleration", key, "no taint key").when(one("a/", "Equal", "")).but_not(one("a/b", "Equal", ""));

    let tolerating = |keys: &[&str]| {
        placement().set(TOLERATIONS, Value::from_iter(keys.iter().map(|key| json!({"key": key}))))
    };
    t.denies("toleration", &format!("{TOLERATIONS}[1]"), "listed twice")
        .when(create(tolerating(&["a", "a"])))
        .but_not(create(tolerating(&["a", "b"])));
    let many = |count| {
        let list = (0..count).map(|n| json!({"key": format!("k{n}")}));
        create(placement().set(TOLERATIONS, Value::from_iter(list)))
    };
    t.denies("toleration", TOLERATIONS, "101 tolerations").when(many(101)).but_not(many(100));

    let change = |old: &[&str], new: &[&str]| empty_hub().update(&tolerating(old), tolerating(new));
    t.denies("toleration-removed", TOLERATIONS, r#"Keep "a=""#)
        .when(change(&["a"], &["b"]))
        .but_not(change(&["a"], &["b", "a"]));
    t.denies("toleration-removed", TOLERATIONS, r#"Keep "a/b=""#)
        .when(change(&["a/b"], &[]))
        .but_not(change(&["a/"], &[]));
}
