//! Creates the run of `start` or `rollback`, in the place of those that it replaces.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::changes::{Done, Options, explained, silent, stop, wait_for_admission};
use super::target::Target;
use crate::api::{Hold, INITIALIZED, Kind, Run, RunState, Strategy, Truth, parse_index};
use crate::hub::Hub;
use crate::rollout::requests::{NewRun, Reasons};
use crate::text::{did_you_mean, listed_names, quoted};

pub const STILL_STARTING: &str =
    "the run starts once fleetgate's leader has checked its content. Is fleetgate up, and the hub agent?";
/// Long enough for another replica to take over.
const PATIENCE_WITH_LEADER: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct ReasonFlags {
    /// Exempt this run from freezes, for this reason. A policy names the groups that may
    #[arg(long, value_name = "REASON")]
    exempt: Option<String>,
    /// Exempt this run from metric checks, for this reason. Each check names the groups that may
    #[arg(long, value_name = "REASON")]
    exempt_checks: Option<String>,
    /// Let this run remove every object from its clusters, for this reason
    #[arg(long, value_name = "REASON")]
    confirm_removal: Option<String>,
    /// Let this run, and those that replace it, release what was rolled back or rejected, for this reason
    #[arg(long, value_name = "REASON")]
    confirm_rolled_back: Option<String>,
    /// A note that is kept with the run, and shown by status and history
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

impl From<ReasonFlags> for Reasons {
    fn from(flags: ReasonFlags) -> Self {
        Self {
            exemption: flags.exempt,
            check_exemption: flags.exempt_checks,
            removal: flags.confirm_removal,
            rolled_back: flags.confirm_rolled_back,
            note: flags.message,
        }
    }
}

/// Our loop would wait for a misspelt strategy for ever, with the old run already stopped.
pub async fn check_strategy(target: &Target, new: &NewRun<'_>) -> anyhow::Result<()> {
    let name = &new.proposed.spec.strategy_name;
    if let Ok(None) = target.hub.get::<Strategy>(&new.proposed.key.sibling(name)).await {
        bail!(
            "strategy {} does not exist{}",
            quoted(name),
            did_you_mean(name, target.model.seen().strategies.names())
        );
    }
    Ok(())
}

/// Creates the run, and stops those that it replaces. Returns what was done, and the run.
///
/// They go on until the new run is stored, which supersedes them. So whatever refuses or interrupts this,
/// either they are still going, or the new one is and the leader stops them.
pub async fn create(
    target: &Target,
    new: &NewRun<'_>,
    options: &Options,
) -> anyhow::Result<(Vec<Done>, Run)> {
    let hub = options.writer(&target.hub);
    let mut meanwhile = String::new();
    if !new.replaces.is_empty() {
        let stop = match new.replaces[..] {
            [only] => target.command("stop", &only.metadata.name),
            _ => target.placement_command("stop"),
        };
        meanwhile = format!("Meanwhile {} goes on. To stop it now: {stop}", replaced(new));
        try_out(&silent(&hub.dry_run()), new, &meanwhile).await?;
    }
    let mut stored = submit(&hub, new, &meanwhile).await?;
    if !options.dry_run {
        stored = await_start(target, stored).await.map_err(|error| not_stopped(new, error))?;
    }
    let mut done = Vec::new();
    if options.dry_run || stored.spec.state == RunState::Run {
        done = stop_replaced(target, &hub, new).await?;
    }
    done.push(created(&stored, options));
    Ok((done, stored))
}

async fn submit(hub: &Hub, new: &NewRun<'_>, meanwhile: &str) -> anyhow::Result<Run> {
    let create = async |hub: &Hub| hub.create(&new.proposed.key, new.proposed.body()).await;
    wait_for_admission(hub, meanwhile, create).await.map_err(|error| not_stopped(new, explained(error)))
}

/// In guard mode the leader starts a run once it has judged the content. Fails if it will not.
pub async fn await_start(target: &Target, run: Run) -> anyhow::Result<Run> {
    await_leader(target, run, Run::is_starting).await
}

/// Waits until no edit on the hub can change what a started run releases, and returns its snapshot. `None` for a
/// run that is held.
pub async fn await_content(target: &Target, run: Run) -> anyhow::Result<Option<u64>> {
    let is_unfixed = |run: &Run| run.is_active() && !run.is_initialized();
    // One that is still starting has had its time.
    let run = if run.is_starting() { run } else { await_leader(target, run, is_unfixed).await? };
    if is_unfixed(&run) {
        let name = &run.metadata.name;
        let cause = run
            .status
            .conditions
            .get(INITIALIZED)
            .map_or("no run controller has taken it up", |it| &it.message);
        bail!(
            "run {} is created, but its content is not fixed yet: {cause}. It will release what is on the hub once \
             that changes. To stop it: {}",
            quoted(name),
            target.command("stop", name)
        );
    }
    Ok(parse_index(run.snapshot_index()).filter(|_| run.is_initialized()))
}

async fn await_leader(target: &Target, mut run: Run, is_waiting: fn(&Run) -> bool) -> anyhow::Result<Run> {
    let began = Instant::now();
    let key = run.metadata.key();
    let name = quoted(&key.name);
    while is_waiting(&run) && began.elapsed() < PATIENCE_WITH_LEADER {
        tokio::time::sleep((began.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_secs(1)))
            .await;
        let stored = target.hub.get::<Run>(&key).await?.filter(|it| it.metadata.uid == run.metadata.uid);
        run = stored.with_context(|| format!("run {name} has just been deleted"))?;
    }
    if let Some(failure) = run.status.conditions.get(INITIALIZED).filter(|it| it.status == Truth::False) {
        bail!("run {name} could not be initialized: {}", failure.message);
    }
    if let Some(hold @ (Hold::Content(_) | Hold::NotResumed(_))) = run.hold() {
        bail!("run {name} is held, and has moved no cluster: {hold}");
    }
    Ok(run)
}

fn replaced(new: &NewRun) -> String {
    let names = listed_names(new.replaces.iter().map(|run| &run.metadata.name));
    if new.replaces.len() == 1 { format!("run {names}") } else { format!("the line of runs {names}") }
}

fn not_stopped(new: &NewRun, error: anyhow::Error) -> anyhow::Error {
    if new.replaces.is_empty() { error } else { error.context(format!("{} was not stopped", replaced(new))) }
}

/// Sooner than the leader would, and under the user's own name.
async fn stop_replaced(target: &Target, hub: &Hub, new: &NewRun<'_>) -> anyhow::Result<Vec<Done>> {
    let mut done = Vec::new();
    for old in new.replaces.iter().rev().map(|run| &run.metadata) {
        let unstopped = || {
            let stop = target.command("stop", &old.name);
            format!(
                "run {} is created, but make sure that the old one stops: {stop}",
                quoted(&new.proposed.key.name)
            )
        };
        // It may have succeeded or gone during a wait.
        let stored = hub.get::<Run>(&old.key()).await.with_context(unstopped)?;
        if let Some(run) = stored.filter(|run| run.metadata.uid == old.uid && !run.has_succeeded()) {
            done.push(
                stop(hub, &run, Hold::Superseded(&new.proposed.key.name)).await.with_context(unstopped)?,
            );
        }
    }
    Ok(done)
}

/// Has the hub judge the new run, before anything is stopped for it.
async fn try_out(dry_run: &Hub, new: &NewRun<'_>, meanwhile: &str) -> anyhow::Result<()> {
    let run = submit(dry_run, new, meanwhile).await?;
    if let Some(hold) = run.hold().filter(|_| !run.is_starting()) {
        bail!(
            "the hub would hold the new run ({}) and stop the old one, so nothing was changed. \
             Stop the placement first, and start the new run by name once it is created",
            quoted(&hold.to_string())
        );
    }
    Ok(())
}

/// Admission holds a run that it takes for a restored one, and so may anyone while it is being created.
fn created(stored: &Run, options: &Options) -> Done {
    let done = |action| Done::new(Kind::Run, stored.metadata.key(), action);
    match stored.hold() {
        None => done("started"),
        Some(Hold::Starting) if options.dry_run => done("started"),
        Some(Hold::Starting) => done("created").with_warning(STILL_STARTING),
        Some(_) => done("created and held"),
    }
}
