//! What a release changes, as a person is shown it. These types are the JSON output of `diff`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::outcome::{OutcomeKind, OutcomeView};
use super::summary::by_stage;
use super::words::capitalized;
use crate::api::ApplyStrategy;
use crate::content::availability::is_awaited;
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::model::PlacementModel;
use crate::model::deployed::ClusterReleases;
use crate::release::content::{Destination, ReleaseContent};
use crate::release::impact::{self, Group};
use crate::text::listed;

#[derive(Default, Serialize)]
pub struct Impact {
    pub placement: String,
    /// One line, such as "canary, 3 clusters: no change; prod, 187 clusters: image web:9 → web:10".
    pub summary: String,
    pub groups: Vec<OutcomeView>,
    /// What else a person should know before deciding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What the hub still holds of a release that was rolled back or rejected, or may if it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<String>,
    /// What the outcomes rest on, and is not known.
    pub unchecked: Vec<String>,
}

/// A release, and the clusters that it goes to.
pub(super) struct Proposal<'a> {
    pub release: Result<ReleaseContent<'a>, Unavailable>,
    pub destinations: Vec<Destination<'a>>,
    pub apply: Option<ApplyStrategy>,
}

impl Impact {
    pub(super) fn new<'a>(
        Proposal { release, destinations, apply }: Proposal<'a>,
        current: &ClusterReleases<'a>,
        model: &'a PlacementModel,
        content: &'a ContentCache,
        version: Option<Envelopes>,
    ) -> Self {
        let mut view = Self { placement: model.key.to_string(), ..Self::default() };
        let release = match release {
            Ok(release) => release,
            Err(cause) => {
                return Self {
                    summary: format!("not known: {cause}"),
                    unchecked: vec![cause.to_string()],
                    ..view
                };
            }
        };
        let (assumed, doubt) = release.assumed_version(version);
        view.unchecked.extend(doubt);
        let kept: HashSet<&str> = destinations.iter().map(|it| it.member.name).collect();
        for Group { outcome, clusters } in
            impact::groups(&release, &destinations, current, model, content, assumed)
        {
            let mut by_switch = BTreeMap::<_, Vec<_>>::new();
            for (cluster, stage) in clusters {
                let before = current.of(cluster).and_then(|held| held.apply);
                let switch = before.zip(apply).and_then(switch_in_words).filter(|_| kept.contains(cluster));
                by_switch.entry(switch).or_default().push((cluster, stage));
            }
            for (switch, clusters) in by_switch {
                view.groups.push(OutcomeView::of(&outcome, switch, &clusters));
            }
        }
        let changes = view.groups.iter().flat_map(|group| &group.objects);
        let refusals: BTreeSet<_> = changes.filter_map(|change| change.refusal()).collect();
        view.notes.extend(refusals.into_iter().take(3).chain(release.dropped_fields()));
        view.notes.extend(view.not_awaited());
        Self { summary: by_stage(&view.groups, &destinations), ..view }
    }

    fn not_awaited(&self) -> Option<String> {
        let arriving = self.groups.iter().flat_map(|group| &group.objects).filter_map(|it| it.after.as_ref());
        let titles: BTreeSet<_> = arriving.filter(|it| !is_awaited(it)).map(|it| it.title()).collect();
        (!titles.is_empty())
            .then(|| format!("KubeFleet applies {} and does not wait for the result", listed(titles)))
    }

    /// The summary and the notes.
    pub fn line(&self) -> String {
        let notes = self.withdrawn.iter().chain(&self.notes);
        notes.fold(self.summary.clone(), |line, note| format!("{line}. {}", capitalized(note)))
    }

    /// The clusters on which something changes, or may.
    pub fn clusters_touched(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().filter(|group| group.outcome != OutcomeKind::Unchanged).flat_map(|it| &it.clusters)
    }

    pub fn has(&self, kind: OutcomeKind) -> bool {
        self.groups.iter().any(|group| group.outcome == kind)
    }

    pub fn is_known_to_differ(&self) -> bool {
        self.has(OutcomeKind::Changed) || self.has(OutcomeKind::Fails)
    }
}

/// It changes no object, and may decide whether any is applied at all.
fn switch_in_words((before, after): (ApplyStrategy, ApplyStrategy)) -> Option<String> {
    if before.apply_type != after.apply_type {
        return Some(format!("apply strategy {:?} → {:?}", before.apply_type, after.apply_type));
    }
    (before.defaulted() != after.defaulted()).then(|| "the apply strategy's options".into())
}
