//! Reads and compares content for the pages that are open. That takes many calls and up to seconds, so each
//! subject has one worker that does it beside the requests, however many tabs show it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::address::Subject;
use super::pages::changes::{self, Basis, Preview};
use super::pages::placement::RELEASES_SHOWN;
use crate::api::keys::CHANGES;
use crate::api::{Run, StoredRun};
use crate::content::{ContentCache, Envelopes, Unavailable};
use crate::hub::Hub;
use crate::hub::mirror::Mirror;
use crate::hub::preview::HubContent;
use crate::model::{PartialModel, PlacementModel};
use crate::release::snapshot::Filter;
use crate::rollout::requests::commands;
use crate::rules::Settings;
use crate::view::{self, Impact, OutcomeKind, ViewContext};

/// Content is not watched, since a placement may select objects of any kind.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(15);
/// An open tab asks every second.
const IDLE_AFTER: Duration = Duration::from_secs(10);
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// The pause is at least this many times what a round took, which bounds the load on the hub.
const PAUSE_PER_ROUND: u32 = 4;

pub struct Previews {
    hub: Hub,
    mirror: Arc<Mirror>,
    settings: Arc<ArcSwap<Settings>>,
    filter: Filter,
    /// Each has a worker, which removes it when it ends.
    open: Mutex<HashMap<Subject, Open>>,
}

struct Open {
    asked: Instant,
    preview: Arc<Preview>,
}

impl Previews {
    pub fn new(hub: &Hub, mirror: &Arc<Mirror>, settings: &Arc<ArcSwap<Settings>>, filter: Filter) -> Self {
        Self {
            hub: hub.clone(),
            mirror: Arc::clone(mirror),
            settings: Arc::clone(settings),
            filter,
            open: Mutex::default(),
        }
    }

    /// None if the mirror knows nothing of the subject.
    pub fn model_of(&self, subject: &Subject) -> Option<PartialModel> {
        let partial = match subject {
            Subject::Run(run) => self.mirror.model(&self.mirror.placement_of(run)?),
            Subject::Placement(placement) => self.mirror.model(placement),
        };
        if partial.seen().placement().is_none() && partial.seen().runs.is_empty() {
            return None;
        }
        Some(partial)
    }

    /// It is empty until the worker's first round has ended.
    pub fn latest(self: &Arc<Self>, subject: &Subject) -> Arc<Preview> {
        let mut open = self.open.lock();
        let open = open.entry(subject.clone()).or_insert_with(|| {
            let previews = Arc::clone(self);
            let subject = subject.clone();
            let runtime = tokio::runtime::Handle::current();
            // Comparing is heavy, and what it makes cannot move between threads.
            tokio::task::spawn_blocking(move || runtime.block_on(previews.work(&subject)));
            Open { asked: Instant::now(), preview: Arc::default() }
        });
        open.asked = Instant::now();
        Arc::clone(&open.preview)
    }

    async fn work(&self, subject: &Subject) {
        let mut content = self.unread_content();
        let mut read_at = Instant::now();
        let mut compared: Option<PlacementModel> = None;
        while self.keep_open(subject) {
            if read_at.elapsed() > READ_AGAIN_AFTER {
                content = self.unread_content();
                read_at = Instant::now();
                compared = None;
            }
            let began = Instant::now();
            if !self.mirror.contact().is_behind
                && let Some(partial) = self.model_of(subject)
                && !compared.as_ref().is_some_and(|earlier| has_same_releases(earlier, partial.seen()))
            {
                let preview = Arc::new(self.preview(subject, &partial, &mut content).await);
                self.open.lock().entry(subject.clone()).and_modify(|open| open.preview = preview);
                compared = Some(partial.seen().clone());
            }
            tokio::time::sleep((began.elapsed() * PAUSE_PER_ROUND).clamp(MIN_PAUSE, READ_AGAIN_AFTER)).await;
        }
    }

    fn unread_content(&self) -> HubContent {
        HubContent::new(&self.hub, self.filter.clone())
    }

    /// Forgets a subject that no tab asks for any more. Returns whether it is still open.
    fn keep_open(&self, subject: &Subject) -> bool {
        let mut open = self.open.lock();
        let is_wanted = open.get(subject).is_some_and(|open| open.asked.elapsed() < IDLE_AFTER);
        if !is_wanted {
            open.remove(subject);
        }
        is_wanted
    }

    async fn preview(&self, subject: &Subject, partial: &PartialModel, content: &mut HubContent) -> Preview {
        let settings = &*self.settings.load_full();
        let model = partial.seen();
        let run = match subject {
            Subject::Run(key) => model.full_run(&key.name),
            Subject::Placement(_) => None,
        };
        // As in `status`, advice does not take overrides that cannot be read to be none.
        let mut for_advice = self.unread_content();
        for_advice
            .resolve(|content| {
                let view_context = ViewContext { now: Timestamp::now(), settings, content };
                match run {
                    Some(run) => drop(view::of_run(run, partial, view_context)),
                    None => drop(view::rollouts(partial, view_context)),
                }
            })
            .await;

        let mut preview = Preview { content: for_advice.into_cache(), ..Preview::default() };

        let compared =
            content.per_cluster(partial, |model, content| compare(run, model, content, settings)).await;
        preview.changes = Some(match compared {
            Ok((Some((impact, basis)), unread)) => {
                let has_diff = basis != Basis::EarlierRuns && impact.has(OutcomeKind::Changed);
                preview.command = has_diff.then(|| match run {
                    Some(run) => commands::on_run("diff", run),
                    None => commands::on_placement("diff", model),
                });
                preview.withdrawn.clone_from(&impact.withdrawn);
                changes::of(&impact, basis, &unread)
            }
            Ok((None, _)) => changes::unknown(&Unavailable::Because("the run ended without a plan".into())),
            Err(cause) => changes::unknown(&cause),
        });
        let current = model.history().current_release().map(StoredRun::name);
        if let Some(run) = run.filter(|run| current == Some(&run.metadata.name))
            && let Ok((beyond, _)) = content
                .per_cluster(partial, |model, content| view::beyond(run, model, content, settings))
                .await
        {
            preview.beyond = beyond;
        }
        if run.is_none()
            && let Ok((summaries, _)) = content
                .per_cluster(partial, |model, content| summaries(model, content, settings.envelopes))
                .await
        {
            preview.summaries = summaries;
        }
        preview
    }
}

/// An approver wants to know what is still to come. Once nothing is, it shows what the run has changed.
fn compare(
    run: Option<&Run>,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
) -> Option<(Impact, Basis)> {
    let Some(run) = run else { return Some((view::unreleased(model, content, settings), Basis::Released)) };
    let is_over = run.is_finished() || (run.is_superseded() && run.has_moved());
    if !is_over {
        let to_come = view::impact_of(Some(run), model, content, settings);
        if !run.has_moved() || to_come.groups.is_empty() || to_come.clusters_touched().next().is_some() {
            return Some((to_come, Basis::Clusters));
        }
    }
    let name = run.metadata.name.as_str();
    let mut impacts = view::impacts_in_turn(&HashSet::from([name]), model, content, settings.envelopes);
    Some((impacts.remove(name)?, Basis::EarlierRuns))
}

fn summaries(
    model: &PlacementModel,
    content: &ContentCache,
    version: Option<Envelopes>,
) -> HashMap<String, String> {
    let recent = model.history().full_by_creation().rev().take(RELEASES_SHOWN);
    let unrecorded = recent.filter(|run| run.metadata.annotation(CHANGES).is_none());
    let names = unrecorded.map(|run| run.metadata.name.as_str()).collect();
    let impacts = view::impacts_in_turn(&names, model, content, version);
    impacts.into_iter().map(|(run, impact)| (run, impact.line())).collect()
}

fn has_same_releases(earlier: &PlacementModel, now: &PlacementModel) -> bool {
    earlier.runs.is_same(&now.runs) && earlier.bindings.is_same(&now.bindings)
}
