//! Everything that decides what each cluster gets from a release, and a check that it renders.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::overrides;
use crate::api::{Key, MemberCluster, Override, Overrides, PlacementType, Run, StoredRun, parse_index};
use crate::content::Dropped;
use crate::content::changes::Changes;
use crate::content::{ContentCache, Envelopes, Failure, Member, Objects, Overwrite, Renderer, Unavailable};
use crate::model::PlacementModel;
use crate::model::plan::progress::RunStages;
use crate::text::quoted;

pub struct ReleaseContent<'a> {
    pub objects: &'a Objects,
    /// Those that reach one of the objects, in the order in which they are applied.
    pub overrides: Vec<&'a Override>,
}

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub member: Member<'a>,
    pub stage: Option<&'a str>,
}

impl<'a> Destination<'a> {
    pub fn new(cluster: &'a MemberCluster, stage: Option<&'a str>, pinned: Option<&'a Overrides>) -> Self {
        Self {
            member: Member { name: &cluster.metadata.name, labels: &cluster.metadata.labels, pinned },
            stage,
        }
    }

    /// A run's choice of overrides for a cluster says nothing of another release's.
    pub fn unpinned(self) -> Self {
        Self { member: Member { pinned: None, ..self.member }, ..self }
    }

    /// In the order of the run's stages. If those cannot be planned yet, the placement's.
    pub fn of_run(run: &'a Run, model: &'a PlacementModel) -> Vec<Self> {
        let mut found = Vec::new();
        let mut add = |name: &str, stage, pinned| {
            found.extend(model.clusters.get(name).map(|cluster| Self::new(cluster, Some(stage), pinned)));
        };
        if let Ok(stages) = RunStages::of(run) {
            for record in stages.updates.iter().map(|stage| stage.record) {
                for cluster in record.clusters.iter().filter(|cluster| !cluster.has_left()) {
                    add(&cluster.cluster_name, &*record.stage_name, Some(&cluster.overrides));
                }
            }
        } else if let Some(plan) = model.run(run).plan() {
            for (stage, spec) in plan.updates() {
                stage.clusters.iter().for_each(|cluster| add(cluster, &spec.name, None));
            }
        } else {
            return Self::of_placement(model);
        }
        found
    }

    /// The clusters that the scheduler has picked, or before it has, those that it is sure to pick.
    pub fn of_placement(model: &'a PlacementModel) -> Vec<Self> {
        let policy = model.placement().map(|placement| placement.spec.effective_policy());
        let sure = policy
            .filter(|policy| policy.placement_type != PlacementType::PickN && !policy.reads_properties());
        let deployed = model.deployed();
        let is_picked = |cluster: &&MemberCluster| match &sure {
            Some(policy) if model.bindings.is_empty() => {
                policy.admits(cluster) && !cluster.metadata.is_deleting()
            }
            _ => deployed.is_selected(&cluster.metadata.name),
        };
        model.clusters.iter().filter(is_picked).map(|cluster| Self::new(cluster, None, None)).collect()
    }
}

#[derive(Default)]
pub struct RenderCheck<'a> {
    /// Each with the clusters on which it happens.
    pub failures: Vec<(Rc<Failure>, Vec<&'a str>)>,
    /// Set if they happen only under this version, and it is not known which the hub has.
    pub only_under: Option<Envelopes>,
    pub overwrites: BTreeSet<Overwrite>,
    /// Every cluster renders, and to no object.
    pub ships_nothing: bool,
}

impl<'a> ReleaseContent<'a> {
    /// These objects under the overrides as they are now, and with `written` stored.
    pub fn upcoming(
        objects: &'a Objects,
        placement: &Key,
        written: Option<&'a Override>,
        content: &'a ContentCache,
    ) -> Result<Self, Unavailable> {
        Ok(Self { objects, overrides: overrides::upcoming(objects, placement, written, content)? })
    }

    /// A stored snapshot, under the override snapshots that bindings or a run name. Those that are gone, as
    /// with a deleted override, are left out and returned.
    pub fn pinned<'p>(
        placement: &Key,
        index: u64,
        named: impl IntoIterator<Item = &'p Overrides>,
        content: &'a ContentCache,
    ) -> Result<(Self, Vec<Key>), Unavailable> {
        let distinct: HashSet<&Overrides> = named.into_iter().collect();
        Self::stored(placement, index, distinct.into_iter().flat_map(Overrides::keys).collect(), content)
    }

    /// The same, by the keys of the override snapshots.
    pub fn stored(
        placement: &Key,
        index: u64,
        keys: BTreeSet<Key>,
        content: &'a ContentCache,
    ) -> Result<(Self, Vec<Key>), Unavailable> {
        let lists: Vec<_> = keys.iter().map(|key| content.overrides(key.namespace.as_deref())).collect();
        let objects = content.snapshot(placement, index)?;
        let mut overrides = Vec::new();
        let mut gone = Vec::new();
        for (key, stored) in keys.into_iter().zip(lists) {
            match stored?.snapshots.iter().find(|it| it.metadata.name == key.name) {
                Some(snapshot) => overrides.push(snapshot),
                None => gone.push(key),
            }
        }
        Ok((Self { objects, overrides }, gone))
    }

    /// A snapshot, or without an index what the placement selects now, under the overrides as they are now.
    pub fn next(
        model: &PlacementModel,
        index: Option<u64>,
        content: &'a ContentCache,
    ) -> Result<Self, Unavailable> {
        let objects = match index {
            Some(index) => content.snapshot(&model.key, index)?,
            None => content.selected(model.placement().ok_or(Unavailable::Withheld)?)?,
        };
        Self::upcoming(objects, &model.key, None, content)
    }

    pub fn of_run(run: &Run, model: &PlacementModel, content: &'a ContentCache) -> Result<Self, Unavailable> {
        match (parse_index(run.snapshot_index()), RunStages::of(run)) {
            (Some(index), Ok(stages)) => {
                let (release, gone) =
                    Self::pinned(&model.key, index, stages.clusters().map(|it| &it.overrides), content)?;
                match gone.first() {
                    Some(key) => Err(Unavailable::Because(format!(
                        "override snapshot {} cannot be found",
                        quoted(&key.to_string())
                    ))),
                    None => Ok(release),
                }
            }
            (Some(index), _) if let Ok(Some(origin)) = model.history().origin(run) => {
                Self::restored(origin, &model.key, index, content)?.map_err(Unavailable::Because)
            }
            (index, _) => Self::next(model, index, content),
        }
    }

    /// What `origin` released, or which of its overrides are gone.
    pub fn restored(
        origin: &StoredRun,
        placement: &Key,
        index: u64,
        content: &'a ContentCache,
    ) -> Result<Result<Self, String>, Unavailable> {
        let namespaces: BTreeSet<_> =
            origin.override_snapshots().into_iter().map(|key| key.namespace).collect();
        let lists: Vec<_> =
            namespaces.iter().map(|namespace| content.overrides(namespace.as_deref())).collect();
        let objects = content.snapshot(placement, index)?;
        let lists = lists.into_iter().collect::<Result<Vec<_>, _>>()?;
        let overrides = overrides::restored(origin, lists.into_iter().flat_map(|stored| &stored.snapshots));
        Ok(overrides.map(|overrides| Self { objects, overrides }))
    }

    /// The clusters to which the two bring different things.
    pub fn differences(
        &self,
        other: &Self,
        destinations: &[Destination<'a>],
        version: Envelopes,
    ) -> Vec<&'a str> {
        let mut ours = self.renderer(version);
        let mut theirs = other.renderer(version);
        let mut changes = Changes::default();
        let mut differs = |member| match (ours.render(member), theirs.render(member)) {
            (Ok(ours), Ok(theirs)) => !changes.between(&ours, &theirs).is_empty(),
            _ => true,
        };
        destinations.iter().filter(|it| differs(it.member)).map(|it| it.member.name).collect()
    }

    /// What KubeFleet leaves out of the objects, and no override puts back.
    pub fn dropped_fields(&self) -> impl Iterator<Item = String> {
        let is_put_back = |Dropped { object, field }: &&Dropped| {
            let service = self.objects.all.iter().find(|it| it.title() == *object);
            let reaching =
                self.overrides.iter().filter(|it| service.is_some_and(|service| it.reaches(service)));
            let mut patches = reaching.flat_map(|it| it.rules()).flat_map(|rule| &rule.patches);
            patches.any(|patch| patch.path.ends_with(field) || patch.value.to_string().contains(field))
        };
        let lost = self.objects.dropped.iter().filter(move |it| !is_put_back(it));
        lost.take(3).map(|Dropped { object, field }| {
            format!(
                "KubeFleet drops the {field} of {object}, so each member picks its own. \
                 To keep it, add it with an override"
            )
        })
    }

    /// Whether every cluster gets the objects as they are.
    pub fn is_plain(&self) -> bool {
        self.overrides.is_empty() && self.objects.envelopes().next().is_none()
    }

    /// For showing one outcome: the version to go by, and the doubt to tell if that is a guess which matters.
    pub fn assumed_version(&self, known: Option<Envelopes>) -> (Envelopes, Option<String>) {
        let newest_release = Envelopes::Wrapper;
        let doubt = format!("this is for {}, but {}", newest_release.kubefleet(), Envelopes::CANNOT_TELL);
        (known.unwrap_or(newest_release), (known.is_none() && self.depends_on_version()).then_some(doubt))
    }

    fn depends_on_version(&self) -> bool {
        self.objects.has_overridden_envelope(&self.overrides)
    }

    pub fn renderer(&self, version: Envelopes) -> Renderer<'a> {
        Renderer::new(self.objects, &self.overrides, version)
    }

    /// Without a version, what holds under both.
    pub fn check_rendering<'d>(
        &self,
        destinations: &[Destination<'d>],
        version: Option<Envelopes>,
    ) -> RenderCheck<'d> {
        let first = self.check_rendering_under(destinations, version.unwrap_or(Envelopes::Wrapper));
        if version.is_some() || !self.depends_on_version() {
            return first;
        }
        let second = self.check_rendering_under(destinations, Envelopes::Contents);
        let fails =
            |render_check: &RenderCheck| render_check.failures.iter().any(|(failure, _)| failure.is_proven());
        match (fails(&first), fails(&second)) {
            (true, false) => RenderCheck { only_under: Some(Envelopes::Wrapper), ..first },
            (false, true) => RenderCheck { only_under: Some(Envelopes::Contents), ..second },
            _ => RenderCheck { ships_nothing: first.ships_nothing && second.ships_nothing, ..first },
        }
    }

    fn check_rendering_under<'d>(
        &self,
        destinations: &[Destination<'d>],
        version: Envelopes,
    ) -> RenderCheck<'d> {
        // A name can be too long for the label that it is put into, and in no other way wrong.
        let stand_in = "x".repeat(destinations.iter().map(|it| it.member.name.len()).max().unwrap_or(1));
        let mut renderer = self.renderer(version).for_check();
        let mut render_check =
            RenderCheck { ships_nothing: !destinations.is_empty(), ..RenderCheck::default() };
        let mut positions = HashMap::new();
        for Destination { member, .. } in destinations {
            let rendering = renderer.render_as(*member, &stand_in);
            render_check.ships_nothing &= rendering.as_ref().is_ok_and(|objects| objects.is_empty());
            let Err(failure) = rendering else { continue };
            let at = *positions.entry(Rc::clone(&failure)).or_insert_with(|| {
                render_check.failures.push((failure, Vec::new()));
                render_check.failures.len() - 1
            });
            render_check.failures[at].1.push(member.name);
        }
        RenderCheck { overwrites: renderer.overwrites, ..render_check }
    }
}
