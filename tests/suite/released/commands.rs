//! The command line and the server's routes, with no cluster.

use std::{fs, process::Command};

use tempfile::TempDir;

use super::{Arrays, RELEASES, assert_kept, fixture, fixture_path};
use crate::{
    prelude::*,
    testbed::process::{Daemon, Finished, RAYSTAMP},
};

/// A subcommand's flags and arguments in the shape of flags.yaml, whatever their order, headings and descriptions.
fn help_of(subcommand: &str) -> Value {
    let help = raystamp(&[subcommand, "--help"]).ok();
    let mut entries: Vec<Vec<&str>> = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  ")) {
        // Descriptions are indented further.
        if !line.starts_with("       ") && line.trim().starts_with(['-', '<', '[']) {
            entries.push(Vec::new());
        }
        entries.last_mut().into_iter().for_each(|entry| entry.push(line.trim()));
    }
    let describe = |lines: &Vec<&str>| {
        let text = lines.join(" ");
        let note = |name: &str| Some(text.rsplit_once(&format!("[{name}: "))?.1.split_once(']')?.0);
        let usage: Vec<_> = lines[0].split("  ").next().unwrap().split([' ', ',']).collect();
        let long = usage.iter().find(|word| word.starts_with("--"));
        let listed = lines.iter().filter_map(|line| line.strip_prefix("- ")?.split(':').next());
        let values: Vec<_> =
            note("possible values").into_iter().flat_map(|list| list.split(", ")).chain(listed).collect();
        let description = json!({
            "short": usage.iter().find(|word| word.len() == 2 && word.starts_with('-')),
            "switch": usage.last() == long,
            "env": note("env").and_then(|setting| setting.split('=').next()),
            "default": note("default"),
            "values": values,
        });
        (long.map_or("argument", |long| long.trim_end_matches('.')).to_owned(), description)
    };
    entries.iter().map(describe).collect()
}

fn preview(variables: &[(&str, &str)], objects: &[Value], flags: &[&str]) -> Finished {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("objects.json");
    fs::write(&file, json!(objects).to_string()).unwrap();
    finish(Command::new(RAYSTAMP).envs(variables.iter().copied()).args(["preview", "-f"]).arg(file).args(flags))
}

#[test]
fn every_subcommand_keeps_its_flags_variables_defaults_and_values() {
    for release in RELEASES {
        for (subcommand, flags) in fixture(&format!("{release}/flags.yaml"))["subcommands"].as_object().unwrap() {
            assert_kept(subcommand, flags, &help_of(subcommand), Arrays::AsSets);
        }
    }
    for flag in ["-V", "--version", "-h", "--help"] {
        assert!(raystamp(&[flag]).ok().contains("raystamp"));
    }
}

#[test]
fn defaults_and_values_that_the_help_gives_only_in_prose_stay() {
    let previewed: Value = serde_json::from_str(&preview(&[], &[cluster("c")], &["-o", "json"]).ok()).unwrap();
    assert_eq!(previewed["objects"][0]["namespace"], "default");
    for (other, port) in [("--admin-listen=127.0.0.1:0", 9443), ("--listen=127.0.0.1:0", 8080)] {
        let mut serve = Command::new(RAYSTAMP);
        let daemon = Daemon::start(serve.args(["serve", other, "--objects"]).arg(fixture_path("0.1.0/objects.yaml")));
        // If the port is taken, the error names it.
        until("the default port", || [":", "port "].iter().any(|lead| daemon.log().contains(&format!("{lead}{port}"))));
    }
    for level in ["error", "warn", "info", "debug"] {
        raystamp(&["serve", "--log-level", level, "--objects", "no-such-file"]).assert_error(&["no-such-file"]);
    }
}

#[test]
fn variables_take_effect() {
    let objects = [
        gang("c").annotation("a", "1"),
        policy("p", json!({"labels": {"set": {"team": "ml"}}})),
        plain_pod().label("mine/cluster", "c").spec(json!({"schedulerName": "mine"})),
    ];
    let labelled = ("RAYSTAMP_PARENT_LABEL", "other,mine/cluster");
    let run = |variables: &[_], flags: &[&str]| preview(variables, &objects, &[flags, &["-o", "json"]].concat()).ok();
    assert_ne!(run(&[labelled], &[]), run(&[], &[]));
    for (name, value, flag) in [
        ("RAYSTAMP_PARENT_BY_LABEL", "false", "--parent-by-label=false"),
        ("RAYSTAMP_POD_GROUPS", "false", "--pod-groups=false"),
        ("RAYSTAMP_POLICIES", "false", "--policies=false"),
        ("RAYSTAMP_VOLCANO_SCHEDULER", "mine,volcano", "--volcano-scheduler=mine,volcano"),
    ] {
        let by_variable = run(&[labelled, (name, value)], &[]);
        assert_eq!(by_variable, run(&[], &["--parent-label=mine/cluster", flag]), "{name}");
        assert_ne!(by_variable, run(&[labelled], &[]), "{name}");
    }
}

#[test]
fn preview_keeps_its_json_and_yaml() {
    let file = fixture_path("0.1.0/objects.yaml");
    for format in ["json", "yaml"] {
        let printed = raystamp(&["preview", "-f", file.to_str().unwrap(), "-o", format]).ok();
        assert_kept(
            format,
            &fixture("0.1.0/preview.json"),
            &serde_saphyr::from_str(&printed).unwrap(),
            Arrays::InOrder,
        );
    }
}

#[test]
fn preview_exits_1_for_a_refusal_and_every_command_exits_2_for_bad_input() {
    let refused = preview(&[], &[cluster("c"), policy("p", json!({"labels": {"require": ["k"]}}))], &["-o", "json"]);
    let printed: Value = serde_json::from_str(&refused.stdout).unwrap();
    assert!(refused.code == 1 && printed["objects"][0]["refusals"][0].is_string(), "{printed}");
    for args in [
        &["preview", "-f", "no-such-file"][..],
        &["serve", "--objects", "no-such-file"],
        &["serve", "--on-error", "no-such-action"],
        &["explain", "pod", "--kubeconfig", "no-such-file"],
        &["audit", "--kubeconfig", "no-such-file"],
        &["doctor", "--kubeconfig", "no-such-file"],
    ] {
        raystamp(args).assert_error(&["no-such-"]);
    }
}

#[test]
fn the_server_keeps_its_routes_and_exits_0_on_sigterm() {
    let parent = cluster("c").annotation("a", "1");
    let objects = [parent.clone(), policy("p", json!({"annotations": {"require": ["a"]}}))];
    for (mode, enforces, outcomes) in
        [("--mode=enforce", true, ["patched", "denied"]), ("--mode=audit", false, ["would_patch", "would_deny"])]
    {
        let (mut server, _folder) = Server::with_objects(&objects, &[mode, "--shutdown-delay=0s"]);
        assert_eq!(["/healthz", "/readyz", "/metrics"].map(|route| server.admin(route).code), [200; 3]);
        assert_eq!(server.mutate(&head(&parent)).annotation_at("a"), enforces.then_some("1"));
        assert_eq!(server.review("/validate", &review_of(&parent))["allowed"], true);
        assert_eq!(server.review("/validate", &review_of(&cluster("bare")))["allowed"], !enforces);
        assert_eq!(outcomes.map(|outcome| server.metric("reviews_total", &format!("outcome=\"{outcome}\""))), [1.0; 2]);
        server.daemon.signal("TERM");
        until_eq("the exit", || server.daemon.exit_status().and_then(|status| status.code()), Some(0));
    }
}
