//! Finds the run or placement that a command names, with whatever the user may read.

use anyhow::{anyhow, bail};

use super::connection::Connection;
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::meta::{FleetObject, Key};
use crate::api::placement::Placement;
use crate::api::run::Run;
use crate::fleet::{Fleet, Named};
use crate::hub::{self, Hub};
use crate::rules::commands;
use crate::text::{did_you_mean, quoted, shell_word};

pub const HELP: &str = "A run or a placement; run/NAME or placement/NAME if a name is both";

pub struct Target {
    pub hub: Hub,
    /// Only the placement and its runs, until [`Self::read_details`].
    pub fleet: Fleet,
    /// Set if a run was named, and not its placement.
    run: Option<String>,
    flags: String,
}

/// What the user may not read is left out.
pub fn readable<T: Default>(outcome: Result<T, hub::Error>) -> Result<T, hub::Error> {
    outcome.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}

fn named<T: FleetObject>(outcome: Result<Vec<T>, hub::Error>) -> Result<Named<T>, hub::Error> {
    Ok(readable(outcome)?.into_iter().collect())
}

impl Target {
    /// Without `-n`, cluster-scoped objects come first, and then those in the context's namespace.
    pub async fn find(connection: &Connection, text: &str) -> anyhow::Result<Self> {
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
            let (run, placement) = tokio::join!(hub.get::<Run>(key), hub.get::<Placement>(key));
            refusal =
                refusal.or(run.as_ref().err().filter(|error| error.is_forbidden()).map(ToString::to_string));
            let (run, placement) = (readable(run)?, readable(placement)?);
            if let (Some(run), None, Some("placement")) = (&run, &placement, only) {
                bail!("{} is a run. Name its placement, {}", quoted(name), quoted(&run.spec.placement_name));
            }
            let (placement, run) = match (
                run.filter(|_| only != Some("placement")),
                placement.filter(|_| only != Some("run")),
            ) {
                (None, None) => continue,
                (Some(_), Some(_)) => bail!(
                    "{} is both a run and a placement. Write run/{1} or placement/{1}",
                    quoted(name),
                    shell_word(name)
                ),
                (Some(run), None) => (key.sibling(&run.spec.placement_name), Some(run.metadata.name)),
                (None, Some(_)) => (key.clone(), None),
            };
            let mut target = Self {
                hub,
                fleet: Fleet { key: placement, ..Fleet::default() },
                run,
                flags: connection.flags(),
            };
            target.read_runs().await?;
            return Ok(target);
        }
        Err(not_found(&hub, &keys, only.unwrap_or("run or placement"), refusal).await)
    }

    pub fn named_run(&self) -> Option<&Run> {
        self.fleet.runs.get(self.run.as_ref()?)
    }

    /// From now on the target is this run, even if the placement was named.
    pub fn narrow_to(&mut self, run: String) {
        self.run = Some(run);
    }

    /// The run that was named, or every run of the placement that is active or waits out a freeze, oldest first.
    pub fn runs_meant(&self) -> Vec<&Run> {
        let active =
            || self.fleet.runs_by_age().into_iter().filter(|run| run.is_active_or_policy_held()).collect();
        self.named_run().map_or_else(active, |run| vec![run])
    }

    /// A command to suggest, on an object of this scope and namespace.
    pub fn command(&self, verb: &str, name: &str) -> String {
        commands::fleetgate(verb, &self.fleet.key.sibling(name)) + &self.flags
    }

    pub async fn read_runs(&mut self) -> Result<(), hub::Error> {
        let (hub, key) = (&self.hub, &self.fleet.key);
        let (runs, placement) = tokio::join!(hub.list_near::<Run>(key), hub.get::<Placement>(key));
        let runs = match (runs, &self.run) {
            (Err(error), Some(name)) if error.is_forbidden() => {
                Vec::from_iter(hub.get(&key.sibling(name)).await?)
            }
            (runs, _) => runs?,
        };
        self.fleet.runs = runs.into_iter().filter(|run| run.spec.placement_name == key.name).collect();
        self.fleet.placements = readable(placement)?.into_iter().collect();
        Ok(())
    }

    pub async fn read_details(&mut self) -> Result<(), hub::Error> {
        let (hub, key) = (&self.hub, &self.fleet.key);
        let (bindings, snapshots, approvals, strategies, policies) = tokio::join!(
            hub.list_labelled(key, PARENT_PLACEMENT),
            hub.list_labelled(key, PARENT_PLACEMENT),
            hub.list_near(key),
            hub.list_near(key),
            hub.policies(),
        );
        let fleet = &mut self.fleet;
        fleet.rollout_policies = named(policies)?;
        // Who may approve depends on the clusters' labels.
        if fleet.applicable_policies().any(|(_, policy)| policy.requires_approval()) {
            fleet.clusters = named(hub.list_near(&Key::default()).await)?;
        }
        (fleet.bindings, fleet.resource_snapshots) = (named(bindings)?, named(snapshots)?);
        (fleet.approvals, fleet.strategies) = (named(approvals)?, named(strategies)?);
        Ok(())
    }
}

async fn not_found(hub: &Hub, keys: &[Key], noun: &str, refusal: Option<String>) -> anyhow::Error {
    let mut known = Vec::new();
    for key in keys {
        let (runs, placements) = tokio::join!(hub.list_near::<Run>(key), hub.list_near::<Placement>(key));
        known.extend(runs.into_iter().flatten().map(|run| run.metadata.name));
        known.extend(placements.into_iter().flatten().map(|placement| placement.metadata.name));
    }
    let name = keys.first().map_or("", |key| &key.name);
    let place = |key: &Key| {
        key.namespace
            .as_ref()
            .map_or("at cluster scope".into(), |namespace| format!("in namespace {}", quoted(namespace)))
    };
    let places = keys.iter().map(place).collect::<Vec<_>>().join(" or ");
    let hint = did_you_mean(name, known.iter().map(String::as_str).filter(|known| *known != name));
    let more = refusal.map_or("For another namespace, use -n".into(), |refusal| {
        format!("Some could not be read: {refusal}")
    });
    anyhow!("found no {noun} {} {places}{hint}. {more}", quoted(name))
}
