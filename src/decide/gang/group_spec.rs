//! The PodGroup that a RayCluster should have.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    group_settings::{SettingsReader, SourcedField, Speaker},
    group_size::{self, Batch, OnlyPlaced, Peer},
    scheduler::{self, Choice},
};
use crate::{
    decide::{
        keys::{held_back, markers::marked},
        policy::selection::{PolicySet, Selectable, Selection},
    },
    model::{
        chain,
        cluster_spec::{ClusterSpec, SizeError, Template},
        key_source::KeySource,
        metadata::Field,
        names::{self, DEFAULT_SCHEDULER},
        parent::Parent,
        pod_group::{self, GangSize, GroupFields, SubGroup, VOLCANO_KEYS},
        policy::Scheduler,
        queue::RuntimeClass,
        requests,
        role::{HEAD_GROUP, Role},
        settings::Settings,
        string_map::{StringMapExt, string_map},
        switches::Switches,
        syntax,
    },
};

/// Leaves room for Volcano's keys, and for what other tools add.
const COPIED_BYTES_LIMIT: usize = syntax::ANNOTATIONS_LIMIT / 4 * 3;

/// All that a group is drawn up from.
pub struct GangFacts<'a> {
    pub settings: &'a Settings,
    /// The cluster first.
    pub chain: &'a [Arc<Parent>],
    pub spec: &'a ClusterSpec,
    pub namespace: Option<&'a KeySource>,
    pub policies: &'a Arc<PolicySet>,
    /// By the name of the RuntimeClass.
    pub overheads: &'a HashMap<&'a str, Arc<RuntimeClass>>,
    pub peers: &'a [Peer<'a>],
    pub only_placed: Option<OnlyPlaced>,
}

#[derive(Debug)]
pub struct GroupSpec {
    pub fields: GroupFields,
    pub sources: Vec<SourcedField>,
    /// On settings that are left out.
    pub warnings: Vec<String>,
    /// Whether the cluster asks for the group, and lacks pods that would join it.
    pub awaits_pods: bool,
    /// For a create.
    pub manifest: Value,
}

impl GangFacts<'_> {
    pub fn draw_up(&self) -> Result<GroupSpec, SizeError> {
        let templates = self.spec.templates.as_ref().map_err(SizeError::clone)?;
        let joining = self.joining(templates);
        // A group is the whole cluster's, so it follows the policies of the first pod in it.
        let policies = joining
            .first()
            .map_or_else(|| self.select(Role::Head, HEAD_GROUP), |first| self.select(first.role, &first.group));
        let speakers = self.speakers(&joining);
        let mut reader = SettingsReader {
            chain: self.chain,
            namespace: self.namespace,
            policies: &policies,
            speakers: &speakers,
            sources: Vec::new(),
            warnings: Vec::new(),
        };
        let mut fields = reader.fields();

        let asked = reader.min_member(group_size::total(joining.iter().map(|template| template.pods))?);
        let overhead =
            |template: &&'_ Template| self.overheads.get(&*template.runtime_class).map(|class| &class.overhead);
        let batches =
            joining.iter().map(|template| Batch::new(template, overhead(template))).collect::<Result<_, _>>()?;
        fields.size = group_size::size(
            batches,
            templates,
            self.peers,
            asked.as_ref().map(|(count, _)| *count),
            self.only_placed,
        )?;
        record_size(&mut reader, &fields.size, asked.map(|(_, source)| source));

        let mut manifest = self.outline(&mut reader);
        // A merge drops the nulls.
        json_patch::merge(&mut manifest, &fields.to_json());
        let is_asked_for = templates.iter().any(|template| self.joins(template, &template.scheduler));
        let awaits_pods = is_asked_for && !self.spec.is_delegated && !fields.size.tasks.is_empty();
        Ok(GroupSpec { fields, sources: reader.sources, warnings: reader.warnings, awaits_pods, manifest })
    }

    fn select(&self, role: Role, group: &str) -> Selection {
        let parent = self.chain.first().map(|cluster| &**cluster);
        self.policies.select(Selectable { role, group: Some(group), parent, namespace: self.namespace }).enforced
    }

    /// Whether this template's pods will be in the group, if they come with that scheduler.
    fn joins(&self, template: &Template, scheduler: &str) -> bool {
        let ours = self.chain.first().map(|cluster| pod_group::name_for(&cluster.uid));
        let policies = self.select(template.role, &template.group);
        let choice = scheduler::choose(template.role, Some(scheduler), self.chain, self.settings, &policies);
        let own_group = template.annotations.filled(names::GROUP_NAME);
        matches!(choice, Choice::Gang(Scheduler::Volcano, _)) && (own_group.is_none() || own_group == ours.as_deref())
    }

    /// The templates whose pods will be in this group.
    fn joining<'t>(&self, templates: &'t [Template]) -> Vec<&'t Template> {
        let (plain, rest): (Vec<_>, Vec<_>) =
            templates.iter().partition(|template| self.joins(template, &template.scheduler));
        // Another webhook or operator may move pods to Volcano, which no template shows. A member shows it.
        let members = self.peers.iter().filter(|peer| peer.is_member);
        let present: HashSet<(Role, &str)> =
            members.filter_map(|peer| Some((peer.role, peer.pod.group(peer.role)?))).collect();
        let is_moved = |template: &&Template| {
            &*template.scheduler == DEFAULT_SCHEDULER && present.contains(&(template.role, &template.group))
        };
        match self.settings.volcano_schedulers.first().filter(|_| plain.is_empty() || rest.iter().any(is_moved)) {
            None => plain,
            Some(volcano) => {
                let moved = |template: &&'t Template| {
                    self.joins(
                        template,
                        if &*template.scheduler == DEFAULT_SCHEDULER { volcano } else { &template.scheduler },
                    )
                };
                templates.iter().filter(moved).collect()
            }
        }
    }

    /// The templates, then the members with what they didn't get from raystamp.
    fn speakers<'s>(&'s self, joining: &[&'s Template]) -> Vec<Speaker<'s>> {
        let templates = joining.iter().map(|template| Speaker {
            name: if template.role == Role::Head {
                "the head's template".to_owned()
            } else {
                format!("the template of the group {}", template.group)
            },
            is_template: true,
            labels: template.labels.clone(),
            annotations: template.annotations.clone(),
            priority_class: &template.priority_class,
        });
        // The newest pod of each group is enough to show what another webhook or operator adds.
        let mut members: Vec<&Peer<'_>> = self.peers.iter().filter(|peer| peer.is_member).collect();
        members.sort_by_key(|peer| {
            (
                peer.role,
                peer.pod.group(peer.role),
                Reverse(peer.pod.metadata.creation_timestamp),
                &*peer.pod.metadata.name,
            )
        });
        members.dedup_by_key(|peer| (peer.role, peer.pod.group(peer.role)));
        let pods = members.into_iter().map(|Peer { pod, .. }| {
            let own = |field: Field| {
                let stamped = marked(&pod.metadata, field);
                string_map(pod.metadata.field(field).pairs().filter(|(key, _)| !stamped.contains(key)))
            };
            Speaker {
                name: "the pod".to_owned(),
                is_template: false,
                labels: own(Field::Label),
                annotations: own(Field::Annotation),
                priority_class: &pod.priority_class,
            }
        });
        templates.chain(pods).collect()
    }

    /// What is set once: the name, the owner, and the chain's ordinary annotations.
    fn outline(&self, reader: &mut SettingsReader<'_>) -> Value {
        let Some(cluster) = self.chain.first() else { return Value::Null };
        let mut annotations = BTreeMap::new();
        let switches = Switches::of(self.chain);
        let mut bytes = 0;
        for (parent, key, value) in chain::entries(self.chain, Field::Annotation) {
            let is_ordinary = held_back::rule(Field::Annotation, key).is_none()
                && !VOLCANO_KEYS.contains(&key)
                && ![names::TOPOLOGY_MODE, names::TOPOLOGY_TIER_ANNOTATION].contains(&key);
            let fits = bytes + key.len() + value.len() <= COPIED_BYTES_LIMIT;
            if is_ordinary && fits && reader.policies.lets_through(key, &switches) && !annotations.contains_key(key) {
                bytes += key.len() + value.len();
                annotations.insert(key, value);
                reader.record(&format!("annotation {key}"), Some((value, parent.to_string())));
            }
        }
        let mut labels = BTreeMap::from([(names::MANAGED_BY, pod_group::MANAGER)]);
        labels.extend(syntax::is_label_value(&cluster.name).then_some((names::RAY_CLUSTER, &*cluster.name)));
        // blockOwnerDeletion would need the right to update clusters' finalizers.
        let owner = json!({"apiVersion": self.spec.api_version, "kind": "RayCluster", "name": cluster.name, "uid": cluster.uid, "controller": true});
        json!({
            "apiVersion": "scheduling.volcano.sh/v1beta1",
            "kind": "PodGroup",
            "metadata": {"name": pod_group::name_for(&cluster.uid), "labels": labels, "annotations": annotations, "ownerReferences": [owner]},
            "status": {"phase": "Pending"},
        })
    }
}

fn record_size(reader: &mut SettingsReader<'_>, size: &GangSize, asked_by: Option<String>) {
    let mut record = |field: &str, items: Vec<String>, source: &str| {
        reader.record(field, (!items.is_empty()).then(|| (items.join(", "), source.to_owned())));
    };
    let replicas = "the replicas of the groups that join";
    record("minMember", vec![size.members.to_string()], asked_by.as_deref().unwrap_or(replicas));
    record("minTaskMember", size.tasks.iter().map(|(task, count)| format!("{task} {count}")).collect(), replicas);
    let amounts = requests::spelled(&size.resources).into_iter().map(|(name, amount)| format!("{name} {amount}"));
    record("minResources", amounts.collect(), "those pods' requests, with what KubeRay and RuntimeClasses add");
    let sub_group = |group: &SubGroup| format!("{} {} of {}", group.name, group.min_sub_groups, group.sub_group_size);
    record("subGroupPolicy", size.sub_groups.iter().map(sub_group).collect(), "numOfHosts, and each group's minimum");
}
