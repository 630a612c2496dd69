//! What `status` was asked about, and one look at it.

use anyhow::bail;
use jiff::Timestamp;
use serde_json::json;

use super::text;
use crate::api::{Key, Meta};
use crate::cli::connection::Connection;
use crate::cli::content::ContentFlags;
use crate::cli::impact;
use crate::cli::reading::{self, Depth};
use crate::cli::target::Target;
use crate::cli::terminal::{self, Format, Screen};
use crate::content::Shelf;
use crate::fleet::Fleet;
use crate::fleet::PartialFleet;
use crate::hub::{self, Hub};
use crate::rollout::commands;
use crate::view::{self, Rollout};
use crate::view::{Next, OutcomeKind, Phase};

pub struct Subject {
    hub: Hub,
    asked: Asked,
    /// Suggested commands need these to reach the same hub.
    flags: String,
    /// What finding the placement has read, which serves for the first look.
    found: Option<PartialFleet>,
    /// The placement's current run, which need not be the one asked about.
    release: Option<String>,
}

enum Asked {
    Namespace(Option<String>),
    /// With the run to stay with, if the placement had one.
    Placement(Key, Option<Box<Meta>>),
}

pub enum Picture {
    One(Box<Rollout>),
    All(Vec<Rollout>),
    Gone,
}

impl Subject {
    pub async fn find(connection: &Connection, name: Option<&str>) -> anyhow::Result<Self> {
        let flags = connection.flags();
        let Some(name) = name else {
            let asked = Asked::Namespace(connection.namespace.clone());
            return Ok(Self { hub: connection.hub().await?, asked, flags, found: None, release: None });
        };
        let target = Target::find(connection, name, Depth::View).await?;
        let run = target.named_run().or(target.fleet.seen().current_release());
        let asked =
            Asked::Placement(target.fleet.key().clone(), run.map(|run| Box::new(run.metadata.clone())));
        let release = target.fleet.seen().current_release().map(|run| run.metadata.name.clone());
        Ok(Self { hub: target.hub, asked, flags, found: Some(target.fleet), release })
    }

    /// It reads every selected object, which is too much for each look of a watch, or for all placements.
    pub async fn add_unreleased(&self, picture: &mut Picture, flags: &ContentFlags) {
        let (Asked::Placement(key, _), Some(run), Picture::One(view)) = (&self.asked, &self.release, picture)
        else {
            return;
        };
        let look = |fleet: &Fleet, shelf: &Shelf| view::unreleased(fleet, shelf, flags.envelopes());
        match impact::aside(&self.hub, key, run, flags, look).await {
            // Until a run has its plan, it is about to release what the hub has.
            _ if matches!(view.phase, Phase::Initializing | Phase::NotStarted) => {}
            Ok((impact, unread)) if impact.has(OutcomeKind::Changed) || impact.has(OutcomeKind::Fails) => {
                view.unreleased = Some(impact::line(Ok((impact, unread))));
                let command = commands::fleetgate("diff", key) + &self.flags;
                view.next.push(Next { aim: "to see what is unreleased", command });
            }
            Ok((impact, unread)) if impact.has(OutcomeKind::Unchanged) && unread.is_empty() => {}
            _ => view.unread.push("unreleased changes".into()),
        }
    }

    pub async fn look(&mut self) -> Result<Picture, hub::Error> {
        let with_flags = |mut view: Rollout| {
            for next in &mut view.next {
                next.command += &self.flags;
            }
            view
        };
        let (key, run) = match &self.asked {
            Asked::Placement(key, run) => (key, run),
            Asked::Namespace(namespace) => {
                let fleets = reading::all(&self.hub, namespace.as_deref()).await?;
                let views = fleets.iter().flat_map(|fleet| view::rollouts(fleet, Timestamp::now()));
                return Ok(Picture::All(views.map(with_flags).collect()));
            }
        };
        let fleet = match self.found.take() {
            Some(fleet) => fleet,
            None => reading::one(&self.hub, key, run.as_ref().map(|run| &*run.name), Depth::View).await?,
        };
        let view = match run {
            None => view::rollouts(&fleet, Timestamp::now()).pop(),
            Some(run) => {
                let stored = fleet.seen().runs.get(&run.name).filter(|stored| stored.metadata.uid == run.uid);
                stored.map(|stored| view::of_run(stored, &fleet, Timestamp::now()))
            }
        };
        Ok(view.map_or(Picture::Gone, |view| Picture::One(Box::new(with_flags(view)))))
    }
}

impl Picture {
    pub fn render(&self, format: Format, now: Timestamp, screen: Screen) -> anyhow::Result<String> {
        match (self, format) {
            (Self::One(view), Format::Text) => Ok(text::one(view, now, screen)),
            (Self::One(view), Format::Json) => terminal::json(view),
            (Self::All(views), Format::Text) => Ok(text::all(views, now, screen)),
            (Self::All(views), Format::Json) => terminal::json(&json!({"items": views})),
            (Self::Gone, _) => bail!("it has been deleted"),
        }
    }
}
