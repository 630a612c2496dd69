//! One watch, as a stream of changes.
//!
//! kube's watcher is not used here: its lists have no deadline, and it does not say when a quiet watch
//! was last known to be alive.

use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::client::{Collection, MetadataOnly};
use super::{Error, Hub, Result};
use crate::api::Key;
use crate::api::raw_json::parsable;

/// The server is asked to end each watch after this long, before a load balancer would drop it as idle.
const WATCH_FOR: Duration = Duration::from_secs(20);
/// A watch that outlasts its end by this much is dead.
const GRACE: Duration = Duration::from_secs(5);
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    change: Change,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// What any object has, however malformed the rest of it is.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: Option<String>,
    resource_version: String,
}

pub(super) fn identity(object: &RawValue) -> (Key, String) {
    let Identity { name, namespace, resource_version } =
        serde_json::from_str::<MetadataOnly<_>>(object.get()).map(|it| it.metadata).unwrap_or_default();
    (Key { namespace, name }, resource_version)
}

/// Follows one watch to its end, moving `version` along. It becomes `None` when a new list is needed.
///
/// `heard` gets each change, and `None` for any other sign of life.
pub(super) async fn watch_once(
    hub: &Hub,
    collection: &Collection,
    version: &mut Option<String>,
    heard: impl Fn(Option<(Change, &RawValue)>),
) -> Result<()> {
    let (began, from) = (Instant::now(), version.clone().unwrap_or_default());
    let dead = |_| Error::silent("watch", GRACE);
    let opened = timeout_at(began + GRACE, hub.watch(collection, &from, WATCH_FOR)).await.map_err(dead)??;
    let mut lines = pin!(opened.lines());
    heard(None);
    while let Some(line) = timeout_at(began + WATCH_FOR + GRACE, lines.next()).await.map_err(dead)? {
        let line = line.map_err(|error| Error::broken("watch", &error))?;
        let line = parsable(line.as_bytes());
        let event: Event = serde_json::from_slice(&line).map_err(|error| Error::broken("watch", &error))?;
        match event.change {
            Change::Bookmark => heard(None),
            // Nearly always: the version is too old to resume from.
            Change::Error => {
                *version = None;
                break;
            }
            change => heard(Some((change, event.object))),
        }
        *version = Some(identity(event.object).1);
    }
    // A server that ends every watch at once must not be asked in a tight loop.
    tokio::time::sleep_until(began + RETRY_DELAY).await;
    Ok(())
}
