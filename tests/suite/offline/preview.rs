use std::{fs, process::Command};

use tempfile::TempDir;

use crate::{
    prelude::*,
    testbed::{
        process::{Finished, RAYSTAMP},
        sample_files,
    },
};

fn preview(objects: &[Value], flags: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, serde_saphyr::to_string(&objects).unwrap()).unwrap();
    finish(Command::new(RAYSTAMP).args(["preview", "-f", "-"]).args(flags).stdin(file.reopen().unwrap()))
}

fn previewed(objects: &[Value]) -> Value {
    serde_json::from_str::<Value>(&preview(objects, &["-o", "json"]).ok()).unwrap()["objects"].take()
}

#[test]
fn every_sample_file_has_a_preview() {
    for file in sample_files() {
        let text = raystamp(&["preview", "-f", file.to_str().unwrap()]).ok();
        assert!(text.contains(": head\n") && !text.contains('\u{1b}'), "{file:?}: {text}");
    }
}

#[test]
fn the_json_form_has_each_key_its_source_and_the_gang() {
    let objects = [
        gang("c").annotation("a", "1").annotation("helm.sh/hook", "x"),
        policy("p", json!({"roles": ["worker"], "labels": {"set": {"k": "v"}}})),
    ];
    let row = |field, key, value: Value, state, detail| json!({"field": field, "key": key, "value": value, "state": state, "detail": detail});
    let expected = json!({
        "role": "worker", "group": "a", "parents": ["RayCluster/c"], "policies": ["p"], "warnings": [],
        "keys": [
            row("annotation", "a", json!("1"), "stamped", "RayCluster/c"),
            row("annotation", "helm.sh/hook", Value::Null, "by_name", "held back until a policy names it: a deployment tool's bookkeeping (offered by RayCluster/c)"),
            row("annotation", GROUP_NAME, json!("podgroup-<uid>"), "stamped", "its place in the gang"),
            row("annotation", TASK_SPEC, json!("a"), "stamped", "its place in the gang"),
            row("label", "k", json!("v"), "stamped", "policy p"),
        ],
        "gang": {
            "scheduler": "volcano", "podGroup": "podgroup-<uid>", "detail": "raystamp makes this group",
            "minMember": 3, "minResources": {"cpu": "3", "memory": "3Gi"}, "queue": null,

        },
    });
    assert_eq!(previewed(&objects)[0]["pods"][1], expected);
    let yaml: Value = serde_saphyr::from_str(&preview(&objects, &["-o", "yaml"]).ok()).unwrap();
    assert_eq!(yaml["objects"], previewed(&objects));
}

#[test]
fn pods_reviews_and_wrapped_objects_are_previewed() {
    let parent = cluster("c").namespace("team").annotation("a", "1");
    let review = review_of(&worker(&parent)).merged(json!({"request": {"object": {"metadata": {"namespace": null}}}}));
    let wrapper = object("workload.codeflare.dev/v1beta2", "AppWrapper", "w")
        .namespace("team")
        .spec(json!({"components": [{"template": ray_job("j")}, {"template": cluster("inner")}]}));
    let objects = previewed(&[worker(&parent), review, wrapper, parent]);
    assert_eq!((&objects[0]["pods"][0]["keys"][0]["value"], &objects[0]), (&json!("1"), &objects[1]));
    let roles: Vec<_> = objects[2]["pods"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pod| (pod["role"].as_str().unwrap(), pod["keys"][0]["value"].as_str().unwrap()))
        .collect();
    assert_eq!(roles, [("head", "w"), ("worker", "w"), ("submitter", "w")]);
    assert_eq!(
        (&objects[3]["namespace"], &objects[3]["labels"]["raystamp.io/appwrapper"]),
        (&json!("team"), &json!("w"))
    );
}

#[test]
fn the_exit_code_tells_a_refusal_from_bad_input() {
    let owners = policy("owners", json!({"annotations": {"require": ["owner"]}}));
    let refused = preview(&[cluster("c"), owners.clone()], &[]);
    assert!(refused.code == 1 && refused.stdout.contains("REFUSED: RayPodPolicy owners requires the annotation owner"));
    preview(&[cluster("c").annotation("owner", "ml"), owners.clone()], &[]).ok();
    assert!(preview(&[cluster("c"), owners.spec(json!({"mode": "Audit"}))], &[]).ok().contains("would refuse"));

    let unfit = [gang("c").label("volcano.sh/queue-name", "root")];
    assert!(preview(&unfit, &[]).ok().contains("the pod waits until raystamp can make this group"));

    for (field, value, fix) in [("annotations", json!(true), "quotes"), ("labels", json!("a b"), "a label value is")] {
        let template = json!({"headGroupSpec": {"template": {"metadata": {field: {"k": value}}}}});
        preview(&[cluster("c").spec(template)], &[])
            .assert_error(&["<stdin>: RayCluster c: spec.headGroupSpec.template.metadata", fix]);
    }
    assert!(preview(&[cluster("c"), gang("c")], &[]).stderr.contains("RayCluster c: it is also in <stdin>"));
}

#[test]
fn a_slip_that_would_hide_pods_or_their_size_is_an_error() {
    let with_memory = json!({"template": {"spec": {"containers": [{"resources": {"limits": {"memory": "2GB"}}}]}}});
    let wrapper = object("workload.codeflare.dev/v1beta2", "AppWrapper", "w");
    for (object, cause) in [
        (cluster("c").spec(json!({"headGroupSpec": null, "headGroupspec": {}})), "spec: there is no headGroupSpec"),
        (
            ray_job("j").spec(json!({"rayClusterSpec": {"headGroupSpec": null}})),
            "rayClusterSpec: there is no headGroupSpec",
        ),
        (cluster("c").spec(json!({"headGroupSpec": with_memory})), "limits.memory: this is not a quantity"),
        (cluster("c").spec(json!({"workerGroupSpecs": [{"replicas": "2"}]})), "workerGroupSpecs[0].replicas"),
        (
            wrapper.spec(json!({"components": [{"template": cluster("c").merged(json!({"kind": "Raycluster"}))}]})),
            "no kind",
        ),
    ] {
        preview(&[object], &[]).assert_error(&["<stdin>:", cause]);
    }
}

#[test]
fn what_kubernetes_accepts_keeps_its_gang() {
    let mut from_helm = gang("c").spec(json!({"managedBy": "kueue.x-k8s.io/multikueue"}));
    from_helm["spec"]["workerGroupSpecs"][0]["maxReplicas"] = json!(1e6);
    from_helm["metadata"]["uid"] = Value::Null;
    for object in previewed(&[from_helm, plain_pod().label("ray.io/cluster", "c")]).as_array().unwrap() {
        let gang = &object["pods"][0]["gang"];
        assert_eq!((&gang["podGroup"], &gang["minMember"]), (&json!("podgroup-<uid>"), &json!(3)), "{gang}");
    }
}

#[test]
fn a_folder_may_hold_a_kustomization() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("kustomization.yaml"), "resources: [c.json]\n").unwrap();
    fs::write(folder.path().join("c.json"), cluster("c").to_string()).unwrap();
    assert!(raystamp(&["preview", "-f", folder.path().to_str().unwrap()]).ok().contains("default/c: head"));
}

#[test]
fn control_characters_are_printed_escaped() {
    for value in ["\u{1b}[2J\u{9b}1m\r\u{7f}", "x[2J\u{202e}"] {
        let objects = [cluster("c").annotation("a", value)];
        for format in ["table", "json", "yaml"] {
            let text = preview(&objects, &["-o", format]).ok();
            let is_raw = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
            assert!(!text.contains(is_raw) && text.contains("[2J"), "{format}: {text:?}");
        }
        let yaml: Value = serde_saphyr::from_str(&preview(&objects, &["-o", "yaml"]).ok()).unwrap();
        assert_eq!(yaml["objects"][0]["pods"][0]["keys"][0]["value"], value);
    }
}

#[test]
#[ignore = "needs kubectl and script: run scripts/test"]
fn it_has_kubectls_habits() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink(RAYSTAMP, folder.path().join("kubectl-raystamp")).unwrap();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let help =
        finish(crate::testbed::process::tool("kubectl").env("PATH", path).args(["raystamp", "audit", "--help"])).ok();
    assert!(help.contains("Usage: kubectl raystamp audit") && help.contains("Examples:"), "{help}");
    assert!(raystamp(&["completions", "zsh"]).ok().contains("--all-namespaces"));

    let on_terminal = |no_color: &str| {
        let line = format!("NO_COLOR={no_color} '{RAYSTAMP}' preview -f examples/annotations.yaml");
        finish(Command::new("script").current_dir(root()).args(["-qec", &line, "/dev/null"])).ok().contains('\u{1b}')
    };
    assert_eq!([on_terminal(""), on_terminal("1")], [true, false]);
}

#[test]
fn workers_on_another_scheduler_are_not_counted() {
    let text = raystamp(&["preview", "-f", root().join("examples/volcano-split.yaml").to_str().unwrap()]).ok();
    assert!(text.contains("minMember 3, cpu 3,"), "{text}");
}

#[test]
fn every_field_of_the_group_is_shown_once_with_its_source() {
    let labels = json!({"ray.io/priority-class-name": "high", "volcano.sh/network-topology-mode": "hard"});
    let job = ray_job("j")
        .label("ray.io/scheduler-name", "volcano")
        .annotation("a", "1")
        .merged(json!({"metadata": {"labels": labels}}));
    let objects = [
        job.spec(json!({"submissionMode": "SidecarMode"})),
        namespace("default").annotation("scheduling.volcano.sh/queue-name", "lab"),
    ];
    let text = preview(&objects, &[]).ok();
    let rows: Vec<String> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "queue lab the annotation scheduling.volcano.sh/queue-name of Namespace/default",
        "priorityClassName high the label ray.io/priority-class-name of RayJob/j",
        "networkTopology hard the label volcano.sh/network-topology-mode of RayJob/j",
        "minTaskMember a 2, headgroup 1 the replicas",
        "minResources cpu 3500m, memory 3272Mi those pods' requests",
        "annotation a 1 RayJob/j",
    ] {
        assert_eq!(rows.iter().filter(|line| line.starts_with(row)).count(), 1, "{row} in {text}");
    }
    assert_eq!(previewed(&objects)[0]["pods"][0]["gang"]["manifest"]["spec"]["priorityClassName"], "high");
}

#[test]
fn preview_says_what_the_files_lack_and_reads_what_people_save() {
    let folder = tempfile::TempDir::new().unwrap();
    let preview = |text: String| {
        let file = folder.path().join("objects.yaml");
        std::fs::write(&file, text).unwrap();
        raystamp(&["preview", "-f", file.to_str().unwrap()])
    };
    let by_namespace = policy("p", json!({"labels": {"copy": [{"keys": ["team"], "from": "Namespace"}]}}));
    let lack = "the files don't hold the Namespace default";
    assert!(preview(json!([cluster("c"), by_namespace]).to_string()).ok().contains(lack));
    assert!(!preview(json!([cluster("c"), by_namespace, namespace("default")]).to_string()).ok().contains(lack));

    let start = "apiVersion: ray.io/v1\nkind: RayCluster\nmetadata:\n";
    for name in ["{{ .Release.Name }}", "\"{{ .Release.Name }}\""] {
        preview(format!("{start}  name: {name}\n")).assert_error(&["objects.yaml: "]);
    }
    preview(format!("{start}{}  name: c\n", "  # a note\n".repeat(5000))).ok();

    let template = json!({"template": {"metadata": {"annotations": {"from-fleet": "1"}}, "spec": cluster_spec(&[])}});
    let holder = |kind: &str| object("orchestration.aibrix.ai/v1alpha1", kind, "f").spec(template.clone()).to_string();
    assert!(preview(holder("RayClusterFleet")).ok().contains("from-fleet"));
    assert!(preview(holder("Other")).stderr.contains("this Other holds a Ray cluster"));
}

#[test]
fn a_file_that_would_not_fit_in_512_mib_is_refused_within_them() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("small-maps.json");
    std::fs::write(
        &file,
        format!(r#"{{"apiVersion":"v1","kind":"Other","items":[{}0]}}"#, r#"{"a":0},"#.repeat(1_000_000)),
    )
    .unwrap();
    let capped = ["-c", r#"ulimit -d 524288; exec "$0" preview -f "$1""#, crate::testbed::process::RAYSTAMP];
    finish(std::process::Command::new("bash").args(capped).arg(file))
        .assert_error(&["limit of 1500000 keys and values"]);
}

#[test]
fn a_large_annotation_on_many_worker_groups_is_refused_within_600_mib() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("wide.json");
    let groups: Value =
        (0..2000).map(|number| json!({"groupName": format!("g{number}"), "template": template()})).collect();
    let wide = gang("c").annotation("a", &"x".repeat(250_000)).spec(json!({"workerGroupSpecs": groups}));
    std::fs::write(&file, wide.to_string()).unwrap();
    let capped = ["-c", r#"ulimit -d 614400; exec "$0" preview -f "$1""#, crate::testbed::process::RAYSTAMP];
    finish(std::process::Command::new("bash").args(capped).arg(file)).assert_error(&["limit of 64 MiB"]);
}

#[test]
fn only_pod_templates_are_checked_as_such() {
    let mut cluster = cluster("c");
    for map in ["labels", "rayStartParams", "resources"] {
        cluster["spec"]["workerGroupSpecs"][0][map] = json!({"template": "a100", "podConfig": "1"});
    }
    assert!(preview(&[cluster], &[]).ok().contains("a100"));
    let bad = json!({"submitterPodTemplate": {"metadata": {"labels": {"k": "a b"}}}});
    preview(&[ray_job("j").spec(bad)], &[]).assert_error(&["a label value is"]);
}

#[test]
fn a_spec_that_gives_no_cluster_or_a_broken_one_is_named() {
    let warnings = |object: Value| previewed(&[object])[0]["warnings"].to_string();
    let spec = cluster_spec(&[("a", 1)]);
    let of_kind = |kind: &str, spec: Value| object("ray.io/v1", kind, "x").spec(spec);
    for (object, expected) in [
        (of_kind("RayService", json!({"rayClusterSpec": spec})), "spec: there is no rayClusterConfig"),
        (of_kind("RayJob", json!({"rayClusterConfig": spec})), "spec: there is no rayClusterSpec"),
        (of_kind("RayCronJob", json!({"rayClusterSpec": spec})), "spec: there is no jobTemplate"),
        (of_kind("RayCronJob", json!({"jobTemplate": {}})), "spec.jobTemplate: there is no rayClusterSpec"),
        (of_kind("RayCluster", cluster_spec(&[("w", 1), ("a", 1), ("w", 2)])), "two worker groups are called w"),
        (
            of_kind("RayJob", json!({"rayClusterSpec": cluster_spec(&[("w", 1), ("w", 2)])})),
            "two worker groups are called w",
        ),
    ] {
        assert!(warnings(object).contains(expected), "{expected}");
    }
    assert_eq!(warnings(of_kind("RayJob", json!({"clusterSelector": {"ray.io/cluster": "c"}}))), "[]");
}

#[test]
fn a_null_in_a_template_is_no_value_of_the_pods_own() {
    let mut parent = ray_job("j").annotation("example.com/team", "vision");
    let head = &mut parent["spec"]["rayClusterSpec"]["headGroupSpec"];
    head["template"]["metadata"] = json!({"annotations": {"example.com/team": null}, "labels": {"gone": null}});
    head["labels"] = json!({"also-gone": null});
    let keys = previewed(&[parent])[0]["pods"][0]["keys"].take();
    let row = keys.as_array().unwrap().iter().find(|row| row["key"] == "example.com/team").unwrap();
    assert_eq!((&row["value"], keys.to_string().contains("gone")), (&json!("vision"), false));
}
