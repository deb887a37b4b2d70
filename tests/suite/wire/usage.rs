//! `usage`, and `audit` as the account of every running Ray pod.

use crate::prelude::*;

const GPU: &str = "nvidia.com/gpu";

fn container(name: &str, millis: u32, gpus: u32) -> Value {
    json!({"name": name, "image": "ray", "resources": {"requests": {"cpu": format!("{millis}m")}, "limits": {GPU: gpus}}})
}

#[test]
#[ignore = "needs kube-apiserver and etcd: run scripts/test"]
fn usage_adds_up_what_the_scheduler_reserves_for_running_ray_pods() {
    let plane = Plane::start();
    plane.create(&namespace("other"));
    plane.create(
        &object("node.k8s.io/v1", "RuntimeClass", "vm")
            .merged(json!({"handler": "vm", "overhead": {"podFixed": {"cpu": "250m"}}})),
    );
    let sidecar = container("sidecar", 100, 0).merged(json!({"restartPolicy": "Always"}));
    let two = json!({"containers": [container("a", 1000, 1), container("b", 500, 1)]});
    // Each spec with the thousandths of a CPU and the GPUs that it holds.
    let shapes = [
        (two.clone(), 1000 + 500, 2),
        (two.clone().merged(json!({"initContainers": [container("init", 4000, 0)]})), 4000, 2),
        (two.clone().merged(json!({"initContainers": [sidecar, container("init", 200, 0)]})), 1000 + 500 + 100, 2),
        (two.clone().merged(json!({"initContainers": [sidecar, container("init", 3000, 4)]})), 3000 + 100, 4),
        (two.clone().merged(json!({"runtimeClassName": "vm"})), 1000 + 500 + 250, 2),
    ];
    let parent = plane.create(&cluster("c"));
    let teams = [Some("007"), Some("vision"), None];
    let mut sums = [(0, 0, 0); 3];
    for (number, (spec, millis, gpus)) in shapes.iter().cycle().take(7).enumerate() {
        let pod =
            worker(&parent).spec(spec.clone()).merged(json!({"metadata": {"labels": {"team": teams[number % 3]}}}));
        plane.create(&placed(pod.clone()).namespace(if number == 0 { "other" } else { "default" }));
        let sum = &mut sums[number % 3];
        *sum = (sum.0 + 1, sum.1 + millis, sum.2 + gpus);
        // None of these holds anything of Ray's.
        plane.create(&pod);
        plane.set_status(&plane.create(&placed(pod)), json!({"phase": (["Succeeded", "Failed"][number % 2])}));
        plane.create(&placed(pod_of(&job("not-ray"))).spec(spec.clone()).label("team", "vision"));
    }

    let usage = |flags: &[&str]| plane.raystamp(&[&["usage", "--by", "team"], flags].concat()).ok();
    let report: Value = serde_json::from_str(&usage(&["-A", "-o", "json"])).unwrap();
    let row = |team: usize| {
        let (pods, millis, gpus) = sums[team];
        json!({"values": {"team": teams[team]}, "pods": pods, "gpus": gpus.to_string(), "requests": {"cpu": format!("{millis}m"), GPU: gpus.to_string()}})
    };
    assert_eq!(report["rows"], json!([row(0), row(1), row(2)]));
    assert_eq!(serde_saphyr::from_str::<Value>(&usage(&["-A", "-o", "yaml"])).unwrap(), report);
    let table: Vec<String> =
        usage(&["-A"]).lines().take(6).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        table,
        [
            "team pods gpus nvidia.com/gpu cpu",
            "007 3 8 8 8.6",
            "vision 2 4 4 5.75",
            "(none) 2 4 4 3.1",
            "(total) 7 16 16 17.45",
            "(not Ray) 7 16"
        ]
    );
    assert_eq!(
        usage(&["-l", "team!=vision", "--by", "ray.io/group", "-o", "csv"]),
        "\"team\",\"ray.io/group\",\"pods\",\"nvidia.com/gpu\",\"cpu\",\"gpus\"\n\"007\",\"a\",2,6,7.1,6\n,\"a\",2,4,3.1,4\n"
    );
    plane.raystamp(&["usage", "-n", "typo"]).assert_error(&["there is no namespace typo"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_fails_for_a_running_pod_that_breaks_a_rule_and_shows_what_a_trial_would_change() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let pod = plane.create(&head(&plane.create(&cluster("c"))).label("tier", "tin"));
    let rules = policy(
        "p",
        json!({"mode": "Audit", "labels": {"set": {"site": "a"}, "require": ["team"], "allow": {"tier": ["gold"]}}}),
    );
    plane.enact(&rules);
    let trial = plane.raystamp(&["audit"]).ok();
    for line in ["p would change label site", "once enforced, RayPodPolicy p requires the label team (missing on head)"]
    {
        assert!(trial.lines().any(|printed| printed.contains(line) && printed.contains(pod.name())), "{trial}");
    }

    assert!(
        trial.ends_with("1 of 1 would differ or break a rule if the policies in Audit mode were enforced.\n"),
        "{trial}"
    );

    plane.patch(&rules, json!({"spec": {"mode": "Enforce", "labels": {"set": null}}})).ok();
    for (fix, unmet) in [(json!({}), 2), (json!({}).label("team", "vision"), 1)] {
        plane.patch(&pod, fix).ok();
        let run = plane.raystamp(&["audit", "--fix", "-o", "json"]);
        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(
            (run.code, report["clusters"][0]["pods"][0]["unmet"].as_array().map(Vec::len)),
            (1, Some(unmet)),
            "{report}"
        );
    }
    plane.patch(&pod, json!({}).label("tier", "gold")).ok();
    plane.raystamp(&["audit"]).ok();
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_checks_an_orphan_for_what_does_not_come_from_its_parent() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let home = plane.create(&namespace("home").label("team", "vision"));
    let copy = [
        json!({"keys": ["team"], "from": "Namespace", "exclusive": true}),
        json!({"keys": ["project"], "exclusive": true}),
    ];
    let derive = [json!({"key": "workload", "fact": "WorkloadName"})];
    plane.enact(&policy("p", json!({"labels": {"copy": copy, "derive": derive, "require": ["team"]}, "annotations": {"default": {"a": "0"}}})));
    let parent = plane.create(&cluster("c").namespace("home").annotation("a", "1").label("project", "x"));
    let pod = plane.create(&head(&parent));
    plane.delete(&parent);
    let audit = |flags: &[&str]| plane.raystamp(&[&["audit", "-n", "home"], flags].concat());
    assert!(audit(&[]).ok().contains("0 of 1 Ray pods differ"));

    plane.patch(&home, json!({}).label("team", "speech")).ok();
    assert_eq!(audit(&[]).code, 1);
    audit(&["--fix"]).ok();
    let expected = pod["metadata"].clone().merged(json!({"labels": {"team": "speech"}}));
    let fixed = plane.get(&pod)["metadata"].clone();
    assert_eq!([&fixed["labels"], &fixed["annotations"]], [&expected["labels"], &expected["annotations"]]);

    plane.patch(&home, json!({"metadata": {"labels": {"team": null}}})).ok();
    let lacking = audit(&["--fix"]);
    assert!(lacking.code == 1 && lacking.stdout.contains("requires the label team"), "{}", lacking.stdout);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_leaves_an_orphan_the_value_that_its_parent_may_have_given() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    plane.create(&namespace("home").label("team", "shared"));
    let copy = |from: &str| json!({"labels": {"copy": [{"keys": ["team"], "from": from, "overwrite": true}]}});
    plane.enact(&policy("own", copy("Parent")));
    plane.enact(&policy("fallback", copy("Namespace").merged(json!({"priority": -1}))));
    let parent = plane.create(&cluster("c").namespace("home").label("team", "vision"));
    let pod = plane.create(&head(&parent));
    plane.delete(&parent);
    plane.raystamp(&["audit", "-n", "home", "--fix"]).ok();
    assert_eq!(plane.get(&pod).label_at("team"), Some("vision"));
}
