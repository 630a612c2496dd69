//! Who has written an object, and when. The API server keeps, for each field manager, when it last did.

use jiff::Timestamp;

use super::keys::{ARCHIVE_MANAGER, FIELD_MANAGER};
use super::{Meta, Run};

impl Meta {
    pub fn last_write(&self) -> Option<Timestamp> {
        let writers = self.managed_fields.iter().filter(|writer| writer.manager != ARCHIVE_MANAGER);
        writers.filter_map(|writer| writer.time).chain(self.creation_timestamp).max()
    }
}

impl Run {
    fn status_writes(&self) -> impl Iterator<Item = (&str, Timestamp)> {
        let writers = self.metadata.managed_fields.iter().filter(|writer| writer.subresource == "status");
        writers.filter_map(|writer| Some((writer.manager.as_str(), writer.time?)))
    }

    /// People with kubectl are no rivals.
    pub fn last_rival_write(&self) -> Option<(&str, Timestamp)> {
        self.status_writes()
            .filter(|(manager, _)| *manager != FIELD_MANAGER && !manager.starts_with("kubectl"))
            .max_by_key(|(_, time)| *time)
    }

    pub fn last_own_write(&self) -> Option<Timestamp> {
        self.status_writes().filter(|(manager, _)| *manager == FIELD_MANAGER).map(|(_, time)| time).max()
    }
}
