//! From selected objects to the content of a snapshot: stripped, ordered, hashed and split.

use serde_json::Value;

use crate::api::decoding::was_altered;
use crate::api::names::sha256_hex;
use crate::api::{Manifest, keys};
use crate::content::Dropped;
use crate::content::Objects;
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::text::quoted;

/// What one object of a snapshot holds at most, leaving room under etcd's limit.
const PART_BYTES: usize = 800 << 10;
/// etcd's default limit on a request.
const MAX_BYTES: usize = 1536 << 10;

/// The order in which members apply kinds. Others follow.
const KIND_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange \
    PodDisruptionBudget ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod \
    ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass \
    Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration";

const HUB_METADATA: &[&str] = &[
    "resourceVersion",
    "generation",
    "uid",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "managedFields",
    "ownerReferences",
];
const HUB_ANNOTATIONS: &[&str] = &[keys::LAST_APPLIED, "deployment.kubernetes.io/revision"];
const JOB_LABELS: &[&str] = &["controller-uid", "batch.kubernetes.io/controller-uid"];

pub struct Content {
    pub hash: String,
    /// The objects, split over as many stored snapshots as they need. There is at least one part.
    pub parts: Vec<Vec<Manifest>>,
}

impl Content {
    pub fn objects(&self) -> Objects {
        self.parts.iter().flatten().cloned().collect()
    }

    /// The same objects as `new` would hold, for a reader that stores no snapshot.
    pub fn preview(objects: Vec<Manifest>) -> Result<Objects, Obstacle> {
        let dropped =
            objects.iter().filter(|it| it.0["metadata"]["uid"].is_string()).flat_map(dropped_from).collect();
        Ok(Objects { dropped, ..prepared(objects)?.into_iter().collect() })
    }

    pub fn new(objects: Vec<Manifest>) -> Result<Self, Obstacle> {
        let mut encoded = Vec::new();
        let mut parts: Vec<Vec<Manifest>> = Vec::new();
        let mut filled = 0;
        for object in prepared(objects)? {
            let json = encode_as_go(&object.0);
            // KubeFleet counts a newline after each object.
            let size = json.len() + 1;
            if size > MAX_BYTES {
                let fault = format!("is {size} bytes of JSON, and etcd stores at most {MAX_BYTES}");
                return Err(unusable(&object, &fault));
            }
            if was_altered(&json) {
                let fault =
                    "has the key $serde_json::private::RawValue, which fleetgate cannot copy. Rename it";
                return Err(unusable(&object, fault));
            }
            encoded.push(json);
            filled += size;
            match parts.last_mut() {
                Some(part) if filled <= PART_BYTES => part.push(object),
                _ => {
                    parts.push(vec![object]);
                    filled = size;
                }
            }
        }
        parts.resize_with(parts.len().max(1), Vec::new);
        let whole = format!(r#"{{"selectedResources":[{}]}}"#, encoded.join(","));
        Ok(Self { hash: sha256_hex(whole.as_bytes()), parts })
    }
}

fn prepared(mut objects: Vec<Manifest>) -> Result<Vec<Manifest>, Obstacle> {
    objects.sort_by_cached_key(position);
    if let Some([twice, _]) = objects.array_windows().find(|[a, b]| position(a) == position(b)) {
        return Err(unusable(twice, "is selected twice"));
    }
    objects.iter_mut().for_each(strip);
    Ok(objects)
}

fn unusable(object: &Manifest, fault: &str) -> Obstacle {
    Cause::Selection.because(format!("{} {} {fault}", object.kind(), quoted(object.name())))
}

fn position(object: &Manifest) -> (usize, String, String) {
    let place = format!("{}/{}", object.namespace(), object.name());
    match KIND_ORDER.split(' ').position(|kind| kind == object.kind()) {
        Some(rank) => (rank, object.api_version().to_owned(), place),
        None => {
            let (group, version) = object.group_and_version();
            (usize::MAX, format!("{group}/{version}, Kind={}", object.kind()), place)
        }
    }
}

fn remove(object: &mut Value, parent: &str, keys: &[&str]) {
    if let Some(Value::Object(parent)) = object.pointer_mut(parent) {
        parent.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// What [`strip`] takes from a Service though a person wrote it. The hub's own choices belong to no field manager.
pub fn dropped_from(object: &Manifest) -> Vec<Dropped> {
    if object.identity()[..2] != ["", "Service"] {
        return Vec::new();
    }
    let (metadata, spec) = (&object.0["metadata"], &object.0["spec"]);
    let managed = metadata["uid"].is_string().then(|| metadata["managedFields"].to_string());
    let is_set = |value: &Value| !value.is_null() && *value != "" && *value != "None" && *value != 0;
    let has_node_port = spec["ports"].as_array().into_iter().flatten().any(|port| is_set(&port["nodePort"]));
    let found = [
        ("nodePort", has_node_port),
        ("clusterIP", is_set(&spec["clusterIP"])),
        ("healthCheckNodePort", is_set(&spec["healthCheckNodePort"])),
    ];
    let is_written =
        |field: &str| managed.as_ref().is_none_or(|managed| managed.contains(&format!("\"f:{field}\"")));
    let written = found.into_iter().filter(|(field, is_set)| *is_set && is_written(field));
    written.map(|(field, _)| Dropped { object: object.title(), field }).collect()
}

/// Removes what the hub filled in, and a member must fill in for itself.
fn strip(manifest: &mut Manifest) {
    let is = |api_version, kind| manifest.api_version() == api_version && manifest.kind() == kind;
    let is_service = is("v1", "Service");
    let is_job = is("batch/v1", "Job");
    let object = &mut manifest.0;
    remove(object, "", &["status"]);
    remove(object, "/metadata", HUB_METADATA);
    remove(object, "/metadata/annotations", HUB_ANNOTATIONS);
    if object["metadata"]["annotations"].as_object().is_some_and(|annotations| annotations.is_empty()) {
        remove(object, "/metadata", &["annotations"]);
    }
    if is_service {
        if object["spec"]["clusterIP"].as_str().is_some_and(|address| address != "None") {
            remove(object, "/spec", &["clusterIP", "clusterIPs"]);
        }
        remove(object, "/spec", &["healthCheckNodePort"]);
        let ports = object.pointer_mut("/spec/ports").and_then(Value::as_array_mut);
        for port in ports.into_iter().flatten() {
            remove(port, "", &["nodePort"]);
        }
    }
    if is_job && object["spec"]["manualSelector"] != true {
        remove(object, "/spec/selector/matchLabels", JOB_LABELS);
        remove(object, "/spec/template/metadata/labels", JOB_LABELS);
        remove(object, "/spec/template/metadata", &["creationTimestamp"]);
    }
}

/// JSON as Go's encoder writes it, which is what KubeFleet hashes and measures.
fn encode_as_go(value: &Value) -> String {
    match value {
        Value::String(text) => encode_string(text),
        Value::Number(number) if number.is_f64() => encode_float(number.as_f64().unwrap_or_default()),
        Value::Array(items) => format!("[{}]", items.iter().map(encode_as_go).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.into_iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            let fields =
                fields.iter().map(|(key, field)| format!("{}:{}", encode_string(key), encode_as_go(field)));
            format!("{{{}}}", fields.into_iter().collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

fn encode_string(text: &str) -> String {
    let mut out = String::new();
    for c in Value::from(text).to_string().chars() {
        match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out
}

fn encode_float(number: f64) -> String {
    match number.abs() {
        size if size >= 1e21 => format!("{number:e}").replace('e', "e+"),
        size if size < 1e-6 && size != 0.0 => format!("{number:e}"),
        _ => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_and_numbers_are_spelled_as_go_spells_them() {
        let go = concat!(
            r#"{"B":"\u003ca\u0026b\u003e\u2028é\n\u001b\"","#,
            r#""a":[1,-2.5,0.000001,1e-7,100000000000000000000,1e+21,true,null],"b":{}}"#
        );
        assert_eq!(super::encode_as_go(&serde_json::from_str(go).unwrap()), go);
    }
}
