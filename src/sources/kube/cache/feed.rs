//! Fills a cache from its watch, and tells the journals what has changed.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::{Cache, fit};
use crate::sources::health::{Gate, METRICS};
use crate::sources::kube::index::{Health, Index};
use crate::sources::kube::kept::{Entry, Kept};
use crate::sources::kube::reader::{key_of, namespace_in};
use crate::sources::kube::watch::{self, Event};
use crate::sources::kube::{Reader, Record, changes::Replacement};

/// Between two checks of whether objects that were left out would now fit.
const REFILL_PAUSE: Duration = Duration::from_secs(60);

impl<T: Record> Cache<T> {
    /// Keeps the cache current until dropped. `loaded` opens at the first whole answer, and stays open.
    pub async fn follow(self, loaded: Gate) {
        tokio::join!(self.list_and_watch(&loaded), self.refill());
    }

    /// Brings back the objects that were left out, once their namespace has room. The watch goes on meanwhile.
    async fn refill(&self) {
        let Reader { api, query, .. } = &self.0.reader;
        loop {
            sleep(REFILL_PAUSE).await;
            let namespaces = self.0.index.read().objects.to_refill();
            for namespace in namespaces {
                let asked = Instant::now();
                let put = |json: &str| {
                    let (key, entry) = self.0.reader.entry(serde_json::from_str(json)?);
                    if self.0.index.read().objects.is_left_out_unchanged(&key, asked) {
                        let changes = self.0.index.write().objects.put(&key, Some(fitted(&key, entry)));
                        self.record(changes.into_iter().map(Some));
                    }
                    Ok(())
                };
                let query = query.clone().within(&namespace);
                if let Err(error) = api.list(&query, put).await {
                    warn!(resource = query.resource.name, namespace, %error, "cannot list the objects that were left out");
                }
            }
        }
    }

    async fn list_and_watch(&self, loaded: &Gate) {
        let Reader { api, query, .. } = &self.0.reader;
        let resource = query.resource.name;
        let status = METRICS.cache(resource, query.labels.as_deref());
        let mut listed = Kept::default();
        let mut said = "";
        watch::follow(api, query, |event| {
            match &event {
                Event::Heard(_) if said != "watching" => {
                    said = "watching";
                    info!(resource, objects = self.0.index.read().objects.iter().len(), "watching");
                }
                Event::Absent if said != "absent" => {
                    said = "absent";
                    info!(resource, "not installed; will keep looking for it");
                }
                Event::Broken(error) => {
                    said = "broken";
                    warn!(resource, %error, "the watch is broken; reading live until it is back");
                    loaded.explain(error);
                }
                _ => {}
            }
            self.apply(event, &mut listed);
            let index = self.0.index.read();
            status.report(index.is_trusted(), index.objects.iter().len());
            if index.health == Health::Absent {
                status.stop_ageing();
            }
            if index.is_trusted() {
                loaded.open();
            }
        })
        .await;
    }

    /// `listed` holds a list in progress.
    pub(super) fn apply(&self, event: Event, listed: &mut Kept<T>) {
        let index = || self.0.index.write();
        let restart = |health: Health, objects: Kept<T>| {
            let was_absent = std::mem::replace(&mut *index(), Index::new(health, objects)).health == Health::Absent;
            if !(was_absent && health == Health::Absent) {
                self.record([None]);
            }
        };
        let replace = |key: &str, entry: Option<Entry<T>>| {
            // Most events change nothing that we keep, such as a cluster's status.
            let kept = self.0.index.read().objects.get(key).cloned();
            if let (Some(record), Some(entry)) = (kept, &entry)
                && !record.is_cut()
                && record == entry.record
            {
                index().apply(key, Some(Entry { record, version: entry.version }));
                return;
            }
            let entry = entry.map(|entry| fitted(key, entry));
            let changes = index().apply(key, entry);
            self.record(changes.into_iter().map(Some));
            self.0.reader.api.activity.note();
        };
        match event {
            Event::Listing => {
                *listed = Kept::default();
                // Dropped now, so that the list doesn't double our memory.
                if index().health != Health::Absent {
                    restart(Health::Untrusted, Kept::default());
                }
            }
            Event::Listed(object) => {
                let (key, entry) = self.0.reader.entry(object);
                listed.put(&key, Some(fitted(&key, entry)));
            }
            Event::Synced => restart(Health::Untrusted, std::mem::take(listed)),
            Event::Heard(silence) => {
                *self.0.was_served.lock() = Some(true);
                let watching = Health::Watching(Instant::now(), silence);
                if std::mem::replace(&mut index().health, watching) == Health::Untrusted {
                    self.record([None]);
                }
            }
            Event::Absent => {
                *self.0.was_served.lock() = Some(false);
                restart(Health::Absent, Kept::default());
            }
            Event::Broken(_) => {
                let objects = std::mem::take(&mut index().objects);
                if let Some((namespace, name)) = objects.iter().next().and_then(|(key, _)| key.split_once('/')) {
                    let Reader { api, query, .. } = &self.0.reader;
                    api.presence.set_witness(query.resource, Some((namespace.to_owned(), name.to_owned())));
                }
                restart(Health::Untrusted, objects);
            }
            Event::Applied(object) => {
                let (key, entry) = self.0.reader.entry(object);
                replace(&key, Some(entry));
            }
            Event::Deleted(object) => {
                let key = key_of(&object);
                // The journals can only tell of a record that they have seen.
                if self.0.index.read().objects.is_left_out(&key) {
                    replace(&key, Some(self.0.reader.entry(object).1));
                }
                replace(&key, None);
            }
        }
    }

    /// `None` says that anything may have changed.
    fn record(&self, changes: impl IntoIterator<Item = Option<Replacement<T>>>) {
        let mut journals = self.0.journals.lock();
        for change in changes {
            journals.retain(|journal| journal.upgrade().inspect(|journal| journal.note(change.clone())).is_some());
        }
        self.0.changed.send_modify(|version| *version += 1);
    }
}

fn fitted<T: Record>(key: &str, entry: Entry<T>) -> Entry<T> {
    Entry { record: fit(namespace_in(key), entry.record), ..entry }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::ParentKind;
    use crate::sources::kube::fake::{self, Answer};
    use crate::sources::kube::{ObjectRef, Query, memory::Pool};

    #[tokio::test(start_paused = true)]
    async fn objects_that_were_left_out_come_back_once_there_is_room() {
        static POOL: Pool = Pool::for_each_holder(100);
        #[derive(PartialEq)]
        struct Tiny;
        impl Record for Tiny {
            fn pool() -> Option<&'static Pool> {
                Some(&POOL)
            }
        }
        let list =
            json!({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"namespace": "n", "name": "c"}}]});
        let api = fake::api(move |line, _| match fake::term_of(line) {
            Some(term) => Answer::ok(json!({"type": "BOOKMARK", "object": {}})).lasting(term),
            None => Answer::ok(list.clone()),
        });
        let cache = Cache::new(&api, Query::metadata(ParentKind::CLUSTER.resource), |_| Tiny);
        let journal = cache.journal();
        let others = POOL.take("n", 100);
        tokio::spawn(cache.clone().follow(Gate::default()));
        let state =
            || (cache.is_left_out(ObjectRef::named("n", "c")), cache.cached(ObjectRef::named("n", "c")).is_some());
        sleep(REFILL_PAUSE * 3 / 2).await;
        assert_eq!(state(), (true, false));
        drop((others, journal.take()));
        sleep(REFILL_PAUSE).await;
        assert_eq!(state(), (false, true));
        assert_eq!(journal.take().map(|changes| changes.len()), Some(1), "the whole cache was listed again");
    }
}
