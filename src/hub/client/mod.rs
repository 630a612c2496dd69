//! The connection to the hub. Every call has a deadline, and only a command's reads are ever repeated here.

mod built_in;
mod collection;
mod connect;
mod read;

use std::fmt::Debug;
use std::sync::Once;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use http::response::Parts;
use http::{Method, StatusCode};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Status;
use kube::core::response::StatusDetails;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use built_in::{BuiltIn, named};
pub use collection::Collection;
pub use connect::crypto_provider;
pub use read::{Listed, MetadataOnly};

use super::error::{CallFailure, Error, Result};
use crate::api::decoding::parsable;
use crate::api::keys::FIELD_MANAGER;
use crate::api::{FleetObject, Key, Kind, Meta};

const CALL_DEADLINE: Duration = Duration::from_secs(20);

/// A command has many reads under way, and says only once that they wait.
static SAY_BUSY: Once = Once::new();

#[derive(Clone)]
pub struct Hub {
    client: kube::Client,
    pub url: String,
    on_warning: fn(&str),
    dry_run: bool,
    /// The field manager of its patches.
    manager: &'static str,
    /// For how long a read is repeated while the API server asks for that.
    patience: Duration,
}

/// Which half of an object a write goes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Object,
    Status,
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Hub {
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Runs one call of a typed `kube::Api` under the deadline.
    pub async fn call<T>(&self, action: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let cause = match tokio::time::timeout(CALL_DEADLINE, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.into(),
            Err(_) => CallFailure::Timeout(CALL_DEADLINE),
        };
        Err(Error { action: action.to_owned(), cause })
    }

    /// Decodes here and not in kube, which logs the whole body, Secrets and all, when decoding fails.
    pub(super) async fn send<T: DeserializeOwned>(&self, action: String, request: Built) -> Result<T> {
        self.send_decoding(action, request, |body| serde_json::from_slice(body)).await
    }

    async fn send_decoding<T>(
        &self,
        action: String,
        request: Built,
        decode: impl FnOnce(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T> {
        let (head, body) = self.exchange(&action, request).await?;
        for warning in warnings(&head) {
            (self.on_warning)(&warning);
        }
        if !head.status.is_success() {
            return Err(Error::refused(&action, refusal(&head, &body)));
        }
        decode(&parsable(&body))
            .map_err(|error| Error { action, cause: CallFailure::Unreadable(error.into()) })
    }

    pub(super) async fn exchange(&self, action: &str, request: Built) -> Result<(Parts, Bytes)> {
        let request = request.map_err(|error| Error {
            action: action.to_owned(),
            cause: kube::Error::BuildRequest(error).into(),
        })?;
        if self.patience.is_zero() || request.method() != Method::GET {
            return self.exchange_once(action, request).await;
        }
        let give_up = Instant::now() + self.patience;
        loop {
            let (head, body) = self.exchange_once(action, request.clone()).await?;
            if head.status != StatusCode::TOO_MANY_REQUESTS {
                return Ok((head, body));
            }
            let pause = Error::refused(action, refusal(&head, &body)).retry_after();
            if pause.is_zero() || Instant::now() + pause > give_up {
                return Ok((head, body));
            }
            SAY_BUSY.call_once(|| (self.on_warning)("the API server is busy or starting. Waiting for it"));
            tokio::time::sleep(pause).await;
        }
    }

    async fn exchange_once(&self, action: &str, request: http::Request<Vec<u8>>) -> Result<(Parts, Bytes)> {
        let exchange = async {
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        self.call(action, exchange).await
    }

    /// `body` is the object without `apiVersion`, `kind`, name and namespace.
    pub async fn create<T: FleetObject>(&self, key: &Key, mut body: Value) -> Result<T> {
        let identity = json!({
            "apiVersion": T::KIND.api_version(),
            "kind": T::KIND.name(key.scope()),
            "metadata": {"name": key.name, "namespace": key.namespace},
        });
        json_patch::merge(&mut body, &identity);
        let Collection { request, label, .. } = Collection::around(T::KIND, key);
        let params = PostParams { dry_run: self.dry_run, ..post_params() };
        let built = request.create(&params, body.to_string().into_bytes());
        self.send(format!("create {label} {key}"), built).await
    }

    /// A merge patch that applies only if the object is still as it was read.
    pub async fn patch<T: FleetObject>(
        &self,
        read: &Meta,
        target: Target,
        patch: impl Serialize,
    ) -> Result<T> {
        let mut patch = json!(patch);
        let as_read = json!({"metadata": {"uid": read.uid, "resourceVersion": read.resource_version}});
        json_patch::merge(&mut patch, &as_read);
        let key = read.key();
        let patch = Patch::Merge(patch);
        let Collection { request, label, metadata_only } = Collection::around(T::KIND, &key);
        let params = PatchParams { dry_run: self.dry_run, ..PatchParams::apply(self.manager) };
        let built = match target {
            Target::Object if metadata_only => request.patch_metadata(&key.name, &params, &patch),
            Target::Object => request.patch(&key.name, &params, &patch),
            Target::Status => request.patch_subresource("status", &key.name, &params, &patch),
        };
        self.send(format!("update {label} {key}"), built).await
    }

    /// Deletes the object only if it is still as it was read.
    pub async fn delete(&self, kind: Kind, read: &Meta) -> Result<()> {
        let collection = Collection::around(kind, &read.key());
        self.delete_in(&collection, &read.name, &read.uid, &read.resource_version).await
    }

    pub(super) async fn delete_in(
        &self,
        collection: &Collection,
        name: &str,
        uid: &str,
        version: &str,
    ) -> Result<()> {
        let as_read = Preconditions { uid: Some(uid.into()), resource_version: Some(version.into()) };
        let built = collection.request.delete(name, &DeleteParams::default().preconditions(as_read));
        self.send::<IgnoredAny>(format!("delete {} {name}", collection.label), built).await.map(drop)
    }
}

fn refusal(head: &Parts, body: &[u8]) -> Status {
    // A proxy, a path that is not served, and a server that sheds load all answer in plain text.
    let plain = || Status::failure(String::from_utf8_lossy(body).trim(), "");
    let mut status = serde_json::from_slice(body).unwrap_or_else(|_| plain()).with_code(head.status.into());
    let retry_after = head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok());
    if let Some(Ok(seconds)) = retry_after.map(str::parse) {
        let details = status.details.get_or_insert_with(|| StatusDetails {
            name: String::new(),
            group: String::new(),
            kind: String::new(),
            uid: String::new(),
            causes: Vec::new(),
            retry_after_seconds: 0,
        });
        details.retry_after_seconds = seconds;
    }
    status
}

/// A warning header is `299 - "text"`, with JSON's escapes for quotes and backslashes.
pub fn warnings(head: &Parts) -> impl Iterator<Item = String> {
    let headers = head.headers.get_all(http::header::WARNING).iter();
    headers.filter_map(|header| serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok())
}

fn post_params() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) }
}
