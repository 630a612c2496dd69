//! `fleetgate status`.

mod subject;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod watch;

use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;

use super::connection::Connection;
use super::content::ContentFlags;
use super::target;
use super::terminal::{Format, Screen};
use subject::{Detail, Subject};
pub use text::tone_of;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "RUN|PLACEMENT", help = format!("{} [default: all rollouts]", target::HELP))]
    target: Option<String>,
    /// Keep the view current until the rollout ends. Exits 0 if it succeeded, 1 if it failed or was deleted,
    /// 3 if it was stopped, superseded or rejected, 4 on --timeout, and 5 on --until gate
    #[arg(short, long)]
    watch: bool,
    /// With gate, stop watching also when the run waits for an approval
    #[arg(long, value_name = "WHEN", requires_all = ["watch", "target"])]
    until: Option<Until>,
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
    content: ContentFlags,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Until {
    Gate,
    End,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let detail = if args.watch { Detail::WithoutContent } else { Detail::Unreleased };
    let finding = Subject::find(&args.connection, args.target.as_deref(), &args.content, detail);
    if args.watch {
        return watch::follow(finding, args.output, args.until == Some(Until::Gate), args.timeout).await;
    }
    let picture = finding.await?.look(detail).await?;
    super::print(&picture.render(args.output, Timestamp::now(), Screen::of_stdout())?)
}
