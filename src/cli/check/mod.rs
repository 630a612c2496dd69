//! `fleetgate check`.

pub mod input;
pub mod render;

use std::path::PathBuf;
use std::process::ExitCode;

use super::settings::SettingsFlags;
use super::terminal::{self, Screen};
use crate::check::Review;
use crate::check::report::Outcome;
use crate::rules::Settings;
use input::Input;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if nothing is denied, 1 if something is, and 2 if any input is unusable."
)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

/// What verdicts depend on besides the objects: the flags of `serve`, and its clock.
#[derive(clap::Args)]
pub struct ServerFlags {
    #[command(flatten)]
    settings: SettingsFlags,
    /// Judge freeze windows as of this time, such as 2026-12-28T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<jiff::Timestamp>,
}

impl ServerFlags {
    pub fn time(&self) -> jiff::Timestamp {
        self.at.unwrap_or_else(jiff::Timestamp::now)
    }

    pub fn settings(&self) -> Settings {
        self.settings.settings()
    }
}

/// A failure to reach a verdict must not look like a denial.
pub async fn exit_code(command: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<ExitCode> {
    Ok(match command.await.inspect_err(terminal::complain) {
        Ok(Outcome::Allowed) => ExitCode::SUCCESS,
        Ok(Outcome::Denied) => ExitCode::FAILURE,
        Ok(Outcome::Unusable) | Err(_) => ExitCode::from(2),
    })
}

pub async fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (bundle, hub) = args.input.gather(&args.paths).await?;
    let stored = input::inventory(hub.as_ref(), &bundle).await?;
    let report = Review::new(&bundle, &args.server.settings(), stored.as_ref(), args.server.time()).finish();
    let screen = Screen::of_stdout();
    terminal::print(&match args.output {
        Format::Text => render::text(&report, screen) + &render::summary(&report, screen),
        Format::Json => terminal::json(&report)?,
        Format::Github => render::github(&report),
    })?;
    Ok(report.verdict)
}
