//! Snapshots of what `status` prints. `INSTA_UPDATE=always cargo test --lib status` rewrites them.

use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::subject::StatusOutput;
use super::*;
use crate::api::{Binding, Key, Kind, Run, RunState, keys};
use crate::content::ContentCache;
use crate::model::{PartialModel, PlacementModel, PlacementObjects};
use crate::rules::Settings;
use crate::view::{self, Phase, Rollout, ViewContext};

const THEN: &str = "2026-03-02T09:00:00Z";

fn now() -> Timestamp {
    THEN.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(47)
}

fn object<T: DeserializeOwned>(name: &str, mut body: Value) -> T {
    let labels = json!({keys::PARENT_PLACEMENT: "web"});
    json_patch::merge(
        &mut body,
        &json!({"metadata": {"name": name, "uid": name, "generation": 1, "creationTimestamp": THEN, "labels": labels}}),
    );
    serde_json::from_value(body).unwrap()
}

fn condition(name: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": name, "status": status, "reason": reason, "message": message, "observedGeneration": 1, "lastTransitionTime": THEN})
}

fn holding(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| condition(name, "True", "Done", "")).collect()
}

/// `outcome` is "done", "busy", "starting", or the cause of a failure.
fn binding(cluster: &str, index: u32, outcome: &str) -> Binding {
    let conditions = match outcome {
        "done" => holding(&["RolloutStarted", "Available"]),
        "busy" => holding(&["RolloutStarted"]),
        "starting" => vec![
            holding(&["RolloutStarted"]).remove(0),
            condition("Available", "False", "NotAllWorkAreAvailable", "Work object w is not yet available"),
        ],
        cause => vec![condition("Applied", "False", "NotAllWorkHaveBeenApplied", cause)],
    };
    let decision = json!({"clusterName": cluster, "selected": true, "reason": ""});
    let spec = json!({"state": "Bound", "targetCluster": cluster, "schedulingPolicySnapshotName": "web-0", "clusterDecision": decision,
        "resourceSnapshotName": format!("web-{index}-snapshot"), "applyStrategy": {}});
    object(cluster, json!({"spec": spec, "status": {"conditions": conditions}}))
}

/// Staging is done and has soaked. `outcomes` are those of the production clusters that have started.
fn release(production: usize, outcomes: &[&str], reason: &str) -> PlacementModel {
    let mut model =
        PlacementModel::from(PlacementObjects { key: Key::parse("web"), ..PlacementObjects::default() });
    let mut clusters = |stage: &str, size: usize, outcomes: &[&str]| -> Vec<Value> {
        let cluster = |at: usize| {
            let name = format!("{stage}-{}", at + 1);
            let outcome = outcomes.get(at);
            model.objects_mut().bindings.insert(binding(
                &name,
                if outcome.is_some() { 42 } else { 41 },
                outcome.unwrap_or(&"done"),
            ));
            let marks = &["Started", "Succeeded"]
                [..outcome.map_or(0, |outcome| if *outcome == "done" { 2 } else { 1 })];
            json!({"clusterName": name, "conditions": holding(marks)})
        };
        (0..size).map(cluster).collect()
    };
    let asked =
        &["ApprovalRequestCreated", "ApprovalRequestApproved"][..if outcomes.is_empty() { 1 } else { 2 }];
    let stages = json!([
        {"stageName": "staging", "clusters": clusters("staging", 2, &["done"; 2]), "conditions": holding(&["Succeeded"]),
         "afterStageTaskStatus": [{"type": "TimedWait", "conditions": holding(&["WaitTimeElapsed"])}]},
        {"stageName": "prod", "clusters": clusters("prod", production, outcomes), "afterStageTaskStatus": [{"type": "TimedWait"}],
         "beforeStageTaskStatus": [{"type": "Approval", "approvalRequestName": "web-v42-before-prod", "conditions": holding(asked)}]},
    ]);
    let wait = |time| json!([{"type": "TimedWait", "waitTime": time}]);
    let frozen = json!([{"name": "staging", "afterStageTasks": wait("30m")}, {"name": "prod", "beforeStageTasks": [{"type": "Approval"}], "afterStageTasks": wait("2h")}]);
    let status = json!({"resourceSnapshotIndexUsed": "42", "appliedStrategy": {}, "stagesStatus": stages, "stagedUpdateStrategySnapshot": {"stages": frozen},
        "deletionStageStatus": {"stageName": "delete", "clusters": [{"clusterName": "old-1"}]},
        "conditions": [condition("Initialized", "True", "Done", ""), condition("Progressing", "False", reason, "")]});
    let spec = json!({"placementName": "web", "stagedRolloutStrategyName": "two-stages", "state": "Run"});
    model.objects_mut().runs.insert(object::<Run>("web-v42", json!({"metadata": {"annotations": {keys::STARTED_BY: "release-bot"}}, "spec": spec, "status": status})));
    let approved = if outcomes.is_empty() {
        Vec::new()
    } else {
        vec![
            condition("Approved", "True", "Done", ""),
            condition("fleetgate.dev/ApprovedBy", "True", "Done", "on-call"),
        ]
    };
    let request = json!({"spec": {"parentStageRollout": "web-v42", "targetStage": "prod"}, "status": {"conditions": approved}});
    model.objects_mut().approvals = [object("web-v42-before-prod", request)].into_iter().collect();
    model
}

fn edited(mut model: PlacementModel, edit: impl FnOnce(&mut Run)) -> PlacementModel {
    let mut run = model.full_run("web-v42").unwrap().clone();
    edit(&mut run);
    model.objects_mut().runs.insert(run);
    model
}

fn rolled() -> PlacementModel {
    let mut bindings: Vec<_> = (1..=8)
        .map(|n| {
            binding(&format!("edge-{n}"), if n <= 5 { 7 } else { 6 }, ["done", "busy"][usize::from(n == 5)])
        })
        .collect();
    bindings[7].spec.apply_strategy = None;
    let labels = json!({keys::RESOURCE_INDEX: "7", keys::IS_LATEST_SNAPSHOT: "true"});
    PlacementModel::from(PlacementObjects {
        key: Key::parse("team-a/web"),
        placements: [object(
            "web",
            json!({"metadata": {"namespace": "team-a"}, "spec": {"resourceSelectors": []}}),
        )]
        .into_iter()
        .collect(),
        resource_snapshots: [object(
            "web-7-snapshot",
            json!({"metadata": {"labels": labels, "annotations": {keys::RESOURCE_HASH: "h"}}}),
        )]
        .into_iter()
        .collect(),
        bindings: bindings.into_iter().collect(),
        clusters: (1..=8).map(|n| object(&format!("edge-{n}"), json!({"spec": {}}))).collect(),
        ..PlacementObjects::default()
    })
}

fn views(model: &PlacementModel) -> Vec<Rollout> {
    views_at(model, now())
}

/// These fleets have no schedule, so no suggestion is judged.
fn views_at(model: &PlacementModel, now: Timestamp) -> Vec<Rollout> {
    let mut model = model.clone();
    if model.placement().is_none() {
        let spec = json!({"spec": {"resourceSelectors": [], "strategy": {"type": "External"}}});
        model.objects_mut().placements.insert(object::<crate::api::Placement>("web", spec));
    }
    let read = Kind::ALL.into_iter().filter(|kind| *kind != Kind::PolicySnapshot).collect();
    let view_context = ViewContext { now, settings: &Settings::default(), content: &ContentCache::default() };
    view::rollouts(&PartialModel::new(model, read), view_context)
}

fn shown(model: &PlacementModel, format: Format, screen: Screen) -> String {
    StatusOutput::One(Box::new(views(model).pop().unwrap())).render(format, now(), screen).unwrap()
}

fn plain(model: &PlacementModel) -> String {
    shown(model, Format::Text, Screen::PLAIN)
}

#[test]
fn at_a_gate() {
    assert_snapshot!(plain(&release(7, &[], "UpdateRunWaiting")));
}

#[test]
fn soaking() {
    assert_snapshot!(plain(&release(3, &["done"; 3], "UpdateRunWaiting")));
}

#[test]
fn stuck_at_a_thousand_clusters() {
    let causes: Vec<String> = (0..8).map(|n| format!("quota {n} is exceeded")).collect();
    let outcomes = [
        vec!["done"; 600],
        vec!["Deployment web/api: image not found"; 40],
        causes.iter().map(String::as_str).collect(),
        vec!["busy"; 52],
    ];
    assert_snapshot!(plain(&release(998, &outcomes.concat(), "UpdateRunStuck")));
}

#[test]
fn stopped_and_held() {
    let model = edited(release(4, &["done"], "UpdateRunStopped"), |run| {
        run.spec.state = RunState::Stop;
        run.metadata.annotations.insert(keys::HOLD.into(), "stopped by on-call: error rate".into());
    });
    assert_snapshot!(plain(&model));
}

#[test]
fn a_rolling_placement() {
    assert_snapshot!(plain(&rolled()));
}

#[test]
fn every_rollout() {
    let models =
        [release(7, &[], "UpdateRunWaiting"), release(4, &["done", "no quota"], "UpdateRunStuck"), rolled()];
    let views = models.iter().flat_map(views);
    assert_snapshot!(table::all(&views.collect::<Vec<_>>(), now(), Screen::PLAIN));
}

#[test]
fn as_json() {
    assert_snapshot!(shown(
        &release(3, &["done", "no quota", "busy"], "UpdateRunProgressing"),
        Format::Json,
        Screen::PLAIN
    ));
}

#[test]
fn text_from_objects_cannot_steer_the_terminal() {
    let hostile = "x\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\r\nx";
    let model = edited(release(2, &[hostile], "UpdateRunStuck"), |run| {
        run.metadata
            .annotations
            .extend([keys::HOLD, keys::STARTED_BY, keys::FOLLOWS].map(|key| (key.into(), hostile.into())));
        run.spec.strategy_name = hostile.into();
        run.status.frozen_strategy.as_mut().unwrap().stages[1].name = hostile.into();
        let stage = &mut run.status.stages[1];
        stage.stage_name = hostile.into();
        stage.before_tasks[0].approval_request_name = format!("web-v42-before-{hostile}");
    });
    let table = table::all(&views(&model), now(), Screen::PLAIN);
    for output in [plain(&model), shown(&model, Format::Json, Screen::PLAIN), table] {
        assert!(output.contains("]0;title"), "{output}");
        assert!(!output.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']), "{output:?}");
    }
    let coloured = shown(&model, Format::Text, Screen { has_colour: true, ..Screen::PLAIN });
    assert!(coloured.contains("\u{1b}[31m") && !coloured.contains("\u{1b}]"), "{coloured:?}");
}

#[test]
fn a_summary_is_not_shown_as_a_run_without_clusters() {
    let mut model = edited(release(3, &["done"; 3], "UpdateRunSucceeded"), |run| {
        let end =
            condition("Succeeded", "True", "UpdateRunSucceeded", "resource snapshot 42 is on 5 clusters");
        run.status.conditions.set(serde_json::from_value(end).unwrap());
    });
    assert_eq!(views(&model).pop().unwrap().clusters.total, 5);
    let mut run = model.runs.get("web-v42").unwrap().clone();
    run.summarize_if_succeeded();
    model.objects_mut().runs.insert(run);
    assert!(views(&model).is_empty());
}

#[test]
fn a_rolling_update_that_waits_for_a_silent_cluster_is_stuck_only_after_a_while() {
    let mut model = rolled();
    model.objects_mut().bindings.insert(binding("edge-4", 7, "busy"));
    let phase_at = |time| views_at(&model, time)[0].phase;
    assert_eq!(phase_at(THEN.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(4)), Phase::Running);
    assert_eq!(phase_at(now()), Phase::Stuck);
}

#[test]
fn a_workload_that_is_starting_is_in_flight_and_no_reason_to_go_back() {
    let model = release(2, &["starting"], "UpdateRunProgressing");
    let soon = THEN.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(4);
    let view = views_at(&model, soon).pop().unwrap();
    let shown = super::text::one(&view, soon, Screen::PLAIN);
    assert_eq!((view.clusters.failing, view.in_flight, view.next.len()), (0, vec!["prod-1".into()], 1));
    assert!(shown.contains("In flight  prod-1 (4m): Work object w is not yet available"), "{shown}");

    let failing = view::holdings(&model, now()).into_iter().flat_map(|it| it.clusters);
    let failing: Vec<_> =
        failing.filter(|it| matches!(it.state, view::ClusterState::Failing(_))).map(|it| it.name).collect();
    assert_eq!(failing, ["prod-1"]);
    assert_eq!(views(&model)[0].failing[0].cluster, "prod-1");
}

#[test]
fn every_failed_object_of_a_cluster_is_shown() {
    let mut model = release(1, &["no quota"], "UpdateRunStuck");
    let mut failed = binding("prod-1", 42, "no quota");
    let objects =
        ["a", "b", "c"].map(|name| json!({"kind": "Job", "name": name, "condition": {"message": "refused"}}));
    failed.status.failed_placements = serde_json::from_value(json!(objects)).unwrap();
    model.objects_mut().bindings.insert(failed);
    let view = views(&model).pop().unwrap();
    assert_eq!(view.failing[0].cause, "Job a: refused; Job b: refused; Job c: refused");
    assert!(view.message.ends_with("waiting for prod-1"), "{}", view.message);
}

#[test]
fn the_bindings_say_which_clusters_are_failing_now() {
    let mut model = edited(release(5, &["done", "no quota"], "UpdateRunProgressing"), |run| {
        let missed = condition("Succeeded", "False", "ClusterUpdatingFailed", "unfinished after 1m");
        run.status.stages[1].clusters[0].conditions.set(serde_json::from_value(missed).unwrap());
    });
    let cause = format!("{} because the disk is full", "failed to apply: ".repeat(60));
    // The run has bound the first and not yet recorded that, and has not reached the second.
    model.objects_mut().bindings.insert(binding("prod-3", 42, &cause));
    model.objects_mut().bindings.insert(binding("prod-4", 41, "no quota"));
    model.objects_mut().bindings.insert(binding("staging-1", 42, "starting"));
    let view = views(&model).pop().unwrap();
    assert_eq!(
        view.failing.iter().map(|it| &it.cluster).collect::<Vec<_>>(),
        ["staging-1", "prod-2", "prod-3", "prod-4"]
    );
    assert_eq!((view.clusters.done, &view.failing[2].cause), (2, &cause));
    assert!(plain(&model).split_whitespace().collect::<String>().contains("becausethediskisfull"));
}

#[test]
fn a_stopped_run_leaves_the_table_once_a_later_one_has_gone_past_it() {
    let mut model = edited(release(2, &["done"], "UpdateRunStopped"), |run| run.spec.state = RunState::Stop);
    let mut later = model.full_run("web-v42").unwrap().clone();
    later.metadata.name = "web-v43".into();
    later.metadata.creation_timestamp = Some(now());
    model.objects_mut().runs.insert(later.clone());
    assert_eq!(views(&model).len(), 2);
    later.status.stages[0].start_time = Some(now());
    model.objects_mut().runs.insert(later);
    assert_eq!(views(&model).into_iter().map(|view| view.name).collect::<Vec<_>>(), ["web-v43"]);
}
