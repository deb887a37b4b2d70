//! Looks at the workloads of one namespace that are due, and writes their events.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::Instant;

use super::StatusEvents;
use super::left_out::Death;
use super::watchlist::{Told, Workload};
use crate::decide::diagnose::snapshot::{ObjectState, Surroundings};
use crate::decide::diagnose::{Audience, NOT_STARTING, answer, deaths::POD_DIED};
use crate::decide::{Answer, ReasonCode, Snapshot, State, Summary};
use crate::gather::{Gatherer, Origin, Source, Target, schedulers_in};
use crate::model::{Parent, Scheduler, names, text::excerpt};
use crate::sources::ObjectRef;

/// Of workloads that share their lists of pods and events.
const BATCH_LIMIT: usize = 50;
/// With the reason and the fix, an event's message has room for this much of the cause.
const CAUSE_BYTES: usize = 640;
/// The workers' deaths that follow another death so soon are its consequence.
const AFTERMATH: Duration = Duration::from_secs(120);

impl StatusEvents<'_> {
    pub(super) async fn look_at_due(&self, namespace: &str) {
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
        let is_installed = |scheduler: &Scheduler| {
            self.admitter.inventory.of(*scheduler).groups.cache().is_some_and(|groups| groups.is_installed())
        };
        let surroundings = Arc::new(gatherer.surroundings(Scheduler::all().filter(is_installed).collect()).await);
        let life = (started.elapsed() * 50).clamp(Duration::from_secs(5), Duration::from_secs(300));
        *latest = (!*gatherer.source.has_failed.lock()).then(|| (Arc::clone(&surroundings), Instant::now() + life));
        surroundings
    }

    /// Returns whether its answer may change with no new sign.
    async fn report(&self, workload: &Workload, snapshot: &Snapshot) -> bool {
        // A cluster that has an owner is told of with that owner.
        if workload.kind.is_cluster()
            && let Some(ObjectState { parent_kind: Some(kind), name, .. }) = snapshot.owner()
        {
            let owner = Workload { namespace: workload.namespace.clone(), kind: *kind, name: name.clone() };
            self.watchlist.lock().hand_over(workload, &owner);
            return false;
        }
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
        let stuck = pending.as_ref().filter(|_| state != State::Running);
        self.watchlist.lock().count_as_stuck(workload, stuck.map(|summary| summary.reason));
        let is_own = |object: &&ObjectState| object.parent_kind == Some(workload.kind) && object.name == workload.name;
        let chain = self.chain_of(workload, snapshot.objects().find(is_own).map_or("", |own| &own.uid));
        for (is_death, summary) in
            [(true, &failure), (false, &pending.clone().filter(|pending| Some(pending) != failure.as_ref()))]
        {
            let (Some(summary), Some(own)) = (summary, chain.first()) else { continue };
            // An earlier leader may have said it.
            let earlier =
                snapshot.latest_event(&own.uid, |event| event.reason == if is_death { POD_DIED } else { NOT_STARTING });
            if let Some(event) = earlier
                && let Some(said) = &event.answer
            {
                let age =
                    snapshot.now.zip(event.last_seen).and_then(|(now, time)| now.duration_since(time).try_into().ok());
                self.watchlist
                    .lock()
                    .told(workload, &own.uid, is_death)
                    .get_or_insert(Told::new(said, age.unwrap_or_default()));
                // A death that is over is not told again.
                if is_death && state != State::Failing && said.reason == summary.reason {
                    continue;
                }
            }
            if self.tell(workload, &chain, summary, is_death) {
                let _ = self.throttle.paced(&workload.namespace, async { Ok(()) }).await;
            }
        }
        pending.is_some() || matches!(state, State::Starting | State::Failing)
    }

    /// With no read of the pod, since KubeRay is about to delete it.
    pub(super) fn report_death(&self, workload: &Workload, Death { uid, cause, is_head }: &Death) {
        let chain = self.chain_of(workload, uid);
        let Some(own) = chain.first() else { return };
        let is_aftermath =
            self.watchlist.lock().told(workload, &own.uid, true).is_some_and(|told| told.time.elapsed() < AFTERMATH);
        if *is_head || !is_aftermath {
            self.tell(
                workload,
                &chain,
                &cause.summary(Audience { namespace: &workload.namespace, kind: Some(workload.kind) }),
                true,
            );
        }
    }

    /// Returns whether it wrote an event.
    fn tell(&self, workload: &Workload, chain: &[Arc<Parent>], summary: &Summary, is_death: bool) -> bool {
        let Some(own) = chain.first() else { return false };
        let summary = Summary { cause: excerpt(&summary.cause, CAUSE_BYTES), ..summary.clone() };
        let mut watchlist = self.watchlist.lock();
        let told = watchlist.told(workload, &own.uid, is_death);
        if told.is_some_and(|told| told.covers(&summary, is_death)) {
            return false;
        }
        let message =
            format!("[{}] {}. Fix: {}", summary.reason.code(), summary.cause.trim_end_matches('.'), summary.fix);
        let data = json!({names::ANSWER: json!(summary).to_string()});
        let is_written = self.events.warning_with(
            &workload.namespace,
            chain,
            if is_death { POD_DIED } else { NOT_STARTING },
            message,
            Some(&data),
        );
        if is_written {
            *told = Some(Told::new(&summary, Duration::ZERO));
        }
        is_written
    }

    /// The workload's own object, and any above it.
    fn chain_of(&self, Workload { namespace, kind, name }: &Workload, uid: &str) -> Vec<Arc<Parent>> {
        match self.known(*kind, ObjectRef { namespace, name, uid }) {
            // An event is found by the uid of its object.
            Some(own) if !own.uid.is_empty() => self.admitter.inventory.cached_chain(own),
            _ => Vec::new(),
        }
    }
}
