//! Which kinds and namespaces are placed. These mirror four flags of the hub agent, which no API reveals.

use std::str::FromStr;

use crate::api::{is_reserved_namespace, is_skipped_kind};
use crate::text::quoted;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub skipped_apis: ApiList,
    /// If not empty, these kinds are placed and no others.
    pub allowed_apis: ApiList,
    pub skipped_namespaces: Vec<String>,
    /// The hub runs workloads, so its PersistentVolumeClaims are its own.
    pub hub_runs_workloads: bool,
}

impl Filter {
    pub fn places_kind(&self, group: &str, version: &str, kind: &str) -> bool {
        if self.allowed_apis.0.is_empty() {
            !is_skipped_kind(group, kind) && !self.skipped_apis.lists(group, version, Some(kind))
        } else {
            self.allowed_apis.lists(group, version, Some(kind))
        }
    }

    /// Whether any kind of this group and version could be placed.
    pub fn places_from(&self, group: &str, version: &str) -> bool {
        self.places_kind(group, version, "") || self.allowed_apis.lists(group, version, None)
    }

    pub fn forbids_namespace(&self, name: &str) -> bool {
        is_reserved_namespace(name) || self.skipped_namespaces.iter().any(|skipped| skipped == name)
    }
}

/// `group`, `group/version` or `group/version/Kind,Kind`, separated by `;`. The core group is written `v1`.
#[derive(Clone, Debug, Default)]
pub struct ApiList(Vec<ApiPattern>);

#[derive(Clone, Debug)]
struct ApiPattern {
    group: String,
    version: Option<String>,
    kinds: Vec<String>,
}

impl ApiList {
    fn lists(&self, group: &str, version: &str, kind: Option<&str>) -> bool {
        self.0.iter().any(|pattern| {
            pattern.group == group
                && pattern.version.as_ref().is_none_or(|listed| listed == version)
                && (pattern.kinds.is_empty()
                    || kind.is_none_or(|kind| pattern.kinds.iter().any(|listed| listed == kind)))
        })
    }
}

impl FromStr for ApiList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let syntax = "group, group/version or group/version/Kind. Separate entries with ;";
        let parse = |entry| parse_pattern(entry).ok_or_else(|| format!("{} is not {syntax}", quoted(entry)));
        let entries = text.split(';').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_pattern(entry: &str) -> Option<ApiPattern> {
    let mut items = entry.split(',');
    let first: Vec<&str> = items.next()?.split('/').collect();
    let (group, version, kind) = match first[..] {
        ["v1"] => ("", Some("v1"), None),
        ["v1", kind] => ("", Some("v1"), Some(kind)),
        [group] => (group, None, None),
        [group, version] => (group, Some(version), None),
        [group, version, kind] => (group, Some(version), Some(kind)),
        _ => return None,
    };
    let further_kinds = items.filter_map(|item| item.rsplit('/').next()).map(str::trim);
    let kinds: Vec<String> = kind.into_iter().chain(further_kinds).map(Into::into).collect();
    if first.contains(&"") || kinds.contains(&String::new()) || (kind.is_none() && !kinds.is_empty()) {
        return None;
    }
    Some(ApiPattern { group: group.into(), version: version.map(Into::into), kinds })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_list_adds_to_the_defaults_and_an_allow_list_replaces_them() {
        let list: ApiList =
            "example.com; apps/v1/Deployment,StatefulSet;batch/v1;v1/Secret,v1/Pod".parse().unwrap();
        let skipping = Filter { skipped_apis: list.clone(), ..Filter::default() };
        let allowing = Filter { allowed_apis: list, ..Filter::default() };
        for (group, kind) in
            [("example.com", "Any"), ("apps", "StatefulSet"), ("batch", "Job"), ("", "Secret"), ("", "Pod")]
        {
            assert!(
                !skipping.places_kind(group, "v1", kind) && allowing.places_kind(group, "v1", kind),
                "{kind}"
            );
        }
        assert!(
            skipping.places_kind("apps", "v1", "DaemonSet")
                && !allowing.places_kind("apps", "v1", "DaemonSet")
        );
        assert!(!skipping.places_kind("", "v1", "Node"));
        assert!(skipping.places_from("apps", "v1") && allowing.places_from("apps", "v1"));
        assert!(
            !skipping.places_from("example.com", "v2") && !skipping.places_from("metrics.k8s.io", "v1beta1")
        );
    }

    #[test]
    fn a_malformed_entry_is_named() {
        for bad in ["a/b/c/d", "apps//Deployment", "apps,batch", "v1/"] {
            assert!(bad.parse::<ApiList>().unwrap_err().contains(bad), "{bad}");
        }
    }
}
