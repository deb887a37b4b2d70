//! The workloads that show a sign of trouble, when each is next looked at, and what its owner has been told.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::told::Told;
use crate::decide::{ReasonCode, diagnose::EventKind};
use crate::model::{PODS, Parent, ParentKind, fingerprint};
use crate::sources::kube::shares::report_limited;
use crate::sources::{METRICS, health::metrics::Counted};

/// A workload that starts within this time costs nothing. It is also the least time between two looks.
pub const GRACE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// Some evidence is only in events, which are not watched.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Of the Ray objects of one namespace that show a sign. A tenant can make any number that never start.
const NAMESPACE_LIMIT: usize = 15_000;

/// A RayJob, a RayService, or a RayCluster that neither owns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workload {
    pub namespace: String,
    pub kind: ParentKind,
    pub name: String,
}

impl Workload {
    /// That of a pod's parent, with the uid of the workload's own object.
    pub fn of(namespace: &str, parent: &Parent) -> (Self, String) {
        let (kind, name, uid) = match &parent.owner {
            Some(owner) if parent.kind.is_cluster() && owner.kind.is_rays() => (owner.kind, &owner.name, &owner.uid),
            _ => (parent.kind, &parent.name, &parent.uid),
        };
        (Self { namespace: namespace.to_owned(), kind, name: name.clone() }, uid.clone())
    }
}

/// What shows a sign: the kind of object, and the fingerprint of its namespace and name.
pub type Subject = (&'static str, u64);

#[derive(Default)]
pub struct Watchlist {
    signs: HashMap<Subject, Sign>,
    entries: HashMap<Arc<Workload>, Entry>,
    /// Of the signs of Ray objects, by namespace.
    counts: HashMap<String, usize>,
}

struct Sign {
    value: u64,
    workload: Arc<Workload>,
}

#[derive(Default)]
struct Entry {
    signs: usize,
    /// `None` while it is being looked at, or until a sign changes.
    due: Option<Instant>,
    pause: Duration,
    stuck: Option<Counted>,
    uid: u64,
    told: Told,
}

impl Watchlist {
    /// `None` says that the subject is well, or gone. Returns whether it is now on the list.
    pub fn set(&mut self, subject: Subject, sign: Option<(u64, Workload)>) -> bool {
        let old = self.signs.remove(&subject).map(|old| (old.value, old.workload));
        if let Some((_, workload)) = &old
            && subject.0 != PODS.kind
        {
            self.counts.entry(workload.namespace.clone()).and_modify(|count| *count -= 1);
        }
        if let Some((value, workload)) = sign
            && (subject.0 == PODS.kind || self.count_in(&workload.namespace))
        {
            let workload = self
                .entries
                .get_key_value(&workload)
                .map_or_else(|| Arc::new(workload.clone()), |(known, _)| Arc::clone(known));
            let entry = self.entries.entry(Arc::clone(&workload)).or_default();
            entry.signs += 1;
            if old.as_ref().is_none_or(|(earlier, _)| *earlier != value) {
                entry.look_soon();
            }
            self.signs.insert(subject, Sign { value, workload });
        }
        if let Some((_, workload)) = old
            && let Some(entry) = self.entries.get_mut(&workload)
        {
            entry.signs -= 1;
            if entry.signs == 0 {
                entry.stuck = None;
                // One more look finds out whether it runs now.
                entry.due = entry.told.has(EventKind::NotStarting).then(Instant::now);
            } else if !self.signs.contains_key(&subject) {
                entry.look_soon();
            }
        }
        self.signs.contains_key(&subject)
    }

    /// Unless its owner is known to have been told that it is stuck. It needs no sign.
    pub fn look_once(&mut self, workload: Workload) {
        let entry = self.entries.entry(Arc::new(workload)).or_default();
        if !entry.told.has(EventKind::NotStarting) {
            entry.due = Some(Instant::now());
        }
    }

    /// Returns whether the namespace had room for one more.
    fn count_in(&mut self, namespace: &str) -> bool {
        let count = self.counts.entry(namespace.to_owned()).or_default();
        if *count >= NAMESPACE_LIMIT {
            report_limited(namespace, "objects");
            return false;
        }
        *count += 1;
        true
    }

    /// After a new list of one kind, which had signs only for these.
    pub fn keep_only(&mut self, kind: &'static str, listed: &HashSet<Subject>) {
        let gone: Vec<Subject> =
            self.signs.keys().filter(|subject| subject.0 == kind && !listed.contains(subject)).copied().collect();
        for subject in gone {
            self.set(subject, None);
        }
    }

    pub fn due_namespaces(&mut self) -> HashSet<String> {
        self.counts.retain(|_, count| *count > 0);
        self.entries.retain(|_, entry| entry.signs > 0 || entry.due.is_some() || entry.told.is_current());
        let now = Instant::now();
        let due: HashSet<&String> = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.is_due(now))
            .map(|(workload, _)| &workload.namespace)
            .collect();
        due.into_iter().cloned().collect()
    }

    /// Those that have waited longest. Each must be given back to `finish`.
    pub fn take_due(&mut self, namespace: &str, limit: usize) -> Vec<Arc<Workload>> {
        let now = Instant::now();
        let mut due: Vec<_> = self
            .entries
            .iter_mut()
            .filter(|(workload, entry)| entry.is_due(now) && workload.namespace == namespace)
            .collect();
        // One that has had no event goes before one that is only looked at again.
        due.sort_by_key(|(_, entry)| (entry.stuck.is_some(), entry.due));
        let take = |(workload, entry): (&Arc<Workload>, &mut Entry)| {
            entry.due = None;
            Arc::clone(workload)
        };
        due.into_iter().take(limit).map(take).collect()
    }

    /// With `may_change`, it is looked at again even if no sign changes. `None` is a look that failed, and is soon repeated.
    pub fn finish(&mut self, workload: &Workload, may_change: Option<bool>) {
        // One with no sign may have been dropped during the look.
        let entry = self.entries.entry(Arc::new(workload.clone())).or_default();
        if entry.due.is_some() {
            return;
        }
        match may_change {
            None => entry.due = Some(Instant::now() + RETRY_AFTER),
            Some(true) if entry.signs > 0 => {
                entry.pause = (entry.pause * 2).clamp(GRACE, LONGEST_PAUSE);
                entry.due = Some(Instant::now() + entry.pause);
            }
            // The statuses that gave the signs may be ahead of the pods.
            Some(true) if entry.told.has(EventKind::NotStarting) && entry.told.is_current() => entry.look_soon(),
            Some(_) => {}
        }
    }

    pub fn count_as_stuck(&mut self, workload: &Workload, reason: Option<ReasonCode>) {
        if let Some(entry) = self.entries.get_mut(workload).filter(|entry| entry.signs > 0) {
            entry.stuck = reason.map(|reason| Counted::in_gauge(METRICS.stuck(reason.code())));
        }
    }

    /// What was told to an earlier object of the same name is forgotten.
    pub fn told(&mut self, workload: &Workload, uid: &str) -> &mut Told {
        let entry = self.entries.entry(Arc::new(workload.clone())).or_default();
        if std::mem::replace(&mut entry.uid, fingerprint(uid)) != entry.uid {
            entry.told = Told::default();
        }
        &mut entry.told
    }
}

impl Entry {
    fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    fn look_soon(&mut self) {
        let soon = Instant::now() + GRACE;
        self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
        self.pause = Duration::ZERO;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::Summary;

    #[test]
    fn a_namespace_with_very_many_stuck_workloads_leaves_room_for_another() {
        let mut watchlist = Watchlist::default();
        let mut is_listed = |namespace: &str, number: u64| {
            let workload = Workload { namespace: namespace.into(), kind: ParentKind::JOB, name: number.to_string() };
            watchlist.set(("RayJob", number), Some((1, workload)))
        };
        assert!((15_000..20_000).contains(&(0..30_000).filter(|number| is_listed("crowded", *number)).count()));
        assert!(is_listed("crowded", 0) && is_listed("other", 30_000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_look_that_fails_is_repeated_although_there_is_no_sign() {
        let mut watchlist = Watchlist::default();
        watchlist.look_once(Workload { namespace: "n".into(), kind: ParentKind::JOB, name: "j".into() });
        let taken = watchlist.take_due("n", 1);
        assert!(watchlist.due_namespaces().is_empty());
        watchlist.finish(&taken[0], None);
        tokio::time::advance(RETRY_AFTER).await;
        assert_eq!(watchlist.take_due("n", 1), taken);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unchanged_answer_is_written_twice_an_hour_and_never_expires() {
        let workload = Workload { namespace: "n".into(), kind: ParentKind::JOB, name: "j".into() };
        let summary = Summary { reason: ReasonCode::Image, cause: "c".into(), fix: "f".into() };
        let mut watchlist = Watchlist::default();
        watchlist.set(("RayJob", 1), Some((1, workload.clone())));
        let mut written = Vec::new();
        for second in 1..=4 * 3600 {
            tokio::time::advance(Duration::from_secs(1)).await;
            for due in watchlist.take_due("n", 1) {
                let told = watchlist.told(&due, "uid");
                if !told.covers(EventKind::NotStarting, &summary) {
                    told.add(EventKind::NotStarting, &summary, None, Duration::ZERO);
                    written.push(second);
                }
                watchlist.finish(&due, Some(true));
            }
        }
        assert_eq!((written[0], written.len() > 4), (30, true));
        assert!(written.windows(2).all(|pair| (1801..3600).contains(&(pair[1] - pair[0]))), "{written:?}");
    }
}
