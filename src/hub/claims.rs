//! Carries out the claim protocol of `rules::claim` on Leases.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PartialObjectMeta, WatchEvent, WatchParams};

use super::cache::Cache;
use super::{Collection, Error, Hub, Result, named};
use crate::api::names::sha256_hex;
use crate::api::{Key, Kind, Run};
use crate::content::Unavailable;
use crate::rules::claim::{Action, Attempt, Pass, RunFacts, StoredLease, Version};

const CLAIM_LABEL: &str = "fleetgate.dev/claim";
const PLACEMENT_ANNOTATION: &str = "fleetgate.dev/placement";
const ATTEMPTS_ANNOTATION: &str = "fleetgate.dev/attempts";

/// A write that is going to land nearly always does so within milliseconds.
const WATCH_FOR: Duration = Duration::from_secs(2);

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
    AlreadyExists,
}

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error(transparent)]
    Hub(#[from] Error),
    #[error("its claim is unreadable. Delete it: kubectl delete lease {lease} -n {namespace}")]
    Unreadable { lease: String, namespace: String },
}

impl From<ClaimError> for Unavailable {
    fn from(error: ClaimError) -> Self {
        match error {
            ClaimError::Hub(error) => error.into(),
            ClaimError::Unreadable { .. } => Self::Because(error.to_string()),
        }
    }
}

/// Names and namespaces hold no slash, so the text that is hashed also tells the scopes apart.
fn lease_name(placement: &Key) -> String {
    format!("fleetgate-claim-{}", &sha256_hex(placement.to_string().as_bytes())[..32])
}

impl Claims {
    /// Where all our Leases are.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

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
        self.drive(placement, Some(attempt), is_excused).await
    }

    /// Deletes the claims that no longer guard anything.
    pub async fn clean_up(&self) -> Result<()> {
        for lease in self.hub.list_whole::<Lease>(&self.leases, CLAIM_LABEL).await? {
            let Some(placement) = lease.annotations().get(PLACEMENT_ANNOTATION) else { continue };
            let placement = Key::parse(placement);
            if self.cache.model(&placement).active_runs().next().is_none()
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
            let written = match pass.next_watching() {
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
                Action::WatchRun { name, since } => {
                    let uid = self.watch_run(&placement.sibling(&name), &since).await;
                    pass.run_watched(name, uid);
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
                Action::RefuseExisting => return Ok(Claim::AlreadyExists),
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

    /// The uid in the first change to `run` since the Lease was written. The API server keeps 75 s of those.
    ///
    /// A Lease's version means something for runs only because one etcd usually numbers both. Where it does
    /// not, or the API server has lost its history, the watch shows nothing and the attempt stays pending.
    async fn watch_run(&self, run: &Key, lease: &Version) -> Option<String> {
        // The key comes from a review, so it stays out of the URL's path.
        let mut fields = format!("metadata.name={}", run.name);
        if let Some(namespace) = &run.namespace {
            fields += &format!(",metadata.namespace={namespace}");
        }
        let params = WatchParams::default().fields(&fields).disable_bookmarks();
        let runs = Collection::of(Kind::Run, run.scope(), None);
        let request = runs.request.watch_metadata(&params, &lease.resource_version).ok()?;
        let client = self.hub.client();
        let first_change = async {
            let changes = client.request_events::<PartialObjectMeta>(request).await?;
            pin!(changes).next().await.transpose()
        };
        match tokio::time::timeout(WATCH_FOR, first_change).await.ok()? {
            Ok(Some(WatchEvent::Added(run) | WatchEvent::Modified(run) | WatchEvent::Deleted(run))) => {
                run.metadata.uid
            }
            other => {
                tracing::info!(run = ?run.to_string(), answer = ?other, "cannot watch a pending run");
                None
            }
        }
    }

    fn decode(&self, lease: Lease) -> Result<StoredLease, ClaimError> {
        let attempts =
            lease.annotations().get(ATTEMPTS_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        let Some(attempts) = attempts else {
            let lease = lease.name_any();
            let namespace = self.namespace.clone();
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
