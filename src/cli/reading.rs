//! Reads fleets with the user's own rights. What they may not list is left unread, which is not the same as
//! empty.

use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{Approval, Binding, Key, MemberCluster, Placement, ResourceSnapshot, Run, Scope, Strategy};
use crate::fleet::{Indexed, PartialFleet, PartialIndex};
use crate::hub::{Error, Hub};

/// What is read besides the placement and its runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Runs,
    Approvals,
    Strategies,
    Everything,
}

pub fn if_allowed<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

/// `near` gives the list's scope and namespace.
fn add<T: Indexed>(index: &mut PartialIndex, near: &Key, list: Result<Vec<T>, Error>) -> Result<(), Error> {
    if let Some(objects) = if_allowed(list)? {
        index.add_list(near.scope(), near.namespace.as_deref(), objects);
    }
    Ok(())
}

/// Someone who names a run need not be allowed to list the others.
pub async fn one(hub: &Hub, key: &Key, run: Option<&str>, depth: Depth) -> Result<PartialFleet, Error> {
    let mut index = PartialIndex::default();
    let (runs, placement) = tokio::join!(hub.list_near::<Run>(key), hub.get::<Placement>(key));
    match (runs, run) {
        (Err(error), Some(name)) if error.is_forbidden() => {
            index.add_some(Vec::from_iter(hub.get::<Run>(&key.sibling(name)).await?));
        }
        (runs, _) => add(&mut index, key, Ok(runs?))?,
    }
    add(&mut index, key, placement.map(Vec::from_iter))?;
    if matches!(depth, Depth::Strategies | Depth::Everything) {
        add(&mut index, key, hub.list_near::<Strategy>(key).await)?;
    }
    if matches!(depth, Depth::Approvals | Depth::Everything) {
        add(&mut index, key, hub.list_near::<Approval>(key).await)?;
    }
    if depth == Depth::Everything {
        let (bindings, snapshots) = tokio::join!(
            hub.list_labelled::<Binding>(key, PARENT_PLACEMENT),
            hub.list_labelled::<ResourceSnapshot>(key, PARENT_PLACEMENT),
        );
        add(&mut index, key, bindings)?;
        add(&mut index, key, snapshots)?;
        add(&mut index, &Key::default(), hub.policies().await)?;
        let so_far = index.fleet(key);
        // Only a rolling update's stall and the approvers of a required gate depend on the members.
        if so_far.seen().requires_approval() || so_far.seen().placement().is_some_and(|it| !it.is_staged()) {
            add(&mut index, &Key::default(), hub.list_near::<MemberCluster>(&Key::default()).await)?;
        }
    }
    Ok(index.fleet(key))
}

/// Without a namespace: both scopes, and every namespace, or else the context's.
pub async fn all(hub: &Hub, namespace: Option<&str>) -> Result<Vec<PartialFleet>, Error> {
    let mut index = PartialIndex::default();
    add_all::<Placement>(&mut index, hub, namespace).await?;
    add_all::<Run>(&mut index, hub, namespace).await?;
    if_allowed(add_all::<Approval>(&mut index, hub, namespace).await)?;
    if_allowed(add_all::<Binding>(&mut index, hub, namespace).await)?;
    if_allowed(add_all::<ResourceSnapshot>(&mut index, hub, namespace).await)?;
    add(&mut index, &Key::default(), hub.policies().await)?;
    add(&mut index, &Key::default(), hub.list_near::<MemberCluster>(&Key::default()).await)?;
    Ok(index.placements().iter().map(|placement| index.fleet(placement)).collect())
}

/// Fails if the kind may be listed nowhere.
async fn add_all<T: Indexed>(index: &mut PartialIndex, hub: &Hub, asked: Option<&str>) -> Result<(), Error> {
    let mut namespace = asked;
    let mut has_cluster_scope = false;
    if namespace.is_none()
        && let Some(objects) = if_allowed(hub.list_all::<T>(Scope::Cluster, None).await)?
    {
        index.add_list(Scope::Cluster, None, objects);
        has_cluster_scope = true;
    }
    let mut list = hub.list_all::<T>(Scope::Namespaced, namespace).await;
    if namespace.is_none() && list.as_ref().is_err_and(Error::is_forbidden) {
        namespace = Some(hub.default_namespace());
        list = hub.list_all(Scope::Namespaced, namespace).await;
    }
    let list = if has_cluster_scope { if_allowed(list)? } else { Some(list?) };
    if let Some(objects) = list {
        index.add_list(Scope::Namespaced, namespace, objects);
    }
    Ok(())
}
