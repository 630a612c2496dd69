//! A strategy's stages: whether a run can follow them, and which clusters fall into each.

use std::collections::{BTreeMap, BTreeSet};

use super::obstacle::{Cause, Obstacle};
use super::progress::RunStage;
use crate::api::{MemberCluster, Side, Stage, StrategySpec, Task, TaskType};
use crate::model::Named;
use crate::text::{counted, listed, listed_names, quoted};

/// A fault in one stage that no run survives.
pub struct StageFault {
    pub part: StagePart,
    /// Relative to the stage.
    pub field: String,
    pub message: String,
}

#[derive(Clone, Copy)]
pub enum StagePart {
    Selector,
    Tasks,
    Wait,
}

pub fn faults(stage: &Stage) -> Vec<StageFault> {
    let mut faults = Vec::new();
    let mut add = |part, field: String, message: &str| {
        let message = format!("in stage {}, {message}", quoted(&stage.name));
        faults.push(StageFault { part, field, message });
    };
    for fault in stage.label_selector.iter().flat_map(|selector| selector.faults()) {
        add(StagePart::Selector, "labelSelector".into(), &fault);
    }
    for side in Side::BOTH {
        let tasks = stage.tasks(side);
        let end = side.word();
        for (at, task) in tasks.iter().enumerate() {
            let field = format!("{end}StageTasks[{at}]");
            let task_type = task.task_type;
            if tasks[..at].iter().any(|earlier| earlier.task_type == task_type) {
                let message = format!("there is a second {task_type:?} task {end} the stage. Keep one");
                add(StagePart::Tasks, field, &message);
            } else if task_type == TaskType::TimedWait && side == Side::Before {
                let message =
                    "only an Approval can come before a stage. Put the wait after the previous stage";
                add(StagePart::Tasks, format!("{field}.type"), message);
            } else if task_type == TaskType::TimedWait
                && let Some(fault) = wait_fault(task)
            {
                add(StagePart::Wait, format!("{field}.waitTime"), &fault);
            }
        }
    }
    faults
}

fn wait_fault(task: &Task) -> Option<String> {
    let Some(wait) = &task.wait_time else {
        return Some("the TimedWait has no waitTime. Give one, such as 30m".into());
    };
    let text = quoted(&wait.0);
    match wait.parse() {
        Err(error) => Some(format!("{text} {error}")),
        // The hub agent writes a shorter wait back in milliseconds, which its own CRD refuses.
        Ok(wait) if wait.as_secs() == 0 => {
            Some(format!("no run can start with a wait of {text}. Wait at least 1s, or remove the task"))
        }
        Ok(_) => None,
    }
}

/// Why no run should follow this strategy, on any fleet.
pub fn strategy_faults(strategy: &StrategySpec) -> Vec<String> {
    let mut messages: Vec<String> =
        strategy.stages.iter().flat_map(faults).map(|fault| fault.message).collect();
    let mut gates = BTreeSet::new();
    for stage in &strategy.stages {
        for side in Side::BOTH.into_iter().filter(|&side| stage.has_approval(side)) {
            if !gates.insert((&stage.name, side.word())) {
                let name = quoted(&stage.name);
                let message =
                    format!("two stages are named {name}, so one approval would open both. Rename one");
                messages.push(message);
            }
        }
    }
    messages
}

/// The clusters of each stage, in the order that they are updated.
pub fn assign<'a>(
    strategy: &StrategySpec,
    selected: &BTreeSet<&'a str>,
    members: &Named<MemberCluster>,
) -> Result<Vec<Vec<&'a str>>, Vec<Obstacle>> {
    let stages = &strategy.stages;
    let mut ranked: Vec<Vec<(i64, &str)>> = vec![Vec::new(); stages.len()];
    let mut misfits = Misfits::default();
    // Both are in name order, so one pass finds them all.
    let mut members = members.iter();
    let mut next = members.next();
    for &name in selected {
        while next.is_some_and(|member| *member.metadata.name < *name) {
            next = members.next();
        }
        let Some(member) = next.filter(|member| member.metadata.name == name) else {
            misfits.departed.push(name);
            continue;
        };
        let labels = &member.metadata.labels;
        let selects = |stage: &Stage| stage.label_selector.as_ref().is_some_and(|it| it.matches(labels));
        let mut matching = stages.iter().enumerate().filter(|(_, stage)| selects(stage));
        let Some((at, stage)) = matching.next() else {
            misfits.unstaged.push(name);
            continue;
        };
        if let Some((second, _)) = matching.next() {
            misfits.overlaps.entry((at, second)).or_default().push(name);
        }
        let rank = stage.sorting_label_key.as_ref().map_or(Ok(0), |key| match labels.get(key) {
            Some(value) => value.parse().map_err(|_| quoted(value)),
            None => Err("no such label".into()),
        });
        match rank {
            Ok(rank) => ranked[at].push((rank, name)),
            Err(has) => misfits.unsortable.entry(at).or_default().push(format!("{} has {has}", quoted(name))),
        }
    }
    let obstacles = misfits.obstacles(stages);
    if !obstacles.is_empty() {
        return Err(obstacles);
    }
    for clusters in &mut ranked {
        clusters.sort_by_key(|(rank, _)| *rank);
    }
    Ok(ranked.into_iter().map(|clusters| clusters.into_iter().map(|(_, name)| name).collect()).collect())
}

/// Clusters that do not fit the stages. Stages are given by position.
#[derive(Default)]
struct Misfits<'a> {
    departed: Vec<&'a str>,
    unstaged: Vec<&'a str>,
    overlaps: BTreeMap<(usize, usize), Vec<&'a str>>,
    unsortable: BTreeMap<usize, Vec<String>>,
}

impl Misfits<'_> {
    fn obstacles(self, stages: &[Stage]) -> Vec<Obstacle> {
        let some = |names: &[&str]| format!("{} ({})", counted(names.len(), "cluster"), listed_names(names));
        let mut obstacles = Vec::new();
        for ((first, second), names) in &self.overlaps {
            let first = quoted(&stages[*first].name);
            let second = quoted(&stages[*second].name);
            obstacles.push(Cause::StageOverlap.because(format!(
                "stages {first} and {second} both match {}. \
                 A cluster belongs to one stage: narrow a labelSelector",
                some(names)
            )));
        }
        if !self.unstaged.is_empty() {
            obstacles.push(Cause::Unstaged.because(format!(
                "no stage matches {} that the placement selects. Add a stage, or label the clusters for one",
                some(&self.unstaged)
            )));
        }
        if !self.departed.is_empty() {
            obstacles.push(Cause::Unstaged.because(format!(
                "the placement still selects {} with no MemberCluster. Wait for the scheduler to drop them",
                some(&self.departed)
            )));
        }
        for (at, faults) in &self.unsortable {
            let stage = &stages[*at];
            obstacles.push(Cause::SortingLabel.because(format!(
                "stage {} sorts by label {}, which must be a whole number on each of its clusters, but {}. \
                 Fix the labels, or remove sortingLabelKey",
                quoted(&stage.name),
                quoted(stage.sorting_label_key.as_deref().unwrap_or_default()),
                listed(faults)
            )));
        }
        obstacles
    }
}

impl<'a> RunStage<'a> {
    pub fn not_begun(self) -> Vec<&'a str> {
        let records = self.record.clusters.iter().filter(|it| !it.has_started() && !it.is_settled());
        records.map(|it| it.cluster_name.as_str()).collect()
    }
}
