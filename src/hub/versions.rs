//! Tells a write to an object's status from any other, by its metadata alone.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use serde_json::value::RawValue;

use super::client::MetadataOnly;
use crate::api::{Key, Meta};

/// Of the objects that have been seen to change. Only hashes are kept, since a hub may have very many.
#[derive(Default)]
pub struct Versions {
    hasher: RandomState,
    seen: HashMap<u64, Version>,
}

struct Version {
    outside_status: u64,
    status_writers: u64,
}

impl Versions {
    /// Whether more than the status may have changed.
    pub fn is_news(&mut self, object: &RawValue) -> bool {
        let Ok(MetadataOnly::<Meta> { metadata: meta, .. }) = serde_json::from_str(object.get()) else {
            return true;
        };
        let (status, others): (Vec<_>, Vec<_>) =
            meta.managed_fields.iter().partition(|writer| writer.subresource == "status");
        let own = (
            &meta.uid,
            meta.generation,
            meta.deletion_timestamp,
            &*meta.labels,
            &*meta.annotations,
            &*meta.finalizers,
        );
        let version = Version {
            outside_status: self.hasher.hash_one((own, others)),
            status_writers: self.hasher.hash_one(status),
        };
        let key = self.hasher.hash_one(meta.key());
        // Without a generation, only a new entry for the status shows where the write went.
        let is_status = self.seen.get(&key).is_some_and(|before| {
            before.outside_status == version.outside_status
                && (meta.generation > 0 || before.status_writers != version.status_writers)
        });
        self.seen.insert(key, version);
        !is_status
    }

    pub fn forget(&mut self, key: &Key) {
        self.seen.remove(&self.hasher.hash_one(key));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_write_that_is_shown_to_have_gone_to_the_status_is_no_news() {
        let mut versions = Versions::default();
        let mut is_news = |name: &str, generation: i64, edited: u8, reported: u8| {
            let writers = json!([
                {"manager": "kubectl", "time": format!("2026-01-01T00:00:0{edited}Z")},
                {"manager": "operator", "subresource": "status", "time": format!("2026-01-01T00:00:0{reported}Z")},
            ]);
            let object =
                json!({"metadata": {"name": name, "generation": generation, "managedFields": writers}});
            versions.is_news(&serde_json::value::to_raw_value(&object).unwrap())
        };
        assert_eq!(
            [
                is_news("app", 1, 0, 0),
                is_news("app", 1, 0, 0),
                is_news("app", 1, 0, 1),
                is_news("app", 2, 0, 1)
            ],
            [true, false, false, true]
        );
        // The last is a second edit within one second.
        assert_eq!(
            [
                is_news("svc", 0, 0, 0),
                is_news("svc", 0, 0, 1),
                is_news("svc", 0, 1, 1),
                is_news("svc", 0, 1, 1)
            ],
            [true, false, true, true]
        );
    }
}
