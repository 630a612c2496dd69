//! What placements, overrides and runs have in common when they take something off clusters.

use std::collections::{BTreeSet, HashSet};

use super::{Context, Finding, Rule};
use crate::api::keys::CONFIRM_REMOVAL;
use crate::api::{
    Act, Confirmations, Manifest, Meta, Override, OverrideRule, OverrideType, Placement, Shared,
};
use crate::content::changes::is_bookkeeping;
use crate::content::{ContentCache, Objects, Unavailable};
use crate::model::PlacementModel;
use crate::release::content::{Destination, ReleaseContent};
use crate::release::impact::{self, Outcome};
use crate::text::{counted, counted_names, listed, quoted};

/// Such as "2 objects (ConfigMap shop/a, Secret shop/b)". `None` if all of `before` are kept.
pub fn lost_objects(before: &Objects, kept: &Objects) -> Option<String> {
    let before = before.unwrapped();
    let kept = kept.unwrapped();
    let kept: HashSet<_> = kept.iter().map(|object| object.identity()).collect();
    let is_lost = |object: &&Shared<Manifest>| !kept.contains(&object.identity()) && !is_bookkeeping(object);
    let lost: Vec<_> = before.iter().filter(is_lost).collect();
    let titles = listed(lost.iter().map(|object| object.title()));
    (!lost.is_empty()).then(|| format!("{} ({titles})", counted(lost.len(), "object")))
}

/// Selectors of whole namespaces are settled by the namespaces alone, which guard mode may read too.
pub fn selects_nothing(placement: &Placement, content: &ContentCache) -> Result<bool, Unavailable> {
    let selectors = &placement.spec.resource_selectors;
    if !selectors.iter().all(|selector| selector.is_namespace() && !selector.is_selector_mode()) {
        return content.selected(placement).map(|objects| objects.all.is_empty() && !objects.is_partial);
    }
    for selector in selectors {
        let finds_one = match selector.name.as_str() {
            "" => content.namespaces()?.iter().any(|it| selector.takes(&it.name, &it.labels)),
            name => content.has_namespace(name)?,
        };
        if finds_one {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What the Delete rules of `suspects` take off clusters that have it, as "1 object (...) from 2 clusters (...)".
pub fn by_overrides(
    release: &ReleaseContent,
    suspects: &[&Override],
    destinations: &[Destination],
    model: &PlacementModel,
    context: Context,
) -> Option<String> {
    let deletes = |rule: &&OverrideRule| rule.override_type == OverrideType::Delete;
    let suspects: Vec<_> =
        suspects.iter().filter(|it| it.rules().iter().any(|rule| deletes(&rule))).collect();
    if suspects.is_empty() {
        return None;
    }
    let version = release.assumed_version(context.settings.envelopes).0;
    let mut objects = BTreeSet::new();
    let mut clusters = BTreeSet::new();
    let reached: HashSet<&str> = destinations.iter().map(|it| it.member.name).collect();
    for group in
        impact::groups(release, destinations, &model.deployed().releases(), model, context.content, version)
    {
        let Outcome::Changes(changes, _) = group.outcome else { continue };
        let gone = changes.iter().filter(|change| change.after.is_none()).flat_map(|change| &change.before);
        let gone: Vec<_> = gone.filter(|object| suspects.iter().any(|it| it.reaches(object))).collect();
        let names: Vec<_> =
            group.clusters.iter().map(|(name, _)| *name).filter(|name| reached.contains(name)).collect();
        if !gone.is_empty() && !names.is_empty() {
            objects.extend(gone.iter().map(|object| object.title()));
            clusters.extend(names);
        }
    }
    let clusters = counted_names(&clusters.into_iter().collect::<Vec<_>>(), "cluster");
    (!objects.is_empty())
        .then(|| format!("{} ({}) from {clusters}", counted(objects.len(), "object"), listed(&objects)))
}

/// For a write that leaves a placement nothing. A reason that was stored before was given for another write.
pub fn leaves_nothing(old: Option<&Meta>, new: &Meta, field: &str, effect: &str) -> Finding {
    let was = old.and_then(Meta::removal_confirmation);
    let is = new.removal_confirmation();
    let is_spent =
        |reason: &str| is == was || old.is_some_and(|old| Confirmations::of(old).has(Act::Removal(reason)));
    if let Some(reason) = is.filter(|reason| !is_spent(reason)) {
        return Finding::new(
            Rule::PlacementRemoves,
            field,
            format!("{effect}, as confirmed: {}", quoted(reason)),
        );
    }
    let reason = if is.is_some() { "a new reason" } else { "the reason" };
    let message =
        format!("{effect}. If that is meant, set annotation {CONFIRM_REMOVAL} to {reason} in the same write");
    Finding::new(Rule::PlacementLeavesNothing, field, message)
}
