//! What a release changes, as a person is shown it. These types are the JSON output of `diff`.

use std::rc::Rc;

use serde::Serialize;

use crate::api::{Binding, ClusterStatus, INITIALIZED, Manifest, ROLLOUT_STARTED, Run, StoredRun};
use crate::content::changes::{self, ObjectChange};
use crate::content::{ContentCache, Envelopes, Flaw, Unavailable};
use crate::model::deployed::ClusterReleases;
use crate::model::{Named, PlacementModel};
use crate::release::content::{Destination, ReleaseContent};
use crate::release::impact::{self, Group, Outcome};
use crate::text::{counted, listed};

/// A line has room for these.
const SUMMARIES_SHOWN: usize = 4;

#[derive(Default, Serialize)]
pub struct Impact {
    pub placement: String,
    /// One line, such as "187 clusters: image; 12: image and replicas".
    pub summary: String,
    pub groups: Vec<OutcomeView>,
    /// What the outcomes rest on, and is not known.
    pub unchecked: Vec<String>,
}

#[derive(Serialize)]
pub struct OutcomeView {
    pub outcome: OutcomeKind,
    pub summary: String,
    pub clusters: Vec<String>,
    pub stages: Vec<String>,
    /// Why it fails, or is not known in full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(serialize_with = "as_diffs")]
    objects: Vec<Rc<ObjectChange>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum OutcomeKind {
    Unchanged,
    Changed,
    Fails,
    Unknown,
}

#[derive(Serialize)]
pub struct ObjectDiff<'a> {
    pub object: String,
    pub action: &'static str,
    pub paths: &'a [String],
    /// Unified, of the object's YAML, with a Secret's values masked.
    pub diff: String,
}

/// Of a run, stored or proposed, or with none of what the hub has now.
pub fn impact_of(
    run: Option<&Run>,
    model: &PlacementModel,
    content: &ContentCache,
    version: Option<Envelopes>,
) -> Impact {
    let (release, destinations) = match run {
        Some(run) => (ReleaseContent::of_run(run, model, content), Destination::of_run(run, model)),
        None => (ReleaseContent::next(model, None, content), Destination::of_placement(model)),
    };
    Impact::new(release, &destinations, &model.deployed().releases(), model, content, version)
}

/// Of an initialized run, against the bindings as they were `before` it. With it comes the number of clusters
/// that are left out, because even those bindings are the run's own work.
pub fn impact_since(
    before: &Named<Binding>,
    run: &Run,
    model: &PlacementModel,
    content: &ContentCache,
    version: Option<Envelopes>,
) -> (Impact, usize) {
    let mut then = model.clone();
    then.objects_mut().bindings = before.clone();
    let planned = run.status.conditions.get(INITIALIZED).map(|it| it.last_transition_time());
    let targets = then.deployed().targets(run);
    let is_late = |record: &&ClusterStatus| {
        targets.on_target(record).is_some_and(|it| !it.reports(ROLLOUT_STARTED) || it.started_at() >= planned)
    };
    let late: Vec<_> = run.status.updated_clusters().filter(is_late).collect();
    for record in &late {
        then.objects_mut().clusters.remove(&record.cluster_name);
    }
    (impact_of(Some(run), &then, content, version), late.len())
}

/// How the hub differs from what the clusters have, or will have once the run that is going on has ended.
pub fn unreleased(model: &PlacementModel, content: &ContentCache, version: Option<Envelopes>) -> Impact {
    let going_on = model
        .history()
        .current_release()
        .and_then(StoredRun::full)
        .filter(|run| run.is_open())
        .and_then(ClusterReleases::after_run);
    let current = going_on.unwrap_or_else(|| model.deployed().releases());
    Impact::new(
        ReleaseContent::next(model, None, content),
        &Destination::of_placement(model),
        &current,
        model,
        content,
        version,
    )
}

impl Impact {
    pub(super) fn new<'a>(
        release: Result<ReleaseContent<'a>, Unavailable>,
        destinations: &[Destination<'a>],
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
        let groups = impact::groups(&release, destinations, current, model, content, assumed);
        view.groups = groups.into_iter().map(OutcomeView::of).collect();
        Self { summary: summary(&view.groups), ..view }
    }

    /// The clusters on which something changes, or may.
    pub fn clusters_touched(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().filter(|group| group.outcome != OutcomeKind::Unchanged).flat_map(|it| &it.clusters)
    }

    pub fn has(&self, kind: OutcomeKind) -> bool {
        self.groups.iter().any(|group| group.outcome == kind)
    }
}

/// Failures come before whatever is cut.
fn summary(groups: &[OutcomeView]) -> String {
    let mut tallies: Vec<(&OutcomeView, usize)> = Vec::new();
    for group in groups {
        match tallies.iter_mut().find(|(first, _)| first.summary == group.summary) {
            Some((_, count)) => *count += group.clusters.len(),
            None => tallies.push((group, group.clusters.len())),
        }
    }
    tallies.sort_by_key(|(_, count)| std::cmp::Reverse(*count));

    let mut parts = Vec::new();
    let mut rest = 0;
    for (group, count) in tallies {
        match parts.len() {
            0 => parts.push(format!("{}: {}", counted(count, "cluster"), group.summary)),
            SUMMARIES_SHOWN.. if group.outcome != OutcomeKind::Fails => rest += count,
            _ => parts.push(format!("{count}: {}", group.summary)),
        }
    }
    if rest > 0 {
        parts.push(format!("{rest}: other outcomes"));
    }
    if parts.is_empty() { "no cluster is selected".into() } else { parts.join("; ") }
}

impl OutcomeView {
    fn of(Group { outcome, clusters }: Group) -> Self {
        let mut stages: Vec<_> =
            clusters.iter().filter_map(|(_, stage)| Some((*stage)?.to_owned())).collect();
        stages.dedup();
        let (outcome, summary, cause, objects) = match outcome {
            Outcome::Changes(objects, gone) if !gone.is_empty() => {
                let names = listed(gone.iter().map(ToString::to_string));
                let rest =
                    if objects.is_empty() { String::new() } else { changes::summary(&objects) + ", and " };
                let cause = format!(
                    "the hub no longer has override snapshot {names}, so what that had changed is not shown"
                );
                (OutcomeKind::Changed, format!("{rest}undoes override {names}"), Some(cause), objects)
            }
            Outcome::Changes(objects, _) => {
                let kind = if objects.is_empty() { OutcomeKind::Unchanged } else { OutcomeKind::Changed };
                (kind, changes::summary(&objects), None, objects)
            }
            Outcome::Fails(failure) => {
                let what = if matches!(failure.flaw, Flaw::Envelope(_)) { "envelope" } else { "patch" };
                (OutcomeKind::Fails, format!("the {what} fails"), Some(failure.to_string()), Vec::new())
            }
            Outcome::Unknown(cause) => (OutcomeKind::Unknown, "not known".into(), Some(cause), Vec::new()),
        };
        Self {
            outcome,
            summary,
            clusters: clusters.iter().map(|(name, _)| (*name).into()).collect(),
            stages,
            cause,
            objects,
        }
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    /// Made only when they are shown, since a summary is wanted far more often.
    pub fn diffs(&self) -> impl Iterator<Item = ObjectDiff<'_>> {
        self.objects.iter().map(|change| ObjectDiff::of(change))
    }
}

fn as_diffs<S: serde::Serializer>(objects: &[Rc<ObjectChange>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(objects.iter().map(|change| ObjectDiff::of(change)))
}

impl<'a> ObjectDiff<'a> {
    fn of(change: &'a ObjectChange) -> Self {
        let action = match (&change.before, &change.after) {
            (None, _) => "add",
            (_, None) => "remove",
            _ => "change",
        };
        let [before, after] = change.masked().map(|side| side.as_ref().map(yaml).unwrap_or_default());
        let object = change.title();
        let diff = similar::TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(&object, &object)
            .to_string();
        Self { object, action, paths: &change.paths, diff }
    }
}

pub fn yaml(object: &Manifest) -> String {
    // Any JSON value has a form in YAML.
    serde_saphyr::to_string(object).unwrap_or_default()
}
