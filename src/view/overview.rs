//! What a list of all rollouts says, in the terminal and on the page.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;

use super::model::{Phase, Rollout, TaskState, TaskView, Trouble};
use super::state::Concern;
use super::words::age;
use crate::text::{both_ends, listed};

/// A member that fails in several rollouts that are over. The fault is then likelier its own than theirs.
pub struct BrokenMember<'a> {
    pub cluster: &'a str,
    pub rollouts: usize,
    /// In the first of them.
    pub cause: &'a str,
}

impl fmt::Display for BrokenMember<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cluster, rollouts, cause } = self;
        write!(
            f,
            "{cluster} fails in {rollouts} rollouts that had finished, as with {}",
            both_ends(cause, 200)
        )
    }
}

/// The worst few.
pub fn broken_members(views: &[Rollout]) -> Vec<BrokenMember<'_>> {
    let mut members = BTreeMap::new();
    for view in views.iter().filter(|view| view.concern() == Some(Concern::FailingSince)) {
        for Trouble { cluster, cause } in &view.failing {
            members.entry(cluster).or_insert(BrokenMember { cluster, rollouts: 0, cause }).rollouts += 1;
        }
    }
    let mut members: Vec<_> = members.into_values().filter(|member| member.rollouts > 1).collect();
    members.sort_by_key(|member| std::cmp::Reverse(member.rollouts));
    members.truncate(3);
    members
}

impl Rollout {
    /// Unless all that is wrong with it is among these.
    pub fn needs_person(&self, broken: &[BrokenMember]) -> bool {
        let is_told = |trouble: &Trouble| broken.iter().any(|member| member.cluster == trouble.cluster);
        self.concern()
            .is_some_and(|concern| concern != Concern::FailingSince || !self.failing.iter().all(is_told))
    }

    /// What its row says beside the message, the most telling first.
    pub fn remarks(&self, now: Timestamp) -> Vec<String> {
        let named = |what: &str, clusters: Vec<&String>| {
            (!clusters.is_empty()).then(|| format!("{} {what}: {}", clusters.len(), listed(clusters)))
        };
        let failing = named("failing", self.failing.iter().map(|it| &it.cluster).collect());
        // A hold for a failed check already has the evidence.
        let evidence =
            self.blocking_checks().filter(|_| self.own_hold().is_none()).and_then(|it| it.evidence.first());
        let rollback = self.run.as_ref().and_then(|run| {
            let what = if run.is_automatic_rollback { "an automatic rollback" } else { "a rollback" };
            let why = run.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            Some(format!("{what} to the release of {}{why}", run.restores.as_ref()?))
        });
        let remarks = [
            self.outdated().map(|cause| format!("has to abort: {cause}")),
            self.own_hold().map(|hold| format!("hold: {hold}")),
            evidence.map(|line| format!("check {line}")),
            failing
                .zip(self.failing.first())
                .map(|(names, first)| format!("{names} ({})", both_ends(&first.cause, 120))),
            self.not_starting().map(|it| format!("not starting: {}", it.message)),
            named("behind", self.behind.iter().map(|it| &it.cluster).collect()),
            named("no longer selected", self.deselected.iter().collect()),
            named("without heartbeat", self.silent.iter().map(|it| &it.cluster).collect()),
            self.freeze.as_ref().map(|freeze| format!("freeze {}", freeze.window)),
            rollback,
            self.end_of_wait().map(|until| format!("{} left to wait", age(now, until))),
        ];
        remarks.into_iter().flatten().collect()
    }

    fn end_of_wait(&self) -> Option<Timestamp> {
        let stages = self.run.iter().filter(|_| self.phase == Phase::Waiting).flat_map(|run| &run.stages);
        stages.flat_map(|stage| stage.before.iter().chain(&stage.after)).find_map(|task| match task {
            TaskView::TimedWait { state: TaskState::Waiting, until, .. } => *until,
            _ => None,
        })
    }
}
