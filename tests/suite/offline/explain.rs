//! `explain -f`.

use std::collections::BTreeSet;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::{
    prelude::*,
    states::{self, State, title, verdict_in},
    testbed::process::Finished,
};

fn explain(target: &str, objects: &[Value], flags: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    raystamp(&[&["explain", &target.to_lowercase(), "-f", file.path().to_str().unwrap()], flags].concat())
}

fn first_with(verdict: &str) -> State {
    states::all().into_iter().find(|state| state.verdict == verdict).unwrap()
}

#[test]
fn each_state_has_its_answer() {
    let fault = |state: &State| state.fault_in(&state.explain(&["-o", "json"]).ok());
    let faults: Vec<String> = states::all().iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_manual_lists_each_reason_that_the_states_show_and_no_other() {
    let page = std::fs::read_to_string(root().join("docs/stuck-jobs.md")).unwrap();
    let table = page.split_once("| Reason |").unwrap().1.lines().skip(2).take_while(|line| line.starts_with('|'));
    let listed: BTreeSet<&str> = table.filter_map(|row| row.split('`').nth(1)).collect();
    let shown = states::all().into_iter().filter_map(|state| Some(state.verdict.split_once(' ')?.1)).collect();
    assert_eq!(listed, shown);
}

/// Evidence goes missing as it does in life: a whole kind was not saved, or an event has expired.
#[test]
fn with_less_evidence_no_reason_is_wrong_and_nothing_turns_green() {
    let all = states::all();
    let faults = in_parallel(all.len(), 2, |seed| {
        let state = &all[seed];
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed as u8; 32]);
        let piece = |object: &Value| match object["kind"].as_str().unwrap() {
            "Event" => title(object),
            kind => kind.to_owned(),
        };
        let kept_kinds = ["AppWrapper", state.target.split('/').next().unwrap()];
        let pieces: BTreeSet<String> =
            state.objects.iter().map(piece).filter(|piece| !kept_kinds.contains(&&**piece)).collect();
        let mut losses: BTreeSet<Vec<&String>> = pieces.iter().map(|piece| vec![piece]).collect();
        losses.extend((0..4).map(|_| pieces.iter().filter(|_| random.random_bool(0.5)).collect()));

        let fault = |lost: Vec<&String>| {
            let left: Vec<Value> =
                state.objects.iter().filter(|object| !lost.contains(&&piece(object))).cloned().collect();
            let (verdict, words) = verdict_in(&State { objects: left, ..state.clone() }.explain(&["-o", "json"]).ok());
            let is_green =
                |verdict: &str| ["running", "succeeded"].contains(&verdict) && !words.contains("not checked");
            let is_true = |reason: &str| {
                reason == "unknown" || state.verdict.ends_with(reason) || state.lesser_reasons.contains(&reason)
            };
            let is_right =
                verdict.split(' ').nth(1).is_none_or(is_true) && (!is_green(&verdict) || verdict == state.verdict);
            (!is_right).then(|| format!("{} {:?} without {lost:?}: {verdict}: {words}", state.verdict, state.words))
        };
        losses.into_iter().filter_map(fault).collect::<Vec<_>>()
    });
    assert!(faults.concat().is_empty(), "{:#?}", faults.concat());
}

#[test]
fn a_file_without_the_target_names_what_it_holds() {
    let objects: Vec<Value> =
        first_with("failed job_failed").objects.into_iter().map(|object| object.namespace("default")).collect();
    explain("rayjob/typo", &objects, &[]).assert_error(&["RayJob/typo", "RayJob/j in default", "4 of the kind Pod"]);
    explain("rayjob/j", &objects, &["-n", "other"]).assert_error(&["namespace other", "RayJob/j in default"]);
    explain("rayjob/j", &[], &[]).assert_error(&["no object"]);
}

#[test]
fn a_containers_message_is_cut_and_stays_text() {
    let state = first_with("starting config");
    let noise = format!("\\u001b[2J\\r\\n{}", "long ".repeat(100_000));
    let objects: Vec<Value> = serde_json::from_str(&json!(state.objects).to_string().replace("token", &noise)).unwrap();
    let printed = explain(&state.target, &objects, &[]).ok();
    assert!(printed.len() < 1500 && !printed.contains(['\u{1b}', '\r']), "{printed}");
    let leads: Vec<_> = printed.lines().take(3).map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(leads, ["RayCluster/c", "Pending:", "Fix:"]);
}

#[test]
fn a_status_that_cannot_be_read_is_named() {
    let parent = cluster("c");
    let pod =
        head(&parent).merged(json!({"metadata": {"name": "p"}, "status": {"containerStatuses": [{"ready": "no"}]}}));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!([parent, pod]).to_string()).unwrap();
    let run = raystamp(&["explain", "raycluster/c", "-f", file.path().to_str().unwrap()]);
    let said = run.stdout + &run.stderr;
    assert!(said.contains("could not read the status of Pod/p: containerStatuses[0].ready"), "{said}");
}

#[test]
fn a_saved_namespace_may_have_more_values_than_other_files() {
    let state = first_with("starting config");
    let other = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "unread": vec![1; 4000]});
    let objects = [state.objects.clone(), vec![other; 400]].concat();
    assert_eq!(state.fault_in(&explain(&state.target, &objects, &["-o", "json"]).ok()), None);
}
