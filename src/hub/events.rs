//! Kubernetes Events. They are written in the background, and dropped rather than allowed to delay anything.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::ObjectMeta;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Error, Hub};
use crate::api::keys::FIELD_MANAGER;
use crate::api::kind::Kind;
use crate::api::meta::{Key, Meta};
use crate::text::one_line;

const QUEUE: usize = 1024;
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

pub struct NewEvent {
    kind: Kind,
    object: Key,
    uid: String,
    severity: Severity,
    reason: String,
    message: String,
}

impl NewEvent {
    pub fn new(kind: Kind, object: &Meta, severity: Severity, reason: &str, message: &str) -> Self {
        let message = one_line(message, MAX_MESSAGE);
        Self {
            kind,
            object: object.key(),
            uid: object.uid.clone(),
            severity,
            reason: reason.to_owned(),
            message,
        }
    }
}

pub struct Events {
    notes: mpsc::Sender<NewEvent>,
    warnings: mpsc::Sender<(Instant, NewEvent)>,
    recent: Mutex<HashMap<(String, String), Instant>>,
}

impl Events {
    /// The writers end when this is dropped.
    pub fn start(hub: &Hub) -> Self {
        let (notes, mut queued_notes) = mpsc::channel(QUEUE);
        let (warnings, mut queued_warnings) = mpsc::channel::<(Instant, NewEvent)>(MAX_WARNINGS);
        let (writer, checker, confirmed) = (hub.clone(), hub.clone(), notes.clone());
        tokio::spawn(async move {
            while let Some(note) = queued_notes.recv().await {
                if let Err(error) = write(&writer, note).await {
                    tracing::debug!(%error, "dropping an Event");
                }
            }
        });
        tokio::spawn(async move {
            while let Some((admitted, note)) = queued_warnings.recv().await {
                tokio::time::sleep_until(admitted + STORE_DELAY).await;
                if checker
                    .get_meta(note.kind, &note.object)
                    .await
                    .is_ok_and(|meta| meta.is_some_and(|meta| meta.uid == note.uid))
                {
                    let _ = confirmed.try_send(note);
                }
            }
        });
        Self { notes, warnings, recent: Mutex::default() }
    }

    pub fn publish(&self, note: NewEvent) {
        let _ = self.notes.try_send(note);
    }

    /// Publishes an admission warning, if its object turns out to be stored and the rate limits allow.
    pub fn publish_warning(&self, note: NewEvent) {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        let identity = (one_line(&note.uid, 64), note.message.clone());
        if recent.len() < MAX_WARNINGS && !recent.contains_key(&identity) {
            recent.insert(identity, Instant::now());
            let _ = self.warnings.try_send((Instant::now(), note));
        }
    }
}

async fn write(hub: &Hub, note: NewEvent) -> Result<(), Error> {
    let now = Some(Time(Timestamp::now()));
    // Events about cluster-scoped objects live in the default namespace.
    let api = Api::<Event>::namespaced(hub.client(), note.object.namespace.as_deref().unwrap_or("default"));
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("fleetgate.{:x}", Timestamp::now().as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(note.kind.api_version()),
            kind: Some(note.kind.name(note.object.scope()).into()),
            namespace: note.object.namespace,
            name: Some(note.object.name),
            uid: Some(note.uid),
            ..ObjectReference::default()
        },
        type_: Some(format!("{:?}", note.severity)),
        reason: Some(note.reason),
        message: Some(note.message),
        source: Some(EventSource { component: Some(FIELD_MANAGER.into()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    };
    hub.save("write an Event", &api, &event).await.map(drop)
}
