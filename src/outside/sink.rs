//! One delivery to one sink.

use std::collections::VecDeque;
use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use reqwest::{Client, Url};
use ring::hmac;
use tokio::time::Instant;

use super::call::{self, Fault};
use super::file::{Address, Format, SinkSpec};
use super::formats;
use crate::view::notice::Notice;

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct Sink {
    pub spec: SinkSpec,
    pub client: Client,
}

/// At least `gap` between two messages, and at most `burst` of them in any `period`.
#[derive(Clone, Copy)]
pub struct Pace {
    gap: Duration,
    burst: usize,
    period: Duration,
}

impl Pace {
    pub fn of(spec: &SinkSpec) -> Self {
        let (gap, burst, period) = match spec.format {
            Format::Slack => (1000, 1, 1),
            // What a Workflows connection may post.
            Format::Teams => (500, 25, 300),
            Format::CloudEvents => (20, 50, 1),
        };
        Self { gap: Duration::from_millis(gap), burst, period: Duration::from_secs(period) }
    }

    /// The earliest time for a message after these, which come oldest first. Forgets those that no longer matter.
    pub fn next(self, earlier: &mut VecDeque<Instant>) -> Option<Instant> {
        earlier.drain(..earlier.len().saturating_sub(self.burst));
        let end_of_burst =
            earlier.front().filter(|_| earlier.len() == self.burst).map(|first| *first + self.period);
        earlier.back().map(|last| *last + self.gap).max(end_of_burst)
    }
}

impl Sink {
    pub async fn send(&self, notice: &Notice) -> Result<(), Fault> {
        let (body, content_type) = match self.spec.format {
            Format::Slack => (formats::slack(notice), "application/json"),
            Format::Teams => (formats::teams(notice), "application/json"),
            Format::CloudEvents => {
                (formats::cloud_event(notice), "application/cloudevents+json; charset=utf-8")
            }
        };
        let body = body.to_string();
        let second = Timestamp::now().as_second();
        let mut request = self.client.post(self.url()?).header(CONTENT_TYPE, content_type);
        request = request.header("webhook-id", &notice.id).header("webhook-timestamp", second);
        if let Some(key) = self.signing_key()? {
            request =
                request.header("webhook-signature", formats::signature(&key, &notice.id, second, &body));
        }
        call::within(TIME_LIMIT, call::send(request.body(body), self.spec.token_file.as_deref()))
            .await
            .map(drop)
    }

    /// Whether its files can be read and its server answers at all. This posts nothing.
    pub async fn probe(&self) -> Result<(), Fault> {
        self.signing_key()?;
        let request = self.client.request(Method::OPTIONS, self.url()?);
        match call::within(TIME_LIMIT, call::send(request, self.spec.token_file.as_deref())).await {
            Ok(_) | Err(Fault::Status { .. }) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    fn url(&self) -> Result<Url, Fault> {
        let address = match &self.spec.url_file {
            Some(path) => Address::try_from(call::secret(path, "urlFile")?).ok(),
            None => self.spec.url.clone(),
        };
        address.map(|Address(url)| url).ok_or(Fault::File("urlFile"))
    }

    fn signing_key(&self) -> Result<Option<hmac::Key>, Fault> {
        const FIELD: &str = "signingKeyFile";
        let Some(path) = &self.spec.signing_key_file else { return Ok(None) };
        formats::signing_key(&call::secret(path, FIELD)?).map(Some).ok_or(Fault::File(FIELD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn teams_gets_twenty_five_messages_in_any_five_minutes() {
        let spec = serde_json::from_value(serde_json::json!({"format": "teams"})).unwrap();
        let start = Instant::now();
        let mut earlier = VecDeque::new();
        let mut send = || {
            let time = Pace::of(&spec).next(&mut earlier).unwrap_or(start);
            earlier.push_back(time);
            (time - start).as_secs_f32()
        };
        let times: Vec<_> = (0..52).map(|_| send()).collect();
        assert_eq!([1, 24, 25, 49, 50].map(|at| times[at]), [0.5, 12.0, 300.0, 312.0, 600.0]);
    }
}
