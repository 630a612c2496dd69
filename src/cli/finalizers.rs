//! `fleetgate remove-finalizers`.

use std::process::ExitCode;

use anyhow::bail;
use serde_json::json;

use super::changes::{self, Done, Options};
use super::connection::Connection;
use crate::api::keys::KEPT_FINALIZER;
use crate::api::{FleetObject, Kind, OverrideSnapshotMeta, ResourceSnapshot};
use crate::hub::{Hub, Target, snapshots};

#[derive(clap::Args)]
#[command(
    after_help = "Snapshots that KubeFleet has already deleted go for good, even if a cluster uses them. \
    A fleetgate that is still running keeps the others again. The chart runs this when it is uninstalled."
)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.connection.namespace.is_some() {
        bail!("this is for the whole hub, so leave out --namespace");
    }
    let hub = args.options.writer(&args.connection.hub().await?);
    let mut done = let_go::<ResourceSnapshot>(&hub).await?;
    done.extend(let_go::<OverrideSnapshotMeta>(&hub).await?);
    args.options.print(&done, &format!("No snapshot has the finalizer {KEPT_FINALIZER}."))
}

async fn let_go<T: FleetObject>(hub: &Hub) -> anyhow::Result<Vec<Done>> {
    let mut done = Vec::new();
    for meta in snapshots::every(hub, T::KIND).await?.into_iter().filter(|meta| meta.is_kept()) {
        let Some(stored) = hub.get::<T>(&meta.key()).await? else { continue };
        let patch = |it: &T| Ok(it.meta().finalizer_patch(KEPT_FINALIZER, false).unwrap_or(json!({})));
        changes::change(hub, stored, Target::Object, patch).await?;
        let told =
            Done::new(T::KIND, meta.key(), if meta.is_deleting() { "deleted" } else { "no longer kept" });
        done.push(if T::KIND == Kind::OverrideSnapshot && meta.is_deleting() && meta.is_latest_snapshot() {
            told.with_warning(&format!(
                "override snapshot {} was in use again. Restart the hub agent before the next run, so that it makes a new one",
                meta.key()
            ))
        } else {
            told
        });
    }
    Ok(done)
}
