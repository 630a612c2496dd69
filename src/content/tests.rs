//! The renderer on small cases. `tests/hub/kubefleet/rendering.rs` compares it with KubeFleet itself.

use serde_json::{Value, json};

use super::changes::{Changes, summary};
use super::patch::{self, MissKind};
use super::*;
use crate::api::{Labels, Manifest, Override, PatchOp, Shared};

fn object(kind: &str, name: &str, rest: Value) -> Value {
    let mut object =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "shop"}});
    json_patch::merge(&mut object, &rest);
    object
}

fn settings() -> Value {
    object("ConfigMap", "settings", json!({"data": {"a": "1"}}))
}

fn envelope() -> Value {
    object(
        "ResourceEnvelope",
        "box",
        json!({"apiVersion": "placement.kubernetes-fleet.io/v1beta1", "data": {"one": settings()}}),
    )
}

/// For every cluster.
fn adding(target: &Value, path: &str, value: Value) -> Override {
    let target = Manifest(target.clone());
    let (group, version) = target.group_and_version();
    let selector = json!({"group": group, "version": version, "kind": target.kind(), "name": target.name()});
    let rule = json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [{"op": "add", "path": path, "value": value}]});
    let namespace = Some(target.namespace()).filter(|it| !it.is_empty());
    let spec = json!({"resourceSelectors": [selector], "policy": {"overrideRules": [rule]}});
    serde_json::from_value(json!({"metadata": {"name": "o", "namespace": namespace}, "spec": spec})).unwrap()
}

fn objects(all: &[Value]) -> Objects {
    all.iter().cloned().map(Manifest).collect()
}

fn member<'a>(name: &'a str, labels: &'a Labels) -> Member<'a> {
    Member { name, labels, pinned: None }
}

fn zone(name: &str) -> Labels {
    serde_json::from_value(json!({"zone": name})).unwrap()
}

fn data(all: &[Value], it: &Override, version: Envelopes) -> Vec<Value> {
    let objects = objects(all);
    let labels = zone("east");
    let rendered = Renderer::new(&objects, &[it], version).render(member("one", &labels)).unwrap();
    rendered.iter().map(|object| object.0["data"].clone()).collect()
}

fn render_failure(objects: &Objects, it: &Override) -> Option<Failure> {
    let labels = zone("east");
    let rendering =
        Renderer::new(objects, &[it], Envelopes::Contents).for_check().render(member("one", &labels));
    rendering.err().map(|failure| (*failure).clone())
}

#[test]
fn a_patch_creates_no_parents_and_counts_negative_indexes_from_the_end() {
    use PatchOp::*;
    for (op, path, outcome) in [
        (Add, "/l/-", Ok(json!([1, 2, 9]))),
        (Add, "/l/-1", Ok(json!([1, 2, 9]))),
        (Add, "/l/-3", Ok(json!([9, 1, 2]))),
        (Add, "/l/2", Ok(json!([1, 2, 9]))),
        (Add, "/l/3", Err(MissKind::Index(2))),
        (Replace, "/l/-1", Ok(json!([1, 9]))),
        (Replace, "/l/-", Err(MissKind::Index(2))),
        (Remove, "/l/-2", Ok(json!([2]))),
        (Remove, "/l/-3", Err(MissKind::Index(2))),
        (Add, "/m/a", Err(MissKind::Parent)),
        (Replace, "/m", Err(MissKind::Target)),
        (Remove, "/m", Err(MissKind::Target)),
        (Add, "/l/0/a", Err(MissKind::InScalar)),
    ] {
        let mut object = json!({"l": [1, 2]});
        let applied = patch::apply(&mut object, op, path, &json!(9));
        assert_eq!(applied.map(|_| object["l"].take()).map_err(|miss| miss.kind), outcome, "{op:?} {path}");
    }
}

#[test]
fn variables_are_filled_in_and_a_missing_label_fails_the_cluster() {
    let with = |value| adding(&settings(), "/data/a", json!(value));
    let both = with("${MEMBER-CLUSTER-NAME}.${MEMBER-CLUSTER-LABEL-KEY-zone}");
    assert_eq!(data(&[settings()], &both, Envelopes::Contents), [json!({"a": "one.east"})]);
    let failure = render_failure(&objects(&[settings()]), &with("hunter2 ${MEMBER-CLUSTER-LABEL-KEY-rack}"));
    let message = failure.unwrap().to_string();
    assert!(message.contains(r#"label "rack" for "/data/a" in ConfigMap shop/settings"#), "{message}");
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn an_override_of_a_namespace_patches_all_that_is_in_it() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let elsewhere = object("ConfigMap", "other", json!({"metadata": {"namespace": "other"}}));
    let it = adding(&namespace, "/data", json!({"b": "2"}));
    let rendered = data(&[namespace, settings(), elsewhere], &it, Envelopes::Contents);
    assert_eq!(rendered, [json!({"b": "2"}), json!({"b": "2"}), Value::Null]);
}

#[test]
fn each_version_patches_either_the_envelope_or_what_is_in_it() {
    let outer = adding(&envelope(), "/data/one/data/a", json!("2"));
    let inner = adding(&settings(), "/data/a", json!("2"));
    for (it, version, value) in [
        (&outer, Envelopes::Wrapper, "2"),
        (&outer, Envelopes::Contents, "1"),
        (&inner, Envelopes::Wrapper, "1"),
        (&inner, Envelopes::Contents, "2"),
    ] {
        assert_eq!(data(&[envelope()], it, version), [json!({"a": value})], "{version:?}");
    }
}

#[test]
fn a_value_of_the_wrong_type_fails_a_trial() {
    let flaw = |value| {
        render_failure(&objects(&[settings()]), &adding(&settings(), "/data/a", value)).map(|it| it.flaw)
    };
    assert_eq!((flaw(json!(3)), flaw(json!("3"))), (Some(Flaw::Field("data.a".into())), None));
}

#[test]
fn a_path_that_a_default_could_supply_is_not_proven_missing_in_a_file() {
    let deployment = object("Deployment", "web", json!({"apiVersion": "apps/v1", "spec": {}}));
    let stored = objects(std::slice::from_ref(&deployment));
    let file = Objects { from_files: [stored.all[0].title()].into(), ..stored.clone() };
    let is_proven = |objects, path| {
        render_failure(objects, &adding(&deployment, path, json!("Recreate"))).unwrap().is_proven()
    };
    assert!(!is_proven(&file, "/spec/strategy/type"));
    assert!(is_proven(&file, "/spec/stratgy/type") && is_proven(&stored, "/spec/strategy/type"));
}

#[test]
fn clusters_with_the_same_rules_and_values_share_one_rendering() {
    let objects = objects(&[settings()]);
    let it = adding(&settings(), "/data/a", json!("${MEMBER-CLUSTER-LABEL-KEY-zone}"));
    let east = zone("east");
    let west = zone("west");
    let mut renderer = Renderer::new(&objects, &[&it], Envelopes::Contents);
    let [a, b, c] = [("a", &east), ("b", &east), ("c", &west)]
        .map(|(name, labels)| renderer.render(member(name, labels)).unwrap());
    assert!(std::rc::Rc::ptr_eq(&a, &b) && a != c);
}

#[test]
fn a_change_to_a_secret_shows_without_its_values() {
    let secret = |key| object("Secret", "login", json!({"data": {"user": "dXNlcg==", "key": key}}));
    let rendering = |all: &[Value]| all.iter().cloned().map(Manifest).map(Shared::from).collect::<Vec<_>>();
    let mut changes = Changes::default();
    changes.between(&rendering(&[secret("b2xk"), settings()]), &rendering(&[secret("bmV3")]));
    assert_eq!(summary(&changes.all), "login.key and removes ConfigMap shop/settings");
    let shown = changes.all[0].masked().map(|side| side.unwrap().0["data"].take());
    assert_eq!(
        shown,
        [json!({"user": "***", "key": "*** (before)"}), json!({"user": "***", "key": "*** (after)"})]
    );
}
