//! Where rollbacks go, from the stored runs alone.

use jiff::Timestamp;

use super::{NoWay, Undo};
use crate::api::keys::{PARENT_PLACEMENT, RESTORES};
use crate::api::{Binding, BindingState, ClusterStatus, StageStatus, Stamp, Truth};
use crate::api::{INITIALIZED, Run, RunState, STARTED, SUCCEEDED, StoredRun};
use crate::model::{PlacementModel, PlacementObjects};

/// Each run is its snapshot and how it ended, oldest first; `None` is stopped.
fn runs(history: &[(u64, Option<Truth>)]) -> PlacementModel {
    let runs = (0..).zip(history).map(|(second, &(index, end))| {
        let mut run = Run::default();
        let now = Timestamp::from_second(second).unwrap();
        let stamp = Stamp { generation: 1, now };
        run.metadata.name = format!("r{second}");
        run.metadata.creation_timestamp = Some(now);
        run.spec.resource_snapshot_index = index.to_string();
        run.spec.state = RunState::Stop;
        run.status.stages = vec![StageStatus { start_time: Some(now), ..StageStatus::default() }];
        run.status.conditions.0.extend(end.map(|end| stamp.condition(SUCCEEDED, end, "", "")));
        run.status.conditions.set(stamp.condition(INITIALIZED, Truth::True, "", ""));
        run
    });
    PlacementModel::from(PlacementObjects {
        runs: runs.map(StoredRun::from).collect(),
        ..PlacementObjects::default()
    })
}

fn target(history: &[(u64, Option<Truth>)]) -> Option<u64> {
    Some(runs(history).history().way_back(Undo::Unnamed).ok()?.index)
}

#[test]
fn only_a_run_that_still_has_something_to_undo_is_a_rollback() {
    let good = Some(Truth::True);
    let failed = Some(Truth::False);
    let goes_back = |history: &[_], name| {
        let model = runs(history);
        model.history().shows_going_back(model.full_run(name).unwrap())
    };
    assert!(goes_back(&[(1, good), (2, failed), (1, None)], "r2"));
    assert!(goes_back(&[(1, good), (2, good), (1, failed), (1, None)], "r3"));
    assert!(goes_back(&[(1, good), (2, good), (1, good), (3, None), (1, None)], "r4"));
    assert!(!goes_back(&[(1, good), (2, good), (1, good), (1, None)], "r3"));
    assert!(!goes_back(&[(1, good), (2, good), (3, good), (1, good), (2, None)], "r4"));
    assert!(!goes_back(&[(1, good), (1, None), (2, None)], "r1"));
    assert!(!goes_back(&[(1, failed), (2, good), (1, None)], "r2"));

    // The bad run was resumed after its rollback, and finished.
    let mut model = runs(&[(1, good), (2, None), (1, good), (1, None)]);
    let mut resumed = model.full_run("r1").unwrap().clone();
    let stamp = Stamp { generation: 2, now: Timestamp::from_second(3).unwrap() };
    resumed.status.conditions.set(stamp.condition(SUCCEEDED, Truth::True, "", ""));
    model.objects_mut().runs.insert(resumed);
    assert!(model.history().shows_going_back(model.full_run("r3").unwrap()));

    // A run that was only initialized, as to take a snapshot, has left nothing to undo.
    let mut model = runs(&[(1, good), (2, None), (1, None)]);
    let mut unstarted = model.full_run("r1").unwrap().clone();
    unstarted.status.stages[0].start_time = None;
    model.objects_mut().runs.insert(unstarted);
    assert!(!model.history().shows_going_back(model.full_run("r2").unwrap()));
}

#[test]
fn a_release_that_changed_only_an_override_is_undone_like_any_other() {
    // Each run has succeeded with a snapshot and an override snapshot, and may restore another run.
    let target = |history: &[(u64, &str, Option<&str>)]| {
        let mut model =
            runs(&history.iter().map(|(index, ..)| (*index, Some(Truth::True))).collect::<Vec<_>>());
        for (at, (_, overridden, restores)) in history.iter().enumerate() {
            let mut run = model.full_run(&format!("r{at}")).unwrap().clone();
            let mut cluster = ClusterStatus::default();
            cluster.overrides.cluster.push((*overridden).into());
            run.status.stages[0].clusters.push(cluster);
            run.metadata.annotations.extend(restores.map(|origin| (RESTORES.into(), origin.into())));
            model.objects_mut().runs.insert(run);
        }
        let last = format!("r{}", history.len() - 1);
        Some(model.history().way_back(Undo::Run(&last)).ok()?.to.name().to_owned())
    };
    let history = [(1, "o-0", None), (2, "o-0", None), (2, "o-1", None)];
    assert_eq!(target(&history).unwrap(), "r1");
    assert_eq!(target(&[&history[..], &[(2, "o-1", None)]].concat()).unwrap(), "r1");
    // Under KubeFleet's controller the reverted override has a snapshot of its own.
    for restored in ["o-0", "o-2"] {
        assert_eq!(target(&[&history[..], &[(2, restored, Some("r1"))]].concat()).unwrap(), "r0");
    }
}

#[test]
fn a_rollback_undoes_the_last_attempt_and_never_returns_to_what_was_rolled_back() {
    let good = Some(Truth::True);
    let failed = Some(Truth::False);
    assert_eq!(target(&[(1, good), (2, good), (3, None)]), Some(2));
    assert_eq!(target(&[(1, good), (2, good), (3, failed)]), Some(2));
    assert_eq!(target(&[(1, good), (2, failed), (3, good)]), Some(1));
    assert_eq!(target(&[(1, good), (2, good), (3, good), (2, good)]), Some(1));
    assert_eq!(target(&[(2, good), (3, good), (2, good), (4, None)]), Some(2));
    assert_eq!(target(&[(1, good), (2, good), (1, None)]), Some(1));
    assert_eq!(target(&[(1, good), (2, good), (1, failed), (3, None)]), Some(1));
    assert_eq!(target(&[(1, good)]), None);
    assert_eq!(target(&[(1, failed)]), None);
}

#[test]
fn a_named_run_is_undone_with_all_that_was_built_on_it() {
    let good = Some(Truth::True);
    let model = runs(&[(1, good), (2, None), (3, good), (4, good), (5, None)]);
    let from = |name| Some(model.history().way_back(Undo::Run(name)).ok()?.index);
    assert_eq!(["r0", "r1", "r2", "r3", "r4"].map(from), [None, Some(1), Some(1), Some(3), Some(4)]);

    let undone = runs(&[(1, good), (2, good), (1, good)]);
    let refusal = undone.history().way_back(Undo::Run("r1"));
    assert!(matches!(refusal, Err(NoWay::Misnamed(cause)) if cause.contains("already been rolled back")));
}

#[test]
fn a_run_whose_status_lags_behind_its_bindings_can_be_undone() {
    // r0 has released snapshot 1 to the cluster that it lists. r1 plans another for east, and has no progress.
    let undo = |named: Undo, listed: &str, state: RunState, planned: u64, bound: u64| {
        let mut model = runs(&[(1, Some(Truth::True)), (planned, None)]);
        for (name, cluster) in [("r0", listed), ("r1", "east")] {
            let mut run = model.full_run(name).unwrap().clone();
            run.spec.placement_name = "web".into();
            let mut record = ClusterStatus { cluster_name: cluster.into(), ..ClusterStatus::default() };
            if run.has_succeeded() {
                let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
                record.conditions.set(stamp.condition(STARTED, Truth::True, "", ""));
            } else {
                run.status.stages[0].start_time = None;
                run.spec.state = state;
            }
            run.status.stages[0].stage_name = "canary".into();
            run.status.stages[0].clusters = vec![record];
            model.objects_mut().runs.insert(run);
        }
        let mut binding = Binding::default();
        binding.metadata.labels.insert(PARENT_PLACEMENT.into(), "web".into());
        binding.spec.state = BindingState::Bound;
        binding.spec.target_cluster = "east".into();
        binding.spec.resource_snapshot_name = format!("web-{bound}-snapshot").as_str().into();
        model.objects_mut().bindings.insert(binding);
        match model.history().named(named) {
            Ok(run) => Ok(run.unwrap().name().to_owned()),
            Err(NoWay::Misnamed(cause)) => Err(cause),
            Err(_) => panic!("both runs are stored"),
        }
    };
    for named in [Undo::Run("r1"), Undo::Stage("canary")] {
        assert_eq!(undo(named, "east", RunState::Run, 2, 2).as_deref(), Ok("r1"));
    }
    assert_eq!(undo(Undo::Stage("canary"), "east", RunState::Run, 1, 1).as_deref(), Ok("r0"));

    let nothing = Err("run \"r1\" has changed no cluster, so there is nothing to undo".to_owned());
    assert_eq!(undo(Undo::Run("r1"), "east", RunState::Run, 2, 1), nothing);
    assert_eq!(undo(Undo::Run("r1"), "east", RunState::Initialize, 2, 2), nothing);
    // r0 accounts for the binding, also if east has joined later and caught up.
    for listed in ["east", "west"] {
        assert_eq!(undo(Undo::Run("r1"), listed, RunState::Stop, 1, 1), nothing);
    }
}

#[test]
fn nothing_is_guessed_beside_a_healthy_run_or_one_that_has_changed_nothing() {
    let offered = |change: fn(&mut Run)| {
        let mut model = runs(&[(1, Some(Truth::True)), (2, Some(Truth::True)), (3, None)]);
        let mut last = model.full_run("r2").unwrap().clone();
        change(&mut last);
        model.objects_mut().runs.insert(last);
        let Err(NoWay::Ambiguous(_, runs)) = model.history().way_back(Undo::Unnamed) else {
            panic!("it guessed")
        };
        runs.iter().map(|run| run.name().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(offered(|run| run.spec.state = RunState::Run), ["r2", "r1"]);
    assert_eq!(offered(|run| run.status.stages[0].start_time = None), ["r1"]);
}
