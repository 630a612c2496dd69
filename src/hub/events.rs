//! Kubernetes Events. They are written in the background, and dropped rather than allowed to delay anything.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Error, Hub};
use crate::api::keys::FIELD_MANAGER;
use crate::api::names::sha256_hex;
use crate::api::{Key, Kind, Meta};
use crate::text::one_line;

const QUEUE: usize = 16_384;
const RETRY_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];
const MAX_MESSAGE: usize = 1000;

/// One admission warning is repeated on one object at most this often,
const REPEAT_AFTER: Duration = Duration::from_secs(600);
/// and at most this many are published in that time.
const MAX_WARNINGS: usize = 300;
/// How long after our yes the API server is given to store the object.
const STORE_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone)]
pub struct NewEvent {
    kind: Kind,
    object: Key,
    uid: String,
    severity: Severity,
    reason: String,
    message: String,
    name: String,
    time: Timestamp,
}

impl NewEvent {
    pub fn new(kind: Kind, object: &Meta, severity: Severity, reason: &str, message: &str) -> Self {
        let message = one_line(message, MAX_MESSAGE);
        let time = Timestamp::now();
        Self {
            name: format!("fleetgate.{:x}", time.as_nanosecond()),
            time,
            kind,
            object: object.key(),
            uid: object.uid.clone(),
            severity,
            reason: reason.to_owned(),
            message,
        }
    }

    /// Events with one `id` are stored once.
    pub fn identified(self, id: &str, time: Timestamp) -> Self {
        Self { name: format!("fleetgate.{}", &sha256_hex(id.as_bytes())[..24]), time, ..self }
    }
}

pub struct Events {
    queue: mpsc::Sender<NewEvent>,
    warnings: mpsc::Sender<(Instant, NewEvent)>,
    recent: Mutex<HashMap<(String, String), Instant>>,
}

impl Events {
    /// The writers end when this is dropped.
    pub fn start(hub: &Hub) -> Self {
        let (queue, mut queued) = mpsc::channel::<NewEvent>(QUEUE);
        let (warnings, mut queued_warnings) = mpsc::channel::<(Instant, NewEvent)>(MAX_WARNINGS);
        let writer = hub.clone();
        let checker = hub.clone();
        let confirmed = queue.clone();
        tokio::spawn(async move {
            while let Some(event) = queued.recv().await {
                for pause in RETRY_PAUSES {
                    tokio::time::sleep(pause).await;
                    match write(&writer, event.clone()).await {
                        Err(error) if error.code().is_none_or(|code| code == 429 || code >= 500) => {
                            tracing::warn!(%error, reason = event.reason, "an Event is not stored");
                        }
                        _ => break,
                    }
                }
            }
        });
        tokio::spawn(async move {
            while let Some((admitted, event)) = queued_warnings.recv().await {
                tokio::time::sleep_until(admitted + STORE_DELAY).await;
                if checker
                    .get_meta(event.kind, &event.object)
                    .await
                    .is_ok_and(|meta| meta.is_some_and(|meta| meta.uid == event.uid))
                {
                    let _ = confirmed.try_send(event);
                }
            }
        });
        Self { queue, warnings, recent: Mutex::default() }
    }

    pub fn publish(&self, event: NewEvent) {
        if self.queue.try_send(event).is_err() {
            tracing::warn!("dropping an Event, because {QUEUE} are waiting to be written");
        }
    }

    /// Publishes an admission warning, if its object turns out to be stored and the rate limits allow.
    pub fn publish_warning(&self, event: NewEvent) {
        let mut recent = self.recent.lock();
        recent.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        let identity = (one_line(&event.uid, 64), event.message.clone());
        if recent.len() < MAX_WARNINGS && !recent.contains_key(&identity) {
            recent.insert(identity, Instant::now());
            let _ = self.warnings.try_send((Instant::now(), event));
        }
    }
}

async fn write(hub: &Hub, event: NewEvent) -> Result<(), Error> {
    let now = Some(Time(event.time));
    // Events about cluster-scoped objects live in the default namespace.
    let namespace = event.object.namespace.clone().or(Some("default".into()));
    let stored = Event {
        metadata: ObjectMeta { name: Some(event.name), namespace, ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(event.kind.api_version()),
            kind: Some(event.kind.name(event.object.scope()).into()),
            namespace: event.object.namespace,
            name: Some(event.object.name),
            uid: Some(event.uid),
            ..ObjectReference::default()
        },
        type_: Some(format!("{:?}", event.severity)),
        reason: Some(event.reason),
        message: Some(event.message),
        source: Some(EventSource { component: Some(FIELD_MANAGER.into()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    };
    hub.write("write an Event", &stored).await.map(drop)
}
