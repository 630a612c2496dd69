//! The placements that release by themselves, and those on which a change is not starting.

use super::examination::Examination;
use crate::api::{Kind, Placement};
use crate::check::audit::Topic;
use crate::model::PlacementModel;
use crate::rollout::requests::commands;
use crate::text::counted_names;

pub fn examine(placements: &[Placement], found: &mut Examination) {
    let automatic: Vec<_> = placements.iter().filter(|it| it.auto_release().is_some()).collect();
    let names: Vec<String> = automatic.iter().map(|it| it.metadata.key().to_string()).collect();
    if !names.is_empty() {
        found.note(
            Topic::Objects,
            format!("each change is released by itself on {}", counted_names(&names, "placement")),
        );
    }
    for placement in automatic {
        let Some(unreleased) =
            placement.auto_release_state().unreleased.filter(|it| it.reason.needs_person())
        else {
            continue;
        };
        let key = placement.metadata.key();
        let object = format!("{} {key}", Kind::Placement.name(key.scope()));
        let message = format!("a change is not starting: {}", unreleased.message);
        found.warning(
            Topic::Objects,
            &object,
            &message,
            &commands::on_placement("status", &PlacementModel::empty(&key)),
        );
    }
}
