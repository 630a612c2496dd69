//! Leader election on a Lease.
//!
//! No replica trusts another's clock: a candidate takes over once it has itself watched the Lease stay
//! unchanged for a whole duration, and a leader stops writing a third of a duration before that.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::permissions::LEADER_LEASE;
use super::watch::Watches;
use super::{Hub, Result, named};
use crate::api::Kind;
use crate::api::keys::SETTINGS;

pub struct Election {
    hub: Hub,
    namespace: String,
    identity: String,
    /// What the leader says of itself on the Lease.
    statement: Box<dyn Fn() -> String + Send + Sync>,
    duration: Duration,
}

/// The right to write, for as long as the Lease keeps being renewed.
#[derive(Clone)]
pub struct Term(Arc<ArcSwap<Instant>>);

impl Term {
    /// Checked before each write, since a paused process wakes up with its tasks still running.
    pub fn is_current(&self) -> bool {
        Instant::now() < self.end()
    }

    fn end(&self) -> Instant {
        **self.0.load()
    }
}

impl Election {
    pub fn new(
        hub: Hub,
        namespace: &str,
        duration: Duration,
        statement: impl Fn() -> String + Send + Sync + 'static,
    ) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "fleetgate".into());
        let identity = format!("{host}_{}_{:08x}", std::process::id(), fastrand::u32(..));
        Self { hub, namespace: namespace.to_owned(), statement: Box::new(statement), identity, duration }
    }

    /// Runs `work` whenever this replica leads, dropping it when the term ends. Hands over at `shutdown`.
    ///
    /// The work acts on the cache, so a replica leads only while its `watches` are current, but for
    /// those of the `spared` kinds.
    pub async fn run<F: Future<Output = ()>>(
        &self,
        watches: &Watches,
        spared: &[Kind],
        shutdown: &CancellationToken,
        work: impl Fn(Term) -> F,
    ) {
        while let Some((mut lease, term)) = shutdown.run_until_cancelled(self.campaign(watches, spared)).await
        {
            tracing::info!(identity = self.identity, "leading");
            tokio::select! {
                () = work(term.clone()) => {}
                () = self.renew(&mut lease, &term) => {
                    tracing::warn!("could not renew the leader Lease; no longer leading");
                }
                () = watches.until_stale(spared) => tracing::warn!("the cache is stale; no longer leading"),
                () = shutdown.cancelled() => {}
            }
            term.0.store(Arc::new(Instant::now()));
            if !matches!(timeout(self.pause(), self.hand_over()).await, Ok(Ok(()))) {
                tracing::warn!("could not hand over the leader Lease; it will expire");
            }
        }
    }

    fn pause(&self) -> Duration {
        self.duration / 7
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }

    async fn read(&self) -> Result<Option<Lease>> {
        self.hub.read(Some(&self.namespace), LEADER_LEASE).await
    }

    async fn campaign(&self, watches: &Watches, spared: &[Kind]) -> (Lease, Term) {
        let mut seen: Option<(Option<Lease>, Instant)> = None;
        loop {
            watches.until_current(spared).await;
            match self.read().await {
                Ok(lease) => {
                    // A Lease that vanishes is not free at once: its holder may still be writing.
                    let never_held = seen.is_none() && lease.is_none();
                    let since = match seen {
                        Some((before, since)) if before == lease => since,
                        _ => Instant::now(),
                    };
                    seen = Some((lease.clone(), since));
                    let is_free = never_held
                        || lease.as_ref().is_some_and(|lease| holder(lease).is_none() || self.is_ours(lease));
                    let duration = lease.as_ref().and_then(stated_duration).unwrap_or(self.duration);
                    if is_free || since.elapsed() >= duration {
                        match self.sign(lease).await {
                            Ok((lease, end)) => return (lease, Term(Arc::new(ArcSwap::from_pointee(end)))),
                            Err(error) if error.is_lost_race() => {}
                            Err(error) => tracing::warn!(%error, "cannot become the leader"),
                        }
                    }
                }
                Err(error) => tracing::warn!(%error, "cannot see who leads"),
            }
            sleep(self.pause()).await;
        }
    }

    /// Returns when the term is over.
    async fn renew(&self, lease: &mut Lease, term: &Term) {
        loop {
            let renewal = async {
                sleep(self.pause()).await;
                match self.sign(Some(lease.clone())).await {
                    // An earlier renewal may have been stored without our hearing of it.
                    Err(error) if error.is_lost_race() => match self.read().await? {
                        Some(stored) if self.is_ours(&stored) => self.sign(Some(stored)).await.map(Some),
                        _ => Ok(None),
                    },
                    other => other.map(Some),
                }
            };
            match timeout_at(term.end(), renewal).await {
                Ok(Ok(Some((renewed, end)))) if term.is_current() => {
                    *lease = renewed;
                    term.0.store(Arc::new(end));
                }
                Ok(Err(error)) => tracing::warn!(%error, "retrying"),
                _ => return,
            }
        }
    }

    /// Writes our name into the Lease as it was read, and returns when the right to write would end.
    async fn sign(&self, read: Option<Lease>) -> Result<(Lease, Instant)> {
        let end = Instant::now() + self.duration * 2 / 3;
        let now = Some(MicroTime(Timestamp::now()));
        let is_renewal = read.as_ref().is_some_and(|lease| self.is_ours(lease));
        let blank = || Lease { metadata: named(Some(&self.namespace), LEADER_LEASE), spec: None };
        let mut lease = read.unwrap_or_else(blank);
        lease.metadata.annotations.get_or_insert_default().insert(SETTINGS.into(), (self.statement)());
        let old = lease.spec.unwrap_or_default();
        let transitions = old.lease_transitions.unwrap_or(0).saturating_add(i32::from(!is_renewal));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: i32::try_from(self.duration.as_millis().div_ceil(1000)).ok(),
            acquire_time: if is_renewal { old.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        Ok((self.hub.write("write the leader Lease", &lease).await?, end))
    }

    async fn hand_over(&self) -> Result<()> {
        if let Some(mut lease) = self.read().await?.filter(|lease| self.is_ours(lease)) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.hub.write("hand over the leader Lease", &lease).await?;
        }
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

fn stated_duration(lease: &Lease) -> Option<Duration> {
    u64::try_from(lease.spec.as_ref()?.lease_duration_seconds?).ok().map(Duration::from_secs)
}
