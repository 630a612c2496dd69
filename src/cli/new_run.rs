//! Creates the run of `start` or `rollback`, in the place of those that it replaces.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use super::changes::{Done, Options, explained, silent, stop, wait_for_admission};
use super::target::Target;
use crate::api::{Hold, INITIALIZED, Kind, Run, RunState, Strategy, Truth};
use crate::hub::{self, Hub};
use crate::rollout::requests::{NewRun, Reasons};
use crate::text::{did_you_mean, listed_names, quoted};

pub const STILL_STARTING: &str = "the run starts once KubeFleet has initialized it and fleetgate has checked its content. Is the hub agent up?";
const PATIENCE_WITH_LEADER: Duration = Duration::from_secs(15);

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

/// Creates the run, and stops those that it replaces.
///
/// They go on until the new run is stored, which supersedes them. So whatever refuses or interrupts this,
/// either they are still going, or the new one is and the leader stops them.
pub async fn create(target: &Target, new: &NewRun<'_>, options: &Options) -> anyhow::Result<Vec<Done>> {
    let hub = options.writer(&target.hub);
    let create = async |hub: &Hub| hub.create::<Run>(&new.proposed.key, new.proposed.body()).await;
    if new.replaces.is_empty() {
        let stored = wait_for_admission(&hub, "", create).await.map_err(explained)?;
        let stored = if options.dry_run { stored } else { await_start(target, stored).await? };
        return Ok(vec![created(&stored, options)]);
    }
    if options.dry_run {
        create_dry_run(&hub, new).await?;
    } else {
        create_dry_run(&silent(&hub.dry_run()), new).await?;
        let name = if let [only] = new.replaces[..] { &only.metadata.name } else { &target.model.key().name };
        let meanwhile =
            format!("Meanwhile {} goes on. To stop it now: {}", replaced(new), target.command("stop", name));
        let stored =
            wait_for_admission(&hub, &meanwhile, create).await.map_err(|error| not_created(new, error))?;
        let stored = await_start(target, stored)
            .await
            .with_context(|| format!("{} was not stopped", replaced(new)))?;
        if stored.spec.state != RunState::Run {
            return Ok(vec![created(&stored, options)]);
        }
    }
    let mut done = stop_replaced(target, &hub, new).await?;
    done.push(Done::new(Kind::Run, new.proposed.key.clone(), "started"));
    Ok(done)
}

/// In guard mode the leader starts a run once it has judged the content. Fails if it will not.
pub async fn await_start(target: &Target, mut run: Run) -> anyhow::Result<Run> {
    let began = Instant::now();
    let key = run.metadata.key();
    let name = quoted(&key.name);
    while run.is_starting() && began.elapsed() < PATIENCE_WITH_LEADER {
        tokio::time::sleep((began.elapsed() / 4).max(Duration::from_millis(20))).await;
        let stored = target.hub.get::<Run>(&key).await?.filter(|it| it.metadata.uid == run.metadata.uid);
        run = stored.with_context(|| format!("run {name} has just been deleted"))?;
    }
    if let Some(failure) = run.status.conditions.get(INITIALIZED).filter(|it| it.status == Truth::False) {
        bail!("KubeFleet could not initialize run {name}: {}", failure.message);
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

fn not_created(new: &NewRun, error: hub::Error) -> anyhow::Error {
    let error = explained(error);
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
async fn create_dry_run(dry_run: &Hub, new: &NewRun<'_>) -> anyhow::Result<Run> {
    let run = dry_run
        .create::<Run>(&new.proposed.key, new.proposed.body())
        .await
        .map_err(|error| not_created(new, error))?;
    if let Some(hold) = run.hold().filter(|_| !new.replaces.is_empty() && !run.is_starting()) {
        bail!(
            "the hub would hold the new run ({}) and stop the old one, so nothing was changed. \
             Stop the placement first, and start the new run by name once it is created",
            quoted(&hold.to_string())
        );
    }
    Ok(run)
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
