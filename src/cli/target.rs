//! Finds the run or placement that a command names, with whatever the user may read.

use anyhow::{anyhow, bail};

use super::connection::Connection;
use super::rights::Forbidden;
use crate::api::{Key, Kind, Run};
use crate::hub::load::{self, Query, RunsInFull, Wanted, if_allowed};
use crate::hub::summaries::{self, Area};
use crate::hub::{self, Hub};
use crate::model::history::Recent;
use crate::model::{PartialModel, PlacementModel};
use crate::rollout::requests::{Refusal, commands};
use crate::text::{did_you_mean, quoted, shell_word};

pub const HELP: &str = "A run or a placement; run/NAME or placement/NAME if a name is both";

pub struct Target {
    pub hub: Hub,
    pub model: PartialModel,
    /// Set if a run was named, and not its placement.
    run: Option<String>,
    flags: String,
}

impl Target {
    /// Without `-n`, cluster-scoped objects come first, and then those in the context's namespace.
    pub async fn find(connection: &Connection, text: &str, depth: Depth) -> anyhow::Result<Self> {
        Ok(Self::find_and(connection, text, depth, async |_, _| ()).await?.0)
    }

    /// The same, with more reads of the placement that go on while its model is loaded.
    pub async fn find_and<T>(
        connection: &Connection,
        text: &str,
        depth: Depth,
        more: impl AsyncFnOnce(&Hub, &Key) -> T,
    ) -> anyhow::Result<(Self, T)> {
        let hub = connection.hub().await?;
        let (only, name) = match text.split_once('/') {
            Some((kind @ ("run" | "placement"), name)) => (Some(kind), name),
            Some(_) => bail!(
                "{} is no name. Write NAME, run/NAME or placement/NAME, and give a namespace with -n",
                quoted(text)
            ),
            None => (None, text),
        };
        let namespaces = match &connection.namespace {
            Some(namespace) => vec![Some(namespace.clone())],
            None => vec![None, Some(hub.default_namespace().to_owned())],
        };
        let keys: Vec<Key> =
            namespaces.into_iter().map(|namespace| Key { namespace, name: name.into() }).collect();
        let mut refusal = None;
        for key in &keys {
            let (run, placement) = tokio::join!(hub.get::<Run>(key), hub.get_meta(Kind::Placement, key));
            let errors = [run.as_ref().err(), placement.as_ref().err()];
            refusal = refusal.or(errors
                .into_iter()
                .flatten()
                .find(|it| it.is_forbidden())
                .map(ToString::to_string));
            let run = if_allowed(run)?.flatten();
            let placement = if_allowed(placement)?.flatten();
            if let (Some(run), None, Some("placement")) = (&run, &placement, only) {
                bail!("{} is a run. Name its placement, {}", quoted(name), quoted(&run.spec.placement_name));
            }
            let (placement, run) = match (run, placement, only) {
                (Some(_), Some(_), None) => bail!(
                    "{} is both a run and a placement. Write run/{1} or placement/{1}",
                    quoted(name),
                    shell_word(name)
                ),
                (Some(run), _, None | Some("run")) => {
                    (key.sibling(&run.spec.placement_name), Some(run.metadata.name))
                }
                (_, Some(_), None | Some("placement")) => (key.clone(), None),
                _ => continue,
            };
            let (model, read) =
                tokio::join!(depth.load(&hub, &placement, run.as_deref()), more(&hub, &placement));
            return Ok((Self { hub, model: model?, run, flags: connection.flags() }, read));
        }
        // A deleted placement lives on in its runs.
        for key in keys.iter().filter(|_| only != Some("run") && refusal.is_none()) {
            if let Ok(model) = depth.load(&hub, key, None).await
                && !model.seen().runs.is_empty()
            {
                let read = more(&hub, key).await;
                return Ok((Self { hub, model, run: None, flags: connection.flags() }, read));
            }
        }
        Err(not_found(&hub, &keys, only.unwrap_or("run or placement"), refusal).await)
    }

    /// The model lacks an archived run, unless that is the one which the command is about.
    pub async fn read_if_archived(&mut self, name: &str) -> hub::Result<()> {
        let placement = self.model.key();
        if self.model.seen().stored_run(name).is_none()
            && let Some(run) = self.hub.get::<Run>(&placement.sibling(name)).await?
            && run.spec.placement_name == placement.name
        {
            self.model.add_run(run.into());
        }
        Ok(())
    }

    pub fn named_run(&self) -> Option<&Run> {
        self.model.seen().full_run(self.run.as_ref()?)
    }

    /// A command to suggest, on one of the placement's runs.
    pub fn command(&self, verb: &str, run: &str) -> String {
        commands::on_run_named(verb, run, self.model.key()) + &self.flags
    }

    pub fn placement_command(&self, verb: &str) -> String {
        commands::on_placement(verb, self.model.seen()) + &self.flags
    }

    /// The error for a refusal, with commands that reach the same hub.
    pub fn refused(&self, Refusal { mut message, commands, lacks_permission }: Refusal) -> anyhow::Error {
        let gap = if commands.len() > 1 { "\n  " } else { " " };
        for command in commands {
            message += &format!("{gap}{command}{}", self.flags);
        }
        if lacks_permission { Forbidden(message).into() } else { anyhow!(message) }
    }
}

async fn not_found(hub: &Hub, keys: &[Key], noun: &str, refusal: Option<String>) -> anyhow::Error {
    let mut known = Vec::new();
    for key in keys {
        for kind in [Kind::Run, Kind::Placement] {
            let stored = summaries::keys(hub, kind, Area::around(key)).await;
            known.extend(stored.into_iter().flatten().map(|stored| stored.name));
        }
    }
    let name = keys.first().map_or("", |key| &key.name);
    let place = |key: &Key| {
        key.namespace
            .as_ref()
            .map_or("at cluster scope".into(), |namespace| format!("in namespace {}", quoted(namespace)))
    };
    let places = keys.iter().map(place).collect::<Vec<_>>().join(" or ");
    let hint = did_you_mean(name, known.iter().map(String::as_str).filter(|known| *known != name));
    let message = format!("found no {noun} {} {places}{hint}", quoted(name));
    match refusal {
        Some(refusal) => Forbidden(format!("{message}. Some could not be read: {refusal}")).into(),
        None => anyhow!("{message}. For another namespace, use -n"),
    }
}

/// How much of a placement a command reads.
#[derive(Clone, Copy)]
pub enum Depth {
    Runs,
    Approvals,
    /// With the strategy that each run went by, and the snapshots, which keep the names of deleted runs.
    Strategies,
    /// All that a view shows.
    View,
    /// All that planning a run takes. Of the runs, only the one that is named, if one is.
    Content,
    Rollback,
    History(Recent),
}

impl Depth {
    /// With the user's own rights. What they may not list is left unread, which is not the same as empty.
    pub async fn load(self, hub: &Hub, placement: &Key, run: Option<&str>) -> hub::Result<PartialModel> {
        use Kind::{Approval, Placement, ResourceSnapshot, Strategy};
        let (kinds, runs): (&[Kind], _) = match self {
            Self::Runs => (&[Placement, Kind::Run], RunsInFull::Unfinished),
            Self::Approvals => (&[Placement, Kind::Run, Approval], RunsInFull::Unfinished),
            Self::Strategies => (&[Placement, Kind::Run, Strategy, ResourceSnapshot], RunsInFull::ForNewRun),
            Self::View => (&Kind::ALL, RunsInFull::Shown),
            Self::Content => (&Kind::ALL, RunsInFull::ForNewRun),
            Self::Rollback => (&Kind::ALL, RunsInFull::ForRollback),
            Self::History(recent) => (&Kind::ALL, RunsInFull::Newest(recent)),
        };
        let wanted =
            Wanted { known: &PlacementModel::empty(placement), named_runs: run.into_iter().collect() };
        load::load_one(hub, &Query { placements: vec![wanted], kinds, runs, skips_forbidden: true }).await
    }
}
