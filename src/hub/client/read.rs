//! Gets, lists and watches.

use std::time::Duration;

use futures::{AsyncBufRead, TryStreamExt};
use http_body_util::BodyExt;
use kube::api::{GetParams, ListParams, WatchParams};
use kube::core::{ListMeta, Request};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::{Collection, Hub, refusal};
use crate::api::{FleetObject, Key, Kind, Meta, RolloutPolicy, Scope, names};
use crate::hub::error::{OrMissing, Result};

const PAGE_SIZE: u32 = 500;

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

/// How far a list has got. The default is its beginning.
#[derive(Default)]
pub struct Listed {
    pub version: String,
    next_page: Option<String>,
}

impl Listed {
    pub fn is_complete(&self) -> bool {
        self.next_page.is_none()
    }
}

#[derive(Deserialize)]
pub struct MetadataOnly<M> {
    pub metadata: M,
}

#[derive(Deserialize)]
struct NameOnly {
    name: String,
}

impl Hub {
    pub async fn get_in<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<Option<T>> {
        let get = if collection.metadata_only { Request::get_metadata } else { Request::get };
        let built = get(&collection.request, name, &GetParams::default());
        self.send(format!("read {} {name}", collection.label), built).await.or_missing()
    }

    /// As [`Self::get_in`], with either right. The loops may only `list`. A person may be able only to
    /// `get`, as for the Namespace in which they have a role.
    pub async fn find_by_name<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<Option<T>> {
        // The names of some kinds, such as roles, may hold the selector's own syntax.
        let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let params = ListParams::default().fields(&format!("metadata.name={escaped}"));
        let list = if collection.metadata_only { Request::list_metadata } else { Request::list };
        let built = list(&collection.request, &params);
        let find = |body: &[u8]| {
            let page: Page<&RawValue> = serde_json::from_slice(body)?;
            // An aggregated API may ignore the selector.
            for object in page.items.unwrap_or_default() {
                let MetadataOnly::<NameOnly> { metadata } = serde_json::from_str(object.get())?;
                if metadata.name == name {
                    return serde_json::from_str(object.get()).map(Some);
                }
            }
            Ok(None)
        };
        match self.send_decoding(format!("read {} {name}", collection.label), built, find).await {
            Err(error) if error.is_forbidden() => self.get_in(collection, name).await,
            found => Ok(found.or_missing()?.flatten()),
        }
    }

    pub async fn get<T: FleetObject>(&self, key: &Key) -> Result<Option<T>> {
        if !can_exist(key) {
            return Ok(None);
        }
        self.get_in(&Collection::around(T::KIND, key), &key.name).await
    }

    pub async fn get_meta(&self, kind: Kind, key: &Key) -> Result<Option<Meta>> {
        if !can_exist(key) {
            return Ok(None);
        }
        let collection = Collection { metadata_only: true, ..Collection::around(kind, key) };
        Ok(self.get_in::<MetadataOnly<Meta>>(&collection, &key.name).await?.map(|object| object.metadata))
    }

    async fn page(
        &self,
        collection: &Collection,
        labels: &str,
        after: &Listed,
        take: impl FnOnce(&[u8]) -> serde_json::Result<ListMeta>,
    ) -> Result<Listed> {
        let mut params = ListParams::default().labels(labels).limit(PAGE_SIZE);
        params.continue_token.clone_from(&after.next_page);
        let list = if collection.metadata_only { Request::list_metadata } else { Request::list };
        let built = list(&collection.request, &params);
        let page = self.send_decoding(format!("list {}", collection.label), built, take).await?;
        let next_page = page.continue_.filter(|token| !token.is_empty());
        Ok(Listed { version: page.resource_version.unwrap_or_default(), next_page })
    }

    /// Lists live, a page at a time. Returns the list's resourceVersion.
    async fn list_pages(
        &self,
        collection: &Collection,
        labels: &str,
        mut take: impl FnMut(&[u8]) -> serde_json::Result<ListMeta>,
    ) -> Result<String> {
        let mut listed = Listed::default();
        loop {
            listed = self.page(collection, labels, &listed, &mut take).await?;
            if listed.is_complete() {
                return Ok(listed.version);
            }
        }
    }

    /// Hands over each object unparsed, so that none can fail the list. Returns the list's resourceVersion.
    pub async fn list_raw(
        &self,
        collection: &Collection,
        labels: &str,
        mut each: impl FnMut(&RawValue),
    ) -> Result<String> {
        self.list_pages(collection, labels, |body| hand_over(body, &mut each)).await
    }

    /// One page of [`Self::list_raw`].
    pub async fn list_page(
        &self,
        collection: &Collection,
        after: &Listed,
        each: impl FnMut(&RawValue),
    ) -> Result<Listed> {
        self.page(collection, "", after, |body| hand_over(body, each)).await
    }

    /// The resourceVersion from which a watch brings only what changes from now on.
    pub async fn current_version(&self, collection: &Collection) -> Result<String> {
        let built = collection.request.list_metadata(&ListParams::default().limit(1));
        let page: Page<IgnoredAny> = self.send(format!("list {}", collection.label), built).await?;
        Ok(page.metadata.resource_version.unwrap_or_default())
    }

    /// Fails if any object does not decode.
    pub async fn list_whole<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        labels: &str,
    ) -> Result<Vec<T>> {
        let mut objects = Vec::new();
        let take = |body: &[u8]| {
            let page: Page<T> = serde_json::from_slice(body)?;
            objects.extend(page.items.unwrap_or_default());
            Ok(page.metadata)
        };
        self.list_pages(collection, labels, take).await?;
        Ok(objects)
    }

    /// One line for each change after `version`, until the server ends the watch.
    pub async fn watch(
        &self,
        collection: &Collection,
        version: &str,
        lasting: Duration,
    ) -> Result<impl AsyncBufRead + use<>> {
        let params = WatchParams::default().timeout(lasting.as_secs().try_into().unwrap_or(60));
        let watch = if collection.metadata_only { Request::watch_metadata } else { Request::watch };
        let built = watch(&collection.request, &params, version);
        let action = format!("watch {}", collection.label);
        // kube's own streaming call drops the headers of a refusal, and Retry-After with them.
        let opened = async {
            let request = built.map_err(kube::Error::BuildRequest)?.map(Into::into);
            let (head, body) = self.client.send(request).await?.into_parts();
            if !head.status.is_success() {
                return Err(kube::Error::Api(refusal(&head, &body.collect_bytes().await?).boxed()));
            }
            Ok(body.into_data_stream().map_err(std::io::Error::other).into_async_read())
        };
        self.call(&action, opened).await
    }

    /// Leaves out objects that do not decode, as the cache does, so that one cannot hide the others.
    async fn list_readable<T: FleetObject>(&self, collection: &Collection, labels: &str) -> Result<Vec<T>> {
        let mut objects = Vec::new();
        self.list_raw(collection, labels, |raw| objects.extend(serde_json::from_str(raw.get()).ok())).await?;
        Ok(objects)
    }

    /// Every readable object of a kind in one scope. Without a namespace, that is across all of them.
    pub async fn list_all<T: FleetObject>(&self, scope: Scope, namespace: Option<&str>) -> Result<Vec<T>> {
        self.list_readable(&Collection::of(T::KIND, scope, namespace), "").await
    }

    /// None if the CRD is not installed.
    pub async fn policies(&self) -> Result<Vec<RolloutPolicy>> {
        Ok(self.list_all(Scope::Cluster, None).await.or_missing()?.unwrap_or_default())
    }

    /// Every object of a kind in the scope and namespace of `near`.
    pub async fn list_near<T: FleetObject>(&self, near: &Key) -> Result<Vec<T>> {
        if !has_valid_namespace(near) {
            return Ok(Vec::new());
        }
        self.list_all(near.scope(), near.namespace.as_deref()).await
    }

    /// The objects that name `owner` in this label.
    pub async fn list_labelled<T: FleetObject>(&self, owner: &Key, label: &str) -> Result<Vec<T>> {
        self.list_labelled_any(&[owner], label).await
    }

    /// The objects that name any of `owners`, which share a scope and namespace, in this label.
    pub async fn list_labelled_any<T: FleetObject>(&self, owners: &[&Key], label: &str) -> Result<Vec<T>> {
        let valid = owners.iter().filter(|owner| can_exist(owner) && names::is_label_value(&owner.name));
        let Some(first) = valid.clone().next() else { return Ok(Vec::new()) };
        let names = valid.map(|owner| owner.name.as_str()).collect::<Vec<_>>().join(",");
        self.list_readable(&Collection::around(T::KIND, first), &format!("{label} in ({names})")).await
    }
}

fn hand_over(body: &[u8], each: impl FnMut(&RawValue)) -> serde_json::Result<ListMeta> {
    let page: Page<&RawValue> = serde_json::from_slice(body)?;
    page.items.into_iter().flatten().for_each(each);
    Ok(page.metadata)
}

/// Names come from reviews, and must not be able to steer a URL.
fn can_exist(key: &Key) -> bool {
    names::is_dns_subdomain(&key.name) && has_valid_namespace(key)
}

fn has_valid_namespace(key: &Key) -> bool {
    key.namespace.as_deref().is_none_or(names::is_dns_label)
}
