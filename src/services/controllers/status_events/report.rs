//! Looks at the workloads of one namespace that are due, and writes their events.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::watchlist::{EventKind, Told, Watchlist, Workload};
use crate::admit::Admitter;
use crate::decide::diagnose::snapshot::{ObjectState, Surroundings};
use crate::decide::diagnose::{Audience, Cause, answer};
use crate::decide::{Answer, ReasonCode, Snapshot, State, Summary};
use crate::gather::{Gatherer, Origin, Source, Target, schedulers_in};
use crate::model::{Parent, Scheduler, names, text::excerpt};
use crate::sources::{ApiError, ApiServer, Events, FairThrottle, ObjectRef, Search, Throttle};

/// Evenly spread, since a burst delays the pods that are being created meanwhile.
const REQUESTS_PER_SECOND: u32 = 80;
/// Of workloads that share their lists of pods and events.
const BATCH_LIMIT: usize = 50;
/// With the reason and the fix, an event's message has room for this much of the cause.
const CAUSE_BYTES: usize = 640;
/// The workers' deaths that follow another death so soon are its consequence.
const AFTERMATH: Duration = Duration::from_secs(120);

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

    pub async fn look_at_due(&self, namespace: &str) {
        let workloads = self.watchlist.lock().take_due(namespace, BATCH_LIMIT);
        let source = Source::new(Origin::Cluster(self.api, Some(&self.throttle)), namespace);
        let gatherer = Gatherer { admitter: self.admitter, source, is_leader: true };
        let targets: Vec<Target> =
            workloads.iter().map(|workload| Target::Object(workload.kind, workload.name.clone())).collect();
        let (places, mut snapshots) = gatherer.snapshots(&targets).await;
        for snapshot in snapshots.iter_mut().filter(|snapshot| schedulers_in(snapshot).is_some()) {
            snapshot.surroundings = self.surroundings(&gatherer).await;
        }
        // A read that failed for the moment must not turn a good answer into a poorer one.
        let has_failed = *gatherer.source.has_failed.lock();
        if let Some(cause) = gatherer.source.unread.lock().first() {
            tracing::warn!(namespace, cause, "cannot read all that explains a workload");
        }
        for (place, workload) in workloads.iter().enumerate() {
            let snapshot =
                places.iter().zip(&snapshots).find_map(|(found, snapshot)| (*found == place).then_some(snapshot));
            let may_change = match snapshot {
                Some(snapshot) if !has_failed => self.report(workload, snapshot).await,
                _ => has_failed,
            };
            self.watchlist.lock().finish(workload, may_change);
        }
    }

    /// One reading serves all workloads for a while, and the longer the larger the cluster is.
    async fn surroundings(&self, gatherer: &Gatherer<'_>) -> Arc<Surroundings> {
        let mut latest = self.surroundings.lock().await;
        if let Some((surroundings, _)) = latest.as_ref().filter(|(_, expiry)| *expiry > Instant::now()) {
            return Arc::clone(surroundings);
        }
        let started = Instant::now();
        let is_installed =
            |scheduler: &Scheduler| self.admitter.inventory.of(*scheduler).groups.was_served() != Some(false);
        let surroundings = Arc::new(gatherer.surroundings(Scheduler::all().filter(is_installed).collect()).await);
        let life = (started.elapsed() * 50).clamp(Duration::from_secs(5), Duration::from_secs(300));
        *latest = (!*gatherer.source.has_failed.lock()).then(|| (Arc::clone(&surroundings), Instant::now() + life));
        surroundings
    }

    /// Returns whether its answer may change with no new sign.
    async fn report(&self, workload: &Workload, snapshot: &Snapshot) -> bool {
        let Answer { state, pending, failure, .. } = answer(snapshot);
        let is_on_purpose = |summary: &Summary| {
            summary.reason == ReasonCode::Suspended && snapshot.objects().all(|object| object.kueue_queue.is_none())
        };
        let pending = pending.map(|pending| pending.summary).filter(|summary| !is_on_purpose(summary));
        let is_current = |summary: &Summary| {
            summary.reason != ReasonCode::Invalid
                && (matches!(state, State::Failing | State::Failed) || summary.reason == ReasonCode::Evicted)
        };
        let failure = failure.map(|failure| failure.summary).filter(is_current);
        let stuck = if state == State::Running { None } else { pending.as_ref() };
        self.watchlist.lock().count_as_stuck(workload, stuck.map(|summary| summary.reason));
        let is_own = |object: &&ObjectState| object.parent_kind == Some(workload.kind) && object.name == workload.name;
        let uid = snapshot.objects().find(is_own).map_or("", |own| &own.uid);
        let waiting = pending.clone().filter(|pending| Some(pending) != failure.as_ref());
        for (kind, summary) in [(EventKind::PodDied, &failure), (EventKind::NotStarting, &waiting)] {
            let Some(summary) = summary else { continue };
            let Ok(chain) = self.chain_of(workload, uid).await else { return true };
            // An earlier leader may have said it.
            let earlier = snapshot.latest_event(uid, |event| event.reason == kind.reason());
            if let Some(event) = earlier
                && let Some(said) = &event.answer
            {
                let age =
                    snapshot.now.zip(event.last_seen).and_then(|(now, time)| now.duration_since(time).try_into().ok());
                self.watchlist.lock().told(workload, uid, kind).get_or_insert(Told::new(said, age.unwrap_or_default()));
                // A death that is over is not told again.
                if kind == EventKind::PodDied && state != State::Failing && said.reason == summary.reason {
                    continue;
                }
            }
            if self.tell(workload, &chain, summary, kind) {
                let _ = self.throttle.paced(&workload.namespace, async { Ok(()) }).await;
            }
        }
        pending.is_some() || matches!(state, State::Starting | State::Failing)
    }

    /// With no read of the pod, since KubeRay is about to delete it.
    pub async fn report_death(
        &self,
        workload: &Workload,
        uid: &str,
        cause: &Cause,
        is_head: bool,
    ) -> Result<(), ApiError> {
        let last = *self.watchlist.lock().told(workload, uid, EventKind::PodDied);
        if is_head || last.is_none_or(|told| told.time.elapsed() >= AFTERMATH) {
            let summary = cause.summary(Audience { namespace: &workload.namespace, kind: Some(workload.kind) });
            self.tell(workload, &self.chain_of(workload, uid).await?, &summary, EventKind::PodDied);
        }
        Ok(())
    }

    /// Returns whether it wrote an event.
    fn tell(&self, workload: &Workload, chain: &[Arc<Parent>], summary: &Summary, kind: EventKind) -> bool {
        let Some(own) = chain.first() else { return false };
        let summary = Summary { cause: excerpt(&summary.cause, CAUSE_BYTES), ..summary.clone() };
        let mut watchlist = self.watchlist.lock();
        let told = watchlist.told(workload, &own.uid, kind);
        if told.is_some_and(|told| told.covers(&summary, kind)) {
            return false;
        }
        let message =
            format!("[{}] {}. Fix: {}", summary.reason.code(), summary.cause.trim_end_matches('.'), summary.fix);
        let data = json!({names::ANSWER: json!(summary).to_string()});
        let is_written = self.events.warning_with(&workload.namespace, chain, kind.reason(), message, Some(&data));
        if is_written {
            *told = Some(Told::new(&summary, Duration::ZERO));
        }
        is_written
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
