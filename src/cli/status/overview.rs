//! Reads every rollout that the user may see.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::view::Rollout;
use super::{Commands, rolling, staged};
use crate::api::binding::Binding;
use crate::api::kind::Scope;
use crate::api::meta::{FleetObject, Key};
use crate::api::placement::Placement;
use crate::api::run::Run;
use crate::api::snapshot::ResourceSnapshot;
use crate::cli::target::readable;
use crate::fleet::{Fleet, Named};
use crate::hub::{Error, Hub};

/// Without a namespace: both scopes, and every namespace, or else the context's.
async fn list<T: FleetObject>(hub: &Hub, namespace: Option<&str>) -> Result<Vec<T>, Error> {
    if namespace.is_some() {
        return hub.list_all(Scope::Namespaced, namespace).await;
    }
    let (cluster, namespaced) =
        tokio::join!(hub.list_all(Scope::Cluster, None), hub.list_all(Scope::Namespaced, None));
    let namespaced = match namespaced {
        Err(error) if error.is_forbidden() => {
            hub.list_all(Scope::Namespaced, Some(hub.default_namespace())).await
        }
        other => other,
    };
    match (cluster, namespaced) {
        (Err(error), Err(_)) => Err(error),
        (cluster, namespaced) => Ok([readable(cluster)?, readable(namespaced)?].concat()),
    }
}

pub async fn read(hub: &Hub, namespace: Option<&str>, commands: Commands<'_>) -> Result<Vec<Rollout>, Error> {
    let (placements, runs) =
        tokio::try_join!(list::<Placement>(hub, namespace), list::<Run>(hub, namespace))?;
    // A run's status has its progress, so bindings, the bulk of a hub, are read only for rolling updates.
    let (bindings, snapshots) = if placements.iter().all(Placement::is_staged) {
        Default::default()
    } else {
        tokio::try_join!(async { readable(list::<Binding>(hub, namespace).await) }, async {
            readable(list::<ResourceSnapshot>(hub, namespace).await)
        })?
    };
    let mut fleets: BTreeMap<Key, Fleet> = BTreeMap::new();
    fn of(fleets: &mut BTreeMap<Key, Fleet>, key: Option<Key>) -> &mut Fleet {
        fleets
            .entry(key.unwrap_or_default())
            .or_insert_with_key(|key| Fleet { key: key.clone(), ..Fleet::default() })
    }
    placements
        .into_iter()
        .for_each(|placement| of(&mut fleets, Some(placement.metadata.key())).placements.insert(placement));
    runs.into_iter().for_each(|run| of(&mut fleets, run.placement_key()).runs.insert(run));
    bindings
        .into_iter()
        .for_each(|binding| of(&mut fleets, binding.placement_key()).bindings.insert(binding));
    snapshots
        .into_iter()
        .for_each(|snapshot| of(&mut fleets, snapshot.placement_key()).resource_snapshots.insert(snapshot));
    let policies: Named<_> = readable(hub.policies().await)?.into_iter().collect();
    fleets.values_mut().for_each(|fleet| fleet.rollout_policies = policies.clone());
    Ok(fleets.values().flat_map(|fleet| views(fleet, Timestamp::now(), commands)).collect())
}

/// The current run and every other that could still move, or else the placement itself.
pub fn views(fleet: &Fleet, now: Timestamp, commands: Commands) -> Vec<Rollout> {
    let current = fleet.current_run().filter(|_| fleet.placement().is_none_or(Placement::is_staged));
    let is_shown = |run: &&Run| {
        (run.is_open() && !run.is_superseded()) || current.is_some_and(|current| std::ptr::eq(current, *run))
    };
    let runs =
        fleet.runs_by_age().into_iter().filter(is_shown).map(|run| staged::view(run, fleet, now, commands));
    let itself = fleet.placement().filter(|_| current.is_none());
    runs.chain(itself.map(|placement| rolling::view(placement, fleet, now, commands))).collect()
}
