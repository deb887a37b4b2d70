//! The tables of keys, for `preview` and `explain`.

use super::page::{BAD, GOOD, HEADING, NOTICE, PLAIN, Page, value_cell};
use crate::commands::preview::ObjectPreview;
use crate::decide::{GangReport, KeyRow, KeyState, PodReport, SourcedField};
use crate::model::{Role, text::shortened};

pub fn previews(page: &mut Page, objects: &[ObjectPreview]) {
    if objects.is_empty() {
        page.line(PLAIN, "The files are valid, and have no pod or Ray object to preview.");
    }
    for object in objects {
        let title = format!("{} {}/{}", object.kind, object.namespace, object.name);
        if object.pods.is_empty()
            || !object.labels.is_empty()
            || !object.refusals.is_empty()
            || !object.warnings.is_empty()
        {
            page.gap();
            page.line(HEADING, &title);
            object.labels.iter().for_each(|(key, value)| page.line(GOOD, format!("  gets the label {key}={value}")));
            object.refusals.iter().for_each(|refusal| page.line(BAD, format!("  REFUSED: {refusal}")));
            warnings(page, &object.warnings);
        }
        object.pods.iter().for_each(|pod| report(page, &title, pod));
    }
}

pub fn report(page: &mut Page, title: &str, pod: &PodReport) {
    let group = match &pod.group {
        Some(group) if pod.role == Role::Worker => format!(" {group}"),
        _ => String::new(),
    };
    page.gap();
    page.line(HEADING, format!("{title}: {}{group}", pod.role.name()));
    for (label, names) in
        [("parents", &pod.parents), ("policies", &pod.policies)].into_iter().filter(|(_, names)| !names.is_empty())
    {
        page.line(PLAIN, format!("  {label}: {}", names.join(", ")));
    }
    page.line(PLAIN, format!("  gang: {}", gang(&pod.gang)));
    if !pod.gang.fields.is_empty() {
        let heading = ["PODGROUP FIELD", "VALUE", "SOURCE"].map(str::to_owned);
        let row =
            |field: &SourcedField| [field.field.clone(), shortened(field.value.clone(), 100), field.source.clone()];
        page.table(
            std::iter::once(heading).chain(pod.gang.fields.iter().map(row)).map(|cells| (PLAIN, cells)).collect(),
        );
    }
    let row = |row: &KeyRow| {
        let style = match row.state {
            KeyState::Stamped => GOOD,
            KeyState::Own => PLAIN,
            _ => NOTICE,
        };
        let value = value_cell(row.value.as_deref());
        (style, [row.field.to_string(), row.key.clone(), value, row.state.code().replace('_', " "), row.detail.clone()])
    };
    if !pod.keys.is_empty() {
        let heading = (PLAIN, ["FIELD", "KEY", "VALUE", "STATE", "SOURCE OR REASON"].map(str::to_owned));
        page.table(std::iter::once(heading).chain(pod.keys.iter().map(row)).collect());
    }
    warnings(page, &pod.warnings);
}

fn gang(gang: &GangReport) -> String {
    let on = gang.scheduler.as_deref().unwrap_or_default();
    if let (Some(scheduler), None) = (gang.left_to, &gang.pod_group) {
        let queue = gang.schedulers_queue.clone().unwrap_or_else(|| format!("of {}'s choice", scheduler.name()));
        return format!("on {on}: {}; queue {queue}", gang.detail);
    }
    let Some(group) = &gang.pod_group else { return format!("none: {}", gang.detail) };
    let size = gang.size.as_ref().map(|size| {
        let resources: String = size.min_resources.iter().map(|(name, amount)| format!(", {name} {amount}")).collect();
        format!("; minMember {}{resources}, queue {}", size.min_member, size.queue_name)
    });
    format!("{group} on {on}: {}{}", gang.detail, size.unwrap_or_default())
}

fn warnings(page: &mut Page, warnings: &[String]) {
    warnings.iter().for_each(|warning| page.line(NOTICE, format!("  warning: {warning}")));
}
