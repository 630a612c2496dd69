//! Whether the votes at a gate are enough for every entry that covers it.

use crate::api::keys::{CREATED_BY, STARTED_BY};
use crate::api::{Approval, ApprovalRule, Run, Vote};
use crate::model::PlacementModel;
use crate::text::quoted;

pub struct Tally<'a> {
    run: &'a Run,
    /// Each with its policy.
    pub entries: Vec<(&'a str, &'a ApprovalRule)>,
    pub votes: Vec<Vote>,
}

/// Why an entry does not count someone.
pub enum Objection {
    NotNamed,
    /// The entry wants a second person, and the first is not known.
    NoStarter,
    Started,
    Created,
}

impl<'a> Tally<'a> {
    /// Of the votes that are stored on one of the run's requests. `None` if the run has no such gate.
    pub fn of(run: &'a Run, request: &Approval, model: &'a PlacementModel) -> Option<Self> {
        let plan = model.run(run).plan()?;
        let stage = plan.stages.iter().find(|stage| stage.name() == request.spec.stage)?;
        let entries = model.policy().covering(&plan, (stage.id, request.side()?));
        Some(Self { run, entries, votes: request.votes_for(&run.metadata.uid) })
    }

    /// It takes the place of the same person's earlier vote.
    pub fn add(&mut self, vote: Vote) {
        self.votes.retain(|earlier| earlier.user != vote.user);
        self.votes.push(vote);
    }

    /// A voter who has since resumed the run is its starter now, and counts no longer.
    pub fn objection(&self, entry: &ApprovalRule, user: &str, groups: &[String]) -> Option<Objection> {
        let recorded = |key| self.run.metadata.annotation(key);
        if !entry.names_nobody() && !entry.names(user, groups) {
            Some(Objection::NotNamed)
        } else if entry.allow_starter {
            None
        } else if recorded(STARTED_BY).is_none() {
            Some(Objection::NoStarter)
        } else if recorded(STARTED_BY) == Some(user) {
            Some(Objection::Started)
        } else {
            (recorded(CREATED_BY) == Some(user)).then_some(Objection::Created)
        }
    }

    /// Whether any entry counts this person.
    pub fn counts(&self, user: &str, groups: &[String]) -> bool {
        self.entries.iter().any(|(_, entry)| self.objection(entry, user, groups).is_none())
    }

    /// Who is still needed, in words. `None` if the gate may open.
    pub fn missing(&self) -> Option<String> {
        let mut missing = Vec::new();
        for (policy, entry) in &self.entries {
            let counted =
                self.votes.iter().filter(|it| self.objection(entry, &it.user, &it.groups).is_none()).count();
            if counted < entry.count() {
                let others = if counted > 0 { ", other than those who have voted" } else { "" };
                missing.push(format!(
                    "{}{others} (policy {})",
                    entry.so_many(entry.count() - counted),
                    quoted(policy)
                ));
            }
        }
        (!missing.is_empty()).then(|| missing.join(", and "))
    }
}
