use std::{fs, path::Path};

use super::{pages, prose};

/// The anchors that GitHub gives to a page's headings. A repeated heading gets a number.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in prose(page).lines().filter(|line| line.starts_with('#')) {
        let heading = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        let plain: String = heading.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect();
        let mut candidates = [plain.clone()].into_iter().chain((1..).map(|number| format!("{plain}-{number}")));
        anchors.push(candidates.find(|anchor| !anchors.contains(anchor)).unwrap());
    }
    anchors
}

/// The targets of `[text](target)` and of `[name]: target`.
fn targets(page: &str) -> Vec<String> {
    let text: String = prose(page).split('`').step_by(2).collect();
    let inline = text.split("](").skip(1).filter_map(|rest| rest.split([')', ' ']).next());
    let named = text.lines().filter_map(|line| line.strip_prefix('[')?.split_once("]: ")?.1.split(' ').next());
    inline.chain(named).map(str::to_owned).collect()
}

fn broken_links(file: &Path) -> Vec<String> {
    let is_broken = |target: &String| {
        let (path, anchor) = target.split_once('#').unwrap_or((target, ""));
        let linked = if path.is_empty() { file.to_owned() } else { file.with_file_name(path) };
        let has_anchor = |page: String| anchors(&page).iter().any(|found| found == anchor);
        !(linked.exists() && (anchor.is_empty() || fs::read_to_string(linked).is_ok_and(has_anchor)))
    };
    let relative = targets(&fs::read_to_string(file).unwrap()).into_iter().filter(|target| !target.contains(':'));
    relative.filter(is_broken).collect()
}

#[test]
fn each_relative_link_leads_to_a_file_and_a_heading() {
    let in_page = |page: &Path| broken_links(page).iter().map(|link| format!("{}: {link}", page.display())).collect();
    let broken: Vec<String> = pages().iter().flat_map(|page| -> Vec<String> { in_page(page) }).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let text = "# What it can't `do`\n## Twice\n## Twice\n```sh\n# Comment\n[x](in-code.md)\n```\n\
                [a](#what-it-cant-do) [b](a.md#twice-1) [c](https://example.com/#x) `[d](in-span.md)`\n\
                [`e`](gone.md) [f](#comment) [g](a.md#twice-2)\n[h]: lost.md\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["gone.md", "#comment", "a.md#twice-2", "lost.md"]);
}
