//! What members refuse of the common kinds, though every field has the right type.

use std::collections::HashSet;

use serde_json::Value;

use super::images::POD_SPECS;
use super::patch::covers;
use crate::api::Manifest;
use crate::api::quantity::Quantity;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The first field that a member would refuse, and the rest of a sentence about it.
pub fn fault(object: &Manifest) -> Option<(String, &'static str)> {
    let [group, kind, ..] = object.identity();
    let spec = &object.0["spec"];
    match (group, kind) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => {
            workload_fault(spec).or_else(|| pod_fault(object))
        }
        ("batch", "Job" | "CronJob") => pod_fault(object),
        ("", "Service") => {
            let is_port = |port: &Value| port["port"].as_i64().is_some_and(|it| (1..=65535).contains(&it));
            let is_unnamed = |port: &Value| port["name"].as_str().is_none_or(str::is_empty);
            if let Some(at) =
                items(&spec["ports"]).position(is_unnamed).filter(|_| items(&spec["ports"]).count() > 1)
            {
                return Some((format!("spec.ports[{at}].name"), "is missing, which several ports need"));
            }
            let at = items(&spec["ports"]).position(|port| !is_port(port))?;
            Some((format!("spec.ports[{at}].port"), "must be from 1 to 65535"))
        }
        _ => None,
    }
}

fn workload_fault(spec: &Value) -> Option<(String, &'static str)> {
    if spec["replicas"].as_i64().is_some_and(|count| count < 0) {
        return Some(("spec.replicas".into(), "is negative"));
    }
    if spec["strategy"]["type"] == "Recreate" && spec["strategy"]["rollingUpdate"].is_object() {
        return Some(("spec.strategy.rollingUpdate".into(), "must go when the type is Recreate"));
    }
    let mut wanted = spec["selector"]["matchLabels"].as_object()?.iter();
    let labels = &spec["template"]["metadata"]["labels"];
    wanted
        .any(|(key, value)| labels[key] != *value)
        .then(|| ("spec.template.metadata.labels".into(), "does not match its selector"))
}

fn has_bad_quantity(amounts: &Value) -> bool {
    let mut texts = amounts.as_object().into_iter().flatten().filter_map(|(_, amount)| amount.as_str());
    texts.any(|text| Quantity::parse(text.trim()).is_none())
}

fn pod_fault(object: &Manifest) -> Option<(String, &'static str)> {
    let (path, pod) = POD_SPECS.iter().rev().find_map(|path| Some((path, object.0.pointer(path)?)))?;
    let field = |rest: String| format!("{}.{rest}", path[1..].replace('/', "."));
    if items(&pod["containers"]).next().is_none() {
        return Some((field("containers".into()), "is empty"));
    }
    let claims = items(&object.0["spec"]["volumeClaimTemplates"]).map(|claim| &claim["metadata"]);
    let volumes: HashSet<_> = items(&pod["volumes"]).chain(claims).map(|it| it["name"].as_str()).collect();
    let mut names = HashSet::new();
    for list in ["initContainers", "containers"] {
        for (at, container) in items(&pod[list]).enumerate() {
            let (part, fault) = if container["name"].is_null() || !names.insert(container["name"].as_str()) {
                ("name", "is missing, or is another container's")
            } else if container["image"].as_str().is_none_or(str::is_empty) {
                ("image", "is missing")
            } else if items(&container["volumeMounts"])
                .any(|mount| !volumes.contains(&mount["name"].as_str()))
            {
                ("volumeMounts", "names a volume that the pod lacks")
            } else if items(&container["env"]).any(|it| {
                it["valueFrom"].is_object() && it["value"].as_str().is_some_and(|it| !it.is_empty())
            }) {
                ("env", "has a variable with both value and valueFrom")
            } else if ["limits", "requests"]
                .iter()
                .any(|part| has_bad_quantity(&container["resources"][part]))
            {
                ("resources", "has an amount that is no quantity, such as 512Mi")
            } else {
                continue;
            };
            return Some((field(format!("{list}[{at}].{part}")), fault));
        }
    }
    None
}

/// The first of an object's fields that can never change, if one of these paths is in it.
pub fn immutable_among(before: &Manifest, paths: &[String]) -> Option<&'static str> {
    let [group, kind, ..] = before.identity();
    let is_frozen = before.0["immutable"] == true;
    let fields: &[&str] = match (group, kind) {
        // A Job that has yet to start may be given other nodes.
        ("batch", "Job") if before.0["spec"]["suspend"] == true => &[
            "/spec/template/spec/containers",
            "/spec/template/spec/initContainers",
            "/spec/template/spec/volumes",
            "/spec/selector",
            "/spec/completionMode",
        ],
        ("batch", "Job") if before.0["spec"]["completionMode"] == "Indexed" => {
            &["/spec/template", "/spec/selector", "/spec/completionMode"]
        }
        ("batch", "Job") => {
            &["/spec/template", "/spec/selector", "/spec/completionMode", "/spec/completions"]
        }
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => &["/spec/selector"],
        ("apps", "StatefulSet") => &[
            "/spec/selector",
            "/spec/serviceName",
            "/spec/volumeClaimTemplates",
            "/spec/podManagementPolicy",
        ],
        ("", "Service") if before.0["spec"]["type"] != "ExternalName" => &["/spec/clusterIP"],
        ("", "PersistentVolumeClaim") => {
            &["/spec/accessModes", "/spec/storageClassName", "/spec/volumeMode", "/spec/selector"]
        }
        ("", "ConfigMap") if is_frozen => &["/data", "/binaryData"],
        ("", "Secret") if is_frozen => &["/data", "/type"],
        ("", "Secret") => &["/type"],
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => &["/roleRef"],
        ("storage.k8s.io", "StorageClass") => {
            &["/provisioner", "/parameters", "/reclaimPolicy", "/volumeBindingMode"]
        }
        ("scheduling.k8s.io", "PriorityClass") => &["/value", "/preemptionPolicy"],
        ("networking.k8s.io", "IngressClass") => &["/spec/controller"],
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &["/spec/scope"],
        _ => &[],
    };
    fields.iter().copied().find(|field| paths.iter().any(|path| covers(field, path)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::PatchOp;
    use crate::content::patch;

    #[test]
    fn a_patch_that_leaves_a_workload_invalid_is_found_and_a_sound_one_is_not() {
        let pod =
            json!({"containers": [{"name": "web", "image": "web:1", "volumeMounts": [{"name": "data"}]}]});
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        let fault_after = |path: &str, value: Value| {
            let mut object = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec});
            patch::apply(&mut object, PatchOp::Add, path, &value).unwrap();
            fault(&Manifest(object)).map(|(field, _)| field.replace("spec.template.", ""))
        };
        for (path, value, field) in [
            ("/spec/replicas", json!(0), None),
            ("/spec/replicas", json!(-1), Some("spec.replicas")),
            ("/spec/template/metadata/labels/zone", json!("east"), None),
            ("/spec/template/metadata/labels", json!({"zone": "east"}), Some("metadata.labels")),
            ("/spec/template/spec/containers/-", json!({"name": "log", "image": "log:1"}), None),
            (
                "/spec/template/spec/containers/-",
                json!({"name": "web", "image": "log:1"}),
                Some("spec.containers[1].name"),
            ),
            ("/spec/template/spec/containers/-", json!({"name": "log"}), Some("spec.containers[1].image")),
            (
                "/spec/template/spec/containers/0/resources",
                json!({"limits": {"memory": "512Mi", "cpu": 1}}),
                None,
            ),
            (
                "/spec/template/spec/containers/0/resources",
                json!({"limits": {"memory": "512MB"}}),
                Some("spec.containers[0].resources"),
            ),
            ("/spec/volumeClaimTemplates", json!([]), Some("spec.containers[0].volumeMounts")),
        ] {
            assert_eq!(fault_after(path, value).as_deref(), field, "{path}");
        }
    }
}
