//! The writes that several commands share, and how their outcome is told.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde::Serialize;
use serde_json::{Value, json};

use super::terminal::{self, Format};
use crate::api::{FleetObject, Hold, Key, Kind, Run, RunState};
use crate::hub::{self, Hub};
use crate::text::{one_line, quoted};

/// A busy run's status changes about once a second, so a second try nearly always wins.
const MAX_TRIES: usize = 20;
/// A denial that says only to try again is given up on after this long.
const PATIENCE: Duration = Duration::from_secs(20);
/// A rival's write may land, or be known to have failed, sooner than the hub could promise.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct Options {
    /// Have the hub judge the change, and store nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

/// One thing that a command did. This is its JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    kind: &'static str,
    name: String,
    namespace: Option<String>,
    action: &'static str,
    /// Of a run whose content is fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<u64>,
    /// Who else has to vote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_needed: Option<String>,
    /// What the run's author has said of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// What fell short.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

impl Done {
    pub fn new(kind: Kind, key: Key, action: &'static str) -> Self {
        Self {
            kind: kind.name(key.scope()),
            name: key.name,
            namespace: key.namespace,
            action,
            snapshot: None,
            still_needed: None,
            note: None,
            warning: None,
        }
    }

    pub fn with_note(self, note: Option<&str>) -> Self {
        Self { note: note.map(Into::into), ..self }
    }

    pub fn with_warning(self, warning: &str) -> Self {
        Self { warning: Some(warning.into()), ..self }
    }
}

impl Options {
    pub fn writer(&self, hub: &Hub) -> Hub {
        if self.dry_run { hub.dry_run() } else { hub.clone() }
    }

    /// `next` is a line for people, on what to do now.
    pub fn print(&self, done: &[Done], next: &str) -> anyhow::Result<ExitCode> {
        self.print_with_changes(None, done, next)
    }

    /// `changes` is a line on what the run does to its clusters.
    pub fn print_with_changes(
        &self,
        changes: Option<&str>,
        done: &[Done],
        next: &str,
    ) -> anyhow::Result<ExitCode> {
        for warning in done.iter().filter_map(|done| done.warning.as_ref()) {
            terminal::warn(warning);
        }
        if self.output == Format::Json {
            let mut told = json!({"dryRun": self.dry_run, "items": done});
            json_patch::merge(&mut told, &json!({"changes": changes}));
            return super::print(&terminal::json(&told)?);
        }
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        let lines = done
            .iter()
            .map(|done| format!("{}/{} {}{suffix}", done.kind.to_lowercase(), done.name, done.action));
        let snapshots = done.iter().filter_map(|done| Some(format!("Snapshot: {}", done.snapshot?)));
        let lines = lines
            .chain(snapshots)
            .chain(done.iter().filter_map(|done| Some(format!("Note: {}", done.note.as_ref()?))))
            .chain(changes.map(|changes| format!("Changes: {changes}")))
            .chain((!self.dry_run).then(|| next.to_owned()));
        super::print(&lines.map(|line| one_line(&line, usize::MAX) + "\n").collect::<String>())
    }
}

/// A finding begins with the field that it is about, which someone who typed a command has never seen.
fn without_field(finding: &str) -> &str {
    let is_field = |text: &str| {
        !text.contains(' ') && ["spec", "metadata", "status"].iter().any(|root| text.starts_with(root))
    };
    finding.split_once(": ").filter(|(field, _)| is_field(field)).map_or(finding, |(_, cause)| cause)
}

/// Shows one of the hub's warnings.
pub fn warn(finding: &str) {
    terminal::warn(without_field(finding));
}

/// A refusal, with one finding to a line.
pub fn explained(error: hub::Error) -> anyhow::Error {
    let denials: Vec<_> =
        error.denials().into_iter().map(|denial| without_field(&denial.text).to_owned()).collect();
    if denials.is_empty() {
        error.into()
    } else {
        anyhow!("the hub refused this:\n  {}", denials.join("\n  "))
    }
}

/// Patches the object as it was read, and reads it again whenever someone else has written first.
pub async fn change<T: FleetObject>(
    hub: &Hub,
    mut object: T,
    part: hub::Target,
    patch: impl Fn(&T) -> anyhow::Result<Value>,
) -> anyhow::Result<T> {
    let key = object.meta().key();
    let uid = object.meta().uid.clone();
    for _ in 0..MAX_TRIES {
        let patch = patch(&object)?;
        match wait_for_admission(hub, "", async |hub| hub.patch(object.meta(), part, &patch).await).await {
            Err(error) if error.is_lost_race() => {}
            outcome => return outcome.map_err(explained),
        }
        let stored = hub.get::<T>(&key).await?.filter(|stored| stored.meta().uid == uid);
        object = stored.with_context(|| format!("{} has just been deleted", quoted(&key.name)))?;
    }
    Err(anyhow!("{} keeps changing. Try again", quoted(&key.name)))
}

/// If the hub will not store the hold, as when the run's annotations are full, the run stops all the same.
pub async fn stop(hub: &Hub, run: &Run, hold: Hold<'_>) -> anyhow::Result<Done> {
    let write = async |patch: &dyn Fn(&Run) -> Value| {
        change(hub, run.clone(), hub::Target::Object, |run| Ok(patch(run))).await
    };
    let done = |action, warning| Done { warning, ..Done::new(Kind::Run, run.metadata.key(), action) };
    let held = |run: Run| if run.spec.state == RunState::Stop { "stopped and held" } else { "held" };
    let refusal = match write(&|run| run.stop_patch(hold)).await {
        Ok(stored) => return Ok(done(held(stored), None)),
        Err(refusal) => refusal,
    };
    let name = quoted(&run.metadata.name);
    // This always fits in the place of a policy's hold, which the leader would lift.
    if let Ok(stored) = write(&|run| run.stop_patch(Hold::Manual("stopped"))).await {
        let warning = format!("run {name} is held, but the reason could not be recorded: {refusal}");
        return Ok(done(held(stored), Some(warning)));
    }
    match write(&|run| run.stop_patch_without_hold().unwrap_or(json!({}))).await {
        Ok(stored) if !stored.is_held_by_policy() => {
            let warning = format!(
                "no hold could be recorded on run {name}, so a sync that sets its state to Run would \
                 start it again: {refusal}"
            );
            let action =
                if stored.spec.state == RunState::Stop { "stopped but not held" } else { "not held" };
            Ok(done(action, Some(warning)))
        }
        _ => Err(refusal),
    }
}

/// Repeats a write for as long as admission says that only time stands in its way.
pub async fn wait_for_admission<T>(
    hub: &Hub,
    meanwhile: &str,
    write: impl AsyncFn(&Hub) -> hub::Result<T>,
) -> hub::Result<T> {
    let mut outcome = write(hub).await;
    let mut give_up = None;
    let mut told = Vec::new();
    while let Err(error) = &outcome
        && !error.retry_after().is_zero()
    {
        let rules: Vec<_> = error.denials().iter().map(|denial| denial.rule).collect();
        if rules != told {
            for denial in error.denials() {
                warn(&denial.text);
            }
            terminal::warn(format!("waiting for that, and trying again. {meanwhile}").trim_end());
            told = rules;
        }
        // A short wait may turn out to be a long one, as once a snapshot is there.
        let end = Instant::now() + error.retry_after() + PATIENCE;
        if error.retry_after() > LONGEST_PAUSE {
            give_up = Some(end);
        }
        if Instant::now() > *give_up.get_or_insert(end) {
            break;
        }
        tokio::time::sleep(error.retry_after().min(LONGEST_PAUSE)).await;
        outcome = write(&silent(hub)).await;
    }
    outcome
}

/// For a write whose warnings are shown another time.
pub fn silent(hub: &Hub) -> Hub {
    hub.clone().showing_warnings(|_| {})
}
