//! The operator's endpoints file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::{HeaderName, HeaderValue};
use jiff::SignedDuration;
use reqwest::Url;
use serde::Deserialize;

use crate::api::names;
use crate::rules::EndpointNames;
use crate::text::one_line;

#[derive(Clone, Default, PartialEq)]
pub struct EndpointsFile {
    pub(super) sources: BTreeMap<String, SourceSpec>,
    pub(super) sinks: BTreeMap<String, SinkSpec>,
    /// What notices call this hub.
    pub(super) hub: Option<String>,
}

/// As it is written. A key with nothing under it is null.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    sources: Option<BTreeMap<String, SourceSpec>>,
    sinks: Option<BTreeMap<String, SinkSpec>>,
    hub: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SourceSpec {
    pub url: Address,
    #[serde(default = "usual_cluster_label")]
    pub cluster_label: String,
    #[serde(default)]
    pub interval: Interval,
    #[serde(default)]
    pub delay: Delay,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub header_files: BTreeMap<String, PathBuf>,
    pub oauth2: Option<OAuth2Spec>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

/// The client credentials grant.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth2Spec {
    pub token_url: Address,
    pub client_id: String,
    pub client_secret_file: Option<PathBuf>,
    /// A token that the issuer trusts in place of a secret, as with workload identity.
    pub federated_token_file: Option<PathBuf>,
    #[serde(default)]
    pub scopes: Vec<String>,
}

impl SourceSpec {
    fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_oauth2 =
            self.oauth2.iter_mut().flat_map(|it| [&mut it.client_secret_file, &mut it.federated_token_file]);
        of_oauth2
            .chain([&mut self.token_file, &mut self.ca_file])
            .flatten()
            .chain(self.header_files.values_mut())
    }

    /// It begins with the field.
    fn fault(&self) -> Option<&'static str> {
        let names = || self.headers.keys().chain(self.header_files.keys());
        let ways_to_log_in = [
            self.token_file.is_some(),
            self.oauth2.is_some(),
            !self.url.0.username().is_empty(),
            names().any(|it| it.eq_ignore_ascii_case("authorization")),
        ];
        if names().any(|name| HeaderName::try_from(name).is_err())
            || self.headers.values().any(|it| HeaderValue::try_from(it).is_err())
        {
            Some("headers: a name or a value has a character that HTTP does not allow")
        } else if self
            .oauth2
            .as_ref()
            .is_some_and(|it| it.client_secret_file.is_some() == it.federated_token_file.is_some())
        {
            Some("oauth2: give either clientSecretFile or federatedTokenFile")
        } else if self.oauth2.is_some() && ways_to_log_in.into_iter().filter(|is_given| *is_given).count() > 1
        {
            Some("oauth2: it takes the place of tokenFile, an Authorization header and a user in the url")
        } else {
            None
        }
    }
}

fn usual_cluster_label() -> String {
    "cluster".into()
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SinkSpec {
    pub format: Format,
    pub url: Option<Address>,
    pub url_file: Option<PathBuf>,
    pub signing_key_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Slack,
    Teams,
    CloudEvents,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub Url);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self).ok_or("give an http or https address")
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Interval(pub SignedDuration);

impl Default for Interval {
    fn default() -> Self {
        Self(SignedDuration::from_secs(30))
    }
}

impl TryFrom<String> for Interval {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // With a longer one, a verdict could expire before the reading that renews it.
        let allowed = SignedDuration::from_secs(1)..=SignedDuration::from_mins(1);
        text.parse()
            .ok()
            .filter(|it| allowed.contains(it))
            .map(Self)
            .ok_or("give a time from 1s to 1m, such as 30s")
    }
}

/// How old a sample must be to count. Remote write lags, and VictoriaMetrics repeats one value over its last 30 s.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Delay(pub SignedDuration);

impl Default for Delay {
    fn default() -> Self {
        Self(SignedDuration::from_mins(1))
    }
}

impl TryFrom<String> for Delay {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // With a longer one, a sound check would be reported as overdue.
        let allowed = SignedDuration::ZERO..=SignedDuration::from_mins(3);
        text.parse()
            .ok()
            .filter(|it| allowed.contains(it))
            .map(Self)
            .ok_or("give a time from 0s to 3m, such as 1m")
    }
}

/// As editors save it, with or without a byte order mark.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

impl EndpointsFile {
    /// The files that it names are not opened, so a copy can be checked anywhere.
    pub fn read(path: &Path) -> Result<Self, String> {
        let parsed = read_text(path).map_err(|error| error.to_string()).and_then(|text| Self::parse(&text));
        let mut file = parsed
            .map_err(|fault| format!("the endpoints file {} cannot be used: {fault}", path.display()))?;
        let of_sources = file.sources.values_mut().flat_map(SourceSpec::files);
        let of_sinks = file
            .sinks
            .values_mut()
            .flat_map(|it| [&mut it.url_file, &mut it.signing_key_file, &mut it.token_file, &mut it.ca_file]);
        // A relative path starts from the file's own folder, where the other keys of its Secret are.
        for named in of_sources.chain(of_sinks.flatten()) {
            *named = path.with_file_name(&*named);
        }
        Ok(file)
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The parser's own message quotes the line.
        let value: serde_json::Value = serde_saphyr::from_str(text).map_err(|error| {
            let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            format!("it is not one valid YAML document with distinct keys{line}")
        })?;
        let written: Option<Written> =
            serde_path_to_error::deserialize(value).map_err(|error| without_values(&error.to_string()))?;
        let Written { sources, sinks, hub } = written.unwrap_or_default();
        let file = Self { sources: sources.unwrap_or_default(), sinks: sinks.unwrap_or_default(), hub };
        if file.hub.as_ref().is_some_and(|name| !names::is_dns_subdomain(name)) {
            return Err("hub: give a name of a-z, 0-9, - and .".into());
        }
        if let Some((name, fault)) =
            file.sources.iter().find_map(|(name, source)| Some((name, source.fault()?)))
        {
            return Err(without_values(&format!("sources.{name}.{fault}")));
        }
        if !file.sources.keys().chain(file.sinks.keys()).all(|name| names::is_dns_label(name)) {
            return Err("the name of a source or sink is up to 63 of a-z, 0-9 and -".into());
        }
        for (name, sink) in &file.sinks {
            if sink.url.is_some() == sink.url_file.is_some() {
                return Err(format!("sinks.{name}: give either url or urlFile"));
            }
            if sink.signing_key_file.is_some() && sink.format != Format::CloudEvents {
                return Err(format!("sinks.{name}.signingKeyFile: only cloudevents are signed"));
            }
        }
        Ok(file)
    }

    pub fn names(&self) -> EndpointNames {
        EndpointNames {
            sources: self.sources.keys().cloned().collect(),
            sinks: self.sinks.keys().cloned().collect(),
        }
    }
}

/// serde quotes a value of the wrong type, and an unknown key. Either may be an address in the wrong place.
fn without_values(message: &str) -> String {
    let words = message.split(' ').map(|word| if word.contains(['/', '"']) { "..." } else { word });
    one_line(&words.into_iter().collect::<Vec<_>>().join(" "), 300)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_named_and_no_address_with_it() {
        let hook = "https://hooks.example.com/T0/secret";
        for (text, fault) in [
            ("sinks: {a: {format: slack, url: HOOK}", "it is not one valid YAML document"),
            ("sinks: {a: HOOK}", "sinks.a: invalid type: string ... expected struct"),
            ("sinks: {a: {format: slack, HOOK}}", "... unknown field ... expected one of `format`, `url`"),
            ("sinks: {a: {format: HOOK}}", "sinks.a.format: unknown variant ... expected one of `slack`"),
            ("sinks: {HOOK: {format: slack, urlFile: f}}", "the name of a source or sink"),
            ("sinks: {a: {format: slack, url: xHOOK}}", "sinks.a.url: give an http or https address"),
            ("sinks: {a: {format: slack}}", "sinks.a: give either url or urlFile"),
            ("sinks: {a: {format: teams, url: HOOK, signingKeyFile: k}}", "sinks.a.signingKeyFile: only"),
            ("sources: {a: {url: HOOK, token: secret}}", "sources.a.token: unknown field `token`"),
            ("sources: {a: {url: HOOK, interval: 1h}}", "sources.a.interval: give a time from 1s to 1m"),
            ("sources: {a: {}}", "sources.a: missing field `url`"),
        ] {
            let found = EndpointsFile::parse(&text.replace("HOOK", hook)).err().unwrap();
            assert!(found.starts_with(fault) && !found.contains("secret"), "{text}: {found}");
        }
    }

    #[test]
    fn a_file_may_have_nothing_yet() {
        for text in ["", "# later\n", "sources:\nsinks:\n"] {
            assert!(EndpointsFile::parse(text) == Ok(EndpointsFile::default()), "{text}");
        }
    }
}
