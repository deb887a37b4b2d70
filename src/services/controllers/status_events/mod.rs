//! Tells a workload's owner why it doesn't start or why a pod of it died, in an event on the top Ray object.
//!
//! The watches bring `signs` of trouble, which put a workload on the `watchlist`. If one is still there after 30 s, the
//! workload is read, and gets its `report`. So a workload that is well costs neither a request nor memory.

mod left_out;
mod report;
mod signs;
mod watchlist;

use std::collections::HashSet;
use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval};

use self::left_out::{Death, WaitingDeaths};
use self::watchlist::{Subject, Watchlist, Workload};
use super::work_queue::{Requeue, WorkQueue};
use crate::admit::Admitter;
use crate::decide::diagnose::Cause;
use crate::decide::diagnose::snapshot::{ObjectState, Surroundings};
use crate::model::{Link, Metadata, Object, PODS, Parent, ParentKind, RayOwner, Role, fingerprint};
use crate::sources::kube::watch::{self, Event};
use crate::sources::{ApiServer, Events, FairThrottle, ObjectRef, Query, RayPod, RayPods, Throttle};

/// Evenly spread, since a burst delays the pods that are being created meanwhile.
const REQUESTS_PER_SECOND: u32 = 80;
const TICK: Duration = Duration::from_secs(2);
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct StatusEvents<'a> {
    admitter: &'a Admitter,
    api: &'a ApiServer,
    events: Events,
    throttle: FairThrottle,
    watchlist: Mutex<Watchlist>,
    waiting_deaths: Mutex<WaitingDeaths>,
    /// With the time at which they are read again.
    surroundings: tokio::sync::Mutex<Option<(Arc<Surroundings>, Instant)>>,
}

impl<'a> StatusEvents<'a> {
    pub fn new(admitter: &'a Admitter, api: &'a ApiServer) -> Self {
        Self {
            admitter,
            api,
            events: Events::new(api),
            throttle: FairThrottle::new(Throttle::steady(REQUESTS_PER_SECOND)),
            watchlist: Mutex::default(),
            waiting_deaths: Mutex::default(),
            surroundings: tokio::sync::Mutex::default(),
        }
    }

    /// Runs until dropped.
    pub async fn run(self, pods: &RayPods) {
        let objects = [ParentKind::CLUSTER, ParentKind::JOB, ParentKind::SERVICE].map(|kind| self.follow_objects(kind));
        tokio::join!(futures::future::join_all(objects), self.follow_pods(pods), self.work());
    }

    async fn work(&self) {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut queue = WorkQueue::new(String::as_str);
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => {}
                namespace = queue.next() => {
                    running.push(async {
                        self.report_waiting_deaths(&namespace).await;
                        self.look_at_due(&namespace).await;
                        namespace
                    });
                    continue;
                }
                Some(namespace) = running.next() => queue.finish(namespace, Requeue::Never),
            }
            self.watchlist.lock().due_namespaces().into_iter().for_each(|namespace| queue.add(namespace));
            self.waiting_deaths.lock().namespaces().for_each(|namespace| queue.add(namespace));
        }
    }

    /// The other watches of these kinds bring no status.
    async fn follow_objects(&self, kind: ParentKind) {
        let mut listed = HashSet::new();
        watch::follow(self.api, &Query::whole(kind.resource), |event| match event {
            Event::Listing => listed.clear(),
            Event::Listed(object) => listed.extend(self.note_object(kind, object)),
            Event::Synced | Event::Absent => {
                self.watchlist.lock().keep_only(kind.as_str(), &std::mem::take(&mut listed))
            }
            Event::Applied(object) => drop(self.note_object(kind, object)),
            Event::Deleted(Object { metadata, .. }) => {
                self.watchlist.lock().set(subject(kind.as_str(), &metadata.namespace, &metadata.name), None);
            }
            Event::Heard(_) | Event::Broken(_) => {}
        })
        .await;
    }

    /// Returns its subject, if it shows a sign.
    fn note_object(&self, kind: ParentKind, object: Object) -> Option<Subject> {
        let namespace = object.metadata.namespace.clone();
        let object = ObjectState::of_parent(kind, object);
        let subject = subject(kind.as_str(), &namespace, &object.name);
        // A cluster that is stuck in deletion outlives its owner.
        let exists = |owner: &&RayOwner| {
            self.known(owner.kind, ObjectRef { namespace: &namespace, name: &owner.name, uid: &owner.uid }).is_some()
        };
        let owner =
            object.owner.as_ref().filter(|owner| kind.is_cluster() && (object.finalizers.is_none() || exists(owner)));
        let (kind, name) = owner.map_or((kind, &object.name), |owner| (owner.kind, &owner.name));
        let sign =
            signs::of(&object).map(|sign| (sign, Workload { namespace: namespace.clone(), kind, name: name.clone() }));
        self.watchlist.lock().set(subject, sign).then_some(subject)
    }

    async fn follow_pods(&self, pods: &RayPods) {
        let mut wake_ups = pods.changes().into_stream(LONGEST_SLEEP);
        let journals = pods.journals();
        while wake_ups.next().await.is_some() {
            let news: Vec<_> = journals.iter().map(|journal| journal.take()).collect();
            let Some(news) = news.into_iter().collect::<Option<Vec<_>>>() else {
                let Some(all) = pods.snapshot() else { continue };
                let troubled =
                    all.iter().filter(|pod| pod.trouble.is_some()).map(|pod| self.note_pod(pod, true)).collect();
                self.watchlist.lock().keep_only(PODS.kind, &troubled);
                continue;
            };
            for [old, new] in news.into_iter().flatten() {
                let Some(pod) = new.as_ref().or(old.as_ref()) else { continue };
                self.note_pod(pod, new.is_some());
                if let Some(cause) = new.as_ref().and_then(|pod| pod.death.as_ref())
                    && old.as_ref().is_none_or(|old| old.death != pod.death)
                    && let Some((workload, uid, role)) = self.workload_of(pod)
                {
                    self.note_death(workload, Death { uid, cause: Cause::clone(cause), is_head: role == Role::Head });
                }
            }
        }
    }

    fn note_pod(&self, pod: &RayPod, exists: bool) -> Subject {
        let subject = subject(PODS.kind, &pod.traits.namespace, &pod.name);
        let sign = pod.trouble.filter(|_| exists).and_then(|trouble| Some((trouble.get(), self.workload_of(pod)?.0)));
        self.watchlist.lock().set(subject, sign);
        subject
    }

    /// With the uid of the workload's own object. `None` for a pod that is not KubeRay's.
    fn workload_of(&self, pod: &RayPod) -> Option<(Workload, String, Role)> {
        let (outline, namespace) = (pod.traits.pod(), &pod.traits.namespace);
        let link = outline.link(&self.admitter.inventory.settings)?;
        // KubeRay gives a submitter's Job the name of its RayJob.
        let parent = match link {
            Link::Job { name, .. } => self.known(ParentKind::JOB, ObjectRef::named(namespace, name)),
            Link::Owner { name, uid, .. } => self.known(ParentKind::CLUSTER, ObjectRef { namespace, name, uid }),
            Link::Label { name, .. } => self.known(ParentKind::CLUSTER, ObjectRef::named(namespace, name)),
            Link::Declared { .. } => None,
        }?;
        let (workload, uid) = Workload::of(namespace, &parent);
        Some((workload, uid, outline.role(link)))
    }

    /// With no read. Of an object that is left out of the cache, it has only what `wanted` says.
    fn known(&self, kind: ParentKind, wanted: ObjectRef<'_>) -> Option<Arc<Parent>> {
        let store = self.admitter.inventory.parents(kind);
        if !store.is_left_out(wanted) {
            return store.cached(wanted);
        }
        let [namespace, name, uid] = [wanted.namespace, wanted.name, wanted.uid].map(str::to_owned);
        Some(Arc::new(Parent::new(kind, Metadata { namespace, name, uid, ..Metadata::default() }, &[])))
    }
}

fn subject(kind: &'static str, namespace: &str, name: &str) -> Subject {
    (kind, fingerprint((namespace, name)))
}
