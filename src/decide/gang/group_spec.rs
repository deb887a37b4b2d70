//! The PodGroup that a RayCluster should have.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::{cmp::Reverse, sync::Arc};

use serde_json::{Value, json};

use super::batch::Batch;
use super::group_settings::{SettingSource, SettingsReader};
use super::group_size::{self, Sizing};
use super::{
    Choice, GroupFormat, Peer, SourcedField, Stage, choice, interface::SizeFields, meaning_of, pauses_eviction,
};
use crate::decide::keys::{Record, held_back, markers::marked};
use crate::decide::policy::{EnforcedPolicies, PodFacts, PolicySet};
use crate::model::names::{self, DEFAULT_SCHEDULER};
use crate::model::{
    ClusterSpec, Field, GangSize, GroupFields, HEAD_GROUP, KeySource, Parent, ParentKind, Role, RuntimeClass,
    Scheduler, Settings, SizeError, StringMapExt, SubGroup, Switches, Template, chain, pod_group, requests,
    string_map::string_map, syntax,
};

/// Leaves room for the scheduler's keys, and for what other tools add.
const COPIED_BYTES_LIMIT: usize = syntax::ANNOTATIONS_LIMIT / 4 * 3;

/// A cluster whose group is to be planned.
#[derive(Clone, Copy)]
pub struct GangRequest<'a> {
    pub format: &'a GroupFormat,
    /// The cluster first.
    pub chain: &'a [Arc<Parent>],
    pub spec: &'a ClusterSpec,
    pub policies: &'a Arc<PolicySet>,
    pub peers: &'a [Peer<'a>],
    pub stage: Stage<'a>,
    /// Whether the scheduler may evict the gang for being short.
    pub may_evict: bool,
    /// For a group that only pods from a backup name.
    pub restored_name: Option<&'a str>,
}

/// All that a group is planned from.
pub struct GangFacts<'a> {
    pub request: GangRequest<'a>,
    pub settings: &'a Settings,
    pub namespace: Option<&'a KeySource>,
    /// Looked up only for a scheduler that would read it.
    pub appwrapper: Option<&'a KeySource>,
    /// By the name of the RuntimeClass.
    pub overheads: &'a HashMap<&'a str, Arc<RuntimeClass>>,
}

#[derive(Debug)]
pub struct GroupSpec {
    pub scheduler: Scheduler,
    pub name: String,
    pub fields: GroupFields,
    pub sources: Vec<SourcedField>,
    /// On settings that are left out.
    pub warnings: Vec<String>,
    /// A policy that wants the cluster in a queue of another scheduler.
    pub forbidden_by: Option<String>,
    /// For a create.
    pub manifest: Value,
}

impl GangFacts<'_> {
    pub fn plan_group(&self) -> Result<GroupSpec, SizeError> {
        let GangRequest { format, chain, spec, peers, stage, may_evict, restored_name, .. } = self.request;
        let templates = spec.templates.as_ref().map_err(SizeError::clone)?;
        let joining = self.joining(templates);
        // A group is the whole cluster's, so it follows the policies of the first pod in it.
        let policies = joining
            .first()
            .map_or_else(|| self.select(Role::Head, HEAD_GROUP), |first| self.select(first.role, &first.group));
        let holders = self.holders(&joining);
        let mut reader = SettingsReader {
            scheduler: format.scheduler,
            may_evict,
            chain,
            namespace: self.namespace,
            appwrapper: self.appwrapper,
            policies: &policies,
            holders: &holders,
            sources: Vec::new(),
            warnings: Vec::new(),
        };
        let mut fields = (format.read_settings)(&mut reader);

        let everyone = group_size::total(joining.iter().map(|template| template.pods))?;
        let (min_member, asked_by) = reader.min_member(format.min_member_key, everyone).unzip();
        let overhead =
            |template: &&'_ Template| self.overheads.get(&*template.runtime_class).map(|class| &class.overhead);
        let batches = joining
            .iter()
            .map(|template| Batch::new(format, template, overhead(template)))
            .collect::<Result<_, _>>()?;
        if let Stage::Stored(size) = stage {
            fields.size = size.clone();
            record_size(&mut reader, &format.size_fields, size, Some("the stored PodGroup".to_owned()));
        } else {
            // Half a service still serves.
            let is_elastic = chain.iter().any(|parent| parent.kind == ParentKind::SERVICE);
            let is_closed = restored_name.is_some();
            let sizing = Sizing { format, templates, peers, min_member, stage, is_elastic, is_closed };
            fields.size = GangSize { placements: fields.size.placements, ..sizing.size(batches)? };
            record_size(&mut reader, &format.size_fields, &fields.size, asked_by);
        }
        fields.start = Some(stage.record(fields.size.members, min_member.unwrap_or(everyone)));

        let name = restored_name.map(str::to_owned).or(self.our_group()).unwrap_or_default();
        let mut manifest = self.outline(&name, &mut reader);
        // A merge drops the nulls.
        json_patch::merge(&mut manifest, &format.write(&fields));
        let SettingsReader { sources, warnings, .. } = reader;
        let forbidden_by = self.forbidden_by(&policies);
        Ok(GroupSpec { scheduler: format.scheduler, name, fields, sources, warnings, forbidden_by, manifest })
    }

    fn forbidden_by(&self, policies: &EnforcedPolicies) -> Option<String> {
        let policy = policies.with_queue(policies.forced()?.0)?;
        let is_allowed = policies.queue(self.request.format.scheduler).is_some();
        (!is_allowed && !policy.spares(self.request.chain, self.namespace)).then(|| policy.name.clone())
    }

    fn our_group(&self) -> Option<String> {
        self.request.chain.first().map(|cluster| pod_group::name_for(&cluster.uid))
    }

    fn select(&self, role: Role, group: &str) -> EnforcedPolicies {
        let parent = self.request.chain.first().map(|cluster| &**cluster);
        self.request.policies.select(PodFacts { role, group: Some(group), parent, namespace: self.namespace }).enforced
    }

    /// Whether this template's pods will be in the group, if they come with that scheduler.
    fn joins(&self, template: &Template, scheduler: &str) -> bool {
        let GangRequest { format, chain, .. } = self.request;
        let policies = self.select(template.role, &template.group);
        let choice = choice::choose(template.role, Some(scheduler), None, chain, self.settings, &policies);
        let names_another =
            template.annotations.filled(format.group_key).is_some_and(|name| Some(name) != self.our_group().as_deref());
        matches!(choice, Choice::Gang(chosen, _) if chosen == format.scheduler)
            && !template.has_scheduling_group
            && (!names_another || (format.grouping.regroups)(&template.annotations, chain, true))
    }

    /// The templates whose pods will be in this group.
    fn joining<'t>(&self, templates: &'t [Template]) -> Vec<&'t Template> {
        let (plain, rest): (Vec<_>, Vec<_>) =
            templates.iter().partition(|template| self.joins(template, &template.scheduler));
        // Another webhook or operator may move pods to the scheduler, which no template shows. A member shows it.
        let members = self.request.peers.iter().filter(|peer| peer.is_member);
        let present: HashSet<(Role, &str)> =
            members.filter_map(|peer| Some((peer.role, peer.pod.group(peer.role)?))).collect();
        let is_moved = |template: &&Template| {
            &*template.scheduler == DEFAULT_SCHEDULER && present.contains(&(template.role, &template.group))
        };
        let name = choice::usual_name(self.request.format.scheduler, self.settings);
        let (Some(name), true) = (name, plain.is_empty() || rest.iter().any(is_moved)) else { return plain };
        let joins_if_moved = |template: &&Template| {
            self.joins(template, if template.scheduler == DEFAULT_SCHEDULER { name } else { &template.scheduler })
        };
        templates.iter().filter(joins_if_moved).collect()
    }

    /// The templates, then the members with what they didn't get from raystamp.
    fn holders<'s>(&'s self, joining: &[&'s Template]) -> Vec<SettingSource<'s>> {
        let templates = joining.iter().map(|template| SettingSource {
            name: if template.role == Role::Head {
                "the head's template".to_owned()
            } else {
                format!("the template of the group {}", template.group)
            },
            template_task: Some(self.request.format.task_for(template).into_owned()),
            labels: template.labels.clone(),
            annotations: template.annotations.clone(),
            priority_class: &template.priority_class,
        });
        // The newest pod of each group is enough to show what another webhook or operator adds.
        let mut members: Vec<&Peer<'_>> = self.request.peers.iter().filter(|peer| peer.is_member).collect();
        members.sort_by_key(|Peer { pod, role, .. }| {
            (*role, pod.group(*role), Reverse(pod.metadata.creation_timestamp), &*pod.metadata.name)
        });
        members.dedup_by_key(|peer| (peer.role, peer.pod.group(peer.role)));
        let pods = members.into_iter().map(|Peer { pod, .. }| {
            let record = Record::read(&pod.metadata);
            let own = |field: Field| {
                let stamped = marked(&pod.metadata, field);
                let is_ours =
                    |key: &str| stamped.contains(key) || (meaning_of(key).is_some() && record.protects(field, key));
                string_map(
                    pod.metadata
                        .field(field)
                        .pairs()
                        .filter(|(key, value)| !is_ours(key) && !pauses_eviction(key, value)),
                )
            };
            SettingSource {
                name: "the pod".to_owned(),
                template_task: None,
                labels: own(Field::Label),
                annotations: own(Field::Annotation),
                priority_class: &pod.priority_class,
            }
        });
        templates.chain(pods).collect()
    }

    /// What is set once: the name, the owner, and the chain's ordinary annotations.
    fn outline(&self, name: &str, reader: &mut SettingsReader<'_>) -> Value {
        let Some(cluster) = self.request.chain.first() else { return Value::Null };
        let mut annotations = BTreeMap::new();
        let switches = Switches::of(self.request.chain);
        let mut bytes = 0;
        for (parent, key, value) in chain::entries(self.request.chain, Field::Annotation) {
            let is_ordinary =
                held_back::rule(Field::Annotation, key).is_none() && !(self.request.format.is_setting)(key);
            let fits = bytes + key.len() + value.len() <= COPIED_BYTES_LIMIT;
            if is_ordinary && fits && reader.policies.lets_through(key, &switches) && !annotations.contains_key(key) {
                bytes += key.len() + value.len();
                annotations.insert(key, value);
                reader.record(&format!("annotation {key}"), Some((value, parent.to_string())));
            }
        }
        let mut labels = BTreeMap::from([(names::MANAGED_BY, pod_group::MANAGER)]);
        if self.request.format.grouping.copies_labels {
            for (_, key, value) in chain::entries(self.request.chain, Field::Label) {
                let is_ordinary =
                    held_back::rule(Field::Label, key).is_none() && !(self.request.format.is_setting)(key);
                if is_ordinary && reader.policies.excluded_by(Field::Label, key).is_none() {
                    labels.entry(key).or_insert(value);
                }
            }
        }
        labels.extend(syntax::is_label_value(&cluster.name).then_some((names::RAY_CLUSTER, &*cluster.name)));
        // blockOwnerDeletion would need the right to update clusters' finalizers.
        let owner = json!({"apiVersion": self.request.spec.api_version, "kind": "RayCluster", "name": cluster.name, "uid": cluster.uid, "controller": true});
        json!({
            "apiVersion": self.request.format.resource.api_version(),
            "kind": self.request.format.resource.kind,
            "metadata": {"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]},
            "status": (self.request.format.initial_status)(),
        })
    }
}

fn record_size(reader: &mut SettingsReader<'_>, names: &SizeFields, size: &GangSize, asked_by: Option<String>) {
    let mut record = |field: &str, items: Vec<String>, source: &str| {
        reader.record(field, (!items.is_empty()).then(|| (items.join(", "), source.to_owned())));
    };
    let replicas = "the replicas of the groups that join";
    record(names.members, vec![size.members.to_string()], asked_by.as_deref().unwrap_or(replicas));
    record(names.tasks, size.tasks.iter().map(|(task, count)| format!("{task} {count}")).collect(), replicas);
    let amounts = requests::spelled(&size.resources).into_iter().map(|(name, amount)| format!("{name} {amount}"));
    record(names.resources, amounts.collect(), "those pods' requests, with what KubeRay and RuntimeClasses add");
    let sub_group = |group: &SubGroup| format!("{} {} of {}", group.name, group.required, group.size);
    record(names.sub_groups, size.sub_groups.iter().map(sub_group).collect(), "numOfHosts, and each group's minimum");
}
