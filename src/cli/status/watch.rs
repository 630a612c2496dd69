//! `fleetgate status --watch`.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::subject::{Picture, Subject};
use crate::cli::terminal::{self, Format, Screen};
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

fn result(picture: &Picture) -> Option<u8> {
    let Picture::One(view) = picture else { return None };
    match view.phase {
        Phase::Succeeded => Some(0),
        Phase::Failed | Phase::Deleting | Phase::Unknown => Some(FAILED),
        // A run with a cluster that hangs is stopping for ever.
        Phase::Stopping | Phase::Stopped | Phase::Superseded => Some(HALTED),
        Phase::NotStarted | Phase::Initializing | Phase::Running | Phase::Waiting | Phase::Stuck => None,
    }
}

pub async fn until_the_end(
    subject: &mut Subject,
    format: Format,
    timeout: Option<Duration>,
) -> anyhow::Result<ExitCode> {
    let redraws = format == Format::Text && Screen::of_stdout().can_redraw;
    let watching = async {
        let (mut shown, mut answered) = (String::new(), None::<Instant>);
        loop {
            let began = Instant::now();
            match subject.look().await {
                Ok(picture) => {
                    answered = Some(began);
                    // JSON has no ages in it, so a log gets a new entry only when something has happened.
                    let content = picture.render(Format::Json, Timestamp::now(), Screen::PLAIN)?;
                    if redraws || content != shown {
                        let gap = if redraws {
                            CLEAR_SCREEN
                        } else if shown.is_empty() || format == Format::Json {
                            ""
                        } else {
                            "\n---\n\n"
                        };
                        let text = picture.render(format, Timestamp::now(), Screen::of_stdout())?;
                        match std::io::stdout().write_all((gap.to_owned() + &text).as_bytes()) {
                            // The reader has gone before the end, which must not look like a success.
                            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                                return Ok(result(&picture).unwrap_or(FAILED));
                            }
                            outcome => outcome?,
                        }
                        shown = content;
                    }
                    if let Some(code) = result(&picture) {
                        return anyhow::Ok(code);
                    }
                }
                Err(error) if answered.is_some_and(|at| at.elapsed() < PATIENCE_WITH_ERRORS) => {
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
