//! Gathers what `check` and `plan` judge: files, folders, standard input, and with `--live` the hub.

use super::files;
use crate::api::Kind;
use crate::check::{Bundle, Inventory};
use crate::cli::connection::Connection;
use crate::hub::Hub;
use crate::hub::inventory::{self, Extent};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Input {
    /// Take the files as changes to the hub, which is only read
    #[arg(long)]
    live: bool,
    /// Leave out the files and folders whose name or path matches, such as vendor or '**/*-values.yaml'
    /// (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = pattern)]
    exclude: Vec<glob::Pattern>,
    #[command(flatten)]
    pub connection: Connection,
}

impl Input {
    /// The files, and the hub if it is to be read. Without files, it is all there is to go by.
    pub async fn gather(&self, paths: &[PathBuf]) -> anyhow::Result<(Bundle, Option<Hub>)> {
        let hub = if self.live || paths.is_empty() { Some(self.connection.hub().await?) } else { None };
        if hub.is_none() && !self.connection.flags().is_empty() {
            anyhow::bail!("--kubeconfig and --context have no effect on files alone. Add --live");
        }
        let namespace = self.connection.namespace.as_deref().or(hub.as_ref().map(Hub::default_namespace));
        Ok((files::read(paths, &self.exclude, namespace), hub))
    }
}

pub async fn inventory(hub: Option<&Hub>, bundle: &Bundle) -> anyhow::Result<Option<Inventory>> {
    let Some(hub) = hub else { return Ok(None) };
    // A change to a member cluster can abort a run in any namespace.
    let extent = match bundle.keys(Kind::MemberCluster).next() {
        Some(_) => Extent::Everything,
        None => Extent::Only(bundle.namespaces().collect()),
    };
    let stored = inventory::read(hub, &extent).await?;
    let namespaces = inventory::look_up_namespaces(hub, bundle.needed_namespaces()).await?;
    Ok(Some(Inventory { namespaces, ..stored }))
}

/// A shell completes a folder's name as `./name/`.
fn pattern(text: &str) -> Result<glob::Pattern, glob::PatternError> {
    glob::Pattern::new(text.trim_start_matches("./").trim_end_matches('/'))
}
