//! Where each key of a live pod came from, why one is missing, and why the pod waits.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    history::History,
    live::{InspectError, Live, pod_of},
};
use crate::{
    admit::pod::Admitted,
    decide::{
        admission::report::{KeyRow, PodReport},
        context::Context,
        gang::{
            membership::unusable_group,
            pending::{self, Diagnosis, Evidence},
        },
        keys::{
            drift::{unstamped, written},
            edit::{Edit, Source},
            held_back,
        },
        plan::{Plan, plan},
        policy::selection::{Selectable, Verdict},
    },
    model::{
        metadata::Field,
        names,
        parent::{Parent, ParentKind},
        pod::{Link, Pod},
        policy::PolicyMode,
        ray_spec::RayObject,
    },
    sources::{
        inventory::search::Search,
        kube::{
            api_server::{ApiError, Query},
            resources::{LEGACY_CLUSTERS, POD_GROUPS, PODS, QUEUES, RAY_CLUSTERS},
        },
        pod_groups::writer::Writes,
    },
};

#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The pods that this holds for. Empty for a role that has no pod yet.
    pub pods: Vec<String>,
    #[serde(flatten)]
    pub report: PodReport,
    pub pending: Option<Diagnosis>,
}

pub struct Explainer<'a> {
    live: &'a Live,
    namespace: &'a str,
    /// The namespace's unfinished Ray pods.
    pods: &'a [Pod<'static>],
    history: History,
}

impl<'a> Explainer<'a> {
    pub fn new(live: &'a Live, namespace: &'a str, pods: &'a [Pod<'static>]) -> Self {
        Self { live, namespace, pods, history: History::default() }
    }

    pub async fn pod(&mut self, name: &str) -> Result<Explanation, InspectError> {
        let object = self.live.read(&PODS, self.namespace, name).await?;
        if object.is_null() {
            return Err(InspectError::NotFound(format!("pod {name}"), self.namespace.to_owned()));
        }
        let pod = pod_of(&object)?;
        let on_volcano = self
            .live
            .admitter
            .inventory
            .settings
            .volcano_schedulers
            .iter()
            .any(|name| Some(name.as_str()) == pod.scheduler());
        let pending =
            if on_volcano && pending::is_unplaced(&object) { Some(self.diagnose(&pod, &object).await?) } else { None };
        Ok(Explanation { pods: vec![name.to_owned()], report: self.report(&pod).await?, pending })
    }

    /// One explanation for each set of alike pods, or what the pods would get if there are none.
    pub async fn cluster(&mut self, name: &str) -> Result<Vec<Explanation>, InspectError> {
        let mut kind = ParentKind::Cluster;
        let mut object = self.live.read(&RAY_CLUSTERS, self.namespace, name).await?;
        if object.is_null() {
            (kind, object) = (ParentKind::LegacyCluster, self.live.read(&LEGACY_CLUSTERS, self.namespace, name).await?);
        }
        if object.is_null() {
            return Err(InspectError::NotFound(format!("RayCluster {name}"), self.namespace.to_owned()));
        }
        let mut explanations = self.alike_pods(name).await?;
        if explanations.is_empty() {
            let cluster = RayObject::deserialize(&object)
                .map_err(|error| InspectError::Read(format!("RayCluster {name}"), ApiError::from(error)))?;
            let parent = Parent::new(kind, cluster.metadata.clone());
            let reports =
                self.live.admitter.report_expected(parent, &cluster.spec, Search::patient(self.namespace)).await;
            explanations.extend(reports.into_iter().map(|(report, _)| Explanation {
                pods: Vec::new(),
                report,
                pending: None,
            }));
        }
        explanations.sort_by(|a, b| (a.report.role, &a.report.group).cmp(&(b.report.role, &b.report.group)));
        // The group is one for all of them.
        let described = explanations
            .iter_mut()
            .map(|explanation| &mut explanation.report.gang)
            .filter(|gang| !gang.fields.is_empty());
        for gang in described.skip(1) {
            gang.fields.clear();
            gang.manifest = Value::Null;
        }
        Ok(explanations)
    }

    /// Pods are alike if they have the same keys, and either all have a node or all wait behind the same gates.
    async fn alike_pods(&mut self, cluster: &str) -> Result<Vec<Explanation>, InspectError> {
        let query = Query { fields: Some("spec.nodeName=".to_owned()), ..Query::whole(&PODS).within(self.namespace) };
        let unbound: Vec<Value> =
            self.live.api.list_all(&query).await.map_err(|error| InspectError::Read("pods".to_owned(), error))?;
        let waiting: HashMap<&str, Vec<String>> = unbound
            .iter()
            .filter(|pod| pending::is_unplaced(pod))
            .filter_map(|pod| Some((pod.pointer("/metadata/name")?.as_str()?, pending::gates(pod))))
            .collect();
        let mut sets = Vec::<(_, Explanation)>::new();
        let parent_labels = &self.live.admitter.inventory.settings.parent_labels;
        for pod in self.pods.iter().filter(|pod| pod.link(parent_labels).and_then(Link::cluster_name) == Some(cluster))
        {
            let report = self.report(pod).await?;
            let gates = waiting.get(&*pod.metadata.name);
            match sets.iter_mut().find(|(others, earlier)| *others == gates && earlier.report == report) {
                Some((_, earlier)) => earlier.pods.push(pod.metadata.name.to_string()),
                None => sets.push((gates, self.pod(&pod.metadata.name).await?)),
            }
        }
        Ok(sets.into_iter().map(|(_, explanation)| explanation).collect())
    }

    async fn report(&mut self, pod: &Pod<'_>) -> Result<PodReport, InspectError> {
        let inventory = &self.live.admitter.inventory;
        let mut bare = unstamped(pod, &inventory.settings);
        bare.metadata.uid = pod.metadata.uid.clone();
        let Some(admitted) = self.live.admitter.admit(&bare, None, Search::patient(self.namespace), Writes::None).await
        else {
            self.live.confirm_not_ray(pod).await?;
            return Err(InspectError::NotRay(pod.metadata.name.to_string()));
        };
        let context = &admitted.context;
        if let Some(obstacle) = context.failed_look_ups().find(|obstacle| obstacle.is_error()) {
            return Err(InspectError::LookUp(obstacle.clone()));
        }
        let plan = admitted.plan();
        let mut report = admitted.report(true);
        for edit in plan.edits.iter().filter(|edit| edit.source != Source::Record) {
            let actual = pod.metadata.field(edit.field).get(edit.key);
            if actual != edit.value.as_deref() {
                let (state, detail) = self.why_not(pod, edit).await?;
                report.replace(KeyRow::new(edit.field, edit.key, actual, state, detail));
            }
        }
        for field in Field::BOTH {
            for key in written(&pod.metadata, field, &inventory.settings)
                .into_iter()
                .filter(|key| plan.edits.get(field, key).is_none())
            {
                let (state, detail) = match context.failed_look_ups().next() {
                    Some(obstacle) => (obstacle.code(), format!("raystamp wrote it, but now: {obstacle}")),
                    None => (
                        "changed_since",
                        "raystamp wrote it, and its parent or policy has changed since: a new pod would not get it"
                            .to_owned(),
                    ),
                };
                report.replace(KeyRow::new(field, key, pod.metadata.field(field).get(key), state, detail));
            }
        }
        self.add_unselected(&admitted, &mut report);
        self.add_actual_gang(pod, context, &plan, &mut report).await;
        Ok(report)
    }

    async fn why_not(&mut self, pod: &Pod<'_>, edit: &Edit<'_>) -> Result<(&'static str, String), InspectError> {
        let wanted = match &edit.value {
            Some(value) => format!("a new pod would get {value:?} from {}", edit.source),
            None => format!("a new pod would lose it to {}", edit.source),
        };
        let was_stamped = Field::BOTH.iter().any(|field| pod.metadata.annotations.get(field.marker()).is_some());
        Ok(if self.live.is_out_of_scope(self.namespace).await {
            ("webhook_not_called", "the webhook's namespaceSelector leaves out this namespace".to_owned())
        } else if was_stamped {
            ("changed_since", format!("its source has changed since the pod was made; {wanted}"))
        } else if self.history.changed_after(self.live, self.namespace, edit, &pod.metadata.creation_timestamp).await? {
            let cause = "its source was edited after the pod was made, so the key is newer or the pod was missed";
            ("changed_since", format!("{cause}; {wanted}"))
        } else {
            (
                "webhook_not_called",
                format!("the webhook was never called for this pod, or could not stamp it; {wanted}"),
            )
        })
    }

    /// Keys that a person might expect: those of policies that don't act on this pod, and the parents' labels.
    fn add_unselected(&self, admitted: &Admitted<'_>, report: &mut PodReport) {
        let Admitted { pod: bare, context, policies, .. } = admitted;
        let mut stored = self.live.admitter.inventory.policies.stored.snapshot().unwrap_or_default();
        stored.sort_by(|a, b| a.name.cmp(&b.name));
        for entry in stored {
            let policy = &entry.compiled;
            report
                .warnings
                .extend(policy.complaint().map(|cause| format!("the policy {} is invalid: {cause}", policy.name)));
            let detail = match (policy.verdict(Selectable::of(bare, context)), policy.mode) {
                (Verdict::Selected, PolicyMode::Enforce) => continue,
                (Verdict::Selected, PolicyMode::Audit) => format!("policy {} is in Audit mode", policy.name),
                (Verdict::Undecided, _) => format!("policy {} selects by a parent that was not found", policy.name),
                (Verdict::LeftOut(field), _) => {
                    format!("policy {} does not select this pod: see its {field}", policy.name)
                }
            };
            let policies = policies.enforced.with(policy);
            for edit in plan(bare, context, &policies)
                .edits
                .iter()
                .filter(|edit| edit.source.policy() == Some(&policy.name) && edit.value.is_some())
            {
                report.add(KeyRow::new(edit.field, edit.key, None, "not_selected", &detail));
            }
        }
        for parent in &context.chain {
            for (key, _) in parent
                .labels
                .iter()
                .filter(|(key, _)| held_back::installed(context.settings, Field::Label, key).is_none())
            {
                let detail = format!("on {parent}, but no policy copies this label");
                report.add(KeyRow::new(Field::Label, key, None, "not_selected", detail));
            }
        }
    }

    async fn add_actual_gang(&self, pod: &Pod<'_>, context: &Context<'_>, plan: &Plan<'_>, report: &mut PodReport) {
        let actual = pod.metadata.annotations.filled(names::GROUP_NAME);
        if plan.gang.move_to.is_some() || (actual.is_none() && plan.gang.group().is_some()) {
            report.gang.detail =
                "it is outside the gang that a new pod would join; only deleting it mends that".to_owned();
        }
        (report.gang.scheduler, report.gang.pod_group) =
            (pod.scheduler().map(str::to_owned), actual.map(str::to_owned));
        let named = context.cluster().and_then(|cluster| cluster.annotations.filled(names::GROUP_NAME));
        if let Some(name) = named.filter(|name| !report.warnings.contains(&unusable_group(name)))
            && self.live.read(&POD_GROUPS, self.namespace, name).await.is_ok_and(|group| group.is_null())
        {
            report.warnings.push(unusable_group(name));
        }
    }

    async fn diagnose(&self, pod: &Pod<'_>, object: &Value) -> Result<Diagnosis, InspectError> {
        let name = pod.metadata.annotations.filled(names::GROUP_NAME);
        let group = self.live.read(&POD_GROUPS, self.namespace, name.unwrap_or_default()).await?;
        let queue = self.live.read(&QUEUES, "", pending::queue_of(&group).unwrap_or_default()).await?;
        let members = self
            .pods
            .iter()
            .filter(|other| name.is_some() && other.metadata.annotations.get(names::GROUP_NAME) == name);
        Ok(pending::diagnose(&Evidence { pod: object, group: &group, queue: &queue, members: members.count() as u64 }))
    }
}
