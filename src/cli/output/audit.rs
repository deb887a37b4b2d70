//! The table of `audit`.

use std::collections::{BTreeMap, BTreeSet};

use super::page::{BAD, HEADING, NOTICE, PLAIN, Page, some_of, value_cell};
use crate::commands::adoption::Adoption;
use crate::commands::audit::{Audit, ClusterDrift, Trial, Unrecorded};
use crate::decide::Change;
use crate::model::names;

pub fn audit(page: &mut Page, audit: &Audit, closing: &str) {
    audit.clusters.iter().for_each(|drift| cluster(page, drift));
    for refusal in &audit.refusals {
        page.gap();
        page.line(HEADING, format!("{} in {} would be refused if it were new", refusal.object, refusal.namespace));
        refusal.reasons.iter().for_each(|reason| page.line(BAD, format!("  {reason}")));
    }
    page.gap();
    for Trial { finding, pods } in &audit.trials {
        page.line(NOTICE, format!("In Audit mode: {finding} ({})", some_of(pods)));
    }
    for Adoption { namespace, object, creator, error } in &audit.adoptions {
        match error {
            Some(error) => page.line(BAD, format!("No creator was recorded for {object} in {namespace}: {error}")),
            None => page.line(
                PLAIN,
                format!("{object} in {namespace} gets the creator {}", creator.as_deref().unwrap_or_default()),
            ),
        }
    }
    if audit.losing_creator > 0 {
        let advice = "To keep it, add --fix --creator-from KEY, with the label that names the creator";
        page.line(
            NOTICE,
            format!("{} pods will lose their creator's key when they are replaced. {advice}.", audit.losing_creator),
        );
    }
    unrecorded(page, &audit.unrecorded);
    if !audit.orphans.is_empty() {
        page.line(
            NOTICE,
            format!(
                "The parent of these pods was not found, so the keys that come from it were not checked: {}",
                some_of(&audit.orphans)
            ),
        );
    }
    if !audit.unselected.is_empty() {
        let namespaces = some_of(&Vec::from_iter(&audit.unselected));
        page.line(
            NOTICE,
            format!("These namespaces were not checked, since the webhook doesn't select them: {namespaces}"),
        );
    }
    audit.warnings.iter().for_each(|warning| page.line(NOTICE, format!("warning: {warning}")));
    let (differing, all) = (audit.pods().count(), audit.checked + audit.orphans.len());
    page.line(PLAIN, format!("{differing} of {all} Ray pods differ.{closing}"));
    let on_trial: BTreeSet<&String> = audit.trials.iter().flat_map(|trial| &trial.pods).collect();
    if !on_trial.is_empty() {
        let count = on_trial.len();
        page.line(
            NOTICE,
            format!("{count} of {all} would differ or break a rule if the policies in Audit mode were enforced."),
        );
    }
}

fn unrecorded(page: &mut Page, pods: &[Unrecorded]) {
    let mut outcomes = BTreeMap::<String, Vec<String>>::new();
    for Unrecorded { namespace, pod } in pods {
        let outcome = match &pod.error {
            Some(error) => format!(
                "The record of protected keys could not be written on these pods ({})",
                error.replace(&pod.name, "<pod>")
            ),
            None if pod.fixed => "These pods were given the record that protects their keys".to_owned(),
            None => {
                "These pods have the right keys, but lack the record that protects them, which --fix writes".to_owned()
            }
        };
        outcomes.entry(outcome).or_default().push(format!("{namespace}/{}", pod.name));
    }
    outcomes.iter().for_each(|(outcome, names)| page.line(NOTICE, format!("{outcome}: {}", some_of(names))));
}

fn cluster(page: &mut Page, cluster: &ClusterDrift) {
    let mut changes = BTreeMap::<&Change, Vec<&str>>::new();
    let mut troubles = BTreeMap::<String, Vec<&str>>::new();
    for pod in &cluster.pods {
        // Markers follow from the other changes, and are shown only where there is no other.
        let is_marker = |change: &&Change| names::is_marker(&change.key);
        let only_markers = pod.drift.changes.iter().all(|change| is_marker(&change));
        for change in pod.drift.changes.iter().filter(|change| only_markers || !is_marker(change)) {
            changes.entry(change).or_default().push(&pod.name);
        }
        let failed = pod.error.iter().map(|error| format!("failed: {}", error.replace(&pod.name, "<pod>")));
        for trouble in pod
            .drift
            .cannot_fix
            .iter()
            .map(|what| format!("cannot fix {what}"))
            .chain(pod.drift.unmet.iter().cloned())
            .chain(failed)
        {
            troubles.entry(trouble).or_default().push(&pod.name);
        }
    }
    page.gap();
    page.line(HEADING, format!("{} in {}", cluster.parent, cluster.namespace));
    let row = |(change, pods): (&&Change, &Vec<&str>)| {
        let [from, to] = [&change.from, &change.to].map(|value| value_cell(value.as_deref()));
        (NOTICE, [change.field.to_string(), change.key.clone(), from, to, some_of(pods)])
    };
    if !changes.is_empty() {
        let heading = (PLAIN, ["FIELD", "KEY", "HAS", "SHOULD HAVE", "PODS"].map(str::to_owned));
        page.table(std::iter::once(heading).chain(changes.iter().map(row)).collect());
    }
    troubles.iter().for_each(|(trouble, pods)| page.line(BAD, format!("  {trouble} ({})", some_of(pods))));
}
