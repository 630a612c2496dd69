//! Kubernetes name syntax, and hashes in the form that names and annotations carry them.

pub const LABEL_LENGTH: usize = 63;
const SUBDOMAIN_LENGTH: usize = 253;

pub const SEGMENT_SYNTAX: &str =
    "at most 63 letters, digits, '-', '_' and '.', beginning and ending with a letter or digit";
pub const QUALIFIED_SYNTAX: &str = "a name such as \"env\" or \"example.com/env\"";
pub const SUBDOMAIN_SYNTAX: &str =
    "lower-case letters, digits, '-' and '.', beginning and ending with a letter or digit";

fn is_word(text: &str, edge: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&b| edge(b))
        && bytes.last().is_some_and(|&b| edge(b))
        && bytes.iter().all(|&b| edge(b) || inner.contains(&b))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), b"-")
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= LABEL_LENGTH && is_dns_word(text)
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= SUBDOMAIN_LENGTH && text.split('.').all(is_dns_word)
}

pub fn is_segment(text: &str) -> bool {
    text.len() <= LABEL_LENGTH && is_word(text, |b| b.is_ascii_alphanumeric(), b"-_.")
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_segment(text)
}

pub fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_segment(name),
        None => is_segment(text),
    }
}

/// The loosest rule that the name of an object of any kind meets.
pub fn is_path_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%'])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256_hex(data: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, data).as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualified_names() {
        for good in ["env", "Env_1.x", "example.com/env", &"a".repeat(63)] {
            assert!(is_qualified_name(good), "{good}");
        }
        for bad in ["", "/env", "env/", "a/b/c", "Example.com/env", "-env", "a b", "é", &"a".repeat(64)] {
            assert!(!is_qualified_name(bad), "{bad}");
        }
    }

    #[test]
    fn subdomains_have_no_empty_part() {
        assert!(is_dns_subdomain("a.b-c.1"));
        for bad in ["", "a..b", ".a", "a.", "a.-b", "A"] {
            assert!(!is_dns_subdomain(bad), "{bad}");
        }
    }
}
