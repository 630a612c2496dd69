//! Starting a release, and rolling one back.

use serde_json::json;

use super::commands;
use super::existing_run::{Reasons, runs_meant};
use super::refusal::Refusal;
use crate::api::keys::{ALL_ACTIVE, FOLLOWS, RESTORE_SECRETS, RESTORES, ROLLBACK, SUPERSEDES, WITHDRAWS};
use crate::api::{Kind, Run, StoredRun, Withdrawn};
use crate::model::history::{NoWay, Undo, WayBack};
use crate::model::plan::stored_snapshots;
use crate::model::proposal::{ProposedRun, Purpose, RunRequest};
use crate::model::{PartialModel, PlacementModel};
use crate::text::{did_you_mean, listed_names, quoted, shell_word};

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
    pub proposed: ProposedRun,
    /// The runs to stop, oldest first.
    pub replaces: Vec<&'a Run>,
}

#[derive(Clone, Copy, Default)]
pub struct RollbackOptions<'a> {
    pub undo: Undo<'a>,
    /// It goes back to the snapshot only.
    pub current_overrides: bool,
    pub restore_secrets: bool,
}

pub struct Rollback<'a> {
    pub run: NewRun<'a>,
    pub index: u64,
    /// The run that released that snapshot, if one is stored.
    pub origin: Option<&'a StoredRun>,
    /// `None` if that is left to admission, which goes by the bindings.
    pub undone: Option<&'a StoredRun>,
}

impl<'a> NewRun<'a> {
    pub fn start(
        partial: &'a PartialModel,
        mut options: RunOptions,
        follow: Option<EarlierRun>,
        supersede: Option<EarlierRun>,
    ) -> Result<Self, Refusal> {
        let model = partial.with_all(&[Kind::Run])?;
        options.strategy = options.strategy.or(model.history().usual_strategy().map(Into::into));
        let mut new = Self::new(partial, Purpose::Release, options)?;
        if let Some(ahead) = earlier_run(model, follow.as_ref())? {
            new.proposed.annotations.insert(FOLLOWS, ahead.name().into());
        }
        if supersede == Some(EarlierRun::Current)
            && let Some(rollback) = model.history().unfinished_rollback_run()
        {
            let name = &rollback.metadata.name;
            let message = format!(
                "rollback {} has not ended, and gives way only to a run that names it. Wait for it, or use --supersede={}",
                quoted(name),
                shell_word(name)
            );
            return Err(message.into());
        }
        if let Some(old) = earlier_run(model, supersede.as_ref())? {
            let replaces = match supersede {
                Some(EarlierRun::Current) if follow.is_none() => runs_meant(partial, None)?,
                _ => old.full().filter(|old| old.is_active_or_policy_held()).into_iter().collect::<Vec<_>>(),
            };
            let name = if replaces.len() > 1 { ALL_ACTIVE } else { old.name() };
            new.proposed.annotations.insert(SUPERSEDES, name.into());
            new.replaces = replaces;
        }
        Ok(new)
    }

    pub fn rollback(
        partial: &'a PartialModel,
        mut options: RunOptions,
        RollbackOptions { undo, current_overrides, restore_secrets }: RollbackOptions,
    ) -> Result<Rollback<'a>, Refusal> {
        let model = partial.with_all(&[Kind::Run])?;
        let name = quoted(&model.key.name);
        if model.placement().is_some_and(|placement| !placement.is_staged()) {
            let way_out = "Revert the change on the hub, and that rolls out";
            return Err(format!("placement {name} has a rolling update, and no runs. {way_out}").into());
        }
        // Bindings only refine the other choices, and a rollback must not need more rights than to make its run.
        if let Undo::Stage(_) = undo {
            partial.with_all(&[Kind::Binding])?;
        }
        let history = model.history();
        let refusal = |no_way| without_way_back(no_way, partial);
        let (undone, origin, index) = match options.snapshot {
            Some(index) => (history.named(undo).map_err(refusal)?, history.last_release_of(index), index),
            None => {
                let WayBack { undone, to, index } = history.way_back(undo).map_err(refusal)?;
                (undone, Some(to), index)
            }
        };
        if partial.has_all(Kind::ResourceSnapshot) && !model.snapshot_masters().contains_key(&index) {
            let stored = stored_snapshots(model);
            return Err(format!("placement {name} has no snapshot {index} to go back to ({stored})").into());
        }
        options.snapshot = Some(index);
        let mut usual = model.history().released_strategies();
        if usual.is_empty() && model.runs.iter().any(StoredRun::is_initialized) {
            usual = model.strategies.names().collect();
        }
        options.strategy = options.strategy.or(usual.pop().map(Into::into));
        let mut run = Self::new(partial, Purpose::Rollback, options)?;
        run.proposed.annotations.insert(ROLLBACK, "true".into());
        let origin = origin.filter(|origin| origin.has_succeeded());
        if let Some(origin) = origin.filter(|_| !current_overrides) {
            run.proposed.annotations.insert(RESTORES, origin.name().into());
        }
        if let Some(undone) = undone {
            run.proposed.annotations.insert(WITHDRAWS, json!([Withdrawn::of(undone)]).to_string());
        }
        if restore_secrets {
            run.proposed.annotations.insert(RESTORE_SECRETS, "true".into());
        }
        run.replaces = runs_meant(partial, None)?;
        // With `*`, a run that CI starts at this very moment cannot keep the rollback out.
        let halted = earlier_run(model, Some(&EarlierRun::Current))?.filter(|_| run.replaces.is_empty());
        run.proposed.annotations.insert(SUPERSEDES, halted.map_or(ALL_ACTIVE, StoredRun::name).into());
        Ok(Rollback { run, index, origin, undone })
    }

    fn new(partial: &PartialModel, purpose: Purpose, options: RunOptions) -> Result<Self, Refusal> {
        let model = partial.with_all(&[Kind::Run])?;
        let strategy_name = options.strategy.ok_or_else(|| strategy_unclear(partial, purpose))?;
        let request =
            RunRequest { purpose, name: options.name, strategy: strategy_name, snapshot: options.snapshot };
        Ok(Self {
            proposed: ProposedRun { annotations: options.reasons.annotations(), ..model.propose(request) },
            replaces: Vec::new(),
        })
    }
}

fn without_way_back(no_way: NoWay, partial: &PartialModel) -> Refusal {
    let stored = || {
        let model = partial.with_all(&[Kind::ResourceSnapshot]);
        model.map_or_else(|unread| unread.to_string(), stored_snapshots)
    };
    match no_way {
        NoWay::Misnamed(cause) => cause.into(),
        NoWay::Ambiguous(cause, runs) if runs.is_empty() => format!(
            "{cause}, and no earlier release is stored. Name a snapshot with --snapshot ({})",
            stored()
        )
        .into(),
        NoWay::Ambiguous(cause, runs) => Refusal {
            commands: runs.iter().map(|run| commands::rollback_from(partial.seen(), run.name())).collect(),
            ..format!("{cause}. Say which run to undo:").into()
        },
        NoWay::Unknown => Refusal::from(format!(
            "the stored runs of placement {} do not say which snapshot to go back to. \
                 Name one with --snapshot ({})",
            quoted(&partial.key().name),
            stored()
        )),
    }
}

fn strategy_unclear(partial: &PartialModel, purpose: Purpose) -> Refusal {
    let model = partial.seen();
    let name = quoted(&partial.key().name);
    let cause = if model.history().released_strategies().is_empty() {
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
            commands: model.strategies.names().map(|strategy| commands::start(model, strategy)).collect(),
            ..format!("{cause}. Say which with --strategy:").into()
        },
        _ => format!("{cause}. Name one with --strategy ({})", listed_names(model.strategies.names())).into(),
    }
}

/// With nothing unfinished there is no current run to follow or replace, so a pipeline can always ask for
/// that.
fn earlier_run<'a>(
    model: &'a PlacementModel,
    which: Option<&EarlierRun>,
) -> Result<Option<&'a StoredRun>, String> {
    match which {
        None => Ok(None),
        Some(EarlierRun::Current) => Ok(model.history().current_run().filter(|run| !run.has_succeeded())),
        Some(EarlierRun::Named(name)) => model.stored_run(name).map(Some).ok_or_else(|| {
            let hint = did_you_mean(name, model.runs.names());
            format!("placement {} has no run {}{hint}", quoted(&model.key.name), quoted(name))
        }),
    }
}
