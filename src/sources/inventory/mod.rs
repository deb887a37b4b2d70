//! The objects that decisions read, in a store for each kind. `look_ups` follows a pod's owners or labels to its parent
//! and up the chain; the chain and the Namespace select its `policies`.

mod gang_look_ups;
mod look_ups;
pub mod pod_traits;
pub mod policies;
pub mod ray_pods;
mod records;
mod scope;

pub use self::{
    policies::{Policies, StoredPolicy},
    ray_pods::{RayPod, RayPods},
};

use std::{collections::HashSet, sync::Arc};

use futures::future::{join_all, try_join_all};
use parking_lot::RwLock;
use tokio::task::JoinSet;

use self::records::Job;
use super::kube::{ApiError, Query};
use super::store::{Holding, Memo, ObjectRef, ObjectSource, Search, Store};
use super::{health::Readiness, manifests::ManifestError};
use crate::decide::{gang, keys::held_back};
use crate::model::{
    APPWRAPPERS, ClusterSpec, JOBS, KeySource, Metadata, NAMESPACES, Object, Parent, ParentKind, PodGroup, Queue,
    RUNTIME_CLASSES, RayOwner, RuntimeClass, Scheduler, Selector, Settings, names,
};

/// One scheduler's objects.
pub struct SchedulerStores {
    pub queues: Store<Queue>,
    pub groups: Store<PodGroup>,
}

pub struct Inventory {
    pub settings: Settings,
    pub is_from_files: bool,
    /// In the order of `Settings::kinds`.
    parents: Vec<Store<Parent>>,
    /// In the order of `Scheduler::ALL`.
    schedulers: Vec<SchedulerStores>,
    jobs: Store<Job>,
    pub appwrappers: Vec<Store<KeySource>>,
    pub runtime_classes: Store<RuntimeClass>,
    pub namespaces: Store<KeySource>,
    pub policies: Policies,
    /// The webhook's namespaceSelector, on the leader.
    pub scope: RwLock<Option<Selector>>,
}

impl Inventory {
    /// Only files can make this fail. What can't be listed is read one object at a time.
    pub async fn load(source: ObjectSource<'_>, settings: Settings) -> Result<Self, ManifestError> {
        let is_from_files = matches!(source, ObjectSource::Files(_));
        let memo = Memo::default();
        let (all, recent) = (&Holding::All, &Holding::Recent(memo.clone()));
        // One after another, so that no object is newer than what we know of its owner.
        let mut parents = Vec::new();
        for kind in settings.kinds() {
            let (declared, has_spec) = (settings.parent_kinds.clone(), kind == ParentKind::CLUSTER);
            let keep = move |object: Object| {
                let spec = has_spec.then(|| match ClusterSpec::stored(&object) {
                    spec if is_from_files => ClusterSpec { at_rest: None, ..spec },
                    spec => spec.with_only_keys(gang::reads_key),
                });
                Parent { spec: spec.map(Arc::new), ..Parent::new(kind, without_snapshots(object.metadata), &declared) }
            };
            let query = Query { metadata_only: !has_spec, ..Query::whole(kind.resource) };
            parents.push(source.store(query, recent, keep).await?);
        }
        let of_scheduler = async |scheduler: Scheduler| {
            let backend = gang::backend(scheduler);
            let (format, with_names) = (&backend.groups, &Holding::RecentAndNames(memo.clone()));
            Ok(SchedulerStores {
                groups: source.store(Query::whole(format.resource), with_names, |object| format.read(&object)).await?,
                queues: source
                    .store(Query::whole(backend.queues), all, |queue| (backend.read_queue)(&queue).into())
                    .await?,
            })
        };
        let appwrapper = |object: Object| KeySource::new(without_snapshots(object.metadata));
        let namespace = |object: Object| KeySource::namespace(without_snapshots(object.metadata));
        let job = |job: Object| Job { ray_job: RayOwner::of_job(&job.metadata), uid: job.metadata.uid };
        let submitter_jobs = Query::metadata(&JOBS).labelled(format!("{}=RayJob", names::RAY_ORIGIN_KIND));
        let (schedulers, appwrappers, jobs, runtime_classes, namespaces, policies) = tokio::try_join!(
            try_join_all(Scheduler::all().map(of_scheduler)),
            try_join_all(APPWRAPPERS.iter().map(|resource| source.store(
                Query::metadata(resource),
                recent,
                appwrapper
            ))),
            source.store(submitter_jobs, recent, job),
            source.store(Query::whole(&RUNTIME_CLASSES), all, RuntimeClass::new),
            source.store(Query::metadata(&NAMESPACES), all, namespace),
            Policies::load(if settings.policies { source } else { ObjectSource::Files(&[]) }),
        )?;
        Ok(Self {
            settings,
            is_from_files,
            parents,
            schedulers,
            jobs,
            appwrappers,
            runtime_classes,
            namespaces,
            policies,
            scope: RwLock::default(),
        })
    }

    #[expect(clippy::indexing_slicing, reason = "`load` makes a store for each kind")]
    pub fn parents(&self, kind: ParentKind) -> &Store<Parent> {
        &self.parents[self.settings.kinds().take_while(|other| *other != kind).count()]
    }

    /// For an object that is not from a store.
    pub fn new_parent(&self, kind: ParentKind, metadata: Metadata) -> Parent {
        Parent::new(kind, metadata, &self.settings.parent_kinds)
    }

    pub fn clusters(&self) -> &Store<Parent> {
        self.parents(ParentKind::CLUSTER)
    }

    #[expect(clippy::indexing_slicing, reason = "`load` makes stores for each scheduler")]
    pub fn of(&self, scheduler: Scheduler) -> &SchedulerStores {
        &self.schedulers[Scheduler::all().take_while(|other| *other != scheduler).count()]
    }

    /// Starts the watches. The server is ready without those that a role of the user's own may lack.
    pub fn follow(&self, readiness: &Readiness, tasks: &mut JoinSet<()>) {
        let Settings { policies, pod_groups, .. } = self.settings;
        for kind in self.settings.kinds() {
            // Trouble with another operator's kind must not stop KubeRay's pods.
            self.parents(kind).follow(kind.is_rays().then_some(readiness), tasks);
        }
        self.jobs.follow(Some(readiness), tasks);
        self.policies.stored.follow(Some(readiness), tasks);
        tasks.spawn(self.policies.clone().keep_fresh());
        if policies || pod_groups {
            self.namespaces.follow(policies.then_some(readiness), tasks);
            self.appwrappers.iter().for_each(|store| store.follow(None, tasks));
        }
        if pod_groups {
            self.runtime_classes.follow(None, tasks);
        }
        for SchedulerStores { queues, groups } in &self.schedulers {
            groups.follow(None, tasks);
            queues.follow(None, tasks);
        }
    }

    /// For lists of every namespace, which must be taken in the order that they come in.
    pub async fn turn_to(&self, namespace: &str) {
        join_all(self.parents.iter().map(|store| store.turn_to(namespace))).await;
        join_all(self.appwrappers.iter().map(|store| store.turn_to(namespace))).await;
        join_all(self.schedulers.iter().map(|stores| stores.groups.turn_to(namespace))).await;
        self.jobs.turn_to(namespace).await;
    }

    /// Reads from the API server what a pod's keys come from, so that the stores are at least that fresh. `read` has the
    /// objects that need not be read again.
    pub async fn refresh(
        &self,
        namespace: &str,
        chain: &[Arc<Parent>],
        read: &mut HashSet<String>,
    ) -> Result<(), ApiError> {
        let search = Search::patient(namespace);
        for parent in chain {
            if !read.contains(&parent.uid) {
                self.parents(parent.kind).read_live(ObjectRef::named(namespace, &parent.name), search).await?;
                read.insert(parent.uid.clone());
            }
        }
        if !read.contains(namespace) {
            self.namespaces.read_live(ObjectRef::named("", namespace), search).await?;
            read.insert(namespace.into());
        }
        Ok(())
    }
}

/// Snapshots such as last-applied-configuration are most of a parent's bytes, and are never copied.
fn without_snapshots(mut metadata: Metadata) -> Metadata {
    for (_, value) in metadata.annotations.iter_mut().filter(|(key, _)| held_back::is_snapshot(key)) {
        *value = String::new();
    }
    metadata
}
