//! One event of a run as a person is told of it. These types are the data of a CloudEvent, so fields are only
//! ever added.

use jiff::Timestamp;
use serde::Serialize;

use super::model::{Next, ViewContext};
use super::run::of_run;
use crate::api::keys::NOTE;
use crate::api::{Key, Kind, Meta, NoticeKind};
use crate::model::PartialModel;
use crate::rollout::events::notices::RunEvent;
use crate::rollout::requests::commands;
use crate::text::{both_ends, listed, one_line};

/// With these two, a message stays within the 28 KB that Teams takes.
const MAX_TEXT: usize = 600;
const MAX_LINES: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub time: Timestamp,
    pub event: NoticeKind,
    /// As the operator has named it.
    pub hub: Option<String>,
    pub kind: &'static str,
    pub namespace: Option<String>,
    /// Empty for a change that is not starting.
    pub run: String,
    pub placement: String,
    /// Why the run waits, or how it ended.
    pub reason: String,
    /// What the run has yet to change on its clusters. It has no values but images.
    pub changes: Option<String>,
    /// What the run's author has said of it.
    pub note: Option<String>,
    pub checks: Vec<String>,
    pub approvers: Vec<String>,
    /// Who has voted at the gate where it waits.
    pub votes: Vec<String>,
    /// What a person can type, as of when the notice is sent.
    pub next: Vec<Next>,
}

impl Notice {
    /// Of a run that has succeeded or is gone, there is nothing to add to the event.
    pub fn new(event: &RunEvent, run: &Meta, partial: &PartialModel, view_context: ViewContext) -> Self {
        let stored = partial.seen().full_run(&run.name).filter(|stored| stored.metadata.uid == run.uid);
        let view = stored.map(|run| of_run(run, partial, view_context)).unwrap_or_default();
        let key = run.key();
        let is_of_placement = partial.seen().placement().is_some_and(|it| it.metadata.uid == run.uid);
        let details = view.run.unwrap_or_default();
        let mut next = view.next;
        let open_checks = details.checks.into_iter().filter(|checks| !checks.is_past);
        let mut checks: Vec<_> = open_checks.flat_map(|checks| checks.evidence).map(String::from).collect();
        checks.retain(|line| !event.reason.contains(line));
        next.push(Next {
            aim: "for the details",
            command: match is_of_placement {
                true => commands::on_placement("status", partial.seen()),
                false => commands::on_run_named("status", &key.name, partial.key()),
            },
        });
        Self {
            id: event.id.clone(),
            time: event.time,
            event: event.kind,
            hub: None,
            kind: if is_of_placement { Kind::Placement } else { Kind::Run }.name(key.scope()),
            placement: partial.key().name.clone(),
            namespace: key.namespace,
            run: if is_of_placement { String::new() } else { key.name },
            reason: both_ends(&event.reason, MAX_TEXT),
            changes: None,
            note: run
                .annotation(NOTE)
                .filter(|note| !event.reason.contains(note))
                .map(|note| both_ends(note, MAX_TEXT)),
            checks,
            approvers: details.approvers,
            votes: details.votes,
            next,
        }
    }

    pub fn placement_key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.placement.clone() }
    }

    pub fn title(&self) -> String {
        let hub = self.hub.as_ref().map(|name| format!(" on hub {name}")).unwrap_or_default();
        let subject = format!("{}{hub}", self.placement_key());
        if self.run.is_empty() {
            return one_line(&format!("{subject}: a change is not starting"), MAX_TEXT);
        }
        let what = match self.event {
            NoticeKind::ApprovalNeeded => "needs an approval",
            NoticeKind::Approved => "was approved",
            NoticeKind::Held => "is held",
            NoticeKind::Stuck => "is stuck",
            NoticeKind::Failed => "has failed",
            NoticeKind::RolledBack => "has rolled it back",
            NoticeKind::Succeeded => "has succeeded",
        };
        one_line(&format!("{subject}: run {} {what}", self.run), MAX_TEXT)
    }

    /// Labelled lines, for a chat.
    pub fn facts(&self) -> Vec<String> {
        let mut facts = vec![("Why", &self.reason)];
        facts.extend(self.note.iter().map(|note| ("Note", note)));
        facts.extend(self.changes.iter().map(|changes| ("Still to change", changes)));
        facts.extend(self.checks.iter().take(MAX_LINES).map(|line| ("Check", line)));
        facts.extend(self.approvers.iter().take(MAX_LINES).map(|who| ("Approvers", who)));
        let votes = listed(&self.votes);
        facts.extend((!votes.is_empty()).then_some(("Votes", &votes)));
        facts.into_iter().map(|(label, text)| format!("{label}: {}", one_line(text, MAX_TEXT))).collect()
    }
}
