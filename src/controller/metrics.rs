//! The leader's metrics. The three about runs have KubeFleet's names and labels, so that its dashboards keep
//! working.

use std::collections::HashMap;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::api::{
    ConditionKind, INITIALIZED, Key, PROGRESSING, REQUEST_APPROVED, REQUEST_CREATED, Run, RunStatus,
    SUCCEEDED, Side, StageStatus, StoredRun, TaskType, names,
};
use crate::model::PlacementModel;
use crate::model::run::Attention;
use crate::rollout::rolling::StallReason;
use crate::webhook::registered;

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const APPROVAL_BUCKETS: [f64; 9] = [60.0, 300.0, 900.0, 1800.0, 3600.0, 7200.0, 21600.0, 43200.0, 86400.0];
const STAGE_BUCKETS: [f64; 8] = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0];

pub struct Metrics {
    leader: Gauge,
    steps: Family<[(&'static str, &'static str); 1], Counter>,
    writes: Counter,
    stand_downs: Counter,
    stalled: Family<Labels, Gauge>,
    out_of_sync: Family<Labels, Gauge>,
    attention: Family<Labels, Gauge>,
    refused_changes: Family<Labels, Gauge>,
    notices: Family<Labels, Counter>,
    notice_queue: Family<Labels, Gauge>,
    run_status: Family<Labels, Gauge>,
    approval_latency: Histograms,
    stage_duration: Histograms,
    /// The status series that each run has now, by placement.
    shown: Mutex<HashMap<Key, HashMap<Key, Labels>>>,
}

/// One placement's part of a gauge, until this is dropped.
pub struct Share(Gauge, i64);

impl Share {
    fn of(family: &Family<Labels, Gauge>, label: (&'static str, String), amount: usize) -> Self {
        let share = Self(family.get_or_create(&vec![label]).clone(), amount.try_into().unwrap_or(0));
        share.0.inc_by(share.1);
        share
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.dec_by(self.1);
    }
}

/// A series that is there until this is dropped.
pub struct Series(Family<Labels, Gauge>, Labels);

impl Series {
    fn of(family: &Family<Labels, Gauge>, labels: Labels) -> Self {
        family.get_or_create(&labels).set(1);
        Self(family.clone(), labels)
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.0.remove(&self.1);
    }
}

/// Withdraws the leader's series when dropped.
pub struct Leading<'a>(&'a Metrics);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        let metrics = self.0;
        metrics.leader.set(0);
        metrics.shown.lock().clear();
        metrics.run_status.clear();
        metrics.approval_latency.clear();
        metrics.stage_duration.clear();
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let runs = registry.sub_registry_with_prefix("fleet_workload_update_run");
        let run_status = Family::default();
        runs.register(
            "status_last_timestamp_seconds",
            "When the run came into this status",
            run_status.clone(),
        );
        let mut histograms = |name: &str, help: &str, new: fn() -> Histogram| {
            let family = Family::new_with_constructor(new);
            runs.register(format!("{name}_seconds"), help, family.clone());
            family
        };
        let approvals = || Histogram::new(APPROVAL_BUCKETS);
        let stages = || Histogram::new(STAGE_BUCKETS);
        Self {
            approval_latency: histograms(
                "approval_request_latency",
                "From a request to its approval",
                approvals,
            ),
            stage_duration: histograms("stage_cluster_updating_duration", "Of a stage's clusters", stages),
            run_status,
            leader: registered(registry, "leader", "1 on the replica that leads"),
            steps: registered(registry, "loop_steps", "Steps of the loop, by outcome"),
            writes: registered(registry, "loop_writes", "Writes that the loop sent"),
            stand_downs: registered(registry, "loop_stand_downs", "Runs left to another controller"),
            stalled: registered(registry, "rollouts_stalled", "Rolling updates that cannot move, by reason"),
            out_of_sync: registered(registry, "bindings_out_of_sync", "Bindings on another apply strategy"),
            attention: registered(registry, "run_needs_attention", "1 for a run that is in this state"),
            refused_changes: registered(registry, "change_refused", "1 for a placement that cannot release"),
            notices: registered(registry, "notices", "Notices that have left their queue, by outcome"),
            notice_queue: registered(registry, "notice_queue", "Notices that wait for their sink"),
            shown: Mutex::default(),
        }
    }

    pub(super) fn lead(&self) -> Leading<'_> {
        self.leader.set(1);
        Leading(self)
    }

    pub(super) fn count_step(&self, succeeded: bool) {
        self.steps.get_or_create(&[("outcome", if succeeded { "done" } else { "retried" })]).inc();
    }

    pub(super) fn count_write(&self) {
        self.writes.inc();
    }

    pub(super) fn count_stand_down(&self) {
        self.stand_downs.inc();
    }

    pub(super) fn stalled(&self, reason: StallReason) -> Share {
        Share::of(&self.stalled, ("reason", format!("{reason:?}")), 1)
    }

    pub(super) fn out_of_sync(&self, is_staged: bool, bindings: usize) -> Share {
        let rollout = if is_staged { "staged" } else { "rolling" };
        Share::of(&self.out_of_sync, ("rollout", rollout.into()), bindings)
    }

    pub(super) fn queued_notice(&self, sink: &str) -> Share {
        Share::of(&self.notice_queue, sink_label(sink), 1)
    }

    pub(super) fn count_notice(&self, sink: &str, outcome: &str) {
        self.notices.get_or_create(&vec![sink_label(sink), ("outcome", outcome.into())]).inc();
    }

    /// Brings `shown` into line with the placement's runs. A series that stays has no gap.
    pub(super) fn show_attention(&self, model: &PlacementModel, shown: &mut Vec<Series>) {
        let mut wanted = Vec::new();
        for (run, attention) in model.needing_attention() {
            if let Some(state) = alert_state(attention) {
                wanted.push([identity(&run.metadata.key()), vec![("state", state.into())]].concat());
            }
        }
        shown.retain(|Series(_, labels)| wanted.extract_if(.., |it| it == labels).count() > 0);
        shown.extend(wanted.into_iter().map(|labels| Series::of(&self.attention, labels)));
    }

    pub(super) fn refused_change(&self, placement: &Key) -> Series {
        Series::of(&self.refused_changes, identity(placement))
    }

    /// The placements that have series.
    pub(super) fn placements(&self) -> Vec<Key> {
        self.shown.lock().keys().cloned().collect()
    }

    /// Gives each run of the placement one status series, and removes all series of runs that are gone.
    pub(super) fn show_runs(&self, model: &PlacementModel) {
        let mut shown = self.shown.lock();
        let mut before = shown.remove(&model.key).unwrap_or_default();
        for (key, labels) in
            model.runs.iter().filter_map(|run| Some((run.metadata().key(), status_labels(run)?)))
        {
            let old = before.remove(&key);
            if old.as_ref() != Some(&labels) {
                if let Some(old) = old {
                    self.run_status.remove(&old);
                }
                self.run_status.get_or_create(&labels).set(jiff::Timestamp::now().as_second());
            }
            shown.entry(model.key.clone()).or_default().insert(key, labels);
        }
        for (gone, labels) in before {
            self.run_status.remove(&labels);
            self.stage_duration.remove(&identity(&gone));
            for side in Side::BOTH {
                self.approval_latency.remove(&task_labels(&gone, side));
            }
        }
    }

    /// Times the approvals and the stages that a status write completes.
    pub(super) fn observe_timings(&self, run: &Run, new: &RunStatus) {
        let key = run.metadata.key();
        for (was, is) in run.status.stages.iter().zip(&new.stages) {
            for side in Side::BOTH {
                let time = |stage: &StageStatus, name| {
                    Some(stage.task(side, TaskType::Approval)?.conditions.get(name)?.last_transition_time())
                };
                if let (None, Some(asked), Some(approved)) =
                    (time(was, REQUEST_APPROVED), time(is, REQUEST_CREATED), time(is, REQUEST_APPROVED))
                {
                    let took = approved.duration_since(asked).as_secs_f64();
                    self.approval_latency.get_or_create(&task_labels(&key, side)).observe(took);
                }
            }
            if !was.is_settled()
                && is.is_settled()
                && let Some((started, finished)) = is.start_time.zip(is.last_finish())
            {
                self.stage_duration
                    .get_or_create(&identity(&key))
                    .observe(finished.duration_since(started).as_secs_f64());
            }
        }
    }
}

/// A policy that was stored past admission may name anything.
fn sink_label(sink: &str) -> (&'static str, String) {
    ("sink", if names::is_dns_label(sink) { sink } else { "" }.into())
}

/// Whoever has stopped a run knows of it, so that raises no alert.
fn alert_state(attention: Attention) -> Option<&'static str> {
    match attention {
        Attention::Failed => Some("Failed"),
        Attention::Stuck => Some("Stuck"),
        Attention::Held | Attention::Blocked => Some("Held"),
        Attention::AwaitingApproval => Some("AwaitingApproval"),
        Attention::HeldByPerson => None,
    }
}

fn identity(key: &Key) -> Labels {
    vec![("namespace", key.namespace.clone().unwrap_or_default()), ("name", key.name.clone())]
}

fn task_labels(run: &Key, side: Side) -> Labels {
    [identity(run), vec![("taskType", side.label().into())]].concat()
}

fn status_labels(run: &StoredRun) -> Option<Labels> {
    let conditions = run.conditions();
    let condition =
        [SUCCEEDED, PROGRESSING, INITIALIZED].into_iter().find_map(|name| conditions.get(name))?;
    // KubeFleet's names for whose fault it is.
    let failure = match run.full().and_then(Run::failure) {
        Some(_) => "user_error",
        None if ConditionKind::RUN_STUCK.is_in(conditions) => "internal_error",
        None => "none",
    };
    // Anyone who may write the status chooses the reason, and label values are not escaped on the way out.
    let reason = if names::is_segment(&condition.reason) { &condition.reason } else { "Other" };
    let status = vec![
        ("state", format!("{:?}", run.state()?)),
        ("condition", condition.name.to_string()),
        ("status", format!("{:?}", condition.status)),
        ("reason", reason.to_owned()),
        ("failureType", failure.to_owned()),
    ];
    Some([identity(&run.metadata().key()), status].concat())
}
