//! Requests that no healthy API server sends, posted straight to the TLS port.

use serde_json::{Value, json};

use crate::support::{GROUP, Gate, Hub, Scope, World, abuse, guarded, merged};

pub fn review(operation: &str, object: &Value, old: &Value) -> Value {
    let kind = json!({"group": GROUP, "version": "v1beta1", "kind": object["kind"]});
    let request = json!({"uid": "uid-1", "kind": kind, "operation": operation, "userInfo": {"username": "alice"}, "object": object, "oldObject": old, "dryRun": true});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn post(path: &str, body: &[u8]) -> (u16, String) {
    guarded().replicas[0].post(guarded(), path, body)
}

fn answer(path: &str, review: &Value) -> Value {
    let (code, body) = post(path, review.to_string().as_bytes());
    assert_eq!(code, 200, "{body}");
    let response = serde_json::from_str::<Value>(&body).unwrap()["response"].take();
    assert_eq!(response["uid"], "uid-1");
    response
}

#[test]
fn an_object_that_does_not_decode_is_denied_with_its_uid_and_field() {
    let world = World::empty(guarded(), Scope::Cluster, "undecodable");
    for (patch, field) in [
        (json!({"spec": {"policy": {"numberOfClusters": "three"}}}), "spec.policy.numberOfClusters"),
        (json!({"spec": {"strategy": {"type": "Sideways"}}}), "spec.strategy.type"),
        (
            json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1.5}}}}),
            "spec.strategy.rollingUpdate.maxSurge",
        ),
        (
            json!({"spec": {"resourceSelectors": [{"version": "v1", "kind": "Namespace"}]}}),
            "spec.resourceSelectors[0].group",
        ),
        (json!({"spec": null}), "spec"),
    ] {
        let bad = merged(&world.placement(), patch);
        let response = answer("/validate", &review("CREATE", &bad, &Value::Null));
        assert_eq!((&response["allowed"], &response["status"]["code"]), (&json!(false), &json!(422)));
        assert_eq!(response["status"]["details"]["causes"][0]["field"], field);
        assert_eq!(response["auditAnnotations"]["denied"], "object-undecodable");
        assert_eq!(
            answer("/mutate", &review("CREATE", &bad, &Value::Null)),
            json!({"uid": "uid-1", "allowed": true})
        );

        // Once such an object is stored, it can be relabelled and repaired.
        let relabelled = merged(&bad, json!({"metadata": {"labels": {"a": "b"}}}));
        assert_eq!(answer("/validate", &review("UPDATE", &relabelled, &bad))["allowed"], true);
        assert_eq!(answer("/validate", &review("UPDATE", &world.placement(), &bad))["allowed"], true);
        assert_eq!(answer("/validate", &review("UPDATE", &bad, &world.placement()))["status"]["code"], 403);
    }
    for no_object in [json!([{"spec": {}}]), json!("text"), json!(1.5), json!(true)] {
        let mut body = review("CREATE", &world.placement(), &Value::Null);
        body["request"]["object"] = no_object;
        let response = answer("/validate", &body);
        assert_eq!(
            (&response["uid"], &response["status"]["details"]["causes"][0]["field"]),
            (&json!("uid-1"), &json!("spec"))
        );
    }
}

#[test]
fn a_body_that_is_no_review_gets_400_and_one_over_the_limit_413() {
    let good =
        review("CREATE", &World::empty(guarded(), Scope::Cluster, "no-review").placement(), &Value::Null);
    let wrong = [json!({"request": null}), json!({"kind": "Pod"}), json!({"request": {"uid": ""}})]
        .map(|patch| merged(&good, patch).to_string());
    let padded = |size: usize| good.to_string() + &" ".repeat(size - good.to_string().len());
    for path in ["/validate", "/mutate"] {
        for body in ["", "{", "[]", "\u{1b}[2J", &"[".repeat(100_000), &wrong[0], &wrong[1], &wrong[2]] {
            let (code, said) = post(path, body.as_bytes());
            assert!(code == 400 && said.contains("AdmissionReview"), "{code} {said}");
        }
        assert_eq!(post(path, padded(8 << 20).as_bytes()).0, 200);
        assert_eq!(post(path, padded((8 << 20) + 1).as_bytes()).0, 413);
    }
}

#[test]
fn a_patch_only_adds_and_keeps_fields_that_fleetgate_does_not_know() {
    use base64::Engine;
    let world = World::empty(guarded(), Scope::Namespaced, "unknown-fields");
    let mut object = merged(&world.placement(), json!({"spec": {"future": 1, "strategy": {"future": [2]}}}));
    let response = answer("/mutate", &review("CREATE", &object, &Value::Null));
    let patch =
        base64::engine::general_purpose::STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
    let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap();
    assert!(patch.iter().all(|operation| matches!(operation, json_patch::PatchOperation::Add(_))), "{patch}");
    json_patch::patch(&mut object, &patch).unwrap();
    assert_eq!((&object["spec"]["future"], &object["spec"]["strategy"]["future"]), (&json!(1), &json!([2])));
    assert_eq!(answer("/mutate", &review("CREATE", &object, &Value::Null)).get("patch"), None);
}

#[test]
fn a_denial_is_logged_with_user_object_and_rule_and_users_text_stays_text() {
    let world = World::empty(guarded(), Scope::Namespaced, "logged");
    let hostile = merged(
        &world.strategy(),
        json!({"spec": {"stages": [{"name": "a\n\u{1b}[2Jforged line", "labelSelector": {}}]}}),
    );
    let mut review = review("CREATE", &hostile, &Value::Null);
    review["request"]["namespace"] = world.name.clone().into();
    assert_eq!(answer("/validate", &review)["auditAnnotations"]["denied"], "stage-name");
    let log = guarded().replicas[0].log();
    let line = log.lines().find(|line| line.contains("forged line")).unwrap();
    crate::admission::assert_says(
        line,
        &[
            "denied",
            r#"user="alice""#,
            r#"kind="StagedUpdateStrategy""#,
            r#"name="logged-n""#,
            r#"rule="stage-name""#,
        ],
    );
    assert!(!log.contains('\u{1b}'));
}

#[test]
fn hostile_requests_and_a_thousand_idle_connections_are_ended_while_good_requests_are_answered() {
    let hub = Hub::borrowed();
    let gate = Gate::start(&hub, &[]);
    abuse::while_writing(&hub, || abuse::everything(&hub, &gate));
    assert!(gate.metric(&["fleetgate_refused_requests_total", "too-slow"]) >= 1.0);
}
