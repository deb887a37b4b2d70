//! Looks at the workloads of one namespace that are due, and writes their events.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::{api::core::v1 as core, jiff::Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::told::age_of;
use super::watchlist::{GRACE, Watchlist, Workload};
use crate::admit::Admitter;
use crate::decide::diagnose::notices::{self, Notice};
use crate::decide::diagnose::snapshot::{ObjectState, Surroundings};
use crate::decide::diagnose::{EventKind, answer};
use crate::decide::{Snapshot, State};
use crate::gather::{Gatherer, Origin, Reader, Source, Target, schedulers_in};
use crate::model::{EVENTS, Parent, ParentKind, Scheduler, metadata::group_of, names, text::excerpt};
use crate::sources::kube::events::Draft;
use crate::sources::{ApiError, ApiServer, Backoff, Events, FairThrottle, ObjectRef, Query, Search, Throttle};

/// Evenly spread, since a burst delays the pods that are being created meanwhile.
const REQUESTS_PER_SECOND: u32 = 80;
/// Of workloads that share their lists of pods and events.
const BATCH_LIMIT: usize = 50;
/// With the reason and the fix, an event's message has room for this much of the cause.
const CAUSE_BYTES: usize = 640;
const WRITES_AT_ONCE: usize = 4;

pub struct Reporter<'a> {
    pub admitter: &'a Admitter,
    api: &'a ApiServer,
    events: Events,
    throttle: FairThrottle,
    pub watchlist: Mutex<Watchlist>,
    /// With the time at which they are read again.
    surroundings: tokio::sync::Mutex<Option<(Arc<Surroundings>, Instant)>>,
}

impl<'a> Reporter<'a> {
    pub fn new(admitter: &'a Admitter, api: &'a ApiServer) -> Self {
        let (events, throttle) = (Events::new(api), FairThrottle::new(Throttle::steady(REQUESTS_PER_SECOND)));
        Self { admitter, api, events, throttle, watchlist: Mutex::default(), surroundings: Default::default() }
    }

    /// A workload that an earlier leader called stuck may run by now, and then shows no sign that would bring its `Recovered`.
    pub async fn take_over_the_stuck(&self) {
        // Those that still show one have their look first.
        sleep(GRACE).await;
        let fields = Some(format!("reason={},source=raystamp", EventKind::NotStarting.reason()));
        let (query, mut backoff) = (Query { fields, ..Query::whole(&EVENTS) }, Backoff::default());
        let note = |json: &str| {
            let about = serde_json::from_str::<core::Event>(json)?.involved_object;
            let kind = about.api_version.zip(about.kind).and_then(|(api, kind)| ParentKind::of(group_of(&api), &kind));
            if let (Some(namespace), Some(kind), Some(name)) =
                (about.namespace, kind.filter(|kind| kind.is_rays()), about.name)
            {
                self.watchlist.lock().look_once(Workload { namespace, kind, name });
            }
            Ok(())
        };
        while let Err(error) = self.api.list(&query, note).await {
            warn!(%error, "cannot list the last leader's events");
            backoff.pause().await;
        }
    }

    pub async fn look_at_due(&self, namespace: &str) {
        let workloads = self.watchlist.lock().take_due(namespace, BATCH_LIMIT);
        let may_write = self.admitter.inventory.may_write_in(namespace).await.ok();
        if may_write != Some(true) {
            // The namespace may be selected later.
            return workloads.iter().for_each(|own| self.watchlist.lock().finish(own, may_write.map(|_| true)));
        }
        let source = Source::new(Origin::Cluster(self.api, Some(&self.throttle)), namespace);
        let gatherer = Gatherer { admitter: self.admitter, source, reader: Reader::Leader };
        let targets: Vec<Target> =
            workloads.iter().map(|workload| Target::Object(workload.kind, workload.name.clone())).collect();
        let (places, mut snapshots) = gatherer.snapshots(&targets).await;
        for snapshot in snapshots.iter_mut().filter(|snapshot| schedulers_in(snapshot).is_some()) {
            snapshot.surroundings = self.surroundings(&gatherer).await;
        }
        // A read that failed for the moment must not turn a good answer into a poorer one.
        let has_failed = *gatherer.source.has_failed.lock();
        if let Some(cause) = gatherer.source.unread.lock().first() {
            warn!(namespace, cause, "cannot read all that explains a workload");
        }
        let finish = async |place: usize| {
            let Some(workload) = workloads.get(place) else { return };
            let snapshot =
                places.iter().zip(&snapshots).find_map(|(found, snapshot)| (*found == place).then_some(snapshot));
            let may_change = match snapshot {
                Some(snapshot) if !has_failed => self.report(workload, snapshot).await,
                _ if has_failed => Err(ApiError::Unconfirmed),
                _ => Ok(false),
            };
            self.watchlist.lock().finish(workload, may_change.ok());
        };
        stream::iter(0..workloads.len()).for_each_concurrent(WRITES_AT_ONCE, finish).await;
    }

    /// One reading serves all workloads for a while, and the longer the larger the cluster is.
    async fn surroundings(&self, gatherer: &Gatherer<'_>) -> Arc<Surroundings> {
        let mut latest = self.surroundings.lock().await;
        if let Some((surroundings, _)) = latest.as_ref().filter(|(_, expiry)| *expiry > Instant::now()) {
            return Arc::clone(surroundings);
        }
        // Memory must not hold two readings.
        *latest = None;
        let started = Instant::now();
        let is_installed =
            |scheduler: &Scheduler| self.admitter.inventory.of(*scheduler).groups.was_served() != Some(false);
        let surroundings = Arc::new(gatherer.surroundings(Scheduler::all().filter(is_installed).collect()).await);
        let life = (started.elapsed() * 50).clamp(Duration::from_secs(5), Duration::from_secs(300));
        *latest = (!*gatherer.source.has_failed.lock()).then(|| (Arc::clone(&surroundings), Instant::now() + life));
        surroundings
    }

    /// Returns whether its answer may change with no new sign.
    async fn report(&self, workload: &Workload, snapshot: &Snapshot) -> Result<bool, ApiError> {
        let answer = answer(snapshot);
        let notices = notices::of(&answer, snapshot);
        let stuck = answer
            .pending
            .as_ref()
            .filter(|pending| answer.state != State::Running && !notices::is_on_purpose(pending, snapshot));
        self.watchlist.lock().count_as_stuck(workload, stuck.map(|pending| pending.summary.reason));
        let is_own = |object: &&ObjectState| object.parent_kind == Some(workload.kind) && object.name == workload.name;
        let uid = snapshot.objects().find(is_own).map_or("", |own| &own.uid);
        self.recall(workload, uid, snapshot);
        for notice in notices {
            self.tell(workload, uid, notice, Timestamp::now().to_string()).await?;
        }
        let runs = matches!(answer.state, State::Running | State::Succeeded) && answer.pending.is_none();
        let is_settled = answer.state != State::Running || answer.detail.is_none();
        if runs && is_settled && self.watchlist.lock().told(workload, uid).has(EventKind::NotStarting) {
            let message = "It runs now, and nothing holds it back";
            let draft = Draft { is_warning: false, ..Draft::warning(EventKind::Recovered.reason(), message) };
            self.write(workload, uid, &draft).await?;
            self.watchlist.lock().told(workload, uid).recover();
        }
        Ok(answer.pending.is_some()
            || !is_settled
            || matches!(answer.state, State::Starting | State::Failing | State::Deleting))
    }

    /// An earlier leader may have written events, and so may a write of ours that got no answer.
    fn recall(&self, workload: &Workload, uid: &str, snapshot: &Snapshot) {
        let recovered = snapshot.latest_event(uid, |event| event.is(EventKind::Recovered));
        let mut watchlist = self.watchlist.lock();
        let told = watchlist.told(workload, uid);
        for kind in [EventKind::NotStarting, EventKind::PodDied, EventKind::WorkloadFailed] {
            if let Some(event) = snapshot.latest_event(uid, |event| event.is(kind))
                && let Some(said) = &event.answer
                && !told.has(kind)
                && (kind != EventKind::NotStarting
                    || recovered.is_none_or(|recovered| recovered.last_seen < event.last_seen))
            {
                told.add(kind, &said.summary, said.role, age_of(event.last_seen));
            }
        }
    }

    /// Unless it would say nothing new. Notices with the same `identity` make one event.
    pub async fn tell(&self, workload: &Workload, uid: &str, notice: Notice, identity: String) -> Result<(), ApiError> {
        let Notice { kind, mut answer } = notice;
        answer.summary.cause = excerpt(&answer.summary.cause, CAUSE_BYTES);
        let summary = &answer.summary;
        if self.watchlist.lock().told(workload, uid).covers(kind, summary) {
            return Ok(());
        }
        let message =
            format!("[{}] {}. Fix: {}", summary.reason.code(), summary.cause.trim_end_matches('.'), summary.fix);
        let data = json!({names::ANSWER: json!(answer).to_string()});
        self.write(workload, uid, &Draft { data: Some(&data), identity, ..Draft::warning(kind.reason(), &message) })
            .await?;
        self.watchlist.lock().told(workload, uid).add(kind, summary, answer.role, Duration::ZERO);
        Ok(())
    }

    async fn write(&self, workload: &Workload, uid: &str, draft: &Draft<'_>) -> Result<(), ApiError> {
        let (chain, namespace) = (self.chain_of(workload, uid).await?, &workload.namespace);
        let written = self.throttle.paced(namespace, self.events.write(namespace, &chain, draft)).await;
        written.inspect_err(|error| warn!(namespace, reason = draft.reason, %error, "cannot record an event"))
    }

    /// The workload's own object, and any above it.
    async fn chain_of(
        &self,
        Workload { namespace, kind, name }: &Workload,
        uid: &str,
    ) -> Result<Vec<Arc<Parent>>, ApiError> {
        let (inventory, search) = (&self.admitter.inventory, Search::patient(namespace));
        match inventory.parents(*kind).find(ObjectRef { namespace, name, uid }, search).await? {
            Some(own) => Ok(inventory.chain(own, search).await.0),
            None => Ok(Vec::new()),
        }
    }
}
