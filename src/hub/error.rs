//! A failed call to the API server.

use std::sync::Arc;
use std::time::Duration;

use kube::client::AuthError;
use kube::core::Status;
use kube::core::response::{StatusCause, StatusDetails};

use crate::rules::Rule;
use crate::text::{both_ends, one_line};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct Error {
    pub(super) action: String,
    pub(super) cause: CallFailure,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CallFailure {
    #[error("{}", one_line(&.0.message, 1000))]
    Refused(Box<Status>),
    #[error("{0}")]
    Transport(String),
    #[error("{0}")]
    Login(String),
    #[error("no answer within {0:?}")]
    Timeout(Duration),
    #[error("the stored object is unreadable: {}", one_line(&.0.to_string(), 300))]
    Unreadable(Arc<serde_json::Error>),
}

pub struct Denial {
    /// `None` if the finding is not fleetgate's.
    pub rule: Option<Rule>,
    pub text: String,
}

impl From<kube::Error> for CallFailure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            kube::Error::SerdeError(error) => Self::Unreadable(error.into()),
            other => {
                let error = anyhow::Error::new(other);
                match error.chain().find_map(|cause| cause.downcast_ref::<AuthError>()) {
                    Some(credentials) => Self::Login(login_failure(credentials)),
                    // The outer layers only name the crates that the error passed through.
                    None => Self::Transport(error.root_cause().to_string()),
                }
            }
        }
    }
}

/// kube's own message dumps the command's environment and its standard output, which may hold a token.
pub(super) fn login_failure(error: &AuthError) -> String {
    let AuthError::AuthExecRun { out, .. } = error else { return error.to_string() };
    let said = both_ends(String::from_utf8_lossy(&out.stderr).trim(), 500);
    format!("the kubeconfig's login command failed ({}): {said}. Log in again", out.status)
}

impl Error {
    pub(super) fn silent(action: &str, waited: Duration) -> Self {
        Self { action: action.to_owned(), cause: CallFailure::Timeout(waited) }
    }

    pub(super) fn broken(action: &str, cause: &dyn std::error::Error) -> Self {
        Self { action: action.to_owned(), cause: CallFailure::Transport(cause.to_string()) }
    }

    pub(super) fn refused(action: &str, status: Status) -> Self {
        Self { action: action.to_owned(), cause: CallFailure::Refused(status.boxed()) }
    }

    fn details(&self) -> Option<&StatusDetails> {
        let CallFailure::Refused(status) = &self.cause else { return None };
        status.details.as_ref()
    }

    /// How long the server asked us to stay away; zero if it did not.
    pub fn retry_after(&self) -> Duration {
        Duration::from_secs(self.details().map_or(0, |details| details.retry_after_seconds).into())
    }

    /// The server no longer has the version that was asked for.
    pub(super) fn is_expired(&self) -> bool {
        self.code() == Some(410)
    }

    /// The server has yet to reach the version that was asked for.
    pub(super) fn is_version_too_large(&self) -> bool {
        let mut causes = self.details().into_iter().flat_map(|details| &details.causes);
        causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
    }

    pub fn code(&self) -> Option<u16> {
        match &self.cause {
            CallFailure::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// The findings of a refusal; empty for any other failure.
    pub fn denials(&self) -> Vec<Denial> {
        let causes = self.details().into_iter().flat_map(|details| &details.causes);
        let text = |cause: &StatusCause| one_line(&format!("{}: {}", cause.field, cause.message), 1000);
        causes.map(|cause| Denial { rule: Rule::named_in(&cause.message), text: text(cause) }).collect()
    }

    /// The credentials have expired, or could not be renewed.
    pub fn needs_login(&self) -> bool {
        self.code() == Some(401) || matches!(self.cause, CallFailure::Login(_))
    }

    /// The API server is away, starting or overloaded.
    pub fn is_outage(&self) -> bool {
        match &self.cause {
            CallFailure::Refused(status) => status.code == 429 || status.code >= 500,
            CallFailure::Transport(_) | CallFailure::Timeout(_) => true,
            CallFailure::Login(_) | CallFailure::Unreadable(_) => false,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_undecodable(&self) -> bool {
        matches!(self.cause, CallFailure::Unreadable(_))
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Someone else wrote first: the object changed, appeared or went since it was read.
    pub fn is_lost_race(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }
}

pub trait OrMissing<T> {
    /// Turns "not found" into `None`.
    fn or_missing(self) -> Result<Option<T>>;
}

impl<T> OrMissing<T> for Result<T> {
    fn or_missing(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }
}
