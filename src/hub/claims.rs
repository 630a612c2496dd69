//! Carries out the claim protocol of `rules::claim` on Leases.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::cache::Cache;
use super::{Collection, Error, Hub, Result, named};
use crate::api::digest::sha256_hex;
use crate::api::{Key, Run};
use crate::rules::claim::{Action, Attempt, Pass, RunFacts, StoredLease, Version};

const CLAIM_LABEL: &str = "fleetgate.dev/claim";
const PLACEMENT_ANNOTATION: &str = "fleetgate.dev/placement";
const ATTEMPTS_ANNOTATION: &str = "fleetgate.dev/attempts";

/// A rival's write usually lands within milliseconds, and the refusal can then say more.
const PENDING_RECHECKS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(200)];

pub struct Claims {
    hub: Hub,
    cache: Arc<Cache>,
    leases: Collection,
    namespace: String,
}

pub enum Claim {
    Granted,
    Active(Box<Run>),
    Pending { run: String, until: Timestamp },
}

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error(transparent)]
    Hub(#[from] Error),
    #[error("its claim is unreadable. Delete it: kubectl delete lease {lease} -n {namespace}")]
    Unreadable { lease: String, namespace: String },
}

/// Names and namespaces hold no slash, so the text that is hashed also tells the scopes apart.
fn lease_name(placement: &Key) -> String {
    format!("fleetgate-claim-{}", &sha256_hex(placement.to_string().as_bytes())[..32])
}

impl Claims {
    pub fn new(hub: Hub, cache: Arc<Cache>, namespace: &str) -> Self {
        let leases = Collection::built_in::<Lease>(Some(namespace));
        Self { leases, hub, cache, namespace: namespace.to_owned() }
    }

    /// Starts over on each conflict, so the caller sets the deadline.
    pub async fn take(
        &self,
        placement: &Key,
        attempt: Attempt,
        is_excused: impl Fn(&Run) -> bool,
    ) -> Result<Claim, ClaimError> {
        for pause in PENDING_RECHECKS {
            match self.drive(placement, Some(attempt.clone()), &is_excused).await? {
                Claim::Pending { .. } => tokio::time::sleep(pause).await,
                decided => return Ok(decided),
            }
        }
        self.drive(placement, Some(attempt), &is_excused).await
    }

    /// Deletes the claims that no longer guard anything.
    pub async fn clean_up(&self) -> Result<()> {
        for lease in self.hub.list_whole::<Lease>(&self.leases, CLAIM_LABEL).await? {
            let Some(placement) = lease.annotations().get(PLACEMENT_ANNOTATION) else { continue };
            let placement = Key::parse(placement);
            if self.cache.fleet(&placement).active_runs().next().is_none()
                && let Err(error) = self.drive(&placement, None, |_| false).await
            {
                tracing::warn!(placement = ?placement.to_string(), %error, "cannot clean up a claim");
            }
        }
        Ok(())
    }

    async fn drive(
        &self,
        placement: &Key,
        attempt: Option<Attempt>,
        is_excused: impl Fn(&Run) -> bool,
    ) -> Result<Claim, ClaimError> {
        let name = lease_name(placement);
        let mut pass = Pass::new(attempt);
        let mut runs = HashMap::new();
        loop {
            let written = match pass.next() {
                Action::ReadLease => {
                    let lease = self.hub.get_in(&self.leases, &name).await?;
                    let lease = lease.map(|lease| self.decode(lease)).transpose()?;
                    pass.lease_read(lease, Timestamp::now(), |uid| self.cache.saw_run_deleted(uid));
                    continue;
                }
                Action::ReadRun(run_name) => {
                    let run = self.hub.get::<Run>(&placement.sibling(&run_name)).await?;
                    let facts = run.as_ref().map(|run| RunFacts::of(run, &placement.name, is_excused(run)));
                    pass.run_read(run_name.clone(), facts);
                    runs.extend(run.map(|run| (run_name, run)));
                    continue;
                }
                Action::Write { expected, attempts } => self.write(placement, expected, &attempts).await,
                Action::Delete { expected } => {
                    self.hub.delete_in(&self.leases, &name, &expected.uid, &expected.resource_version).await
                }
                Action::RefuseActive(run) => {
                    return Ok(Claim::Active(Box::new(runs.remove(&run).unwrap_or_default())));
                }
                Action::RefusePending(run, until) => return Ok(Claim::Pending { run, until }),
                Action::Nothing => Ok(()),
            };
            match written {
                Ok(()) => return Ok(Claim::Granted),
                Err(error) if error.is_lost_race() => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(1..20))).await;
                    pass.start_over();
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn decode(&self, lease: Lease) -> Result<StoredLease, ClaimError> {
        let attempts =
            lease.annotations().get(ATTEMPTS_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        let Some(attempts) = attempts else {
            let (lease, namespace) = (lease.name_any(), self.namespace.clone());
            return Err(ClaimError::Unreadable { lease, namespace });
        };
        let ObjectMeta { uid, resource_version, .. } = lease.metadata;
        let version =
            Version { uid: uid.unwrap_or_default(), resource_version: resource_version.unwrap_or_default() };
        Ok(StoredLease { version, attempts })
    }

    async fn write(&self, placement: &Key, expected: Option<Version>, attempts: &[Attempt]) -> Result<()> {
        let annotations = [
            (PLACEMENT_ANNOTATION.to_owned(), placement.to_string()),
            (ATTEMPTS_ANNOTATION.to_owned(), serde_json::json!(attempts).to_string()),
        ];
        let (uid, resource_version) = expected.map(|version| (version.uid, version.resource_version)).unzip();
        let metadata = ObjectMeta {
            labels: Some(BTreeMap::from([(CLAIM_LABEL.to_owned(), "true".to_owned())])),
            annotations: Some(annotations.into()),
            uid,
            resource_version,
            ..named(Some(&self.namespace), &lease_name(placement))
        };
        self.hub.write("write the claim", &Lease { metadata, spec: None }).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas of different releases must meet on the same Lease and read each other's attempts.
    #[test]
    fn the_stored_form_is_stable() {
        assert_eq!(lease_name(&Key::parse("team-a/web")), "fleetgate-claim-a6d6889313c233135d1bd20f566269e9");
        let stored = concat!(
            r#"[{"run":"a","uid":"u","time":"2026-01-01T00:00:00Z"},"#,
            r#"{"run":"a","uid":"u","baseVersion":"7","time":"2026-01-01T00:00:01.5Z"}]"#
        );
        let attempts: Vec<Attempt> = serde_json::from_str(stored).unwrap();
        assert_eq!(attempts[1].base_version.as_deref(), Some("7"));
        assert_eq!(serde_json::to_string(&attempts).unwrap(), stored);
    }
}
