//! Finds runs without reading them. No label or field selector gives those of one placement, and a hub keeps thousands of large ones.
//!
//! With an older etcd, the API server decodes every stored object for a list that must be current, whatever
//! the list selects or returns. So these lists come from the API server's own cache, and are checked against
//! the number of stored objects, which costs little to ask for.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::header::ACCEPT;
use kube::core::ListMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::client::MetadataOnly;

use super::{Collection, Error, Hub, OrMissing, Result};
use crate::api::keys::ARCHIVED;
use crate::api::{Approval, INITIALIZED, Key, Kind, Meta, RunRow, SUCCEEDED, Scope, StoredRun, names};

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";
const JSON: &str = "application/json";
const WITH_METADATA: &str = "includeObject=Metadata";
const CELLS_ONLY: &str = "includeObject=None";
const PAGE_SIZE: usize = 500;
/// Before each new try at a list whose length was wrong. After the last, the list is read from etcd.
const PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(100)];
const PARALLEL_READS: usize = 16;
/// Up to this many runs are read from etcd. More come from the API server's cache, at a fraction of the cost.
pub const FEW_RUNS: usize = 16;

/// The columns that KubeFleet's CRDs give to `kubectl get`.
const PLACEMENT_COLUMN: &str = "Placement";
const STRATEGY_COLUMN: &str = "Strategy";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    metadata: ListMeta,
    column_definitions: Vec<Column>,
    rows: Option<Vec<Row>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

#[derive(Deserialize)]
struct Row {
    cells: Vec<Value>,
    /// `None` in a table of cells only.
    object: Option<MetadataOnly<Meta>>,
}

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}

impl Table {
    fn len(&self) -> usize {
        self.rows.as_ref().map_or(0, Vec::len)
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.column_definitions.iter().position(|column| column.name == name)
    }
}

/// The objects of one scope. Without a namespace, namespaced ones are taken from all of them.
#[derive(Clone, Copy)]
pub struct Area<'a> {
    pub scope: Scope,
    pub namespace: Option<&'a str>,
}

impl<'a> Area<'a> {
    pub const WHOLE_HUB: [Self; 2] =
        [Self { scope: Scope::Cluster, namespace: None }, Self { scope: Scope::Namespaced, namespace: None }];

    pub fn around(key: &'a Key) -> Self {
        Self { scope: key.scope(), namespace: key.namespace.as_deref() }
    }

    /// Names come from reviews, and must not be able to steer a URL.
    fn can_exist(self) -> bool {
        self.namespace.is_none_or(names::is_dns_label)
    }
}

/// Every run, as a [`RunRow`]. A row has no state, so an unfinished run has to be read with [`whole`].
pub async fn runs(hub: &Hub, area: Area<'_>) -> Result<Vec<StoredRun>> {
    summarize(hub, area, table(hub, Kind::Run, area).await?).await
}

/// The same without the archived ones, unless the API server's cache may be behind.
pub async fn unarchived_runs(hub: &Hub, area: Area<'_>) -> Result<Vec<StoredRun>> {
    let stored = count(hub, Kind::Run, area).await?;
    let query = format!("{WITH_METADATA}&labelSelector=%21{ARCHIVED}&resourceVersion=0");
    let cached = page(hub, Kind::Run, area, &query).await?;
    // The rows do not say how many were left out, so etcd is asked how many runs it had at their version.
    let version = cached.metadata.resource_version.as_deref().and_then(|it| it.parse::<u64>().ok());
    let is_current = match version {
        _ if cached.len() == stored => true,
        Some(version) => {
            let then = format!("&resourceVersion={version}&resourceVersionMatch=Exact");
            count_at(hub, Kind::Run, area, &then).await.is_ok_and(|had| had == stored)
        }
        None => false,
    };
    if is_current { summarize(hub, area, cached).await } else { runs(hub, area).await }
}

async fn summarize(hub: &Hub, area: Area<'_>, table: Table) -> Result<Vec<StoredRun>> {
    let [placement, strategy, initialized, succeeded] =
        [PLACEMENT_COLUMN, STRATEGY_COLUMN, INITIALIZED, SUCCEEDED].map(|name| table.column(name));
    if table.len() > 0 && [placement, initialized, succeeded].contains(&None) {
        // Another KubeFleet may print other columns, and that must hide no run.
        return hub.list_all(area.scope, area.namespace).await;
    }
    let summary = |row: Row| {
        let cell =
            |column: Option<usize>| column.and_then(|at| row.cells.get(at)?.as_str()).unwrap_or_default();
        let verdict = |column| match cell(column) {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        };
        Some(StoredRun::from(RunRow {
            metadata: row.object?.metadata,
            placement: cell(placement).into(),
            strategy: cell(strategy).into(),
            initialized: verdict(initialized),
            succeeded: verdict(succeeded),
        }))
    };
    Ok(table.rows.into_iter().flatten().filter_map(summary).collect())
}

pub async fn keys(hub: &Hub, kind: Kind, area: Area<'_>) -> Result<Vec<Key>> {
    let rows = table(hub, kind, area).await?.rows;
    Ok(rows.into_iter().flatten().filter_map(|row| Some(row.object?.metadata.key())).collect())
}

/// How many objects etcd holds.
pub async fn count(hub: &Hub, kind: Kind, area: Area<'_>) -> Result<usize> {
    count_at(hub, kind, area, "").await
}

async fn count_at(hub: &Hub, kind: Kind, area: Area<'_>, version: &str) -> Result<usize> {
    let first = page(hub, kind, area, &format!("{CELLS_ONLY}&limit=1{version}")).await?;
    let remaining = first.metadata.remaining_item_count.unwrap_or(0);
    Ok(first.len() + usize::try_from(remaining).unwrap_or(0))
}

/// The runs that these summaries stand for, but for any that has since been deleted.
pub async fn whole<T: DeserializeOwned>(hub: &Hub, summaries: &[&Meta]) -> Result<Vec<T>> {
    let is_many = summaries.len() > FEW_RUNS;
    let mut reads = Vec::new();
    for summary in summaries {
        reads.push(one(hub, Kind::Run, summary.key(), is_many.then_some(&*summary.resource_version)));
    }
    all_found(reads).await
}

/// Those of the runs that exist.
pub async fn runs_named(hub: &Hub, keys: Vec<Key>) -> Result<Vec<StoredRun>> {
    all_found(keys.into_iter().map(|key| one(hub, Kind::Run, key, None)).collect()).await
}

/// Those of the requests that exist. One that does not decode approves nothing, and is left out.
pub async fn requests_named(hub: &Hub, keys: Vec<Key>) -> Result<Vec<Approval>> {
    let reads = keys.into_iter().map(|key| one::<Box<RawValue>>(hub, Kind::Approval, key, None));
    let found = all_found(reads.collect()).await?;
    Ok(found.iter().filter_map(|raw| serde_json::from_str(raw.get()).ok()).collect())
}

async fn all_found<T>(reads: Vec<impl Future<Output = Result<Option<T>>>>) -> Result<Vec<T>> {
    let found: Vec<Option<T>> = stream::iter(reads).buffered(PARALLEL_READS).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// The right to list the kind is enough, as it is for the summaries.
async fn one<T: DeserializeOwned>(
    hub: &Hub,
    kind: Kind,
    key: Key,
    not_older_than: Option<&str>,
) -> Result<Option<T>> {
    if !names::is_dns_subdomain(&key.name) || !Area::around(&key).can_exist() {
        return Ok(None);
    }
    let collection = Collection::around(kind, &key);
    let plural = kind.plural(key.scope());
    let path = &collection.request.url_path;
    let name = &key.name;
    let read = match not_older_than {
        Some(version) => {
            let url = format!("{path}/{name}?resourceVersion={version}");
            fetch(hub, format!("read {plural} {name}"), url, JSON).await.or_missing()
        }
        None => hub.get_in(&collection, name).await,
    };
    if !read.as_ref().is_err_and(Error::is_forbidden) {
        return read;
    }
    let url = format!("{path}?fieldSelector=metadata.name%3D{name}");
    Ok(fetch::<List<T>>(hub, format!("list {plural}"), url, JSON).await?.items.pop())
}

async fn table(hub: &Hub, kind: Kind, area: Area<'_>) -> Result<Table> {
    let query = format!("{WITH_METADATA}&limit={PAGE_SIZE}");
    for pause in PAUSES {
        let (cached, stored) =
            tokio::try_join!(pages(hub, kind, area, &query, "&resourceVersion=0"), count(hub, kind, area))?;
        if cached.len() == stored {
            return Ok(cached);
        }
        tokio::time::sleep(pause).await;
    }
    pages(hub, kind, area, &query, "").await
}

/// An API server answers from its cache in one page, and from etcd while that cache is still loading.
async fn pages(hub: &Hub, kind: Kind, area: Area<'_>, query: &str, version: &str) -> Result<Table> {
    let mut table = page(hub, kind, area, &format!("{query}{version}")).await?;
    while let Some(token) = table.metadata.continue_.take().filter(|token| !token.is_empty()) {
        let next = page(hub, kind, area, &format!("{query}&continue={token}")).await?;
        table.rows.get_or_insert_default().extend(next.rows.into_iter().flatten());
        table.metadata = next.metadata;
    }
    Ok(table)
}

async fn page(hub: &Hub, kind: Kind, area: Area<'_>, query: &str) -> Result<Table> {
    if !area.can_exist() {
        return Ok(Table::default());
    }
    let path = Collection::of(kind, area.scope, area.namespace).request.url_path;
    fetch(hub, format!("list {}", kind.plural(area.scope)), format!("{path}?{query}"), TABLE).await
}

/// kube's own requests cannot ask for a table, and drop `resourceVersion=0` beside a limit.
async fn fetch<T: DeserializeOwned>(hub: &Hub, action: String, url: String, accept: &str) -> Result<T> {
    let request = http::Request::get(url).header(ACCEPT, accept).body(Vec::new());
    hub.send(action, request.map_err(kube::core::request::Error::BuildRequest)).await
}
