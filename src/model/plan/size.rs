//! How large a run grows. Its status has an entry for every cluster, and all of it is one value in etcd.

use super::Plan;
use crate::api::RunStatus;

/// etcd's default limit on a write.
pub const MAX_BYTES: usize = 1536 << 10;

/// A finished cluster's entry without its name, with KubeFleet's messages, which are longer than ours.
const BYTES_PER_CLUSTER: usize = 400;
/// Metadata, the frozen strategy, 31 stages with their tasks, and the messages of troubled clusters.
const BYTES_BESIDES: usize = 160 << 10;
const MAX_MESSAGES: usize = 150;

/// Override snapshots add their names, and are not known before the run is initialized.
pub fn at_the_end(plan: &Plan) -> usize {
    BYTES_BESIDES + plan.all_clusters().map(|name| BYTES_PER_CLUSTER + name.len()).sum::<usize>()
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
