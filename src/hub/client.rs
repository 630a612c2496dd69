//! The connection to the hub. Every call has a deadline and is never retried behind the caller's back.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use anyhow::Context as _;
use futures::AsyncBufRead;
use kube::api::{
    DeleteParams, GetParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
    WatchParams,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{Request, Status};
use kube::{Api, Resource, ResourceExt};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::error::{Cause, Error, OrMissing};
use crate::api::keys::FIELD_MANAGER;
use crate::api::kind::{Kind, Scope};
use crate::api::meta::{FleetObject, Key, Meta};
use crate::api::names;
use crate::api::rollout_policy::RolloutPolicy;

const CALL_DEADLINE: Duration = Duration::from_secs(20);
const PAGE_SIZE: u32 = 500;

#[derive(Clone)]
pub struct Hub {
    client: kube::Client,
    pub url: String,
    on_warning: fn(&str),
    dry_run: bool,
}

/// Which half of an object a write goes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Object,
    Status,
}

/// The URL of a list of objects.
pub struct Collection {
    request: Request,
    label: String,
    pub metadata_only: bool,
}

impl Collection {
    pub fn new(group: &str, version: &str, plural: &str, namespace: Option<&str>) -> Self {
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        let within = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        Self {
            request: Request::new(format!("{root}/{version}{within}/{plural}")),
            label: plural.to_owned(),
            metadata_only: false,
        }
    }

    /// Without a namespace, a namespaced kind is listed across all of them.
    pub fn of(kind: Kind, scope: Scope, namespace: Option<&str>) -> Self {
        let collection = Self::new(kind.group(), kind.version(), &kind.plural(scope), namespace);
        Self { metadata_only: kind == Kind::ResourceSnapshot, ..collection }
    }

    pub fn around(kind: Kind, key: &Key) -> Self {
        Self::of(kind, key.scope(), key.namespace.as_deref())
    }
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: kube::core::ListMeta,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct MetadataOnly {
    metadata: Meta,
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Hub {
    /// Connects with the credentials in `KUBECONFIG`, `~/.kube/config` or the pod.
    pub async fn connect() -> anyhow::Result<Self> {
        Self::with_config(Self::config(None, None).await?)
    }

    /// As kubectl finds it, given its `--kubeconfig` and `--context`.
    pub async fn config(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
        let found = match path.map(Kubeconfig::read_from) {
            Some(Ok(file)) => kube::Config::from_custom_kubeconfig(file, &options).await,
            Some(Err(error)) => Err(error),
            None => kube::Config::from_kubeconfig(&options).await,
        };
        // A choice that is made and wrong must not fall through to some other cluster.
        let is_chosen = path.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        found.or_else(|error| {
            kube::Config::incluster().ok().filter(|_| !is_chosen).with_context(|| {
                format!("no usable kubeconfig ({error}). Set KUBECONFIG to the hub's kubeconfig, or run fleetgate in a pod on the hub")
            })
        })
    }

    pub fn with_config(mut config: kube::Config) -> anyhow::Result<Self> {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let url = config.cluster_url.to_string();
        let client = kube::Client::try_from(config).context("the kubeconfig's credentials are unusable")?;
        Ok(Self { client, url, on_warning: |_| {}, dry_run: false })
    }

    /// Passes on the warnings that the API server returns for fleet objects.
    pub fn showing_warnings(self, on_warning: fn(&str)) -> Self {
        Self { on_warning, ..self }
    }

    /// Its creates and patches of fleet objects are judged, and not stored.
    pub fn dry_run(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// Of the context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Runs one call of a typed `kube::Api` under the deadline.
    pub async fn call<T>(
        &self,
        action: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let cause = match tokio::time::timeout(CALL_DEADLINE, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.into(),
            Err(_) => Cause::Timeout(CALL_DEADLINE),
        };
        Err(Error { action: action.to_owned(), cause })
    }

    /// Replaces a built-in object if it is still as it was read, or creates it if it has no uid yet.
    pub async fn save<K>(&self, action: &str, api: &Api<K>, object: &K) -> Result<K, Error>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned,
    {
        let params = post_params();
        match object.uid() {
            Some(_) => self.call(action, api.replace(&object.name_any(), &params, object)).await,
            None => self.call(action, api.create(&params, object)).await,
        }
    }

    /// Decodes here and not in kube, which logs the whole body, Secrets and all, when decoding fails.
    async fn send<T: DeserializeOwned>(&self, action: String, request: Built) -> Result<T, Error> {
        let exchange = async {
            let response =
                self.client.send(request.map_err(kube::Error::BuildRequest)?.map(Into::into)).await?;
            response
                .headers()
                .get_all(http::header::WARNING)
                .iter()
                .filter_map(warning_text)
                .for_each(|text| (self.on_warning)(&text));
            let (code, body) = (response.status(), response.into_body().collect_bytes().await?);
            if code.is_success() {
                return Ok(body);
            }
            // A proxy, or a path that is not served, answers in plain text.
            let plain =
                |_| Status::failure(String::from_utf8_lossy(&body).trim(), "").with_code(code.as_u16());
            Err(kube::Error::Api(serde_json::from_slice(&body).unwrap_or_else(plain).boxed()))
        };
        let body = self.call(&action, exchange).await?;
        serde_json::from_slice(&body).map_err(|error| Error { action, cause: Cause::Unreadable(error) })
    }

    pub async fn get_in<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let (request, params) = (&collection.request, GetParams::default());
        let built = if collection.metadata_only {
            request.get_metadata(name, &params)
        } else {
            request.get(name, &params)
        };
        self.send(format!("read {} {name}", collection.label), built).await.or_missing()
    }

    pub async fn get<T: FleetObject>(&self, key: &Key) -> Result<Option<T>, Error> {
        if !can_exist(key) {
            return Ok(None);
        }
        self.get_in(&Collection::around(T::KIND, key), &key.name).await
    }

    pub async fn get_meta(&self, kind: Kind, key: &Key) -> Result<Option<Meta>, Error> {
        if !can_exist(key) {
            return Ok(None);
        }
        let collection = Collection { metadata_only: true, ..Collection::around(kind, key) };
        Ok(self.get_in::<MetadataOnly>(&collection, &key.name).await?.map(|object| object.metadata))
    }

    /// Lists live, a page at a time, and fails if any object does not decode. Returns the list's resourceVersion.
    pub async fn list_each<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        labels: &str,
        mut each: impl FnMut(T),
    ) -> Result<String, Error> {
        let mut params = ListParams::default().labels(labels).limit(PAGE_SIZE);
        loop {
            let request = &collection.request;
            let built =
                if collection.metadata_only { request.list_metadata(&params) } else { request.list(&params) };
            let page: Page<T> = self.send(format!("list {}", collection.label), built).await?;
            page.items.into_iter().flatten().for_each(&mut each);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// The resourceVersion from which a watch brings only what changes from now on.
    pub async fn current_version(&self, collection: &Collection) -> Result<String, Error> {
        let built = collection.request.list_metadata(&ListParams::default().limit(1));
        let page: Page<IgnoredAny> = self.send(format!("list {}", collection.label), built).await?;
        Ok(page.metadata.resource_version.unwrap_or_default())
    }

    pub async fn list_whole<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        labels: &str,
    ) -> Result<Vec<T>, Error> {
        let mut objects = Vec::new();
        self.list_each(collection, labels, |object| objects.push(object)).await?;
        Ok(objects)
    }

    /// One line for each change after `version`, until the server ends the watch.
    pub async fn watch(
        &self,
        collection: &Collection,
        version: &str,
        lasting: Duration,
    ) -> Result<impl AsyncBufRead + use<>, Error> {
        let (request, params) =
            (&collection.request, WatchParams::default().timeout(lasting.as_secs().try_into().unwrap_or(60)));
        let built = if collection.metadata_only {
            request.watch_metadata(&params, version)
        } else {
            request.watch(&params, version)
        };
        let opened = async { self.client.request_stream(built.map_err(kube::Error::BuildRequest)?).await };
        self.call(&format!("watch {}", collection.label), opened).await
    }

    /// Leaves out objects that do not decode, as the cache does, so that one cannot hide the others.
    async fn list_readable<T: FleetObject>(
        &self,
        collection: &Collection,
        labels: &str,
    ) -> Result<Vec<T>, Error> {
        let raw: Vec<Box<RawValue>> = self.list_whole(collection, labels).await?;
        Ok(raw.iter().filter_map(|object| serde_json::from_str(object.get()).ok()).collect())
    }

    /// Every readable object of a kind in one scope. Without a namespace, that is across all of them.
    pub async fn list_all<T: FleetObject>(
        &self,
        scope: Scope,
        namespace: Option<&str>,
    ) -> Result<Vec<T>, Error> {
        self.list_readable(&Collection::of(T::KIND, scope, namespace), "").await
    }

    /// None if the CRD is not installed.
    pub async fn policies(&self) -> Result<Vec<RolloutPolicy>, Error> {
        Ok(self.list_all(Scope::Cluster, None).await.or_missing()?.unwrap_or_default())
    }

    /// Every object of a kind in the scope and namespace of `near`.
    pub async fn list_near<T: FleetObject>(&self, near: &Key) -> Result<Vec<T>, Error> {
        if !has_valid_namespace(near) {
            return Ok(Vec::new());
        }
        self.list_all(near.scope(), near.namespace.as_deref()).await
    }

    /// The objects that name `owner` in this label.
    pub async fn list_labelled<T: FleetObject>(&self, owner: &Key, label: &str) -> Result<Vec<T>, Error> {
        if !can_exist(owner) || !names::is_label_value(&owner.name) {
            return Ok(Vec::new());
        }
        self.list_readable(&Collection::around(T::KIND, owner), &format!("{label}={}", owner.name)).await
    }

    /// `body` is the object without `apiVersion`, `kind`, name and namespace.
    pub async fn create<T: FleetObject>(&self, key: &Key, mut body: Value) -> Result<T, Error> {
        let identity = json!({
            "apiVersion": T::KIND.api_version(),
            "kind": T::KIND.name(key.scope()),
            "metadata": {"name": key.name, "namespace": key.namespace},
        });
        json_patch::merge(&mut body, &identity);
        let collection = Collection::around(T::KIND, key);
        let built = collection
            .request
            .create(&PostParams { dry_run: self.dry_run, ..post_params() }, body.to_string().into_bytes());
        self.send(format!("create {} {key}", collection.label), built).await
    }

    /// A merge patch that applies only if the object is still as it was read.
    pub async fn patch<T: FleetObject>(
        &self,
        read: &Meta,
        target: Target,
        patch: impl Serialize,
    ) -> Result<T, Error> {
        let mut patch = json!(patch);
        json_patch::merge(
            &mut patch,
            &json!({"metadata": {"uid": read.uid, "resourceVersion": read.resource_version}}),
        );
        let (key, patch) = (read.key(), Patch::Merge(patch));
        let Collection { request, label, .. } = Collection::around(T::KIND, &key);
        let params = PatchParams {
            dry_run: self.dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let built = match target {
            Target::Object => request.patch(&key.name, &params, &patch),
            Target::Status => request.patch_subresource("status", &key.name, &params, &patch),
        };
        self.send(format!("update {label} {key}"), built).await
    }

    /// Deletes the object only if it is still as it was read.
    pub async fn delete(&self, kind: Kind, read: &Meta) -> Result<(), Error> {
        let key = read.key();
        let collection = Collection::around(kind, &key);
        let built = collection.request.delete(&key.name, &delete_params(&read.uid, &read.resource_version));
        self.send::<IgnoredAny>(format!("delete {} {key}", collection.label), built).await.map(drop)
    }
}

/// A warning header is `299 - "text"`, with JSON's escapes for quotes and backslashes.
fn warning_text(header: &http::HeaderValue) -> Option<String> {
    serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok()
}

/// Names come from reviews, and must not be able to steer a URL.
fn can_exist(key: &Key) -> bool {
    names::is_dns_subdomain(&key.name) && has_valid_namespace(key)
}

fn has_valid_namespace(key: &Key) -> bool {
    key.namespace.as_deref().is_none_or(names::is_dns_label)
}

/// The one TLS implementation of the process. With a second one enabled, kube's client would panic.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is what kube builds with")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

fn post_params() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) }
}

pub fn delete_params(uid: &str, resource_version: &str) -> DeleteParams {
    let preconditions =
        Preconditions { uid: Some(uid.into()), resource_version: Some(resource_version.into()) };
    DeleteParams::default().preconditions(preconditions)
}
