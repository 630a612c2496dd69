//! Reads files, folders and standard input into a bundle.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use glob::Pattern;
use walkdir::{DirEntry, WalkDir};

use super::templates::Templates;
use crate::check::{Bundle, MAX_BYTES};

const MAX_VALUES: usize = 10_000_000;
const STANDARD_INPUT: &str = "<stdin>";
const FAILED_FEED: &str = "Did the command that feeds it fail?";
const LEADS_OUT: &str =
    "it is a link that leads out of the given folders. To have it read, give its target too";

/// `namespace` is for namespaced objects that name none.
pub fn read(paths: &[PathBuf], exclude: &[Pattern], namespace: Option<&str>) -> Bundle {
    let mut bundle = Bundle::new(namespace, MAX_VALUES);
    let mut seen = HashSet::new();
    let mut files = Vec::new();
    let given: Vec<PathBuf> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    for path in paths.iter().filter(|path| !is_excluded(path, exclude)) {
        let is_folder = path.is_dir() && path != "-";
        let all = if is_folder { walk(path, exclude, &given) } else { vec![Ok(path.clone())] };
        for found in all {
            match found {
                Ok(file) if seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) => {
                    files.push(file)
                }
                Ok(_) => {}
                Err((path, fault)) => bundle.add_unusable(&name_of(&path), fault),
            }
        }
    }

    let mut templates = Templates::around(&files);
    for file in &files {
        if !templates.takes(file) {
            add(&mut bundle, file);
        }
    }
    templates.report(&mut bundle, name_of);
    bundle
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

/// A pattern may match any run of the path's parts, so that a folder's name excludes all that is in it.
fn is_excluded(path: &Path, exclude: &[Pattern]) -> bool {
    exclude.iter().any(|pattern| {
        let parts: Vec<_> = path.components().collect();
        let mut runs = (1..=parts.len()).flat_map(|length| parts.windows(length));
        runs.any(|run| pattern.matches_path(&run.iter().collect::<PathBuf>()))
    })
}

/// Whoever wrote the folder could otherwise have any file of this machine read, and perhaps printed.
fn leads_out(entry: &DirEntry, given: &[PathBuf]) -> bool {
    let is_given = |target: PathBuf| given.iter().any(|path| target.starts_with(path));
    entry.path_is_symlink() && !entry.path().canonicalize().is_ok_and(is_given)
}

/// In name order, leaving out what is hidden, such as `.git` and editors' copies.
/// `given` has the real paths within which links are followed.
fn walk(folder: &Path, exclude: &[Pattern], given: &[PathBuf]) -> Vec<Result<PathBuf, (PathBuf, String)>> {
    // Folders that link to one another could otherwise be reached by every order of those links.
    let mut entered = HashSet::new();
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        !is_hidden
            && !is_excluded(entry.path(), exclude)
            && (!entry.file_type().is_dir()
                || entered.insert(entry.path().canonicalize().unwrap_or_default()))
    };
    let mut found = Vec::new();
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let mut entries = entries.into_iter().filter_entry(is_wanted);
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if leads_out(&entry, given) => {
                let is_folder = entry.file_type().is_dir();
                if is_folder {
                    entries.skip_current_dir();
                }
                // To pass over it in silence would allow manifests that nobody has checked.
                if is_folder || is_manifest(entry.path()) {
                    found.push(Err((entry.into_path(), LEADS_OUT.into())));
                }
            }
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                found.push(Ok(entry.into_path()))
            }
            Ok(_) => {}
            Err(error) => {
                // A link to an ancestor, which has no I/O error, holds nothing new.
                let Some(cause) = error.io_error() else { continue };
                let path = error.path().unwrap_or(folder);
                if (cause.kind() != io::ErrorKind::NotFound || is_manifest(path))
                    && !is_excluded(path, exclude)
                {
                    found.push(Err((path.to_owned(), format!("it cannot be read: {cause}"))));
                }
            }
        }
    }
    if found.is_empty() {
        let rest = if exclude.is_empty() { "" } else { " that is not excluded" };
        found.push(Err((folder.to_owned(), format!("this folder holds no .yaml, .yml or .json file{rest}"))));
    }
    found
}
