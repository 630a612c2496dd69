//! What drive mode may do with the objects that placements select.

use serde_json::{Value, json};

use crate::content::in_namespace;
use crate::support::{Printed, Scope, World, driven, items, merged, name_of};

#[test]
fn drive_mode_may_list_everything_and_may_not_exec_or_proxy() {
    let hub = driven();
    let may = |arguments: &[&str]| {
        let mut kubectl = std::process::Command::new(hub.dir.join("bin/kubectl"));
        kubectl.env("KUBECONFIG", hub.dir.join("fleetgate-drive.kubeconfig"));
        kubectl.env("KUBECACHEDIR", hub.dir.join("kubectl-cache"));
        Printed::of(kubectl.args(["auth", "can-i"]).args(arguments)).out
    };
    assert_eq!(may(&["list", "secrets"]), "yes\n");
    assert_eq!(may(&["get", "pods", "--subresource=exec"]), "no\n");
    assert_eq!(may(&["get", "nodes", "--subresource=proxy"]), "no\n");
}

#[test]
fn objects_that_are_selected_by_name_are_released_without_the_right_to_get_them() {
    let world = World::with_clusters(driven(), Scope::Namespaced, "by-name", &[("a", 1)]);
    // This name needs every escape of a field selector.
    let role = r"a,b=c\d";
    let service = json!({"spec": {"clusterIP": "None"}});
    for (api_version, kind, name, rest) in [
        ("rbac.authorization.k8s.io/v1", "Role", role, json!({})),
        ("rbac.authorization.k8s.io/v1", "Role", "a", json!({})),
        ("v1", "Service", "mirrored", service),
        ("v1", "Endpoints", "mirrored", json!({})),
        ("v1", "Endpoints", "manual", json!({})),
    ] {
        world.hub.admin.create(&in_namespace(&world, api_version, kind, name, rest)).ok();
    }
    let selectors = [
        ("rbac.authorization.k8s.io", "Role", role),
        ("", "Endpoints", "mirrored"),
        ("", "Endpoints", "manual"),
        ("", "ConfigMap", "absent"),
    ];
    let selectors: Value = selectors
        .into_iter()
        .map(|(group, kind, name)| json!({"group": group, "version": "v1", "kind": kind, "name": name}))
        .collect();
    world.alice.create(&world.strategy()).ok();
    world.alice.create(&merged(&world.placement(), json!({"spec": {"resourceSelectors": selectors}}))).ok();
    world.wait_until_scheduled(1);
    world.succeeds(&world.start("one"));

    let snapshot = world.hub.admin.get(&world.object("ResourceSnapshot", &world.snapshot_name(0), json!({})));
    let mut released: Vec<_> = items(&snapshot["spec"]["selectedResources"]).iter().map(name_of).collect();
    released.sort_unstable();
    assert_eq!(released, [role, "manual"]);
}
