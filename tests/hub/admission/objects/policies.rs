//! Cases for a placement's scheduling policy.

use serde_json::{Value, json};

use super::{Case, Deny, Warn, case, spec};
use crate::support::merged;

/// Replaces the fixture's affinity, unless `policy` has its own.
pub fn policy(mut policy: Value) -> Value {
    policy["affinity"] = policy["affinity"].take();
    spec(json!({"policy": policy}))
}

const REQUIRED: &str = "spec.policy.affinity.clusterAffinity.requiredDuringSchedulingIgnoredDuringExecution.clusterSelectorTerms";
const PREFERRED: &str =
    "spec.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution";

fn required(terms: Value) -> Value {
    policy(
        json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"clusterSelectorTerms": terms}}}}),
    )
}

fn properties(expressions: &[(&str, &str, &str)]) -> Value {
    let expressions: Vec<_> = expressions
        .iter()
        .map(|(name, operator, value)| json!({"name": name, "operator": operator, "values": [value]}))
        .collect();
    required(json!([{"propertySelector": {"matchExpressions": expressions}}]))
}

pub fn pick_n(extra: Value) -> Value {
    policy(merged(&json!({"placementType": "PickN", "numberOfClusters": 1}), extra))
}

pub fn policy_cases() -> Vec<Case> {
    let fixed = |names| policy(json!({"placementType": "PickFixed", "clusterNames": names}));
    let weighted = |weight| {
        pick_n(
            json!({"affinity": {"clusterAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "preference": {}}]}}}),
        )
    };
    let spread = |constraint| {
        pick_n(json!({"topologySpreadConstraints": [merged(&json!({"topologyKey": "zone"}), constraint)]}))
    };
    let expressions = format!("{REQUIRED}[0].propertySelector.matchExpressions");
    let resource = |name: &str| properties(&[(&format!("resources.kubernetes-fleet.io/{name}"), "Gt", "1")]);
    vec![
        case(
            "policy-shape",
            Deny,
            "spec.policy.numberOfClusters",
            |t| pick_n(json!({"placementType": t})),
            "PickAll",
            "PickN",
        ),
        case("cluster-name", Deny, "spec.policy.clusterNames[1]", |name| fixed(json!(["a", name])), "a", "b"),
        case(
            "name-has-dot",
            Deny,
            "spec.policy.clusterNames[0]",
            |at| fixed(json!([format!("{}.b", "a".repeat(at))])),
            26,
            27,
        ),
        case("affinity", Deny, REQUIRED, |count| required(vec![json!({}); count].into()), 11, 10),
        case("affinity", Deny, &format!("{PREFERRED}[0].weight"), weighted, 101, 100),
        case(
            "property-name",
            Deny,
            &format!("{expressions}[0].name"),
            resource,
            "total-ephemeral-storage",
            "total-memory",
        ),
        case(
            "property-expression",
            Deny,
            &format!("{expressions}[0].operator"),
            |op| properties(&[("n", op, "1")]),
            "Gte",
            "Ge",
        ),
        case(
            "property-contradiction",
            Deny,
            &expressions,
            |not| properties(&[("n", "Ge", "2"), ("n", "Le", "2"), ("n", "Ne", not)]),
            "2000m",
            "2001m",
        ),
        case(
            "topology-skew",
            Deny,
            "spec.policy.topologySpreadConstraints[0].maxSkew",
            |skew| spread(json!({"maxSkew": skew})),
            0,
            1,
        ),
        case(
            "topology-key",
            Warn,
            "spec.policy.topologySpreadConstraints[0].topologyKey",
            |key| spread(json!({"topologyKey": key})),
            "",
            "a/b",
        ),
        case(
            "toleration",
            Deny,
            "spec.policy.tolerations[0].value",
            |op| policy(json!({"tolerations": [{"key": "k", "operator": op, "value": "v"}]})),
            "Exists",
            "Equal",
        ),
    ]
}
