//! Namespaces and clusters that a placement names, and the hub does not have.

use super::selectors::selector_field;
use crate::api::{Placement, PlacementType, names};
use crate::rules::finding::Findings;
use crate::rules::{Context, Rule, removal};
use crate::text::{did_you_mean, quoted};

pub fn check(old: Option<&Placement>, new: &Placement, context: Context, out: &mut Findings) {
    // Once it has something, losing it is a matter for the rules on removal.
    let is_bare = old.is_none() || context.model.deployed().is_empty();
    if old.is_none_or(|old| old.spec.resource_selectors != new.spec.resource_selectors) {
        check_namespaces(old, new, context, out);
        let names_a_namespace =
            new.spec.resource_selectors.iter().any(|it| it.is_namespace() && !it.name.is_empty());
        if is_bare && !names_a_namespace && removal::selects_nothing(new, context.content) == Ok(true) {
            let message = "no object on the hub matches, so nothing is placed until one does";
            out.add(Rule::PlacementSelectsNothing, "spec.resourceSelectors", message);
        }
    }

    let clusters = &context.model.clusters;
    let policy = new.spec.effective_policy();
    let old_policy = old.map(|old| old.spec.effective_policy());
    for (at, name) in policy.cluster_names().iter().enumerate() {
        if clusters.get(name).is_none()
            && old_policy.as_ref().is_none_or(|old| !old.cluster_names().contains(name))
        {
            let hint = did_you_mean(name, clusters.names());
            let message = format!(
                "no MemberCluster is named {}{hint}, so the placement is not fully scheduled until one joins",
                quoted(name)
            );
            out.add(Rule::ClusterUnknown, format!("spec.policy.clusterNames[{at}]"), message);
        }
    }
    if is_bare
        && policy.placement_type != PlacementType::PickFixed
        && !clusters.is_empty()
        && old_policy.is_none_or(|old| old.canonical() != policy.canonical())
        && !clusters.iter().any(|cluster| policy.admits(cluster))
    {
        let message = format!(
            "no member cluster matches{}, so nothing is placed until one does",
            near_miss(new, context)
        );
        out.add(Rule::PlacementSelectsNothing, "spec.policy", message);
    }
}

fn check_namespaces(old: Option<&Placement>, new: &Placement, context: Context, out: &mut Findings) {
    for (at, selector) in new.spec.resource_selectors.iter().enumerate() {
        let is_new = old.is_none_or(|old| !old.spec.resource_selectors.contains(selector));
        if !is_new || !selector.is_namespace() || !names::is_dns_label(&selector.name) {
            continue;
        }
        let field = format!("{}.name", selector_field(at));
        if out.read(&field, "whether the namespace exists", context.content.has_namespace(&selector.name))
            == Some(false)
        {
            let known =
                context.content.namespaces().into_iter().flatten().map(|namespace| namespace.name.as_str());
            let name = quoted(&selector.name);
            let hint = did_you_mean(&selector.name, known);
            let message = format!("the hub has no namespace {name}{hint}, so this selects nothing");
            out.add(Rule::SelectorNamespaceMissing, field, message);
        }
    }
}

/// ` label region=East (did you mean "east"?)` for a required value that no cluster has, or nothing.
pub fn near_miss(placement: &Placement, context: Context) -> String {
    let terms = placement.spec.policy.iter().flat_map(|policy| policy.required_terms());
    for selector in terms.flat_map(|term| &term.label_selector) {
        let listed =
            selector.match_expressions.iter().flat_map(|it| it.values.iter().map(|value| (&it.key, value)));
        for (key, value) in selector.match_labels.iter().chain(listed) {
            let values = || context.model.clusters.iter().filter_map(|cluster| cluster.metadata.label(key));
            if !values().any(|known| known == value) {
                return format!(
                    " label {}{}",
                    quoted(&format!("{key}={value}")),
                    did_you_mean(value, values())
                );
            }
        }
    }
    String::new()
}
