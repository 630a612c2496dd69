//! Commands that a message offers as the way out.

use crate::api::{Key, Kind, Run};
use crate::text::shell_word;

/// A command of our own, such as `stop`, on a run or a placement.
pub fn fleetgate(verb: &str, key: &Key) -> String {
    let namespace = key.namespace.as_deref().map(|namespace| format!(" -n {}", shell_word(namespace)));
    format!("fleetgate {verb} {}{}", shell_word(&key.name), namespace.unwrap_or_default())
}

/// `approve` or `reject`.
pub fn answer(verb: &str, run: &Run, stage: &str) -> String {
    format!("{} --stage {}", fleetgate(verb, &run.metadata.key()), shell_word(stage))
}

pub fn start(placement: &Key, strategy: &str) -> String {
    format!("{} --strategy {}", fleetgate("start", placement), shell_word(strategy))
}

pub fn rollback_from(placement: &Key, run: &str) -> String {
    format!("{} --from {}", fleetgate("rollback", placement), shell_word(run))
}

pub fn delete(kind: Kind, key: &Key) -> String {
    format!("kubectl delete {}", key.kubectl_args(kind))
}
