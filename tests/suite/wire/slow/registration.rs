use crate::{prelude::*, testbed::install::mutating_configuration};

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn doctor_does_not_blame_a_firewall_for_what_it_could_not_check() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Ignore"]);
    let mut hooks = plane.get(&mutating_configuration())["webhooks"].take();
    hooks[0]["clientConfig"] =
        hooks[0]["clientConfig"].clone().merged(json!({"service": null, "url": "https://127.0.0.1:1/mutate"}));
    plane.patch(&mutating_configuration(), json!({"webhooks": hooks})).ok();
    assert!(plane.raystamp(&["doctor"]).stdout.starts_with("problem (url): the pod came back unstamped"));
    let tenant = plane.tenant(&json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}]));
    assert!(
        raystamp(&["doctor", "--kubeconfig", &tenant])
            .stdout
            .starts_with("problem (unknown): the pod came back unstamped")
    );
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn doctor_names_a_missing_admission_policy_or_right() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let finds = |words: &str| {
        until(words, || {
            let run = plane.raystamp(&["doctor"]);
            run.code == 1 && run.stdout.contains(words)
        });
    };
    let admission = |kind: &str, name: &str| object("admissionregistration.k8s.io/v1", kind, name);
    plane.delete(&admission("ValidatingAdmissionPolicy", "raystamp-protected-keys"));
    finds("problem (protection): the ValidatingAdmissionPolicy raystamp-protected-keys is missing");
    plane.delete(&admission("ValidatingAdmissionPolicyBinding", "raystamp-creators"));
    finds("raystamp-creators has no binding");
    let binding = admission("ValidatingAdmissionPolicyBinding", "raystamp-own-webhooks");
    plane.patch(&binding, json!({"spec": {"validationActions": ["Audit"]}})).ok();
    finds("raystamp-own-webhooks has a binding that refuses nothing");

    let role = plane.get(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "raystamp"));
    let rules =
        role["rules"].as_array().unwrap().iter().filter(|rule| rule["resources"] != json!(["subjectaccessreviews"]));
    plane.patch(&role, json!({"rules": rules.collect::<Vec<_>>()})).ok();
    finds("may not create subjectaccessreviews");
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn doctor_names_the_likely_cause() {
    let plane = Plane::start();
    let finds = |args: &[&str], area: &str| {
        until(area, || {
            let run = plane.raystamp(&[&["doctor"], args].concat());
            run.code == 1 && run.stdout.contains(&format!("problem ({area})"))
        });
    };
    finds(&[], "registration");
    plane.install(&[]);
    finds(&[], "port");

    let server = plane.serve(&plane.url, &["--mode=audit"]);
    assert!(plane.raystamp(&["doctor"]).ok().contains("in audit mode"));
    finds(&["-n", "kube-system"], "selector");
    finds(&["--webhook-configuration", "typo"], "registration");
    let minimum = json!({"limits": [{"type": "Container", "min": {"cpu": "10m", "memory": "16Mi"}}]});
    plane.create(&object("v1", "LimitRange", "floor").spec(minimum));
    let tiny = json!({"containers": [{"name": "c", "image": "i", "resources": {"requests": {"cpu": "1m"}}}]});
    until("the LimitRange", || plane.dry_run(&plain_pod().spec(tiny.clone())).code == 403);
    plane.raystamp(&["doctor"]).ok();
    assert_eq!(server.metric("missed_pods_total", ""), 0.0);

    // As behind a firewall that drops packets: nothing refuses, and nothing answers.
    server.daemon.signal("STOP");
    finds(&[], "firewall");
    server.daemon.signal("CONT");

    plane.delete(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "raystamp"));
    finds(&[], "RBAC");
    let newcomer = plane.replica(&plane.url, &[]);
    until("the reason for unreadiness", || {
        newcomer.admin("/readyz").text.contains("rayclusters.ray.io: the API server answered 403")
    });
}
