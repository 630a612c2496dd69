//! How large a run grows. Its status has an entry for every cluster, and all of it is one value in etcd.

use super::Plan;
use crate::api::{ClusterStatus, Key, RunStatus};
use crate::text::counted;

/// etcd's default limit on a write.
const MAX_BYTES: usize = 1536 << 10;

/// A finished cluster's entry without its name, with KubeFleet's messages, which are longer than ours.
const BYTES_PER_CLUSTER: usize = 400;
/// Metadata, the frozen strategy, 31 stages with their tasks, and the messages of troubled clusters.
const BYTES_BESIDES: usize = 160 << 10;
const MAX_MESSAGES: usize = 150;

/// Why the run must not start, if it would grow too large. `overrides` gives the override snapshots of a
/// cluster, which its entry names.
pub fn excess(plan: &Plan, overrides: impl Fn(&str) -> Vec<Key>) -> Option<String> {
    let mut bytes = BYTES_BESIDES;
    let mut most = 0;
    for cluster in plan.all_clusters() {
        let overrides = overrides(cluster);
        most = most.max(overrides.len());
        bytes += BYTES_PER_CLUSTER + cluster.len() + overrides.iter().map(bytes_of_name).sum::<usize>();
        if !overrides.is_empty() {
            bytes += r#""clusterResourceOverrideSnapshots":[],"resourceOverrideSnapshots":[],"#.len();
        }
    }
    if bytes <= MAX_BYTES {
        return None;
    }

    let (with, or) = match most {
        0 => (String::new(), ""),
        most => (format!(" with up to {} each", counted(most, "override")), ", or merge overrides"),
    };
    Some(format!(
        "over {}{with}, the run's status would grow to about {} KiB. etcd stores at most {} KiB in one \
         object, so the run would stall part way. Split the placement{or}",
        counted(plan.all_clusters().count(), "cluster"),
        bytes >> 10,
        MAX_BYTES >> 10
    ))
}

/// Whether a stored status is so close to the limit that the next write may not fit.
pub fn is_full(status: &RunStatus) -> bool {
    const MARGIN: usize = 32 << 10;
    let entry = |it: &ClusterStatus| {
        BYTES_PER_CLUSTER + it.overrides.keys().map(|key| bytes_of_name(&key)).sum::<usize>()
    };
    let may_be_full = BYTES_BESIDES + status.updated_clusters().map(entry).sum::<usize>() > MAX_BYTES;
    may_be_full && serde_json::to_vec(status).is_ok_and(|json| json.len() + MARGIN > MAX_BYTES)
}

fn bytes_of_name(snapshot: &Key) -> usize {
    match &snapshot.namespace {
        Some(namespace) => r#"{"name":"","namespace":""},"#.len() + snapshot.name.len() + namespace.len(),
        None => r#""","#.len() + snapshot.name.len(),
    }
}

/// A bad release gives every cluster in flight a message, just when the status must still be writable.
pub fn bound_messages(status: &mut RunStatus) {
    let clusters = status.stages.iter_mut().flat_map(|stage| &mut stage.clusters);
    let unfinished = clusters.filter(|cluster| !cluster.has_succeeded());
    let conditions = unfinished.flat_map(|cluster| &mut cluster.conditions.0);
    for condition in conditions.filter(|condition| !condition.message.is_empty()).skip(MAX_MESSAGES) {
        condition.message = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::api::{ClusterStatus, Conditions, STARTED, SUCCEEDED, StageStatus, Stamp, Truth};

    #[test]
    fn a_status_in_which_every_cluster_has_failed_stays_within_the_estimate() {
        let stamp = Stamp { generation: 100, now: Timestamp::from_second(1_800_000_000).unwrap() };
        let conditions = [(STARTED, Truth::True), (SUCCEEDED, Truth::False)];
        let conditions = conditions
            .map(|(name, status)| stamp.condition(name, status, "ClusterUpdatingSucceeded", "x".repeat(450)));
        let cluster = ClusterStatus { conditions: Conditions(conditions.into()), ..ClusterStatus::default() };
        let stages = vec![StageStatus { clusters: vec![cluster; 3000], ..StageStatus::default() }];
        let mut status = RunStatus { stages, ..RunStatus::default() };
        bound_messages(&mut status);
        assert!(serde_json::to_vec(&status).unwrap().len() < BYTES_BESIDES / 2 + 3000 * BYTES_PER_CLUSTER);
        assert_eq!(
            status.stages[0].clusters.iter().filter_map(ClusterStatus::trouble).count(),
            MAX_MESSAGES / 2
        );
    }
}
