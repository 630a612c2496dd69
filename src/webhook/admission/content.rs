//! Reads the content that the rules ask for, within limits that keep a review short and small.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Admission, ContentReads, ask};
use crate::api::Key;
use crate::content::{Answer, ContentCache, Need, Unavailable};
use crate::hub::content::Reader;
use crate::rules::hold::MAX_REVIEWED_PARTS;
use crate::rules::{Change, Subject};

/// Placements are written far more often than namespaces are deleted.
const TRUST_NAMESPACE: Duration = Duration::from_secs(10);

impl ContentReads {
    fn with_namespaces<T>(&self, work: impl FnOnce(&mut HashMap<String, Instant>) -> T) -> T {
        work(&mut self.namespaces.lock())
    }
}

fn is_recent(seen: &Instant) -> bool {
    seen.elapsed() < TRUST_NAMESPACE
}

impl Admission {
    /// What the rules are sure to ask of a placement's namespaces, as far as that takes no read. With it the
    /// usual review is judged once, and not again after its needs have been fetched.
    pub(super) fn content_for(&self, subject: &Subject) -> ContentCache {
        let mut content = ContentCache::default();
        let Subject::Placement(Change::Create(new)) = subject else { return content };
        let mut add_if_cached = |need| {
            if let Some(answer) = self.cached_answer(&need) {
                content.put(need, Ok(answer));
            }
        };
        if new.metadata.namespace.is_some() {
            add_if_cached(Need::Placements(None));
        }
        for selector in new.spec.resource_selectors.iter().filter(|it| it.is_namespace()) {
            add_if_cached(Need::Namespace(selector.name.clone()));
            add_if_cached(Need::Placements(Some(selector.name.clone())));
        }
        content
    }

    fn cached_answer(&self, need: &Need) -> Option<Answer> {
        match need {
            Need::Namespace(name)
                if self.content.with_namespaces(|seen| seen.get(name).is_some_and(is_recent)) =>
            {
                Some(Answer::Exists(true))
            }
            Need::Placements(namespace) if self.has_current_cache() => {
                Some(Answer::Placements(self.cache.placements_in(namespace.clone())))
            }
            Need::Model(key) if self.has_current_cache() => Some(Answer::Model(self.cache.model(key))),
            _ => None,
        }
    }

    pub(super) async fn fetch(&self, need: Need, deadline: Instant) -> Result<Answer, Unavailable> {
        if let Some(answer) = self.cached_answer(&need) {
            return Ok(answer);
        }
        match &need {
            Need::Selected(..) if !self.reads_objects() => return Err(Unavailable::Withheld),
            Need::Selected(placement, _) => self.check_size(placement, None)?,
            Need::Snapshot(placement, index) => self.check_size(placement, Some(*index))?,
            _ => {}
        }

        let answer = ask(deadline, Box::pin(self.read(need.clone()))).await?;
        if let (Need::Namespace(name), Answer::Exists(true)) = (need, &answer) {
            self.content.with_namespaces(|seen| {
                seen.retain(|_, seen| is_recent(seen));
                seen.insert(name, Instant::now());
            });
        }
        Ok(answer)
    }

    /// Only the loops' permissions cover them.
    fn reads_objects(&self) -> bool {
        self.settings.mode.loops() != Default::default()
    }

    /// Without an index, the newest snapshot says how large the next will be.
    fn check_size(&self, placement: &Key, index: Option<u64>) -> Result<(), Unavailable> {
        let model = self.cache.model(placement);
        let masters = model.snapshot_masters();
        let master = index.map_or(masters.values().next_back(), |index| masters.get(&index));
        match master.map_or(1, |master| master.part_count()) {
            ..=MAX_REVIEWED_PARTS => Ok(()),
            parts => Err(Unavailable::Because(format!(
                "the placement's snapshot has {parts} parts, and admission reads at most {MAX_REVIEWED_PARTS}, or about 4 MiB. \
                 fleetgate diff reads any"
            ))),
        }
    }

    async fn read(&self, need: Need) -> Result<Answer, Unavailable> {
        let is_large = matches!(need, Need::Selected(..) | Need::Snapshot(..));
        let _turn = if is_large { self.content.turns.acquire().await.ok() } else { None };
        Reader { hub: &self.hub, discovery: &self.discovery, filter: Some(&self.content.filter) }
            .fetch(need)
            .await
    }
}
