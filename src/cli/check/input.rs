//! Gathers what `check` and `plan` judge: files, folders, standard input, and with `--live` the hub.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::api::Kind;
use crate::check::{Bundle, Inventory, MAX_BYTES};
use crate::cli::connection::Connection;
use crate::hub::Hub;
use crate::hub::inventory::{self, Extent};

const MAX_VALUES: usize = 10_000_000;
const STANDARD_INPUT: &str = "<stdin>";
const FAILED_FEED: &str = "Did the command that feeds it fail?";

#[derive(clap::Args)]
pub struct Input {
    /// Take the files as changes to the hub, which is only read
    #[arg(long)]
    live: bool,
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
        let (mut bundle, mut seen) = (Bundle::new(namespace, MAX_VALUES), HashSet::new());
        for path in paths {
            for found in if path.is_dir() && path != "-" { walk(path) } else { vec![Ok(path.clone())] } {
                match found {
                    Ok(file) if seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) => {
                        add(&mut bundle, &file)
                    }
                    Ok(_) => {}
                    Err((path, fault)) => bundle.add_unusable(&name_of(&path), fault),
                }
            }
        }
        Ok((bundle, hub))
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

fn name_of(path: &Path) -> String {
    path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path).display().to_string()
}

fn add(bundle: &mut Bundle, path: &Path) {
    let is_piped = path == "-";
    let name = if is_piped { STANDARD_INPUT.to_owned() } else { name_of(path) };
    match if is_piped { bounded(io::stdin()) } else { File::open(path).and_then(bounded) } {
        Ok(bytes) if is_piped && bytes.is_empty() => {
            bundle.add_unusable(&name, format!("it is empty. {FAILED_FEED}"))
        }
        Ok(bytes) if is_piped => bundle.add_stream(&name, &bytes, FAILED_FEED),
        Ok(bytes) => bundle.add(&name, &bytes),
        Err(error) => bundle.add_unusable(&name, format!("it cannot be read: {error}")),
    }
}

/// One byte past the limit is enough to be refused.
fn bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// In name order, leaving out what is hidden, such as `.git` and editors' copies.
fn walk(folder: &Path) -> Vec<Result<PathBuf, (PathBuf, String)>> {
    let is_visible =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in entries.into_iter().filter_entry(is_visible) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                found.push(Ok(entry.into_path()))
            }
            Ok(_) => {}
            Err(error) => {
                // A link to an ancestor, which has no I/O error, holds nothing new.
                let Some(cause) = error.io_error() else { continue };
                let path = error.path().unwrap_or(folder);
                if cause.kind() != io::ErrorKind::NotFound || is_manifest(path) {
                    found.push(Err((path.to_owned(), format!("it cannot be read: {cause}"))));
                }
            }
        }
    }
    if found.is_empty() {
        found.push(Err((folder.to_owned(), "this folder holds no .yaml, .yml or .json file".into())));
    }
    found
}
