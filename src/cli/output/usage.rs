//! The table and the CSV of `usage`.

use super::page::{HEADING, NOTICE, PLAIN, Page};
use crate::commands::usage::{Row, Sum, Usage};
use crate::model::requests::spell;

pub fn table(page: &mut Page, usage: &Usage, keys: &[String]) {
    let resources = usage.resources();
    let cells = |mut cells: Vec<String>, sum: &Sum| {
        cells.resize(keys.len().max(1), String::new());
        cells.push(sum.pods.to_string());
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
    heading.extend(["pods"].iter().chain(&resources).map(|name| (*name).to_owned()));

    let mut rows = vec![(HEADING, heading)];
    if !keys.is_empty() {
        rows.extend(usage.rows.iter().map(|row| (PLAIN, cells(values(row, keys).map(value).collect(), &row.sum))));
    }
    rows.push((HEADING, cells(vec!["(total)".to_owned()], &usage.total)));
    page.table(rows);
    usage.warnings.iter().for_each(|warning| page.line(NOTICE, format!("warning: {warning}")));
}

/// Amounts are plain numbers, and there is no total, so that a spreadsheet can add up each column.
pub fn csv(usage: &Usage, keys: &[String]) -> String {
    let resources = usage.resources();
    // Kubernetes lets no label or resource have a quote in it, or start like a formula.
    let quoted = |text: &str| format!("\"{text}\"");
    let heading =
        keys.iter().map(String::as_str).chain(["pods"]).chain(resources.iter().copied()).map(quoted).collect();
    let cells = |row: &Row| -> Vec<String> {
        let values = values(row, keys).map(|value| value.map(quoted).unwrap_or_default());
        let amounts = resources.iter().map(|name| row.sum.amount(name).decimal());
        values.chain([row.sum.pods.to_string()]).chain(amounts).collect()
    };
    std::iter::once(heading).chain(usage.rows.iter().map(cells)).map(|cells| cells.join(",") + "\n").collect()
}

fn values<'a>(row: &'a Row, keys: &'a [String]) -> impl Iterator<Item = Option<&'a str>> {
    keys.iter().map(|key| row.values.get(key)?.as_deref())
}
