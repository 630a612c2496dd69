//! Reads what a placement selects, live, so that a run releases what is on the hub now.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::client::Collection;
use super::{Error, Hub, Result};
use crate::api::{Manifest, Placement, names};
use crate::model::plan::obstacle::{Cause, Obstacle};
use crate::release::snapshot::{Query, Selection};

const PARALLEL_READS: usize = 8;

/// A failed read may succeed later, so the run waits.
impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Cause::HubUnavailable.because(error.to_string())
    }
}

pub async fn selected_objects(
    hub: &Hub,
    selection: &Selection<'_>,
    placement: &Placement,
) -> Result<Vec<Manifest>, Obstacle> {
    let mut selected = Vec::new();
    let mut queries = selection.queries(placement)?;
    while !queries.is_empty() {
        let reads: Vec<_> = queries.iter().map(|query| read(hub, query)).collect();
        let answers: Vec<Vec<Manifest>> = stream::iter(reads).buffered(PARALLEL_READS).try_collect().await?;
        for (query, mut found) in std::mem::take(&mut queries).into_iter().zip(answers) {
            queries.extend(selection.sift(&query, &mut found)?);
            selected.append(&mut found);
        }
    }
    let mut placed = Vec::with_capacity(selected.len());
    for object in selected {
        if !mirrors_a_service(hub, &object).await? {
            placed.push(object);
        }
    }
    Ok(placed)
}

/// An object without the fields that no snapshot holds. They are most of its values, so they are not parsed.
#[derive(Deserialize)]
#[serde(try_from = "Fields")]
struct Selected(Map<String, Value>);

type Fields = BTreeMap<String, Box<RawValue>>;

impl TryFrom<Fields> for Selected {
    type Error = serde_json::Error;

    fn try_from(mut fields: Fields) -> serde_json::Result<Self> {
        fields.remove("status");
        if let Some(metadata) = fields.get_mut("metadata") {
            let mut kept: BTreeMap<String, &RawValue> = serde_json::from_str(metadata.get())?;
            // They are large, and read only to tell a Service's port or address that someone chose from one that the hub did.
            let is_telling =
                |managed: &RawValue| ["odePort\"", "f:clusterIP"].iter().any(|it| managed.get().contains(it));
            kept.retain(|name, value| name != "managedFields" || is_telling(value));
            *metadata = serde_json::value::to_raw_value(&kept)?;
        }
        let parsed = fields.into_iter().map(|(name, raw)| Ok((name, serde_json::from_str(raw.get())?)));
        parsed.collect::<serde_json::Result<_>>().map(Self)
    }
}

async fn read(hub: &Hub, query: &Query<'_>) -> Result<Vec<Manifest>> {
    let kind = query.kind;
    if !query.namespace.as_deref().is_none_or(names::is_dns_label)
        || !query.name.is_none_or(names::is_path_segment)
    {
        return Ok(Vec::new());
    }
    let collection = Collection::new(&kind.group, &kind.version, &kind.plural, query.namespace.as_deref());
    let mut objects: Vec<Selected> = match query.name {
        Some(name) => hub.find_by_name(&collection, name).await?.into_iter().collect(),
        None => hub.list_whole(&collection, "").await?,
    };
    // The items of a list of a built-in kind do not say what they are.
    let api_version =
        if kind.group.is_empty() { kind.version.clone() } else { format!("{}/{}", kind.group, kind.version) };
    for Selected(object) in &mut objects {
        object.insert("apiVersion".into(), api_version.clone().into());
        object.insert("kind".into(), kind.kind.clone().into());
    }
    Ok(objects.into_iter().map(|object| Manifest(object.0.into())).collect())
}

/// Each member makes its own Endpoints for a Service, whether or not the Service is placed.
async fn mirrors_a_service(hub: &Hub, object: &Manifest) -> Result<bool> {
    if (object.api_version(), object.kind()) != ("v1", "Endpoints") {
        return Ok(false);
    }
    let services = Collection::new("", "v1", "services", Some(object.namespace()));
    Ok(hub.find_by_name::<serde::de::IgnoredAny>(&services, object.name()).await?.is_some())
}
