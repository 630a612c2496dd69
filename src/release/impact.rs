//! What a release changes on each cluster, with the clusters grouped by outcome.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::content::{Destination, ReleaseContent};
use crate::api::{Key, Manifest, Overrides, Shared};
use crate::content::changes::{Changes, ObjectChange};
use crate::content::{ContentCache, Envelopes, Failure, Member, Renderer, Rendering, Unavailable};
use crate::model::PlacementModel;
use crate::model::deployed::{ClusterRelease, ClusterReleases};

/// Stands for the cluster's name, so that clusters which differ in nothing else share an outcome.
pub const OWN_NAME: &str = "MEMBER-CLUSTER-NAME";

pub enum Outcome {
    /// With the override snapshots that the clusters have and the hub has lost. What they did is undone too.
    Changes(Vec<Rc<ObjectChange>>, Vec<Key>),
    Fails(Rc<Failure>),
    /// With the cause.
    Unknown(String),
}

pub struct Group<'a> {
    pub outcome: Outcome,
    /// Each with its stage.
    pub clusters: Vec<(&'a str, Option<&'a str>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum OutcomeKey {
    Changes(Vec<usize>, Vec<Key>),
    Fails(Rc<Failure>),
    Unknown(String),
}

impl From<Rc<Failure>> for OutcomeKey {
    fn from(failure: Rc<Failure>) -> Self {
        if failure.is_proven() { Self::Fails(failure) } else { Self::Unknown(failure.to_string()) }
    }
}

/// The largest group first. A cluster that has something and is no destination is emptied.
pub fn groups<'a>(
    release: &ReleaseContent<'a>,
    destinations: &[Destination<'a>],
    current: &ClusterReleases<'a>,
    model: &'a PlacementModel,
    content: &'a ContentCache,
    version: Envelopes,
) -> Vec<Group<'a>> {
    let mut comparison = Comparison::new(current, model, content, version);
    let mut renderer = release.renderer(version);
    let mut failing = HashMap::new();
    for (failure, clusters) in release.check_rendering(destinations, Some(version)).failures {
        if failure.is_proven() {
            failing.extend(clusters.into_iter().map(|name| (name, Rc::clone(&failure))));
        }
    }

    let mut outcomes = Vec::new();
    for &Destination { member, stage } in destinations {
        let after = failing.remove(member.name).map_or_else(|| renderer.render_as(member, OWN_NAME), Err);
        outcomes.push((comparison.outcome(member.name, after), (member.name, stage)));
    }
    let reached: HashSet<&str> = destinations.iter().map(|it| it.member.name).collect();
    let nothing: Rc<[_]> = Rc::new([]);
    for name in current
        .iter()
        .map(|(name, _)| name)
        .filter(|name| !reached.contains(name) && model.member(name).is_some())
    {
        outcomes.push((comparison.outcome(name, Ok(Rc::clone(&nothing))), (name, None)));
    }

    let mut groups = Vec::new();
    let mut positions = HashMap::new();
    for (key, cluster) in outcomes {
        let at = *positions.entry(key).or_insert_with_key(|key| {
            let outcome = match key.clone() {
                OutcomeKey::Changes(numbers, gone) => Outcome::Changes(
                    numbers.iter().map(|&at| Rc::clone(&comparison.changes.all[at])).collect(),
                    gone,
                ),
                OutcomeKey::Fails(failure) => Outcome::Fails(failure),
                OutcomeKey::Unknown(cause) => Outcome::Unknown(cause),
            };
            groups.push(Group { outcome, clusters: Vec::new() });
            groups.len() - 1
        });
        groups[at].clusters.push(cluster);
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.clusters.len()));
    groups
}

type Rendered = Rc<[Shared<Manifest>]>;

/// Compares renderings with what the clusters have.
struct Comparison<'a, 'h> {
    current: &'h ClusterReleases<'a>,
    model: &'a PlacementModel,
    /// By snapshot index.
    renderers: HashMap<u64, Result<Renderer<'a>, Unavailable>>,
    gone: HashSet<Key>,
    changes: Changes,
    /// By the addresses of two renderings, which their renderers keep.
    compared: HashMap<[*const Shared<Manifest>; 2], Vec<usize>>,
    nothing: Rendered,
}

impl<'a, 'h> Comparison<'a, 'h> {
    fn new(
        current: &'h ClusterReleases<'a>,
        model: &'a PlacementModel,
        content: &'a ContentCache,
        version: Envelopes,
    ) -> Self {
        let mut named: HashMap<u64, Vec<&Overrides>> = HashMap::new();
        for (_, ClusterRelease { snapshot, overrides, .. }) in current.iter() {
            named.entry(snapshot).or_default().push(overrides);
        }
        let mut renderers = HashMap::new();
        let mut gone = HashSet::new();
        for (index, named) in named {
            let renderer =
                ReleaseContent::pinned(&model.key, index, named, content).map(|(release, lost)| {
                    gone.extend(lost);
                    release.renderer(version)
                });
            renderers.insert(index, renderer);
        }
        Self {
            current,
            model,
            renderers,
            gone,
            changes: Changes::default(),
            compared: HashMap::new(),
            nothing: Rc::new([]),
        }
    }

    fn outcome(&mut self, cluster: &'a str, after: Rendering) -> OutcomeKey {
        let after = match after {
            Ok(after) => after,
            Err(failure) => return failure.into(),
        };
        let before = match self.held(cluster) {
            Ok(before) => before,
            Err(cause) => return OutcomeKey::Unknown(format!("what they have now is unknown: {cause}")),
        };
        let changes = &mut self.changes;
        let numbers = self
            .compared
            .entry([before.as_ptr(), after.as_ptr()])
            .or_insert_with(|| changes.between(&before, &after));
        let is_real = |&at: &usize| !only_spells_out(&changes.all[at], cluster);
        let held = self.current.of(cluster).filter(|_| !self.gone.is_empty() && !after.is_empty());
        let gone =
            held.into_iter().flat_map(|held| held.overrides.keys()).filter(|key| self.gone.contains(key));
        OutcomeKey::Changes(numbers.iter().copied().filter(is_real).collect(), gone.collect())
    }

    fn held(&mut self, cluster: &'a str) -> Result<Rendered, String> {
        let held = self.current.of(cluster).zip(self.model.clusters.get(cluster));
        let Some((ClusterRelease { snapshot: index, overrides: pinned, .. }, stored)) = held else {
            return Ok(Rc::clone(&self.nothing));
        };
        let renderer = self
            .renderers
            .get_mut(&index)
            .ok_or_else(String::new)?
            .as_mut()
            .map_err(|cause| cause.to_string())?;
        let member = Member { name: cluster, labels: &stored.metadata.labels, pinned: Some(pinned) };
        renderer
            .render_as(member, OWN_NAME)
            .map_err(|failure| format!("their last release failed: {failure}"))
    }
}

/// Whether the change only puts the variable for the cluster's name in the place of that name, or back.
fn only_spells_out(change: &ObjectChange, cluster: &str) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return false };
    change.paths.iter().all(|path| {
        let [before, after] =
            [before, after].map(|it| Some(it.0.pointer(path)?.as_str()?.replace(OWN_NAME, cluster)));
        before.is_some() && before == after
    })
}
