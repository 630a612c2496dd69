//! `fleetgate status`.

mod overview;
mod rolling;
mod staged;
#[cfg(test)]
mod tests;
mod text;
mod view;
mod watch;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;

use super::connection::Connection;
use super::target::{self, Target};
use super::terminal::{self, Format, Screen};
use crate::api::meta::Key;
use crate::hub::Hub;
use view::Rollout;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "RUN|PLACEMENT", help = format!("{} [default: all rollouts]", target::HELP))]
    target: Option<String>,
    /// Keep the view current until the rollout ends. Exits 0 if it succeeded, 1 if it failed or was deleted, 3 if it was
    /// stopped or superseded, and 4 on --timeout
    #[arg(short, long)]
    watch: bool,
    /// Give up watching after this long, such as 30m
    #[arg(long, value_name = "DURATION", requires = "watch", value_parser = super::serve::duration::<1>)]
    timeout: Option<Duration>,
    /// As with kubectl. It is what happens without -n
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "target"])]
    all_namespaces: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

/// Writes suggested commands so that they reach the same hub.
#[derive(Clone, Copy)]
struct Commands<'a> {
    flags: &'a str,
}

impl Commands<'_> {
    fn on(self, verb: &str, key: &Key) -> String {
        crate::rules::commands::fleetgate(verb, key) + self.flags
    }
}

enum Subject {
    Everything(Hub, Option<String>),
    Run(Box<Target>, String),
    Placement(Box<Target>),
}

enum Picture {
    One(Box<Rollout>),
    All(Vec<Rollout>),
    Gone,
}

impl Subject {
    async fn find(args: &Args) -> anyhow::Result<Self> {
        let Some(name) = &args.target else {
            return Ok(Self::Everything(args.connection.hub().await?, args.connection.namespace.clone()));
        };
        let mut target = Box::new(Target::find(&args.connection, name).await?);
        let is_staged = target.fleet.placement().is_none_or(|placement| placement.is_staged());
        let run = target.named_run().or(target.fleet.current_run().filter(|_| is_staged));
        let Some(meta) = run.map(|run| run.metadata.clone()) else { return Ok(Self::Placement(target)) };
        target.narrow_to(meta.name);
        Ok(Self::Run(target, meta.uid))
    }

    async fn look(&mut self, commands: Commands<'_>) -> Result<Picture, crate::hub::Error> {
        if let Self::Run(target, _) | Self::Placement(target) = self {
            target.read_runs().await?;
            target.read_details().await?;
        }
        let view = match self {
            Self::Everything(hub, namespace) => {
                return Ok(Picture::All(overview::read(hub, namespace.as_deref(), commands).await?));
            }
            Self::Run(target, uid) => target
                .named_run()
                .filter(|run| run.metadata.uid == *uid)
                .map(|run| staged::view(run, &target.fleet, Timestamp::now(), commands)),
            Self::Placement(target) => overview::views(&target.fleet, Timestamp::now(), commands).pop(),
        };
        Ok(view.map_or(Picture::Gone, |view| Picture::One(Box::new(view))))
    }
}

impl Picture {
    fn render(&self, format: Format, now: Timestamp, screen: Screen) -> anyhow::Result<String> {
        match (self, format) {
            (Self::One(view), Format::Text) => Ok(text::one(view, now, screen)),
            (Self::One(view), Format::Json) => terminal::json(view),
            (Self::All(views), Format::Text) => Ok(text::all(views, now, screen)),
            (Self::All(views), Format::Json) => terminal::json(&json!({"items": views})),
            (Self::Gone, _) => None.context("it has been deleted"),
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut subject, flags) = (Subject::find(&args).await?, args.connection.flags());
    let commands = Commands { flags: &flags };
    if args.watch {
        return watch::until_the_end(subject, commands, args.output, args.timeout).await;
    }
    super::print(&subject.look(commands).await?.render(args.output, Timestamp::now(), Screen::of_stdout())?)
}
