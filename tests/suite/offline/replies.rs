use std::process::Command;

use crate::{
    manual::{blocks, read},
    prelude::*,
    testbed::process::{Daemon, RAYSTAMP},
};

#[test]
fn the_readmes_first_command_prints_no_warning_and_a_curl_line_that_returns_a_patch() {
    let readme = read("README.md");
    let arguments = blocks(&readme, "sh")[0].strip_prefix("cargo run -- ").unwrap();
    let flags = arguments.split_whitespace().chain(["--listen", "0", "--admin-listen", "0"]);
    let daemon = Daemon::start(Command::new(RAYSTAMP).current_dir(root()).args(flags));
    until("the curl line", || daemon.log().ends_with("'\n\n"));
    let log = daemon.log();
    let line = log.lines().find(|line| line.starts_with("curl ")).unwrap();
    assert!(
        log.lines().any(|row| ["example.com/cost-center", "4711", "stamped"].iter().all(|cell| row.contains(cell)))
    );
    assert!(line.contains("https://127.0.0.1:"), "{line}");
    let answer: Value = serde_json::from_str(&finish(Command::new("sh").args(["-c", line])).ok()).unwrap();
    let pod = patched(&json!({"metadata": {"labels": {}}, "spec": {}}), &answer["response"]);
    assert_eq!(pod.annotation_at("example.com/cost-center"), Some("4711"));
    let log = daemon.log();
    assert!(!["warn", "error"].iter().any(|word| log.to_lowercase().contains(word)), "{log}");
}

#[test]
fn no_change_means_neither_patch_nor_patch_type() {
    let cluster = cluster("c").annotation("a", "1");
    let (server, _folder) = Server::with_objects(std::slice::from_ref(&cluster), &[]);
    for object in [
        server.mutate(&worker(&cluster)),
        plain_pod(),
        job("j"),
        server.mutate(&cluster),
        object("v1", "ConfigMap", "m"),
    ] {
        let response = server.review("/mutate", &review_of(&object));
        assert_eq!(
            (&response["allowed"], response.get("patch"), response.get("patchType")),
            (&json!(true), None, None)
        );
    }
}

#[test]
fn other_operations_and_subresources_are_allowed_unchanged() {
    let cluster = cluster("c").annotation("a", "1");
    let (server, _folder) = Server::with_objects(std::slice::from_ref(&cluster), &[]);
    for request in [
        json!({"operation": "UPDATE"}),
        json!({"operation": "DELETE", "object": null}),
        json!({"subResource": "binding"}),
    ] {
        let response = server.review("/mutate", &review_of(&worker(&cluster)).merged(json!({"request": request})));
        assert_eq!((&response["allowed"], response.get("patch")), (&json!(true), None));
    }
}

#[test]
fn a_decision_is_recorded_by_key_and_never_by_value() {
    let cluster = cluster("c").annotation("a", "s3cret").annotation("helm.sh/hook", "s3cret");
    let (server, _folder) =
        Server::with_objects(std::slice::from_ref(&cluster), &["--log-format=json", "--log-level=trace"]);
    let response = server.review("/mutate", &review_of(&worker(&cluster)));
    let notes = json!({"parent": "RayCluster/c", "annotations": "a", "skipped": "helm.sh/hook=by_name"});
    assert_eq!(response["auditAnnotations"], notes);

    let orphan = server.review("/mutate", &review_of(&plain_pod().label("ray.io/cluster", "gone\n\u{1b}")));
    assert_eq!(orphan["warnings"], json!(["raystamp: parent RayCluster/gone\\n\\u{1b} not found"]));
    let unreadable =
        server.review("/mutate", &review_of(&plain_pod().merged(json!({"metadata": {"labels": "s3cret"}}))));
    assert_eq!((&orphan["allowed"], &unreadable["allowed"]), (&json!(true), &json!(true)));

    assert_eq!(server.metric("reviews_total", r#"hook="pod",outcome="patched""#), 1.0);
    assert_eq!(server.metric("review_duration_seconds_count", ""), 3.0);
    assert_eq!(server.metric("skipped_keys_total", "by_name"), 1.0);
    assert_eq!(server.metric("missed_pods_total", "parent_not_found"), 0.0, "no Ray operator made that pod");
    assert_eq!(server.metric("missed_pods_total", "unreadable"), 1.0);
    let odd = review_of(&worker(&cluster)).merged(json!({"request": {"oldObject": 5}}));
    assert_eq!(server.review("/mutate", &odd), response, "only the object itself has to be readable");
    let log = server.daemon.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "stamped" && line["uid"] == response["uid"]), "{log}");
    let span = json!({"uid": response["uid"], "namespace": "default", "object_name": "pod-"});
    let spans = || lines.iter().filter(|line| line["message"] == "stamped").map(|line| &line["span"]);
    assert!(spans().all(|found| found.clone().merged(span.clone()) == *found), "{log}");
    assert!(!(log + &server.admin("/metrics").text).contains("s3cret"));
}

#[test]
fn audit_mode_reports_and_changes_nothing() {
    let cluster = cluster("c").annotation("example.com/a", "1");
    let (server, _folder) = Server::with_objects(std::slice::from_ref(&cluster), &["--mode=audit"]);
    for pod in [worker(&cluster), worker(&cluster).annotation("own", "1")] {
        let response = server.review("/mutate", &review_of(&pod));
        assert_eq!(response.get("patch"), None);
        assert_eq!(
            response["warnings"],
            json!(["raystamp: audit mode: would write example.com/a,raystamp.io/annotations"])
        );
    }
    assert_eq!(server.metric("reviews_total", "would_patch"), 2.0);
}

#[test]
fn a_gang_that_is_not_what_was_asked_for_is_never_silent() {
    let cluster = gang("c").annotation(GROUP_NAME, "mine");
    let (server, _folder) = Server::with_objects(std::slice::from_ref(&cluster), &[]);
    let warning =
        |pod: Value| server.review("/mutate", &review_of(&pod))["warnings"][0].as_str().unwrap_or_default().to_owned();
    assert!(warning(worker(&cluster)).contains("names the PodGroup mine, which is not in its namespace"));
    assert!(warning(worker(&cluster).annotation(GROUP_NAME, "s3cret")).contains("not moved to Volcano"));
    assert_eq!(warning(worker(&cluster).annotation(GROUP_NAME, "s3cret").on_volcano()), "");
    assert_eq!(server.metric("missed_pods_total", "no_group"), 1.0);
    assert!(!server.daemon.log().contains("s3cret"));
}
