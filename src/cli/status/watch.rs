//! `fleetgate status --watch`.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::subject::{Detail, StatusOutput, Subject};
use crate::cli::terminal::{self, Format, Screen, Tone};
use crate::view::Phase;

const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The pause is at least this many times what a look took, so that watching a large hub stays a small load on
/// it.
const PAUSE_PER_LOOK: u32 = 4;
/// A pipeline should not fail because the API server restarted.
const PATIENCE_WITH_ERRORS: Duration = Duration::from_secs(60);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

const FAILED: u8 = 1;
const HALTED: u8 = 3;
const TIMED_OUT: u8 = 4;
const AT_GATE: u8 = 5;

fn result(picture: &StatusOutput, until_gate: bool) -> Option<u8> {
    let StatusOutput::One(view) = picture else { return None };
    match view.phase {
        _ if view.is_placement_deleted => Some(FAILED),
        Phase::Succeeded => Some(0),
        Phase::Failed | Phase::Deleting | Phase::Unknown => Some(FAILED),
        // A run with a cluster that hangs is stopping for ever.
        Phase::Stopping | Phase::Stopped | Phase::Superseded | Phase::Rejected => Some(HALTED),
        Phase::Waiting if until_gate && view.is_at_gate() => Some(AT_GATE),
        Phase::NotStarted | Phase::Initializing | Phase::Running | Phase::Waiting | Phase::Stuck => None,
    }
}

/// Says what is new in each picture.
#[derive(Default)]
struct Narrator {
    /// `None` before the first.
    told: Option<Vec<String>>,
}

impl Narrator {
    fn narrate(&mut self, picture: &StatusOutput, format: Format, screen: Screen) -> anyhow::Result<String> {
        let now = Timestamp::now();
        let whole = picture.render(format, now, screen)?;
        // JSON has no ages in it, so it changes only when something has happened.
        let facts = if format == Format::Json { vec![whole.clone()] } else { picture.facts() };
        Ok(match (self.told.replace(facts.clone()), format) {
            (_, Format::Text) if screen.can_redraw => CLEAR_SCREEN.to_owned() + &whole,
            (None, Format::Text) => whole + "\n",
            (Some(told), Format::Text) => {
                let news = facts.iter().filter(|fact| !told.contains(fact));
                news.map(|fact| format!("{now:.0} {}\n", screen.paint(Tone::Plain, fact))).collect()
            }
            (Some(told), Format::Json) if told == facts => String::new(),
            (_, Format::Json) => whole,
        })
    }
}

pub async fn follow(
    finding: impl Future<Output = anyhow::Result<Subject<'_>>>,
    format: Format,
    until_gate: bool,
    timeout: Option<Duration>,
) -> anyhow::Result<ExitCode> {
    let watching = async {
        let mut subject = finding.await?;
        let mut narrator = Narrator::default();
        let mut failing_since = None;
        loop {
            let began = Instant::now();
            let mut look = subject.look(Detail::WithoutContent).await;
            // The last picture's advice is what a person acts on.
            if look.as_ref().is_ok_and(|picture| matches!(result(picture, false), Some(FAILED | HALTED))) {
                look = subject.look(Detail::Advice).await;
            }
            match look {
                Ok(picture) => {
                    failing_since = None;
                    let code = result(&picture, until_gate);
                    let text = narrator.narrate(&picture, format, Screen::of_stdout())?;
                    match std::io::stdout().write_all(text.as_bytes()) {
                        // The reader has gone before the end, which must not look like a success.
                        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                            return Ok(code.unwrap_or(FAILED));
                        }
                        outcome => outcome?,
                    }
                    if let Some(code) = code {
                        return anyhow::Ok(code);
                    }
                }
                Err(error)
                    if narrator.told.is_some()
                        && failing_since.get_or_insert_with(Instant::now).elapsed()
                            < PATIENCE_WITH_ERRORS =>
                {
                    terminal::warn(&format!("{error}; trying again"))
                }
                Err(error) => return Err(error.into()),
            }
            tokio::time::sleep((began.elapsed() * PAUSE_PER_LOOK).clamp(MIN_PAUSE, PATIENCE_WITH_ERRORS / 4))
                .await;
        }
    };
    match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), watching).await {
        Ok(code) => Ok(code?.into()),
        Err(_) => {
            terminal::warn("the rollout had not ended at --timeout, and goes on");
            Ok(TIMED_OUT.into())
        }
    }
}
