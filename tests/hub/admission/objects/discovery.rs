//! Resource selectors against what a real server says that it serves.

use serde_json::json;

use super::{denies, spec, warns};
use crate::admission::assert_says;
use crate::support::{Reply, SCOPES, Scope, World, merged, on_generated_crds, wait_until};

const SELECTOR: &str = "spec.resourceSelectors[0]";

fn select(world: &World, [group, version, kind]: [&str; 3]) -> Reply {
    let selector = json!({"group": group, "version": version, "kind": kind});
    world.alice.dry_run().create(&merged(&world.placement(), spec(json!({"resourceSelectors": [selector]}))))
}

#[test]
fn discovery_gives_the_scope_verbs_and_versions_of_a_kind() {
    let class = ["storage.k8s.io", "v1", "StorageClass"];
    let secret = ["", "v1", "Secret"];
    for scope in SCOPES {
        let world = World::empty(on_generated_crds(), scope, "served-kinds");
        let select = |kind| select(&world, kind);
        let (own, other) = if scope == Scope::Cluster { (class, secret) } else { (secret, class) };
        denies("selector-scope", SELECTOR, select, [other, own]);
        denies("selector-unknown-kind", SELECTOR, select, [[own[0], "../v1", own[2]], own]);
        if scope == Scope::Cluster {
            let unwatchable = ["authentication.k8s.io", "v1", "TokenReview"];
            warns("selector-skipped-kind", SELECTOR, select, [unwatchable, ["", "v1", "PersistentVolume"]]);
        } else {
            let versions = ["v1", "v2"].map(|version| ["autoscaling", version, "HorizontalPodAutoscaler"]);
            warns("selector-version", &format!("{SELECTOR}.version"), select, versions);
        }
    }
}

#[test]
fn discovery_finds_a_crd_installed_a_moment_ago_and_does_not_guess_about_a_group_that_is_down() {
    let world = World::empty(on_generated_crds(), Scope::Namespaced, "discovery");
    let select = |group, kind| select(&world, [group, "v1", kind]);
    assert_says(
        &select("", "deployment").denied("selector-unknown-kind", SELECTOR),
        &[r#"Did you mean group "apps", version "v1", kind "Deployment"?"#],
    );
    select("new.example.com", "Widget").denied("selector-unknown-kind", SELECTOR);

    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.new.example.com"},
        "spec": {
            "group": "new.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    world.hub.admin.create(&crd).ok();
    select("new.example.com", "Widget").passes("selector-unchecked");

    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.down.example.com"},
        "spec": {
            "group": "down.example.com",
            "version": "v1",
            "groupPriorityMinimum": 1,
            "versionPriority": 1,
            "service": {"namespace": "default", "name": "absent"},
        },
    });
    world.hub.admin.create(&service).ok();
    wait_until("the group to be listed", || select("down.example.com", "Widget"), Reply::is_ok)
        .warned("selector-unchecked", SELECTOR);
    world.hub.admin.delete(&service).ok();
}
