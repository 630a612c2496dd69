//! `fleetgate start`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::changes::{self, Done, Options};
use super::connection::Connection;
use super::content::{ContentFlags, HubContent};
use super::new_run::{self, ReasonFlags};
use super::target::{Depth, Target};
use super::{impact, terminal};
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{Binding, Kind, Run, RunState};
use crate::content::ContentCache;
use crate::model::{Named, PlacementModel};
use crate::release::content::ReleaseContent;
use crate::release::freshness;
use crate::rollout::auto_release::once::Latest;
use crate::rollout::requests::{self, EarlierRun, NewRun, Reasons, RunOptions};
use crate::rules::{Settings, release};
use crate::text::{quoted, shell_word};
use crate::{hub, view};

/// After a longer wait the hub may have changed, so the summary is made again from the stored run.
const PREVIEW_LASTS: Duration = Duration::from_secs(2);

/// After those of `status --watch`.
const HAS_TO_WAIT: u8 = 6;

#[derive(clap::Args)]
pub struct Args {
    /// A run to start or resume, or a placement to create a run for; run/NAME or placement/NAME if a name is
    /// both
    #[arg(value_name = "RUN|PLACEMENT")]
    target: String,
    #[command(flatten)]
    new: New,
    #[command(flatten)]
    reasons: ReasonFlags,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    content: ContentFlags,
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
    /// Start only if the hub has a change and the newest run gives way, as release on change does. Exits with 6 if the change has to wait
    #[arg(long, conflicts_with_all = ["snapshot", "follow", "supersede"])]
    latest: bool,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let depth = if args.new.latest { Depth::Rollback } else { Depth::Strategies };
    let mut target = Target::find(&args.connection, &args.target, depth).await?;
    for name in [&args.new.follow, &args.new.supersede].into_iter().flatten().filter(|it| !it.is_empty()) {
        target.read_if_archived(name).await?;
    }
    let watch = |run: &str| format!("To watch it: {} --watch", target.command("status", run));
    let reasons = Reasons::from(args.reasons);
    if let Some(run) = target.named_run() {
        ensure!(
            args.new == New::default(),
            "run {} exists, and those flags are for a new one. Name its placement: {}",
            quoted(&run.metadata.name),
            target.placement_command("start") + " --strategy " + &shell_word(&run.spec.strategy_name)
        );
        let changes = impact::of_run(&target, &run.metadata.name, &args.content).await;
        let done = resume(&target, run, &reasons, &args.options).await?;
        return args.options.print_with_changes(Some(&changes), &[done], &watch(&run.metadata.name));
    }
    let New { name, strategy, mut snapshot, follow, mut supersede, latest } = args.new;
    let settings = args.content.settings(&target.hub).await;
    if latest {
        match super::latest::decide(&target, strategy.as_deref(), &args.content, &settings).await? {
            Latest::Start(index) => (snapshot, supersede) = (index, Some(String::new())),
            Latest::Nothing(cause) => {
                return args.options.print_with_changes(None, &[], &format!("No run was created: {cause}."));
            }
            Latest::NotNow(cause) => {
                terminal::complain(&anyhow::anyhow!("no run was created: {cause}"));
                return Ok(ExitCode::from(HAS_TO_WAIT));
            }
        }
    }
    let options = RunOptions { name, strategy, snapshot, reasons };
    let earlier = |name: String| if name.is_empty() { EarlierRun::Current } else { EarlierRun::Named(name) };
    let new = NewRun::start(&target.model, options, follow.map(earlier), supersede.map(earlier));
    let mut new = new.map_err(|refusal| target.refused(refusal))?;
    new_run::check_strategy(&target, &new).await?;
    let (mut changes, before) = preview(&target, &new.proposed.run(), &args.content, &settings).await?;
    let name = new.proposed.key.name.clone();
    let next = format!("It goes by strategy {}. {}", new.proposed.spec.strategy_name, watch(&name));
    let began = Instant::now();
    if snapshot.is_none()
        && !settings.mode.drives_runs()
        && let Some(index) = unchanged_snapshot(&target, &args.content, &settings).await
    {
        new.proposed.spec.resource_snapshot_index = index.to_string();
    }
    let (mut done, stored) = new_run::create(&target, &new, &args.options).await?;
    if let Some(started) = done.last_mut().filter(|_| !args.options.dry_run) {
        started.snapshot = new_run::await_content(&target, stored).await?;
    }
    if began.elapsed() > PREVIEW_LASTS && !args.options.dry_run {
        let since = |model: &PlacementModel, content: &ContentCache| {
            let (impact, _) = view::impact_since(&before, model.full_run(&name)?, model, content, &settings);
            Some(impact.line()).filter(|_| !impact.groups.is_empty())
        };
        if let Ok((Some(line), unread)) =
            impact::on_fresh_read(&target.hub, target.model.key(), &name, &args.content, since).await
        {
            changes = impact::line(Ok((line, unread)));
        }
    }
    args.options.print_with_changes(Some(&changes), &done, &next)
}

/// The newest snapshot, if a run without an index would have to wait only to be given the same.
async fn unchanged_snapshot(target: &Target, flags: &ContentFlags, settings: &Settings) -> Option<u64> {
    let mut model = target.model.seen().clone();
    let snapshots = target.hub.list_labelled(&model.key, PARENT_PLACEMENT).await.ok()?;
    model.objects_mut().resource_snapshots = snapshots.into_iter().collect();
    let _delay = freshness::delay(&model, "", settings.snapshot_interval, Timestamp::now())?;
    let index = model.latest_snapshot()?;
    let is_unchanged = |content: &ContentCache| {
        let stored = content.snapshot(&model.key, index);
        let selected = content.selected(model.placement()?);
        Some(stored.ok()?.is_like(selected.ok()?))
    };
    HubContent::new(&target.hub, flags).resolve(is_unchanged).await?.then_some(index)
}

/// What the run changes, and the bindings before it. In guard mode the server sees the objects of a run without an index only once it is
/// stored, so a run that it would then hold is refused here.
async fn preview(
    target: &Target,
    run: &Run,
    flags: &ContentFlags,
    settings: &Settings,
) -> anyhow::Result<(String, Named<Binding>)> {
    let judge = |model: &PlacementModel, content: &ContentCache| {
        let release =
            ReleaseContent::of_run(run, model, content).ok().filter(|_| run.snapshot_index().is_empty());
        // The fresh read has no other runs.
        let mut with_runs = model.clone();
        with_runs.objects_mut().runs = target.model.seen().runs.clone();
        let refusal = release
            .and_then(|release| release::refusal(&release, run, &with_runs, content, settings).ok()?);
        (view::impact_of(Some(run), model, content, settings).line(), refusal, model.bindings.clone())
    };
    match impact::on_fresh_read(&target.hub, target.model.key(), &run.metadata.name, flags, judge).await {
        // An override that could not be read may mend what another lacks.
        Ok(((_, Some(refusal), _), unread)) if unread.is_empty() => bail!("no run was created: {refusal}"),
        Ok(((line, _, before), unread)) => Ok((impact::line(Ok((line, unread))), before)),
        Err(cause) => Ok((impact::line(Err(cause)), Named::default())),
    }
}

async fn resume(target: &Target, run: &Run, reasons: &Reasons, options: &Options) -> anyhow::Result<Done> {
    let action = match run.spec.state {
        _ if run.is_starting() => "is already starting",
        RunState::Initialize => "started",
        RunState::Stop => "resumed",
        RunState::Run if reasons.exemption.is_some() || reasons.check_exemption.is_some() => "exempted",
        RunState::Run => "is already running",
    };
    let patch = |run: &Run| {
        requests::resume_patch(run, target.model.seen(), reasons).map_err(|refusal| target.refused(refusal))
    };
    let stored =
        changes::change(&options.writer(&target.hub), run.clone(), hub::Target::Object, patch).await?;
    let mut done = Done::new(Kind::Run, run.metadata.key(), action);
    if options.dry_run {
        return Ok(done);
    }
    let stored = new_run::await_start(target, stored).await?;
    if stored.is_starting() {
        done = done.with_warning(new_run::STILL_STARTING);
    }
    done.snapshot = new_run::await_content(target, stored).await?;
    Ok(done)
}
