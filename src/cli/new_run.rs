//! Creates the run of `start` or `rollback`, in the place of those that it replaces.

use anyhow::{Context, bail};

use super::changes::{Done, Options, explained, is_conflict, outwait, silent, stop};
use super::target::Target;
use crate::api::{Hold, Kind, Run, Strategy};
use crate::hub::Hub;
use crate::rollout::requests::NewRun;
use crate::rollout::requests::Reasons;
use crate::text::{did_you_mean, listed_names, quoted};

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct ReasonFlags {
    /// Exempt this run from freezes, for this reason. A policy names the groups that may
    #[arg(long, value_name = "REASON")]
    exempt: Option<String>,
    /// Let this run remove every object from its clusters, for this reason
    #[arg(long, value_name = "REASON")]
    confirm_removal: Option<String>,
}

impl From<ReasonFlags> for Reasons {
    fn from(flags: ReasonFlags) -> Self {
        Self { exemption: flags.exempt, removal: flags.confirm_removal }
    }
}

/// Our loop would wait for a misspelt strategy for ever, with the old run already stopped.
pub async fn check_strategy(target: &Target, new: &NewRun<'_>) -> anyhow::Result<()> {
    let name = &new.spec.strategy_name;
    if let Ok(None) = target.hub.get::<Strategy>(&new.key.sibling(name)).await {
        bail!(
            "strategy {} does not exist{}",
            quoted(name),
            did_you_mean(name, target.fleet.seen().strategies.names())
        );
    }
    Ok(())
}

/// Creates the run, and stops those that it replaces.
///
/// One of those goes on until the new run is stored, and is the one that it supersedes. So whatever
/// refuses or interrupts this, either that run is still going, or the new one is and the leader stops the
/// old. They overlap for the one write, as they do when Git supersedes a run.
pub async fn create(target: &Target, new: &NewRun<'_>, options: &Options) -> anyhow::Result<Vec<Done>> {
    let hub = options.writer(&target.hub);
    let hold = Hold::Superseded(&new.key.name);
    let create = async |hub: &Hub| hub.create::<Run>(&new.key, new.body()).await;
    let Some(first) = new.last_to_stop() else {
        let stored = outwait(&hub, "", create).await;
        let action = if stored.map_err(explained)?.hold().is_some() { "created and held" } else { "started" };
        return Ok(vec![Done::new(Kind::Run, new.key.clone(), action)]);
    };
    let old = &first.metadata.name;
    if options.dry_run {
        return rehearse(&hub, new).await;
    }
    rehearse(&silent(&hub.dry_run()), new).await?;

    let mut done = Vec::new();
    let behind = Vec::from_iter(new.replaces.iter().filter(|run| run.metadata.name != *old));
    for run in behind.iter().rev() {
        done.push(stop(&hub, run, hold).await?);
    }
    let meanwhile =
        format!("Run {} goes on meanwhile. To stop it now: {}", quoted(old), target.command("stop", old));
    if let Err(error) = outwait(&hub, &meanwhile, create).await {
        let mut outcome = format!("run {} was not stopped", quoted(old));
        if !behind.is_empty() {
            outcome += &format!(", only {}", listed_names(behind.iter().map(|run| &run.metadata.name)));
        }
        return Err(explained(error).context(outcome));
    }
    let unstopped = || {
        format!(
            "run {} is started, but make sure that the old one stops: {}",
            quoted(&new.key.name),
            target.command("stop", old)
        )
    };
    // It may have succeeded or gone during a wait.
    let stored = hub.get::<Run>(&first.metadata.key()).await.with_context(unstopped)?;
    if let Some(run) = stored.filter(|run| run.metadata.uid == first.metadata.uid && !run.has_succeeded()) {
        done.push(stop(&hub, &run, hold).await.with_context(unstopped)?);
    }
    done.push(Done::new(Kind::Run, new.key.clone(), "started"));
    Ok(done)
}

/// Has the hub judge every write of a replacement, so that none is made if one would be refused.
async fn rehearse(dry_run: &Hub, new: &NewRun<'_>) -> anyhow::Result<Vec<Done>> {
    match dry_run.create::<Run>(&new.key, new.body()).await {
        Ok(run) => {
            if let Some(hold) = run.hold() {
                bail!(
                    "the hub would hold the new run ({}) and stop the old one, so nothing was changed. \
                     Stop the placement first, and start the new run by name once it is created",
                    quoted(&hold.to_string())
                );
            }
        }
        Err(error) if is_conflict(&error) && error.denials().len() <= new.conflicts_to_clear() => {}
        Err(error) => return Err(explained(error)),
    }
    let mut done = Vec::new();
    for run in new.replaces.iter().rev() {
        done.push(stop(dry_run, run, Hold::Superseded(&new.key.name)).await?);
    }
    done.push(Done::new(Kind::Run, new.key.clone(), "started"));
    Ok(done)
}
