//! The answers of `explain`.

use serde_json::json;

use super::page::{BAD, GOOD, HEADING, NOTICE, PLAIN, Page, some_of};
use super::pods::report;
use crate::commands::explain::list::{Line, ListOptions, Listed};
use crate::commands::explain::{Explained, Explanation};
use crate::decide::{Answer, Diagnosis, ReasonCode, State, Summary};
use crate::model::text::shortened;

const CAUSE_WIDTH: usize = 160;

pub fn explanation(page: &mut Page, explained: &Explained) {
    let Answer { state, detail, pending, failure } = &explained.answer;
    let style = match state {
        State::Running | State::Succeeded if pending.is_none() => GOOD,
        State::Failing | State::Failed => BAD,
        _ => NOTICE,
    };
    let detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    let verb = match state {
        State::Failed | State::Succeeded => "has",
        State::Starting if pending.as_ref().is_some_and(|pending| pending.summary.reason != ReasonCode::ScalingUp) => {
            "has trouble"
        }
        _ => "is",
    };
    page.line(style, format!("{} {verb} {}{detail}", explained.target, json!(state).as_str().unwrap_or_default()));
    let is_own = |pending: &&Diagnosis| failure.as_ref().is_none_or(|failure| failure.summary != pending.summary);
    pending.iter().filter(is_own).for_each(|diagnosis| reason(page, "", "Pending", diagnosis));
    let is_past = !matches!(state, State::Failing | State::Failed) && failure != pending;
    failure.iter().for_each(|diagnosis| reason(page, "", if is_past { "Earlier" } else { "Failure" }, diagnosis));
    explained.warnings.iter().for_each(|warning| page.line(NOTICE, format!("warning: {warning}")));
    for Explanation { pods, report: pod, pending } in &explained.explanations {
        let title = match pods.len() {
            0 => "No pod yet".to_owned(),
            1 => some_of(pods),
            count => format!("{count} pods ({})", some_of(pods)),
        };
        report(page, &title, pod);
        let is_news = |own: &&Diagnosis| {
            explained.answer.pending.as_ref().is_none_or(|first| first.summary.reason != own.summary.reason)
        };
        pending.iter().filter(is_news).for_each(|diagnosis| reason(page, "  ", "Pending", diagnosis));
    }
}

fn reason(page: &mut Page, indent: &str, label: &str, diagnosis: &Diagnosis) {
    let Summary { reason, cause, fix } = &diagnosis.summary;
    page.line(
        if *reason == ReasonCode::ScalingUp { NOTICE } else { BAD },
        format!("{indent}{label}: {cause} [{}]", reason.code()),
    );
    page.line(HEADING, format!("{indent}Fix: {fix}"));
    if let (Some(phase), Some(queue)) = (&diagnosis.phase, &diagnosis.queue) {
        let members = diagnosis.members;
        let wanted = diagnosis.min_member.unwrap_or(0);
        let state = diagnosis.queue_state.as_deref().unwrap_or("not seen");
        page.line(
            PLAIN,
            format!("{indent}  group: {phase}, members {members}, minMember {wanted}; queue {queue}: {state}"),
        );
    }
    diagnosis.evidence.iter().for_each(|quote| page.line(PLAIN, format!("{indent}  {quote}")));
}

pub fn list(page: &mut Page, listed: &Listed, options: ListOptions) {
    let row = |line: &Line| {
        let is_failing = matches!(line.state, State::Failing | State::Failed);
        let found = if is_failing { line.failure.as_ref().or(line.pending.as_ref()) } else { line.pending.as_ref() };
        let [reason, cause] = found.map_or(["-".to_owned(), String::new()], |found| {
            [found.summary.reason.code(), shortened(found.summary.cause.clone(), CAUSE_WIDTH)]
        });
        let state = json!(line.state).as_str().unwrap_or_default().to_owned();
        (
            if found.is_some() { NOTICE } else { PLAIN },
            [line.namespace.clone(), line.target.clone(), state, reason, cause],
        )
    };
    if !listed.workloads.is_empty() {
        let heading = (HEADING, ["NAMESPACE", "WORKLOAD", "STATE", "REASON", "CAUSE"].map(str::to_owned));
        page.table(std::iter::once(heading).chain(listed.workloads.iter().map(row)).collect());
    }
    let troubled = listed.workloads.iter().filter(|line| line.has_trouble()).count();
    page.line(PLAIN, format!("{troubled} of {} workloads are stuck or failing.", listed.checked));
    if !options.with_logs {
        page.line(PLAIN, "Add --logs to find the jobs that wait inside Ray.");
    }
    listed.warnings.iter().for_each(|warning| page.line(NOTICE, format!("warning: {warning}")));
}
