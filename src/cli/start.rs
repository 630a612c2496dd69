//! `fleetgate start`.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::json;

use super::changes::{self, Done, Exempt, NewRun, Options};
use super::connection::Connection;
use super::target::Target;
use crate::api::keys::{FREEZE_EXEMPTED, FREEZE_EXEMPTION};
use crate::api::kind::Kind;
use crate::api::run::{Link, Run, RunState};
use crate::fleet::Fleet;
use crate::hub;
use crate::text::{did_you_mean, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// A run to start or resume, or a placement to create a run for; run/NAME or placement/NAME if a name is both
    #[arg(value_name = "RUN|PLACEMENT")]
    target: String,
    #[command(flatten)]
    new: New,
    #[command(flatten)]
    exempt: Exempt,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "A new run")]
struct New {
    /// [default: PLACEMENT-run-N]
    #[arg(long)]
    name: Option<String>,
    /// [default: the one that all the placement's releases have used]
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// The index of the resource snapshot to release [default: what is on the hub now]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// Go through the stages behind this run [default: the last active one]
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    follow: Option<String>,
    /// Stop this run and take its place [default: all that are active]
    #[arg(long, value_name = "RUN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    supersede: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut target = Target::find(&args.connection, &args.target).await?;
    let (done, name, note) = if let Some(run) = target.named_run() {
        ensure!(
            args.new == New::default(),
            "run {} exists, and those flags are for a new one. Name its placement: {}",
            quoted(&run.metadata.name),
            target.command("start", &run.spec.placement_name)
        );
        (
            vec![resume(&target, run, &args.exempt, &args.options).await?],
            run.metadata.name.clone(),
            String::new(),
        )
    } else {
        target.read_details().await?;
        let (fleet, New { name, strategy, snapshot, follow, supersede }) = (&target.fleet, args.new);
        let usual = changes::usual_strategies(fleet);
        let only = usual.first().filter(|first| usual.iter().all(|other| other == *first));
        let strategy = changes::existing_strategy(&target, strategy.as_deref().or(only.copied())).await?;
        let note = format!("It goes by strategy {strategy}. ");
        let replaces_all = supersede.as_deref() == Some("") && follow.is_none();
        let (mut new, mut replaced) = (NewRun::on(fleet, "run", name, strategy, snapshot), Vec::new());
        for (link, name) in [(Link::Follows, follow), (Link::Supersedes, supersede)] {
            if let Some(earlier) = name.map(|name| earlier_run(fleet, &name)).transpose()?.flatten() {
                new.link(link, earlier);
                replaced.extend(
                    (link == Link::Supersedes && earlier.is_active_or_policy_held()).then_some(earlier),
                );
            }
        }
        new.exempt(args.exempt);
        let replaced = if replaces_all { target.runs_meant() } else { replaced };
        (new.release(&target, &replaced, &args.options).await?, new.key.name, note)
    };
    args.options.tell(&done, &format!("{note}To watch it: {} --watch", target.command("status", &name)))
}

/// With no name and nothing unfinished there is nobody to follow or replace, so a pipeline can always pass the flag.
fn earlier_run<'a>(fleet: &'a Fleet, name: &str) -> anyhow::Result<Option<&'a Run>> {
    if name.is_empty() {
        return Ok(fleet.current_run().filter(|run| !run.has_succeeded()));
    }
    let missing = || {
        format!(
            "placement {} has no run {}{}",
            quoted(&fleet.key.name),
            quoted(name),
            did_you_mean(name, fleet.runs.names())
        )
    };
    fleet.runs.get(name).map(Some).with_context(missing)
}

async fn resume(target: &Target, run: &Run, exempt: &Exempt, options: &Options) -> anyhow::Result<Done> {
    let action = match run.spec.state {
        RunState::Initialize => "started",
        RunState::Stop => "resumed",
        RunState::Run if exempt.reason.is_some() => "exempted",
        RunState::Run => "is already running",
    };
    let patch = |run: &Run| {
        let again = target.command("start", &run.spec.placement_name);
        ensure!(
            run.is_open(),
            "run {} has already ended. To create a new one: {again}",
            quoted(&run.metadata.name)
        );
        let mut patch = Run::start_patch();
        if let Some(reason) = &exempt.reason {
            let annotations = &mut patch["metadata"]["annotations"];
            (annotations[FREEZE_EXEMPTION], annotations[FREEZE_EXEMPTED]) = (json!(reason), json!(null));
        }
        Ok(patch)
    };
    changes::change(&options.writer(&target.hub), run.clone(), hub::Target::Object, patch).await?;
    Ok(Done::new(Kind::Run, run.metadata.key(), action))
}
