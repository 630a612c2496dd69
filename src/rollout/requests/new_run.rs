//! Starting a release, and rolling one back.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::commands;
use super::existing_run::{Reasons, runs_meant};
use super::refusal::Refusal;
use crate::api::keys::{ALL_ACTIVE, FIELD_MANAGER, FOLLOWS, RESTORES, ROLLBACK, SUPERSEDES};
use crate::api::{Key, Kind, Labels, Meta, Run, RunSpec, RunState, Writer};
use crate::model::history::{last_good, last_release_of};
use crate::model::plan::stored_snapshots;
use crate::model::proposal::{self, Purpose};
use crate::model::{PartialModel, PlacementModel};
use crate::text::{did_you_mean, listed_names, quoted};

const MAX_CHOICES: usize = 5;

/// What is left out is worked out from the placement's stored runs.
#[derive(Default)]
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
    /// The run that released that snapshot, if one is stored.
    pub origin: Option<&'a Run>,
}

impl<'a> NewRun<'a> {
    pub fn start(
        partial: &'a PartialModel,
        mut options: RunOptions,
        follow: Option<EarlierRun>,
        supersede: Option<EarlierRun>,
    ) -> Result<Self, Refusal> {
        let model = partial.with_all(&[Kind::Run])?;
        options.strategy = options.strategy.or(usual_strategy(model).map(Into::into));
        let mut new = Self::new(partial, Purpose::Release, options)?;
        if let Some(ahead) = earlier_run(model, follow.as_ref())? {
            new.annotations.insert(FOLLOWS, ahead.metadata.name.clone());
        }
        if let Some(old) = earlier_run(model, supersede.as_ref())? {
            let replaces = match supersede {
                Some(EarlierRun::Current) if follow.is_none() => runs_meant(partial, None)?,
                _ => old.is_active_or_policy_held().then_some(old).into_iter().collect::<Vec<_>>(),
            };
            new.supersede(old, replaces);
        }
        Ok(new)
    }

    /// With `current_overrides` it goes back to the snapshot only.
    pub fn rollback(
        partial: &'a PartialModel,
        mut options: RunOptions,
        current_overrides: bool,
    ) -> Result<Rollback<'a>, Refusal> {
        let model = partial.with_all(&[Kind::Run])?;
        let name = quoted(&model.key.name);
        if model.placement().is_some_and(|placement| !placement.is_staged()) {
            let way_out = "Revert the change on the hub, and that rolls out";
            return Err(format!("placement {name} has a rolling update, and no runs. {way_out}").into());
        }
        let (origin, index) = match options.snapshot {
            Some(index) => (last_release_of(index, model), index),
            None => {
                // Bindings only refine the choice, and a rollback must not need more rights than to make its
                // run.
                let (run, index) = last_good(model).ok_or_else(|| {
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
        if partial.has_all(Kind::ResourceSnapshot) && !model.snapshot_masters().contains_key(&index) {
            let stored = stored_snapshots(model);
            return Err(format!("placement {name} has no snapshot {index} to go back to ({stored})").into());
        }
        options.snapshot = Some(index);
        let mut usual = released_strategies(model);
        if usual.is_empty() && model.runs.iter().any(Run::is_initialized) {
            usual = model.strategies.names().collect();
        }
        options.strategy = options.strategy.or(usual.pop().map(Into::into));
        let mut run = Self::new(partial, Purpose::Rollback, options)?;
        run.annotations.insert(ROLLBACK, "true".into());
        let origin = origin.filter(|origin| origin.has_succeeded());
        if let Some(origin) = origin.filter(|_| !current_overrides) {
            run.annotations.insert(RESTORES, origin.metadata.name.clone());
        }
        if let Some(old) = earlier_run(model, Some(&EarlierRun::Current))? {
            run.supersede(old, runs_meant(partial, None)?);
        }
        Ok(Rollback { run, index, origin })
    }

    fn supersede(&mut self, old: &Run, replaces: Vec<&'a Run>) {
        let name = if replaces.len() > 1 { ALL_ACTIVE } else { &old.metadata.name };
        self.annotations.insert(SUPERSEDES, name.into());
        self.replaces = replaces;
    }

    fn new(partial: &PartialModel, purpose: Purpose, options: RunOptions) -> Result<Self, Refusal> {
        let model = partial.with_all(&[Kind::Run])?;
        let strategy_name = options.strategy.ok_or_else(|| strategy_unclear(partial, purpose))?;
        Ok(Self {
            key: model.key.sibling(&options.name.unwrap_or_else(|| proposal::next(purpose, model))),
            spec: RunSpec {
                placement_name: model.key.name.clone(),
                strategy_name,
                resource_snapshot_index: options.snapshot.map(|index| index.to_string()).unwrap_or_default(),
                state: RunState::Run,
                fault: None,
            },
            annotations: options.reasons.annotations(),
            replaces: Vec::new(),
        })
    }

    /// As it would first be stored.
    pub fn run(&self) -> Run {
        let annotations: Labels =
            self.annotations.iter().map(|(key, text)| ((*key).to_owned(), text.clone())).collect();
        let Key { namespace, name } = self.key.clone();
        let managed_fields = vec![Writer { manager: FIELD_MANAGER.into(), ..Writer::default() }].into();
        let metadata =
            Meta { namespace, name, annotations: annotations.into(), managed_fields, ..Meta::default() };
        Run { metadata, spec: self.spec.clone(), ..Run::default() }
    }

    pub fn body(&self) -> Value {
        json!({"metadata": {"annotations": self.annotations}, "spec": self.spec})
    }
}

fn strategy_unclear(partial: &PartialModel, purpose: Purpose) -> Refusal {
    let model = partial.seen();
    let name = quoted(&partial.key().name);
    let cause = if released_strategies(model).is_empty() {
        format!("placement {name} has had no release to take the strategy from")
    } else {
        format!("the releases of placement {name} have used different strategies")
    };
    match (partial.with_all(&[Kind::Strategy]), purpose) {
        (Err(unread), _) => format!("{cause}, and {unread}. Name one with --strategy").into(),
        _ if model.strategies.is_empty() => {
            format!("placement {name} needs a strategy, and there is none").into()
        }
        (_, Purpose::Release) if model.strategies.iter().count() <= MAX_CHOICES => Refusal {
            commands: model
                .strategies
                .names()
                .map(|strategy| commands::start(&model.key, strategy))
                .collect(),
            ..format!("{cause}. Say which with --strategy:").into()
        },
        _ => format!("{cause}. Name one with --strategy ({})", listed_names(model.strategies.names())).into(),
    }
}

/// With nothing unfinished there is no current run to follow or replace, so a pipeline can always ask for
/// that.
fn earlier_run<'a>(model: &'a PlacementModel, which: Option<&EarlierRun>) -> Result<Option<&'a Run>, String> {
    match which {
        None => Ok(None),
        Some(EarlierRun::Current) => Ok(model.current_run().filter(|run| !run.has_succeeded())),
        Some(EarlierRun::Named(name)) => model.runs.get(name).map(Some).ok_or_else(|| {
            let hint = did_you_mean(name, model.runs.names());
            format!("placement {} has no run {}{hint}", quoted(&model.key.name), quoted(name))
        }),
    }
}

/// The one that all the placement's releases have gone by, or before the first, the only one that there is.
pub fn usual_strategy(model: &PlacementModel) -> Option<&str> {
    let mut usual = released_strategies(model);
    if usual.is_empty() {
        usual = model.strategies.names().collect();
    }
    usual.dedup();
    if let [only] = usual[..] { Some(only) } else { None }
}

/// The strategies that the placement's releases have gone by, oldest first. A rollback's may be a shortcut.
pub fn released_strategies(model: &PlacementModel) -> Vec<&str> {
    let is_release = |run: &&Run| run.is_initialized() && run.metadata.annotation(ROLLBACK).is_none();
    model.runs_by_age().into_iter().filter(is_release).map(|run| run.spec.strategy_name.as_str()).collect()
}
