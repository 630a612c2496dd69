//! The inputs of one check, sorted into fleet objects, CRDs, and what is skipped or unusable.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use serde_json::{Value, json};

use super::identity::{self, Identity, Misidentified};
use super::kinds;
use super::node::{Data, Entry, Node};
use super::report::{Note, Place, Summary};
use super::secrecy::may_hold_secret;
use super::source::Source;
use super::yaml::{self, Budget};
use crate::api::keys::FIELD_MANAGER;
use crate::api::{Key, Kind, Scope, ServedKind, names};
use crate::text::{nearest, one_line, quoted};

/// Stands for a namespace that only the apply will choose. No real one can have this name.
pub const UNKNOWN_NAMESPACE: &str = "NAMESPACE";

const TEMPLATE_HINT: &str =
    ". If this is a template, check its output: helm template CHART | fleetgate check -";

#[derive(Default)]
pub struct Bundle {
    pub(super) namespace: String,
    budget: Budget,
    pub(super) sources: Vec<Source>,
    pub(super) documents: Vec<Document>,
    /// Documents that were meant to be fleet objects, and are not.
    pub(super) strays: Vec<(Place, Misidentified)>,
    created_namespaces: HashSet<String>,
    /// Documents that have a kind, whichever it is.
    objects: usize,
    pub(super) custom_kinds: Vec<ServedKind>,
    /// The files, the CRDs (as context) and what is skipped.
    pub(super) summary: Summary,
    pub(super) unusable: Vec<Note>,
    /// Every document that a placement could select.
    pub(super) workloads: Vec<Node>,
    /// Those that no rule reads, each with its source, whether or not it has a name.
    pub(super) others: Vec<(usize, Node)>,
    pub(super) left_out: Vec<Note>,
    /// Patches were left out, so the workloads are not yet what a hub would get.
    pub(super) is_kustomized: bool,
}

pub(super) struct Document {
    pub source: usize,
    pub node: Node,
    pub identity: Identity,
    pub key: Key,
    /// The text that a report may quote. `None` if the document may hold a Secret's value.
    pub quotable: Option<Range<usize>>,
}

impl Bundle {
    /// `namespace` is for namespaced objects that name none.
    pub fn new(namespace: Option<&str>, max_values: usize) -> Self {
        let namespace = namespace.unwrap_or(UNKNOWN_NAMESPACE).to_owned();
        Self { namespace, budget: Budget { limit: max_values, used: 0 }, ..Self::default() }
    }

    pub fn add(&mut self, name: &str, bytes: &[u8]) {
        let source = match Source::decode(name, bytes) {
            Ok(source) => source,
            Err(fault) => return self.add_unusable(name, fault),
        };
        let mut budget = self.budget;
        if let Err(fault) = yaml::read(&source.text, &mut budget, |node| self.sort(&node, &source)) {
            // What does not parse cannot be told from a Secret, so its line is not shown.
            let mut note = Note::new(source.position(fault.span.start), fault.message);
            if source.is_templated_at(fault.span.start) {
                note.message += TEMPLATE_HINT;
            }
            self.unusable.push(note);
        }
        self.budget = budget;
        self.summary.files += 1;
        self.sources.push(source);
    }

    /// Adds the output of another program. If it holds no object, that program has probably failed.
    pub fn add_stream(&mut self, name: &str, bytes: &[u8], advice: &str) {
        let before = (self.objects, self.strays.len(), self.unusable.len());
        self.add(name, bytes);
        if before == (self.objects, self.strays.len(), self.unusable.len()) {
            let message = format!("it holds no Kubernetes object. {advice}");
            self.unusable.push(Note::on_file(name, message));
        }
    }

    pub fn add_unusable(&mut self, name: &str, fault: String) {
        self.summary.files += 1;
        self.unusable.push(Note::on_file(name, fault));
    }

    /// `source` is the chart or the kustomization that the files belong to.
    pub fn leave_out(&mut self, source: &str, message: String, are_patches: bool) {
        self.is_kustomized |= are_patches;
        self.left_out.push(Note::on_file(source, message));
    }

    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        let of_kind = self.documents.iter().filter(move |document| document.identity.kind == kind);
        of_kind.map(|document| &document.key)
    }

    /// The placement that the first such run among the files names.
    pub fn placement_of_run(&self, is_meant: impl Fn(&&Key) -> bool) -> Option<Key> {
        let run = self.documents.iter().find(|it| it.identity.kind == Kind::Run && is_meant(&&it.key))?;
        Some(run.key.sibling(run.node.text(&["spec", "placementName"])))
    }

    /// What a manifest must say to land in the namespace of `key`.
    pub fn known_namespace<'a>(&self, key: &'a Key) -> Option<&'a str> {
        key.namespace.as_deref().filter(|namespace| *namespace != self.namespace)
    }

    /// The namespaces that the objects are in, with `None` for the cluster scope.
    pub fn namespaces(&self) -> impl Iterator<Item = Option<&str>> {
        self.documents.iter().map(|document| document.key.namespace.as_deref())
    }

    /// The namespaces that the objects are in, and that the files do not create.
    pub fn needed_namespaces(&self) -> BTreeSet<&str> {
        let is_needed = |name: &&str| names::is_dns_label(name) && !self.created_namespaces.contains(*name);
        self.namespaces().flatten().filter(is_needed).collect()
    }

    fn sort(&mut self, node: &Node, source: &Source) {
        if let Err(slip) = self.take(node, source) {
            self.add_stray(node, source, slip);
        }
    }

    fn add_stray(&mut self, node: &Node, source: &Source, slip: Misidentified) {
        let place = source.place(&node.locate(&slip.finding.field), quotable(node).as_ref());
        self.strays.push((place, slip));
    }

    fn take(&mut self, node: &Node, source: &Source) -> Result<(), Misidentified> {
        let kind = node.text(&["kind"]);
        self.objects += usize::from(!kind.is_empty());
        identity::refuse_joined(node)?;
        if let Some(items) = items(node)? {
            for item in items {
                if item.text(&["kind"]).is_empty() && !item.is_null() {
                    self.add_stray(&item, source, Misidentified::no_kind());
                } else {
                    self.sort(&item, source);
                }
            }
            return Ok(());
        }
        let identity = identity::of(node)?;
        let is_placed = identity.as_ref().is_none_or(|identity| identity.kind == Kind::Envelope);
        let is_named =
            ["name", "generateName"].iter().any(|field| !node.text(&["metadata", field]).is_empty());
        if is_placed && !kind.is_empty() && is_named {
            self.workloads.push(node.clone());
        }
        if let Some(identity) = identity {
            let key = self.key_of(node, identity.scope);
            let quotable = quotable(node);
            self.documents.push(Document {
                source: self.sources.len(),
                node: node.clone(),
                identity,
                key,
                quotable,
            });
        } else if let Data::List(items) = &node.get("items").unwrap_or(node).data {
            // For kubectl, whatever has items is a list.
            for item in items.iter() {
                self.sort(&item_of(node, item), source);
            }
        } else if kind == "CustomResourceDefinition" {
            self.custom_kinds.extend(kinds::defined_by(node));
            self.summary.context += 1;
        } else {
            if kind == "Namespace" && node.text(&["apiVersion"]) == "v1" {
                self.created_namespaces.insert(node.text(&["metadata", "name"]).into());
            }
            self.summary.skipped += usize::from(!node.is_null());
            self.others.extend((!kind.is_empty()).then(|| (self.sources.len(), node.clone())));
        }
        Ok(())
    }

    /// A namespace on a cluster-scoped object, which kustomize adds, is ignored as the API server ignores it.
    fn key_of(&self, node: &Node, scope: Scope) -> Key {
        let field = |name| Some(node.text(&["metadata", name])).filter(|text| !text.is_empty());
        let generated = |prefix: &str| format!("{prefix:.58}{:05x}", self.documents.len());
        let namespace = field("namespace").unwrap_or(&self.namespace);
        let name = field("name").map(Into::into).or_else(|| field("generateName").map(generated));
        let namespace = (scope == Scope::Namespaced).then(|| namespace.into());
        Key { namespace, name: name.unwrap_or_default() }
    }

    pub(super) fn place_in(&self, source: usize, node: &Node, field: &str) -> Place {
        self.sources[source].place(&node.locate(field), quotable(node).as_ref())
    }

    pub(super) fn place(&self, document: &Document, field: &str) -> Place {
        self.sources[document.source].place(&document.node.locate(field), document.quotable.as_ref())
    }
}

impl Document {
    pub fn title(&self) -> String {
        one_line(&format!("{} {}", self.identity.kind.name(self.identity.scope), self.key), 360)
    }

    pub fn is_export(&self) -> bool {
        !self.node.text(&["metadata", "uid"]).is_empty()
    }

    pub fn metadata(&self, field: &str) -> Option<&Node> {
        self.node.get("metadata")?.get(field)
    }

    /// The parts that an apply can change.
    pub fn content(&self) -> Value {
        let or_empty = |node: Option<&Node>| node.map_or_else(|| json!({}), Node::to_value);
        json!({
            "metadata": {
                "name": self.key.name,
                "namespace": self.key.namespace,
                "labels": or_empty(self.metadata("labels")),
                "annotations": or_empty(self.metadata("annotations")),
            },
            self.identity.kind.body(): or_empty(self.node.get(self.identity.kind.body())),
        })
    }

    /// The content with its explicit nulls. Null annotations have no effect, since kubectl adds its own.
    pub fn patch(&self) -> Value {
        let mut patch = self.content();
        if let Some(labels) = self.node.get("metadata").and_then(|metadata| metadata.entry("labels")) {
            patch["metadata"]["labels"] = labels.value.to_patch();
        }
        if let Some(annotations) = self.metadata("annotations") {
            patch["metadata"]["annotations"] = annotations.to_patch();
        }
        if let Some(body) = self.node.get(self.identity.kind.body()) {
            patch[self.identity.kind.body()] = body.to_patch();
        }
        patch
    }

    /// As the API server would first store it. Runs refer to each other by uid.
    pub fn created(&self) -> Value {
        let finalizers = self.metadata("finalizers").map(Node::to_value);
        // Messages offer flags for a run that one of our commands has made up.
        let ours = json!([{"manager": FIELD_MANAGER}]);
        let writers = self.metadata("managedFields").map(Node::to_value).filter(|writers| *writers == ours);
        let uid = format!("new/{}", self.key);
        let assigned = json!({"metadata": {"uid": uid, "finalizers": finalizers, "managedFields": writers}});
        let mut created = self.content();
        json_patch::merge(&mut created, &assigned);
        created
    }

    /// The whole object, as an export from a hub has it.
    pub fn whole(&self) -> Value {
        let mut whole = self.node.to_value();
        json_patch::merge(&mut whole, &self.content());
        whole
    }
}

/// Never more than the object's own text, since the next item of a list may be a Secret on the same line.
fn quotable(object: &Node) -> Option<Range<usize>> {
    if object.entries().is_empty() || may_hold_secret(object) {
        return None;
    }
    Some(object.span.clone())
}

/// Takes a `List`, or a typed list such as `ClusterResourcePlacementList`, apart without losing an object.
/// `Ok(None)` if this is not a list, as another project's kind that ends in `List` need not be.
fn items(node: &Node) -> Result<Option<Vec<Node>>, Misidentified> {
    let kind = node.text(&["kind"]);
    let Some(item_kind) = kind.strip_suffix("List") else { return Ok(None) };
    if !item_kind.is_empty() && !identity::looks_like_fleet(identity::group_of(node.text(&["apiVersion"]))) {
        return Ok(None);
    }
    let items = node.get("items");
    let is_misplaced = |entry: &&Entry| {
        !["apiVersion", "kind", "metadata", "items"].contains(&&*entry.key)
            && (items.is_none() || nearest(&entry.key, ["items"]).is_some())
    };
    if let Some(Entry { key, .. }) = node.entries().iter().find(is_misplaced) {
        let message = format!("a list has no field {}. Its objects go under \"items\"", quoted(key));
        return Err(Misidentified::new(key, message));
    }
    if items.is_some_and(|items| !matches!(items.data, Data::List(_))) {
        return Err(Misidentified::new("items", "this must be a list"));
    }
    Ok(Some(items.map_or(&[][..], Node::items).iter().map(|item| item_of(node, item)).collect()))
}

/// As for kubectl, an item with neither kind nor version has those of its list.
fn item_of(list: &Node, item: &Node) -> Node {
    let kind = list.text(&["kind"]).strip_suffix("List").unwrap_or_default();
    if kind.is_empty() || item.entries().is_empty() || item.get("kind").or(item.get("apiVersion")).is_some() {
        return item.clone();
    }
    let kind = list.entry("kind").cloned().map(|mut entry| {
        entry.value.data = Data::Scalar(kind.into());
        entry
    });
    let entries = item.entries().iter().chain(list.entry("apiVersion")).cloned().chain(kind);
    Node { span: item.span.clone(), data: Data::map(entries.collect()) }
}
