//! Whether an override's kinds and placement exist, and whether another has its objects.

use super::shape::selectors_field;
use crate::api::{
    Key, Kind, Override, OverrideSelector, PLACEMENT_GROUP, Placement, STORAGE_VERSION, Scope, ServedKind,
};
use crate::release::snapshot::may_select;
use crate::rules::finding::Findings;
use crate::rules::{Context, Rule};
use crate::text::{did_you_mean, quoted};

/// In one namespace, or of the cluster scope.
const MAX_OVERRIDES: usize = 100;
const IGNORED: &str = "so KubeFleet ignores";

pub fn check_against_others(old: Option<&Override>, new: &Override, context: Context, out: &mut Findings) {
    let key = new.metadata.key();
    let list = selectors_field(new);
    let stored = context.content.overrides(key.namespace.as_deref());
    let Some(stored) = out.read(list, "whether another override has these objects", stored) else { return };
    let others: Vec<_> =
        stored.live.iter().filter(|it| it.metadata.name != key.name && !it.metadata.is_deleting()).collect();

    if old.is_none() && others.len() >= MAX_OVERRIDES {
        let message = format!(
            "there are {} overrides here already, and KubeFleet allows {MAX_OVERRIDES}. Merge some",
            others.len()
        );
        out.add(Rule::OverrideConflict, "metadata.name", message);
    }
    for (at, selector) in new.spec.resource_selectors.iter().enumerate() {
        let Some(other) = others.iter().find(|other| other.spec.resource_selectors.contains(selector)) else {
            continue;
        };
        let message = format!(
            "override {} selects {} too, and KubeFleet supports one for each object. Add the rules to that one",
            quoted(&other.metadata.name),
            describe(selector)
        );
        let is_stored = old.is_some_and(|old| old.spec.resource_selectors.contains(selector));
        out.push(
            crate::rules::Finding::new(Rule::OverrideConflict, format!("{list}[{at}]"), message)
                .excused_if(is_stored),
        );
    }
}

pub fn describe(selector: &OverrideSelector) -> String {
    quoted(&format!("{} {}", selector.kind, selector.name))
}

/// Returns whether all are as they should be.
pub fn check_kinds(it: &Override, context: Context, out: &mut Findings) -> bool {
    let Some(catalog) = context.catalog else { return true };
    let mut is_sound = true;
    for (at, OverrideSelector { group, version, kind, .. }) in it.spec.resource_selectors.iter().enumerate() {
        let served = catalog.versions(group, kind).next();
        let (rule, fault) = match served.map(|served| served.scope) {
            Some(scope) if scope == it.metadata.key().scope() => continue,
            Some(Scope::Cluster) => (
                Rule::OverrideMisaimed,
                format!("is cluster-scoped, {IGNORED} this. Use a ClusterResourceOverride"),
            ),
            Some(Scope::Namespaced) => (
                Rule::OverrideMisaimed,
                format!("is namespaced, {IGNORED} this. Use a ResourceOverride in its namespace"),
            ),
            None if catalog.unavailable.contains(&(group.clone(), version.clone())) => continue,
            None => {
                let hint = match catalog.kinds.iter().find(|served| served.kind == *kind) {
                    Some(served) => format!(" (did you mean group {}?)", quoted(&served.group)),
                    None => did_you_mean(kind, catalog.kinds.iter().map(|served| served.kind.as_str())),
                };
                // A ResourceEnvelope may bring a kind that only the members have.
                if hint.is_empty() && it.metadata.namespace.is_some() {
                    continue;
                }
                (
                    Rule::OverrideIgnored,
                    format!("is no kind of group {} on the hub{hint}, {IGNORED} this", quoted(group)),
                )
            }
        };
        out.add(rule, format!("{}[{at}]", selectors_field(it)), format!("{} {fault}", quoted(kind)));
        is_sound = false;
    }
    is_sound
}

/// The placements that the override may apply to. `None` if they are not known, or it names none that exists.
pub fn placements(it: &Override, context: Context, out: &mut Findings) -> Option<Vec<Key>> {
    let own = it.metadata.key();
    let opened = it.spec.resource_selectors.iter().filter(|selector| selector.is_namespace());
    let namespaces =
        own.namespace.iter().chain(opened.map(|selector| &selector.name)).map(|name| Some(name.as_str()));
    let lists: Vec<_> =
        namespaces.chain([None]).map(|namespace| context.content.placements(namespace)).collect();
    let lists = out.read(
        "spec.placement",
        "the override's placement",
        lists.into_iter().collect::<Result<Vec<_>, _>>(),
    )?;
    let all = || lists.iter().flat_map(|list| list.iter());

    let Some(named) = it.named_placement() else {
        return Some(
            all().filter(|placement| may_reach(it, placement)).map(|found| found.metadata.key()).collect(),
        );
    };
    let is_run_by_kubefleet = |placement: &Placement| {
        let key = placement.metadata.key();
        key.namespace.is_some()
            && key == own.sibling(&named.name)
            && placement.is_staged()
            && !context.settings.mode.drives_runs()
    };
    let means_cluster_scope = named.namespace.is_none() && all().any(|it| it.metadata.key() == named);
    if all().any(is_run_by_kubefleet) && !means_cluster_scope {
        let message = format!(
            "{} is a staged ResourcePlacement, and KubeFleet's run controller does not go by an override's \
             scope for those. Create the override anew without spec.placement",
            quoted(&named.name)
        );
        out.add(Rule::OverrideMisaimed, "spec.placement.scope", message);
        return named.namespace.is_some().then(|| vec![named]);
    }
    if all().any(|placement| placement.metadata.key() == named) {
        return Some(vec![named]);
    }
    let name = quoted(&named.name);
    let kind = Kind::Placement.name(named.scope());
    let other = if named.scope() == Scope::Cluster { Scope::Namespaced } else { Scope::Cluster };
    if own.scope() == Scope::Namespaced && all().any(|placement| placement.metadata.name == named.name) {
        let message = format!(
            "{name} is a {}, and this names a {kind}, {IGNORED} the override. Create it anew with scope: {other:?}",
            Kind::Placement.name(other)
        );
        out.add(Rule::OverrideMisaimed, "spec.placement.scope", message);
    } else {
        let hint = did_you_mean(&named.name, all().map(|placement| placement.metadata.name.as_str()));
        let advice = if own.scope() != named.scope() {
            ". For a ResourcePlacement, set scope: Namespaced"
        } else {
            ""
        };
        let message =
            format!("there is no {kind} {name}{hint}, {IGNORED} the override until there is{advice}");
        out.add(Rule::OverrideIgnored, "spec.placement.name", message);
    }
    None
}

/// An object may also come in an envelope of any name.
fn may_reach(it: &Override, placement: &Placement) -> bool {
    let own = it.metadata.key();
    let served = |[group, version, kind]: [&str; 3]| {
        let [group, version, kind] = [group, version, kind].map(str::to_owned);
        ServedKind { group, version, kind, plural: String::new(), scope: own.scope(), watchable: true }
    };
    let envelope = served([PLACEMENT_GROUP, STORAGE_VERSION, Kind::Envelope.name(own.scope())]);
    let takes_envelopes =
        placement.spec.resource_selectors.iter().any(|selector| selector.kind == envelope.kind);
    takes_envelopes
        || it.spec.resource_selectors.iter().any(|selector| {
            let kind = served([&selector.group, &selector.version, &selector.kind]);
            may_select(placement, &kind, Some(&own.sibling(&selector.name)))
                || (selector.is_namespace() && placement.metadata.namespace.as_ref() == Some(&selector.name))
        })
}
