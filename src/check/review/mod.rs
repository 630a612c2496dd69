//! Judges a bundle as a set: once every manifest is in the world, each is judged against it.

mod intake;

use std::collections::HashMap;

use jiff::Timestamp;

use super::assumptions::{self, Revision};
use super::bundle::{Bundle, Document};
use super::content::Files;
use super::forecast::Forecasts;
use super::offline;
use super::preview::{self, Preview};
use super::report::{Note, Outcome, Report, Unknown};
use super::world::{Inventory, World};
use crate::api::{Key, Kind, Run, Safeguard};
use crate::content::ContentCache;
use crate::model::{Named, PlacementModel, PlacementObjects};
use crate::rules::{self, Change, Context, Finding, Rule, Settings, Subject, Verdict, fields, git};
use crate::text::quoted;
use crate::view;

/// What the files are judged by.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub settings: &'a Settings,
    /// With this, the manifests are changes to the hub. Its content is read through the cache.
    pub hub: Option<(&'a Inventory, &'a ContentCache)>,
    pub now: Timestamp,
    /// If not, and without a hub, the files may be applied at any time, or have been long ago.
    pub is_time_of_apply: bool,
}

pub struct Review<'a> {
    bundle: &'a Bundle,
    settings: &'a Settings,
    world: World,
    files: Files<'a>,
    content: ContentCache,
    forecasts: Forecasts,
    knows_time: bool,
    writes: Vec<(&'a Document, Subject)>,
    active_runs: HashMap<Key, usize>,
    /// Placements that the files create, or give another policy.
    rescheduled: HashMap<Key, Revision>,
    report: Report,
}

impl Review<'_> {
    /// What `decide` makes of the content, once it has all that it asks for.
    fn with_content<T>(&mut self, decide: impl Fn(&World, &ContentCache) -> T) -> T {
        self.content
            .resolve(|need| self.files.answer(need, &self.world), |content| decide(&self.world, content))
    }

    /// The same for the model of one placement, as it will be scheduled if that is certain.
    pub fn with_model<T>(
        mut self,
        placement: &Key,
        decide: impl Fn(&PlacementModel, &ContentCache) -> T,
    ) -> T {
        let model = self.world.model(placement);
        let forecast = self.rescheduled.get(placement).and_then(|_| self.forecasts.of_policy(&model));
        self.with_content(|_, content| decide(forecast.as_ref().unwrap_or(&model), content))
    }

    fn note(&mut self, document: &Document, mut verdict: Verdict, mut unknown: Vec<Unknown>) {
        let unread = verdict.warnings.extract_if(.., |finding| finding.rule == Rule::ContentUnchecked);
        unknown.extend(unread.map(|finding| (finding.field, finding.message)));
        let title = document.title();
        let place = |field: &str| self.bundle.place(document, field);
        self.report.add(verdict, Some(&title), place);
        self.report.unchecked.extend(unknown.into_iter().map(|(field, message)| {
            let note = Note::new(place(&field), message);
            Note { object: Some(title.clone()), field: Some(field), ..note }
        }));
    }

    /// `None` if `may_go_on`, which is asked before each manifest, said no.
    pub fn finish_while(mut self, may_go_on: impl Fn(&Report) -> bool) -> Option<Report> {
        let busy = if self.report.is_live { self.world.other_placements() } else { Vec::new() };
        for (document, subject) in std::mem::take(&mut self.writes) {
            if !may_go_on(&self.report) {
                return None;
            }
            self.judge(document, &subject, &busy);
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
        self.writes.iter().filter(|(_, subject)| is_unplanned_run(subject)).map(|(document, _)| &document.key)
    }

    /// What one run would do, and the report on it, on what it rests on, and on any malformed manifest.
    pub fn preview(mut self, run: &Key) -> (Option<Preview>, Report) {
        let writes = std::mem::take(&mut self.writes);
        let chosen = writes.iter().find_map(|(document, subject)| match subject {
            Subject::Run(change) if document.key == *run => Some((subject, change.latest())),
            _ => None,
        });
        let Some((subject, planned)) = chosen else { return (None, self.report.concluded()) };
        let model = self.model_of(subject);
        let strategy = run.sibling(&planned.spec.strategy_name);
        let knows_content = self.report.is_live || !self.world.model_of(subject).bindings.is_empty();
        let mut preview = preview::of(planned, &model, knows_content, self.world.now);
        if self.report.is_live
            && let Some(preview) = &mut preview
        {
            preview.changes = Some(self.with_content(|_, content| {
                view::impact_of(Some(planned), &model, content, self.settings).line()
            }));
        }
        let busy = if self.report.is_live { self.world.other_placements() } else { Vec::new() };
        for (document, subject) in &writes {
            let bears_on_run = match document.identity.kind {
                Kind::Run => document.key == *run,
                Kind::Placement => document.key == model.key,
                Kind::Strategy => document.key == strategy,
                kind => matches!(kind, Kind::RolloutPolicy | Kind::Override | Kind::Envelope),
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

    fn model_of(&self, subject: &Subject) -> PlacementModel {
        let mut model = self.world.model_of(subject);
        if !self.report.is_live
            && let Subject::Run(change) = subject
        {
            return offline::model_for(change.latest(), self.revision(&model.key), model, &self.forecasts);
        }
        if self.awaits_scheduler(subject, &model) {
            model.objects_mut().policy_snapshots = Named::default();
            return self.forecasts.of_policy(&model).unwrap_or(model);
        }
        match subject {
            // Comparing each placement with every other would take quadratic time.
            Subject::Placement(change) => PlacementModel::from(PlacementObjects {
                placements: self.world.possible_rivals(change.latest(), &model.placements),
                ..PlacementObjects::clone(&model)
            }),
            // The rules take a create of a request that exists for a controller's retry.
            Subject::Approval(Change::Create(_)) => {
                model.objects_mut().approvals = Named::default();
                model
            }
            _ => model,
        }
    }

    /// Whether this is a run whose placement the files give a policy that is yet to be scheduled.
    fn awaits_scheduler(&self, subject: &Subject, model: &PlacementModel) -> bool {
        self.rescheduled.contains_key(&model.key) && is_unplanned_run(subject)
    }

    fn judge(&mut self, document: &Document, subject: &Subject, other_placements: &[PlacementModel]) {
        let model = self.model_of(subject);
        if !self.report.is_live {
            self.world.catalog.unavailable = offline::open_groups(subject, &model, &self.world.catalog);
        }
        let settings = self.settings;
        let bound = self.world.bound_models(subject);
        let other_placements =
            if matches!(subject, Subject::RolloutPolicy(_)) { &bound } else { other_placements };
        let mut verdict = self.with_content(|world, content| {
            rules::judge(subject, Context { other_placements, ..world.context(settings, &model, content) })
        });
        verdict.turn_waits_into_warnings();
        if !self.knows_time {
            for findings in [&mut verdict.denials, &mut verdict.warnings] {
                findings.retain(|finding| finding.rule != Rule::Freeze);
            }
        }
        let mut unknown = Vec::new();
        if !self.report.is_live {
            unknown = offline::set_aside_doubts(&mut verdict, subject, &model, settings);
        } else if self.awaits_scheduler(subject, &model) {
            self.warn_of_order(&model.key, &mut verdict);
        }
        if let Subject::Run(change) = subject {
            if !self.report.is_live && is_unplanned_run(subject) {
                let given = self.world.model(&model.key);
                let revision = self.revision(&model.key);
                unknown.extend(assumptions::doubts(&given, revision, &mut verdict));
            }
            let is_frozen = verdict.denials.iter().any(|finding| finding.rule == Rule::Freeze);
            if !is_frozen {
                unknown.extend(left_to_the_apply(change, &model));
            }
        }
        git::add_fixes(&mut verdict.denials, subject.meta());
        self.note(document, verdict, unknown);
    }

    /// A run whose placement is yet to be scheduled is admitted or not depending on when it is applied.
    fn warn_of_order(&self, placement: &Key, verdict: &mut Verdict) {
        for findings in [&mut verdict.denials, &mut verdict.warnings] {
            findings.retain(|finding| finding.rule != Rule::RunNotScheduled);
        }
        let waits = self.settings.mode.drives_runs();
        let advice = if waits { "The run waits for that" } else { "Apply the run only after that" };
        let name = quoted(&placement.name);
        let message = format!(
            "these manifests give placement {name} a policy that the scheduler has yet to act on. {advice}"
        );
        let warning = Finding::new(Rule::RunNotScheduled, fields::PLACEMENT, message).excused_if(true);
        verdict.extend(self.settings.verdict([warning]));
    }
}

/// What a policy makes depend on when the manifests are applied, and by whom.
fn left_to_the_apply(change: &Change<Run>, model: &PlacementModel) -> Option<Unknown> {
    for (safeguard, noun) in [(Safeguard::Freeze, "a freeze"), (Safeguard::Check, "a check")] {
        let stored = change.old().map(|old| old.exemptions_from(safeguard)).unwrap_or_default();
        if change.latest().exemptions_from(safeguard) != stored {
            let doubt = format!("whether whoever applies this may exempt a run from {noun}");
            return Some((fields::annotation(safeguard.request()), doubt));
        }
    }
    let (policy, _) = model.policy().each().find(|(_, policy)| policy.freeze.is_some())?;
    change.activated()?;
    Some(("spec.state".into(), format!("whether it is applied during a freeze of policy {}", quoted(policy))))
}

fn is_unplanned_run(subject: &Subject) -> bool {
    matches!(subject, Subject::Run(change) if change.latest().is_open() && !change.latest().is_initialized())
}
