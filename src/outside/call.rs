//! What every call out has in common: its client, its credentials, and how it can fail.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use http::header::{HeaderValue, RETRY_AFTER};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::{Certificate, Client, RequestBuilder, Response, redirect};

use super::file::read_text;

const MAX_ANSWER: usize = 16 << 20;

/// Each reads as the rest of a sentence about the source or sink.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("is not in the endpoints file")]
    Missing,
    /// With the name of the field.
    #[error("has a {0} that cannot be read, or holds the wrong thing")]
    File(&'static str),
    #[error("cannot be reached")]
    Unreachable,
    #[error("has a certificate that is not trusted")]
    Untrusted,
    #[error("did not answer in time")]
    Timeout,
    #[error("answered with status {code}")]
    Status { code: u16, retry_after: Option<Duration> },
    #[error("refused the query, which may have a mistake")]
    QueryRefused,
    #[error("gave an answer of over 16 MiB. Aggregate the query by cluster")]
    TooLarge,
    #[error("gave an answer that is not that of a Prometheus range query")]
    Unreadable,
    #[error("gave an answer with warnings, which may be partial")]
    Partial,
    #[error("gave no series with the label {0:?}")]
    Unlabelled(String),
    #[error("has a tokenUrl that {0}")]
    Issuer(Box<Fault>),
    #[error("gave no token")]
    NoToken,
}

impl Fault {
    /// Whether this is due to what was asked or sent, so that other calls may succeed.
    pub fn is_of_request(&self) -> bool {
        matches!(
            self,
            Self::QueryRefused
                | Self::TooLarge
                | Self::Unlabelled(_)
                | Self::Status { code: 400 | 413 | 422, .. }
        )
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let mut causes =
            std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<std::io::Error>() {
                // Its `source` skips the error that it wraps.
                Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
                None => cause.source(),
            });
        if causes.any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))) {
            Self::Untrusted
        } else {
            Self::Unreachable
        }
    }
}

/// With `authorities` in PEM it trusts only those, and else the system's. It honours the proxy variables.
pub fn client(authorities: Option<&str>) -> Result<Client, &'static str> {
    let agent = concat!("fleetgate/", env!("CARGO_PKG_VERSION"));
    let builder = Client::builder().redirect(redirect::Policy::none()).user_agent(agent);
    let Some(pem) = authorities else {
        return builder.build().or(Err("the system has no CA certificates. Install some, or give caFile"));
    };
    let certificates = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
    certificates
        .and_then(|found| builder.tls_certs_only(found).build().ok())
        .ok_or("caFile holds no PEM certificate")
}

/// Read at each use, so that it can be rotated.
pub fn secret(path: &Path, field: &'static str) -> Result<String, Fault> {
    let text = read_text(path).ok().map(|text| text.trim().to_owned());
    text.filter(|text| !text.is_empty()).ok_or(Fault::File(field))
}

/// Fails unless the status is one of success.
pub async fn send(mut request: RequestBuilder, token_file: Option<&Path>) -> Result<Response, Fault> {
    if let Some(path) = token_file {
        let token = secret(path, "tokenFile")?;
        HeaderValue::from_str(&token).or(Err(Fault::File("tokenFile")))?;
        request = request.bearer_auth(token);
    }
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
    Err(Fault::Status { code: response.status().as_u16(), retry_after })
}

pub async fn body(mut response: Response) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_ANSWER {
            return Err(Fault::TooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The header has a number of seconds, or a date.
fn retry_after(header: &str) -> Option<Duration> {
    if let Ok(seconds) = header.parse() {
        return Some(Duration::from_secs(seconds));
    }
    DateTimeParser::new().parse_timestamp(header).ok()?.duration_since(Timestamp::now()).try_into().ok()
}

pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    tokio::time::timeout(limit, call).await.unwrap_or(Err(Fault::Timeout))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after("7"), Some(Duration::from_secs(7)));
        assert!(retry_after("Tue, 31 Dec 2999 23:59:59 GMT") > Some(Duration::from_hours(24)));
        assert_eq!([retry_after("Fri, 31 Dec 1999 23:59:59 GMT"), retry_after("soon")], [None, None]);
    }
}
