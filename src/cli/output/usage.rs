//! The table and the CSV of `usage`.

use super::page::{HEADING, NOTICE, PLAIN, Page};
use crate::commands::usage::idle::{Entry, Idleness};
use crate::decide::bill::{Bill, Row, Sum};
use crate::model::requests::spell;
use crate::model::{Quantity, text::printable};

pub fn table(page: &mut Page, bill: &Bill, keys: &[String]) {
    let resources = bill.resources();
    let cells = |mut cells: Vec<String>, sum: &Sum| {
        cells.resize(keys.len().max(1), String::new());
        cells.extend([sum.pods.to_string(), sum.gpus.decimal()]);
        cells.extend(resources.iter().map(|name| match *name {
            "cpu" => sum.amount(name).decimal(),
            _ => spell(name, sum.amount(name)),
        }));
        cells
    };
    // No label's value has brackets, so none can pass for these two words.
    let value =
        |value: Option<&str>| value.map_or("(none)", |value| if value.is_empty() { "\"\"" } else { value }).to_owned();
    let mut heading = keys.to_vec();
    heading.resize(keys.len().max(1), String::new());
    heading.extend(["pods", "gpus"].iter().chain(&resources).map(|name| (*name).to_owned()));

    let mut rows = vec![(HEADING, heading)];
    if !keys.is_empty() {
        rows.extend(bill.rows.iter().map(|row| (PLAIN, cells(values(row).map(value).collect(), &row.sum))));
    }
    rows.push((HEADING, cells(vec!["(total)".to_owned()], &bill.total)));
    let others = &bill.other_pods;
    if others.gpus > Quantity::default() {
        let sum = Sum { pods: others.pods, gpus: others.gpus, ..Sum::default() };
        let mut row = cells(vec!["(not Ray)".to_owned()], &sum);
        row.truncate(row.len() - resources.len());
        rows.push((PLAIN, row));
    }
    page.table(rows);
    bill.warnings.iter().for_each(|warning| page.line(NOTICE, format!("warning: {warning}")));
}

/// Amounts are plain numbers, and there is no total, so that a spreadsheet can add up each column.
pub fn csv(bill: &Bill, keys: &[String]) -> String {
    let resources = bill.resources();
    // Kubernetes lets no label or resource have a quote in it, or start like a formula.
    let quoted = |text: &str| format!("\"{text}\"");
    let heading = keys
        .iter()
        .map(String::as_str)
        .chain(["pods"])
        .chain(resources.iter().copied())
        .chain(["gpus"])
        .map(quoted)
        .collect();
    let cells = |row: &Row| -> Vec<String> {
        let values = values(row).map(|value| value.map(quoted).unwrap_or_default());
        let amounts = resources.iter().map(|name| row.sum.amount(name).decimal());
        values.chain([row.sum.pods.to_string()]).chain(amounts).chain([row.sum.gpus.decimal()]).collect()
    };
    std::iter::once(heading).chain(bill.rows.iter().map(cells)).map(|cells| cells.join(",") + "\n").collect()
}

fn values(row: &Row) -> impl Iterator<Item = Option<&str>> {
    row.values.iter().map(|(_, value)| value.as_deref())
}

const IDLE_COLUMNS: [&str; 6] = ["state", "namespace", "workload", "gpus", "since", "why"];

fn idle_rows(idleness: &Idleness) -> impl Iterator<Item = [String; 6]> {
    let row = |state: &str, Entry { namespace, target, gpus, since, why, .. }: &Entry| {
        let since = since.map(|time| format!("{time:.0}")).unwrap_or_default();
        [state.to_owned(), namespace.clone(), target.clone(), gpus.clone(), since, why.clone()]
    };
    let idle = idleness.idle.iter().map(move |entry| row("idle", entry));
    idle.chain(idleness.unknown.iter().map(move |entry| row("unknown", entry)))
}

pub fn idle_table(page: &mut Page, idleness: &Idleness) {
    if idleness.idle.is_empty() && idleness.unknown.is_empty() {
        return page.line(PLAIN, "No workload holds accelerators and does nothing.");
    }
    let heading = (HEADING, IDLE_COLUMNS.map(str::to_owned));
    page.table(std::iter::once(heading).chain(idle_rows(idleness).map(|row| (PLAIN, row))).collect());
}

/// No cell starts with a tenant's own choice of character, so none can pass for a formula.
pub fn idle_csv(idleness: &Idleness) -> String {
    let line = |cells: [String; 6]| {
        cells.map(|cell| format!("\"{}\"", printable(&cell).replace('"', "\"\""))).join(",") + "\n"
    };
    std::iter::once(IDLE_COLUMNS.map(str::to_owned)).chain(idle_rows(idleness)).map(line).collect()
}
