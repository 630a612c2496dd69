//! Two placements that own one object on one cluster, as far as their selectors show it.

use crate::api::{ApplyType, Placement, PlacementType, ResourceSelector, SelectionScope};
use crate::model::PlacementModel;
use crate::rules::finding::Findings;
use crate::rules::{Context, Rule};
use crate::text::{counted_names, quoted};

/// The first few say all that there is to say.
const MAX_RIVALS: usize = 3;

pub fn check(old: Option<&Placement>, new: &Placement, context: Context, out: &mut Findings) {
    let relevant = |it: &Placement| {
        (it.spec.resource_selectors.clone(), it.spec.effective_policy().clone(), it.spec.apply_strategy())
    };
    if old.is_some_and(|old| relevant(old) == relevant(new)) {
        return;
    }
    let key = new.metadata.key();
    let opened = new
        .spec
        .resource_selectors
        .iter()
        .filter(|it| it.is_namespace() && it.selection_scope != SelectionScope::NamespaceOnly);
    let other_scopes = match key.namespace {
        Some(_) => vec![None],
        None => opened.filter(|it| !it.name.is_empty()).map(|it| Some(it.name.as_str())).collect(),
    };
    let further: Vec<_> =
        other_scopes.into_iter().filter_map(|it| context.content.placements(it).ok()).collect();
    let others =
        further.into_iter().chain([&context.model.placements]).flat_map(|placements| placements.iter());

    let mut rivals = 0;
    for other in others {
        let Some(object) = shared_object(new, other).or_else(|| shared_object(other, new)) else { continue };
        if other.metadata.key() == key || other.metadata.is_deleting() || may_share(new, other) {
            continue;
        }
        let clusters = shared_clusters(new, other, context.model);
        if !clusters.is_empty() {
            let picks = |it: &Placement| it.spec.effective_policy().placement_type == PlacementType::PickN;
            let verb = if picks(new) || picks(other) { "may put" } else { "puts" };
            let message = format!(
                "placement {} also {verb} {object} on {}, and the second to apply it fails. Narrow one of them, or set \
                 allowCoOwnership on both",
                quoted(&other.metadata.key().to_string()),
                counted_names(&clusters, "cluster")
            );
            out.add(Rule::PlacementSharesObject, "spec.resourceSelectors", message);
            rivals += 1;
        }
        if rivals == MAX_RIVALS {
            return;
        }
    }
}

fn may_share(a: &Placement, b: &Placement) -> bool {
    let both = [a, b].map(|placement| placement.spec.apply_strategy());
    both.iter().all(|it| it.allow_co_ownership)
        || both.iter().any(|it| it.apply_type == ApplyType::ReportDiff)
}

/// The namespace in which the placement's selectors of namespaced kinds look.
fn home(placement: &Placement) -> Option<&String> {
    placement.metadata.namespace.as_ref().or_else(|| Some(&placement.spec.selector_mode_namespace()?.name))
}

/// Something that `narrow` selects, and that `wide` is sure to select too.
fn shared_object(wide: &Placement, narrow: &Placement) -> Option<String> {
    let covers = |outer: &ResourceSelector, inner: &ResourceSelector| {
        if outer.is_namespace() && !inner.is_namespace() {
            return outer.selection_scope == SelectionScope::NamespaceWithResources
                && Some(&outer.name) == home(narrow);
        }
        let takes_all = outer.name.is_empty() && outer.label_selector.is_none();
        (takes_all || (outer.name == inner.name && outer.label_selector == inner.label_selector))
            && outer.kind == inner.kind
            && outer.group == inner.group
            && (inner.is_namespace() || home(wide) == home(narrow))
    };
    let is_covered =
        |inner: &&ResourceSelector| wide.spec.resource_selectors.iter().any(|outer| covers(outer, inner));
    let ResourceSelector { kind, name, .. } = narrow.spec.resource_selectors.iter().find(is_covered)?;
    Some(if name.is_empty() {
        format!("{} objects", quoted(kind))
    } else {
        quoted(&format!("{kind} {name}"))
    })
}

fn shared_clusters(a: &Placement, b: &Placement, model: &PlacementModel) -> Vec<String> {
    let a = a.spec.effective_policy();
    let b = b.spec.effective_policy();
    let members = model.clusters.iter().filter(|it| a.admits(it) && b.admits(it)).map(|it| &it.metadata.name);
    let to_join = a
        .cluster_names()
        .iter()
        .filter(|name| model.clusters.get(name).is_none() && b.cluster_names().contains(name));
    members.chain(to_join).cloned().collect()
}
