//! Judges a bundle as a set: every manifest is first mutated and put into the world, and then judged against it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde_json::Value;

use super::bundle::{Bundle, Document};
use super::exports::{exported, exports_with_manifests};
use super::offline::{self, Unknown};
use super::preview::{self, Preview};
use super::report::{Note, Outcome, Report};
use super::schedule::{self, Revision};
use super::shape::Shapes;
use super::world::{Inventory, World};
use super::write::{self, Mutated};
use super::{apply, forecast, kinds, order};
use crate::api::keys::FREEZE_EXEMPTION;
use crate::api::kind::Kind;
use crate::api::meta::Key;
use crate::api::policy::Policy;
use crate::api::run::{Link, Run};
use crate::api::text::quoted;
use crate::fleet::{Fleet, Named};
use crate::rules::{self, Change, Context, Finding, Rule, Settings, Subject, Verdict, git, links};

/// Each active run is compared with the others on its placement. Past this many, more rivals prove nothing new.
const MOST_RIVALS: usize = 8;
/// For runs that follow or supersede another, and so need not conflict.
const MOST_LINKED: usize = 100;

pub struct Review<'a> {
    bundle: &'a Bundle,
    settings: &'a Settings,
    is_live: bool,
    world: World,
    writes: Vec<(&'a Document, Subject)>,
    active_runs: HashMap<Key, usize>,
    /// Placements that the files create, or give another policy.
    rescheduled: HashMap<Key, Revision>,
    report: Report,
}

impl<'a> Review<'a> {
    /// With a hub's inventory, the manifests are changes to it.
    pub fn new(bundle: &'a Bundle, settings: &'a Settings, hub: Option<&Inventory>, now: Timestamp) -> Self {
        let catalog = hub.map_or_else(kinds::built_in, |hub| hub.catalog.clone());
        let mut review = Self {
            bundle,
            settings,
            is_live: hub.is_some(),
            world: World::serving(catalog, &bundle.custom_kinds, now),
            writes: Vec::new(),
            active_runs: HashMap::new(),
            rescheduled: HashMap::new(),
            report: Report { unusable: bundle.unusable.clone(), is_live: hub.is_some(), ..Report::default() },
        };
        let summary = &mut review.report.summary;
        (summary.files, summary.context, summary.skipped) = (bundle.files, bundle.crds, bundle.skipped);
        review.add_strays();
        let stored = hub.map_or_else(|| exports_with_manifests(bundle), |hub| review.take_in(hub));
        let (mut shapes, mut first) = (Shapes::default(), HashMap::<_, &Document>::new());
        for document in order::applied(&bundle.documents) {
            let id = (document.identity.kind, document.key.clone());
            let (old, mut faults, mut unknown) = (stored.get(&id), Vec::new(), Vec::new());
            if hub.is_none() && old.is_some() && document.is_export() {
                review.report.summary.context += 1;
            } else if is_context(id.0) {
                faults.extend(review.add_context(document).err());
            } else {
                match first.entry(id) {
                    Entry::Occupied(first) if !document.key.name.is_empty() => {
                        let Some(fault) = review.duplicate(document, first.get()) else { continue };
                        faults.push(fault);
                    }
                    entry => drop(entry.or_insert(document)),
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
        if self.is_live {
            self.report.summary.skipped += 1;
            return Ok(());
        }
        self.report.summary.context += 1;
        self.world.add(document.identity.kind, &document.key, &document.whole())
    }

    fn duplicate(&self, document: &Document, first: &Document) -> Option<Finding> {
        (document.content() != first.content()).then(|| {
            let other = quoted(&self.bundle.place(first, "metadata.name").to_string());
            let message = format!("this object is also at {other}, with other content. Keep one");
            Finding::new(Rule::ObjectDuplicate, "metadata.name", message)
        })
    }

    fn add_write(
        &mut self,
        document: &'a Document,
        stored: Option<&Value>,
        shapes: &mut Shapes,
    ) -> Vec<Finding> {
        self.report.summary.checked += 1;
        let kind = document.identity.kind;
        let mut faults = match document.identity.legacy_fault() {
            Some(legacy) => vec![legacy],
            None => shapes.check(document, &self.bundle.sources[document.source].text),
        };
        let is_malformed = faults.iter().any(|fault| fault.rule == Rule::Undecodable && !fault.excused);
        let (old, mut new) = match stored {
            Some(stored) => (Some(stored.clone()), apply::onto(stored, &document.patch())),
            None => match exported(document).filter(|_| !self.is_live) {
                Some(export) => (Some(write::before_standing(kind, &export)), export),
                None => (None, document.created()),
            },
        };
        match write::mutated(kind, old.as_ref(), &mut new, &self.world, self.settings) {
            Ok(Some(Mutated { subject, warning })) => {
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
                return *count <= if is_linked { MOST_LINKED } else { MOST_RIVALS };
            }
            (Subject::Placement(change), Some(placement)) => {
                let policy = |policy: &Option<Policy>| policy.as_ref().map(Policy::canonical);
                let revision = match change.old() {
                    None => Revision::Unknown,
                    Some(old) if policy(&old.spec.policy) == policy(&change.latest().spec.policy) => {
                        return true;
                    }
                    Some(_) => Revision::Changed,
                };
                self.rescheduled.insert(placement, revision);
            }
            _ => {}
        }
        true
    }

    fn note(&mut self, document: &Document, verdict: Verdict, unknown: Vec<Unknown>) {
        let (title, place) = (document.title(), |field: &str| self.bundle.place(document, field));
        self.report.add(verdict, Some(&title), place);
        self.report.unchecked.extend(unknown.into_iter().map(|(field, message)| {
            let note = Note::new(place(&field), message);
            Note { object: Some(title.clone()), field: Some(field), ..note }
        }));
    }

    /// `None` if `may_go_on`, which is asked before each manifest, said no.
    pub fn finish_while(mut self, may_go_on: impl Fn(&Report) -> bool) -> Option<Report> {
        let busy = if self.is_live { self.world.busy_fleets() } else { Vec::new() };
        for (document, subject) in std::mem::take(&mut self.writes) {
            may_go_on(&self.report).then(|| self.judge(document, &subject, &busy))?;
        }
        Some(self.report.concluded())
    }

    pub fn finish(self) -> Report {
        self.finish_while(|_| true).unwrap_or_default()
    }

    /// The report on the manifests that cannot be judged, if there are any.
    pub fn malformed(self) -> Option<Report> {
        Some(self.report.concluded()).filter(|report| report.verdict != Outcome::Allowed)
    }

    /// The runs among the manifests that have no plan yet.
    pub fn unplanned_runs(&self) -> impl Iterator<Item = &Key> {
        self.writes.iter().filter_map(move |(document, subject)| {
            matches!(subject, Subject::Run(change) if is_unplanned(change.latest())).then_some(&document.key)
        })
    }

    /// What one run would do, and the report on it, on what it rests on, and on any malformed manifest.
    pub fn preview(mut self, run: &Key) -> (Option<Preview>, Report) {
        let writes = std::mem::take(&mut self.writes);
        let chosen = writes.iter().find_map(|(document, subject)| match subject {
            Subject::Run(change) if document.key == *run => Some((subject, change.latest())),
            _ => None,
        });
        let Some((subject, planned)) = chosen else { return (None, self.report.concluded()) };
        let (fleet, strategy) = (self.fleet_of(subject), run.sibling(&planned.spec.strategy_name));
        let knows_content = self.is_live || !self.world.fleet_of(subject).bindings.is_empty();
        let preview = preview::of(planned, &fleet, knows_content, self.world.now);
        let busy = if self.is_live { self.world.busy_fleets() } else { Vec::new() };
        for (document, subject) in &writes {
            let bears_on_run = match document.identity.kind {
                Kind::Run => document.key == *run,
                Kind::Placement => document.key == fleet.key,
                Kind::Strategy => document.key == strategy,
                kind => kind == Kind::RolloutPolicy,
            };
            if bears_on_run {
                self.judge(document, subject, &busy);
            }
        }
        (preview, self.report.concluded())
    }

    fn revision(&self, placement: &Key) -> Revision {
        self.rescheduled.get(placement).copied().unwrap_or(Revision::Same)
    }

    fn fleet_of(&self, subject: &Subject) -> Fleet {
        let mut fleet = self.world.fleet_of(subject);
        match subject {
            Subject::Run(change) if !self.is_live => {
                let revision = self.revision(&fleet.key);
                offline::fleet_for(change.latest(), fleet, revision)
            }
            Subject::Run(change) if self.awaits_scheduler(change.latest(), &fleet) => {
                fleet.policy_snapshots = Named::default();
                forecast::from_policy(&fleet).unwrap_or(fleet)
            }
            // The rules take a create of a request that exists for a controller's retry.
            Subject::Approval(Change::Create(_)) => {
                fleet.approvals = Named::default();
                fleet
            }
            _ => fleet,
        }
    }

    fn awaits_scheduler(&self, run: &Run, fleet: &Fleet) -> bool {
        self.rescheduled.contains_key(&fleet.key) && is_unplanned(run)
    }

    fn judge(&mut self, document: &Document, subject: &Subject, busy_fleets: &[Fleet]) {
        let fleet = self.fleet_of(subject);
        let (mut verdict, mut unknown) = if self.is_live {
            let bound = self.world.bound_fleets(subject);
            let busy_fleets = if matches!(subject, Subject::RolloutPolicy(_)) { &bound } else { busy_fleets };
            let mut verdict =
                rules::judge(subject, Context { busy_fleets, ..self.world.context(self.settings, &fleet) });
            if matches!(subject, Subject::Run(change) if self.awaits_scheduler(change.latest(), &fleet)) {
                self.warn_of_order(&fleet.key, &mut verdict);
            }
            (verdict, Vec::new())
        } else {
            offline::judge(subject, &fleet, &mut self.world, self.settings)
        };
        if let Subject::Run(change) = subject {
            if !self.is_live && is_unplanned(change.latest()) {
                let (given, revision) = (self.world.fleet(&fleet.key), self.revision(&fleet.key));
                unknown.extend(schedule::doubts(&given, revision, &mut verdict));
            }
            unknown.extend(left_to_the_apply(change, &fleet));
        }
        git::add_fixes(&mut verdict.denials, subject.meta());
        self.note(document, verdict, unknown);
    }

    /// Whether such a run is admitted depends on when it is applied.
    fn warn_of_order(&self, placement: &Key, verdict: &mut Verdict) {
        for findings in [&mut verdict.denials, &mut verdict.warnings] {
            findings.retain(|finding| finding.rule != Rule::RunNotScheduled);
        }
        let then = if self.settings.staged_loop {
            "The run waits for that"
        } else {
            "Apply the run only after that"
        };
        let message = format!(
            "these manifests give placement {} a policy that the scheduler has yet to act on. {then}",
            quoted(&placement.name)
        );
        let warning =
            Finding { excused: true, ..Finding::new(Rule::RunNotScheduled, "spec.placementName", message) };
        verdict.extend(self.settings.verdict([warning]));
    }
}

/// What a freeze makes depend on when the manifests are applied, and by whom.
fn left_to_the_apply(change: &Change<Run>, fleet: &Fleet) -> Option<Unknown> {
    let (policy, _) = fleet.binding_policies().find(|(_, policy)| policy.freeze.is_some())?;
    if change.latest().exemptions() != change.old().map(Run::exemptions).unwrap_or_default() {
        return Some((
            links::field(FREEZE_EXEMPTION),
            "whether whoever applies this may exempt a run from a freeze".into(),
        ));
    }
    change.activated()?;
    Some(("spec.state".into(), format!("whether it is applied during a freeze of policy {}", quoted(policy))))
}

fn is_unplanned(run: &Run) -> bool {
    run.is_open() && !run.is_initialized()
}

fn is_context(kind: Kind) -> bool {
    matches!(kind, Kind::Binding | Kind::PolicySnapshot | Kind::ResourceSnapshot)
}
