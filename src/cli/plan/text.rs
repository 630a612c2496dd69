//! A plan as text.

use crate::api::{Task, TaskType};
use crate::check::preview::{Cluster, Content, Preview, Stage};
use crate::cli::terminal::{Screen, Tone};
use crate::text::counted;

pub fn of_plan(plan: &Preview, screen: Screen) -> String {
    let target = plan.snapshot.as_deref().unwrap_or("new");
    let clusters: usize = plan.stages.iter().flat_map(|stage| &stage.waves).map(Vec::len).sum();
    let content = match &plan.snapshot {
        Some(index) => format!("snapshot {index}"),
        None => "a new snapshot of what is on the hub".into(),
    };
    let clusters = counted(clusters, "cluster");
    let heading =
        format!("Placement {}, strategy {}: {content} to {clusters}", plan.placement, plan.strategy);
    let mut out = screen.paint(Tone::Strong, &heading) + "\n";
    if let Some(changes) = &plan.changes {
        out += &(screen.paint(Tone::Plain, &format!("Changes: {changes}")) + "\n");
    }
    for policy in &plan.policies {
        let colon = if policy.terms.is_empty() { "" } else { ": " };
        let line = format!("Policy {}{colon}{}", policy.name, policy.terms.join("; "));
        out += &(screen.paint(Tone::Plain, &line) + "\n");
    }
    out.push('\n');
    for (number, stage) in (1..).zip(&plan.stages) {
        let size = stage.waves.iter().map(Vec::len).sum();
        let pace =
            if size > 1 { format!(", {} at a time", stage.max_concurrency.min(size)) } else { String::new() };
        let budget = stage.failure_budget.map(|budget| format!(", {budget} may fail")).unwrap_or_default();
        let name = screen.paint(Tone::Strong, &format!("{number}. {}", stage.name));
        let table = screen.table("   ", &rows(stage, target));
        out += &format!("{name}: {}{pace}{budget}\n{table}\n", counted(size, "cluster"));
    }
    if !plan.emptied.is_empty() {
        let rows: Vec<_> =
            plan.emptied.iter().map(|cluster| movement(cluster, Tone::Bad, "emptied").to_vec()).collect();
        let heading = screen.paint(Tone::Strong, "Last, the clusters that are no longer selected");
        out += &format!("{heading}\n{}\n", screen.table("   ", &rows));
    }
    out
}

fn rows(stage: &Stage, target: &str) -> Vec<Vec<(Tone, String)>> {
    let gate = |side: &str, task: &Task, approvers: &[String]| {
        let what = match (task.task_type, &task.wait_time) {
            (TaskType::TimedWait, Some(wait)) => format!("wait {}", wait.0),
            _ => "approval".into(),
        };
        let mut row = vec![(Tone::Faint, side.to_owned()), (Tone::Attention, what)];
        if task.task_type == TaskType::Approval && !approvers.is_empty() {
            row.push((Tone::Plain, format!("by {}", approvers.join("; and "))));
        }
        row
    };
    let mut rows: Vec<_> =
        stage.before.iter().map(|task| gate("before", task, &stage.approvers_before)).collect();
    for (number, wave) in (1..).zip(&stage.waves) {
        for (at, cluster) in wave.iter().enumerate() {
            let label = if at == 0 { format!("wave {number}") } else { String::new() };
            rows.push([&[(Tone::Faint, label)][..], &movement(cluster, Tone::Plain, target)].concat());
        }
    }
    rows.extend(stage.after.iter().map(|task| gate("after", task, &stage.approvers_after)));
    rows
}

fn movement(cluster: &Cluster, tone: Tone, target: &str) -> [(Tone, String); 2] {
    let from = match cluster.from {
        Content::Unknown => "unknown".into(),
        Content::Nothing => "nothing".into(),
        Content::Snapshot(index) => index.to_string(),
    };
    [(Tone::Plain, cluster.name.clone()), (tone, format!("{from} -> {target}"))]
}
