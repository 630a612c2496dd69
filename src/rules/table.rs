//! The one table of rules. `fleetgate explain` and docs/rules.md are printed from it.

use std::fmt;
use std::str::FromStr;

use crate::text::{did_you_mean, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Off,
    Warn,
    Deny,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Deny => "deny",
        })
    }
}

/// What a rule reads besides the request. Anything but `Object` is cached, and re-read before a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Object,
    Discovery,
    Model,
}

/// What else code has to know of some rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// The same write may pass a moment later, so the leader tries again.
    Transient,
    /// A policy makes the run wait. The leader holds a run for that, and gives up an automatic rollback.
    PolicyWait,
    /// The object that is missing may simply not have been applied yet. Our own loop waits for it.
    NotThereYet,
    /// Our own loop survives it.
    WarnsInDriveMode,
    /// It cannot happen under our own loop.
    OffInDriveMode,
    /// `doctor` leaves it out: only the server knows which loops are on, and a release under way needs no
    /// advance notice.
    NotAudited,
}

pub struct Entry {
    pub id: &'static str,
    pub section: &'static str,
    pub level: Level,
    pub basis: Basis,
    traits: &'static [Trait],
    pub fault: &'static str,
    pub remedy: &'static str,
}

macro_rules! rules {
    ($($section:literal { $($name:ident = $id:literal, $level:ident, $basis:ident $([$($trait:ident),+])?, $fault:literal, $remedy:literal;)+ })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Rule {
            $($($name,)+)+
        }

        impl Rule {
            pub const ALL: &[Self] = &[$($(Self::$name,)+)+];

            pub fn entry(self) -> Entry {
                match self {
                    $($(Self::$name => Entry {
                        id: $id,
                        section: $section,
                        level: Level::$level,
                        basis: Basis::$basis,
                        traits: &[$($(Trait::$trait),+)?],
                        fault: $fault,
                        remedy: $remedy,
                    },)+)+
                }
            }
        }
    };
}

rules! {
    "Any kind" {
        Undecodable = "object-undecodable", Deny, Object,
            "A field is missing, has the wrong type, or holds a value that this fleetgate does not know.",
            "Fix the field. If your KubeFleet is newer than fleetgate, upgrade fleetgate.";
        HubUnreadable = "hub-unreadable", Deny, Object [Transient],
            "A wrong yes could get past a safeguard, and fleetgate could not read the hub to make sure.",
            "Try again. If it persists, check the API server's health and fleetgate's log.";
        LegacyVersion = "legacy-version", Deny, Object,
            "A run or strategy is written as v1alpha1. That version lacks fields, so any write through it drops approval gates and concurrency limits, or resets a run to `Initialize`.",
            "Use v1 or v1beta1.";
        NameTooLong = "name-too-long", Deny, Object,
            "The name of a placement, run, override or envelope is longer than the 63 characters that fit in a \
             label.",
            "Shorten the name.";
        NameHasDot = "name-has-dot", Deny, Object,
            "A dot in the first 26 characters of a placement's name, or the first 27 of a cluster's, makes binding names invalid, so scheduling fails.",
            "Use a dash.";
        LabelSelector = "label-selector", Deny, Object,
            "A label selector has a malformed key or value, an unknown operator, or values that do not suit its operator.",
            "Fix the selector.";
        ActorForged = "actor-forged", Deny, Object,
            "The record of who created, started or rejected a run, or answered a request, would name someone who did not, or would be removed. Or someone other than fleetgate would archive a run.",
            "Leave the record as it is stored; fleetgate writes it.";
        ActorUnrecorded = "actor-unrecorded", Warn, Object,
            "A run is started or a request approved with no record of who did it, because the mutating webhook did not run.",
            "Check the mutating webhook configuration. Set this rule to `deny` to require the record.";
    }
    "Files, under `fleetgate check`" {
        FieldUnknown = "field-unknown", Deny, Object,
            "A manifest has a field that its kind and version lack. kubectl refuses it, and other clients drop it silently.",
            "Fix the spelling or the indentation, or remove the field.";
        NamespaceMissing = "namespace-missing", Deny, Object,
            "With `--live`: a manifest's namespace is neither on the hub nor among the files.",
            "Fix the name, or create the Namespace.";
        ObjectDuplicate = "object-duplicate", Deny, Object,
            "Two manifests of one set are the same object with different content, so the one applied last would win.",
            "Keep one.";
    }
    "Placements: resource selectors" {
        SelectorCount = "selector-count", Deny, Object,
            "A placement has no resource selector, or more than 100.",
            "List 1 to 100 selectors.";
        SelectorNameAndLabels = "selector-name-and-labels", Deny, Object,
            "A selector has both a name and a label selector.",
            "Keep one of the two.";
        SelectorNamespaceMode = "selector-namespace-mode", Deny, Object,
            "A `NamespaceWithResourceSelectors` selector has no name, or is not the only Namespace selector.",
            "Select exactly one Namespace, by name.";
        SelectorUnknownKind = "selector-unknown-kind", Deny, Discovery,
            "The hub does not serve the selected group, version and kind.",
            "Fix the selector, or install the CRD on the hub first.";
        SelectorScope = "selector-scope", Deny, Discovery,
            "A cluster placement selects a namespaced kind, or a namespaced placement a cluster-scoped one.",
            "Use the other kind of placement, or select the Namespace with `NamespaceWithResourceSelectors`.";
        SelectorUnchecked = "selector-unchecked", Warn, Discovery,
            "The selected kind could not be checked, because discovery for its group is not answering.",
            "Check the API server and the APIService of that group.";
        SelectorVersion = "selector-version", Warn, Discovery,
            "The selector names a version other than the hub's preferred one, which the hub agent does not watch.",
            "Select the preferred version.";
        SelectorSkippedKind = "selector-skipped-kind", Warn, Object,
            "The selected kind is not for placing (Pod, Node, Lease, KubeFleet's own kinds, kinds that cannot be watched). KubeFleet skips most of them silently.",
            "Remove the selector, or wrap the object in an envelope.";
        SelectorOverlap = "selector-overlap", Deny, Object,
            "Whatever one selector matches, another matches too. KubeFleet fails a placement that selects an object twice.",
            "Remove the narrower selector.";
        SelectorMayOverlap = "selector-may-overlap", Warn, Object,
            "Two selectors of one kind could match the same object, which would fail the placement.",
            "Merge the selectors, or make their labels exclusive.";
        SelectorReservedNamespace = "selector-reserved-namespace", Deny, Object,
            "The placement selects the content of `default`, or of a `kube-*` or `fleet-*` namespace, which KubeFleet refuses to place.",
            "Move the objects to another namespace.";
        PlacementUnwatched = "placement-unwatched", Warn, Object,
            "A rolling placement is in `default`, or in a `kube-*` or `fleet-*` namespace, where KubeFleet notices no edit of its objects.",
            "Move it to another namespace, or release it with runs.";
        SelectorNoEffect = "selector-no-effect", Warn, Object,
            "A selector has a name that no object can have, or a `selectionScope` on a kind other than Namespace.",
            "Fix or remove the field.";
    }
    "Placements: what they reach and remove" {
        SelectorNamespaceMissing = "selector-namespace-missing", Warn, Object,
            "A selector names a namespace that the hub does not have.",
            "Fix the name, or create the Namespace.";
        ClusterUnknown = "cluster-unknown", Warn, Model,
            "`clusterNames` has a name that no MemberCluster has.",
            "Fix the name, or let the cluster join.";
        PlacementSelectsNothing = "placement-selects-nothing", Warn, Model,
            "A placement that has placed nothing yet selects no object, or no cluster.",
            "Check its selectors and its policy.";
        PlacementSharesObject = "placement-shares-object", Warn, Model,
            "Two placements put one object on one cluster, and do not both allow co-ownership. The second fails \
             to apply it.",
            "Narrow one of them, or set `allowCoOwnership` on both.";
        PlacementRemoves = "placement-removes", Warn, Model,
            "An edit, or an override, takes objects or clusters away from a placement.",
            "Nothing, if that is meant.";
        PlacementLeavesNothing = "placement-leaves-nothing", Deny, Model,
            "An edit, or an override, leaves no object, or no cluster, to a placement that has some.",
            "Fix the edit. If it is meant, set `fleetgate.dev/confirm-removal` to a new reason in the same write.";
    }
    "Placements: scheduling policy" {
        PolicyShape = "policy-shape", Deny, Object,
            "The policy has a field that its placement type forbids, or lacks a valid `numberOfClusters` under `PickN`.",
            "Remove the field, or choose the type that takes it.";
        PolicyTypeChange = "policy-type-change", Deny, Object,
            "An update changes the placement type or removes the policy. An absent policy counts as `PickAll`.",
            "Create a new placement.";
        ClusterName = "cluster-name", Deny, Object,
            "`clusterNames` has a malformed or repeated name, or more than 100.",
            "Fix the list.";
        Affinity = "affinity", Deny, Object,
            "Affinity has more than 10 required terms, a weight outside -100 to 100, a sorter in a requirement, a property selector in a preference, or preferences under `PickAll`.",
            "Filter with required terms, and rank with preferences under `PickN`.";
        PropertyName = "property-name", Deny, Object,
            "A property name is malformed, or names a resource with a dash, which the scheduler cannot read.",
            "Use a name such as `resources.kubernetes-fleet.io/available-cpu`.";
        PropertyExpression = "property-expression", Deny, Object,
            "A property expression has an unknown operator, or does not have exactly one quantity as its value.",
            "Use `Gt`, `Ge`, `Lt`, `Le`, `Eq` or `Ne` with one value such as `8Gi`.";
        PropertyContradiction = "property-contradiction", Deny, Object,
            "No value of a property meets all the expressions of one term.",
            "Fix the bounds, or put alternatives in separate terms.";
        TopologySkew = "topology-skew", Deny, Object,
            "`maxSkew` is below 1.",
            "Use 1 or more.";
        TopologyKey = "topology-key", Warn, Object,
            "A `topologyKey` is no label key, so the constraint spreads nothing.",
            "Name a label that the member clusters have.";
        Toleration = "toleration", Deny, Object,
            "A toleration is malformed or repeated, or there are more than 100.",
            "Fix the list.";
        TolerationRemoved = "toleration-removed", Deny, Object,
            "An update removes or edits a toleration. KubeFleet supports only adding them.",
            "Keep the old toleration and add the new one, or create a new placement.";
    }
    "Placements: rollout" {
        RevisionHistory = "revision-history", Deny, Object,
            "`revisionHistoryLimit` is outside 1 to 1000.",
            "Choose a limit in that range.";
        ReportingScope = "reporting-scope", Deny, Object,
            "A cluster placement changes `statusReportingScope`, or has `NamespaceAccessible` without exactly one Namespace selector.",
            "Select one Namespace. To change the scope, create a new placement.";
        ReportBack = "report-back", Deny, Object,
            "A `Mirror` report-back strategy has no destination.",
            "Set `destination` to `OriginalResource` or `WorkAPI`.";
        RollingUpdateLimit = "rolling-update-limit", Deny, Object,
            "A rolling-update limit is negative, too large for the hub agent to read, or text that is no percentage.",
            "Write a number without quotes, or a percentage from 0% to 100%.";
        RollingUpdateStalls = "rolling-update-stalls", Warn, Object,
            "`maxUnavailable` is zero. Clusters are updated in place, so healthy ones never get a new version, whatever `maxSurge` is.",
            "Allow at least 1.";
        RollingTooFewClusters = "rolling-too-few-clusters", Warn, Model,
            "A rolling placement can pick no more clusters than `maxUnavailable` requires to stay ready, so healthy ones never get a new version.",
            "Ask for fewer clusters, or raise `maxUnavailable`.";
        RollingAnnotation = "rolling-annotation", Deny, Object,
            "`fleetgate.dev/rolling-update` is not a JSON object with the fields of `rollingUpdate`, or the placement is not `External`.",
            "Correct it; `{}` gives the defaults.";
        RollingDuringRun = "rolling-during-run", Deny, Model,
            "`fleetgate.dev/rolling-update` is added while a run is active.",
            "Wait for the run, or stop it.";
        RollingLoopOff = "rolling-loop-off", Warn, Object [NotAudited],
            "`fleetgate.dev/rolling-update` is added, and fleetgate runs without its rolling loop.",
            "Start fleetgate with `--loops rolling`.";
        AutoReleaseField = "auto-release-field", Deny, Object,
            "`fleetgate.dev/auto-release` names no strategy or is on a placement that is not staged, or `fleetgate.dev/approval-window` is no duration.",
            "Name a strategy, on an `External` placement without `fleetgate.dev/rolling-update`.";
        AutoReleaseStrategy = "auto-release-strategy", Deny, Model,
            "`fleetgate.dev/auto-release` names a strategy that does not exist. It only warns in a dry run and for an object from Flux, Argo CD or Helm, which apply placements before strategies.",
            "Apply the strategy first.";
        AutoReleaseOff = "auto-release-off", Deny, Object,
            "`fleetgate.dev/auto-release` or a policy's `retention` is set, and fleetgate runs without `--auto-release`. For `retention` it only warns.",
            "Install the chart with `autoRelease: true`.";
        AutoReleaseForbidden = "auto-release-forbidden", Deny, Object,
            "`fleetgate.dev/auto-release` is set or changed by a user who may not create runs there.",
            "Have someone set it who may.";
        AutoReleaseApprover = "auto-release-approver", Deny, Model,
            "A placement releases by itself under an approval entry that wants a second person and takes only one. Nobody knows who made a change, so its author could approve it.",
            "Give the entry a `count` of 2 or more, or `allowStarter: true`.";
        RollingReplacesRuns = "rolling-replaces-runs", Warn, Object,
            "`fleetgate.dev/rolling-update` is added to a staged placement, so what is on the hub rolls out without stages or approvals.",
            "Leave the annotation off to keep the stages.";
        RollingUpdateUnused = "rolling-update-unused", Deny, Object,
            "An `External` placement has a `rollingUpdate` block.",
            "Remove the block.";
        ServerSideConfig = "server-side-config", Deny, Object,
            "`serverSideApplyConfig` is set and the apply type is not `ServerSideApply`.",
            "Remove it, or change the type.";
        RolloutTypeChange = "rollout-type-change", Deny, Object,
            "An update takes a placement from `External` back to `RollingUpdate`, which removing `strategy` also does.",
            "Keep `type: External`, or create a new placement.";
        ExternalOneWay = "placement-external-one-way", Warn, Object,
            "A placement moves to `External`. There is no way back, and from then on only runs release changes.",
            "Release with a staged update run.";
        ApplyStrategyReach = "apply-strategy-reach", Warn, Model,
            "The apply strategy of a rolling placement changes. That reaches all its clusters at once, outside `maxUnavailable`.",
            "To stage such a change, use an `External` placement and a run.";
        EditDuringRun = "placement-edit-during-run", Deny, Model,
            "The apply strategy or scheduling policy changes while a run is active and initialized, which would abort it half way.",
            "Wait for the run. Or stop it, make the change, and start a new run.";
        EditAbortsRun = "placement-edit-aborts-run", Warn, Model,
            "The apply strategy or scheduling policy changes, which aborts a run that is stopped, or initialized and not started.",
            "Create a new run afterwards.";
        DeleteUnconfirmed = "placement-delete-unconfirmed", Deny, Model,
            "A placement that is on some cluster is deleted, which empties every cluster at once. A forced apply does that \
             when it cannot change `placementType` or leave `External`.",
            "If it is meant, annotate the placement with `fleetgate.dev/confirm-deletion`  and a new reason first.";
        DeleteDuringRun = "placement-delete-during-run", Warn, Model,
            "A placement with an active run is deleted. The run fails, and every cluster is emptied at once.",
            "To halt a release, stop the run instead.";
    }
    "Strategies" {
        StageCount = "stage-count", Deny, Object,
            "A strategy has no stage, or more than 31.",
            "List 1 to 31 stages.";
        StageName = "stage-name", Deny, Object,
            "A stage name is repeated, or is not 1 to 63 lower-case letters and digits.",
            "Rename the stage.";
        StageTasks = "stage-tasks", Deny, Object,
            "A stage has two tasks of one type at one end, a wait before it, or an approval with a `waitTime`.",
            "Use at most an approval before a stage, and an approval and a wait after it.";
        StageWait = "stage-wait", Deny, Object,
            "A timed wait has no `waitTime`, or one that is malformed, under a second, or over 292 years.",
            "Write a duration such as `90s` or `1h30m`.";
        StageConcurrency = "stage-concurrency", Deny, Object,
            "`maxConcurrency` is neither a number from 1 nor a percentage from 1% to 100%.",
            "Write a number without quotes, or a percentage.";
        StageSortingKey = "stage-sorting-key", Deny, Object,
            "`sortingLabelKey` is no label key, so no cluster can have it.",
            "Name a label that holds a whole number, or remove the field.";
        StageNoSelector = "stage-no-selector", Warn, Object,
            "A stage has no `labelSelector`, so it matches no cluster.",
            "Write `labelSelector: {}` to match every cluster.";
    }
    "Runs" {
        RunConflict = "run-conflict", Deny, Model [Transient],
            "Another run is active on the placement, or is being started. Two runs overwrite each other's clusters.",
            "Wait for the other run, stop it, or name it in `fleetgate.dev/supersedes` or `fleetgate.dev/follows`.";
        RunClaimUndecided = "run-claim-undecided", Deny, Object [Transient],
            "fleetgate could not establish in time that no other run is being started.",
            "Try again. If it persists, check fleetgate's log and its access to Leases.";
        RunReference = "run-reference", Deny, Object,
            "The placement or strategy name is empty or malformed.",
            "Fix the name.";
        RunIndex = "run-index", Deny, Object,
            "`resourceSnapshotIndex` is not the plain spelling of a whole number.",
            "Write it like `\"3\"`, or leave it out.";
        RunSpecChange = "run-spec-change", Deny, Object,
            "An update changes a run's placement or strategy, or changes, adds or removes its index.",
            "Create a new run.";
        RunStateChange = "run-state-change", Deny, Object,
            "A run returns to `Initialize`, or goes from `Initialize` to `Stop`.",
            "Move between `Run` and `Stop`. Delete a run that should never start.";
        RunPlacementMissing = "run-placement-missing", Deny, Model [NotThereYet],
            "The run's placement does not exist, or is being deleted.",
            "Apply the placement, wait until it is scheduled, then apply the run.";
        RunStrategyMissing = "run-strategy-missing", Deny, Model [NotThereYet],
            "The run's strategy does not exist.",
            "Apply the strategy before the run.";
        RunNotScheduled = "run-not-scheduled", Deny, Model [Transient, NotThereYet],
            "The placement is not fully scheduled, or selects no cluster.",
            "Wait for the scheduler, or fix the policy.";
        RunSnapshotIncomplete = "run-snapshot-incomplete", Deny, Model [NotThereYet],
            "Parts of the named resource snapshot are not stored, so no cluster could apply it.",
            "Try again, or leave the index out.";
        RunPlacementType = "run-placement-type", Deny, Model,
            "The placement's strategy type is not `External`, or it has `fleetgate.dev/rolling-update`.",
            "Set the type to `External`, and remove the annotation.";
        RunPolicySnapshot = "run-policy-snapshot", Deny, Model,
            "The placement's policy snapshots are malformed, or several are labelled latest.",
            "Delete the faulty snapshot.";
        RunStrategyInvalid = "run-strategy-invalid", Deny, Model,
            "The stored strategy has a fault that no run survives, or stages that would share one approval.",
            "Fix the strategy.";
        RunStageOverlap = "run-stage-overlap", Deny, Model,
            "A selected cluster matches two stages.",
            "Narrow one of the stage selectors.";
        RunClusterUnstaged = "run-cluster-unstaged", Deny, Model,
            "A selected cluster matches no stage, or has no MemberCluster.",
            "Add a stage, or label the cluster for one.";
        RunSortingLabel = "run-sorting-label", Deny, Model,
            "A cluster lacks its stage's sorting label, or the value is not a whole number.",
            "Fix the label, or remove `sortingLabelKey`.";
        RunSnapshotMissing = "run-snapshot-missing", Deny, Model,
            "The placement has no resource snapshot with the run's index.",
            "Name one that exists, or leave the index out.";
        RunTooLarge = "run-too-large", Deny, Model,
            "The run's status, which names each cluster and its overrides, would outgrow the 1.5 MiB that etcd stores in one object. Without overrides that takes about 3,300 clusters.",
            "Split the placement, or merge overrides. If etcd's `--max-request-bytes` is raised, set this rule to `warn`.";
        RunSelection = "run-selection", Deny, Model,
            "The run has no index, and the stored placement's selectors cannot be resolved into a snapshot.",
            "Fix the placement's selectors.";
        RunPlanOutdated = "run-plan-outdated", Deny, Model,
            "An initialized run is started or resumed after the placement or its clusters changed, so it would abort.",
            "Create a new run.";
        RunResumeMoved = "run-resume-moved", Deny, Model,
            "A stopped run is resumed after something else moved clusters that it had started.",
            "Create a new run.";
        RunLeftoverApproval = "run-leftover-approval", Deny, Model [WarnsInDriveMode],
            "An approval request for this run exists that the run did not ask for. KubeFleet's controller would honour it.",
            "Delete the request.";
        RunStatusFrozen = "run-status-frozen", Deny, Object,
            "An untrusted write changes `Initialized`, `Succeeded` or the frozen plan once they are set.",
            "Create a new run.";
        RunPlanForged = "run-plan-forged", Deny, Model,
            "An untrusted write initializes a run with anything but the plan that its stored strategy gives, with no progress in it.",
            "Leave the status to the run controller.";
        RunGateForged = "run-gate-forged", Deny, Model,
            "An untrusted write to a run's status marks an approval gate, or its stage, as passed while the request is not approved.",
            "Approve the request.";
        RunRollback = "run-rollback", Warn, Model [NotAudited],
            "The run releases an older snapshot than clusters have now.",
            "Nothing, if a rollback is meant.";
        RunEmptyGate = "run-empty-gate", Warn, Model,
            "A stage with an approval or a wait matches no cluster. After v0.3.1, KubeFleet's controller skips such a stage with its gate.",
            "Check the stage's selector.";
        RunEmptiesClusters = "run-empties-clusters", Warn, Model [NotAudited],
            "The run's last step removes the placed objects from clusters that are no longer selected.",
            "Nothing, if those clusters are meant to be emptied.";
        RunNotStarted = "run-not-started", Warn, Object,
            "A run is created in state `Initialize`, in which it moves nothing.",
            "Set `spec.state` to `Run` when ready.";
        RunFinished = "run-finished", Warn, Object,
            "A finished run is set to `Run`, which restarts nothing.",
            "Create a new run.";
        RunStaleContent = "run-stale-content", Deny, Model [Transient, OffInDriveMode, NotAudited],
            "The run has no index, and KubeFleet's controller would give it the last snapshot even if the selected objects \
             have changed: that snapshot is younger than `--snapshot-interval`, or fleetgate has not marked it.",
            "Wait. kubectl, Flux and `fleetgate start` do so by themselves.";
        RunUnjudged = "run-unjudged", Deny, Object [Transient, OffInDriveMode, NotAudited],
            "A run would move clusters before its content is known. Mutation leaves the start to the leader; if mutation \
             is skipped, the write is refused.",
            "Try again. If it persists, check the mutating webhook configuration.";
        ClusterMaintenance = "cluster-maintenance", Warn, Model [NotAudited],
            "A run has a cluster with `fleetgate.dev/maintenance`. fleetgate's loop passes it over, and KubeFleet's \
             controller waits for it.",
            "Remove the annotation when the cluster is back. The next run brings it up to date.";
        ClusterSilent = "cluster-silent", Warn, Model [NotAudited],
            "A run has a cluster whose member agent has missed three heartbeats, so the run would wait there.",
            "Check the member agent. Under `--loops staged`, `fleetgate.dev/maintenance` lets the run go past.";
    }
    "What a run releases" {
        RunRestore = "run-restore", Deny, Model,
            "`fleetgate.dev/restores` names a release that cannot be brought back: it has not succeeded, its overrides \
             are gone, or KubeFleet's controller would use today's overrides and they change the outcome.",
            "Revert those overrides first, or accept them with `fleetgate rollback --current-overrides`.";
        RunOverrideDropped = "run-override-dropped", Deny, Model,
            "An override names the run's ResourcePlacement, and KubeFleet's run controller leaves every such \
             override out of a run, which then succeeds without it.",
            "Create the override anew without `spec.placement`, or start fleetgate with `--loops staged`.";
        RunRolledBack = "run-rolled-back", Deny, Model,
            "A field that a rollback undid, or that a rejected run changed, still has that value, and no later run \
             has succeeded.",
            "Revert or fix it on the hub, or give a reason with `fleetgate start --confirm-rolled-back`.";
        RunRestoresSecret = "run-restores-secret", Deny, Model,
            "The run goes back to a value of a Secret that no cluster has any more.",
            "Release a revert of the fault instead, or use `fleetgate rollback --restore-secrets`.";
        RunRenderFails = "run-render-fails", Deny, Model,
            "An override or an envelope fails on one of the run's clusters. KubeFleet finds that out only when \
             the run gets there.",
            "Fix the override, the envelope or the cluster's labels, and create a new run.";
        RunRemovesEverything = "run-removes-everything", Deny, Model,
            "The run would leave no object on any cluster, and some have one now.",
            "Fix the placement. If it is meant, give the run `fleetgate.dev/confirm-removal` with a reason.";
        RunRemovesObjects = "run-removes-objects", Warn, Model,
            "The run's snapshot lacks objects that its clusters have, so members delete them.",
            "Nothing, if that is meant.";
        RunFieldDropped = "run-field-dropped", Warn, Model,
            "A Service sets a node port or a cluster IP, which KubeFleet leaves out, so each member picks its own.",
            "Add the field with an override, or put the Service into an envelope.";
        RunChangeRefused = "run-change-refused", Warn, Model,
            "The run changes a field that Kubernetes never lets change, such as a Job's template, so members refuse it.",
            "Give the object a new name.";
        RunOverrideUntried = "run-override-untried", Warn, Model,
            "A new or changed override first takes effect after the run's first stage, so no canary tries it.",
            "Let a rule match a cluster of the first stage, or read `fleetgate diff` before approving.";
        ContentUnchecked = "content-unchecked", Warn, Object,
            "Content that a rule needs could not be read, or is over a size limit.",
            "Grant the permission that the message names, or look with `fleetgate diff`.";
    }
    "Overrides and envelopes" {
        OverrideShape = "override-shape", Deny, Object,
            "An override has a list outside 1 to 20 entries, a selector twice or by labels, a cluster term \
             without labels, or patches that do not suit its rule's type.",
            "Fix the field.";
        OverridePlacementChange = "override-placement-change", Deny, Object,
            "An update changes, adds or removes an override's `placement`.",
            "Create a new override.";
        OverridePath = "override-path", Deny, Object,
            "A patch's path is malformed, leads into the kind, the status or metadata other than labels and \
             annotations, or has an unescaped `/` in a key.",
            "Fix the path. Write `~1` for a `/` in a key.";
        OverrideValue = "override-value", Deny, Object,
            "A patch gives a label or an annotation something other than text, has a malformed label \
             variable, or is a `remove` with a value.",
            "Fix the value.";
        OverrideSuspect = "override-suspect", Warn, Object,
            "A rule has no `clusterSelector` and so matches nothing, a patch has no value and so writes null, \
             or a variable is misspelt and so is shipped as text.",
            "Add the field, or fix the spelling.";
        OverrideConflict = "override-conflict", Deny, Object,
            "Another override selects the same object, or there are 100 in this scope already. KubeFleet \
             supports neither.",
            "Add the rules to the override that exists.";
        OverrideMisaimed = "override-misaimed", Warn, Model,
            "An override names its placement in the wrong scope, or selects a kind of the wrong scope, another \
             version than the placed one, or the side of an envelope that this KubeFleet does not patch.",
            "Correct the field. KubeFleet ignores the override until then.";
        OverrideIgnored = "override-ignored", Warn, Model,
            "An override's placement, kind or object does not exist, or a rule matches no cluster.",
            "Correct it, or apply what it is for.";
        OverrideFails = "override-fails", Warn, Model,
            "A patch does not fit an object as it is now, gives a field the wrong type, or needs a label that \
             a cluster lacks or loses. Runs are refused until that is mended.",
            "Fix the override, the object or the label.";
        OverrideOverwrites = "override-overwrites", Warn, Model,
            "An `add` replaces a whole mapping or list that has other entries, or two overrides write one path.",
            "Add single keys or items, and write each path once.";
        EnvelopeEntry = "envelope-entry", Deny, Object,
            "An envelope has no entry or more than 50, or one without a kind or a name, twice, of the wrong \
             scope or in another namespace. That fails every cluster.",
            "Fix the entry.";
    }
    "Disruption budgets and evictions" {
        BudgetField = "budget-field", Deny, Object,
            "A budget has both limits, or one that is negative or no percentage.",
            "Give one of `minAvailable` and `maxUnavailable`.";
        BudgetBlocksEvictions = "budget-blocks-evictions", Deny, Model,
            "The budget of a `PickAll` placement has `maxUnavailable` or a percentage, under which KubeFleet \
             carries out no eviction.",
            "Give `minAvailable` as a number.";
        BudgetIdle = "budget-idle", Warn, Model,
            "No ClusterResourcePlacement has the budget's name, so it protects nothing.",
            "Name the budget after its placement.";
        ClusterChangesApproved = "cluster-changes-approved-run", Deny, Model,
            "A cluster's new labels change what an approved run has yet to ship to it, through an override's variable or rule selector.",
            "Change the labels once the run has ended, or delete the run and have a new one approved.";
        EvictionInvalid = "eviction-invalid", Deny, Model,
            "An eviction's placement does not exist, is `PickFixed`, or is not on that cluster. KubeFleet would \
             mark it invalid and do nothing.",
            "Fix the names. To leave a `PickFixed` cluster, edit `clusterNames`.";
    }
    "Runs together, holds and restores" {
        RunLink = "run-link", Deny, Object,
            "A run follows or supersedes itself, or does both to one run, as by following one and superseding `*`.",
            "Name one earlier run in each annotation.";
        RunLinkMissing = "run-link-missing", Warn, Model,
            "`fleetgate.dev/follows` or `fleetgate.dev/supersedes` names no run of this placement, so it has no effect.",
            "Nothing, if that run has been deleted.";
        RunLinkChange = "run-link-change", Deny, Object,
            "`fleetgate.dev/follows` or `fleetgate.dev/supersedes` is added, changed or removed after the run was created.",
            "Create a new run.";
        RunLinkRecord = "run-link-record", Deny, Model [Transient],
            "The uids that fleetgate records for a followed or superseded run are missing or untrue.",
            "Leave them out of the manifest, and check that the mutating webhook runs.";
        RunFollowsNeedsLoop = "run-follows-needs-loop", Deny, Object [NotAudited],
            "A run follows another in guard mode. KubeFleet's controller would let it overtake.",
            "Wait for the other run, supersede it, or use `--loops staged`.";
        RunCannotFollow = "run-cannot-follow", Deny, Model,
            "A run follows one that has another scheduling result, other stages or a newer snapshot.",
            "Wait for that run, or supersede it.";
        RunFollowsHalted = "run-follows-halted", Warn, Model,
            "A run follows one that is stopped or has failed, so it will wait.",
            "Resume, delete or supersede the run ahead.";
        RunSupersedes = "run-supersedes", Warn, Model,
            "A new run supersedes an active one, which is then stopped and held.",
            "Nothing, if that is meant.";
        RunSupersedeForbidden = "run-supersede-forbidden", Deny, Object,
            "The requester may neither update nor patch a run that the new one supersedes.",
            "Ask someone who may to stop that run.";
        RunRejected = "run-rejected", Deny, Model,
            "A run that was rejected at a gate is started or approved, or the rejection is withdrawn.",
            "Create a new run.";
        RunHeld = "run-held", Deny, Object,
            "A run with `fleetgate.dev/hold` is set to `Run`, or is replaced by a manifest without the hold. Mutation keeps its state and its hold, with a warning; if mutation is skipped, the write is refused.",
            "Lift the hold with `fleetgate start`.";
        RunHoldForged = "run-hold-forged", Deny, Object,
            "Someone other than fleetgate writes a hold in the form that fleetgate keeps for its own, which it lifts again by itself.",
            "Word the hold in any other way.";
        RunRestored = "run-restored", Deny, Object,
            "A run is created by a restore, with no record of how it ended. Mutation holds it in `Stop`, with a warning; if mutation is skipped, the write is refused.",
            "Leave it held. `fleetgate start` releases it again.";
    }
    "Approval requests" {
        ApprovalIdentity = "approval-identity", Deny, Object,
            "A request's name, labels and spec disagree, or its spec changes.",
            "Let the run create its requests.";
        ApprovalEarly = "approval-early", Deny, Model,
            "A request is created or approved before its stage asks for it, or was left by an earlier run of the same name.",
            "Wait until the run reaches the gate. Delete a leftover request.";
        ApprovalGeneration = "approval-generation", Deny, Object,
            "`Approved` has a missing or wrong `observedGeneration`, so KubeFleet would silently ignore it. A missing one is normally filled in.",
            "Set it to the request's generation.";
        ApprovalWithdrawn = "approval-withdrawn", Deny, Object,
            "An approval that the run has accepted is withdrawn.",
            "Stop the run.";
        ApprovalAcceptance = "approval-acceptance", Deny, Object,
            "`ApprovalAccepted` is added without a valid approval beside it.",
            "Set `Approved`; the run controller accepts it.";
    }
    "Bindings" {
        BindingIdentity = "binding-identity", Deny, Object,
            "A binding's placement, cluster or scheduling decision is missing, inconsistent or changed.",
            "Change the placement's policy; the scheduler writes bindings.";
        BindingState = "binding-state", Deny, Object,
            "A binding has an unknown state, or makes a move that KubeFleet's controllers never make.",
            "Change the placement, or use a run or an eviction.";
        BindingSnapshot = "binding-snapshot", Deny, Object,
            "A binding's snapshot or overrides are malformed, or do not suit its state.",
            "Release snapshots with a run or a rolling update.";
        BindingMixedWrite = "binding-mixed-write", Deny, Object,
            "One write changes both the scheduler's fields and the rollout's.",
            "Leave bindings to the controllers.";
        BindingRestored = "binding-restored", Warn, Object,
            "Under `--restoring`, a binding is created that is already bound, which no run has let through.",
            "Nothing during a restore. End it by taking the flag away.";
        BindingDuplicate = "binding-duplicate", Deny, Model,
            "The placement already has a binding on that cluster.",
            "Leave bindings to the scheduler.";
        BindingApplyStrategy = "binding-apply-strategy", Deny, Model,
            "A binding's apply strategy is removed, or set to something other than its placement's or its run's.",
            "Change the apply strategy on the placement.";
        BindingStageJump = "binding-stage-jump", Deny, Model,
            "A binding of an `External` placement is moved to content that no active run has brought to its stage.",
            "Release with a run.";
    }
    "Rollout policies" {
        RolloutPolicyField = "rollout-policy-field", Deny, Object,
            "A RolloutPolicy has a malformed pattern, approver, time zone, window, deadline or budget, or over 100 entries in a list.",
            "Fix the field.";
        RolloutPolicyUnreadable = "rollout-policy-unreadable", Deny, Model [PolicyWait],
            "A run is started, an approval given or a placement left to KubeFleet to roll out, under a stored policy that this fleetgate cannot understand.",
            "Repair or delete the policy. If it was written for a newer fleetgate, finish the upgrade.";
        RolloutPolicyUnmeetable = "rollout-policy-unmeetable", Warn, Object,
            "An entry of `approvals` asks for more people than it names.",
            "Lower its `count`, or name more users or a group.";
        RolloutPolicyIdle =  "rollout-policy-idle", Warn, Object,
            "A RolloutPolicy asks nothing, protects no cluster, or has a window that is over or a budget that nothing counts against.",
            "Correct or remove it.";
        RolloutPolicyNeedsLoop = "rollout-policy-needs-loop", Warn, Object [NotAudited],
            "A RolloutPolicy has `health` or `rollback`, rolls back on a failed check or tolerates fleet changes, and KubeFleet's controller drives the runs.",
            "Start fleetgate with `--loops staged`.";
        RolloutPolicyCannotHold = "rollout-policy-cannot-hold", Warn, Model,
            "A placement rolls out past a policy's freeze or required approval, or an active run lacks that approval.",
            "Make the placement `External`, and release it with runs that have the gate.";
        DeleteUnderPolicy = "placement-delete-under-policy", Warn, Model,
            "A confirmed deletion of a placement comes during a freeze, or while it is on protected clusters.",
            "Nothing, if that is meant.";
        DeleteProtected = "placement-delete-protected", Deny, Model,
            "Under `protectDeletion`, a placement that is on some cluster is deleted with no confirmation, be it with its namespace or its owner.",
            "If it is meant, annotate the placement with `fleetgate.dev/confirm-deletion` and a reason first.";
        EvictionUnderPolicy = "eviction-under-policy", Deny, Model,
            "An eviction, or the deletion of a binding, empties a cluster that is protected or frozen.",
            "If it is meant, give it `fleetgate.dev/confirm-removal` with a reason. For a drain, give that to the member cluster.";
        ApplyStrategyUnderPolicy = "apply-strategy-under-policy", Deny, Model,
            "A rolling placement on protected or frozen clusters gets another apply strategy than `ReportDiff`, which reaches them all at once.",
            "Wait for the end of the freeze, or make the placement `External` and release the change with a run.";
        RequiredGate = "required-gate", Deny, Model,
            "A run, an edit of its strategy or a rolling placement would reach protected clusters with no approval before them. For a check, that approval must follow a stage with other clusters.",
            "Release with a strategy that has an `Approval` before those clusters.";
        Approver = "approver", Deny, Model,
            "A policy does not let this user approve or reject at this gate, wants other people's votes too, or cannot \
             tell who started the run.",
            "Vote with `fleetgate approve`, or ask someone whom the policy names, and who neither created nor started \
             the run.";
        Freeze = "freeze", Deny, Model [PolicyWait, NotAudited],
            "A run is started or an approval given inside a freeze window.",
            "Wait for the end, or have a member of `exemptGroups` exempt the run.";
        FreezeExemption = "freeze-exemption", Deny, Model,
            "A run is exempted from a freeze with no reason, or by someone outside `exemptGroups`, or the record of that is untrue.",
            "Ask a member of those groups to give the reason.";
        Check = "check", Deny, Model [PolicyWait],
            "A request is approved, or an approved run resumed, without a recent pass of the checks at that gate.",
            "Wait for the pass, or have a member of the check's `exemptGroups` exempt the run.";
        CheckExemption = "check-exemption", Deny, Model,
            "A run is exempted from checks with no reason, or by someone outside their `exemptGroups`, or the record of that is untrue.",
            "Ask a member of those groups to give the reason.";
        CheckVerdictForged = "check-verdict-forged", Deny, Object,
            "Someone other than fleetgate writes the verdict of checks on an approval request.",
            "Leave its conditions as they are stored.";
        CheckQuery = "check-query", Warn, Object,
            "A check's query is not PromQL, has another tool's variable, or gives only series without labels.",
            "Fix the query. A source with a dialect of its own may take it all the same.";
        EndpointMissing = "endpoint-missing", Warn, Object,
            "A RolloutPolicy names a source or a sink that the operator's endpoints file lacks. Such a check waits, and such notices are not sent.",
            "Fix the name, or ask the operator to add it.";
    }
    "Changes around a run" {
        ClusterChangeAbortsRun = "cluster-change-aborts-run", Warn, Model,
            "A member cluster joins, leaves or is relabelled in a way that aborts an active run.",
            "Wait for the run, or create a new one afterwards.";
        EvictionAbortsRun = "eviction-aborts-run", Deny, Model [WarnsInDriveMode],
            "An eviction, or deleting a binding by hand, takes a cluster out from under an active run. KubeFleet's controller then aborts the run, or lets it succeed with that cluster empty.",
            "Wait for the run, or stop it. An eviction with `fleetgate.dev/confirm-removal`, and the deletion of a binding, get only a warning.";
    }
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.entry().id
    }

    /// The rule whose id ends a finding's text, as it is in a refusal.
    pub fn named_in(finding: &str) -> Option<Self> {
        finding.strip_suffix(']')?.rsplit_once('[')?.1.parse().ok()
    }

    pub fn is(self, wanted: Trait) -> bool {
        self.entry().traits.contains(&wanted)
    }

    /// The level when fleetgate's own loop drives runs, which survives some things that KubeFleet's does not.
    pub fn level_with_staged_loop(self) -> Level {
        if self.is(Trait::OffInDriveMode) {
            Level::Off
        } else if self.is(Trait::WarnsInDriveMode) || self.is(Trait::NotThereYet) {
            Level::Warn
        } else {
            self.entry().level
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id).ok_or_else(|| {
            let hint = did_you_mean(id, Self::ALL.iter().map(|rule| rule.id()));
            format!("there is no rule {}{hint}; `fleetgate explain` lists them all", quoted(id))
        })
    }
}
