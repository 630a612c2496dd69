//! Keeps the chart's webhook rules, RBAC and CRD equal to those in the code, which is their one source.

use std::path::Path;

use serde_json::{Value, json};

use crate::hub::permissions::{self, Duties};
use crate::rollout::mode::{Loops, RollingScope};
use crate::webhook::registration::Registration;
use crate::webhook::trust::Trust;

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
    let registration = Registration { url: String::new(), trust, own_user: "@SELF@".into(), observe: false };
    assert_current(
        "files/webhooks.json",
        json!({"Mutating": registration.mutating(), "Validating": registration.validating()}),
    );
}

#[test]
fn the_charts_rbac_rules_are_current() {
    let base = Duties::default();
    let rules = |duties, without| {
        let [anywhere, local] = [false, true].map(|is_local| permissions::rules(duties, without, is_local));
        json!({"ClusterRole": anywhere, "Role": local})
    };
    let staged = Loops { staged: true, rolling: None, auto_release: false };
    let rolling = Loops { staged: false, rolling: Some(RollingScope::All), auto_release: false };
    let groups = json!({
        "always": rules(base, None),
        "keepsSecret": rules(Duties { keeps_secret: true, ..base }, Some(base)),
        "publishesCA": rules(Duties { publishes_ca: true, ..base }, Some(base)),
        "endpoints": rules(Duties { has_endpoints: true, ..base }, Some(base)),
        "autoRollback": rules(Duties { rolls_back: true, ..base }, Some(base)),
        "autoRelease": rules(Duties { loops: Loops { auto_release: true, ..Loops::default() }, ..base }, Some(base)),
        "staged": rules(Duties { loops: staged, ..base }, Some(base)),
        "rolling": rules(Duties { loops: rolling, ..base }, Some(base)),
    });
    assert_current("files/rbac.json", groups);
}

#[test]
fn the_charts_crd_is_current() {
    assert_current("crds/rolloutpolicies.yaml", crate::hub::crd::policy_crd());
}
