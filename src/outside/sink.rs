//! One delivery to one sink.

use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use reqwest::{Client, Url};
use ring::hmac;

use super::call::{self, Fault};
use super::file::{Address, Format, SinkSpec};
use super::formats;
use crate::view::notice::Notice;

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct Sink {
    pub spec: SinkSpec,
    pub client: Client,
}

impl Sink {
    /// The least time between two messages. Slack takes one a second, and Teams 60 in 30 s.
    pub fn pace(&self) -> Duration {
        Duration::from_millis(match self.spec.format {
            Format::Slack => 1000,
            Format::Teams => 500,
            Format::CloudEvents => 20,
        })
    }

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
