//! Staged update strategies.

use std::collections::HashSet;

use super::{Change, Context, Findings, Rule, policy};
use crate::api::names::{self, LABEL_LENGTH, QUALIFIED_SYNTAX};
use crate::api::{IntOrPercent, Side, Stage, Strategy, TaskType};
use crate::model::plan::stages::{self, StagePart};
use crate::text::quoted;

const MAX_STAGES: usize = 31;

pub fn check(change: &Change<Strategy>, context: Context, out: &mut Findings) {
    policy::check_strategy(change, context, out);
    if let Some(new) = change.written() {
        out.add_changed(change.old(), new, check_stages);
    }
}

fn check_stages(strategy: &Strategy, out: &mut Findings) {
    let stages = &strategy.spec.stages;
    if !(1..=MAX_STAGES).contains(&stages.len()) {
        let message = format!("there are {} stages. List 1 to {MAX_STAGES}", stages.len());
        return out.add(Rule::StageCount, "spec.stages", message);
    }
    let mut seen = HashSet::new();
    for (at, stage) in stages.iter().enumerate() {
        let field = format!("spec.stages[{at}]");
        let name = quoted(&stage.name);
        if !names::is_dns_label(&stage.name) || stage.name.contains('-') {
            let message =
                format!("{name} is no stage name. Use 1 to {LABEL_LENGTH} lower-case letters and digits");
            out.add(Rule::StageName, format!("{field}.name"), message);
        } else if !seen.insert(&stage.name) {
            let message =
                format!("two stages are named {name}, so they would share their approvals. Rename one");
            out.add(Rule::StageName, format!("{field}.name"), message);
        }
        check_stage(stage, &field, out);
    }
}

fn check_stage(stage: &Stage, field: &str, out: &mut Findings) {
    for fault in stages::faults(stage) {
        let rule = match fault.part {
            StagePart::Selector => Rule::LabelSelector,
            StagePart::Tasks => Rule::StageTasks,
            StagePart::Wait => Rule::StageWait,
        };
        out.add(rule, format!("{field}.{}", fault.field), fault.message);
    }
    let mut add = |rule, part: &str, message: &str| {
        out.add(rule, format!("{field}.{part}"), format!("in stage {}, {message}", quoted(&stage.name)));
    };
    if stage.label_selector.is_none() {
        let message = "an absent selector matches no cluster. To match all, write labelSelector: {}";
        add(Rule::StageNoSelector, "labelSelector", message);
    }
    if let Some(key) = stage.sorting_label_key.as_ref().filter(|key| !names::is_qualified_name(key)) {
        let key = quoted(key);
        let message =
            format!("no cluster can have the label {key}. Use {QUALIFIED_SYNTAX}, or remove the field");
        add(Rule::StageSortingKey, "sortingLabelKey", &message);
    }
    let concurrency = &stage.max_concurrency;
    let usable = match concurrency {
        IntOrPercent::Int(count) => (1..=i64::from(i32::MAX)).contains(count),
        IntOrPercent::Text(text) => concurrency.percent().is_some() && !text.starts_with('0'),
    };
    if !usable {
        let message =
            format!("{concurrency} is no concurrency. Use a number from 1, without quotes, or 1% to 100%");
        add(Rule::StageConcurrency, "maxConcurrency", &message);
    }
    for side in Side::BOTH {
        for (at, task) in stage.tasks(side).iter().enumerate() {
            if task.task_type == TaskType::Approval && task.wait_time.is_some() {
                let message =
                    "an Approval takes no waitTime. Remove it, or add a TimedWait task after the stage";
                add(Rule::StageTasks, &format!("{}StageTasks[{at}].waitTime", side.word()), message);
            }
        }
    }
}
