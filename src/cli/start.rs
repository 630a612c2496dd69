//! `fleetgate start`.

use std::process::ExitCode;

use anyhow::ensure;

use super::changes::{self, Done, Options};
use super::connection::Connection;
use super::new_run::{self, Exempt};
use super::reading::Depth;
use super::target::Target;
use crate::api::{Kind, Run, RunState};
use crate::hub;
use crate::rollout::requests::{self, EarlierRun, NewRun, RunOptions};
use crate::text::quoted;

#[derive(clap::Args)]
pub struct Args {
    /// A run to start or resume, or a placement to create a run for; run/NAME or placement/NAME if a name is
    /// both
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
    let target = Target::find(&args.connection, &args.target, Depth::Strategies).await?;
    let watch = |run: &str| format!("To watch it: {} --watch", target.command("status", run));
    if let Some(run) = target.named_run() {
        ensure!(
            args.new == New::default(),
            "run {} exists, and those flags are for a new one. Name its placement: {}",
            quoted(&run.metadata.name),
            target.command("start", &run.spec.placement_name)
        );
        let done = resume(&target, run, args.exempt.reason.as_deref(), &args.options).await?;
        return args.options.tell(&[done], &watch(&run.metadata.name));
    }
    let New { name, strategy, snapshot, follow, supersede } = args.new;
    let options = RunOptions { name, strategy, snapshot, exemption: args.exempt.reason };
    let earlier = |name: String| if name.is_empty() { EarlierRun::Current } else { EarlierRun::Named(name) };
    let new = NewRun::start(&target.fleet, options, follow.map(earlier), supersede.map(earlier));
    let new = new.map_err(|refusal| target.refused(refusal))?;
    new_run::check_strategy(&target, &new).await?;
    let done = new_run::create(&target, &new, &args.options).await?;
    args.options
        .tell(&done, &format!("It goes by strategy {}. {}", new.spec.strategy_name, watch(&new.key.name)))
}

async fn resume(
    target: &Target,
    run: &Run,
    exemption: Option<&str>,
    options: &Options,
) -> anyhow::Result<Done> {
    let action = match run.spec.state {
        RunState::Initialize => "started",
        RunState::Stop => "resumed",
        RunState::Run if exemption.is_some() => "exempted",
        RunState::Run => "is already running",
    };
    let patch = |run: &Run| requests::resume_patch(run, exemption).map_err(|refusal| target.refused(refusal));
    changes::change(&options.writer(&target.hub), run.clone(), hub::Target::Object, patch).await?;
    Ok(Done::new(Kind::Run, run.metadata.key(), action))
}
