//! `fleetgate diff`.

use std::process::ExitCode;

use super::impact::{Inputs, Sources};
use super::target;
use super::terminal::{self, Format, Screen, Tone};
use crate::model::proposal::{Purpose, RunRequest};
use crate::release::impact::OWN_NAME;
use crate::text::{counted, listed};
use crate::view::{self, Impact, OutcomeKind, OutcomeView};

const CHANGES: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if nothing changes, 1 if something does, and 2 if a cluster fails or is not known."
)]
pub struct Args {
    #[arg(value_name = "PLACEMENT|RUN", help = target::HELP)]
    target: String,
    /// For a placement, this resource snapshot [default: what is on the hub now]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// For a placement, name the stages of this strategy [default: the one that its releases have used]
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    sources: Sources,
}

pub async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    Ok(show(args).await.inspect_err(terminal::complain).unwrap_or(TROUBLE).into())
}

async fn show(args: &Args) -> anyhow::Result<u8> {
    let (impact, unread) = args.sources.decide(&args.target, |known| impact(args, known)).await?;
    let mut impact = impact?;
    let is_whole = unread.is_empty() && (!impact.groups.is_empty() || impact.unchecked.is_empty());
    impact.unchecked.extend(unread.iter().map(|cause| format!("overrides are left out: {cause}")));
    terminal::print(&match args.output {
        Format::Json => terminal::json(&impact)?,
        Format::Text => text(&impact, Screen::of_stdout()),
    })?;
    if !is_whole || impact.has(OutcomeKind::Fails) || impact.has(OutcomeKind::Unknown) {
        return Ok(TROUBLE);
    }
    Ok(if impact.has(OutcomeKind::Changed) { CHANGES } else { 0 })
}

fn impact(args: &Args, Inputs { model, run, content, settings }: Inputs) -> anyhow::Result<Impact> {
    let is_described = args.snapshot.is_some() || args.strategy.is_some();
    anyhow::ensure!(
        run.is_none() || !is_described,
        "a run has its own snapshot and strategy. Name its placement"
    );
    // Without a strategy there are no stages to name, and the rest can be told all the same.
    let strategy = args.strategy.as_deref().or(model.history().usual_strategy()).unwrap_or_default().into();
    let proposed = model
        .propose(RunRequest { purpose: Purpose::Release, name: None, strategy, snapshot: args.snapshot })
        .run();
    Ok(view::impact_of(Some(run.unwrap_or(&proposed)), model, content, settings))
}

fn text(impact: &Impact, screen: Screen) -> String {
    let mut out =
        screen.paint(Tone::Strong, &format!("Placement {}: {}", impact.placement, impact.summary)) + "\n";
    for group in &impact.groups {
        out += &format!("\n{}", group_text(group, screen));
    }
    if out.contains(OWN_NAME) {
        out += &format!("\n{OWN_NAME} stands for each cluster's own name.\n");
    }
    for note in &impact.notes {
        out += &format!("\n{}\n", screen.paint(Tone::Attention, &view::capitalized(note)));
    }
    for note in impact.unchecked.iter().filter(|note| !impact.summary.contains(*note)) {
        out += &format!("\n{}\n", screen.paint(Tone::Attention, &format!("Unchecked: {note}")));
    }
    out
}

pub fn group_text(group: &OutcomeView, screen: Screen) -> String {
    let tone = if group.outcome == OutcomeKind::Fails { Tone::Bad } else { Tone::Strong };
    let mut out = screen
        .paint(tone, &format!("{}: {}", counted(group.clusters.len(), "cluster"), group.summary))
        + "\n";
    let facts = [
        ("Clusters", listed(&group.clusters)),
        ("Stages", group.stages.join(", ")),
        ("Cause", group.cause.clone().unwrap_or_default()),
    ];
    let rows = facts.into_iter().filter(|(_, text)| !text.is_empty());
    out += &screen.table(
        "  ",
        &rows.map(|(label, text)| vec![(Tone::Faint, label.into()), (Tone::Plain, text)]).collect::<Vec<_>>(),
    );

    for object in group.diffs() {
        for (at, line) in object.diff.lines().enumerate() {
            let tone = match line.chars().next() {
                _ if at < 2 => Tone::Strong,
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                Some('@') => Tone::Busy,
                _ => Tone::Plain,
            };
            out += &(screen.paint(tone, line) + "\n");
        }
    }
    out
}
