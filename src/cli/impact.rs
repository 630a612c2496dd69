//! One placement's model and content, for the commands that show what a release changes.

use std::path::PathBuf;

use anyhow::{Context as _, bail};

use super::check::{files, render};
use super::connection::Connection;
use super::content::{ContentFlags, HubContent};
use super::target::{Depth, Target};
use super::terminal::Screen;
use crate::api::{Key, Kind, Run};
use crate::check::{Review, Setting};
use crate::content::{ContentCache, Unavailable};
use crate::hub::Hub;
use crate::hub::inventory::{self, Extent};
use crate::model::{PartialModel, PlacementModel};
use crate::rules::Settings;
use crate::text::quoted;
use crate::view;

/// What `diff` and `render` share.
#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct Sources {
    /// Take these files or folders as changes to the hub, which is only read (repeatable; - is standard
    /// input)
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    content: ContentFlags,
    #[command(flatten)]
    connection: Connection,
}

/// What a decision is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub model: &'a PlacementModel,
    /// The run, if one was named.
    pub run: Option<&'a Run>,
    pub content: &'a ContentCache,
    pub settings: &'a Settings,
}

impl Sources {
    /// What `decide` makes of the named placement or run, and what that could not take into account.
    pub async fn decide<T>(
        &self,
        name: &str,
        decide: impl Fn(Inputs) -> T,
    ) -> anyhow::Result<(T, Vec<String>)> {
        if !self.paths.is_empty() {
            return self.decide_with_files(name, decide).await;
        }
        let target = Target::find(&self.connection, name, Depth::Content).await?;
        let run = target.named_run();
        let settings = &self.content.settings(&target.hub).await;
        Ok(on_hub(&target.hub, &target.model, &self.content, |model, content| {
            decide(Inputs { model, run, content, settings })
        })
        .await?)
    }

    async fn decide_with_files<T>(
        &self,
        name: &str,
        decide: impl Fn(Inputs) -> T,
    ) -> anyhow::Result<(T, Vec<String>)> {
        let hub = self.connection.hub().await?;
        let namespace = self.connection.namespace.as_deref();
        let bundle = files::read(&self.paths, &[], namespace.or(Some(hub.default_namespace())));

        let bare = name.strip_prefix("placement/").or(name.strip_prefix("run/")).unwrap_or(name);
        let is_meant =
            |key: &&Key| key.name == bare && (namespace.is_none() || key.namespace.as_deref() == namespace);
        let (placement, run) =
            match (bundle.keys(Kind::Placement).find(is_meant), bundle.placement_of_run(is_meant)) {
                (Some(placement), _) if !name.starts_with("run/") => (placement.clone(), None),
                (_, Some(placement)) if !name.starts_with("placement/") => (placement, Some(bare)),
                _ => {
                    let target = Target::find(&self.connection, name, Depth::Runs).await?;
                    (target.model.key().clone(), target.named_run().map(|_| bare))
                }
            };

        let scopes = bundle.namespaces().chain([placement.namespace.as_deref()]).collect();
        let stored = inventory::read(&hub, &Extent::NewRun(scopes, &placement)).await?;
        let settings = &self.content.settings(&hub).await;
        let now = jiff::Timestamp::now();
        let setting = Setting { settings, hub: None, now, is_time_of_apply: false };
        if let Some(report) =
            Review::new(&bundle, Setting { hub: Some((&stored, &ContentCache::default())), ..setting })
                .malformed()
        {
            bail!("the files cannot be applied\n{}", render::text(&report, Screen::PLAIN).trim_end());
        }

        let mut content = HubContent::new(&hub, &self.content);
        content.unread_overrides = Some(Vec::new());
        let decided = content.resolve(|content| {
            let review = Review::new(&bundle, Setting { hub: Some((&stored, content)), ..setting });
            review.with_model(&placement, |model, content| {
                let named = run.map(|name| {
                    model
                        .full_run(name)
                        .with_context(|| format!("run {} has ended. Name its placement", quoted(name)))
                });
                Ok::<_, anyhow::Error>(decide(Inputs { model, run: named.transpose()?, content, settings }))
            })
        });
        Ok((decided.await?, content.unread_overrides.unwrap_or_default()))
    }
}

/// `partial` must have been read at [`Depth::Content`] or beyond.
pub async fn on_hub<T>(
    hub: &Hub,
    partial: &PartialModel,
    flags: &ContentFlags,
    decide: impl Fn(&PlacementModel, &ContentCache) -> T,
) -> Result<(T, Vec<String>), Unavailable> {
    HubContent::new(hub, flags).per_cluster(partial, decide).await
}

/// For a command that has other work, which a failure to read must not keep it from. Only `run` is read of
/// the runs, which may be many.
pub async fn on_fresh_read<T>(
    hub: &Hub,
    placement: &Key,
    run: &str,
    flags: &ContentFlags,
    decide: impl Fn(&PlacementModel, &ContentCache) -> T,
) -> Result<(T, Vec<String>), Unavailable> {
    let partial = Depth::Content.load(hub, placement, Some(run)).await?;
    on_hub(hub, &partial, flags, decide).await
}

/// The line on what a stored run changes.
pub async fn of_run(target: &Target, run: &str, flags: &ContentFlags) -> String {
    let settings = &flags.settings(&target.hub).await;
    let impact = |model: &PlacementModel, content: &ContentCache| match model.full_run(run) {
        Some(run) => view::briefing(run, model, content, settings),
        None => "not known: the run has been deleted".into(),
    };
    line(on_fresh_read(&target.hub, target.model.key(), run, flags, impact).await)
}

/// A summary, with what it could not take into account.
pub fn line(outcome: Result<(String, Vec<String>), Unavailable>) -> String {
    match outcome {
        Ok((summary, unread)) => match unread.first() {
            Some(cause) => format!("{summary}. That leaves out overrides: {cause}"),
            None => summary,
        },
        Err(cause) => format!("not known: {cause}"),
    }
}
