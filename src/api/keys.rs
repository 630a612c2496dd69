//! Label, annotation and finalizer names.

pub const PARENT_PLACEMENT: &str = "kubernetes-fleet.io/parent-CRP";
pub const IS_LATEST_SNAPSHOT: &str = "kubernetes-fleet.io/is-latest-snapshot";
pub const POLICY_INDEX: &str = "kubernetes-fleet.io/policy-index";
pub const NUMBER_OF_CLUSTERS: &str = "kubernetes-fleet.io/number-of-clusters";
pub const PLACEMENT_GENERATION: &str = "kubernetes-fleet.io/CRP-generation";
pub const RESOURCE_INDEX: &str = "kubernetes-fleet.io/resource-index";
pub const RESOURCE_HASH: &str = "kubernetes-fleet.io/resource-hash";
pub const NUMBER_OF_SNAPSHOTS: &str = "kubernetes-fleet.io/number-of-resource-snapshots";
pub const NUMBER_OF_ENVELOPES: &str = "kubernetes-fleet.io/number-of-enveloped-object";
pub const SUBINDEX: &str = "kubernetes-fleet.io/subindex-of-resource-snapshot";
/// On a master snapshot: when the hub agent first saw that the selected objects have changed since.
pub const CHANGE_DETECTED: &str = "kubernetes-fleet.io/next-resource-snapshot-candidate-detection-time";
pub const PARENT_OVERRIDE: &str = "kubernetes-fleet.io/parent-resource-override";
pub const OVERRIDE_INDEX: &str = "kubernetes-fleet.io/override-index";
pub const PREVIOUS_BINDING_STATE: &str = "kubernetes-fleet.io/previous-binding-state";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const TARGET_RUN: &str = "kubernetes-fleet.io/targetUpdateRun";
pub const TARGET_STAGE: &str = "kubernetes-fleet.io/targetUpdatingStage";
pub const TASK_TYPE: &str = "kubernetes-fleet.io/taskType";
pub const IS_LATEST_APPROVAL: &str = "kubernetes-fleet.io/isLatestUpdateRunApproval";
pub const RUN_FINALIZER: &str = "kubernetes-fleet.io/stagedupdaterun-finalizer";

/// On a snapshot that a release or a cluster needs, and that KubeFleet may try to delete.
pub const KEPT_FINALIZER: &str = "fleetgate.dev/kept";

/// On an approval request that our loop made, or a binding that it bound: the run that it did so for.
pub const RUN_UID: &str = "fleetgate.dev/run-uid";

/// On a run: the user who last made it active.
pub const STARTED_BY: &str = "fleetgate.dev/started-by";
/// On a run: the user who created it.
pub const CREATED_BY: &str = "fleetgate.dev/created-by";
/// On a run: what its author says of it.
pub const NOTE: &str = "fleetgate.dev/note";
/// On a run: its last stops, as a JSON list. Anyone may write it, because a stop is never refused.
pub const STOPS: &str = "fleetgate.dev/stops";
/// On a run: the leader's record, as JSON, of the rejection that has ended it.
pub const REJECTED: &str = "fleetgate.dev/rejected";
/// On a run: the name of the run whose release it brings back.
pub const RESTORES: &str = "fleetgate.dev/restores";
/// On a run: the leader's summary of what it changes.
pub const CHANGES: &str = "fleetgate.dev/changes";
/// On a run that has halted: by cluster, what its members reported, which the next release wipes from the bindings.
pub const FAILURES: &str = "fleetgate.dev/failures";
/// On a run: the leader's record, as a JSON list, of the approvals that it has passed.
pub const APPROVALS: &str = "fleetgate.dev/approvals";
/// On a rollback: the releases that it takes back, as a JSON list.
pub const WITHDRAWS: &str = "fleetgate.dev/withdraws";
/// On a master snapshot: the withdrawals of it that stand, as a JSON list, so that they outlive their runs.
pub const WITHDRAWN: &str = "fleetgate.dev/withdrawn";
/// On a run: why it may release values that were rolled back or rejected.
pub const CONFIRM_ROLLED_BACK: &str = "fleetgate.dev/confirm-rolled-back";
/// On a rollback: "true" if it may bring back a Secret's value that no cluster has any more.
pub const RESTORE_SECRETS: &str = "fleetgate.dev/restore-secrets";
/// On a member cluster: why our loops pass it over.
pub const MAINTENANCE: &str = "fleetgate.dev/maintenance";
/// On a master snapshot: the highest of each kind of generated run name, separated by commas.
pub const LAST_RUN_NAMES: &str = "fleetgate.dev/last-run-names";
/// On the leader's Lease: its mode and rule levels, as JSON.
pub const SETTINGS: &str = "fleetgate.dev/settings";

/// On an `External` placement: the limits, as JSON, under which our rolling loop releases it.
pub const ROLLING_UPDATE: &str = "fleetgate.dev/rolling-update";

/// On an `External` placement: the strategy by which the leader releases each change.
pub const AUTO_RELEASE: &str = "fleetgate.dev/auto-release";
/// Beside it: how long a run may ask for an approval before a newer change takes its place.
pub const APPROVAL_WINDOW: &str = "fleetgate.dev/approval-window";
/// Beside it: the leader's record, as JSON, of the last run and of why a change is not starting.
pub const AUTO_RELEASE_STATE: &str = "fleetgate.dev/auto-release-state";
/// On a run that the leader has created for a change: a digest of what the hub had then.
pub const AUTOMATIC: &str = "fleetgate.dev/automatic";
/// Beside it, if only cluster labels have changed: the index of the snapshot that the run's is a copy of.
pub const COPY_OF: &str = "fleetgate.dev/copy-of";

/// A label on a run that no decision needs any more. Its value is the run's uid, so a copy does not inherit it.
pub const ARCHIVED: &str = "fleetgate.dev/archived";

/// On a run: why it may not become active.
pub const HOLD: &str = "fleetgate.dev/hold";

/// On a run: the name of the run that it goes behind, or replaces.
pub const FOLLOWS: &str = "fleetgate.dev/follows";
pub const SUPERSEDES: &str = "fleetgate.dev/supersedes";
/// In [`SUPERSEDES`]: every run that is active when this one is created.
pub const ALL_ACTIVE: &str = "*";

/// On a run, and on the bindings that it binds: the uid of the run followed, then of those ahead of it.
pub const FOLLOWS_UIDS: &str = "fleetgate.dev/follows-uids";
/// On a run: the uids of the runs that it replaces.
pub const SUPERSEDES_UID: &str = "fleetgate.dev/supersedes-uid";

/// On a run that `fleetgate rollback` made, whose strategy no later run should inherit.
pub const ROLLBACK: &str = "fleetgate.dev/rollback";

/// On a run: the uids of the runs for which the leader has stopped it.
pub const SUPERSEDED_BY: &str = "fleetgate.dev/superseded-by";

/// On a run: why it may go on during a freeze.
pub const FREEZE_EXEMPTION: &str = "fleetgate.dev/freeze-exemption";
/// On a run: admission's record, as a JSON list, of who has exempted it from which policy, and why.
pub const FREEZE_EXEMPTED: &str = "fleetgate.dev/freeze-exempted";

/// On a run: the same two, for checks.
pub const CHECK_EXEMPTION: &str = "fleetgate.dev/check-exemption";
pub const CHECK_EXEMPTED: &str = "fleetgate.dev/check-exempted";

/// On a run: why the leader has not rolled it back as a policy asks. It does not try again.
pub const NOT_ROLLED_BACK: &str = "fleetgate.dev/not-rolled-back";
/// On a run: why the leader cannot write its status. Until it can, it moves no cluster.
pub const STATUS_ERROR: &str = "fleetgate.dev/status-error";
/// On a run: a short hash for each notice that a sink has been sent, separated by commas.
pub const NOTIFIED: &str = "fleetgate.dev/notified";

/// Why the object may take everything off one or all of its clusters.
pub const CONFIRM_REMOVAL: &str = "fleetgate.dev/confirm-removal";
/// On a placement or a member cluster: our record, as a JSON list, of the reasons that it has been given.
pub const CONFIRMATIONS: &str = "fleetgate.dev/confirmations";
/// On a placement: why it may be deleted, which empties its clusters.
pub const CONFIRM_DELETION: &str = "fleetgate.dev/confirm-deletion";

/// Our annotations on users' objects. A change to one is reviewed whoever asks. [`HOLD`] is not among
/// them, because a stop must pass while fleetgate is down.
pub const GUARDED_ANNOTATIONS: &[&str] = &[
    STARTED_BY,
    CREATED_BY,
    REJECTED,
    ROLLING_UPDATE,
    AUTO_RELEASE,
    RESTORES,
    FOLLOWS,
    SUPERSEDES,
    FOLLOWS_UIDS,
    SUPERSEDES_UID,
    SUPERSEDED_BY,
    FREEZE_EXEMPTION,
    FREEZE_EXEMPTED,
    CHECK_EXEMPTION,
    CHECK_EXEMPTED,
    NOTIFIED,
    CHANGES,
    FAILURES,
    APPROVALS,
    AUTOMATIC,
    COPY_OF,
];

/// Those that only the leader writes.
pub const LEADER_RECORDS: [&str; 6] = [NOTIFIED, CHANGES, APPROVALS, FAILURES, AUTOMATIC, COPY_OF];

/// On a Lease of its own: what each stored check gave when the leader tried it.
pub const TRIALS: &str = "fleetgate.dev/trials";

/// Velero puts this on everything that it restores.
pub const VELERO_RESTORE: &str = "velero.io/restore-name";

/// The field manager of [`ARCHIVED`], so that archiving a run is not taken for news of it.
pub const ARCHIVE_MANAGER: &str = "fleetgate-archive";
/// The field manager of everything else that fleetgate writes.
pub const FIELD_MANAGER: &str = "fleetgate";
