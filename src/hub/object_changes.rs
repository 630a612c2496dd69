//! Says when an object of any wanted kind changes in more than its status. Only metadata is watched.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::task::{AbortHandle, JoinSet};

use super::Hub;
use super::changes::{self, Backoff, News, identity};
use super::client::Collection;
use super::versions::Versions;
use crate::api::{Key, ServedKind};

/// How often the wanted kinds are worked out again, from memory.
const REVIEW_KINDS_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ObjectChange {
    pub kind: Arc<ServedKind>,
    /// `None` when watching begins or has had a gap, since anything may have changed.
    pub object: Option<Key>,
}

pub async fn send(
    hub: &Hub,
    wanted: impl Fn() -> Vec<ServedKind>,
    notices: &broadcast::Sender<ObjectChange>,
) {
    let mut tasks = JoinSet::new();
    let mut followed = HashMap::<ServedKind, AbortHandle>::new();
    loop {
        let mut before = std::mem::take(&mut followed);
        for kind in wanted() {
            let start = || tasks.spawn(follow(hub.clone(), Arc::new(kind.clone()), notices.clone()));
            let task = before.remove(&kind).unwrap_or_else(start);
            followed.insert(kind, task);
        }
        for unwanted in before.values() {
            unwanted.abort();
        }
        while tasks.try_join_next().is_some() {}
        tokio::time::sleep(REVIEW_KINDS_EVERY).await;
    }
}

async fn follow(hub: Hub, kind: Arc<ServedKind>, notices: broadcast::Sender<ObjectChange>) {
    let mut collection = Collection::new(&kind.group, &kind.version, &kind.plural, None);
    collection.metadata_only = true;
    // Sending fails only while nobody listens.
    let notify = |object| _ = notices.send(ObjectChange { kind: Arc::clone(&kind), object });
    let versions = Mutex::new(Versions::default());
    let take = |news: News| match news {
        News::Stored(object) if versions.lock().is_news(object) => notify(Some(identity(object).0)),
        News::Deleted(object) => {
            let key = identity(object).0;
            versions.lock().forget(&key);
            notify(Some(key));
        }
        _ => {}
    };
    let mut backoff = Backoff::default();
    loop {
        match hub.current_version(&collection).await {
            Ok(version) => {
                *versions.lock() = Versions::default();
                notify(None);
                changes::follow(&hub, &collection, version, &mut backoff, take).await;
                backoff.pause().await;
            }
            Err(error) => {
                tracing::warn!(resource = kind.plural, %error, "the watch will be restarted");
                backoff.pause_after(&error).await;
            }
        }
    }
}
