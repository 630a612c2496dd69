//! What `status` was asked about, and one look at it.

use std::collections::BTreeSet;

use anyhow::bail;
use futures::future::OptionFuture;
use jiff::Timestamp;
use serde_json::json;

use super::{table, text};
use crate::api::{Key, Meta, StoredRun};
use crate::cli::connection::Connection;
use crate::cli::content::{ContentFlags, HubContent};
use crate::cli::impact;
use crate::cli::target::{Depth, Target};
use crate::cli::terminal::{self, Format, Screen};
use crate::content::ContentCache;
use crate::hub::{self, Hub, load};
use crate::model::PartialModel;
use crate::rollout::requests::commands;
use crate::rules::Settings;
use crate::text::quoted;
use crate::view::{self, Next, OutcomeKind, Phase, Rollout, ViewContext};

pub struct Subject<'a> {
    hub: Hub,
    asked: Asked,
    settings: Settings,
    content: &'a ContentFlags,
    /// Suggested commands need these to reach the same hub.
    flags: String,
    /// What finding the placement has read, which serves for the first look.
    found: Option<PartialModel>,
    selected: Option<HubContent>,
}

enum Asked {
    Namespace(Option<String>),
    /// With the run to stay with, if the placement had one.
    Placement(Key, Option<Box<Meta>>),
}

/// Content means reading every selected object, which is too much for each look of a watch, or for all
/// placements.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    WithoutContent,
    /// With the content that decides whether a suggested command would be admitted.
    Advice,
    Unreleased,
}

pub enum StatusOutput {
    One(Box<Rollout>),
    All {
        views: Vec<Rollout>,
        /// What the user may not list.
        unread: Vec<String>,
        namespace: Option<String>,
    },
    Gone,
}

impl<'a> Subject<'a> {
    /// `detail` is that of the first look.
    pub async fn find(
        connection: &Connection,
        name: Option<&str>,
        content: &'a ContentFlags,
        detail: Detail,
    ) -> anyhow::Result<Self> {
        let flags = connection.flags();
        let Some(name) = name else {
            let hub = connection.hub().await?;
            let asked = Asked::Namespace(connection.namespace.clone());
            let settings = content.settings(&hub).await;
            return Ok(Self { hub, asked, settings, content, flags, found: None, selected: None });
        };
        let read_ahead = async |hub: &Hub, placement: &Key| {
            let mut selected = HubContent::new(hub, content);
            let reading =
                OptionFuture::from((detail == Detail::Unreleased).then(|| selected.read_selected(placement)));
            let (settings, _) = tokio::join!(content.settings(hub), reading);
            (settings, selected)
        };
        let (target, (settings, selected)) =
            Target::find_and(connection, name, Depth::View, read_ahead).await?;
        let current = target.model.seen().history().current_release().and_then(StoredRun::full);
        let run = target.named_run().or(current).map(|run| Box::new(run.metadata.clone()));
        let asked = Asked::Placement(target.model.key().clone(), run);
        Ok(Self {
            hub: target.hub,
            asked,
            settings,
            content,
            flags,
            found: Some(target.model),
            selected: Some(selected),
        })
    }

    pub async fn look(&mut self, detail: Detail) -> Result<StatusOutput, hub::Error> {
        let nothing = ContentCache::default();
        let settings = &self.settings;
        let with_flags = |mut view: Rollout| {
            for next in &mut view.next {
                next.command += &self.flags;
            }
            view
        };
        let (key, run) = match &self.asked {
            Asked::Placement(key, run) => (key, run),
            Asked::Namespace(namespace) => {
                let (models, mut unread) = load::every_placement(&self.hub, namespace.as_deref()).await?;
                let view_context = ViewContext { now: Timestamp::now(), settings, content: &nothing };
                let views: Vec<_> = models
                    .iter()
                    .flat_map(|model| view::rollouts(model, view_context))
                    .map(with_flags)
                    .collect();
                unread.extend(views.iter().flat_map(|view| view.unread.clone()).collect::<BTreeSet<_>>());
                return Ok(StatusOutput::All { views, unread, namespace: namespace.clone() });
            }
        };
        let model = match self.found.take() {
            Some(model) => model,
            None => Depth::View.load(&self.hub, key, run.as_ref().map(|run| &*run.name)).await?,
        };
        let view = |content: &ContentCache| {
            let view_context = ViewContext { now: Timestamp::now(), settings, content };
            let Some(run) = run else { return view::rollouts(&model, view_context).pop() };
            let stored = model.seen().full_run(&run.name).filter(|stored| stored.metadata.uid == run.uid);
            stored.map(|stored| view::of_run(stored, &model, view_context))
        };
        let mut content = HubContent::new(&self.hub, self.content);
        let view =
            if detail == Detail::WithoutContent { view(&nothing) } else { content.resolve(view).await };
        let Some(mut view) = view else { return Ok(StatusOutput::Gone) };
        // Until a run has its plan, it is about to release what the hub has.
        let is_unwatched = model.seen().placement().is_some_and(|it| it.unwatched().is_some());
        let has_release = (is_unwatched || model.seen().history().current_release().is_some())
            && !matches!(view.phase, Phase::Initializing | Phase::Unknown)
            && !view.is_placement_deleted;
        if detail == Detail::Unreleased && has_release {
            let content = self.selected.take().unwrap_or(content);
            self.add_unreleased(&mut view, &model, content).await;
        }
        Ok(StatusOutput::One(Box::new(with_flags(view))))
    }

    async fn add_unreleased(&self, view: &mut Rollout, model: &PartialModel, mut content: HubContent) {
        match content
            .per_cluster(model, |model, content| view::unreleased(model, content, &self.settings))
            .await
        {
            Ok((impact, _)) if impact.groups.is_empty() && !impact.unchecked.is_empty() => {
                view.unreleased = impact.withdrawn;
                view.unread.push("unreleased changes".into());
            }
            Ok((impact, unread)) if impact.is_known_to_differ() || impact.withdrawn.is_some() => {
                view.unreleased = Some(impact::line(Ok((impact.line(), unread))));
                view.next.push(Next {
                    aim: "to see what is unreleased",
                    command: commands::on_placement("diff", model.seen()),
                });
            }
            Ok((impact, unread)) if impact.has(OutcomeKind::Unchanged) && unread.is_empty() => {}
            _ => view.unread.push("unreleased changes".into()),
        }
    }
}

#[derive(serde::Serialize)]
struct WithState<'a> {
    state: &'static str,
    #[serde(flatten)]
    view: &'a Rollout,
}

impl<'a> WithState<'a> {
    fn of(view: &'a Rollout) -> Self {
        Self { state: view.state().1, view }
    }
}

impl StatusOutput {
    pub fn render(&self, format: Format, now: Timestamp, screen: Screen) -> anyhow::Result<String> {
        match (self, format) {
            (Self::One(view), Format::Text) => Ok(text::one(view, now, screen)),
            (Self::One(view), Format::Json) => terminal::json(&WithState::of(view)),
            (Self::All { views, unread, namespace }, Format::Text) => {
                let table = match namespace {
                    _ if !views.is_empty() => table::all(views, now, screen),
                    Some(namespace) => format!(
                        "No placements or runs found in namespace {}. Is that its name?\n",
                        quoted(namespace)
                    ),
                    None => "No placements or runs found.\n".into(),
                };
                Ok(text::unread_line(unread, screen) + &table)
            }
            (Self::All { views, unread, .. }, Format::Json) => terminal::json(
                &json!({"items": views.iter().map(WithState::of).collect::<Vec<_>>(), "unread": unread}),
            ),
            (Self::Gone, _) => bail!("it has been deleted"),
        }
    }

    /// What it shows, as lines that change only when something happens.
    pub fn facts(&self) -> Vec<String> {
        match self {
            Self::One(view) => text::facts(view),
            Self::All { views, .. } => views.iter().map(text::fact).collect(),
            Self::Gone => Vec::new(),
        }
    }
}
