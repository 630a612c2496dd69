//! Reads what decisions have asked of a [`ContentCache`].

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;

use super::client::MetadataOnly;
use super::discovery::Discovery;
use super::{Collection, Error, Hub, load, selection, snapshots};
use crate::api::{Key, Kind, Manifest, Meta, Placement, Scope, ServedKind, names};
use crate::content::{Answer, ContentCache, Need, Objects, StoredOverrides, Unavailable};
use crate::model::PlacementModel;
use crate::release::snapshot::{Content, Filter, Selection};

const PARALLEL_READS: usize = 8;

pub struct Reader<'a> {
    pub hub: &'a Hub,
    pub discovery: &'a Discovery,
    /// `None` for a reader that may not read the selected objects themselves.
    pub filter: Option<&'a Filter>,
}

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        if error.is_outage() { Self::Outage(error.to_string()) } else { Self::Because(error.to_string()) }
    }
}

/// Fetches what has been asked of `content` and decides again, until the decision asks for nothing more.
pub async fn resolve<T, F: Future<Output = Result<Answer, Unavailable>>>(
    content: &mut ContentCache,
    fetch: impl Fn(Need) -> F,
    decide: impl Fn(&ContentCache) -> T,
) -> T {
    loop {
        let needs = content.take_needs();
        let reads: Vec<_> = needs.iter().cloned().map(&fetch).collect();
        let answers: Vec<_> = stream::iter(reads).buffered(PARALLEL_READS).collect().await;
        for (need, answer) in needs.into_iter().zip(answers) {
            content.put(need, answer);
        }
        let decision = decide(content);
        if !content.has_needs() {
            return decision;
        }
    }
}

impl Reader<'_> {
    pub async fn fetch(&self, need: Need) -> Result<Answer, Unavailable> {
        let hub = self.hub;
        let namespaces = Collection { metadata_only: true, ..Collection::built_in::<Namespace>(None) };
        Ok(match need {
            Need::Namespace(name) => {
                let stored = if names::is_dns_label(&name) {
                    hub.get_in::<MetadataOnly<Meta>>(&namespaces, &name).await?
                } else {
                    None
                };
                Answer::Exists(stored.is_some_and(|namespace| !namespace.metadata.is_deleting()))
            }
            Need::Namespaces => {
                let all = hub.list_whole::<MetadataOnly<Meta>>(&namespaces, "").await?;
                Answer::Namespaces(
                    all.into_iter().map(|it| it.metadata).filter(|it| !it.is_deleting()).collect(),
                )
            }
            Need::Properties => {
                let members = hub
                    .list_whole::<Manifest>(&Collection::of(Kind::MemberCluster, Scope::Cluster, None), "")
                    .await?;
                let reported =
                    members.iter().filter_map(|member| member.0["status"]["properties"].as_object());
                Answer::Properties(reported.flat_map(|properties| properties.keys().cloned()).collect())
            }
            Need::Overrides(None) => {
                Answer::Overrides(snapshots::overrides_in(hub, Scope::Cluster, None).await?)
            }
            Need::Overrides(Some(name)) if names::is_dns_label(&name) => {
                Answer::Overrides(snapshots::overrides_in(hub, Scope::Namespaced, Some(&name)).await?)
            }
            Need::Overrides(Some(_)) => Answer::Overrides(StoredOverrides::default()),
            Need::AllOverrides => {
                let mut live = snapshots::live_overrides(hub, Scope::Cluster, None).await?;
                live.extend(snapshots::live_overrides(hub, Scope::Namespaced, None).await?);
                Answer::Overrides(StoredOverrides { live, snapshots: Vec::new() })
            }
            Need::Snapshot(placement, index) => {
                let objects = snapshots::content(hub, &placement, index).await?;
                Answer::Objects(objects.ok_or_else(|| {
                    Unavailable::Because(format!("resource snapshot {index} is not stored"))
                })?)
            }
            Need::Selected(key, selectors) => {
                Answer::Objects(self.selected(&Placement::selecting(key, selectors)).await?)
            }
            Need::Serves([api_version, kind]) => {
                Answer::Exists(self.served(&api_version, &kind).await?.is_some())
            }
            Need::Stored(name) => Answer::Objects(self.stored(name).await?.into_iter().collect()),
            Need::Placements(namespace) => {
                let near = Key { namespace, name: String::new() };
                Answer::Placements(hub.list_near::<Placement>(&near).await?.into_iter().collect())
            }
            Need::Model(key) => {
                Answer::Model(load::confirm(hub, &PlacementModel::empty(&key), Vec::new()).await?)
            }
        })
    }

    async fn selected(&self, placement: &Placement) -> Result<Objects, Unavailable> {
        let filter = self.filter.ok_or(Unavailable::Withheld)?;
        let selection = Selection { catalog: &*self.discovery.refresh().await?, filter };
        Ok(Content::preview(selection::selected_objects(self.hub, &selection, placement).await?)?)
    }

    async fn served(&self, api_version: &str, kind: &str) -> Result<Option<ServedKind>, Unavailable> {
        let catalog = match self.discovery.cached() {
            Some(catalog) => catalog,
            None => self.discovery.refresh().await?,
        };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Ok(catalog.versions(group, kind).find(|served| served.version == version).cloned())
    }

    async fn stored(
        &self,
        [api_version, kind, namespace, name]: [String; 4],
    ) -> Result<Option<Manifest>, Unavailable> {
        let served = self.served(&api_version, &kind).await?;
        let namespace = Some(namespace.as_str()).filter(|namespace| !namespace.is_empty());
        let can_exist = names::is_path_segment(&name) && namespace.is_none_or(names::is_dns_label);
        if !can_exist {
            return Ok(None);
        }
        let Some(served) = served else { return Ok(None) };
        Ok(self
            .hub
            .get_in(&Collection::new(&served.group, &served.version, &served.plural, namespace), &name)
            .await?)
    }
}
