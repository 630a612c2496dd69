//! What is known of the fields of common kinds: which the hub fills in, and which values it refuses.

use k8s_openapi::Resource;
use k8s_openapi::api::{apps, batch, core, networking};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::patch::{Miss, MissKind, steps};
use crate::api::{Manifest, names};

/// Gives labels and annotations the form in which the hub stores them in a Work, or names a field that it
/// refuses there.
pub fn settle_metadata(object: &mut Manifest) -> Result<(), String> {
    let Some(metadata) = object.0.get_mut("metadata").and_then(Value::as_object_mut) else { return Ok(()) };
    metadata.retain(|_, field| !field.is_null() && field.as_object().is_none_or(|map| !map.is_empty()));
    for part in ["labels", "annotations"] {
        let Some(map) = metadata.get_mut(part) else { continue };
        for (key, value) in map.as_object_mut().ok_or_else(|| format!("metadata.{part}"))? {
            if value.is_null() {
                *value = "".into();
            }
            let is_valid = value.as_str().is_some_and(|text| match part {
                "labels" => names::is_qualified_name(key) && names::is_label_value(text),
                _ => names::is_qualified_name(&key.to_lowercase()),
            });
            if !is_valid {
                return Err(format!("metadata.{part}.{key}"));
            }
        }
    }
    Ok(())
}

/// The first field of the wrong type, for the built-in kinds that overrides are mostly written for.
pub fn mistyped(object: &Manifest) -> Option<String> {
    let checks = [
        mistyped_as::<apps::v1::Deployment>,
        mistyped_as::<apps::v1::StatefulSet>,
        mistyped_as::<apps::v1::DaemonSet>,
        mistyped_as::<batch::v1::Job>,
        mistyped_as::<batch::v1::CronJob>,
        mistyped_as::<core::v1::ConfigMap>,
        mistyped_as::<core::v1::Secret>,
        mistyped_as::<core::v1::Service>,
        mistyped_as::<core::v1::ServiceAccount>,
        mistyped_as::<networking::v1::Ingress>,
    ];
    checks.into_iter().find_map(|check| check(object))
}

fn mistyped_as<K: Resource + DeserializeOwned>(object: &Manifest) -> Option<String> {
    if object.kind() != K::KIND || object.api_version() != K::API_VERSION {
        return None;
    }
    let mut strict = object.clone();
    strict.unwrap_base64();
    let mut strict = strict.0;
    tighten(&mut strict, !matches!(K::KIND, "Secret" | "ConfigMap"), false);
    Some(serde_path_to_error::deserialize::<_, K>(&strict).err()?.path().to_string())
}

/// Kubernetes takes a null anywhere, and a number for a quantity. These types take neither.
fn tighten(value: &mut Value, has_quantities: bool, is_quantity: bool) {
    match value {
        Value::Number(number) if is_quantity => *value = number.to_string().into(),
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(|item| tighten(item, has_quantities, false));
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (name, field) in fields {
                let holds_quantities = ["limits", "requests", "sizeLimit", "divisor", "overhead", "capacity"]
                    .contains(&name.as_str());
                tighten(field, has_quantities, is_quantity || (has_quantities && holds_quantities));
            }
        }
        _ => {}
    }
}

/// Kinds that have no defaults but [`DEFAULTED`].
const KNOWN: &str = "Namespace ConfigMap Secret ServiceAccount Service Deployment StatefulSet DaemonSet \
    Role RoleBinding ClusterRole ClusterRoleBinding ResourceQuota";

/// The fields of those kinds that the API server fills in, at whatever depth.
const DEFAULTED: &str = "apiGroup apiVersion allocateLoadBalancerNodePorts clusterIPs creationTimestamp \
    defaultMode dnsPolicy expirationSeconds externalTrafficPolicy failureThreshold finalizers fsType \
    imagePullPolicy internalTrafficPolicy ipFamilies ipFamilyPolicy kind maxSurge maxUnavailable metadata \
    partition path periodSeconds persistentVolumeClaimRetentionPolicy podManagementPolicy \
    progressDeadlineSeconds protocol replicas resources restartPolicy revisionHistoryLimit rollingUpdate \
    schedulerName scheme securityContext serviceAccount serviceAccountName sessionAffinity \
    sessionAffinityConfig spec strategy successThreshold targetPort terminationGracePeriodSeconds \
    terminationMessagePath terminationMessagePolicy timeoutSeconds type updateStrategy volumeMode \
    whenDeleted whenScaled";

pub fn is_defaulted(field: &str) -> bool {
    DEFAULTED.split(' ').any(|listed| listed == field)
}

pub fn could_supply(object: &Manifest, miss: &Miss) -> bool {
    if !matches!(miss.kind, MissKind::Parent | MissKind::Target) {
        return false;
    }
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let steps = steps(&miss.path);
    let group = object.group_and_version().0;
    let is_known = is_in(KNOWN, object.kind()) && ["", "apps", "rbac.authorization.k8s.io"].contains(&group);
    match &steps.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["metadata", "labels", ..] => is_in("Namespace Job ReplicationController", object.kind()),
        ["metadata", "annotations", ..] => object.kind() == "DaemonSet",
        ["data", ..] if is_known => false,
        [.., field] if is_known => is_defaulted(field),
        _ => true,
    }
}
