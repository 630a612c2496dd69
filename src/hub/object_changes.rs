//! Says when an object of any wanted kind changes. Only metadata is watched, and nothing is kept.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::task::{AbortHandle, JoinSet};

use super::changes::{RETRY_DELAY, identity, watch_once};
use super::client::Collection;
use super::{Error, Hub};
use crate::api::{Key, ServedKind};

/// How often the wanted kinds are worked out again, from memory.
const REVIEW_KINDS_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ObjectChange {
    pub kind: Arc<ServedKind>,
    /// `None` when a watch begins, since anything may have changed before it.
    pub object: Option<Key>,
}

pub async fn send(
    hub: &Hub,
    wanted: impl Fn() -> Vec<ServedKind>,
    notices: &broadcast::Sender<ObjectChange>,
) {
    let (mut tasks, mut followed) = (JoinSet::new(), HashMap::<ServedKind, AbortHandle>::new());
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
    let tell = |object| _ = notices.send(ObjectChange { kind: Arc::clone(&kind), object });
    loop {
        let watch_from_now = async {
            let mut version = Some(hub.current_version(&collection).await?);
            tell(None);
            while version.is_some() {
                watch_once(&hub, &collection, &mut version, |change| {
                    if let Some((_, object)) = change {
                        tell(Some(identity(object).0));
                    }
                })
                .await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = watch_from_now.await {
            tracing::warn!(resource = kind.plural, %error, "the watch will be restarted");
            tokio::time::sleep(RETRY_DELAY.mul_f64(5.0 + fastrand::f64())).await;
        }
    }
}
