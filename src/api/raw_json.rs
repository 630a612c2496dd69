//! Makes the API server's JSON safe for serde_json.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

/// An object that begins with the key that serde_json reserves for itself, as the API server would encode it.
const RESERVED: &str = r#"{"$serde_json::private::RawValue""#;
const RENAMED: &str = r#"{"$serde_json::private::RawValue ""#;

/// Adds a space to that key. Anyone can store it in a selector, and serde_json would then refuse the whole
/// text or replace the object. No valid label or property has that name, so no verdict changes.
pub fn parsable(json: &[u8]) -> Cow<'_, [u8]> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(RESERVED));
    match FINDER.find(json).and_then(|_| str::from_utf8(json).ok()) {
        Some(text) => text.replace(RESERVED, RENAMED).into_bytes().into(),
        None => json.into(),
    }
}

/// Whether `parsable` has changed what this was made from, so that it must not be copied anywhere.
pub fn was_altered(json: &str) -> bool {
    json.contains(&RENAMED[1..])
}
