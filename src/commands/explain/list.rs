//! `explain` with no target. One list of each kind shows which workloads have a sign of trouble, and only those are read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::Serialize;

use crate::admit::Admitter;
use crate::commands::live::InspectError;
use crate::decide::diagnose::snapshot::{ObjectState, Surroundings};
use crate::decide::diagnose::{answer, pod_state::PodStatus, signs};
use crate::decide::{Answer, Diagnosis, ReasonCode, Snapshot, State};
use crate::gather::{Gatherer, Origin, Reader, Source, Target, schedulers_in};
use crate::model::{APPWRAPPERS, Link, Object, PODS, ParentKind, Pod, Scheduler, metadata::part};
use crate::sources::Query;

/// Of workloads that share their lists of pods and events.
const BATCH_LIMIT: usize = 50;
const BATCHES_AT_ONCE: usize = 4;

#[derive(Clone, Copy)]
pub struct ListOptions {
    pub with_healthy: bool,
    pub with_logs: bool,
}

#[derive(Serialize)]
pub struct Listed {
    pub workloads: Vec<Line>,
    /// Also those that have no line.
    pub checked: usize,
    pub warnings: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Line {
    pub namespace: String,
    pub target: String,
    pub state: State,
    pub pending: Option<Box<Diagnosis>>,
    pub failure: Option<Box<Diagnosis>>,
}

/// What the lists show of one workload.
struct Seen {
    target: Target,
    state: State,
    is_suspect: bool,
}

type Workloads = BTreeMap<Key, Seen>;

/// An empty `namespace` stands for all.
pub async fn list(
    admitter: &Admitter,
    origin: Origin<'_>,
    namespace: &str,
    options: ListOptions,
) -> Result<Listed, InspectError> {
    let whole = Gatherer { admitter, source: Source::new(origin, namespace), reader: Reader::List };
    let workloads = find_workloads(&whole, options).await?;
    let suspects: Vec<(&str, &Target)> = workloads
        .iter()
        .filter(|(_, seen)| seen.is_suspect)
        .map(|((namespace, _), seen)| (&**namespace, &seen.target))
        .collect();
    let surroundings = tokio::sync::OnceCell::new();
    let read_surroundings = async || Arc::new(whole.surroundings(Scheduler::all().collect()).await);
    let examine = async |batch: &[(&str, &Target)]| {
        let namespace = batch.first().map_or("", |(namespace, _)| namespace);
        let gatherer = Gatherer { admitter, source: Source::new(origin, namespace), reader: Reader::List };
        let targets: Vec<Target> = batch.iter().map(|(_, target)| (*target).clone()).collect();
        let (places, snapshots) = gatherer.snapshots(&targets).await;
        let mut lines = Vec::new();
        for (target, mut snapshot) in places.into_iter().filter_map(|place| targets.get(place)).zip(snapshots) {
            if schedulers_in(&snapshot).is_some() {
                snapshot.surroundings = Arc::<Surroundings>::clone(surroundings.get_or_init(read_surroundings).await);
            }
            if options.with_logs {
                gatherer.add_logs(&mut snapshot).await;
            }
            let Answer { state, pending, failure, .. } = answer(&snapshot);
            let [pending, failure] = [pending, failure].map(|found| found.map(Box::new));
            lines.push(Line { namespace: namespace.to_owned(), target: target.title(), state, pending, failure });
        }
        whole.source.unread.lock().extend(gatherer.source.unread.into_inner());
        lines
    };
    let batches = suspects.chunk_by(|a, b| a.0 == b.0).flat_map(|own| own.chunks(BATCH_LIMIT));
    let mut lines: Vec<Line> = stream::iter(batches).map(examine).buffer_unordered(BATCHES_AT_ONCE).concat().await;
    let checked = workloads.len();
    if options.with_healthy {
        let rest = workloads.into_iter().filter(|(_, seen)| !seen.is_suspect);
        lines.extend(rest.map(|((namespace, target), seen)| Line {
            namespace,
            target,
            state: seen.state,
            pending: None,
            failure: None,
        }));
    } else {
        lines.retain(Line::has_trouble);
    }
    lines.sort_by(|a, b| (&a.namespace, &a.target).cmp(&(&b.namespace, &b.target)));
    Ok(Listed { workloads: lines, checked, warnings: whole.source.unread.into_inner() })
}

impl Line {
    pub fn has_trouble(&self) -> bool {
        let is_stuck = |pending: &Diagnosis| pending.summary.reason != ReasonCode::ScalingUp;
        matches!(self.state, State::Failing | State::Failed) || self.pending.as_deref().is_some_and(is_stuck)
    }
}

/// A namespace, and a title such as `RayJob/train`.
type Key = (String, String);

/// What the lists of Ray objects show.
#[derive(Default)]
struct Objects {
    workloads: Workloads,
    /// The title of the workload of each cluster that has an owner.
    owners: HashMap<Key, String>,
    /// Those of these clusters that show a sign.
    troubled: Vec<Key>,
}

async fn find_workloads(gatherer: &Gatherer<'_>, options: ListOptions) -> Result<Workloads, InspectError> {
    let (objects, with_troubled_pods) = tokio::join!(list_objects(gatherer, options), list_troubled_pods(gatherer));
    let Objects { mut workloads, owners, troubled } = objects?;
    for key in troubled.into_iter().chain(with_troubled_pods) {
        let key = owners.get(&key).map_or(key.clone(), |owner| (key.0, owner.clone()));
        workloads
            .entry(key)
            .and_modify(|seen| seen.is_suspect |= !matches!(seen.state, State::Succeeded | State::Failed));
    }
    Ok(workloads)
}

fn namespace_of(object: &Object) -> String {
    if object.metadata.namespace.is_empty() { "default" } else { &object.metadata.namespace }.to_owned()
}

async fn list_objects(gatherer: &Gatherer<'_>, options: ListOptions) -> Result<Objects, InspectError> {
    let (source, settings) = (&gatherer.source, &gatherer.admitter.inventory.settings);
    let now = source.now();
    let Objects { mut workloads, mut owners, mut troubled } = Objects::default();
    let kinds = [ParentKind::CLUSTER, ParentKind::JOB, ParentKind::SERVICE];
    for kind in kinds.into_iter().chain(settings.kinds().filter(|kind| !kind.is_rays())) {
        let note = |json: &str| {
            let object: Object = serde_json::from_str(json)?;
            let (namespace, object) = (namespace_of(&object), ObjectState::of_parent(kind, object));
            let has_sign = kind.is_rays() && signs::of(&object, now).is_some();
            let key = (namespace.clone(), object.title());
            if let Some(owner) = object
                .owner
                .as_ref()
                .filter(|owner| kind.is_cluster() && kinds.contains(&owner.kind) && object.finalizers.is_none())
            {
                troubled.extend(has_sign.then(|| key.clone()));
                owners.insert(key, format!("{}/{}", owner.kind.as_str(), owner.name));
                return Ok(());
            }
            let (target, is_job) = (Target::Object(kind, object.name.clone()), kind == ParentKind::JOB);
            let state = state_by_status(object);
            let is_suspect = has_sign || (options.with_logs && is_job && state == State::Running);
            // Only their pods can tell of a declared kind's state.
            workloads.insert(
                key,
                Seen { target, state, is_suspect: is_suspect || (options.with_healthy && !kind.is_rays()) },
            );
            Ok(())
        };
        let listed = source.try_list(&Query::whole(kind.resource).within(source.namespace), note).await;
        listed.map_err(|error| InspectError::Read(kind.resource.name.to_owned(), error))?;
    }
    let note = |json: &str| {
        let object: Object = serde_json::from_str(json)?;
        let wrapper = ObjectState::read(APPWRAPPERS[0].kind, &object);
        // One that has made its objects is listed as those.
        if wrapper.is_suspended {
            let seen =
                Seen { target: Target::AppWrapper(wrapper.name.clone()), state: State::Waiting, is_suspect: true };
            workloads.insert((namespace_of(&object), wrapper.title()), seen);
        }
        Ok(())
    };
    source.list(&Query::whole(&APPWRAPPERS[0]).within(source.namespace), note).await;
    Ok(Objects { workloads, owners, troubled })
}

/// Returns the parent of each.
async fn list_troubled_pods(gatherer: &Gatherer<'_>) -> Vec<Key> {
    let (source, settings) = (&gatherer.source, &gatherer.admitter.inventory.settings);
    let mut troubled = Vec::new();
    let note = |json: &str| {
        let object: Object = serde_json::from_str(json)?;
        if part(&object.status).is_ok_and(|status: PodStatus| status.is_ready() || status.phase == "Succeeded") {
            return Ok(());
        }
        let title = match Pod::read(&object).link(settings) {
            Some(Link::Job { name, .. }) => format!("RayJob/{name}"),
            Some(Link::Declared { kind, name }) => format!("{}/{name}", kind.as_str()),
            Some(Link::Owner { name, .. } | Link::Label { name, .. }) => format!("RayCluster/{name}"),
            None => return Ok(()),
        };
        troubled.push((namespace_of(&object), title));
        Ok(())
    };
    let pods =
        Query { fields: Some("status.phase!=Succeeded".to_owned()), ..Query::whole(&PODS).within(source.namespace) };
    source.list(&pods, note).await;
    troubled
}

/// For a workload that shows no sign of trouble.
fn state_by_status(object: ObjectState) -> State {
    if !object.status.has_job_ended() && object.delegate.is_none() {
        return if object.is_suspended { State::Waiting } else { State::Running };
    }
    answer(&Snapshot { owners: vec![object], ..Snapshot::default() }).state
}
