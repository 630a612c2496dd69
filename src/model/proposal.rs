//! A run that is yet to be created, and the name that it gets: `<placement>-<purpose>-<n>`.
//!
//! The leader notes the highest names on the newest snapshot, so that deleting a run does not free its name.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Named, PlacementModel};
use crate::api::keys::{FIELD_MANAGER, LAST_RUN_NAMES};
use crate::api::{Key, Labels, Meta, Run, RunSpec, RunState, StoredRun, Writer, parse_index};

/// What is asked of a new run.
pub struct RunRequest {
    pub purpose: Purpose,
    /// `None` for the next generated one.
    pub name: Option<String>,
    pub strategy: String,
    /// `None` for what is on the hub now.
    pub snapshot: Option<u64>,
}

/// Whoever predicts what a new run would do asks the model and the rules about this.
#[derive(Clone, Debug, PartialEq)]
pub struct ProposedRun {
    pub key: Key,
    pub spec: RunSpec,
    pub annotations: BTreeMap<&'static str, String>,
}

impl PlacementModel {
    pub fn propose(&self, request: RunRequest) -> ProposedRun {
        let name = request.name.unwrap_or_else(|| next_name(request.purpose, self));
        ProposedRun::new(&self.key, &name, request.strategy, request.snapshot)
    }
}

impl ProposedRun {
    pub fn new(placement: &Key, name: &str, strategy: String, snapshot: Option<u64>) -> Self {
        let spec = RunSpec {
            placement_name: placement.name.clone(),
            strategy_name: strategy,
            resource_snapshot_index: snapshot.map(|index| index.to_string()).unwrap_or_default(),
            state: RunState::Run,
            fault: None,
        };
        Self { key: placement.sibling(name), spec, annotations: BTreeMap::new() }
    }

    /// As it would first be stored.
    pub fn run(&self) -> Run {
        let annotations: Labels =
            self.annotations.iter().map(|(key, text)| ((*key).to_owned(), text.clone())).collect();
        let Key { namespace, name } = self.key.clone();
        let managed_fields = vec![Writer { manager: FIELD_MANAGER.into(), ..Writer::default() }].into();
        let metadata =
            Meta { namespace, name, annotations: annotations.into(), managed_fields, ..Meta::default() };
        Run { metadata, spec: self.spec.clone(), ..Run::default() }
    }

    pub fn body(&self) -> Value {
        json!({"metadata": {"annotations": self.annotations}, "spec": self.spec})
    }
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Release,
    Rollback,
}

impl Purpose {
    fn prefix(self, model: &PlacementModel) -> String {
        let word = match self {
            Self::Release => "run",
            Self::Rollback => "rollback",
        };
        format!("{}-{word}-", stem(model))
    }
}

/// With the purpose and a number, this fits the 63 characters that a run's name may have.
fn stem(model: &PlacementModel) -> String {
    model.key.name.chars().take(45).collect::<String>().trim_end_matches(['-', '.']).into()
}

/// Every leader comes to the same name, so a crash cannot make two.
pub fn automatic_rollback_name(failed: &Meta, model: &PlacementModel) -> String {
    format!("{}-undo-{}", stem(model), failed.uid.chars().take(8).collect::<String>())
}

fn highest(prefix: &str, model: &PlacementModel, counts: fn(&StoredRun) -> bool) -> Option<u64> {
    let number = |name: &str| parse_index(name.strip_prefix(prefix)?);
    let highest_of = |runs: &Named<StoredRun>| {
        runs.starting_with(prefix).filter(|run| counts(run)).filter_map(|run| number(run.name())).max()
    };
    let noted = model.resource_snapshots.iter().flat_map(|it| it.metadata.annotation_list(LAST_RUN_NAMES));
    // Names are noted before their runs are archived, but the note goes with the placement's snapshots.
    let earlier = noted.filter_map(number).max().or_else(|| highest_of(&model.archived_runs));
    earlier.max(highest_of(&model.runs))
}

fn next_name(purpose: Purpose, model: &PlacementModel) -> String {
    let prefix = purpose.prefix(model);
    format!("{prefix}{}", highest(&prefix, model, |_| true).unwrap_or(0) + 1)
}

/// A run counts once it has its snapshot, so that the write does not race with the making of
/// it.
pub fn names_to_note(model: &PlacementModel) -> Option<String> {
    let names = [Purpose::Release, Purpose::Rollback].into_iter().filter_map(|purpose| {
        let prefix = purpose.prefix(model);
        Some(format!("{prefix}{}", highest(&prefix, model, |run| run.is_initialized() || run.is_finished())?))
    });
    Some(names.into_iter().collect::<Vec<_>>().join(",")).filter(|names| !names.is_empty())
}
