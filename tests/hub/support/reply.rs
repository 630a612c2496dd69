//! What the API server answered, and assertions on it.

use serde_json::Value;

use super::{items, text};

#[derive(Debug)]
#[must_use]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
    /// 422 for a create and 403 for anything else, which is what a denial by fleetgate must carry.
    pub denial_code: u16,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        self.code < 300
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "expected success, got {}: {}", self.code, self.body["message"]);
        self.body
    }

    /// Allowed without any warning.
    #[track_caller]
    pub fn clean(self) -> Value {
        assert_eq!(self.warnings, Vec::<String>::new());
        self.ok()
    }

    /// The field and message of each cause of a denial.
    pub fn causes(&self) -> Vec<(&str, &str)> {
        items(&self.body["details"]["causes"])
            .iter()
            .map(|cause| (text(&cause["field"]), text(&cause["message"])))
            .collect()
    }

    pub fn is_denied_by(&self, rule: &str) -> bool {
        self.causes().iter().any(|(_, message)| message.ends_with(&format!("[{rule}]")))
    }

    /// Returns the finding's message.
    #[track_caller]
    pub fn denied(&self, rule: &str, field: &str) -> String {
        self.refused(self.denial_code, rule, field)
    }

    /// Refused for now, in a way that makes client-go wait and try again. Returns the finding's message.
    #[track_caller]
    pub fn deferred(&self, rule: &str, field: &str) -> String {
        let message = self.refused(429, rule, field);
        assert!(self.body["details"]["retryAfterSeconds"].as_u64() > Some(0), "{self:#?}");
        message
    }

    #[track_caller]
    fn refused(&self, code: u16, rule: &str, field: &str) -> String {
        let causes = self.causes();
        let found =
            causes.iter().find(|(at, message)| *at == field && message.ends_with(&format!("[{rule}]")));
        let (_, message) =
            found.unwrap_or_else(|| panic!("expected a denial by {rule} at {field}, got {self:#?}"));
        assert_eq!(self.code, code, "{message}");
        assert!(text(&self.body["message"]).contains(&format!("{field}: {message}")), "{self:#?}");
        assert!(!message.contains("is immutable"), "Flux would delete the object on reading: {message}");
        (*message).to_owned()
    }

    /// Allowed with this warning. Returns its text.
    #[track_caller]
    pub fn warned(&self, rule: &str, field: &str) -> String {
        let found = self.warnings.iter().find(|warning| {
            warning.starts_with(&format!("{field}: ")) && warning.ends_with(&format!("[{rule}]"))
        });
        found
            .filter(|_| self.is_ok())
            .unwrap_or_else(|| panic!("expected a warning by {rule} at {field}, got {self:#?}"))
            .clone()
    }

    /// Allowed, and not warned about by this rule.
    #[track_caller]
    pub fn passes(self, rule: &str) -> Value {
        assert!(
            !self.warnings.iter().any(|warning| warning.ends_with(&format!("[{rule}]"))),
            "{:?}",
            self.warnings
        );
        self.ok()
    }

    /// Refused because a fail-closed hook could not be called.
    #[track_caller]
    pub fn unreachable(&self) {
        let message = text(&self.body["message"]);
        assert!(
            self.code == 500
                && message.contains("failed calling webhook")
                && message.contains(".fleetgate.dev"),
            "{self:#?}"
        );
    }
}
