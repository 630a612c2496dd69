//! The variables in a patch's value. KubeFleet replaces them in the value's JSON, as text.

use crate::api::{Labels, names};

pub const NAME: &str = "${MEMBER-CLUSTER-NAME}";
/// The label's key and a closing brace follow.
pub const LABEL: &str = "${MEMBER-CLUSTER-LABEL-KEY-";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unfilled {
    /// No closing brace follows, or what stands before it is no label key.
    Malformed,
    NoLabel(String),
}

/// The key of each label variable. `None` is a malformed one.
pub fn label_keys(json: &str) -> impl Iterator<Item = Option<&str>> {
    json.split(LABEL).skip(1).map(|rest| Some(split_key(rest)?.0))
}

fn split_key(after_prefix: &str) -> Option<(&str, &str)> {
    after_prefix.split_once('}').filter(|(key, _)| names::is_qualified_name(key))
}

pub fn fill(json: &str, name: &str, labels: &Labels) -> Result<String, Unfilled> {
    let named = json.replace(NAME, name);
    let mut pieces = named.split(LABEL);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (key, rest) = split_key(piece).ok_or(Unfilled::Malformed)?;
        filled += labels.get(key).ok_or_else(|| Unfilled::NoLabel(key.into()))?;
        filled += rest;
    }
    Ok(filled)
}

/// Whether something that resembles a variable would reach members as it is written.
pub fn has_misspelt(json: &str) -> bool {
    let rest = json.replace(NAME, "").replace(LABEL, "");
    rest.split('$').skip(1).any(|after| {
        let receiver: String = after.chars().take(24).filter(char::is_ascii_alphabetic).take(13).collect();
        after.starts_with(['{', '(', 'M'])
            && strsim::osa_distance(&receiver.to_lowercase(), "membercluster") <= 2
    })
}
