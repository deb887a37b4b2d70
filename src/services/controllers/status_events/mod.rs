//! Tells a workload's owner why it doesn't start or why a pod of it died, in an event on the top Ray object.
//!
//! The watches bring signs of trouble, which put a workload on the `watchlist`. If one is still there after 30 s, the
//! workload is read, and gets its `report`. So a workload that is well costs neither a request nor memory. Only
//! `deaths` are told at once, since KubeRay is about to delete the pod.

mod deaths;
mod report;
mod told;
mod watchlist;

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use futures::future::{OptionFuture, join_all};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::sleep;

use self::report::Reporter;
use self::watchlist::{Subject, Watchlist, Workload};
use super::work_queue::{Keys, Requeue, WorkQueue};
use crate::admit::Admitter;
use crate::decide::diagnose::{now::Now, signs, snapshot::ObjectState};
use crate::model::{Link, Object, PODS, Parent, ParentKind, fingerprint};
use crate::sources::inventory::ray_pods::is_recent;
use crate::sources::watch::{self, Event, Listing};
use crate::sources::{ApiError, ApiServer, Change, ObjectRef, Query, RayPod, RayPods, Search};

const TICK: Duration = Duration::from_secs(2);
/// The last leader may not have told of a death that came this long before it stopped.
const HANDOVER_OVERLAP: SignedDuration = SignedDuration::from_mins(5);

/// A change to a pod's trouble. It waits for its namespace's turn, since finding the pod's workload may take a read.
struct PodNews {
    pod: Arc<RayPod>,
    has_died: bool,
}

/// By namespace.
type Inbox = Arc<Mutex<HashMap<String, Vec<PodNews>>>>;

/// Runs until dropped. `handover` is when the last leader was last known to lead.
pub async fn run(admitter: &Admitter, api: &ApiServer, pods: &RayPods, handover: Option<Timestamp>) {
    let (reporter, inbox) = (&Reporter::new(admitter, api), &Inbox::default());
    let (mut queue, keys) = WorkQueue::new(String::as_str);
    let (news, waking) = (Arc::clone(inbox), keys.clone());
    let untold_since = handover.unwrap_or_else(Timestamp::now) - HANDOVER_OVERLAP;
    let _subscriptions = pods.on_change(move |change| note_pod(change, untold_since, &news, &waking));
    let note_missed = |pod: RayPod| {
        if pod.died().is_some_and(|time| time >= untold_since && is_recent(time)) {
            note_pod(&Change::Put { old: None, new: &Arc::new(pod), is_listed: false }, untold_since, inbox, &keys);
        }
    };
    let missed = deaths::replay(api, &admitter.inventory.settings, pods, note_missed);
    let kinds = [ParentKind::CLUSTER, ParentKind::JOB, ParentKind::SERVICE];
    let objects = join_all(kinds.map(|kind| follow_objects(api, kind, &reporter.watchlist)));
    let ticks = async {
        loop {
            sleep(TICK).await;
            reporter.watchlist.lock().due_namespaces().into_iter().for_each(|namespace| keys.add(namespace));
        }
    };
    let work = async |namespace: String| {
        if namespace.is_empty() {
            forget_lost_pods(pods, &reporter.watchlist);
            return Requeue::Never;
        }
        let requeue = take_news(reporter, pods, &namespace, inbox).await;
        reporter.look_at_due(&namespace).await;
        requeue
    };
    let recovered = OptionFuture::from(handover.map(|_| reporter.take_over_the_stuck()));
    tokio::join!(biased; missed, recovered, objects, ticks, queue.run(work));
}

/// The stores of these kinds are never listed, and keep no status.
async fn follow_objects(api: &ApiServer, kind: ParentKind, watchlist: &Mutex<Watchlist>) {
    let query = Query::whole(kind.resource);
    // Until the list is whole, those that have shown a sign.
    let mut seen = Some(HashSet::new());
    let note = |event: Event| match event {
        Event::Listed(object) | Event::Put(object) => {
            let subject = subject(kind.as_str(), ObjectRef::of(&object));
            if watchlist.lock().set(subject, sign_of(kind, object)) {
                seen.iter_mut().for_each(|seen| _ = seen.insert(subject));
            }
        }
        Event::Deleted(object) => _ = watchlist.lock().set(subject(kind.as_str(), ObjectRef::of(&object)), None),
        Event::Whole => watchlist.lock().keep_only(kind.as_str(), &seen.take().unwrap_or_default()),
        Event::Absent | Event::Broken(_) => seen = Some(HashSet::new()),
        Event::Heard => {}
    };
    watch::follow(api, &query, Listing::OnceOnLeader(None), note).await;
}

fn sign_of(kind: ParentKind, object: Object) -> Option<(u64, Workload)> {
    let namespace = object.metadata.namespace.clone();
    let object = ObjectState::of_parent(kind, object);
    let (kind, name) = match &object.owner {
        // A cluster that is stuck in deletion outlives its owner.
        Some(owner) if kind.is_cluster() && object.finalizers.is_none() => (owner.kind, &owner.name),
        _ => (kind, &object.name),
    };
    Some((signs::of(&object, Now::exactly(Timestamp::now()))?, Workload { namespace, kind, name: name.clone() }))
}

fn note_pod(change: &Change<'_, RayPod>, untold_since: Timestamp, inbox: &Inbox, keys: &Keys<String>) {
    let news = match *change {
        Change::Put { old, new, .. } => {
            let has_died = new.death.as_deref().is_some_and(|death| {
                let earlier = old.and_then(|old| old.death.as_deref());
                let is_known = earlier.is_some_and(|earlier| death.is_same_as(earlier));
                !is_known && death.time.is_none_or(|time| time >= untold_since)
            });
            if !has_died && old.and_then(|old| old.trouble) == new.trouble {
                return;
            }
            PodNews { pod: Arc::clone(new), has_died }
        }
        Change::Deleted(pod) => PodNews { pod: Arc::clone(pod), has_died: false },
        Change::Reset => return keys.add(String::new()),
    };
    let namespace = news.pod.traits.namespace.clone();
    inbox.lock().entry(namespace.clone()).or_default().push(news);
    keys.add(namespace);
}

/// Those that went, or got well, while a watch was broken.
fn forget_lost_pods(pods: &RayPods, watchlist: &Mutex<Watchlist>) {
    let Some(all) = pods.snapshot("") else { return };
    let troubled = all.iter().filter(|pod| pod.trouble.is_some()).map(|pod| subject_of(pod));
    watchlist.lock().keep_only(PODS.kind, &troubled.collect());
}

async fn take_news(reporter: &Reporter<'_>, pods: &RayPods, namespace: &str, inbox: &Inbox) -> Requeue {
    let all = inbox.lock().remove(namespace).unwrap_or_default();
    for (place, news) in all.iter().enumerate() {
        if take(reporter, pods, news).await.is_err() {
            inbox.lock().entry(namespace.to_owned()).or_default().splice(..0, all.into_iter().skip(place));
            return Requeue::WithBackoff;
        }
    }
    Requeue::Never
}

async fn take(reporter: &Reporter<'_>, pods: &RayPods, PodNews { pod, has_died }: &PodNews) -> Result<(), ApiError> {
    let (inventory, outline, namespace) = (&reporter.admitter.inventory, pod.traits.pod(), &*pod.traits.namespace);
    let Some(link) = outline.link(&inventory.settings) else { return Ok(()) };
    let (kind, wanted) = match link {
        // KubeRay gives a submitter's Job the name of its RayJob.
        Link::Job { name, .. } => (ParentKind::JOB, ObjectRef::named(namespace, name)),
        Link::Owner { name, uid, .. } => (ParentKind::CLUSTER, ObjectRef { namespace, name, uid }),
        Link::Label { name, .. } => (ParentKind::CLUSTER, ObjectRef::named(namespace, name)),
        Link::Declared { .. } => return Ok(()),
    };
    // The news may have waited, so only the store knows the pod's trouble now.
    let trouble = pods.0.iter().find_map(|store| store.held(ObjectRef::named(namespace, &pod.name))?.trouble);
    let mut workload = None;
    if trouble.is_some() || *has_died {
        let parent = inventory.parents(kind).find(wanted, Search::patient(namespace)).await?;
        // A name may have passed to a new object since the pod died.
        let is_its_own = |parent: &Arc<Parent>| trouble.is_some() || parent.created <= pod.died();
        workload = parent.filter(is_its_own).map(|parent| Workload::of(namespace, &parent));
    }
    if *has_died
        && let Some((workload, uid)) = &workload
        && inventory.may_write_in(namespace).await?
    {
        deaths::report(reporter, pods, pod, workload, uid).await?;
    }
    let sign = trouble.zip(workload).map(|(trouble, (workload, _))| (trouble.get(), workload));
    reporter.watchlist.lock().set(subject_of(pod), sign);
    Ok(())
}

fn subject_of(pod: &RayPod) -> Subject {
    subject(PODS.kind, ObjectRef::named(&pod.traits.namespace, &pod.name))
}

fn subject(kind: &'static str, object: ObjectRef<'_>) -> Subject {
    (kind, fingerprint((object.namespace, object.name)))
}
