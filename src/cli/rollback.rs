//! `fleetgate rollback`.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::bail;

use super::changes::Options;
use super::connection::Connection;
use super::content::ContentFlags;
use super::impact;
use super::new_run::{self, ReasonFlags};
use super::reading::Depth;
use super::target::Target;
use super::terminal::{Format, Screen, Tone};
use crate::api::{CLUSTERS_FAILED, Kind, Side, TaskType};
use crate::fleet::PartialFleet;
use crate::rollout::requests::{NewRun, Rollback, RunOptions};
use crate::rollout::run_stages::progress;
use crate::text::{counted, listed};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PLACEMENT")]
    placement: String,
    /// The index of the resource snapshot to go back to [default: the last that succeeded]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// A faster path than the strategy of the last release
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// The new run's name [default: PLACEMENT-rollback-N]
    #[arg(long)]
    name: Option<String>,
    /// Do not ask first. Nothing is asked unless standard input is a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    reasons: ReasonFlags,
    #[command(flatten)]
    content: ContentFlags,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = args.placement.strip_prefix("placement/").unwrap_or(&args.placement);
    let target = Target::find(&args.connection, &format!("placement/{name}"), Depth::Everything).await?;
    let options = RunOptions {
        name: args.name,
        strategy: args.strategy,
        snapshot: args.snapshot,
        reasons: args.reasons.into(),
    };
    let rollback = NewRun::rollback(&target.fleet, options).map_err(|refusal| target.refused(refusal))?;
    let new = &rollback.run;
    new_run::check_strategy(&target, new).await?;
    let (run, version) = (new.run(), args.content.envelopes());
    let changes =
        impact::aside(&target.hub, target.fleet.key(), &new.key.name, &args.content, |fleet, shelf| {
            view::impact_of(Some(&run), fleet, shelf, version)
        });
    let plan = describe(&target.fleet, &rollback, impact::line(changes.await));
    match args.options.output {
        Format::Text => _ = super::print(&(Screen::of_stdout().table("", &plan) + "\n"))?,
        Format::Json => _ = write!(std::io::stderr(), "{}", Screen::PLAIN.table("", &plan)),
    }
    if !args.yes && !args.options.dry_run && std::io::stdin().is_terminal() {
        confirm()?;
    }
    let done = new_run::create(&target, new, &args.options).await?;
    args.options.tell(&done, &format!("To watch it: {} --watch", target.command("status", &new.key.name)))
}

fn describe(
    partial: &PartialFleet,
    Rollback { run: new, index, origin }: &Rollback,
    changes: String,
) -> Vec<Vec<(Tone, String)>> {
    let mut release = format!("snapshot {index}");
    if let Some(origin) = origin {
        release += &format!(", which run {} released", origin.metadata.name);
        if let Some(failed) = origin.status.conditions.get(CLUSTERS_FAILED) {
            release += &format!(" ({})", failed.message);
        }
    }
    release += &format!(", as run {}", new.key.name);
    let now = match partial.with_all(&[Kind::Binding]) {
        Err(unread) => format!("not known, so only the stored runs count: {unread}"),
        Ok(fleet) => {
            let mut counts: BTreeMap<Option<u64>, usize> = BTreeMap::new();
            for binding in fleet.selected_bindings().values() {
                *counts.entry(binding.snapshot_index()).or_default() += 1;
            }
            let moved = counts.iter().filter(|(at, _)| **at != Some(*index)).map(|(_, count)| count).sum();
            release += &format!(". It moves {}", counted(moved, "cluster"));
            listed(counts.iter().rev().map(|(at, &count)| match at {
                Some(at) => format!("{} on snapshot {at}", counted(count, "cluster")),
                None => format!("{} with nothing yet", counted(count, "cluster")),
            }))
        }
    };
    let mut strategy = new.spec.strategy_name.clone();
    let stages = partial.seen().strategies.get(&strategy).into_iter().flat_map(|stored| &stored.spec.stages);
    let gates = listed(stages.flat_map(|stage| {
        Side::BOTH.into_iter().flat_map(move |side| {
            stage.tasks(side).iter().map(move |task| match task.task_type {
                TaskType::Approval => format!("an approval {} {}", side.word(), stage.name),
                TaskType::TimedWait => format!("{:#} after {}", task.wait(), stage.name),
            })
        })
    }));
    if !gates.is_empty() {
        strategy += &format!(", which waits for {gates}. --strategy names a faster one");
    }
    let mut rows = vec![("Now", now)];
    rows.extend(
        new.replaces.iter().map(|run| ("Stop", format!("run {} ({})", run.metadata.name, progress(run)))),
    );
    rows.extend([("Release", release), ("Changes", changes), ("Strategy", strategy)]);
    rows.retain(|(_, text)| !text.is_empty());
    rows.into_iter().map(|(label, text)| vec![(Tone::Strong, label.into()), (Tone::Plain, text)]).collect()
}

fn confirm() -> anyhow::Result<()> {
    write!(std::io::stderr(), "Roll back? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        bail!("nothing was changed");
    }
    Ok(())
}
