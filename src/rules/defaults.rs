//! KubeFleet's defaults for a placement, as a patch that adds only what was not written.

use json_patch::jsonptr::PointerBuf;
use json_patch::{Patch, PatchOperation, RemoveOperation};
use serde_json::value::RawValue;

use super::{Change, missing_fields};
use crate::api::{
    ApplyType, Placement, PlacementSpec, PlacementType, RollingUpdate, SchedulingPolicy, ServerSideConfig,
};

/// `written` is the spec as it was sent. `unpruned` is the stored placement, when the request came through a
/// version that hides some fields.
pub fn patch(change: &Change<Placement>, written: &RawValue, unpruned: Option<&Placement>) -> Patch {
    let Some(new) = change.written() else { return Patch::default() };
    let old = change.old().map(|old| &old.spec);
    let spec = completed(&new.spec, old, unpruned);
    // The API server refuses a spec of the wrong shape, and names the field.
    let mut patch = missing_fields::additions("spec", written, &spec).unwrap_or_default();
    for path in old.map(|old| outgrown_defaults(old, &spec)).unwrap_or_default() {
        let path = PointerBuf::from_tokens(path.iter().copied());
        patch.0.push(PatchOperation::Remove(RemoveOperation { path }));
    }
    patch
}

/// The spec with its defaults, as far as it can have any.
fn completed(
    written: &PlacementSpec,
    old: Option<&PlacementSpec>,
    unpruned: Option<&Placement>,
) -> PlacementSpec {
    let mut spec = written.clone();
    // These are the deepest parts of a spec, and have no defaults.
    if let Some(policy) = &mut spec.policy {
        policy.affinity = None;
    }
    for selector in &mut spec.resource_selectors {
        selector.label_selector = None;
    }
    let picks_all = |policy: &SchedulingPolicy| policy.placement_type == PlacementType::PickAll;
    // Giving a stored placement its first policy would change the policy hash and abort its runs.
    if old.is_none_or(|old| old.policy.as_ref().is_some_and(picks_all)) {
        spec.policy.get_or_insert_with(SchedulingPolicy::default);
    }
    if !spec.is_external() {
        spec.strategy.rolling_update.get_or_insert_default();
    }
    spec.strategy.apply_strategy = spec.apply_strategy();
    if let Some(stored) = unpruned.map(|stored| &stored.spec.strategy) {
        spec.strategy.delete_strategy = spec.strategy.delete_strategy.or(stored.delete_strategy);
        spec.strategy.report_back_strategy =
            spec.strategy.report_back_strategy.or(stored.report_back_strategy);
    }
    spec
}

/// A default that was filled in for one type is not in the user's manifest, so `kubectl apply` cannot
/// remove it when the type changes.
fn outgrown_defaults(old: &PlacementSpec, new: &PlacementSpec) -> Vec<&'static [&'static str]> {
    let mut paths: Vec<&[&str]> = Vec::new();
    let has_default_limits = new.strategy.rolling_update == Some(RollingUpdate::default());
    if !old.is_external() && new.is_external() && has_default_limits {
        paths.push(&["spec", "strategy", "rollingUpdate"]);
    }
    let was = old.strategy.apply_strategy;
    let is = new.strategy.apply_strategy;
    if was.apply_type == ApplyType::ServerSideApply
        && is.apply_type != ApplyType::ServerSideApply
        && is.server_side_apply_config == Some(ServerSideConfig::default())
    {
        paths.push(&["spec", "strategy", "applyStrategy", "serverSideApplyConfig"]);
    }
    paths
}
