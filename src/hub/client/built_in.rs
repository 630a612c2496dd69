//! Single objects of Kubernetes' own kinds, such as our Secret and Leases.

use futures::stream::{BoxStream, StreamExt};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Collection, Hub, post_params};
use crate::hub::Result;

pub trait BuiltIn: Resource<DynamicType = ()> + Serialize + DeserializeOwned {}

impl<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned> BuiltIn for K {}

impl Hub {
    pub async fn read<K: BuiltIn>(&self, namespace: Option<&str>, name: &str) -> Result<Option<K>> {
        self.get_in(&Collection::built_in::<K>(namespace), name).await
    }

    /// Replaces the object if it is still as it was read, or creates it if it has no uid yet.
    pub async fn write<K: BuiltIn>(&self, action: &str, object: &K) -> Result<K> {
        let request = Collection::built_in::<K>(object.meta().namespace.as_deref()).request;
        let body = serde_json::json!(object).to_string().into_bytes();
        let built = match object.uid() {
            Some(_) => request.replace(&object.name_any(), &post_params(), body),
            None => request.create(&post_params(), body),
        };
        self.send(action.to_owned(), built).await
    }

    /// One item whenever the object changes.
    pub fn changes_to<K: BuiltIn>(&self, namespace: Option<&str>, name: &str) -> BoxStream<'static, ()> {
        let resource = ApiResource::erase::<K>(&());
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &resource),
            None => Api::all_with(self.client(), &resource),
        };
        let config = watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(60);
        let touched = watcher(api, config).default_backoff().touched_objects();
        touched.filter_map(|event| async move { event.ok().map(drop) }).boxed()
    }
}

pub fn named(namespace: Option<&str>, name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), namespace: namespace.map(Into::into), ..ObjectMeta::default() }
}
