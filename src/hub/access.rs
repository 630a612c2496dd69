//! Asks the hub who may do what: fleetgate itself at start, and a user who supersedes a run.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::Api;

use super::discovery::Discovery;
use super::permissions::{Duties, Permission, permissions};
use super::watch::WATCHED;
use super::{Error, Hub};
use crate::api::kind::{Kind, STORAGE_VERSION};
use crate::api::meta::Key;
use crate::text::listed;

/// Returns the user name that fleetgate acts under. Each error says what to do.
pub async fn preflight(
    hub: &Hub,
    discovery: &Discovery,
    namespace: &str,
    duties: Duties,
) -> anyhow::Result<String> {
    let user = who_am_i(hub).await.map_err(|error| match error.code() {
        Some(401) => {
            anyhow!("the hub at {} rejected our credentials. Renew those in the kubeconfig", hub.url)
        }
        Some(404) => {
            anyhow!("{} is not a Kubernetes API server of version 1.30 or later. Check KUBECONFIG", hub.url)
        }
        _ => anyhow!(
            "the hub at {} is unreachable ({error}). Check that it is up, and that KUBECONFIG names it",
            hub.url
        ),
    })?;
    let catalog = discovery.refresh().await?;
    let is_served = |kind: Kind, scope| {
        catalog.versions(kind.group(), kind.name(scope)).any(|served| served.version == STORAGE_VERSION)
    };
    let crds = WATCHED.into_iter().flat_map(|kind| kind.scopes().iter().map(move |&scope| (kind, scope)));
    let missing: Vec<_> =
        crds.filter(|&(kind, scope)| !is_served(kind, scope)).map(|(kind, scope)| kind.name(scope)).collect();
    if !missing.is_empty() {
        bail!(
            "the cluster at {} lacks KubeFleet's CRDs ({}). Point KUBECONFIG at the hub, or install KubeFleet's hub agent there first",
            hub.url,
            listed(missing)
        );
    }
    let lacking = lacking(hub, namespace, duties).await?;
    if !lacking.is_empty() {
        let lacking =
            lacking.into_iter().map(|(resource, verbs)| format!("\n  {}: {resource}", verbs.join(", ")));
        bail!(
            "user {user:?} is missing permissions on the hub. Grant these with RBAC:{}",
            lacking.collect::<String>()
        );
    }
    Ok(user)
}

pub async fn who_am_i(hub: &Hub) -> Result<String, Error> {
    let review = hub.save("ask who we are", &Api::all(hub.client()), &SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
}

/// The verbs that are refused, by resource.
async fn lacking(
    hub: &Hub,
    namespace: &str,
    duties: Duties,
) -> Result<BTreeMap<String, Vec<&'static str>>, Error> {
    let needed = permissions(duties);
    let questions = needed.iter().flat_map(|permission| {
        permission
            .resources
            .iter()
            .flat_map(move |resource| permission.verbs.iter().map(move |&verb| (permission, resource, verb)))
    });
    let answers = stream::iter(questions).map(|(permission, resource, verb)| async move {
        let namespace = permission.is_local.then_some(namespace);
        let allowed = may(hub, permission, resource, verb, namespace).await?;
        let group =
            if permission.group.is_empty() { String::new() } else { format!(" in {}", permission.group) };
        let place = namespace.map(|namespace| format!(", namespace {namespace}")).unwrap_or_default();
        Ok::<_, Error>((!allowed).then(|| (format!("{resource}{group}{place}"), verb)))
    });
    let refused: Vec<_> = answers.buffered(8).try_collect().await?;
    let mut lacking: BTreeMap<_, Vec<_>> = BTreeMap::new();
    refused
        .into_iter()
        .flatten()
        .for_each(|(resource, verb)| lacking.entry(resource).or_default().push(verb));
    Ok(lacking)
}

async fn may(
    hub: &Hub,
    permission: &Permission,
    resource: &str,
    verb: &str,
    namespace: Option<&str>,
) -> Result<bool, Error> {
    let mut parts = resource.split('/').map(str::to_owned);
    let attributes = ResourceAttributes {
        group: Some(permission.group.into()),
        resource: parts.next(),
        subresource: parts.next(),
        verb: Some(verb.into()),
        name: permission.name.map(Into::into),
        namespace: namespace.map(Into::into),
        ..ResourceAttributes::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let review = hub.save("check our permissions", &Api::all(hub.client()), &review).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

/// Whether the user in `who` may update or patch a run.
pub async fn may_change_run(hub: &Hub, who: SubjectAccessReviewSpec, run: &Key) -> Result<bool, Error> {
    for verb in ["update", "patch"] {
        let attributes = ResourceAttributes {
            group: Some(Kind::Run.group().into()),
            resource: Some(Kind::Run.plural(run.scope())),
            verb: Some(verb.into()),
            name: Some(run.name.clone()),
            namespace: run.namespace.clone(),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec { resource_attributes: Some(attributes), ..who.clone() };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let review = hub.save("check the user's permissions", &Api::all(hub.client()), &review).await?;
        if review.status.is_some_and(|status| status.allowed) {
            return Ok(true);
        }
    }
    Ok(false)
}
