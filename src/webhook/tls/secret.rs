//! Self-managed certificates, in a Secret that all replicas share. Every write is conditional, so any may make it.

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;

use super::configurations::RACES;
use super::material::{Material, Policy};
use crate::hub::permissions::TLS_SECRET;
use crate::hub::{Hub, OrMissing, named};

pub struct Managed {
    hub: Hub,
    namespace: String,
    pub(super) policy: Policy,
    /// What this replica serves.
    held: Option<Material>,
}

impl Managed {
    pub fn new(hub: Hub, namespace: &str, policy: Policy) -> Self {
        Self { hub, namespace: namespace.to_owned(), policy, held: None }
    }

    pub(super) fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.hub.client(), &self.namespace)
    }

    /// Brings the Secret up to date. `settled` is a bundle that has been published for a whole overlap.
    pub(super) async fn refresh(&mut self, settled: Option<&str>) -> anyhow::Result<&Material> {
        for _ in 0..RACES {
            let stored =
                self.hub.call("read our Secret", self.secrets().get(TLS_SECRET)).await.or_missing()?;
            let blank = || Secret {
                metadata: named(TLS_SECRET),
                type_: Some("kubernetes.io/tls".into()),
                ..Secret::default()
            };
            let (mut secret, now) = (stored.clone().unwrap_or_else(blank), Timestamp::now());
            let data = secret.data.get_or_insert_default();
            let mut material = match Material::read(data, &self.policy, now) {
                Some(material) => material,
                None => self.replacement(now)?,
            };
            material.advance(settled == Some(&material.bundle()), &self.policy, now)?;
            material.write(data);
            if stored.as_ref() != Some(&secret) {
                match self.hub.save("write our Secret", &self.secrets(), &secret).await {
                    Ok(_) => {
                        tracing::info!(secret = TLS_SECRET, expires = %material.serving.expires, "updated our certificates")
                    }
                    Err(error) if error.is_not_found() && stored.is_none() => {
                        self.create_namespace().await?;
                        continue;
                    }
                    Err(error) if error.is_lost_race() => continue,
                    Err(error) => return Err(error.into()),
                }
            }
            return Ok(self.held.insert(material));
        }
        bail!("Secret {TLS_SECRET} keeps changing. Stop whatever else writes it")
    }

    /// For a Secret that is gone or ruined. A new CA at once would fail requests until the API server had it, so
    /// a running replica puts back what it serves, and rotates away from that in case it was deleted as leaked.
    fn replacement(&self, now: Timestamp) -> anyhow::Result<Material> {
        let Some(mut held) = self.held.clone().filter(|held| now < held.serving.expires) else {
            return Material::new(&self.policy, now);
        };
        held.retire_ca(&self.policy, now)?;
        Ok(held)
    }

    async fn create_namespace(&self) -> anyhow::Result<()> {
        let (name, api) = (&self.namespace, Api::all(self.hub.client()));
        match self
            .hub
            .save("create our namespace", &api, &Namespace { metadata: named(name), ..Namespace::default() })
            .await
        {
            Err(error) if !error.is_lost_race() => {
                bail!("namespace {name} does not exist. Create it, or name another with --namespace")
            }
            _ => Ok(()),
        }
    }
}
