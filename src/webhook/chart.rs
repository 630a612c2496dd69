//! Keeps the chart's webhook rules, RBAC and CRD equal to those in the code, which is their one source.

use std::path::Path;

use serde_json::{Value, json};

use super::registration::Registration;
use super::trust::Trust;
use crate::hub::permissions::{self, Duties};
use crate::rollout::mode::{Loops, RollingScope};

fn assert_current(name: &str, content: Value) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/chart").join(name);
    let wanted = if name.ends_with(".yaml") {
        serde_saphyr::to_string(&content).unwrap()
    } else {
        format!("{content:#}\n")
    };
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, &wanted).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == wanted,
        "{name} is out of date; run the tests with UPDATE_GENERATED=1"
    );
}

#[test]
fn the_charts_webhook_rules_are_current() {
    // The chart's template replaces these names, and the URL, with its own values.
    let trust = Trust {
        users: vec!["@USERS@".into()],
        groups: vec!["@GROUPS@".into()],
        own_user: Some("@SELF@".into()),
    };
    let registration = Registration { url: String::new(), trust, observe: false };
    assert_current(
        "files/webhooks.json",
        json!({"Mutating": registration.mutating(), "Validating": registration.validating()}),
    );
}

#[test]
fn the_charts_rbac_rules_are_current() {
    let base = Duties::default();
    let rules = |duties, without| json!({"ClusterRole": permissions::rules(duties, without, false), "Role": permissions::rules(duties, without, true)});
    let groups = json!({
        "always": rules(base, None),
        "keepsSecret": rules(Duties { keeps_secret: true, ..base }, Some(base)),
        "publishesCA": rules(Duties { publishes_ca: true, ..base }, Some(base)),
        "staged": rules(Duties { loops: Loops { staged: true, rolling: None }, ..base }, Some(base)),
        "rolling": rules(Duties { loops: Loops { staged: false, rolling: Some(RollingScope::All) }, ..base }, Some(base)),
    });
    assert_current("files/rbac.json", groups);
}

#[test]
fn the_charts_crd_is_current() {
    assert_current("crds/rolloutpolicies.yaml", crate::api::schema::policy_crd());
}
