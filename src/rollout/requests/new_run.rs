//! Starting a release, and rolling one back.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::existing_run::{Reasons, runs_meant};
use super::refusal::Refusal;
use crate::api::keys::{FOLLOWS, ROLLBACK, SUPERSEDES};
use crate::api::{Key, Kind, Run, RunSpec, RunState, parse_index};
use crate::api::{Labels, Meta};
use crate::fleet::{Fleet, PartialFleet};
use crate::rollout::plan::stored_snapshots;
use crate::rollout::rollback::last_good;
use crate::text::{did_you_mean, listed_names, quoted};

/// What is left out is worked out from the placement's stored runs.
pub struct RunOptions {
    pub name: Option<String>,
    pub strategy: Option<String>,
    pub snapshot: Option<u64>,
    pub reasons: Reasons,
}

#[derive(Clone, PartialEq)]
pub enum EarlierRun {
    Current,
    Named(String),
}

/// A run to create.
pub struct NewRun<'a> {
    pub key: Key,
    pub spec: RunSpec,
    annotations: BTreeMap<&'static str, String>,
    /// The runs to stop, oldest first.
    pub replaces: Vec<&'a Run>,
}

pub struct Rollback<'a> {
    pub run: NewRun<'a>,
    pub index: u64,
    /// The run that released that snapshot, unless a person named it.
    pub origin: Option<&'a Run>,
}

impl<'a> NewRun<'a> {
    pub fn start(
        partial: &'a PartialFleet,
        mut options: RunOptions,
        follow: Option<EarlierRun>,
        supersede: Option<EarlierRun>,
    ) -> Result<Self, Refusal> {
        let fleet = partial.with_all(&[Kind::Run])?;
        options.strategy = options.strategy.or(usual_strategy(fleet).map(Into::into));
        let mut new = Self::new(partial, "run", options)?;
        if let Some(ahead) = earlier_run(fleet, follow.as_ref())? {
            new.annotations.insert(FOLLOWS, ahead.metadata.name.clone());
        }
        if let Some(old) = earlier_run(fleet, supersede.as_ref())? {
            new.annotations.insert(SUPERSEDES, old.metadata.name.clone());
            if supersede == Some(EarlierRun::Current) && follow.is_none() {
                new.replaces = runs_meant(partial, None)?;
            } else if old.is_active_or_policy_held() {
                new.replaces.push(old);
            }
        }
        Ok(new)
    }

    pub fn rollback(partial: &'a PartialFleet, mut options: RunOptions) -> Result<Rollback<'a>, Refusal> {
        let fleet = partial.with_all(&[Kind::Run])?;
        let name = quoted(&fleet.key.name);
        if fleet.placement().is_some_and(|placement| !placement.is_staged()) {
            let way_out = "Revert the change on the hub, and that rolls out";
            return Err(format!("placement {name} has a rolling update, and no runs. {way_out}").into());
        }
        let (origin, index) = match options.snapshot {
            Some(index) => (None, index),
            None => {
                // Bindings only refine the choice, and a rollback must not need more rights than to make its
                // run.
                let (run, index) = last_good(fleet).ok_or_else(|| {
                    let stored = partial.with_all(&[Kind::ResourceSnapshot]);
                    format!(
                        "the stored runs of placement {name} do not say which snapshot to go back to. \
                         Name one with --snapshot ({})",
                        stored.map_or_else(|unread| unread.to_string(), stored_snapshots)
                    )
                })?;
                (Some(run), index)
            }
        };
        options.snapshot = Some(index);
        let mut usual = released_strategies(fleet);
        if usual.is_empty() && fleet.runs.iter().any(Run::is_initialized) {
            usual = fleet.strategies.names().collect();
        }
        options.strategy = options.strategy.or(usual.pop().map(Into::into));
        let mut run = Self::new(partial, "rollback", options)?;
        run.annotations.insert(ROLLBACK, "true".into());
        if let Some(old) = earlier_run(fleet, Some(&EarlierRun::Current))? {
            run.annotations.insert(SUPERSEDES, old.metadata.name.clone());
        }
        run.replaces = runs_meant(partial, None)?;
        Ok(Rollback { run, index, origin })
    }

    /// Without a name it is `<placement>-<purpose>-<n>`.
    fn new(partial: &PartialFleet, purpose: &str, options: RunOptions) -> Result<Self, Refusal> {
        let fleet = partial.with_all(&[Kind::Run])?;
        let strategy_name = options.strategy.ok_or_else(|| {
            let choice = match partial.with_all(&[Kind::Strategy]) {
                Ok(fleet) if fleet.strategies.is_empty() => "there is none".into(),
                Ok(fleet) => format!("there are {}", listed_names(fleet.strategies.names())),
                Err(unread) => unread.to_string(),
            };
            let name = quoted(&fleet.key.name);
            format!("no one strategy is usual for placement {name}, so name one with --strategy ({choice})")
        })?;
        Ok(Self {
            key: fleet.key.sibling(&options.name.unwrap_or_else(|| next_name(fleet, purpose))),
            spec: RunSpec {
                placement_name: fleet.key.name.clone(),
                strategy_name,
                resource_snapshot_index: options.snapshot.map(|index| index.to_string()).unwrap_or_default(),
                state: RunState::Run,
                fault: None,
            },
            annotations: options.reasons.annotations(),
            replaces: Vec::new(),
        })
    }

    /// The run at the head of the line. It goes on until this one is stored, which therefore supersedes it.
    pub fn last_to_stop(&self) -> Option<&'a Run> {
        self.replaces.iter().find(|run| run.is_active()).or(self.replaces.first()).copied()
    }

    /// As it would first be stored.
    pub fn run(&self) -> Run {
        let annotations =
            Labels::from_iter(self.annotations.iter().map(|(key, text)| ((*key).to_owned(), text.clone())));
        let Key { namespace, name } = self.key.clone();
        let metadata = Meta { namespace, name, annotations: annotations.into(), ..Meta::default() };
        Run { metadata, spec: self.spec.clone(), ..Run::default() }
    }

    pub fn body(&self) -> Value {
        let mut annotations = self.annotations.clone();
        if let Some(old) = self.last_to_stop() {
            annotations.insert(SUPERSEDES, old.metadata.name.clone());
        }
        json!({"metadata": {"annotations": annotations}, "spec": self.spec})
    }

    /// How many runs admission finds in this one's way until `replaces` are stopped. It excuses the
    /// superseded one.
    pub fn conflicts_to_clear(&self) -> usize {
        self.replaces.iter().filter(|run| run.is_active()).count().saturating_sub(1)
    }
}

/// With nothing unfinished there is no current run to follow or replace, so a pipeline can always ask for
/// that.
fn earlier_run<'a>(fleet: &'a Fleet, which: Option<&EarlierRun>) -> Result<Option<&'a Run>, String> {
    match which {
        None => Ok(None),
        Some(EarlierRun::Current) => Ok(fleet.current_run().filter(|run| !run.has_succeeded())),
        Some(EarlierRun::Named(name)) => fleet.runs.get(name).map(Some).ok_or_else(|| {
            let hint = did_you_mean(name, fleet.runs.names());
            format!("placement {} has no run {}{hint}", quoted(&fleet.key.name), quoted(name))
        }),
    }
}

/// The one that all the placement's releases have gone by, or before the first, the only one that there is.
pub fn usual_strategy(fleet: &Fleet) -> Option<&str> {
    let mut usual = released_strategies(fleet);
    if usual.is_empty() {
        usual = fleet.strategies.names().collect();
    }
    usual.dedup();
    if let [only] = usual[..] { Some(only) } else { None }
}

/// The strategies that the placement's releases have gone by, oldest first. A rollback's may be a shortcut.
fn released_strategies(fleet: &Fleet) -> Vec<&str> {
    let is_release = |run: &&Run| run.is_initialized() && run.metadata.annotation(ROLLBACK).is_none();
    fleet.runs_by_age().into_iter().filter(is_release).map(|run| run.spec.strategy_name.as_str()).collect()
}

fn next_name(fleet: &Fleet, purpose: &str) -> String {
    // With the purpose and a number, this fits the 63 characters that a run's name may have.
    let stem: String = fleet.key.name.chars().take(45).collect();
    let prefix = format!("{}-{purpose}-", stem.trim_end_matches(['-', '.']));
    let last = fleet.runs.names().filter_map(|name| parse_index(name.strip_prefix(&prefix)?)).max();
    format!("{prefix}{}", last.unwrap_or(0) + 1)
}
