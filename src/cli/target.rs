//! Finds the run or placement that a command names, with whatever the user may read.

use anyhow::{anyhow, bail};

use super::connection::Connection;
use super::reading::{self, Depth, if_allowed};
use super::rights::Forbidden;
use crate::api::{Key, Kind, Run};
use crate::hub::Hub;
use crate::hub::summaries::{self, Area};
use crate::model::PartialModel;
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
            let model = reading::one(&hub, &placement, run.as_deref(), depth).await?;
            return Ok(Self { hub, model, run, flags: connection.flags() });
        }
        Err(not_found(&hub, &keys, only.unwrap_or("run or placement"), refusal).await)
    }

    pub fn named_run(&self) -> Option<&Run> {
        self.model.seen().runs.get(self.run.as_ref()?)
    }

    /// A command to suggest, on an object of this scope and namespace.
    pub fn command(&self, verb: &str, name: &str) -> String {
        commands::fleetgate(verb, &self.model.key().sibling(name)) + &self.flags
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
