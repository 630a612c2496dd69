//! The web page.

pub mod browser;
mod opening;
mod pages;
pub mod release;
mod requests;
pub mod served;

use serde_json::{Value, json};

use crate::staged::approval;
use crate::support::{GROUP, Hub, Scope, World, wait_until};

/// One cluster in the stage canary, and after an approval, three at once in prod.
pub fn gated_world<'h>(hub: &'h Hub, scope: Scope, test: &str) -> World<'h> {
    let world = World::staged(hub, scope, test, &[("canary", 1), ("prod", 3)]);
    let prod = json!({"beforeStageTasks": approval(), "maxConcurrency": 3});
    world.set_stages(&[world.stage("canary", json!({})), world.stage("prod", prod)]);
    world.edit_app("1");
    world
}

/// The path of a page. `folder` is "runs" or "placements".
fn path(world: &World, folder: &str, name: &str) -> String {
    match world.scope {
        Scope::Cluster => format!("{folder}/{name}"),
        Scope::Namespaced => format!("{folder}/{}/{name}", world.name),
    }
}

/// Lets `user` read KubeFleet's objects in the world's namespace.
fn let_read(world: &World, user: &str) {
    let object = |kind: &str, field: &str, value: Value| {
        let metadata = json!({"name": user, "namespace": world.name});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata, field: value})
    };
    let rules = json!([{"apiGroups": [GROUP], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let mut binding = object("RoleBinding", "roleRef", json!({"kind": "Role", "name": user}));
    binding["subjects"] = json!([{"kind": "User", "name": user}]);
    world.hub.admin.create(&object("Role", "rules", rules)).ok();
    world.hub.admin.create(&binding).ok();
    let placement = crate::support::path_of(&world.placement());
    wait_until(
        "RBAC",
        || world.hub.admin.limited_to(user).send("GET", &placement, None).code,
        |&code| code == 200,
    );
}
