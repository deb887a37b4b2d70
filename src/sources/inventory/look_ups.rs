//! Looks up a pod's context: its chain, its Namespace and its policies.

use std::sync::Arc;

use super::Inventory;
use crate::decide::{Context, FailedRead, MatchedPolicies, Obstacle, PodFacts, Policy, PolicySet};
use crate::model::{
    Field, KeySource, Link, Metadata, Origin, Parent, ParentKind, Pod, PolicyMode, RayOwner, Selector, chain, names,
};
use crate::sources::kube::ApiError;
use crate::sources::store::{Found, ObjectRef, Record, Search, Store};

impl Inventory {
    /// Its chain and its policies. `chain` is given for a pod that is yet to be made. `None` if it is not a Ray pod.
    pub async fn context<'a>(
        &'a self,
        pod: &'a Pod,
        chain: Option<&[Arc<Parent>]>,
        search: Search<'_>,
    ) -> Option<(Context<'a>, MatchedPolicies)> {
        let mut links = pod.links(&self.settings).peekable();
        while let Some(link) = links.next() {
            let has_other_kind =
                link.declaration().is_some() && links.peek().is_some_and(|next| next.declaration().is_some());
            let (chain, obstacle) = match chain {
                Some([nearest, ..]) if link.strays_from(nearest.kind) => continue,
                Some(chain) => (chain.to_vec(), None),
                None => match self.parent(pod, link, search).await {
                    Some(Ok(parent)) => self.chain(parent, search).await,
                    // A template can add another kind's label, and that must not hide the pod's real parent.
                    Some(Err(Obstacle::ParentNotFound { .. })) if has_other_kind => continue,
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

    /// A stored object of a declared kind that the pod's labels name, although it is not in the pod's `chain`.
    pub async fn rival_parent(&self, pod: &Pod, chain: &[Arc<Parent>], search: Search<'_>) -> Found<Parent> {
        if chain.first().is_none_or(|nearest| nearest.kind.is_rays()) {
            return Ok(None);
        }
        for link in pod.links(&self.settings) {
            let Link::Declared { kind, name } = link else { continue };
            if chain.iter().any(|parent| parent.kind == kind && parent.name == name) {
                continue;
            }
            let wanted = ObjectRef::named(search.namespace, name);
            if let Some(rival) = self.parents(kind).find(wanted, search).await? {
                return Ok(Some(rival));
            }
        }
        Ok(None)
    }

    pub async fn appwrapper(&self, name: &str, search: Search<'_>) -> Found<KeySource> {
        let places: Vec<_> =
            self.appwrappers.iter().map(|store| (store, ObjectRef::named(search.namespace, name))).collect();
        first_of(&places, search).await
    }

    async fn find_appwrapper(&self, context: &mut Context<'_>, policies: &MatchedPolicies, search: Search<'_>) {
        let Some(name) = chain::appwrapper(&context.chain) else { return };
        let is_read_by =
            |policies: &[Arc<Policy>]| policies.iter().any(|policy| policy.copies_from(Origin::AppWrapper));
        let is_enforced = is_read_by(&policies.enforced.applied);
        if !is_enforced && !is_read_by(&policies.audited) {
            return;
        }
        match self.appwrapper(name, if is_enforced { search } else { search.briefly() }).await {
            Ok(found) => context.appwrapper = found,
            Err(error) => context.obstacles.extend(is_enforced.then(|| read_failed("AppWrapper", name, &error))),
        }
    }

    pub async fn namespace(&self, search: Search<'_>) -> Result<Arc<KeySource>, ApiError> {
        // Files need not declare a namespace.
        let bare = || Arc::new(KeySource::namespace(Metadata { name: search.namespace.into(), ..Metadata::default() }));
        Ok(self.namespaces.find(ObjectRef::named("", search.namespace), search).await?.unwrap_or_else(bare))
    }

    /// Selects the pod's policies, and looks up what they read. `known` spares a second look for them.
    pub async fn select(
        &self,
        pod: &Pod,
        context: &mut Context<'_>,
        known: Option<Arc<PolicySet>>,
        search: Search<'_>,
    ) -> MatchedPolicies {
        let (policies, error) = match known {
            Some(known) => (known, None),
            None => self.policies.current(search).await,
        };
        context.obstacles.extend(error.map(|error| Obstacle::PoliciesUnread(FailedRead::from(&error))));
        let mut namespace_error = None;
        if let Some(mode) = policies.namespace_use() {
            match self.namespace(if mode == PolicyMode::Audit { search.briefly() } else { search }).await {
                Ok(found) => context.namespace = Some(found),
                Err(error) => namespace_error = Some(error),
            }
        }
        let selected = policies.select(PodFacts::of(pod, context));
        if selected.enforced.needs_namespace() {
            context.obstacles.extend(namespace_error.map(|error| read_failed("Namespace", search.namespace, &error)));
        }
        self.find_appwrapper(context, &selected, search).await;
        selected
    }

    /// Whether the webhook's namespaceSelector surely selects the namespace, or surely doesn't.
    pub async fn is_in_scope(&self, scope: Option<&Selector>, search: Search<'_>) -> Option<bool> {
        let Some(scope) = scope else { return Some(true) };
        Some(scope.matches(self.namespace(search).await.ok()?.field(Field::Label)))
    }

    pub async fn job_is_readable(&self, name: &str, uid: &str, search: Search<'_>) -> Result<(), ApiError> {
        self.jobs.find(ObjectRef { namespace: search.namespace, name, uid }, search).await.map(drop)
    }

    /// `nearest` and the Ray objects above it, as far as they could be read.
    pub async fn chain(&self, nearest: Arc<Parent>, search: Search<'_>) -> (Vec<Arc<Parent>>, Option<Obstacle>) {
        let mut chain = vec![nearest];
        while let Some(owner) = chain::next_owner(&chain) {
            match self.owner(owner.kind, &owner.name, &owner.uid, search).await {
                Ok(parent) => chain.push(parent),
                Err(obstacle) => return (chain, obstacle.is_error().then_some(obstacle)),
            }
        }
        (chain, None)
    }

    /// The same from memory alone, for a command's inventory.
    pub fn cached_chain(&self, nearest: Arc<Parent>) -> Vec<Arc<Parent>> {
        let namespace = nearest.namespace.clone();
        let mut chain = vec![nearest];
        while let Some(RayOwner { kind, name, uid }) = chain::next_owner(&chain)
            && let Some(owner) = self.parents(*kind).held(ObjectRef { namespace: &namespace, name, uid })
        {
            chain.push(owner);
        }
        chain
    }

    /// `None` for a pod of a Job that has nothing to do with Ray.
    async fn parent(&self, pod: &Pod, link: Link<'_>, search: Search<'_>) -> Option<Result<Arc<Parent>, Obstacle>> {
        let namespace = search.namespace;
        Some(match link {
            Link::Owner { kind, name, uid } => self.owner(kind, name, uid, search).await,
            Link::Declared { kind, name } => {
                required(self.parents(kind).find(ObjectRef::named(namespace, name), search).await, kind.as_str(), name)
            }
            Link::Label { key, name } => {
                let wanted = ObjectRef::named(namespace, name);
                let current = (self.clusters(), wanted);
                let legacy = (self.parents(ParentKind::LEGACY_CLUSTER), wanted);
                let places = match key {
                    names::RAY_CLUSTER => &[current][..],
                    names::LEGACY_CLUSTER => &[legacy, current],
                    _ => &[current, legacy],
                };
                required(first_of(places, search).await, ParentKind::CLUSTER.as_str(), name)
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
        required(self.find_owner(self.parents(kind), name, uid, search).await, kind.as_str(), name)
    }

    /// A uid shows that its sender can read the namespace, so in a cluster an empty one matches nothing.
    async fn find_owner<T: Record>(&self, store: &Store<T>, name: &str, uid: &str, search: Search<'_>) -> Found<T> {
        if uid.is_empty() && !self.is_from_files {
            return Ok(None);
        }
        store.find(ObjectRef { namespace: search.namespace, name, uid }, search).await
    }

    async fn has<T: Record>(&self, store: &Store<T>, name: &str, uid: &str, search: Search<'_>) -> bool {
        !uid.is_empty() && matches!(self.find_owner(store, name, uid, search).await, Ok(Some(_)))
    }

    /// Whether the object, or one that it names as an owner, is a stored Ray object or Job with that very uid.
    pub async fn confirms_uid(&self, kind: Option<ParentKind>, object: &Metadata, search: Search<'_>) -> bool {
        let owners = object.owner_references.iter();
        let ray_owner = owners
            .clone()
            .find_map(|owner| Some((self.settings.kind_of(owner.group(), &owner.kind)?, &owner.name, &owner.uid)));
        for (kind, name, uid) in kind.map(|kind| (kind, &object.name, &object.uid)).into_iter().chain(ray_owner) {
            if self.has(self.parents(kind), name, uid, search).await {
                return true;
            }
        }
        match owners.clone().find(|owner| owner.group() == "batch" && owner.kind == "Job") {
            Some(job) => self.has(&self.jobs, &job.name, &job.uid, search).await,
            None => false,
        }
    }
}

/// The first that exists. Memory is tried for all before the API server is asked for any, or every pod would pay a read
/// for each better candidate that will never exist.
async fn first_of<T: Record>(places: &[(&Store<T>, ObjectRef<'_>)], search: Search<'_>) -> Found<T> {
    let held = places.iter().find(|(store, wanted)| store.held(*wanted).is_some());
    for (store, wanted) in held.into_iter().chain(places) {
        if let Some(record) = store.find(*wanted, search).await? {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

fn required<T>(found: Found<T>, kind: &'static str, name: &str) -> Result<Arc<T>, Obstacle> {
    found
        .map_err(|error| read_failed(kind, name, &error))?
        .ok_or_else(|| Obstacle::ParentNotFound { kind, name: name.to_owned() })
}

fn read_failed(kind: &str, name: &str, error: &ApiError) -> Obstacle {
    Obstacle::read_failed(format_args!("{kind}/{name}"), error)
}
