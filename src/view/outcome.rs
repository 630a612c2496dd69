//! One outcome of a release, with the clusters that share it. These types are part of the JSON output of `diff`.

use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use crate::api::Manifest;
use crate::content::Flaw;
use crate::content::changes::{self, ObjectChange};
use crate::release::impact::Outcome;
use crate::text::listed;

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
    pub(super) objects: Vec<Rc<ObjectChange>>,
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

impl OutcomeView {
    pub(super) fn of(outcome: &Outcome, switch: Option<String>, clusters: &[(&str, Option<&str>)]) -> Self {
        let mut stages: Vec<_> =
            clusters.iter().filter_map(|(_, stage)| Some((*stage)?.to_owned())).collect();
        stages.dedup();
        let (outcome, summary, cause, objects) = match outcome {
            Outcome::Changes(objects, gone) => {
                let lost = (!gone.is_empty()).then(|| listed(gone));
                let parts = [
                    (!objects.is_empty()).then(|| changes::summary(objects)),
                    lost.as_ref().map(|names| format!("undoes override {names}")),
                    switch,
                ];
                let summary = parts.into_iter().flatten().collect::<Vec<_>>().join(", and ");
                let cause = lost.map(|names| {
                    format!("the hub no longer has override snapshot {names}, so what that had changed is not shown")
                });
                match summary.is_empty() {
                    true => (OutcomeKind::Unchanged, "no change".into(), None, Vec::new()),
                    false => (OutcomeKind::Changed, summary, cause, objects.clone()),
                }
            }
            Outcome::Fails(failure) => {
                let what = if matches!(failure.flaw, Flaw::Envelope(_)) { "envelope" } else { "patch" };
                (OutcomeKind::Fails, format!("the {what} fails"), Some(failure.to_string()), Vec::new())
            }
            Outcome::Unknown(cause) => {
                (OutcomeKind::Unknown, "not known".into(), Some(cause.clone()), Vec::new())
            }
        };
        let clusters = clusters.iter().map(|(name, _)| (*name).into()).collect();
        Self { outcome, summary, clusters, stages, cause, objects }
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
        let [before, after] =
            change.masked().map(|side| side.map(|it| yaml(&with_visible_returns(it))).unwrap_or_default());
        let object = change.title();
        let diff = similar::TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(&object, &object)
            .to_string();
        Self { object, action, paths: &change.paths, diff }
    }
}

/// YAML would put a text with CRLF line ends on one escaped line.
fn with_visible_returns(mut object: Manifest) -> Manifest {
    fn mark(value: &mut Value) {
        match value {
            Value::String(text) => *text = text.replace("\r\n", "␍\n"),
            Value::Array(items) => items.iter_mut().for_each(mark),
            Value::Object(fields) => fields.values_mut().for_each(mark),
            _ => {}
        }
    }
    mark(&mut object.0);
    object
}

pub fn yaml(object: &Manifest) -> String {
    // Any JSON value has a form in YAML.
    serde_saphyr::to_string(object).unwrap_or_default()
}
