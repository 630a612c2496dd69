//! Generated run names: `<placement>-<purpose>-<n>`.
//!
//! The leader notes the highest on the newest snapshot, so that deleting a run does not free its name.

use super::PlacementModel;
use crate::api::keys::LAST_RUN_NAMES;
use crate::api::{Run, parse_index};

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

/// Of the automatic rollback of `failed`. Every leader comes to the same name, so a crash cannot make two.
pub fn undoing(failed: &Run, model: &PlacementModel) -> String {
    format!("{}-undo-{}", stem(model), failed.metadata.uid.chars().take(8).collect::<String>())
}

fn highest(prefix: &str, model: &PlacementModel, counts: fn(&Run) -> bool) -> Option<u64> {
    let noted = model.resource_snapshots.iter().flat_map(|it| it.metadata.annotation_list(LAST_RUN_NAMES));
    let stored = model.runs.iter().filter(|run| counts(run)).map(|run| run.metadata.name.as_str());
    noted.chain(stored).filter_map(|name| parse_index(name.strip_prefix(prefix)?)).max()
}

pub fn next(purpose: Purpose, model: &PlacementModel) -> String {
    let prefix = purpose.prefix(model);
    format!("{prefix}{}", highest(&prefix, model, |_| true).unwrap_or(0) + 1)
}

/// What to note. A run counts once it has its snapshot, so that the write does not race with the making of
/// it.
pub fn note(model: &PlacementModel) -> Option<String> {
    let names = [Purpose::Release, Purpose::Rollback].into_iter().filter_map(|purpose| {
        let prefix = purpose.prefix(model);
        Some(format!("{prefix}{}", highest(&prefix, model, |run| run.is_initialized() || run.is_finished())?))
    });
    Some(names.into_iter().collect::<Vec<_>>().join(",")).filter(|names| !names.is_empty())
}
