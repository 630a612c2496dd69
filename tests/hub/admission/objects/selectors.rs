//! Cases for a placement's resource selectors.

use serde_json::{Value, json};

use super::{Case, Deny, Warn, case, spec};
use crate::support::{Scope, merged};

pub fn selectors(selectors: Value) -> Value {
    spec(json!({"resourceSelectors": selectors}))
}

pub fn kind(group: &str, version: &str, kind: &str) -> Value {
    json!({"group": group, "version": version, "kind": kind})
}

pub fn selector_cases(scope: Scope) -> Vec<Case> {
    let (own, other) = match scope {
        Scope::Cluster => (kind("storage.k8s.io", "v1", "StorageClass"), kind("", "v1", "Secret")),
        Scope::Namespaced => (kind("", "v1", "Secret"), kind("storage.k8s.io", "v1", "StorageClass")),
    };
    let one = |extra| selectors(json!([merged(&own, extra)]));
    let two = |[a, b]: [Value; 2]| selectors(json!([merged(&own, a), merged(&own, b)]));
    let many =
        |count| selectors((0..count).map(|n| merged(&own, json!({"name": format!("n{n}")}))).collect());
    let labels = |labels| json!({"labelSelector": {"matchLabels": labels}});
    let (first, second) = ("spec.resourceSelectors[0]", "spec.resourceSelectors[1]");
    let mut cases = vec![
        case("selector-count", Deny, "spec.resourceSelectors", many, 0, 1),
        case("selector-count", Deny, "spec.resourceSelectors", many, 101, 100),
        case(
            "selector-name-and-labels",
            Deny,
            first,
            |name| one(json!({"name": name, "labelSelector": {}})),
            "a",
            "",
        ),
        case(
            "label-selector",
            Deny,
            &format!("{first}.labelSelector"),
            |value| one(labels(json!({"app": value}))),
            "a b",
            "a.b",
        ),
        case("selector-unknown-kind", Deny, first, |version| one(json!({"version": version})), "../v1", "v1"),
        case("selector-scope", Deny, first, |kind| selectors(json!([kind])), &other, &own),
        case(
            "selector-overlap",
            Deny,
            second,
            |name| two([json!({"name": "a"}), json!({"name": name})]),
            "a",
            "b",
        ),
        case(
            "selector-overlap",
            Deny,
            second,
            |first| two([first, json!({"name": "a"})]),
            json!({}),
            json!({"name": "b"}),
        ),
        case(
            "selector-overlap",
            Deny,
            second,
            |app| two([labels(json!({"app": "a"})), labels(json!({"app": app, "env": "x"}))]),
            "a",
            "b",
        ),
        case(
            "selector-may-overlap",
            Warn,
            second,
            |key: &str| two([labels(json!({"app": "a"})), labels(json!({key: "b"}))]),
            "env",
            "app",
        ),
        case(
            "selector-no-effect",
            Warn,
            &format!("{first}.name"),
            |name| one(json!({"name": name})),
            "team/a",
            "system:a",
        ),
        case(
            "selector-no-effect",
            Warn,
            &format!("{first}.selectionScope"),
            |s| one(json!({"selectionScope": s})),
            "NamespaceOnly",
            "NamespaceWithResources",
        ),
    ];
    let namespace = |extra| merged(&kind("", "v1", "Namespace"), extra);
    let of_kind = |(group, version, name)| selectors(json!([kind(group, version, name)]));
    let autoscaler = |version| ("autoscaling", version, "HorizontalPodAutoscaler");
    let selector_mode = |name| {
        selectors(json!([namespace(
            json!({"name": name, "selectionScope": "NamespaceWithResourceSelectors"})
        )]))
    };
    let kube_system =
        |scope| selectors(json!([namespace(json!({"name": "kube-system", "selectionScope": scope}))]));
    let reporting = |selector| {
        merged(&selectors(json!([selector])), spec(json!({"statusReportingScope": "NamespaceAccessible"})))
    };
    cases.extend(match scope {
        Scope::Cluster => vec![
            case("selector-namespace-mode", Deny, first, selector_mode, "", "web"),
            case(
                "selector-reserved-namespace",
                Deny,
                &format!("{first}.name"),
                selector_mode,
                "fleet-system",
                "fleetwood",
            ),
            case(
                "selector-reserved-namespace",
                Deny,
                &format!("{first}.name"),
                kube_system,
                "NamespaceWithResources",
                "NamespaceOnly",
            ),
            case(
                "selector-reserved-namespace",
                Deny,
                first,
                |l| selectors(json!([namespace(labels(l))])),
                json!({}),
                json!({"a": "b"}),
            ),
            case(
                "selector-skipped-kind",
                Warn,
                first,
                of_kind,
                ("", "v1", "Node"),
                ("", "v1", "PersistentVolume"),
            ),
            case(
                "selector-skipped-kind",
                Warn,
                first,
                of_kind,
                ("authentication.k8s.io", "v1", "TokenReview"),
                ("", "v1", "PersistentVolume"),
            ),
            case(
                "reporting-scope",
                Deny,
                "spec.resourceSelectors",
                reporting,
                own.clone(),
                namespace(json!({"name": "web"})),
            ),
        ],
        Scope::Namespaced => vec![
            case(
                "selector-skipped-kind",
                Warn,
                first,
                of_kind,
                ("", "v1", "Pod"),
                ("apps", "v1", "Deployment"),
            ),
            case(
                "selector-version",
                Warn,
                &format!("{first}.version"),
                of_kind,
                autoscaler("v1"),
                autoscaler("v2"),
            ),
        ],
    });
    cases
}
