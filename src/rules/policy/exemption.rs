//! Exempting one run from freezes or from checks. A user gives the reason; admission records who, and from what.

use crate::api::{Exemption, Run, Safeguard};
use crate::rules::links::misrecorded;
use crate::rules::{Change, Context, Findings, Rule, fields, hold};
use crate::text::{listed_names, one_line, quoted};

/// A policy's freezes, or one of its checks.
struct Exemptable<'a> {
    policy: &'a str,
    check: Option<&'a str>,
    groups: &'a [String],
}

/// One write, as it bears on one kind of exemption.
pub struct Exempting<'a> {
    pub safeguard: Safeguard,
    pub change: &'a Change<Run>,
    pub context: Context<'a>,
}

impl<'a> Exempting<'a> {
    fn exemptable(&self) -> Vec<Exemptable<'a>> {
        let mut found = Vec::new();
        for (policy, spec) in self.context.model.policy().each() {
            match self.safeguard {
                Safeguard::Freeze => found.extend(spec.freeze.iter().map(|it| Exemptable {
                    policy,
                    check: None,
                    groups: &it.exempt_groups,
                })),
                Safeguard::Check => found.extend(spec.checks.iter().map(|it| Exemptable {
                    policy,
                    check: Some(&it.name),
                    groups: &it.exempt_groups,
                })),
            }
        }
        found
    }

    /// Those from which the requester may exempt a run.
    fn permitted(&self) -> Vec<Exemptable<'a>> {
        let mut found = self.exemptable();
        found.retain(|it| it.groups.iter().any(|group| self.context.groups.contains(group)));
        found
    }

    fn reason(&self, run: &'a Run) -> Option<&'a str> {
        run.metadata.annotation(self.safeguard.request())
    }

    /// The reason in this write. A restore only repeats what someone else once said.
    fn written_reason(&self) -> Option<&'a str> {
        let reason = self.reason(self.change.latest())?;
        if hold::is_restore(self.change, self.context.settings) {
            return None;
        }
        Some(reason)
    }

    fn new_reason(&self) -> Option<&'a str> {
        self.written_reason()
            .filter(|reason| self.change.old().and_then(|old| self.reason(old)) != Some(reason))
    }

    pub fn written(&self) -> Vec<Exemption> {
        self.change.latest().exemptions_from(self.safeguard)
    }

    /// Exemptions stay for as long as the run has a reason.
    fn kept(&self) -> Vec<Exemption> {
        if self.reason(self.change.latest()).is_none() {
            return Vec::new();
        }
        self.change.old().map(|old| old.exemptions_from(self.safeguard)).unwrap_or_default()
    }

    /// The kept exemptions, and those that the requester may give. Each policy names its own groups, so
    /// exempting a run from all may take several people.
    fn extended(&self) -> Vec<Exemption> {
        let mut all = self.kept();
        let Some(reason) = self.written_reason() else { return all };
        for Exemptable { policy, check, .. } in self.permitted() {
            all.retain(|earlier| (&*earlier.policy, earlier.check.as_deref()) != (policy, check));
            let user = self.context.user.into();
            let reason = one_line(reason, 500);
            all.push(Exemption { policy: policy.into(), check: check.map(Into::into), user, reason });
        }
        all
    }

    /// What mutation records. Dropping the record asks for it anew, so a second person can give the same
    /// reason.
    pub fn record(&self) -> Vec<Exemption> {
        let is_dropped = self.written().is_empty() && !self.kept().is_empty();
        if is_dropped || self.new_reason().is_some() { self.extended() } else { self.kept() }
    }

    pub fn check(&self, out: &mut Findings) {
        let (rule, word) = match self.safeguard {
            Safeguard::Freeze => (Rule::FreezeExemption, "freezes"),
            Safeguard::Check => (Rule::CheckExemption, "checks"),
        };
        let written = self.written();
        let field = fields::annotation(self.safeguard.request());
        let given = self.new_reason();
        match given {
            Some(reason) if reason.trim().is_empty() => {
                out.add(rule, field, "an exemption needs a reason. Say why this run cannot wait");
            }
            Some(_) if self.exemptable().is_empty() => {
                let message =
                    format!("no policy {word} this placement, so this exempts the run from nothing");
                out.add_excused(rule, field, message);
            }
            Some(_) if self.permitted().is_empty() => {
                let groups = listed_names(self.exemptable().iter().flat_map(|it| it.groups));
                let who =
                    if groups.is_empty() { "nobody".into() } else { format!("only members of {groups}") };
                let user = quoted(self.context.user);
                out.add(
                    rule,
                    field,
                    format!("{who} may exempt a run from this placement's {word}, and not {user}"),
                );
            }
            _ => {}
        }
        // A record that was stored without its reason must not keep the run from being stopped.
        let is_as_stored = |old: &'a Run| {
            old.exemptions_from(self.safeguard) == written
                && self.reason(old) == self.reason(self.change.latest())
        };
        let is_untouched = self.change.activated().is_none() && self.change.old().is_some_and(is_as_stored);
        if !is_untouched && written != self.extended() && (written != self.kept() || given.is_some()) {
            out.push(misrecorded(rule, self.safeguard.record()));
        }
    }
}
