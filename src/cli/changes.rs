//! The writes that several commands share, and how their outcome is told.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::target::Target;
use super::terminal::{self, Format};
use crate::api::keys::{FREEZE_EXEMPTION, ROLLBACK};
use crate::api::kind::Kind;
use crate::api::meta::{FleetObject, Key};
use crate::api::run::{Link, Run, RunSpec, RunState, SUPERSEDED_HOLD};
use crate::api::snapshot::parse_index;
use crate::api::strategy::Strategy;
use crate::fleet::Fleet;
use crate::hub::{self, Hub};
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
pub fn explained(error: hub::Error) -> anyhow::Error {
    match &error.causes()[..] {
        [] => error.into(),
        causes => anyhow!("the hub refused this:\n  {}", causes.join("\n  ")),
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

pub async fn stop(hub: &Hub, run: &Run, reason: &str) -> anyhow::Result<Done> {
    let stored = change(hub, run.clone(), hub::Target::Object, |run| Ok(run.stop_patch(reason))).await?;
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

/// A run to create.
pub struct NewRun {
    pub key: Key,
    pub spec: RunSpec,
    pub annotations: Vec<(&'static str, String)>,
}

impl NewRun {
    /// Without a name it is `<placement>-<purpose>-<n>`.
    pub fn on(
        fleet: &Fleet,
        purpose: &str,
        name: Option<String>,
        strategy_name: String,
        snapshot: Option<u64>,
    ) -> Self {
        let spec = RunSpec {
            placement_name: fleet.key.name.clone(),
            strategy_name,
            resource_snapshot_index: snapshot.map(|index| index.to_string()).unwrap_or_default(),
            state: RunState::Run,
        };
        Self {
            key: fleet.key.sibling(&name.unwrap_or_else(|| next_name(fleet, purpose))),
            spec,
            annotations: Vec::new(),
        }
    }

    pub fn link(&mut self, link: Link, earlier: &Run) {
        self.annotations.push((link.request(), earlier.metadata.name.clone()));
    }

    pub fn exempt(&mut self, exempt: Exempt) {
        self.annotations.extend(exempt.reason.map(|reason| (FREEZE_EXEMPTION, reason)));
    }

    async fn create(&self, hub: &Hub) -> Result<Run, hub::Error> {
        let annotations: serde_json::Map<_, _> =
            self.annotations.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect();
        hub.create(&self.key, json!({"metadata": {"annotations": annotations}, "spec": self.spec})).await
    }

    /// Stops `replaced` first, since KubeFleet's controller would abort one of two active runs. A dry run
    /// comes before that, so that nothing is stopped for a run that would be refused.
    pub async fn release(
        &self,
        target: &Target,
        replaced: &[&Run],
        options: &Options,
    ) -> anyhow::Result<Vec<Done>> {
        let (hub, mut done) = (options.writer(&target.hub), Vec::new());
        if !replaced.is_empty() {
            let is_to_be_stopped = |cause: &String| {
                replaced.iter().any(|run| {
                    cause.contains(&format!("run {} is still rolling out", quoted(&run.metadata.name)))
                })
            };
            let rehearsal =
                if options.dry_run { hub.clone() } else { hub.dry_run().showing_warnings(|_| {}) };
            match self.create(&rehearsal).await {
                Err(error) if error.causes().is_empty() || !error.causes().iter().all(is_to_be_stopped) => {
                    return Err(explained(error));
                }
                _ => {}
            }
        }
        for run in replaced.iter().rev() {
            done.push(stop(&hub, run, &format!("{SUPERSEDED_HOLD}{}", self.key.name)).await?);
        }
        let mut action = "started";
        if !options.dry_run || replaced.is_empty() {
            let stored = self.create(&hub).await.map_err(|error| match replaced {
                [] => explained(error),
                _ => explained(error).context(format!(
                    "{} is stopped, but no new run was started",
                    listed_names(replaced.iter().map(|run| &run.metadata.name))
                )),
            })?;
            action = if stored.hold().is_some() { "created and held" } else { action };
        }
        done.push(Done::new(Kind::Run, self.key.clone(), action));
        Ok(done)
    }
}

/// The strategies that the placement's releases have really gone by, oldest first, or else all that exist.
pub fn usual_strategies(fleet: &Fleet) -> Vec<&str> {
    let releases = fleet
        .runs_by_age()
        .into_iter()
        .filter(|run| run.is_initialized() && run.metadata.annotation(ROLLBACK).is_none());
    let used: Vec<&str> = releases.map(|run| run.spec.strategy_name.as_str()).collect();
    if used.is_empty() { fleet.strategies.names().collect() } else { used }
}

/// Our loop would wait for a misspelt strategy for ever, with the old run already stopped.
pub async fn existing_strategy(target: &Target, name: Option<&str>) -> anyhow::Result<String> {
    let known = || target.fleet.strategies.names();
    let name = name.with_context(|| {
        let choice = if known().next().is_none() {
            "there is none".into()
        } else {
            format!("there are {}", listed_names(known()))
        };
        format!(
            "no one strategy is usual for placement {}, so name one with --strategy ({choice})",
            quoted(&target.fleet.key.name)
        )
    })?;
    if let Ok(None) = target.hub.get::<Strategy>(&target.fleet.key.sibling(name)).await {
        bail!("strategy {} does not exist{}", quoted(name), did_you_mean(name, known()));
    }
    Ok(name.to_owned())
}

fn next_name(fleet: &Fleet, purpose: &str) -> String {
    // With the purpose and a number, this fits the 63 characters that a run's name may have.
    let stem: String = fleet.key.name.chars().take(45).collect();
    let prefix = format!("{}-{purpose}-", stem.trim_end_matches(['-', '.']));
    let last = fleet.runs.names().filter_map(|name| parse_index(name.strip_prefix(&prefix)?)).max();
    format!("{prefix}{}", last.unwrap_or(0) + 1)
}
