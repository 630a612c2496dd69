//! The annotation that keeps a run from becoming active. This file alone knows its stored forms.

use std::fmt;

/// Admission lets only fleetgate write a hold that begins like this, because the leader lifts it again.
pub const POLICY_HOLD_TAG: &str = "policy: policy \"";
pub const STARTING_HOLD: &str = "starting: once its content is checked";
const SUPERSEDED_TAG: &str = "superseded by ";
const CHECK_TAG: &str = "check failed: ";
const CONTENT_TAG: &str = "content refused: ";
const NOT_RESUMED_TAG: &str = "not resumed: ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold<'a> {
    /// The leader's, for as long as this policy has this effect.
    Policy { policy: &'a str, effect: &'a str },
    /// With the name of the run that has taken this one's place.
    Superseded(&'a str),
    /// With the evidence. Only a person lifts it, and an automatic rollback may follow.
    FailedCheck(&'a str),
    /// With the reason why admission would have refused what the run releases.
    Content(&'a str),
    /// With admission's refusal to let the run go on once a policy no longer held it.
    NotResumed(&'a str),
    /// The run has been asked to start, and the leader starts it once its content has passed.
    Starting,
    /// Any other reason, which only a person lifts.
    Manual(&'a str),
}

impl<'a> Hold<'a> {
    pub fn parse(text: &'a str) -> Self {
        if let Some((policy, effect)) =
            text.strip_prefix(POLICY_HOLD_TAG).and_then(|rest| rest.split_once("\" "))
        {
            Self::Policy { policy, effect }
        } else if let Some(run) = text.strip_prefix(SUPERSEDED_TAG) {
            Self::Superseded(run)
        } else if let Some(evidence) = text.strip_prefix(CHECK_TAG) {
            Self::FailedCheck(evidence)
        } else if let Some(cause) = text.strip_prefix(CONTENT_TAG) {
            Self::Content(cause)
        } else if let Some(cause) = text.strip_prefix(NOT_RESUMED_TAG) {
            Self::NotResumed(cause)
        } else if text == STARTING_HOLD {
            Self::Starting
        } else {
            Self::Manual(text)
        }
    }

    pub fn is_for_policy(self) -> bool {
        matches!(self, Self::Policy { .. })
    }
}

impl fmt::Display for Hold<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy { policy, effect } => write!(f, "{POLICY_HOLD_TAG}{policy}\" {effect}"),
            Self::Superseded(run) => write!(f, "{SUPERSEDED_TAG}{run}"),
            Self::FailedCheck(evidence) => write!(f, "{CHECK_TAG}{evidence}"),
            Self::Content(cause) => write!(f, "{CONTENT_TAG}{cause}"),
            Self::NotResumed(cause) => write!(f, "{NOT_RESUMED_TAG}{cause}"),
            Self::Starting => f.write_str(STARTING_HOLD),
            Self::Manual(reason) => f.write_str(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_form_has_its_kind_and_is_written_back_unchanged() {
        let forms = [
            (
                r#"policy: policy "prod" freezes rollouts ("weekend") with no end in sight"#,
                Hold::Policy {
                    policy: "prod",
                    effect: r#"freezes rollouts ("weekend") with no end in sight"#,
                },
            ),
            ("superseded by web-2", Hold::Superseded("web-2")),
            ("check failed: errors: 0 of 1", Hold::FailedCheck("errors: 0 of 1")),
            ("content refused: it is empty", Hold::Content("it is empty")),
            ("not resumed: spec.state: no", Hold::NotResumed("spec.state: no")),
            ("starting: once its content is checked", Hold::Starting),
            ("restored", Hold::Manual("restored")),
            ("policy: not before the audit", Hold::Manual("policy: not before the audit")),
            (r#"policy: policy "unclosed"#, Hold::Manual(r#"policy: policy "unclosed"#)),
        ];
        for (text, hold) in forms {
            assert_eq!((Hold::parse(text), hold.to_string().as_str()), (hold, text));
        }
    }
}
