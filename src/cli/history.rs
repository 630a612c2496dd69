//! `fleetgate history`.

use std::process::ExitCode;

use jiff::Timestamp;
use serde_json::json;

use super::connection::Connection;
use super::content::{ContentFlags, HubContent};
use super::status::tone_of;
use super::target::{self, Depth, Target};
use super::terminal::{self, Screen, Tone};
use super::{spreadsheet, times};
use crate::api::Kind;
use crate::model::history::Recent;
use crate::text::{counted, listed, one_line};
use crate::view::{self, AuditEntry, Release, ViewContext, age};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PLACEMENT", help = target::HELP)]
    placement: String,
    /// How many runs to show, from the newest [default: 10, or all with --since or -o csv]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    limit: Option<u16>,
    /// Only runs to which something has happened since then: 30d, 12h, 2026-12-24 or "2026-12-24 09:00"
    #[arg(long, value_name = "WHEN", value_parser = times::past)]
    since: Option<Timestamp>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    content: ContentFlags,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// One row for each thing that someone did
    Csv,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let is_audit = args.since.is_some() || args.output == Format::Csv;
    let count = args.limit.map_or(if is_audit { usize::MAX } else { 10 }, usize::from);
    let recent = Recent { count, since: args.since };
    let target = Target::find(&args.connection, &args.placement, Depth::History(recent)).await?;
    let now = Timestamp::now();
    let kinds =
        [Kind::Binding, Kind::MemberCluster, Kind::Approval].map(|kind| target.model.with_all(&[kind]).err());
    let unread: Vec<_> = kinds.into_iter().flatten().map(|unread| unread.0).collect();
    let model = target.model.seen();
    let settings = &args.content.settings(&target.hub).await;
    let mut content = HubContent::new(&target.hub, &args.content);
    let count = model.history().recent(recent).count();
    let mut releases = if target.model.has_all(Kind::MemberCluster) {
        content.resolve(|content| view::history(model, count, ViewContext { now, settings, content })).await
    } else {
        view::releases(model, count)
    };
    releases.retain(|release| release.last_event() >= args.since);
    let older = model.runs.len() - releases.len();
    let unread_note = (!unread.is_empty())
        .then(|| format!("This leaves out what you may not list: {}.", unread.join(", ")));
    match args.output {
        Format::Json => {
            return terminal::print(&terminal::json(
                &json!({"items": releases, "older": older, "unread": unread}),
            )?);
        }
        Format::Csv => {
            unread_note.inspect(|note| terminal::warn(note));
            return terminal::print(&spreadsheet::of_releases(&model.key, &releases)?);
        }
        Format::Text => {}
    }

    let screen = Screen::of_stdout();
    let mut sections: Vec<_> = releases.iter().map(|release| text(release, now, screen)).collect();
    let notes = [
        model.runs.is_empty().then(|| format!("Placement {} has no stored run.", model.key)),
        (older > 0).then(|| {
            let flag =
                if args.since.is_some() && args.limit.is_none() { "An earlier --since" } else { "--limit" };
            format!("{} left out. {flag} shows more.", counted(older, "older run"))
        }),
        unread_note,
    ];
    sections.extend(notes.into_iter().flatten().map(|note| screen.paint(Tone::Faint, &note) + "\n"));
    terminal::print(&sections.join("\n"))
}

fn text(release: &Release, now: Timestamp, screen: Screen) -> String {
    let facts = [
        release.snapshot.map(|index| format!("snapshot {index}")),
        release.restores.as_ref().map(|origin| format!("restores {origin}")),
        Some(format!("strategy {}", release.strategy)),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let row = |label: String, tone, text: String| vec![(Tone::Faint, label), (tone, one_line(&text, 600))];
    let mut rows: Vec<_> = release
        .changes
        .clone()
        .map(|changes| row("Changes".into(), Tone::Plain, changes))
        .into_iter()
        .collect();
    rows.extend(
        release
            .audit_trail
            .iter()
            .map(|entry| row(format!("{:?}", entry.action), Tone::Plain, entry_text(entry, now))),
    );
    rows.push(row(
        "Status".into(),
        tone_of(release.phase.state()),
        format!("{}: {}", release.phase.state().1, release.message),
    ));
    if !release.clusters.is_empty() {
        let clusters =
            format!("{}: {}", counted(release.clusters.len(), "cluster"), listed(&release.clusters));
        rows.push(row("Now on".into(), Tone::Strong, clusters));
    }
    let name = screen.paint(Tone::Strong, &release.run);
    let facts = screen.paint(Tone::Plain, &facts);
    format!("{name} ({facts})\n{}", screen.table("  ", &rows))
}

fn entry_text(AuditEntry { user, time, stage, note, .. }: &AuditEntry, now: Timestamp) -> String {
    let parts = [
        Some(format!("by {}", user.as_deref().unwrap_or("someone who is not recorded"))),
        stage.as_ref().map(|stage| format!(" at stage {stage}")),
        time.map(|time| format!(", {} ago", age(time, now))),
        note.as_ref().map(|note| format!(": {note}")),
    ];
    parts.into_iter().flatten().collect()
}
