//! Rules that are decided before `judge`: while decoding, and by `fleetgate check`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::hub::hub;
use super::objects::*;
use super::table::*;
use crate::api::{Catalog, Kind, Run, Scope};
use crate::check::report::{Report, Severity};
use crate::check::{Bundle, Inventory, Lookup, Review, Setting};
use crate::content::ContentCache;
use crate::rules::{Level, Settings, decode};

pub fn pairs(t: &mut Table) {
    decoding(t);
    manifests(t);
}

fn decoding(t: &mut Table) {
    let with = |path, value| hub().create(run("new", "Stop").set(path, value));
    for (field, says, bad, good) in [
        ("spec.placementName", "this field is required", NULL, json!("web")),
        ("spec.resourceSnapshotIndex", "expected a string", json!(1), json!("1")),
        ("spec.state", "unknown variant `Pause`", json!("Pause"), json!("Stop")),
    ] {
        t.denies("object-undecodable", field, says).when(with(field, bad)).but_not(with(field, good));
    }
    t.denies("object-undecodable", "spec", "this field is required")
        .when(decode::value::<Run>(&run("new", "Run").set("spec", NULL)).err())
        .but_not(decode::value::<Run>(&run("new", "Run")).err());
    t.denies("object-undecodable", "object", "invalid type")
        .when(decode::value::<Run>(&json!("new")).err())
        .but_not(decode::value::<Run>(&run("new", "Run")).err());

    let written_as = |kind, version| decode::refuse_legacy(kind, version).err();
    t.denies("legacy-version", "apiVersion", "resets the run to Initialize")
        .when(written_as(Kind::Run, "v1alpha1"))
        .but_not(written_as(Kind::Run, "v1beta1"));
    t.denies("legacy-version", "apiVersion", "drops them, approval gates included")
        .when(written_as(Kind::Strategy, "v1alpha1"))
        .but_not(written_as(Kind::Approval, "v1alpha1"));
}

impl Case for Report {
    fn findings(self, _: &Table) -> Vec<Found> {
        assert!(self.unusable.is_empty(), "a manifest could not be read");
        let findings = self.findings.into_iter().map(|note| {
            let level = if note.severity == Some(Severity::Error) { Level::Deny } else { Level::Warn };
            found(level, note.rule.unwrap(), &note.field.unwrap(), &note.message)
        });
        findings.collect()
    }
}

fn check(manifests: &[&Value], hub: Option<&Inventory>) -> Report {
    let mut bundle = Bundle::new(None, 1000);
    for (at, manifest) in manifests.iter().enumerate() {
        bundle.add(&format!("{at}.json"), manifest.to_string().as_bytes());
    }
    let settings = &Settings::default();
    let content = &ContentCache::default();
    let hub = hub.map(|hub| (hub, content));
    Review::new(&bundle, Setting { settings, hub, now: NOW.parse().unwrap(), is_time_of_apply: true })
        .finish()
}

fn manifests(t: &mut Table) {
    let manifest = json!({
        "apiVersion": Kind::Strategy.api_version(),
        "kind": Kind::Strategy.name(t.scope),
        "metadata": {"name": "staged"},
        "spec": strategy()["spec"],
    });
    let stage_with = |field| manifest.set(&format!("spec.stages.0.{field}"), 2);
    t.denies("field-unknown", "spec.stages[0].maxConcurency", "maxConcurrency")
        .when(check(&[&stage_with("maxConcurency")], None))
        .but_not(check(&[&stage_with("maxConcurrency")], None));
    t.denies("object-duplicate", "metadata.name", r#"also at "0.json:1", with other content"#)
        .when(check(&[&manifest, &stage_with("maxConcurrency")], None))
        .but_not(check(&[&manifest, &manifest], None));

    if t.scope == Scope::Namespaced {
        let check_live = |lookup| {
            let namespaces = HashMap::from([("shop".to_owned(), lookup)]);
            let hub = Inventory { objects: Vec::new(), catalog: Catalog::default(), namespaces };
            check(&[&manifest.set("metadata.namespace", "shop")], Some(&hub))
        };
        for not_missing in [Lookup::Found, Lookup::Forbidden] {
            t.denies("namespace-missing", "metadata.namespace", r#"no namespace "shop""#)
                .when(check_live(Lookup::Missing))
                .but_not(check_live(not_missing));
        }
    }
}
