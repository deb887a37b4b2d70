//! A plan as people and scripts read it. `preview` and `explain` both print this.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::audit_mode::try_audited;
use crate::decide::gang::{self, GroupSpec, Membership, SourcedField, membership::unusable_group};
use crate::decide::keys::{KeyState, Reason, Source, held_back, record};
use crate::decide::policy::{MatchedPolicies, Shortfalls};
use crate::decide::{Context, GroupLookup, Plan};
use crate::model::{Field, GroupFields, Pod, Role, Scheduler, StringMapExt, names, requests};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PodReport {
    pub role: Role,
    pub group: Option<String>,
    pub parents: Vec<String>,
    pub policies: Vec<String>,
    /// Sorted by field, then key.
    pub keys: Vec<KeyRow>,
    pub gang: GangReport,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KeyRow {
    pub field: Field,
    pub key: String,
    /// What the pod has. `None` if it lacks the key.
    pub value: Option<String>,
    pub state: KeyState,
    /// The source, or the reason.
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GangReport {
    pub scheduler: Option<String>,
    pub pod_group: Option<String>,
    pub detail: String,
    #[serde(flatten)]
    pub size: Option<SizeReport>,
    /// The scheduler, if it makes the group itself.
    #[serde(skip)]
    pub left_to: Option<Scheduler>,
    #[serde(rename = "kaiQueue", skip_serializing_if = "Option::is_none")]
    pub schedulers_queue: Option<String>,
    /// Each field of raystamp's group with its source, and the whole PodGroup. Of an object's pods, only the first has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<SourcedField>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub manifest: Value,
}

/// Of a group that raystamp makes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SizeReport {
    pub min_member: u32,
    pub min_resources: BTreeMap<String, String>,
    pub queue: Option<String>,
    /// Where the group goes, whether or not it names a queue.
    #[serde(skip)]
    pub queue_name: String,
}

impl GangReport {
    pub fn describe(&mut self, group: &GroupSpec, whole: bool) {
        let GroupFields { size, queue, .. } = &group.fields;
        self.size = Some(SizeReport {
            min_member: size.members,
            min_resources: requests::spelled(&size.resources),
            queue: queue.clone(),
            queue_name: group.fields.queue_name().to_owned(),
        });
        if gang::has_queue_label(group.scheduler) {
            self.schedulers_queue.get_or_insert_with(|| group.fields.queue_name().to_owned());
        }
        if whole {
            self.fields = group.sources.clone();
            self.manifest = group.manifest.clone();
        }
    }
}

impl KeyRow {
    pub fn new(field: Field, key: &str, value: Option<&str>, state: KeyState, detail: impl ToString) -> Self {
        Self { field, key: key.to_owned(), value: value.map(str::to_owned), state, detail: detail.to_string() }
    }
}

impl PodReport {
    pub fn new(pod: &Pod, context: &Context<'_>, selected: &MatchedPolicies, plan: &Plan<'_>) -> Self {
        let mut report = Self {
            policies: selected.enforced.applied.iter().map(|policy| policy.name.clone()).collect(),
            gang: GangReport {
                scheduler: plan.gang.move_to.or(pod.scheduler()).map(str::to_owned),
                pod_group: plan.gang.group().map(str::to_owned),
                detail: plan.gang.to_string(),
                ..GangReport::default()
            },
            warnings: context.obstacles.iter().map(ToString::to_string).collect(),
            ..Self::outline(pod, context)
        };
        if let Membership::LeftToScheduler(queue) = plan.gang.membership {
            report.gang.left_to = plan.gang.scheduler;
            report.gang.schedulers_queue = queue.map(str::to_owned);
        } else if let GroupLookup::Found(group) = &context.group
            && plan.gang.scheduler.is_some_and(gang::has_queue_label)
        {
            report.gang.schedulers_queue = Some(group.fields.queue_name().to_owned());
        }
        for edit in plan.edits.iter().filter(|edit| edit.source != Source::Record) {
            let state = if edit.value.is_some() { KeyState::Stamped } else { KeyState::Removed };
            report.add(KeyRow::new(edit.field, edit.key, edit.value.as_deref(), state, edit.source));
        }
        // A gang's keys are derived for the pod even though the cluster's copies of them are skipped.
        for skip in plan.skips.iter().filter(|skip| {
            !matches!(skip.reason, Reason::HeldBack(_)) || pod.metadata.field(skip.field).value(skip.key).is_none()
        }) {
            let value = pod.metadata.field(skip.field).value(skip.key);
            let detail = format!("{} (offered by {})", skip.reason, skip.source);
            report.add(KeyRow::new(skip.field, skip.key, value, skip.reason.state(), detail));
        }
        report.add_own(pod, context);
        report.warnings.extend(
            context.switches.warnings.iter().cloned().chain(plan.gang.skipped_group(context).map(unusable_group)),
        );
        report
            .warnings
            .extend(plan.gang.unapplied(pod, context, &selected.enforced).map(|unapplied| unapplied.to_string()));
        let mut unmet = Shortfalls::default();
        unmet.add(pod, context, &selected.enforced, &plan.edits, None);
        report.warnings.extend(unmet.iter().map(|shortfall| shortfall.to_string()));
        let trials = try_audited(pod, context, selected, plan, &mut Shortfalls::default());
        report.warnings.extend(trials.iter().map(|trial| format!("audit: {trial}")));
        report
    }

    /// What the pod itself shows, with no keys yet.
    pub fn outline(pod: &Pod, context: &Context<'_>) -> Self {
        Self {
            role: context.role,
            group: context.worker_group(pod).map(str::to_owned),
            parents: context.chain.iter().map(ToString::to_string).collect(),
            policies: Vec::new(),
            keys: Vec::new(),
            gang: GangReport {
                scheduler: pod.scheduler().map(str::to_owned),
                pod_group: gang::named_group(&pod.metadata.annotations).map(str::to_owned),
                detail: "as the pod has it".to_owned(),
                ..GangReport::default()
            },
            warnings: Vec::new(),
        }
    }

    pub fn add_own(&mut self, pod: &Pod, context: &Context<'_>) {
        let is_derived =
            |key: &str| key == names::APPWRAPPER || (key != names::GANG_MEMBER && gang::meaning_of(key).is_some());
        for field in Field::BOTH {
            // An operator's identity labels are on every pod, and are no one's question.
            let is_news = |key: &str| {
                (field == Field::Annotation && !record::is_part(key))
                    || is_derived(key)
                    || (field == Field::Label && held_back::installed(context.settings, field, key).is_none())
            };
            for (key, value) in pod.metadata.field(field).pairs().filter(|(key, _)| is_news(key)) {
                let derived = (is_derived(key) || gang::pauses_eviction(key, value)) && !pod.metadata.uid.is_empty();
                let detail =
                    if derived { "from the pod's template, or derived when the pod was made" } else { "the pod's own" };
                self.add(KeyRow::new(field, key, Some(value), KeyState::Own, detail));
            }
        }
    }

    /// Adds a row, unless its key has one.
    pub fn add(&mut self, row: KeyRow) {
        if let Err(place) = self.keys.binary_search_by(|other| (other.field, &other.key).cmp(&(row.field, &row.key))) {
            self.keys.insert(place, row);
        }
    }

    pub fn replace(&mut self, row: KeyRow) {
        self.keys.retain(|other| (other.field, &other.key) != (row.field, &row.key));
        self.add(row);
    }
}
