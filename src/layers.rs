//! Tests of the crate's shape: which module may import which, and that no imports go round in a circle.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// A module imports only those before it.
const PURE: [&str; 9] = ["text", "api", "model", "content", "release", "rollout", "rules", "view", "check"];
const IMPURE: [&str; 8] = ["hub", "outside", "webhook", "controller", "ui", "server", "sandbox", "cli"];

const IMPURE_CRATES: [&str; 4] = ["kube", "tokio", "tokio_util", "clap"];
const IMPURE_STD: [&str; 4] = ["fs", "net", "process", "env"];
const CLOCKS: [&str; 4] = ["Instant", "SystemTime", "Timestamp", "Zoned"];

/// The segments of a path, such as `["hub", "cache"]`.
type Path = Vec<String>;

/// What one file names, its test-only code aside.
#[derive(Default)]
struct File {
    children: Vec<String>,
    /// What each `use` brings into scope.
    aliases: BTreeMap<String, Path>,
    /// A `pub use` is not among them: it only passes a name on.
    mentions: BTreeSet<Path>,
}

impl File {
    fn add_use(&mut self, tree: &UseTree, mut path: Path, is_reexport: bool) {
        let alias = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone(), is_reexport);
                }
                return;
            }
            UseTree::Name(name) if name.ident == "self" => path.last().cloned(),
            UseTree::Name(name) => {
                path.push(name.ident.to_string());
                path.last().cloned()
            }
            UseTree::Rename(rename) => {
                path.push(rename.ident.to_string());
                Some(rename.rename.to_string())
            }
            UseTree::Glob(_) => {
                path.push("*".into());
                None
            }
        };
        if !is_reexport {
            self.mentions.insert(path.clone());
        }
        // `use anyhow::anyhow` would stand for itself without end.
        if let Some(alias) = alias.filter(|alias| *alias != path[0]) {
            self.aliases.insert(alias, path);
        }
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if is_test_only(attrs) => {}
            Item::Mod(child) if child.content.is_none() => self.children.push(child.ident.to_string()),
            Item::Use(import) => {
                self.add_use(&import.tree, Path::new(), !matches!(import.vis, syn::Visibility::Inherited))
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test_only(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes, which syn leaves unparsed.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut paths = Vec::<Path>::new();
        let mut colons = 0;
        for token in tokens.clone() {
            match (&token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Group(group), _) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
            colons = if token.to_string() == ":" { colons + 1 } else { 0 };
        }
        self.mentions.extend(paths);
    }
}

/// Every file, by the path of its module.
struct Crate(BTreeMap<Path, File>);

impl Crate {
    /// `source` gets a module as `hub/cache`, and the root as the empty text.
    fn parse(source: impl Fn(&str) -> String) -> Self {
        let mut files = BTreeMap::new();
        let mut unread = vec![Path::new()];
        while let Some(module) = unread.pop() {
            let mut file = File::default();
            file.visit_file(&syn::parse_file(&source(&module.join("/"))).unwrap());
            for child in &file.children {
                unread.push([&module[..], std::slice::from_ref(child)].concat());
            }
            files.insert(module, file);
        }
        Self(files)
    }

    fn ours() -> Self {
        Self::parse(|module| {
            let stem = if module.is_empty() { "lib" } else { module };
            let read =
                |end| std::fs::read_to_string(format!("{}/src/{stem}{end}", env!("CARGO_MANIFEST_DIR")));
            read(".rs").or_else(|_| read("/mod.rs")).unwrap()
        })
    }

    /// The last of our files on the way along `path` from `module`, and the rest of the path from there.
    fn resolve(&self, module: &[String], path: &[String]) -> (Path, Path) {
        let Some((first, rest)) = path.split_first() else { return (module.to_vec(), Path::new()) };
        let file = &self.0[module];
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "super" => self.resolve(&module[..module.len() - 1], rest),
            "self" => self.resolve(module, rest),
            _ if file.children.contains(first) => self.resolve(&[module, &path[..1]].concat(), rest),
            _ => match file.aliases.get(first) {
                Some(alias) => self.resolve(module, &[alias, rest].concat()),
                None => (module.to_vec(), path.to_vec()),
            },
        }
    }

    fn resolved_mentions(&self, module: &Path) -> impl Iterator<Item = (Path, Path)> {
        let file = &self.0[module];
        // A lone word that no `use` brings in is a variable, even if a child module has its name.
        let paths = file.mentions.iter().filter(|path| path.len() > 1 || file.aliases.contains_key(&path[0]));
        paths.map(|path| self.resolve(module, path))
    }

    fn imports(&self) -> BTreeMap<&Path, BTreeSet<Path>> {
        let others = |module| {
            self.resolved_mentions(module).map(|(file, _)| file).filter(|file| file != module).collect()
        };
        self.0.keys().map(|module| (module, others(module))).collect()
    }

    fn upward_imports(&self) -> Vec<String> {
        let layer = |module: &Path| {
            let name = module.first()?;
            let known = PURE.iter().chain(&IMPURE).position(|layer| layer == name);
            Some(known.unwrap_or_else(|| panic!("module {name} has no place among the layers")))
        };
        let mut found = Vec::new();
        for (module, imports) in self.imports() {
            let own = layer(module).unwrap_or(usize::MAX);
            for import in imports.iter().filter(|import| layer(import) > Some(own)) {
                found.push(format!("{} imports {}", module.join("/"), import.join("/")));
            }
        }
        found
    }

    fn impurities(&self) -> Vec<String> {
        let mut found = BTreeSet::new();
        for module in self.0.keys().filter(|module| module.first().is_some_and(|top| PURE.contains(&&**top)))
        {
            for (_, path) in self.resolved_mentions(module) {
                let impurity = match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                    [name, _, ..] if IMPURE_CRATES.contains(name) => name.to_string(),
                    ["std", name, ..] if IMPURE_STD.contains(name) => format!("std::{name}"),
                    [.., clock, "now"] if CLOCKS.contains(clock) => "the clock".into(),
                    _ => continue,
                };
                found.insert(format!("{} uses {impurity}", module.join("/")));
            }
        }
        found.into_iter().collect()
    }

    /// The shortest circle through each file that is on one.
    fn circles(&self) -> Vec<String> {
        let imports = self.imports();
        let mut found = BTreeMap::new();
        for &start in imports.keys() {
            let mut trails = VecDeque::from([vec![start]]);
            let mut seen = BTreeSet::new();
            while let Some(trail) = trails.pop_front() {
                let next = &imports[trail[trail.len() - 1]];
                if next.contains(start) {
                    let names: Vec<_> = trail.iter().chain([&start]).map(|module| module.join("/")).collect();
                    found.entry(trail.into_iter().collect::<BTreeSet<_>>()).or_insert(names.join(" -> "));
                    break;
                }
                for module in next.iter().filter(|&module| seen.insert(module)) {
                    trails.push_back([&trail[..], &[module]].concat());
                }
            }
        }
        found.into_values().collect()
    }
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn a_module_imports_only_those_before_it() {
    assert_none(Crate::ours().upward_imports());
}

#[test]
fn the_pure_modules_have_no_io_and_no_clock() {
    assert_none(Crate::ours().impurities());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_none(Crate::ours().circles());
}

#[test]
fn each_kind_of_violation_is_caught_and_test_code_is_not() {
    let sample = Crate::parse(|module| {
        String::from(match module {
            "" => "mod api; mod rules; mod hub; #[cfg(test)] mod absent;",
            "api" => r#"use std::{fs, time::Instant}; fn f() { m!(crate::hub::Client, Instant::now()); }"#,
            "rules" => "mod a; mod b; mod c; pub use c::C; pub struct Rule; fn f(b: u8) { a::judge(b) }",
            "rules/a" => "use super::b::{self as other};",
            "rules/b" => "#[derive(clap::Args)] struct B(super::Rule, super::C);",
            "rules/c" => "use super::Rule; #[cfg(test)] mod tests { use {crate::hub, tokio::time}; }",
            "hub" => "mod client; pub use client::Client;",
            _ => "use crate::rules::C; use kube::Api;",
        })
    });
    assert_eq!(sample.upward_imports(), ["api imports hub/client"]);
    assert_eq!(sample.impurities(), ["api uses std::fs", "api uses the clock", "rules/b uses clap"]);
    let circles =
        ["rules -> rules/a -> rules/b -> rules", "rules/c -> rules -> rules/a -> rules/b -> rules/c"];
    assert_eq!(sample.circles(), circles);
}
