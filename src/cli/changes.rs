//! The writes that several commands share, and how their outcome is told.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::target::Target;
use super::terminal::{self, Format};
use crate::api::{FleetObject, Hold, Key, Kind, Run, RunState, Strategy};
use crate::hub::{self, Hub};
use crate::rollout::requests::NewRun;
use crate::rules::Rule;
use crate::text::{did_you_mean, listed_names, one_line, quoted};

/// A busy run's status changes about once a second, so a second try nearly always wins.
const MAX_TRIES: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct Options {
    /// Have the hub judge the change, and store nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

/// One thing that a command did. This is its JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    kind: &'static str,
    name: String,
    namespace: Option<String>,
    action: &'static str,
}

impl Done {
    pub fn new(kind: Kind, key: Key, action: &'static str) -> Self {
        Self { kind: kind.name(key.scope()), name: key.name, namespace: key.namespace, action }
    }
}

impl Options {
    pub fn writer(&self, hub: &Hub) -> Hub {
        if self.dry_run { hub.dry_run() } else { hub.clone() }
    }

    /// `next` is a line for people, on what to do now.
    pub fn tell(&self, done: &[Done], next: &str) -> anyhow::Result<ExitCode> {
        if self.output == Format::Json {
            return super::print(&terminal::json(&json!({"dryRun": self.dry_run, "items": done}))?);
        }
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        let lines = done
            .iter()
            .map(|done| format!("{}/{} {}{suffix}", done.kind.to_lowercase(), done.name, done.action));
        let lines = lines.chain((!self.dry_run).then(|| next.to_owned()));
        super::print(&lines.map(|line| one_line(&line, usize::MAX) + "\n").collect::<String>())
    }
}

/// A refusal, with one finding to a line.
fn explained(error: hub::Error) -> anyhow::Error {
    let denials = Vec::from_iter(error.denials().into_iter().map(|denial| denial.text));
    if denials.is_empty() {
        error.into()
    } else {
        anyhow!("the hub refused this:\n  {}", denials.join("\n  "))
    }
}

/// Patches the object as it was read, and reads it again whenever someone else has written first.
pub async fn change<T: FleetObject>(
    hub: &Hub,
    mut object: T,
    part: hub::Target,
    patch: impl Fn(&T) -> anyhow::Result<Value>,
) -> anyhow::Result<T> {
    let (key, uid) = (object.meta().key(), object.meta().uid.clone());
    for _ in 0..MAX_TRIES {
        match hub.patch(object.meta(), part, patch(&object)?).await {
            Err(error) if error.is_lost_race() => {}
            outcome => return outcome.map_err(explained),
        }
        let stored = hub.get::<T>(&key).await?.filter(|stored| stored.meta().uid == uid);
        object = stored.with_context(|| format!("{} has just been deleted", quoted(&key.name)))?;
    }
    Err(anyhow!("{} keeps changing. Try again", quoted(&key.name)))
}

pub async fn stop(hub: &Hub, run: &Run, hold: Hold<'_>) -> anyhow::Result<Done> {
    let stored = change(hub, run.clone(), hub::Target::Object, |run| Ok(run.stop_patch(hold))).await?;
    let action = if stored.spec.state == RunState::Stop { "stopped and held" } else { "held" };
    Ok(Done::new(Kind::Run, run.metadata.key(), action))
}

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct Exempt {
    /// Exempt this run from freezes, for this reason. A policy names the groups that may
    #[arg(long = "exempt", value_name = "REASON")]
    pub reason: Option<String>,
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

/// A dry run comes before any stop, so that nothing is stopped for a run that would be refused.
pub async fn create(target: &Target, new: &NewRun<'_>, options: &Options) -> anyhow::Result<Vec<Done>> {
    let hub = options.writer(&target.hub);
    if !new.replaces.is_empty() {
        let rehearsal = if options.dry_run { hub.clone() } else { hub.dry_run().showing_warnings(|_| {}) };
        if let Err(error) = rehearsal.create::<Run>(&new.key, new.body()).await {
            let denials = error.denials();
            let are_conflicts = denials.iter().all(|denial| denial.rule == Some(Rule::RunConflict));
            if !are_conflicts || !(1..=new.conflicts_to_clear()).contains(&denials.len()) {
                return Err(explained(error));
            }
        }
    }
    let mut done = Vec::new();
    for run in new.replaces.iter().rev() {
        done.push(stop(&hub, run, Hold::Superseded(&new.key.name)).await?);
    }
    let mut action = "started";
    if !options.dry_run || new.replaces.is_empty() {
        match hub.create::<Run>(&new.key, new.body()).await.map_err(explained) {
            Ok(stored) if stored.hold().is_some() => action = "created and held",
            Ok(_) => {}
            Err(error) if new.replaces.is_empty() => return Err(error),
            Err(error) => {
                let stopped = listed_names(new.replaces.iter().map(|run| &run.metadata.name));
                return Err(error.context(format!("{stopped} is stopped, but no new run was started")));
            }
        }
    }
    done.push(Done::new(Kind::Run, new.key.clone(), action));
    Ok(done)
}
