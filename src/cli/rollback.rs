//! `fleetgate rollback`.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::bail;

use super::changes::Options;
use super::connection::Connection;
use super::content::ContentFlags;
use super::new_run::{self, ReasonFlags};
use super::target::{Depth, Target};
use super::terminal::{Format, Screen, Tone};
use super::{diff, impact};
use crate::api::keys::RESTORES;
use crate::api::{CLUSTERS_FAILED, Kind, Run, Side, StoredRun, TaskType, Waiver};
use crate::content::{ContentCache, Unavailable};
use crate::hub::load;
use crate::model::history::{NoWay, Undo};
use crate::model::plan::progress::progress;
use crate::model::{PartialModel, PlacementModel};
use crate::release::content::{Destination, ReleaseContent};
use crate::rollout::gates::waiver;
use crate::rollout::requests::{NewRun, Rollback, RollbackOptions, RunOptions};
use crate::rules::{Level, Rule, Settings, restore};
use crate::text::{counted, listed};
use crate::view::{self, Impact, OutcomeKind};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PLACEMENT")]
    placement: String,
    /// The bad run. The clusters get the last release before it [default: a run that is failing, held or stopped,
    /// or with none under way, the last release]
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    /// Undo the release that this stage has, wherever it is
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    stage: Option<String>,
    /// The index of the resource snapshot to go back to [default: that of the last release before the bad run]
    #[arg(long, value_name = "N")]
    snapshot: Option<u64>,
    /// Take the overrides as they are now, and not as that release had them
    #[arg(long)]
    current_overrides: bool,
    /// Also bring back values of Secrets that no cluster has any more
    #[arg(long)]
    restore_secrets: bool,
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
    let mut target = Target::find(&args.connection, &format!("placement/{name}"), Depth::Rollback).await?;
    let undo = match (&args.from, &args.stage) {
        (Some(run), _) => Undo::Run(run.strip_prefix("run/").unwrap_or(run)),
        (_, Some(stage)) => Undo::Stage(stage),
        _ => Undo::Unnamed,
    };
    // Only the runs since the recent releases have been read in full.
    let history = target.model.seen().history();
    if matches!(history.way_back(undo), Err(NoWay::Unknown | NoWay::Misnamed(_)))
        || args.snapshot.is_some_and(|index| history.last_release_of(index).is_none())
    {
        load::every_run(&target.hub, &mut target.model).await?;
    }
    let how = RollbackOptions {
        undo,
        current_overrides: args.current_overrides,
        restore_secrets: args.restore_secrets,
    };
    let options = RunOptions {
        name: args.name,
        strategy: args.strategy,
        snapshot: args.snapshot,
        reasons: args.reasons.into(),
    };
    let rollback =
        NewRun::rollback(&target.model, options, how).map_err(|refusal| target.refused(refusal))?;
    let new = &rollback.run;
    new_run::check_strategy(&target, new).await?;
    let run = new.proposed.run();
    let settings = args.content.settings(&target.hub).await;
    let preview = |model: &PlacementModel, content: &ContentCache| {
        RollbackPreview::of(&run, rollback.undone, args.current_overrides, model, content, &settings)
    };
    let preview = impact::on_hub(&target.hub, &target.model, &args.content, preview).await;
    if let Ok((RollbackPreview { refusal: Some(refusal), .. }, unread)) = &preview
        && unread.is_empty()
    {
        bail!("nothing was changed: {refusal}");
    }
    match args.options.output {
        Format::Text => _ = super::print(&describe(&target.model, &rollback, preview, Screen::of_stdout()))?,
        Format::Json => {
            _ = write!(std::io::stderr(), "{}", describe(&target.model, &rollback, preview, Screen::PLAIN))
        }
    }
    if !args.yes && !args.options.dry_run && std::io::stdin().is_terminal() {
        confirm()?;
    }
    let (done, _) = new_run::create(&target, new, &args.options).await?;
    args.options
        .print(&done, &format!("To watch it: {} --watch", target.command("status", &new.proposed.key.name)))
}

/// What a new run would release.
#[derive(Default)]
enum OnHub {
    TheRestored,
    TheUndone,
    /// Or it is not known.
    #[default]
    Other,
}

/// What the content says of a rollback.
#[derive(Default)]
struct RollbackPreview {
    impact: Impact,
    refusal: Option<String>,
    hub: OnHub,
    /// Clusters that would change, but for maintenance.
    passed_over: usize,
    /// Where the run will wait, if that can be told from more than its strategy.
    gates: Option<String>,
}

impl RollbackPreview {
    fn of(
        run: &Run,
        undone: Option<&StoredRun>,
        current_overrides: bool,
        model: &PlacementModel,
        content: &ContentCache,
        settings: &Settings,
    ) -> Self {
        let mut preview =
            Self { impact: view::impact_of(Some(run), model, content, settings), ..Self::default() };
        if settings.level(Rule::RunRestore) == Level::Deny {
            preview.refusal = restore::obstacle(run, model, content, settings).ok().flatten();
        }
        let Ok(release) = ReleaseContent::of_run(run, model, content) else { return preview };
        if !current_overrides
            && run.metadata.annotation(RESTORES).is_none()
            && let Some(overrides) = restore::unreleased_overrides(&release, run, model)
        {
            preview.refusal = Some(format!(
                "no stored run has released that snapshot with success, so its overrides are not known, and \
                 the rollback would bring {overrides}. If that is meant, add --current-overrides"
            ));
        }
        let version = release.assumed_version(settings.envelopes).0;
        let destinations = Destination::of_run(run, model);
        let undone = undone.and_then(|run| ReleaseContent::of_run(run.full()?, model, content).ok());
        let next = ReleaseContent::next(model, None, content).ok();
        let is_next = |other| {
            next.as_ref().is_some_and(|next| next.differences(other, &destinations, version).is_empty())
        };
        if is_next(&release) {
            preview.hub = OnHub::TheRestored;
        } else if undone.as_ref().is_some_and(is_next) {
            preview.hub = OnHub::TheUndone;
        }
        if settings.mode.drives_runs() {
            preview.passed_over =
                preview.impact.clusters_touched().filter(|it| model.maintenance(it).is_some()).count();
            preview.gates =
                waiver::forecast(run, &release, model).map(|tasks| gates(&tasks) + &not_skipped(run, model));
        }
        preview
    }
}

fn gates(tasks: &[waiver::Expected]) -> String {
    let with = |wanted| {
        listed(tasks.iter().filter(|(.., waiver)| *waiver == wanted).map(|(stage, side, task, _)| {
            match task.task_type {
                TaskType::Approval => format!("an approval {} {}", side.word(), stage.name),
                TaskType::TimedWait => format!("{:#} after {}", task.wait(), stage.name),
            }
        }))
    };
    let waits = with(None);
    let mut text = String::new();
    if !waits.is_empty() {
        text +=
            &format!(". It waits for {waits}, unless --strategy names a faster one that the policies allow");
    }
    for waiver in [Waiver::NoClusterChanges, Waiver::PolicySkipsGates] {
        let passed = with(Some(waiver));
        if !passed.is_empty() {
            text += &format!(". It does not wait for {passed}, because {}", waiver.cause());
        }
    }
    text
}

/// Why a policy's `skipGates` does not apply.
fn not_skipped(run: &Run, model: &PlacementModel) -> String {
    if !model.policy().each().any(|(_, policy)| policy.skips_gates()) {
        return String::new();
    }
    let cause = match (model.history().origin(run), model.run(run).plan()) {
        (Ok(Some(origin)), Some(plan)) => model.run(run).beyond_restoring(&plan, origin),
        _ => Some("it does not restore a release with its own overrides".into()),
    };
    cause.map(|cause| format!(". No policy lets it skip gates, since {cause}")).unwrap_or_default()
}

fn describe(
    partial: &PartialModel,
    Rollback { run: new, index, origin, undone }: &Rollback,
    preview: Result<(RollbackPreview, Vec<String>), Unavailable>,
    screen: Screen,
) -> String {
    let changes = impact::line(
        preview
            .as_ref()
            .map(|(preview, unread)| (preview.impact.summary.clone(), unread.clone()))
            .map_err(Unavailable::clone),
    );
    let preview = preview.map(|(preview, _)| preview).unwrap_or_default();
    let mut release = format!("snapshot {index}");
    if let Some(origin) = origin {
        release += &format!(", which run {} released", origin.name());
        if let Some(failed) = origin.conditions().get(CLUSTERS_FAILED) {
            release += &format!(" ({})", failed.message);
        }
    }
    let overrides = if new.proposed.run().metadata.annotation(RESTORES).is_some() {
        "the overrides that it had"
    } else {
        "today's overrides"
    };
    release += &format!(", with {overrides}, as run {}", new.proposed.key.name);
    if !preview.impact.groups.is_empty() {
        let changed = preview.impact.clusters_touched().count() - preview.passed_over;
        release += &format!(". It changes {}", counted(changed, "cluster"));
    }
    let gates = preview.gates.unwrap_or_else(|| {
        let stages = partial
            .seen()
            .strategies
            .get(&new.proposed.spec.strategy_name)
            .into_iter()
            .flat_map(|it| &it.spec.stages);
        let sides = stages.flat_map(|stage| Side::BOTH.map(|side| (stage, side)));
        gates(
            &sides
                .flat_map(|(stage, side)| stage.tasks(side).iter().map(move |task| (stage, side, task, None)))
                .collect::<Vec<_>>(),
        )
    });
    let hub = match preview.hub {
        OnHub::TheRestored => "",
        OnHub::TheUndone => {
            "still holds what is being rolled back. Runs are refused until that is reverted or fixed there"
        }
        OnHub::Other => {
            "is not changed by a rollback. Runs are refused while it has a value that is rolled back"
        }
    };

    let mut rows = vec![("Now", holdings(partial))];
    rows.extend(undone.map(|run| {
        ("Undo", format!("run {} (snapshot {})", run.name(), run.snapshot().unwrap_or_default()))
    }));
    rows.extend(
        new.replaces.iter().map(|run| ("Stop", format!("run {} ({})", run.metadata.name, progress(run)))),
    );
    let strategy = new.proposed.spec.strategy_name.clone() + &gates;
    rows.extend([
        ("Release", release),
        ("Changes", changes),
        ("Strategy", strategy),
        ("The hub", hub.into()),
    ]);
    let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
    let rows: Vec<_> =
        rows.map(|(label, text)| vec![(Tone::Strong, label.into()), (Tone::Plain, text)]).collect();
    let changed = preview.impact.groups.iter().filter(|group| group.outcome != OutcomeKind::Unchanged);
    changed.map(|group| diff::group_text(group, screen) + "\n").collect::<String>()
        + &screen.table("", &rows)
        + "\n"
}

fn holdings(partial: &PartialModel) -> String {
    let model = match partial.with_all(&[Kind::Binding]) {
        Ok(model) => model,
        Err(unread) => return format!("not known, so only the stored runs count: {unread}"),
    };
    listed(model.deployed().snapshot_counts().iter().rev().map(|(at, &count)| match at {
        Some(at) => format!("{} on snapshot {at}", counted(count, "cluster")),
        None => format!("{} with nothing yet", counted(count, "cluster")),
    }))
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
