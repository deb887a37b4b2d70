//! What Helm 3 and Helm 4 each do with the chart on a real API server.

use std::{fs, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    prelude::*,
    testbed::{
        chart::WEBHOOK_NAME,
        install::{mutating_configuration, trusted_cas},
        process::Finished,
    },
};

fn helms() -> Vec<String> {
    std::env::var("RAYSTAMP_TEST_HELMS").expect("use scripts/test").split(':').map(str::to_owned).collect()
}

fn new_cluster() -> Plane {
    let plane = Plane::bare();
    plane.create(&namespace("raystamp"));
    plane
}

fn run_helm(program: &str, plane: &Plane, args: &[&str]) -> Finished {
    let mut helm = Command::new(program);
    helm.env("KUBECONFIG", &plane.kubeconfig).env("KUBECACHEDIR", plane.folder().join("cache"));
    finish(helm.current_dir(root()).args(args).arg("--namespace=raystamp"))
}

fn with_each_helm(test: impl Fn(&Plane, &dyn Fn(&[&str]) -> String)) {
    for program in helms() {
        let plane = new_cluster();
        test(&plane, &|args| run_helm(&program, &plane, args).ok());
    }
}

const APPLY: [&str; 5] = ["upgrade", "--install", "--reset-values", "raystamp", "charts/raystamp"];

fn priorities(plane: &Plane) -> Value {
    let all = plane.list(&policy("", json!({})));
    Value::from_iter(all.iter().map(|own| (own.name(), own["spec"]["priority"].clone())))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_rollback_gives_the_policies_of_its_revision() {
    with_each_helm(|plane, helm| {
        let revisions = [json!({"a": 1, "b": 1}), json!({"a": 2, "b": 1}), json!({"a": 3, "c": 1})];
        for wanted in &revisions {
            let items = wanted.as_object().unwrap().iter();
            let items = Value::from_iter(items.map(|(name, priority)| (name, json!({"priority": priority}))));
            helm(&[&APPLY[..], &[&format!("--set-json=policies.items={items}")]].concat());
            assert_eq!(priorities(plane), *wanted);
        }
        for revision in [2, 3, 2, 1] {
            helm(&["rollback", "raystamp", &revision.to_string()]);
            assert_eq!(priorities(plane), revisions[revision - 1], "revision {revision}");
        }
        helm(&[&APPLY[..], &["--set=policies.items.a.priority=4"]].concat());
        assert_eq!(priorities(plane), json!({"a": 4}));
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn an_edit_and_a_removal_outlast_a_change_of_helm_and_a_failed_upgrade() {
    let helms = helms();
    for (first, later) in [(&helms[0], &helms[1]), (&helms[1], &helms[0])] {
        let plane = new_cluster();
        let apply = |program, flags: &[&str]| run_helm(program, &plane, &[&APPLY, flags].concat());
        apply(first, &["--set=policies.items.a.priority=1,policies.items.b.priority=1"]).ok();
        let edit = "--set=policies.items.a.priority=2";
        // With no node, the replicas never get ready.
        assert_ne!(apply(later, &[edit, "--wait", "--timeout=1s"]).code, 0);
        apply(later, &[edit]).ok();
        assert_eq!(priorities(&plane), json!({"a": 2}), "{later}");
    }
}

/// The fewest policies with a priority that were stored at any moment of the change.
fn fewest_policies_during(plane: &Plane, change: impl FnOnce()) -> usize {
    let all = "/apis/raystamp.io/v1alpha1/raypodpolicies";
    let before: Value = serde_json::from_str(&plane.call("GET", all, &Value::Null).text).unwrap();
    change();
    let since = before["metadata"]["resourceVersion"].as_str().unwrap();
    let history =
        plane.call("GET", &format!("{all}?watch=true&timeoutSeconds=1&resourceVersion={since}"), &Value::Null);
    let mut stored = before["items"].as_array().unwrap().len();
    let counts = history.text.lines().map(|line| {
        let event: Value = serde_json::from_str(line).unwrap();
        match event["type"].as_str() {
            _ if event["object"]["spec"]["priority"].as_u64().unwrap_or(0) == 0 => {}
            Some("ADDED") => stored += 1,
            Some("DELETED") => stored -= 1,
            _ => {}
        }
        stored
    });
    counts.min().expect("the change wrote no policy")
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_of_the_first_install_is_never_missing_at_an_edit_or_a_rollback() {
    for program in helms() {
        let plane = new_cluster();
        let apply = |value: &str| run_helm(&program, &plane, &[&APPLY[..], &["--set", value]].concat());
        apply("policies.items.a.priority=1").ok();
        assert_ne!(apply("policies.items.a.mode=Typo").code, 0);
        assert_eq!(priorities(&plane), json!({"a": 1}), "{program}");
        assert_eq!(fewest_policies_during(&plane, || drop(apply("policies.items.a.priority=2").ok())), 1, "{program}");
        assert_eq!(priorities(&plane), json!({"a": 2}));
        let roll_back = || drop(run_helm(&program, &plane, &["rollback", "raystamp", "1"]).ok());
        assert_eq!(fewest_policies_during(&plane, roll_back), 1, "{program}");
        assert_eq!(priorities(&plane), json!({"a": 1}));

        // An upgrade that was cut short leaves the copy behind.
        let left = policy("a--stand-in", json!({})).annotation("meta.helm.sh/release-name", "raystamp");
        for (command, expected) in [
            (&[&APPLY[..], &["--set=policies.items.a.priority=3"]].concat()[..], json!({"a": 3})),
            (&["rollback", "raystamp"], json!({"a": 1})),
            (&["uninstall", "raystamp"], json!({})),
        ] {
            plane.create(&left);
            run_helm(&program, &plane, command).ok();
            assert_eq!(priorities(&plane), expected, "{program} {command:?}");
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_pilot_with_no_namespace_yet_is_refused_by_name() {
    let run = run_helm(&helms()[1], &new_cluster(), &[&APPLY[..], &["--set=watchNamespaces={a,b}"]].concat());
    assert!(run.code != 0 && run.stderr.contains("none of watchNamespaces exists (a, b)"), "{}", run.stderr);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_policy_in_the_values_is_made_changed_and_deleted_with_them_and_no_other_is() {
    with_each_helm(|plane, helm| {
        let stored = |name: &str| plane.get(&policy(name, json!({})));
        let names =
            || -> Vec<String> { plane.list(&policy("", json!({}))).iter().map(|own| own.name().to_owned()).collect() };
        let apply = |items: &[(&str, &str)]| {
            let set = |(name, team): &(&str, &str)| format!("--set=policies.items.{name}.labels.set.team={team}");
            let values: Vec<String> = items.iter().map(set).collect();
            helm(&[&APPLY[..], &values.iter().map(String::as_str).collect::<Vec<_>>()].concat());
            items.iter().for_each(|(name, team)| assert_eq!(stored(name)["spec"]["labels"]["set"]["team"], *team));
            stored("cost")["metadata"]["uid"].take()
        };
        // The first install has no CRD to go by.
        apply(&[("cost", "a"), ("brief", "a"), ("later", "a")]);
        plane.create(&policy("own", json!({})));
        let uid = apply(&[("cost", "b"), ("later", "a")]);
        assert_eq!(names(), ["cost", "later", "own"]);
        assert_eq!([apply(&[("cost", "b"), ("new", "a")]), apply(&[("cost", "c")])], [uid.clone(), uid]);
        assert_eq!(names(), ["cost", "own"]);
        helm(&["uninstall", "raystamp"]);
        assert_eq!(names(), ["own"]);
    });
    with_each_helm(|plane, helm| {
        helm(&["install", "raystamp", "charts/raystamp", "--set=policies.items.cost.priority=1"]);
        helm(&["uninstall", "raystamp"]);
        assert_eq!(plane.list(&policy("", json!({}))), [] as [Value; 0]);
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and kubectl: run scripts/test"]
fn rendered_files_apply_to_a_new_cluster_as_the_manual_says_and_show_no_drift() {
    let plane = Plane::bare();
    let page = crate::manual::read("docs/gitops.md");
    let values = crate::manual::blocks(&page, "yaml").into_iter().find(|block| block.starts_with("policies:")).unwrap();
    fs::write(plane.folder().join("values.yaml"), values).unwrap();
    std::os::unix::fs::symlink(root().join("charts"), plane.folder().join("charts")).unwrap();
    let run = |script: &str| {
        let mut shell = Command::new("bash");
        shell.env("KUBECONFIG", &plane.kubeconfig).env("KUBECACHEDIR", "cache").current_dir(plane.folder());
        finish(shell.args(["-eo", "pipefail", "-c", script])).ok()
    };
    run(crate::manual::blocks(&page, "sh").into_iter().find(|block| block.contains("helm template")).unwrap());
    assert_eq!(plane.list(&policy("", json!({}))).len(), 1);
    assert_eq!(plane.list(&plain_pod().namespace("raystamp")), [] as [Value; 0]);
    plane.replica(&plane.url, &["--ca-secret", "raystamp-ca", "--webhook-configuration", WEBHOOK_NAME]).await_ready();

    // As Argo CD renders it, once the CRD is there.
    let rendered =
        run("helm template raystamp charts/raystamp -n raystamp -f values.yaml -a raystamp.io/v1alpha1 | tee all.yaml");
    assert!(!rendered.contains("helm.sh/hook:"), "{rendered}");
    assert_eq!(run("kubectl diff -f all.yaml"), "");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_published_ca_does_not_conflict_with_an_upgrade() {
    with_each_helm(|plane, helm| {
        helm(&["install", "raystamp", "charts/raystamp", "--set=recordCreator=true"]);
        let mut server =
            plane.replica(&plane.url, &["--ca-secret", "raystamp-ca", "--webhook-configuration", WEBHOOK_NAME]);
        server.await_ready();
        server.daemon.kill();
        let first_hook = || plane.get(&mutating_configuration())["webhooks"][0].take();
        helm(&["upgrade", "raystamp", "charts/raystamp", "--reuse-values", "--set=webhook.timeoutSeconds=7"]);
        assert_eq!(trusted_cas(&plane.get(&mutating_configuration())), 1);

        let ca = plane.folder().join("ca.crt");
        let own = [
            "--set=tls.mode=existingSecret,tls.existingSecret=mine",
            &format!("--set-file=tls.caBundle={}", ca.display()),
        ];
        helm(&[&["upgrade", "raystamp", "charts/raystamp", "--reuse-values"], &own[..]].concat());
        assert_eq!(first_hook()["clientConfig"]["caBundle"], BASE64_STANDARD.encode(fs::read(ca).unwrap()));
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn it_is_a_subchart_that_can_be_turned_off_and_carry_extras() {
    with_each_helm(|plane, helm| {
        let parent = plane.folder().join("platform");
        fs::create_dir_all(parent.join("charts")).unwrap();
        helm(&["package", "charts/raystamp", "--destination", parent.join("charts").to_str().unwrap()]);
        let dependency = json!({"name": "raystamp", "version": "*", "condition": "raystamp.enabled"});
        let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
        fs::write(parent.join("Chart.yaml"), chart.to_string()).unwrap();
        let extra =
            object("v1", "ConfigMap", "extra").namespace("raystamp").merged(json!({"data": {"text": "{{ as is }}"}}));
        let values = json!({"global": {"region": "eu"}, "raystamp": {
            "commonLabels": {"owner": "platform"},
            "extraObjects": [extra],
            "extraVolumes": [{"name": "extra", "configMap": {"name": "extra"}}],
            "extraVolumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        }});
        fs::write(parent.join("values.yaml"), values.to_string()).unwrap();
        let parent = parent.to_str().unwrap();
        assert_eq!(helm(&["template", parent, "--set=raystamp.enabled=false"]).trim(), "");
        helm(&["install", "platform", parent]);
        let deployment = plane.get(&object("apps/v1", "Deployment", "platform-raystamp").namespace("raystamp"));
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["mountPath"], "/extra");
        assert_eq!((deployment.label_at("owner"), &plane.get(&extra)["data"]), (Some("platform"), &extra["data"]));
    });
}
