//! Commands that a message offers as the way out.

use crate::api::{Key, Kind, Run};
use crate::model::PlacementModel;
use crate::text::shell_word;

/// A command of our own, such as `stop`.
pub fn on_run(verb: &str, run: &Run) -> String {
    on_run_named(verb, &run.metadata.name, &run.metadata.key().sibling(&run.spec.placement_name))
}

/// On one of the placement's runs, which may be yet to be stored.
pub fn on_run_named(verb: &str, name: &str, placement: &Key) -> String {
    fleetgate(verb, if name == placement.name { "run/" } else { "" }, &placement.sibling(name))
}

pub fn on_placement(verb: &str, model: &PlacementModel) -> String {
    let has_twin = model.stored_run(&model.key.name).is_some();
    fleetgate(verb, if has_twin { "placement/" } else { "" }, &model.key)
}

fn fleetgate(verb: &str, kind: &str, key: &Key) -> String {
    let namespace = key.namespace.as_deref().map(|namespace| format!(" -n {}", shell_word(namespace)));
    format!("fleetgate {verb} {kind}{}{}", shell_word(&key.name), namespace.unwrap_or_default())
}

/// `approve` or `reject`.
pub fn answer(verb: &str, run: &Run, stage: &str) -> String {
    let reason = if verb == "reject" { " -m REASON" } else { "" };
    format!("{} --stage {}{reason}", on_run(verb, run), shell_word(stage))
}

pub fn start(model: &PlacementModel, strategy: &str) -> String {
    format!("{} --strategy {}", on_placement("start", model), shell_word(strategy))
}

pub fn rollback_from(model: &PlacementModel, run: &str) -> String {
    format!("{} --from {}", on_placement("rollback", model), shell_word(run))
}

pub fn delete(kind: Kind, key: &Key) -> String {
    format!("kubectl delete {}", key.kubectl_args(kind))
}
