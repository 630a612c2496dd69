//! Reads placements' objects from the API server: for a command, or to confirm what a cache says.

mod overview;
mod query;
mod runs;

use futures::{StreamExt, stream};

pub use overview::every_placement;
pub use query::{Query, RunsInFull, Wanted, if_allowed};
pub use runs::{every_run, runs_across, runs_near};

use super::{Hub, Result, summaries};
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{Binding, Key, Kind, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot, Strategy};
use crate::model::{PartialIndex, PartialModel, PlacementModel, PlacementObjects};
use runs::LoadedRuns;

const PARALLEL_READS: usize = 8;
/// For one query, since their names must fit in a URL.
pub const MAX_PLACEMENTS: usize = 100;

/// One answer for each placement, in their order. If a list fails, all fail. If the read of a single object
/// fails, only its own placement does.
pub async fn load(hub: &Hub, query: &Query<'_>) -> Result<Vec<Result<PartialModel>>> {
    let keys: Vec<&Key> = query.placements.iter().map(|wanted| &wanted.known.key).collect();
    let Some(near) = keys.first() else { return Ok(Vec::new()) };
    let everywhere = &Key::default();
    // The status of a run or a policy snapshot is written after the bindings that it speaks of.
    // Reading those first means that the bindings are at least as new.
    let (runs, policy_snapshots) = tokio::try_join!(
        in_order(query.placements.iter().map(|wanted| runs::load(hub, query, wanted)).collect()),
        query.read(Kind::PolicySnapshot, hub.list_labelled_any::<PolicySnapshot>(&keys, PARENT_PLACEMENT)),
    )?;
    let own_reads =
        query.placements.iter().zip(runs).map(|(wanted, runs)| own_objects(hub, query, wanted.known, runs));
    let (own, strategies, bindings, snapshots, clusters, policies) = tokio::try_join!(
        in_order(own_reads.collect()),
        query.read(Kind::Strategy, hub.list_near::<Strategy>(near)),
        query.read(Kind::Binding, hub.list_labelled_any::<Binding>(&keys, PARENT_PLACEMENT)),
        query
            .read(Kind::ResourceSnapshot, hub.list_labelled_any::<ResourceSnapshot>(&keys, PARENT_PLACEMENT)),
        query.read(Kind::MemberCluster, hub.list_near::<MemberCluster>(everywhere)),
        query.read(Kind::RolloutPolicy, hub.policies()),
    )?;
    let mut listed = PartialIndex::default();
    listed.add_if_read(near, policy_snapshots);
    listed.add_if_read(near, strategies);
    listed.add_if_read(near, bindings);
    listed.add_if_read(near, snapshots);
    listed.add_if_read(everywhere, clusters);
    listed.add_if_read(everywhere, policies);
    Ok(own.into_iter().map(|own| Ok(own?.joined_with(&listed))).collect())
}

/// For a query of one placement.
pub async fn load_one(hub: &Hub, query: &Query<'_>) -> Result<PartialModel> {
    load(hub, query).await?.pop().unwrap_or_else(|| Ok(PartialModel::default()))
}

/// Reads again what a cache has of one placement.
pub async fn confirm(hub: &Hub, known: &PlacementModel, named_runs: Vec<&str>) -> Result<PlacementModel> {
    Ok(load_one(hub, &Query::confirming(vec![Wanted { known, named_runs }])).await?.into_seen())
}

/// Never fails itself, so that it can be joined with lists that do.
async fn in_order<T>(reads: Vec<impl Future<Output = T>>) -> Result<Vec<T>> {
    Ok(stream::iter(reads).buffered(PARALLEL_READS).collect().await)
}

/// What is read by name, and so for each placement apart: itself, its runs and their approval requests.
struct OwnObjects {
    objects: PlacementObjects,
    read: Vec<Kind>,
}

impl OwnObjects {
    fn joined_with(mut self, listed: &PartialIndex) -> PartialModel {
        let PlacementObjects { key, runs, archived_runs, placements, approvals, .. } = self.objects;
        let listed = listed.model(&key);
        self.read.extend(Kind::ALL.into_iter().filter(|kind| listed.has_all(*kind)));
        let objects = PlacementObjects {
            runs,
            archived_runs,
            placements,
            approvals,
            ..PlacementObjects::clone(listed.seen())
        };
        PartialModel::new(objects.into(), self.read)
    }
}

async fn own_objects(
    hub: &Hub,
    query: &Query<'_>,
    known: &PlacementModel,
    runs: Result<LoadedRuns>,
) -> Result<OwnObjects> {
    let LoadedRuns { runs, archived_runs, has_all, request_names } = runs?;
    let key = &known.key;
    let requests = request_names.iter().map(|name| key.sibling(name)).collect();
    let (placement, requests) = tokio::join!(
        query.read(Kind::Placement, hub.get::<Placement>(key)),
        query.read(Kind::Approval, summaries::requests_named(hub, requests)),
    );
    let placement = match placement {
        // Its runs must still show and stop.
        Err(error) if query.skips_forbidden && error.is_undecodable() && !runs.is_empty() => None,
        placement => placement?,
    };

    // Other placements serve only to suggest a name, so the known ones will do.
    let mut objects = PlacementObjects {
        key: key.clone(),
        runs,
        archived_runs,
        placements: known.placements.clone(),
        ..PlacementObjects::default()
    };
    let mut read = Vec::new();
    if has_all {
        read.push(Kind::Run);
    }
    if let Some(placement) = placement {
        read.push(Kind::Placement);
        match placement {
            Some(placement) => objects.placements.insert(placement),
            None => objects.placements.remove(&key.name),
        }
    }
    if let Some(requests) = requests? {
        read.push(Kind::Approval);
        objects.approvals = requests.into_iter().collect();
    }
    Ok(OwnObjects { objects, read })
}
