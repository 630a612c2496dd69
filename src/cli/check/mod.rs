//! `fleetgate check`.

pub mod files;
pub mod input;
pub mod render;
mod templates;

use std::path::PathBuf;
use std::process::ExitCode;

use super::content::HubContent;
use super::settings::SettingsFlags;
use super::terminal::{self, Screen};
use crate::check::Review;
use crate::check::report::Outcome;
use crate::check::{Bundle, Inventory, Setting};
use crate::hub::Hub;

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
    /// When the files are applied, such as "2026-12-28 09:00 UTC", for freezes [default: with --live, now]
    #[arg(long, value_name = "TIME", value_parser = super::times::moment)]
    at: Option<jiff::Timestamp>,
}

impl ServerFlags {
    pub async fn settings(&self, hub: Option<&Hub>) -> Settings {
        match hub {
            Some(hub) => self.settings.over(hub).await,
            None => self.settings.settings(),
        }
    }

    /// What `work` makes of the review of the files, once that has the content that it asks the hub for.
    pub async fn review<T>(
        &self,
        bundle: &Bundle,
        hub: Option<(&Hub, &Inventory)>,
        work: impl Fn(Review) -> T,
    ) -> T {
        let settings = &self.settings(hub.map(|(hub, _)| hub)).await;
        let now = self.at.unwrap_or_else(jiff::Timestamp::now);
        let setting = Setting { settings, hub: None, now, is_time_of_apply: self.at.is_some() };
        let Some((hub, inventory)) = hub else { return work(Review::new(bundle, setting)) };
        let mut content = HubContent::new(hub, &self.settings.content);
        content
            .resolve(|content| {
                work(Review::new(bundle, Setting { hub: Some((inventory, content)), ..setting }))
            })
            .await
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
    let report =
        args.server.review(&bundle, hub.as_ref().zip(stored.as_ref()), |review| review.finish()).await;
    let screen = Screen::of_stdout();
    terminal::print(&match args.output {
        Format::Text => render::text(&report, screen) + &render::summary(&report, screen),
        Format::Json => terminal::json(&report)?,
        Format::Github => render::github(&report),
    })?;
    Ok(report.verdict)
}
