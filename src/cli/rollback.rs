//! `fleetgate rollback`.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

use super::changes::{self, Exempt, NewRun, Options};
use super::connection::Connection;
use super::target::Target;
use super::terminal::{Format, Screen, Tone};
use crate::api::keys::ROLLBACK;
use crate::api::run::{Link, Run};
use crate::api::strategy::{Side, TaskType};
use crate::fleet::Fleet;
use crate::rollout::gates::progress;
use crate::rollout::plan::stored_snapshots;
use crate::rollout::rollback::last_good;
use crate::rollout::staged::CLUSTERS_FAILED;
use crate::text::{counted, listed, quoted};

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
    exempt: Exempt,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = args.placement.strip_prefix("placement/").unwrap_or(&args.placement);
    let mut target = Target::find(&args.connection, &format!("placement/{name}")).await?;
    target.read_details().await?;
    let fleet = &target.fleet;
    ensure!(
        fleet.placement().is_none_or(|placement| placement.is_staged()),
        "placement {} has a rolling update, and no runs. Revert the change on the hub, and that rolls out",
        quoted(name)
    );
    let (index, origin) = match args.snapshot {
        Some(index) => (index, String::new()),
        None => last_good(fleet).map(|(run, index)| {
            let failed = run.status.conditions.get(CLUSTERS_FAILED).map(|failed| format!(" ({})", failed.message));
            (index, format!(", which run {} released{}", run.metadata.name, failed.unwrap_or_default()))
        }).with_context(|| {
            format!("the stored runs of placement {} do not say which snapshot to go back to. Name one with --snapshot ({})", quoted(name), stored_snapshots(fleet))
        })?,
    };
    let last_used =
        changes::usual_strategies(fleet).pop().filter(|_| fleet.runs.iter().any(Run::is_initialized));
    let strategy = changes::existing_strategy(&target, args.strategy.as_deref().or(last_used)).await?;
    let mut new = NewRun::on(fleet, "rollback", args.name, strategy, Some(index));
    new.annotations.push((ROLLBACK, "true".into()));
    fleet
        .current_run()
        .filter(|run| !run.has_succeeded())
        .into_iter()
        .for_each(|run| new.link(Link::Supersedes, run));
    new.exempt(args.exempt);
    let active = target.runs_meant();
    let plan = describe(fleet, &new, index, &origin, &active);
    match args.options.output {
        Format::Text => _ = super::print(&(Screen::of_stdout().table("", &plan) + "\n"))?,
        Format::Json => _ = write!(std::io::stderr(), "{}", Screen::PLAIN.table("", &plan)),
    }
    if !args.yes && !args.options.dry_run && std::io::stdin().is_terminal() {
        confirm()?;
    }
    let done = new.release(&target, &active, &args.options).await?;
    args.options.tell(&done, &format!("To watch it: {} --watch", target.command("status", &new.key.name)))
}

fn describe(
    fleet: &Fleet,
    new: &NewRun,
    index: u64,
    origin: &str,
    active: &[&Run],
) -> Vec<Vec<(Tone, String)>> {
    let mut now: BTreeMap<Option<u64>, usize> = BTreeMap::new();
    fleet
        .selected_bindings()
        .values()
        .for_each(|binding| *now.entry(binding.snapshot_index()).or_default() += 1);
    let place = |(at, count): (&Option<u64>, &usize)| {
        format!(
            "{} {}",
            counted(*count, "cluster"),
            at.map_or("with nothing yet".into(), |at| format!("on snapshot {at}"))
        )
    };
    let mut rows = vec![("Now", listed(now.iter().rev().map(place)))];
    rows.extend(active.iter().map(|run| ("Stop", format!("run {} ({})", run.metadata.name, progress(run)))));
    let moved: usize = now.iter().filter(|(at, _)| **at != Some(index)).map(|(_, count)| count).sum();
    rows.push((
        "Release",
        format!("snapshot {index}{origin}, as run {}. It moves {}", new.key.name, counted(moved, "cluster")),
    ));
    let stages =
        fleet.strategies.get(&new.spec.strategy_name).map_or(&[][..], |strategy| &strategy.spec.stages);
    let gates = stages.iter().flat_map(|stage| {
        Side::BOTH.into_iter().flat_map(move |side| {
            stage.tasks(side).iter().map(move |task| match task.task_type {
                TaskType::Approval => format!("an approval {} {}", side.word(), stage.name),
                TaskType::TimedWait => format!("{:#} after {}", task.wait(), stage.name),
            })
        })
    });
    let waits = Some(listed(gates)).filter(|gates| !gates.is_empty());
    let waits = waits
        .map(|gates| format!(", which waits for {gates}. --strategy names a faster one"))
        .unwrap_or_default();
    rows.push(("Strategy", format!("{}{waits}", new.spec.strategy_name)));
    let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
    rows.map(|(label, text)| vec![(Tone::Strong, label.into()), (Tone::Plain, text)]).collect()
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
