//! Asks the hub who may do what: fleetgate itself at start, the user of a command, and one who supersedes a
//! run.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview, SubjectAccessReviewSpec,
};

use super::discovery::Discovery;
use super::permissions::{Duties, permissions};
use super::watch::WATCHED;
use super::{Error, Hub, Result};
use crate::api::{Key, Kind, STORAGE_VERSION, Scope};
use crate::model::Coverage;
use crate::text::listed;

/// Returns the user name that fleetgate acts under. Each error says what to do.
pub async fn preflight(
    hub: &Hub,
    discovery: &Discovery,
    namespace: &str,
    duties: Duties,
) -> anyhow::Result<String> {
    let url = &hub.url;
    let user = who_am_i(hub).await.map_err(|error| match error.code() {
        Some(401) => anyhow!("the hub at {url} rejected our credentials. Renew those in the kubeconfig"),
        Some(404) => {
            anyhow!("{url} is not a Kubernetes API server of version 1.30 or later. Check KUBECONFIG")
        }
        _ => anyhow!(
            "the hub at {url} is unreachable ({error}). Check that it is up, and that KUBECONFIG names it"
        ),
    })?;
    let catalog = discovery.refresh().await?;
    let is_served = |kind: Kind, scope| {
        catalog.versions(kind.group(), kind.name(scope)).any(|served| served.version == STORAGE_VERSION)
    };
    let crds = WATCHED.into_iter().flat_map(|kind| kind.scopes().iter().map(move |&scope| (kind, scope)));
    let missing: Vec<_> =
        crds.filter(|&(kind, scope)| !is_served(kind, scope)).map(|(kind, scope)| kind.name(scope)).collect();
    ensure!(
        missing.is_empty(),
        "the cluster at {url} lacks KubeFleet's CRDs ({}). Point KUBECONFIG at the hub, or install \
         KubeFleet's hub agent there first",
        listed(missing)
    );
    let mut refused = String::new();
    for (resource, verbs) in lacking(hub, namespace, duties).await? {
        refused += &format!("\n  {}: {resource}", verbs.join(", "));
    }
    ensure!(
        refused.is_empty(),
        "user {user:?} is missing permissions on the hub. Grant these with RBAC:{refused}"
    );
    Ok(user)
}

pub async fn who_am_i(hub: &Hub) -> Result<String> {
    let review = hub.write("ask who we are", &SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
}

/// The verbs that are refused, by resource.
async fn lacking(hub: &Hub, namespace: &str, duties: Duties) -> Result<BTreeMap<String, Vec<&'static str>>> {
    let mut questions = Vec::new();
    for permission in permissions(duties) {
        let namespace = permission.is_local.then_some(namespace);
        let group =
            if permission.group.is_empty() { String::new() } else { format!(" in {}", permission.group) };
        let place = namespace.map(|namespace| format!(", namespace {namespace}")).unwrap_or_default();
        for resource in &permission.resources {
            for &verb in permission.verbs {
                let asked = attributes(verb, permission.group, resource, namespace, permission.name);
                let what = format!("{resource}{group}{place}");
                questions.push(async move { Ok::<_, Error>((what, verb, may(hub, asked).await?)) });
            }
        }
    }
    let mut answers = stream::iter(questions).buffered(8);
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    while let Some((resource, verb, is_allowed)) = answers.try_next().await? {
        if !is_allowed {
            lacking.entry(resource).or_default().push(verb);
        }
    }
    Ok(lacking)
}

fn attributes(
    verb: &str,
    group: &str,
    resource: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> ResourceAttributes {
    let mut parts = resource.split('/').map(str::to_owned);
    ResourceAttributes {
        group: Some(group.into()),
        resource: parts.next(),
        subresource: parts.next(),
        verb: Some(verb.into()),
        name: name.map(Into::into),
        namespace: namespace.map(Into::into),
        ..ResourceAttributes::default()
    }
}

async fn may(hub: &Hub, asked: ResourceAttributes) -> Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(asked);
    Ok(hub.write("check our permissions", &review).await?.status.is_some_and(|status| status.allowed))
}

/// Whether we may both list and watch it.
pub async fn may_watch(hub: &Hub, list: &Coverage) -> Result<bool> {
    let plural = list.kind.plural(list.scope);
    let asked = |verb| attributes(verb, list.kind.group(), &plural, list.namespace.as_deref(), None);
    Ok(may(hub, asked("watch")).await? && may(hub, asked("list")).await?)
}

/// One thing that a command may have to do.
#[derive(Clone, Copy)]
pub enum Right {
    On(&'static str, Kind),
    OnStatus(Kind),
}

/// Those of the rights that we lack in the scope and namespace of `near`, in words.
pub async fn lacking_near(hub: &Hub, near: &Key, rights: &[Right]) -> Result<Vec<String>> {
    let ask = async |right: &Right| {
        let (verb, kind, suffix) = match *right {
            Right::On(verb, kind) => (verb, kind, ""),
            Right::OnStatus(kind) => ("patch", kind, "/status"),
        };
        let namespace =
            if kind.scopes().contains(&Scope::Namespaced) { near.namespace.as_deref() } else { None };
        let resource = kind.plural(namespace.map_or(Scope::Cluster, |_| Scope::Namespaced)) + suffix;
        let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        let is_allowed = may(hub, attributes(verb, kind.group(), &resource, namespace, None)).await?;
        Ok::<_, Error>((!is_allowed).then(|| format!("{verb} {resource}{place}")))
    };
    Ok(futures::future::try_join_all(rights.iter().map(ask)).await?.into_iter().flatten().collect())
}

/// Whether the user in `who` has one of the verbs on the named run beside `near`, or without a name, on every one.
pub async fn may_write_run(
    hub: &Hub,
    who: SubjectAccessReviewSpec,
    verbs: &[&str],
    near: &Key,
    name: Option<&str>,
) -> Result<bool> {
    let plural = Kind::Run.plural(near.scope());
    for verb in verbs {
        let asked = attributes(verb, Kind::Run.group(), &plural, near.namespace.as_deref(), name);
        let spec = SubjectAccessReviewSpec { resource_attributes: Some(asked), ..who.clone() };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let review = hub.write("check the user's permissions", &review).await?;
        if review.status.is_some_and(|status| status.allowed) {
            return Ok(true);
        }
    }
    Ok(false)
}
