//! The overrides with which a latecomer gets its stage's release.

use std::collections::HashMap;

use super::content::{Destination, ReleaseContent};
use super::overrides::Release;
use crate::api::{Binding, MemberCluster, Override, Overrides};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;
use crate::model::latecomers::{Latecomer, StageRelease};
use crate::text::quoted;

/// By cluster and the uid of the run whose release it is to get. An error is why the cluster takes a run.
pub type LatecomersOverrides = HashMap<(String, String), Result<Overrides, String>>;

pub fn overrides_of_all(
    model: &PlacementModel,
    strategy: &str,
    content: &ContentCache,
    envelopes: Option<Envelopes>,
) -> Result<LatecomersOverrides, Unavailable> {
    let mut all = HashMap::new();
    for Latecomer { binding, source } in model.latecomers(strategy) {
        if let (Some(member), Ok(source)) = (model.member(&binding.spec.target_cluster), source) {
            let key = (member.metadata.name.clone(), source.run.metadata().uid.clone());
            all.insert(key, overrides(member, &source, model, content, envelopes)?);
        }
    }
    Ok(all)
}

fn overrides(
    member: &MemberCluster,
    source: &StageRelease,
    model: &PlacementModel,
    content: &ContentCache,
    envelopes: Option<Envelopes>,
) -> Result<Result<Overrides, String>, Unavailable> {
    let name = quoted(source.run.name());
    let Some(index) = source.run.snapshot().filter(|index| model.snapshot_masters().contains_key(index))
    else {
        return Ok(Err(format!("the snapshot of run {name} is gone")));
    };
    let released = match ReleaseContent::restored(source.run, &model.key, index, content)? {
        Ok(released) => released,
        Err(cause) => return Ok(Err(cause)),
    };
    // A run records no override that applies to none of its clusters, so today's have to stand in for those.
    let today = ReleaseContent::upcoming(released.objects, &model.key, None, content)?;
    let as_released = released
        .overrides
        .iter()
        .find(|it| has_untried_rule(it, member, source, model, |peer| peer.spec.overrides.has(&it.metadata)));
    let as_today = today.overrides.iter().find(|it| has_untried_rule(it, member, source, model, |_| true));
    if let Some(untried) = as_released.or(as_today) {
        let untried = quoted(&untried.own_key().to_string());
        return Ok(Err(format!("override {untried} has a rule for it that no cluster of its stage has had")));
    }
    let check = released.check_rendering(&[Destination::new(member, None, None)], envelopes);
    if let Some((failure, _)) = check.failures.iter().find(|(failure, _)| failure.is_proven()) {
        return Ok(Err(failure.to_string()));
    }
    let release = Release { index, overrides: released.overrides.into_iter().cloned().collect() };
    Ok(Ok(release.overrides_for(&member.metadata.labels)))
}

fn has_untried_rule(
    candidate: &Override,
    member: &MemberCluster,
    source: &StageRelease,
    model: &PlacementModel,
    has_it: impl Fn(&Binding) -> bool,
) -> bool {
    let peers = || {
        source
            .peers
            .iter()
            .filter(|peer| has_it(peer))
            .filter_map(|peer| model.member(&peer.spec.target_cluster))
    };
    let mut rules = candidate.rules().iter().filter(|rule| rule.matches(&member.metadata.labels));
    rules.any(|rule| !peers().any(|peer| rule.matches(&peer.metadata.labels)))
}
