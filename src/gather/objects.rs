//! Finds the objects of a target's workload: those above it by their owner references, and those below it by its status.

use std::sync::Arc;

use serde_json::Value;

use super::{Gatherer, Reader, Target};
use crate::decide::Snapshot;
use crate::decide::diagnose::snapshot::{Cluster, Focus, ObjectState};
use crate::model::{APPWRAPPERS, JOBS, Link, Object, PODS, Parent, ParentKind, Pod, Read};
use crate::sources::{Query, Search};

impl Gatherer<'_> {
    /// `None` if the target is not there.
    pub(super) async fn objects_of(&self, target: &Target) -> Option<Snapshot> {
        let mut snapshot = Snapshot::default();
        match target {
            Target::Pod(name) => self.add_around_pod(name, &mut snapshot).await?,
            Target::AppWrapper(name) => self.add_wrapped(self.appwrapper(name).await?, &mut snapshot).await,
            Target::Object(kind, name) if !kind.is_rays() => self.add_declared(*kind, name, &mut snapshot).await?,
            Target::Object(kind, name) => match self.first_called(*kind, name).await {
                Some(object) => {
                    snapshot.focus = if kind.is_cluster() { Focus::Cluster } else { Focus::Workload };
                    self.add_around(object, &mut snapshot).await;
                }
                None if self.reader != Reader::Target => return None,
                None => snapshot.appwrapper = Some(self.wrapper_of(*kind, name).await?),
            },
        }
        let wrapper = snapshot.objects().find_map(|object| object.appwrapper.clone());
        if let (Some(name), None) = (wrapper, &snapshot.appwrapper) {
            snapshot.appwrapper = self.appwrapper(&name).await;
        }
        if let Some(job) = snapshot.owner().filter(|job| {
            job.has_submitter_job && job.status.job_deployment_status == "Running" && job.status.job_status.is_empty()
        }) {
            snapshot.submitter_job =
                self.source.get(&JOBS, &job.name).await.into_found().map(|job| ObjectState::read(JOBS.kind, &job));
        }
        Some(snapshot)
    }

    async fn read(&self, kind: ParentKind, name: &str) -> Read<ObjectState> {
        self.source.get(kind.resource, name).await.map(|object| ObjectState::of_parent(kind, object))
    }

    /// Another API group may have a kind of the same name, as Ray 1.x has RayCluster.
    async fn first_called(&self, kind: ParentKind, name: &str) -> Option<ObjectState> {
        if let Some(object) = self.read(kind, name).await.into_found() {
            return Some(object);
        }
        let namesake = ParentKind::all()
            .find(|other| *other != kind && other.as_str() == kind.as_str() && self.reader == Reader::Target)?;
        self.read(namesake, name).await.into_found()
    }

    async fn appwrapper(&self, name: &str) -> Option<ObjectState> {
        for resource in &APPWRAPPERS {
            if let Read::Found(object) = self.source.get(resource, name).await {
                return Some(ObjectState::read(resource.kind, &object));
            }
        }
        None
    }

    /// An AppWrapper that Kueue holds has none of its objects.
    async fn wrapper_of(&self, kind: ParentKind, name: &str) -> Option<ObjectState> {
        let resource = APPWRAPPERS.first()?;
        let mut found = None;
        let look = |json: &str| {
            let object: Object = serde_json::from_str(json)?;
            let spec: Value = serde_json::from_str(object.spec.get())?;
            let is_it = |component: &Value| {
                let text = |pointer: &str| component.pointer(pointer).and_then(Value::as_str);
                text("/template/kind") == Some(kind.as_str()) && text("/template/metadata/name") == Some(name)
            };
            if spec.get("components").and_then(Value::as_array).is_some_and(|all| all.iter().any(is_it)) {
                found = Some(ObjectState::read(resource.kind, &object));
            }
            Ok(())
        };
        self.source.list(&Query::whole(resource).within(self.source.namespace), look).await;
        found
    }

    /// It stands for the RayClusters below it, as a fleet does, or else for its own pods.
    async fn add_declared(&self, kind: ParentKind, name: &str, snapshot: &mut Snapshot) -> Option<()> {
        let object = self.read(kind, name).await.into_found()?;
        let inventory = &self.admitter.inventory;
        let mut below = inventory.clusters().snapshot(self.source.namespace).unwrap_or_default();
        below.retain(|cluster| {
            let is_target = |parent: &Arc<Parent>| parent.kind == kind && parent.name == name;
            inventory.cached_chain(Arc::clone(cluster)).iter().any(is_target)
        });
        below.sort_by(|a, b| a.name.cmp(&b.name));
        for own in below {
            snapshot.clusters.push(cluster(&own.name, self.read(own.kind, &own.name).await));
        }
        if snapshot.clusters.is_empty() {
            snapshot.clusters.push(cluster(name, Read::Found(object)));
        }
        Some(())
    }

    async fn add_wrapped(&self, wrapper: ObjectState, snapshot: &mut Snapshot) {
        let is_its = |parent: &Parent| parent.appwrapper.as_ref() == Some(&wrapper.name);
        let top = ParentKind::all().filter_map(|kind| self.newest(kind, is_its)).last();
        if let Some(top) = top
            && let Read::Found(object) = self.read(top.kind, &top.name).await
        {
            self.add_around(object, snapshot).await;
        }
        snapshot.appwrapper = Some(wrapper);
    }

    async fn add_around_pod(&self, name: &str, snapshot: &mut Snapshot) -> Option<()> {
        let inventory = &self.admitter.inventory;
        let mut pod = Pod::read(&self.source.get(&PODS, name).await.into_found()?);
        self.source.namespace.clone_into(&mut pod.metadata.namespace);
        snapshot.focus = Focus::Pod(name.to_owned());
        let context = inventory.context(&pod, None, Search::patient(self.source.namespace)).await;
        let parent = match context.as_ref().and_then(|(context, _)| context.chain.first()) {
            Some(parent) => self.read(parent.kind, &parent.name).await.into_found(),
            None => None,
        };
        match (parent, pod.link(&inventory.settings)?) {
            (Some(parent), _) => self.add_around(parent, snapshot).await,
            (None, Link::Owner { name, .. } | Link::Label { name, .. } | Link::Declared { name, .. }) => {
                snapshot.clusters.push(cluster(name, Read::Failed))
            }
            (None, Link::Job { .. }) => {}
        }
        Some(())
    }

    async fn add_around(&self, object: ObjectState, snapshot: &mut Snapshot) {
        let mut above = Vec::new();
        let mut next = object.owner.clone();
        while let Some(owner) = next
            && let Read::Found(found) = self.read(owner.kind, &owner.name).await
            && (found.uid == owner.uid || found.uid.is_empty())
        {
            next = found.owner.clone();
            above.push(found);
        }
        let mut lowest = Some(object);
        while let Some(object) = lowest.take() {
            let Some(child) = object.parent_kind.and_then(|kind| kind.child) else {
                snapshot.clusters.push(cluster(&object.name.clone(), Read::Found(object)));
                break;
            };
            let mut names: Vec<String> =
                object.selected_cluster.iter().cloned().chain(object.status.clusters().map(str::to_owned)).collect();
            names.dedup();
            if names.is_empty() && (child.is_periodic || !object.is_suspended) {
                let is_its = |parent: &Parent| {
                    parent.owner.as_ref().is_some_and(|owner| owner.uid == object.uid && owner.name == object.name)
                };
                names.extend(self.newest(child.kind, is_its).map(|newest| newest.name.clone()));
            }
            for name in names {
                let found = self.read(child.kind, &name).await;
                if child.kind.is_cluster() {
                    snapshot.clusters.push(cluster(&name, found));
                } else {
                    lowest = found.into_found();
                }
            }
            above.insert(0, object);
        }
        snapshot.owners = above;
    }

    fn newest(&self, kind: ParentKind, is_wanted: impl Fn(&Parent) -> bool) -> Option<Arc<Parent>> {
        let all = self.admitter.inventory.parents(kind).snapshot(self.source.namespace)?.into_iter();
        let wanted = all.filter(|parent| is_wanted(parent));
        wanted.max_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)))
    }
}

fn cluster(name: &str, object: Read<ObjectState>) -> Cluster {
    Cluster { name: name.to_owned(), object, pods: Vec::new(), has_more_pods: false }
}
