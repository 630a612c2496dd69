//! The operator's endpoints file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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
}

/// As it is written. A key with nothing under it is null.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    sources: Option<BTreeMap<String, SourceSpec>>,
    sinks: Option<BTreeMap<String, SinkSpec>>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SourceSpec {
    pub url: Address,
    #[serde(default = "usual_cluster_label")]
    pub cluster_label: String,
    #[serde(default)]
    pub interval: Interval,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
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
        let of_sources = file.sources.values_mut().flat_map(|it| [&mut it.token_file, &mut it.ca_file]);
        let of_sinks = file
            .sinks
            .values_mut()
            .flat_map(|it| [&mut it.url_file, &mut it.signing_key_file, &mut it.token_file, &mut it.ca_file]);
        // A relative path starts from the file's own folder, where the other keys of its Secret are.
        for named in of_sources.chain(of_sinks).flatten() {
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
        let Written { sources, sinks } = written.unwrap_or_default();
        let file = Self { sources: sources.unwrap_or_default(), sinks: sinks.unwrap_or_default() };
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
