//! What a run would bring back of releases that were rolled back or rejected.

use std::collections::{BTreeSet, HashSet};

use super::content::{Destination, ReleaseContent};
use super::impact::OWN_NAME;
use crate::api::{ApplyStrategy, ReleaseId, Run, Withdrawal};
use crate::content::comeback::{self, Versions};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;

pub struct Comeback {
    pub withdrawal: Withdrawal,
    /// Those that still have their withdrawn values on some cluster. Empty if there was no earlier release to
    /// compare with, and this one is the same as a whole.
    pub fields: BTreeSet<String>,
}

/// Newest first. A withdrawal that has been confirmed for the run is left out.
pub fn comebacks(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    envelopes: Option<Envelopes>,
) -> Result<Vec<Comeback>, Unavailable> {
    let history = model.history();
    let mut withdrawals = history.withdrawals();
    withdrawals.retain(|withdrawal| history.is_bound_by(run, withdrawal));
    if withdrawals.is_empty() {
        return Ok(Vec::new());
    }
    let masters = model.snapshot_masters();
    let read = |id: &ReleaseId| {
        let index = id.snapshot.filter(|index| masters.contains_key(index))?;
        Some(
            ReleaseContent::stored(&model.key, index, id.override_snapshots.clone(), content)
                .map(|(it, _)| it),
        )
    };
    // Asking for all before looking at any gets them read together.
    let pairs: Vec<_> = withdrawals
        .iter()
        .map(|it| (it.instead.as_ref().and_then(read), read(&it.withdrawn.release)))
        .collect();

    let destinations = Destination::of_run(run, model);
    let version = release.assumed_version(envelopes).0;
    let on_placement = model.placement().map(|placement| placement.spec.apply_strategy());
    let apply_strategy = run.status.applied_strategy.map(ApplyStrategy::defaulted).or(on_placement);
    let mut found = Vec::new();
    for (withdrawal, (good, bad)) in withdrawals.into_iter().zip(pairs) {
        let Some(bad) = bad.transpose()? else { continue };
        let fields = match good.transpose()? {
            Some(good) => {
                let releases = Versions { good: &good, bad: &bad, new: release };
                let mut fields = fields(releases, &destinations, version);
                if let (Some(change), Some(own)) = (withdrawal.apply_strategy, apply_strategy) {
                    for field in change.fields_kept_by(own) {
                        fields.insert(format!("the placement's spec.strategy.applyStrategy.{field}"));
                    }
                }
                Some(fields).filter(|fields| !fields.is_empty())
            }
            None => {
                let unpinned: Vec<_> = destinations.iter().map(|it| it.unpinned()).collect();
                (!unpinned.is_empty() && release.differences(&bad, &unpinned, version).is_empty())
                    .then(BTreeSet::new)
            }
        };
        found.extend(fields.map(|fields| Comeback { withdrawal, fields }));
    }
    Ok(found)
}

fn fields(
    releases: Versions<&ReleaseContent>,
    destinations: &[Destination],
    version: Envelopes,
) -> BTreeSet<String> {
    let [mut good, mut bad, mut new] =
        [releases.good, releases.bad, releases.new].map(|it| it.renderer(version));
    let mut compared = HashSet::new();
    let mut fields = BTreeSet::new();
    for to in destinations {
        let good = good.render_as(to.unpinned().member, OWN_NAME);
        let bad = bad.render_as(to.unpinned().member, OWN_NAME);
        // The renderers keep their results, so clusters that get the same have the same addresses.
        if let (Ok(good), Ok(bad), Ok(new)) = (good, bad, new.render_as(to.member, OWN_NAME))
            && compared.insert([good.as_ptr(), bad.as_ptr(), new.as_ptr()])
        {
            fields.extend(comeback::fields(Versions { good: &good, bad: &bad, new: &new }));
        }
    }
    fields
}
