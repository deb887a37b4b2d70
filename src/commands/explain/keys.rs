//! Where each key of a live pod came from, and why one is missing.

use super::history::changed_after;
use crate::admit::Admitted;
use crate::commands::live::{InspectError, Live};
use crate::decide::gang::{self, membership::unusable_group};
use crate::decide::keys::creator;
use crate::decide::keys::drift::{unstamped, written};
use crate::decide::keys::held_back;
use crate::decide::{
    Context, Edit, KeyRow, KeyState, Obstacle, Plan, PodFacts, PodReport, Source, Verdict, plan::plan,
};
use crate::model::{Field, Mode, Pod, PolicyMode, StringMapExt, managed_fields::editor_of, names};
use crate::sources::{FIELD_MANAGER, Search};

pub struct KeyExplainer<'a> {
    pub live: &'a Live,
    pub namespace: &'a str,
}

impl KeyExplainer<'_> {
    pub async fn report(&self, pod: &Pod) -> Result<PodReport, InspectError> {
        let inventory = &self.live.admitter.inventory;
        let bare = unstamped(pod, &inventory.settings);
        let Some(admitted) = self.live.admitter.inspect(&bare, None, Search::patient(self.namespace)).await else {
            self.live.confirm_not_ray(pod).await?;
            return Err(InspectError::NotRay(pod.metadata.name.clone()));
        };
        let context = &admitted.context;
        if context.failed_look_ups().any(Obstacle::is_error) {
            return Ok(self.as_it_is(pod, context));
        }
        let plan = admitted.plan();
        let mut report = admitted.report(true);
        for edit in plan.edits.iter().filter(|edit| edit.source != Source::Record) {
            let actual = pod.metadata.field(edit.field).value(edit.key);
            if actual != edit.value.as_deref() {
                let (state, detail) = self.why_not(pod, edit).await;
                report.replace(KeyRow::new(edit.field, edit.key, actual, state, detail));
            }
        }
        for field in Field::BOTH {
            for key in written(&pod.metadata, field, &inventory.settings)
                .into_iter()
                .filter(|key| plan.edits.get(field, key).is_none())
            {
                let (state, detail) = match context.failed_look_ups().next() {
                    None if self.live.installation.settings.is_err() => (
                        KeyState::Unknown,
                        "raystamp wrote it; its source has changed, or the server has other settings".to_owned(),
                    ),
                    Some(obstacle) => (KeyState::ParentNotFound, format!("raystamp wrote it, but now: {obstacle}")),
                    None => (
                        KeyState::ChangedSince,
                        "raystamp wrote it, and its parent or policy has changed since: a new pod would not get it"
                            .to_owned(),
                    ),
                };
                report.replace(KeyRow::new(field, key, pod.metadata.field(field).value(key), state, detail));
            }
        }
        self.add_unselected(&admitted, &mut report);
        self.add_actual_gang(pod, context, &plan, &mut report).await;
        Ok(report)
    }

    /// When a look-up failed, so that what the pod would get is unknown.
    fn as_it_is(&self, pod: &Pod, context: &Context<'_>) -> PodReport {
        context.failed_look_ups().for_each(|obstacle| self.live.note_unread(obstacle.to_string()));
        let mut report = PodReport::outline(pod, context);
        for field in Field::BOTH {
            for key in written(&pod.metadata, field, context.settings) {
                let detail = "raystamp wrote it; its source is unknown, since some objects could not be read";
                report.add(KeyRow::new(field, key, pod.metadata.field(field).value(key), KeyState::Stamped, detail));
            }
        }
        report.add_own(pod, context);
        report.keys.retain(|row| !names::is_marker(&row.key));
        report
    }

    async fn why_not(&self, pod: &Pod, edit: &Edit<'_>) -> (KeyState, String) {
        let wanted = match &edit.value {
            Some(value) => format!("a new pod would get {value:?} from {}", edit.source),
            None => format!("in a new pod it would be overruled by {}", edit.source),
        };
        let was_stamped = Field::BOTH.iter().any(|field| pod.metadata.annotations.value(field.marker()).is_some());
        let editor =
            editor_of(&pod.metadata.managed_fields, edit.field, edit.key).filter(|editor| *editor != FIELD_MANAGER);
        let is_listed = pod
            .metadata
            .annotations
            .value(edit.field.marker())
            .is_some_and(|list| list.split(',').any(|key| key == edit.key));
        if let Some(editor) = editor {
            (KeyState::Edited, format!("someone edited it on the pod, with {editor}; {wanted}"))
        } else if is_listed && !pod.metadata.field(edit.field).contains_key(edit.key) {
            (KeyState::Edited, format!("raystamp wrote it, and someone removed it from the pod; {wanted}"))
        } else if self.live.is_out_of_scope(self.namespace).await {
            (KeyState::WebhookNotCalled, "the webhook's namespaceSelector leaves out this namespace".to_owned())
        } else if self.live.mode == Mode::Audit {
            (KeyState::AuditMode, format!("the server is in Audit mode, and changes no pod; if it enforced, {wanted}"))
        } else if self.live.installation.settings.is_err() {
            let causes =
                "the source has changed, the pod was missed, or the server is in Audit mode or has other settings";
            (KeyState::Unknown, format!("{causes}; {wanted}"))
        } else if was_stamped {
            (KeyState::ChangedSince, format!("its source has changed since the pod was made; {wanted}"))
        } else if changed_after(self.live, self.namespace, edit, pod.metadata.creation_timestamp).await {
            let cause = "its source was edited after the pod was made, so the key is newer or the pod was missed";
            (KeyState::ChangedSince, format!("{cause}; {wanted}"))
        } else {
            (
                KeyState::WebhookNotCalled,
                format!("the webhook was never called for this pod, or could not stamp it; {wanted}"),
            )
        }
    }

    /// Keys that a person might expect: those of policies that don't act on this pod, and the parents' labels.
    fn add_unselected(&self, admitted: &Admitted<'_>, report: &mut PodReport) {
        let Admitted { pod: bare, context, policies, .. } = admitted;
        let mut stored = self.live.admitter.inventory.policies.stored.snapshot("").unwrap_or_default();
        stored.sort_by(|a, b| a.name.cmp(&b.name));
        for entry in stored {
            let policy = &entry.compiled;
            report
                .warnings
                .extend(policy.complaint().map(|cause| format!("the policy {} is invalid: {cause}", policy.name)));
            let detail = match (policy.verdict(PodFacts::of(bare, context)), policy.mode) {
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
                report.add(KeyRow::new(edit.field, edit.key, None, KeyState::NotSelected, &detail));
            }
        }
        for claim in plan(bare, context, &policies.enforced).claims.iter().filter(|claim| claim.is_unknown_fact) {
            let detail = match creator::unrecorded_top(&context.chain) {
                Some(top) => format!("policy {} derives it, and no creator was recorded for {top}", claim.policy),
                None => format!("policy {} derives it from a fact that this pod doesn't have", claim.policy),
            };
            report.add(KeyRow::new(claim.field, claim.key, None, KeyState::Unknown, detail));
        }
        for parent in &context.chain {
            for (key, _) in parent
                .labels
                .pairs()
                .filter(|(key, _)| held_back::installed(context.settings, Field::Label, key).is_none())
            {
                let detail = format!("on {parent}, but no policy copies this label");
                report.add(KeyRow::new(Field::Label, key, None, KeyState::NotSelected, detail));
            }
        }
    }

    async fn add_actual_gang(&self, pod: &Pod, context: &Context<'_>, plan: &Plan<'_>, report: &mut PodReport) {
        let actual = gang::named_group(&pod.metadata.annotations);
        if plan.gang.move_to.is_some() || (actual.is_none() && plan.gang.group().is_some()) {
            let cause = if self.live.mode == Mode::Audit {
                "the server is in Audit mode, so it puts no pod in a gang"
            } else {
                "it is outside the gang that a new pod would join; only deleting it fixes that"
            };
            report.gang.detail = cause.to_owned();
        }
        (report.gang.scheduler, report.gang.pod_group) =
            (pod.scheduler().map(str::to_owned), actual.map(str::to_owned));
        for format in gang::formats() {
            if let Some(name) = context.cluster().and_then(|cluster| cluster.annotations.filled(format.group_key))
                && plan.gang.skipped_group(context) != Some(name)
                && self.live.read(format.resource, self.namespace, name).await.is_ok_and(|group| group.is_null())
            {
                report.warnings.push(unusable_group(name));
            }
        }
    }
}
