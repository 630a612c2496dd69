//! Content as a person reads it, with their own rights, to see what a release would do.

use super::Hub;
use super::content::{self, Reader};
use super::discovery::Discovery;
use crate::api::{Key, Kind, Placement};
use crate::content::{Answer, ContentCache, Need, StoredOverrides, Unavailable};
use crate::model::{PartialModel, PlacementModel};
use crate::release::snapshot::Filter;

/// A hub's content, as far as it has been asked for.
pub struct HubContent {
    hub: Hub,
    discovery: Discovery,
    filter: Filter,
    content: ContentCache,
    /// With this, overrides that cannot be read are taken to be none, and the cause is added here.
    pub unread_overrides: Option<Vec<String>>,
}

impl HubContent {
    pub fn new(hub: &Hub, filter: impl Into<Filter>) -> Self {
        // Listing every kind would repeat the hub's warnings about those that are deprecated.
        let hub = hub.clone().showing_warnings(|_| {});
        Self {
            discovery: Discovery::new(hub.clone()),
            hub,
            filter: filter.into(),
            content: ContentCache::default(),
            unread_overrides: None,
        }
    }

    /// Reads what the placement selects, ahead of the decision that will ask for it.
    pub async fn read_selected(&mut self, placement: &Key) {
        if let Ok(Some(placement)) = self.hub.get::<Placement>(placement).await {
            self.resolve(|content| content.selected(&placement).is_ok()).await;
        }
    }

    /// What has been read so far.
    pub fn into_cache(self) -> ContentCache {
        self.content
    }

    /// For a decision on what each cluster gets. With it come the causes of any overrides that were left out.
    pub async fn per_cluster<T>(
        &mut self,
        partial: &PartialModel,
        decide: impl Fn(&PlacementModel, &ContentCache) -> T,
    ) -> Result<(T, Vec<String>), Unavailable> {
        let needed = [Kind::Placement, Kind::Binding, Kind::MemberCluster];
        let model = partial.with_all(&needed).map_err(|unread| Unavailable::Because(unread.to_string()))?;
        self.unread_overrides.get_or_insert_default();
        let decided = self.resolve(|content| decide(model, content)).await;
        Ok((decided, self.unread_overrides.clone().unwrap_or_default()))
    }

    /// What `decide` makes of the content, once it has all that it asks for.
    pub async fn resolve<T>(&mut self, decide: impl Fn(&ContentCache) -> T) -> T {
        let reader = Reader { hub: &self.hub, discovery: &self.discovery, filter: Some(&self.filter) };
        let unread = std::cell::RefCell::new(&mut self.unread_overrides);
        let fetch = async |need: Need| {
            let is_of_overrides = matches!(need, Need::Overrides(_));
            match (reader.fetch(need).await, unread.borrow_mut().as_mut()) {
                (Err(cause), Some(unread)) if is_of_overrides && cause.is_failure() => {
                    unread.push(cause.to_string());
                    Ok(Answer::Overrides(StoredOverrides::default()))
                }
                (answer, _) => answer,
            }
        };
        content::resolve(&mut self.content, fetch, decide).await
    }
}
