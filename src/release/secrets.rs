//! The values of Secrets that a rollback would bring back after they were rotated out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::content::{Destination, ReleaseContent};
use super::impact::OWN_NAME;
use crate::api::{Manifest, Run};
use crate::content::{ContentCache, Envelopes, Member, Unavailable};
use crate::model::PlacementModel;
use crate::text::one_line;

/// Where it is, such as `Secret shop/db password`, and the value.
type SecretValue = (String, String);

/// Where the release has a value that no cluster has any more. A cluster in maintenance may have missed the
/// rotation, and one whose snapshot is gone shows nothing, so neither vouches for a value.
pub fn rotated_out(
    release: &ReleaseContent,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    envelopes: Option<Envelopes>,
) -> Result<BTreeSet<String>, Unavailable> {
    if model.deployed().is_empty() || !release.objects.unwrapped().iter().any(|object| is_secret(object)) {
        return Ok(BTreeSet::new());
    }
    let version = release.assumed_version(envelopes).0;
    let mut brought = values(release, Destination::of_run(run, model).iter().map(|it| it.member), version);

    let mut by_snapshot: BTreeMap<u64, Vec<Member>> = BTreeMap::new();
    for (name, held) in model.deployed().releases().iter() {
        if let Some(cluster) = model.member(name).filter(|it| it.maintenance().is_none()) {
            let member = Destination::new(cluster, None, Some(held.overrides)).member;
            by_snapshot.entry(held.snapshot).or_default().push(member);
        }
    }
    let masters = model.snapshot_masters();
    for (index, members) in by_snapshot.into_iter().filter(|(index, _)| masters.contains_key(index)) {
        let (held, _) =
            ReleaseContent::pinned(&model.key, index, members.iter().filter_map(|it| it.pinned), content)?;
        let held = values(&held, members.into_iter(), version);
        brought.retain(|value| !held.contains(value));
    }
    Ok(brought.into_iter().map(|(place, _)| place).collect())
}

fn is_secret(object: &Manifest) -> bool {
    object.api_version() == "v1" && object.kind() == "Secret"
}

fn values<'a>(
    release: &ReleaseContent<'a>,
    members: impl Iterator<Item = Member<'a>>,
    version: Envelopes,
) -> HashSet<SecretValue> {
    let mut renderer = release.renderer(version);
    let mut seen = HashSet::new();
    let mut values = HashSet::new();
    for rendering in members.filter_map(|member| renderer.render_as(member, OWN_NAME).ok()) {
        if !seen.insert(rendering.as_ptr()) {
            continue;
        }
        for secret in rendering.iter().filter(|object| is_secret(object)) {
            // An envelope or an override can hold `stringData`.
            for (key, value) in
                ["data", "stringData"].iter().filter_map(|it| secret.0[it].as_object()).flatten()
            {
                values.insert((format!("{} {}", secret.title(), one_line(key, 253)), value.to_string()));
            }
        }
    }
    values
}
