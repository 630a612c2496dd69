//! The two phases of stopping.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::webhook::readiness::{Component, Readiness};

pub struct Shutdown {
    /// The replica is no longer ready, but still answers: the Service takes a while to stop sending to it.
    pub leaving: CancellationToken,
    /// It drains, and hands over the Lease.
    pub closing: CancellationToken,
}

impl Shutdown {
    /// SIGTERM leaves `delay` between the two. Ctrl-C leaves none.
    pub fn on_signals(delay: Duration, readiness: Arc<Readiness>) -> std::io::Result<Self> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let closing = CancellationToken::new();
        let shutdown = Self { leaving: closing.child_token(), closing: closing.clone() };
        let leaving = shutdown.leaving.clone();
        tokio::spawn(async move {
            let in_good_time = async {
                terminate.recv().await;
                readiness.set(Component::Listener, Err("shutting down".into()));
                leaving.cancel();
                tokio::time::sleep(delay).await;
            };
            tokio::select! {
                () = in_good_time => {}
                _ = interrupt.recv() => {}
            }
            closing.cancel();
        });
        Ok(shutdown)
    }
}
