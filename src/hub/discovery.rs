//! The hub's catalog of kinds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use kube::core::discovery::v2::APIGroupDiscovery;
use tokio::sync::Mutex;

use super::{Hub, Result};
use crate::api::{Catalog, Scope, ServedKind};

/// Bounds how long a removed CRD is still taken to exist. A new one is found by refreshing on a miss.
const REFRESH_EVERY: Duration = Duration::from_secs(60);

pub struct Discovery {
    hub: Hub,
    catalog: ArcSwapOption<Catalog>,
    /// When the newest successful read began.
    read_at: Mutex<Option<Instant>>,
}

impl Discovery {
    pub fn new(hub: Hub) -> Self {
        Self { hub, catalog: ArcSwapOption::empty(), read_at: Mutex::new(None) }
    }

    pub fn cached(&self) -> Option<Arc<Catalog>> {
        self.catalog.load_full()
    }

    /// A catalog read after this call began. Concurrent callers share one read.
    pub async fn refresh(&self) -> Result<Arc<Catalog>> {
        let asked = Instant::now();
        let mut read_at = self.read_at.lock().await;
        if let Some(catalog) = self.cached()
            && read_at.is_some_and(|at| at >= asked)
        {
            return Ok(catalog);
        }
        let began = Instant::now();
        let client = self.hub.client();
        let both = async {
            tokio::try_join!(client.list_core_api_versions_aggregated(), client.list_api_groups_aggregated())
        };
        let (core, groups) = self.hub.call("list the hub's APIs", both).await?;
        let mut catalog = Catalog::default();
        for group in core.items.into_iter().chain(groups.items) {
            add_group(&mut catalog, group);
        }
        let catalog = Arc::new(catalog);
        self.catalog.store(Some(Arc::clone(&catalog)));
        *read_at = Some(began);
        Ok(catalog)
    }

    pub async fn keep_fresh(&self) {
        loop {
            tokio::time::sleep(REFRESH_EVERY).await;
            if let Err(error) = self.refresh().await {
                tracing::warn!(%error, "keeping the last catalog of kinds");
            }
        }
    }
}

fn add_group(catalog: &mut Catalog, discovered: APIGroupDiscovery) {
    let group = discovered.metadata.and_then(|meta| meta.name).unwrap_or_default();
    for served in discovered.versions {
        let version = served.version.unwrap_or_default();
        if served.freshness.as_deref() == Some("Stale") {
            catalog.unavailable.push((group.clone(), version));
            continue;
        }
        catalog.kinds.extend(served.resources.into_iter().filter_map(|resource| {
            let has = |verb| resource.verbs.iter().any(|offered| offered == verb);
            Some(ServedKind {
                watchable: has("list") && has("watch"),
                group: group.clone(),
                version: version.clone(),
                kind: resource.response_kind?.kind?,
                plural: resource.resource?,
                scope: if resource.scope? == "Namespaced" { Scope::Namespaced } else { Scope::Cluster },
            })
        }));
    }
}
