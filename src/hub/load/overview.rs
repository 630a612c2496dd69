//! Every placement that a person may read, for the table of `status`.

use super::query::{RunsInFull, if_allowed};
use super::runs;
use crate::api::{
    Approval, Binding, Key, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, Scope, Strategy,
};
use crate::hub::summaries::{self, Area};
use crate::hub::{Error, Hub, Result};
use crate::model::{Indexed, PartialIndex, PartialModel};

/// So many are read by name. A list would also bring those of every old run.
const FEW_REQUESTS: usize = 100;

/// Without a namespace: both scopes, and every namespace, or else the context's. With the models come the
/// placements that had to be left out, in words.
pub async fn every_placement(hub: &Hub, namespace: Option<&str>) -> Result<(Vec<PartialModel>, Vec<String>)> {
    let mut index = PartialIndex::default();
    let runs = async |hub: &Hub, scope, namespace: Option<&str>| {
        runs::complete(
            hub,
            summaries::unarchived_runs(hub, Area { scope, namespace }).await?,
            &[],
            RunsInFull::Shown,
        )
        .await
    };
    let left_out = add_all(&mut index, hub, namespace, Hub::list_all::<Placement>).await?;
    add_all(&mut index, hub, namespace, runs).await?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<Strategy>).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<PolicySnapshot>).await)?;
    let asked = requests_in(&index);
    let requests = async |hub: &Hub, scope, namespace: Option<&str>| {
        if asked.len() > FEW_REQUESTS {
            return hub.list_all::<Approval>(scope, namespace).await;
        }
        summaries::requests_named(hub, asked.iter().filter(|key| key.scope() == scope).cloned().collect())
            .await
    };
    if_allowed(add_all(&mut index, hub, namespace, requests).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<Binding>).await)?;
    if_allowed(add_all(&mut index, hub, namespace, Hub::list_all::<ResourceSnapshot>).await)?;
    index.add_if_read(&Key::default(), if_allowed(hub.policies().await)?);
    index.add_if_read(&Key::default(), if_allowed(hub.list_near::<MemberCluster>(&Key::default()).await)?);
    Ok((index.placements().iter().map(|placement| index.model(placement)).collect(), left_out))
}

/// Of the runs that were read in full.
fn requests_in(index: &PartialIndex) -> Vec<Key> {
    let mut keys = Vec::new();
    for placement in index.placements() {
        for run in index.model(&placement).seen().runs.iter() {
            keys.extend(runs::requests_of(run).iter().map(|name| placement.sibling(name)));
        }
    }
    keys
}

/// Returns where the kind may not be listed, and fails if that is everywhere.
async fn add_all<T: Indexed>(
    index: &mut PartialIndex,
    hub: &Hub,
    asked: Option<&str>,
    list_all: impl AsyncFn(&Hub, Scope, Option<&str>) -> Result<Vec<T>>,
) -> Result<Vec<String>> {
    let mut namespace = asked;
    let mut has_cluster_scope = false;
    if namespace.is_none()
        && let Some(objects) = if_allowed(list_all(hub, Scope::Cluster, None).await)?
    {
        index.add_list(Scope::Cluster, None, objects);
        has_cluster_scope = true;
    }
    let mut list = list_all(hub, Scope::Namespaced, namespace).await;
    if namespace.is_none() && list.as_ref().is_err_and(Error::is_forbidden) {
        namespace = Some(hub.default_namespace());
        list = list_all(hub, Scope::Namespaced, namespace).await;
    }
    let list = if has_cluster_scope { if_allowed(list)? } else { Some(list?) };
    let mut left_out: Vec<_> =
        (asked.is_none() && !has_cluster_scope).then(|| T::KIND.plural(Scope::Cluster)).into_iter().collect();
    let plural = T::KIND.plural(Scope::Namespaced);
    match (list, namespace) {
        (None, _) => left_out.push(plural),
        (Some(objects), _) => {
            left_out.extend(
                namespace.filter(|_| asked.is_none()).map(|own| format!("{plural} outside namespace {own}")),
            );
            index.add_list(Scope::Namespaced, namespace, objects);
        }
    }
    Ok(left_out)
}
