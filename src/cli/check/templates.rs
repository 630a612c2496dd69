//! Files that are no manifests until another tool has run: a Helm chart's templates, and kustomize's patches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::check::Bundle;
use crate::text::{counted, shell_word};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kustomization {
    patches: Vec<Patch>,
    patches_json6902: Vec<Patch>,
    patches_strategic_merge: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Patch {
    /// The form of early versions.
    Path(PathBuf),
    Entry {
        path: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tool {
    Helm,
    Kustomize,
}

#[derive(Default)]
pub struct Templates {
    /// The folder of the kustomization that names each patch, by the patch's real path.
    patches: HashMap<PathBuf, PathBuf>,
    /// How many files were left out, by the folder to run the tool on.
    taken: BTreeMap<(PathBuf, Tool), usize>,
}

impl Templates {
    /// Looks in the folders above the files too, since a hook may be given only the files that have changed.
    pub fn around(files: &[PathBuf]) -> Self {
        let mut templates = Self::default();
        for folder in files.iter().flat_map(|file| file.ancestors().skip(1)).collect::<BTreeSet<_>>() {
            // A link to a device would be read without end.
            let path = KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|path| path.is_file());
            let text = path.and_then(|path| std::fs::read(path).ok());
            // One that is malformed is reported when it is read as a file.
            let Some(Ok(read)) = text.map(|text| serde_saphyr::from_slice::<Kustomization>(&text)) else {
                continue;
            };
            let paths =
                read.patches.into_iter().chain(read.patches_json6902).filter_map(|patch| match patch {
                    Patch::Path(path) => Some(path),
                    Patch::Entry { path } => path,
                });
            for path in paths.chain(read.patches_strategic_merge) {
                templates
                    .patches
                    .extend(folder.join(path).canonicalize().ok().map(|real| (real, folder.to_owned())));
            }
        }
        templates
    }

    /// Counts the file, if it is one to leave out.
    pub fn takes(&mut self, file: &Path) -> bool {
        let in_templates = file.ancestors().filter(|folder| folder.ends_with("templates"));
        let chart =
            in_templates.filter_map(Path::parent).filter(|chart| chart.join("Chart.yaml").is_file()).last();
        let owner = match (chart, file.canonicalize().ok().and_then(|real| self.patches.get(&real))) {
            (Some(chart), _) => (chart.to_owned(), Tool::Helm),
            (_, Some(kustomization)) => (kustomization.clone(), Tool::Kustomize),
            _ => return false,
        };
        *self.taken.entry(owner).or_default() += 1;
        true
    }

    pub fn report(self, bundle: &mut Bundle, name_of: fn(&Path) -> String) {
        for ((folder, tool), count) in self.taken {
            let name = name_of(if folder == Path::new("") { Path::new(".") } else { &folder });
            let (noun, command) = match tool {
                Tool::Helm => ("Helm template", "helm template"),
                Tool::Kustomize => ("kustomize patch file", "kubectl kustomize"),
            };
            let files = counted(count, noun);
            let folder = shell_word(&name);
            let message = format!("{files}. To check the output: {command} {folder} | fleetgate check -");
            bundle.leave_out(&name, message, tool == Tool::Kustomize);
        }
    }
}
