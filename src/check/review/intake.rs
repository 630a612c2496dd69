//! Takes a bundle in: each manifest has its shape checked, is mutated as on a hub, and joins the world.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Review, Setting};
use crate::api::{Key, Kind, Link, Placement, Run, SchedulingPolicy};
use crate::check::assumptions::Revision;
use crate::check::bundle::{Bundle, Document};
use crate::check::content::Files;
use crate::check::report::Report;
use crate::check::shape::Shapes;
use crate::check::world::{Inventory, World};
use crate::check::{apply, kinds, workloads, write};
use crate::content::ContentCache;
use crate::rules::{Finding, Rule, Subject, decode};
use crate::text::quoted;

/// Each active run is compared with the others on its placement. More than this many prove nothing new.
const MAX_RIVALS: usize = 8;
/// For runs that follow or supersede another, and so need not conflict.
const MAX_LINKED: usize = 100;

impl<'a> Review<'a> {
    pub fn new(bundle: &'a Bundle, setting: Setting<'a>) -> Self {
        let settings = setting.settings;
        let hub = setting.hub.map(|(inventory, _)| inventory);
        let catalog = hub.map_or_else(kinds::built_in, |hub| hub.catalog.clone());
        let summary = bundle.summary;
        let unusable = bundle.unusable.clone();
        let left_out = bundle.left_out.clone();
        let world = World::serving(catalog, &bundle.custom_kinds, setting.now);
        let mut review = Self {
            bundle,
            settings,
            knows_time: hub.is_some() || setting.is_time_of_apply,
            files: Files::new(bundle, &world.catalog, setting.hub.map(|(_, content)| content)),
            forecasts: Default::default(),
            content: ContentCache::default(),
            world,
            writes: Vec::new(),
            active_runs: HashMap::new(),
            rescheduled: HashMap::new(),
            report: Report { summary, unusable, left_out, is_live: hub.is_some(), ..Report::default() },
        };
        review.add_strays();
        let stored = hub.map_or_else(|| exports_with_manifests(bundle), |hub| review.take_in(hub));
        let mut shapes = Shapes::default();
        let mut first = HashMap::<_, &Document>::new();
        for document in applied(&bundle.documents) {
            let id = (document.identity.kind, document.key.clone());
            let old = stored.get(&id);
            let mut faults = Vec::new();
            let mut unknown = Vec::new();
            if hub.is_none() && old.is_some() && document.is_export() {
                review.report.summary.context += 1;
            } else if is_context(id.0) {
                faults.extend(review.add_context(document).err());
            } else {
                let first = *first.entry(id).or_insert(document);
                if !std::ptr::eq(first, document) && !document.key.name.is_empty() {
                    if document.content() == first.content() {
                        continue;
                    }
                    faults.push(review.duplicate(first));
                }
                faults.extend(review.add_write(document, old, &mut shapes));
                if let (None, Some(hub), Some(namespace)) = (old, hub, &document.key.namespace)
                    && let Some(lookup) = hub.namespaces.get(namespace)
                {
                    faults.extend(lookup.fault(namespace));
                    unknown.extend(lookup.doubt(namespace));
                }
            }
            review.note(document, settings.verdict(faults), unknown);
        }
        review
    }

    fn add_strays(&mut self) {
        let served: HashSet<_> =
            self.world.catalog.kinds.iter().map(|served| (&served.group, &served.kind)).collect();
        for (place, slip) in &self.bundle.strays {
            if slip.unless_served.as_ref().is_some_and(|(group, kind)| served.contains(&(group, kind))) {
                self.report.summary.skipped += 1;
            } else {
                self.report.summary.checked += 1;
                self.report.add(self.settings.verdict([slip.finding.clone()]), None, |_| place.clone());
            }
        }
        for (source, node) in self.bundle.others.iter().filter(|_| !self.bundle.is_kustomized) {
            if let Some(refusal) = workloads::refusal(node, &self.world.catalog, self.report.is_live) {
                self.report.add(self.settings.verdict([refusal]), None, |field| {
                    self.bundle.place_in(*source, node, field)
                });
            }
        }
    }

    /// Returns the stored objects that the files change.
    fn take_in(&mut self, hub: &Inventory) -> HashMap<(Kind, Key), Value> {
        let changed: HashSet<_> =
            self.bundle.documents.iter().map(|document| (document.identity.kind, &document.key)).collect();
        let mut stored = HashMap::new();
        for (kind, key, object) in hub.values() {
            // As in the webhook's cache, an unreadable object is left out. `doctor` reports it.
            let _ = self.world.add(kind, &key, &object);
            if changed.contains(&(kind, &key)) {
                stored.insert((kind, key), object);
            }
        }
        stored
    }

    /// A hub has the real thing, so copies of what its controllers write count only offline.
    fn add_context(&mut self, document: &Document) -> Result<(), Finding> {
        if self.report.is_live {
            self.report.summary.skipped += 1;
            return Ok(());
        }
        self.report.summary.context += 1;
        self.world.add(document.identity.kind, &document.key, &document.whole())
    }

    fn duplicate(&self, first: &Document) -> Finding {
        let other = quoted(&self.bundle.place(first, "metadata.name").to_string());
        let message = format!("this object is also at {other}, with other content. Keep one");
        Finding::new(Rule::ObjectDuplicate, "metadata.name", message)
    }

    fn add_write(
        &mut self,
        document: &'a Document,
        stored: Option<&Value>,
        shapes: &mut Shapes,
    ) -> Vec<Finding> {
        self.report.summary.checked += 1;
        let kind = document.identity.kind;
        let mut faults = match decode::refuse_legacy(kind, document.identity.version) {
            Err(legacy) => vec![legacy],
            Ok(()) => shapes.check(document, &self.bundle.sources[document.source].text),
        };
        let is_malformed = faults.iter().any(|fault| fault.rule == Rule::Undecodable && !fault.excused);
        let (old, mut new) = match stored {
            Some(stored) => (Some(stored.clone()), apply::onto(stored, &document.patch())),
            None => match exported(document) {
                Some(export) if !self.report.is_live => (Some(write::before_standing(kind, &export)), export),
                _ => (None, document.created()),
            },
        };
        match write::mutated(kind, old.as_ref(), &mut new, &self.world, self.settings) {
            // These decode whatever they hold, and the rules would tell the same fault again.
            Ok(Some((Subject::Run(change), _))) if is_malformed && change.latest().fault().is_some() => {}
            Ok(Some((Subject::RolloutPolicy(change), _)))
                if is_malformed && !change.latest().spec.faults.is_empty() => {}
            Ok(Some((subject, warning))) => {
                faults.extend(warning);
                if self.track(&subject) {
                    faults.extend(self.world.add(kind, &document.key, &new).err());
                }
                self.writes.push((document, subject));
            }
            Err(fault) if !is_malformed => faults.push(fault),
            _ => {}
        }
        faults
    }

    /// Returns whether the other manifests need to see this one.
    fn track(&mut self, subject: &Subject) -> bool {
        match (subject, subject.placement_key()) {
            (Subject::Run(change), Some(placement)) if change.latest().is_active() => {
                let count = self.active_runs.entry(placement).or_default();
                *count += 1;
                let is_linked =
                    Link::BOTH.iter().any(|link| subject.meta().annotation(link.record()).is_some());
                return *count <= if is_linked { MAX_LINKED } else { MAX_RIVALS };
            }
            (Subject::Placement(change), Some(placement)) => {
                let policy = |it: &Placement| it.spec.policy.as_ref().map(SchedulingPolicy::canonical);
                let revision = match change.old() {
                    None => Revision::Unknown,
                    Some(old) if policy(old) == policy(change.latest()) => return true,
                    Some(_) => Revision::Changed,
                };
                self.rescheduled.insert(placement, revision);
            }
            _ => {}
        }
        true
    }
}

fn is_context(kind: Kind) -> bool {
    matches!(kind, Kind::Binding | Kind::PolicySnapshot | Kind::ResourceSnapshot)
}

/// Every document once: policies first, and each run after those that it follows or supersedes.
fn applied(documents: &[Document]) -> Vec<&Document> {
    let runs = documents.iter().enumerate().filter(|(_, document)| document.identity.kind == Kind::Run);
    let runs: HashMap<_, _> = runs.map(|(at, document)| (&document.key, at)).collect();
    let named = |document: &Document, link: Link| {
        let name = document.node.text(&["metadata", "annotations", link.request()]);
        runs.get(&document.key.sibling(name)).copied()
    };
    let mut ordered = Vec::new();
    let mut seen = HashSet::new();
    let policies = (0..documents.len()).filter(|&at| documents[at].identity.kind == Kind::RolloutPolicy);
    for start in policies.chain(0..documents.len()) {
        let mut waiting = if seen.insert(start) { vec![start] } else { continue };
        while let Some(document) = waiting.last().map(|&at| &documents[at]) {
            let mut linked = Link::BOTH.into_iter().filter_map(|link| named(document, link));
            if let Some(earlier) = linked.find(|&at| seen.insert(at)) {
                waiting.push(earlier);
            } else {
                waiting.pop();
                ordered.push(document);
            }
        }
    }
    ordered
}

/// An export that is given beside the same object's manifest is what that manifest changes.
fn exports_with_manifests(bundle: &Bundle) -> HashMap<(Kind, Key), Value> {
    let id = |document: &Document| (document.identity.kind, document.key.clone());
    let documents = || bundle.documents.iter();
    let changed: HashSet<_> = documents().filter(|document| !document.is_export()).map(id).collect();
    let exports = documents().filter(|document| document.is_export() && changed.contains(&id(document)));
    exports.map(|export| (id(export), export.whole())).collect()
}

/// The object with its status, if it is a record of what a hub already has.
///
/// Placements and strategies are exported in order to be edited, so they are always judged as new.
fn exported(document: &Document) -> Option<Value> {
    let has_uid = document.is_export();
    match document.identity.kind {
        Kind::Run => Some(document.whole()).filter(|whole| {
            decode::value(whole).is_ok_and(|run: Run| has_uid || !run.status.conditions.is_empty())
        }),
        Kind::Approval | Kind::MemberCluster if has_uid => Some(document.whole()),
        _ => None,
    }
}
