//! Where a pod's context is looked up. Its owners or labels lead to its parent and up the chain; the chain and the
//! Namespace select its `policies`. Each comes from a cache, filled by a watch, by one list or from files.

pub mod policies;
pub mod ray_pods;
pub mod search;

use std::{collections::HashSet, sync::Arc};

use tokio::task::JoinSet;

use self::{
    policies::Policies,
    search::{Search, first_of},
};
use super::{
    health::readiness::{Gate, Readiness},
    kube::{
        api_error::ApiError,
        api_server::{ApiServer, Query},
        cache::{Cache, Found, ObjectRef, Record},
        changes::Changes,
        resources,
    },
    manifests::{error::ManifestError, manifest::Manifest},
};
use crate::{
    decide::{
        context::{Context, GroupLookup, Obstacle},
        gang::volcano,
        keys::held_back,
        policy::{
            rules::Policy,
            selection::{PolicySet, Selectable, Selected},
        },
    },
    model::{
        chain,
        cluster_spec::ClusterSpec,
        key_source::KeySource,
        metadata::{Field, Metadata},
        names,
        parent::{Parent, ParentKind, RayOwner, is_appwrapper_kind},
        pod::{Link, Pod},
        pod_group::PodGroup,
        policy::{Origin, POLICY_KIND, PolicyMode},
        queue::{Queue, RuntimeClass},
        selector::Selector,
        settings::Settings,
    },
};

/// What we keep of a Kubernetes Job.
#[derive(PartialEq)]
struct Job {
    uid: String,
    ray_job: Option<RayOwner>,
}

impl Record for Job {
    fn uid(&self) -> &str {
        &self.uid
    }
}

impl Record for Parent {
    fn uid(&self) -> &str {
        &self.uid
    }
}

impl Record for PodGroup {}
impl Record for KeySource {}
impl Record for Queue {}
impl Record for RuntimeClass {}

pub struct Inventory {
    pub settings: Settings,
    pub is_from_files: bool,
    pub clusters: Cache<Parent>,
    legacy_clusters: Cache<Parent>,
    ray_jobs: Cache<Parent>,
    ray_services: Cache<Parent>,
    ray_cron_jobs: Cache<Parent>,
    jobs: Cache<Job>,
    /// Of each API group.
    appwrappers: [Cache<KeySource>; 2],
    pub groups: Cache<PodGroup>,
    pub queues: Cache<Queue>,
    pub kai_queues: Cache<Queue>,
    pub runtime_classes: Cache<RuntimeClass>,
    pub namespaces: Cache<KeySource>,
    pub policies: Policies,
}

pub const POLICIES_NOUN: &str = "the RayPodPolicies";

pub const PARENT_KINDS: [ParentKind; 5] =
    [ParentKind::Cluster, ParentKind::LegacyCluster, ParentKind::Job, ParentKind::Service, ParentKind::CronJob];

impl Inventory {
    pub fn new(api: Option<&ApiServer>, settings: Settings) -> Self {
        let from_files = api.is_none();
        let parents = |kind: ParentKind| {
            Cache::new(api, Query::metadata(resources::of_parent(kind)), move |object| {
                let spec = (kind == ParentKind::Cluster && from_files)
                    .then(|| Arc::new(ClusterSpec { at_rest: None, ..ClusterSpec::stored(&object) }));
                Parent { spec, ..Parent::new(kind, without_snapshots(object.metadata)) }
            })
        };
        // Older submitter Jobs lack the label, and cost a live read each.
        let submitter_jobs = Query::metadata(&resources::JOBS).labelled(format!("{}=RayJob", names::RAY_ORIGIN_KIND));
        Self {
            namespaces: Cache::new(api, Query::metadata(&resources::NAMESPACES), |object| {
                KeySource::namespace(without_snapshots(object.metadata))
            }),
            policies: Policies::new(api.filter(|_| settings.policies)),
            settings,
            is_from_files: from_files,
            clusters: parents(ParentKind::Cluster),
            legacy_clusters: parents(ParentKind::LegacyCluster),
            ray_jobs: parents(ParentKind::Job),
            ray_services: parents(ParentKind::Service),
            ray_cron_jobs: parents(ParentKind::CronJob),
            jobs: Cache::new(api, submitter_jobs, |object| Job {
                uid: object.metadata.uid.clone(),
                ray_job: RayOwner::of_job(&object.metadata),
            }),
            appwrappers: [&resources::APPWRAPPERS, &resources::LEGACY_APPWRAPPERS].map(|resource| {
                Cache::new(api, Query::metadata(resource), |object| KeySource::new(without_snapshots(object.metadata)))
            }),
            groups: Cache::new(api, Query::whole(&resources::POD_GROUPS), PodGroup::new),
            queues: Cache::new(api, Query::whole(&resources::QUEUES), Queue::new),
            kai_queues: Cache::new(api, Query::whole(&resources::KAI_QUEUES), Queue::new),
            runtime_classes: Cache::new(api, Query::whole(&resources::RUNTIME_CLASSES), RuntimeClass::new),
        }
    }

    pub fn from_manifests(manifests: &[Manifest], settings: Settings) -> Result<Self, ManifestError> {
        let inventory = Self::new(None, settings);
        for manifest in manifests {
            match manifest.group_and_kind() {
                ("batch", "Job") => inventory.jobs.insert(manifest.object()?),
                ("scheduling.volcano.sh", "PodGroup") => inventory.groups.insert(manifest.object()?),
                ("scheduling.volcano.sh", "Queue") => inventory.queues.insert(manifest.cluster_object()?),
                ("scheduling.run.ai", "Queue") => inventory.kai_queues.insert(manifest.cluster_object()?),
                ("node.k8s.io", "RuntimeClass") => inventory.runtime_classes.insert(manifest.cluster_object()?),
                ("", "Namespace") => inventory.namespaces.insert(manifest.cluster_object()?),
                POLICY_KIND if inventory.settings.policies => {
                    inventory.policies.stored.insert(policies::from_manifest(manifest)?)
                }
                (group, kind) if is_appwrapper_kind(group, kind) => inventory.appwrappers[0].insert(manifest.object()?),
                (group, kind) => {
                    if let Some(kind) = ParentKind::of(group, kind) {
                        inventory.parents(kind).insert(manifest.object()?);
                    }
                }
            }
        }
        Ok(inventory)
    }

    /// Starts the watches.
    pub fn follow(&self, readiness: &Readiness, tasks: &mut JoinSet<()>) {
        for kind in PARENT_KINDS {
            tasks.spawn(self.parents(kind).clone().follow(readiness.gate(resources::of_parent(kind).name)));
        }
        if self.settings.policies {
            tasks.spawn(self.namespaces.clone().follow(readiness.gate(resources::NAMESPACES.name)));
            self.appwrappers.iter().for_each(|cache| _ = tasks.spawn(cache.clone().follow(Gate::default())));
        } else if self.settings.pod_groups {
            tasks.spawn(self.namespaces.clone().follow(Gate::default()));
        }
        // These hold no gate: under a role of the user's own that lacks them, raystamp goes on without.
        if self.settings.pod_groups {
            tasks.spawn(self.queues.clone().follow(Gate::default()));
            tasks.spawn(self.runtime_classes.clone().follow(Gate::default()));
        }
        tasks.spawn(self.kai_queues.clone().follow(Gate::default()));
        tasks.spawn(self.policies.clone().follow(readiness.gate(resources::POLICIES.name)));
        tasks.spawn(self.jobs.clone().follow(readiness.gate(resources::JOBS.name)));
        tasks.spawn(self.groups.clone().follow(readiness.gate(resources::POD_GROUPS.name)));
    }

    /// Lists each kind once, for a command that looks at many pods. What can't be listed is read live.
    pub async fn preload(&self, namespace: &str) {
        for kind in PARENT_KINDS {
            self.parents(kind).preload(namespace).await;
        }
        tokio::join!(
            self.jobs.preload(namespace),
            futures::future::join_all(self.appwrappers.iter().map(|cache| cache.preload(namespace))),
            self.groups.preload(namespace),
            self.namespaces.preload(""),
            self.queues.preload(""),
            self.kai_queues.preload(""),
            self.runtime_classes.preload(""),
            self.policies.stored.preload("")
        );
    }

    /// Reads from the API server what a pod's keys come from, so that the caches are at least that fresh. `read` has the
    /// objects that need not be read again.
    pub async fn refresh(
        &self,
        namespace: &str,
        chain: &[Arc<Parent>],
        read: &mut HashSet<String>,
    ) -> Result<(), ApiError> {
        for parent in chain {
            if !read.contains(&parent.uid) {
                self.parents(parent.kind).read_live(ObjectRef::named(namespace, &parent.name)).await?;
                read.insert(parent.uid.clone());
            }
        }
        if !read.contains(namespace) {
            self.namespaces.read_live(ObjectRef::named("", namespace)).await?;
            read.insert(namespace.into());
        }
        Ok(())
    }

    /// Of everything that a pod's keys come from.
    pub fn changes(&self) -> Changes {
        let others = self.namespaces.changes().and(self.policies.stored.changes());
        let others = self.appwrappers.iter().map(Cache::changes).fold(others, Changes::and);
        PARENT_KINDS.into_iter().fold(others, |changes, kind| changes.and(self.parents(kind).changes()))
    }

    /// Its chain and its policies. `chain` is given for a pod that is yet to be made. `None` if it is not a Ray pod.
    pub async fn context<'a>(
        &'a self,
        pod: &'a Pod,
        chain: Option<&[Arc<Parent>]>,
        search: Search<'_>,
    ) -> Option<(Context<'a>, Selected)> {
        for link in pod.links(&self.settings) {
            let (chain, obstacle) = match chain {
                Some(chain) => (chain.to_vec(), None),
                None => match self.parent(pod, link, search).await {
                    Some(Ok(parent)) => self.chain(parent, search).await,
                    Some(Err(obstacle)) => (Vec::new(), Some(obstacle)),
                    None => continue,
                },
            };
            let mut context = Context::new(&self.settings, pod, link, chain);
            context.obstacles.extend(obstacle);
            let policies = self.select(pod, &mut context, None, search).await;
            return Some((context, policies));
        }
        None
    }

    async fn find_appwrapper(&self, context: &mut Context<'_>, policies: &Selected, search: Search<'_>) {
        let Some(name) = chain::appwrapper(&context.chain) else { return };
        let is_read_by =
            |policies: &[Arc<Policy>]| policies.iter().any(|policy| policy.copies_from(Origin::AppWrapper));
        let is_enforced = is_read_by(&policies.enforced.applied);
        if !is_enforced && !is_read_by(&policies.audited) {
            return;
        }
        let places = self.appwrappers.each_ref().map(|cache| (cache, ObjectRef::named(search.namespace, name)));
        match first_of(&places, if is_enforced { search } else { search.briefly() }, |_| true).await {
            Ok(found) => context.appwrapper = found,
            Err(error) => context.obstacles.extend(is_enforced.then(|| read_failed("AppWrapper", name, &error))),
        }
    }

    pub async fn namespace(&self, search: Search<'_>) -> Result<Arc<KeySource>, ApiError> {
        // Files need not declare a namespace.
        let bare = || Arc::new(KeySource::namespace(Metadata { name: search.namespace.into(), ..Metadata::default() }));
        Ok(search.find(&self.namespaces, ObjectRef::named("", search.namespace)).await?.unwrap_or_else(bare))
    }

    /// Selects the pod's policies, and looks up what they read. `known` spares a second look for them.
    pub async fn select(
        &self,
        pod: &Pod,
        context: &mut Context<'_>,
        known: Option<Arc<PolicySet>>,
        search: Search<'_>,
    ) -> Selected {
        let (policies, error) = match known {
            Some(known) => (known, None),
            None => self.policies.current(search.deadline).await,
        };
        context.obstacles.extend(error.map(|error| Obstacle::read_failed(POLICIES_NOUN, &error)));
        let mut namespace_error = None;
        if let Some(mode) = policies.namespace_use() {
            match self.namespace(if mode == PolicyMode::Audit { search.briefly() } else { search }).await {
                Ok(found) => context.namespace = Some(found),
                Err(error) => namespace_error = Some(error),
            }
        }
        let selected = policies.select(Selectable::of(pod, context));
        let namespace_error = namespace_error.filter(|_| selected.enforced.needs_namespace());
        context.obstacles.extend(namespace_error.map(|error| read_failed("Namespace", search.namespace, &error)));
        self.find_appwrapper(context, &selected, search).await;
        selected
    }

    /// Whether the webhook's namespaceSelector surely selects the namespace, or surely doesn't.
    pub async fn is_in_scope(&self, scope: Option<&Selector>, search: Search<'_>) -> Option<bool> {
        let Some(scope) = scope else { return Some(true) };
        Some(scope.matches(self.namespace(search).await.ok()?.field(Field::Label)))
    }

    pub async fn job_is_readable(&self, name: &str, uid: &str, search: Search<'_>) -> Result<(), ApiError> {
        search.find(&self.jobs, ObjectRef { namespace: search.namespace, name, uid }).await.map(drop)
    }

    pub async fn find_group(&self, pod: &Pod, context: &mut Context<'_>, search: Search<'_>) {
        let candidates = volcano::candidates(pod, context);
        let groups: Vec<_> =
            candidates.iter().map(|name| (&self.groups, ObjectRef::named(search.namespace, name))).collect();
        match first_of(&groups, search, |group| volcano::may_join(pod, context, group)).await {
            Ok(Some(group)) => context.group = GroupLookup::Found(group),
            Ok(None) => {}
            Err(error) => {
                context.group = GroupLookup::Unavailable;
                context.obstacles.push(Obstacle::read_failed("its PodGroup", &error));
            }
        }
    }

    /// `nearest` and the Ray objects above it, as far as they could be read.
    pub async fn chain(&self, nearest: Arc<Parent>, search: Search<'_>) -> (Vec<Arc<Parent>>, Option<Obstacle>) {
        let mut chain = vec![nearest];
        while let Some(owner) = chain.last().and_then(|parent| parent.owner.as_ref()) {
            match self.owner(owner.kind, &owner.name, &owner.uid, search).await {
                Ok(parent) => chain.push(parent),
                Err(obstacle) => return (chain, obstacle.is_error().then_some(obstacle)),
            }
        }
        (chain, None)
    }

    /// `None` for a pod of a Job that has nothing to do with Ray.
    async fn parent(&self, pod: &Pod, link: Link<'_>, search: Search<'_>) -> Option<Result<Arc<Parent>, Obstacle>> {
        let namespace = search.namespace;
        Some(match link {
            Link::Owner { kind, name, uid } => self.owner(kind, name, uid, search).await,
            Link::Label { key, name } => {
                let wanted = ObjectRef::named(namespace, name);
                let current = (&self.clusters, wanted);
                let legacy = (&self.legacy_clusters, wanted);
                let places = match key {
                    names::RAY_CLUSTER => &[current][..],
                    names::LEGACY_CLUSTER => &[legacy, current],
                    _ => &[current, legacy],
                };
                required(first_of(places, search, |_| true).await, ParentKind::Cluster.name(), name)
            }
            Link::Job { name, uid } => {
                match required(self.find_owner(&self.jobs, name, uid, search).await, "Job", name) {
                    Ok(job) => {
                        let ray_job = job.ray_job.as_ref()?;
                        self.owner(ray_job.kind, &ray_job.name, &ray_job.uid, search).await
                    }
                    Err(obstacle) if pod.claims_to_be_submitter() => Err(obstacle),
                    Err(_) => return None,
                }
            }
        })
    }

    async fn owner(
        &self,
        kind: ParentKind,
        name: &str,
        uid: &str,
        search: Search<'_>,
    ) -> Result<Arc<Parent>, Obstacle> {
        required(self.find_owner(self.parents(kind), name, uid, search).await, kind.name(), name)
    }

    /// A uid shows that its sender can read the namespace, so in a cluster an empty one matches nothing.
    async fn find_owner<T: Record>(&self, cache: &Cache<T>, name: &str, uid: &str, search: Search<'_>) -> Found<T> {
        if uid.is_empty() && !self.is_from_files {
            return Ok(None);
        }
        search.find(cache, ObjectRef { namespace: search.namespace, name, uid }).await
    }

    /// Whether the object, or one that it names as an owner, is a stored Ray object or Job with that very uid.
    pub async fn confirms_uid(&self, kind: Option<ParentKind>, object: &Metadata, search: Search<'_>) -> bool {
        let owners = object.owner_references.iter();
        let ray_owner = owners
            .clone()
            .find_map(|owner| Some((ParentKind::of(owner.group(), &owner.kind)?, &owner.name, &owner.uid)));
        for (kind, name, uid) in kind.map(|kind| (kind, &object.name, &object.uid)).into_iter().chain(ray_owner) {
            if matches!(self.find_owner(self.parents(kind), name, uid, search).await, Ok(Some(_))) {
                return true;
            }
        }
        match owners.clone().find(|owner| owner.group() == "batch" && &*owner.kind == "Job") {
            Some(job) => matches!(self.find_owner(&self.jobs, &job.name, &job.uid, search).await, Ok(Some(_))),
            None => false,
        }
    }

    pub fn parents(&self, kind: ParentKind) -> &Cache<Parent> {
        match kind {
            ParentKind::Cluster => &self.clusters,
            ParentKind::LegacyCluster => &self.legacy_clusters,
            ParentKind::Job => &self.ray_jobs,
            ParentKind::Service => &self.ray_services,
            ParentKind::CronJob => &self.ray_cron_jobs,
        }
    }
}

/// Snapshots such as last-applied-configuration are most of a parent's bytes, and are never copied.
fn without_snapshots(mut metadata: Metadata) -> Metadata {
    for (_, value) in metadata.annotations.iter_mut().filter(|(key, _)| held_back::is_snapshot(key)) {
        *value = String::new();
    }
    metadata
}

fn required<T>(found: Found<T>, kind: &'static str, name: &str) -> Result<Arc<T>, Obstacle> {
    found
        .map_err(|error| read_failed(kind, name, &error))?
        .ok_or_else(|| Obstacle::ParentNotFound { kind, name: name.to_owned() })
}

fn read_failed(kind: &str, name: &str, error: &ApiError) -> Obstacle {
    Obstacle::read_failed(format_args!("{kind}/{name}"), error)
}
