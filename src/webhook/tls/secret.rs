//! Self-managed certificates, in a Secret that all replicas share and that any of them may write.

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};

use super::configurations::RACES;
use super::material::{Material, Terms};
use crate::hub::permissions::TLS_SECRET;
use crate::hub::{Hub, named};

pub struct Managed {
    hub: Hub,
    pub(super) namespace: String,
    pub(super) terms: Terms,
    /// What this replica serves.
    served: Option<Material>,
}

impl Managed {
    pub fn new(hub: Hub, namespace: &str, terms: Terms) -> Self {
        Self { hub, namespace: namespace.to_owned(), terms, served: None }
    }

    /// Brings the Secret up to date. `settled` is a bundle that has been published for a whole overlap.
    pub(super) async fn refresh(&mut self, settled: Option<&str>) -> anyhow::Result<&Material> {
        for _ in 0..RACES {
            let stored = self.hub.read::<Secret>(Some(&self.namespace), TLS_SECRET).await?;
            let metadata = named(Some(&self.namespace), TLS_SECRET);
            let type_ = Some("kubernetes.io/tls".into());
            let blank = || Secret { metadata, type_, ..Secret::default() };
            let mut secret = stored.clone().unwrap_or_else(blank);
            let now = Timestamp::now();
            let data = secret.data.get_or_insert_default();
            let mut material = match Material::read(data, &self.terms, now) {
                Some(material) => material,
                None => self.replacement(now)?,
            };
            material.advance(settled == Some(&material.bundle()), &self.terms, now)?;
            material.write(data);
            if stored.as_ref() != Some(&secret) {
                let expires = material.serving.expires;
                match self.hub.write("write our Secret", &secret).await {
                    Ok(_) => tracing::info!(secret = TLS_SECRET, %expires, "updated our certificates"),
                    Err(error) if error.is_not_found() && stored.is_none() => {
                        self.create_namespace().await?;
                        continue;
                    }
                    Err(error) if error.is_lost_race() => continue,
                    Err(error) => return Err(error.into()),
                }
            }
            return Ok(self.served.insert(material));
        }
        bail!("Secret {TLS_SECRET} keeps changing. Stop whatever else writes it")
    }

    /// For a Secret that is gone or ruined. Requests would fail until the API server trusted a new CA, so a
    /// running replica puts back what it serves. It also starts a rotation, in case the keys had leaked.
    fn replacement(&self, now: Timestamp) -> anyhow::Result<Material> {
        let Some(mut served) = self.served.clone().filter(|served| now < served.serving.expires) else {
            return Material::new(&self.terms, now);
        };
        served.retire_ca(&self.terms, now)?;
        Ok(served)
    }

    async fn create_namespace(&self) -> anyhow::Result<()> {
        let name = &self.namespace;
        let namespace = Namespace { metadata: named(None, name), ..Namespace::default() };
        if self.hub.write("create our namespace", &namespace).await.is_err_and(|error| !error.is_lost_race())
        {
            bail!("namespace {name} does not exist. Create it, or name another with --namespace");
        }
        Ok(())
    }
}
