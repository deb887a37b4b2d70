use std::fs;

use crate::{
    prelude::*,
    testbed::{chart::render, process::tool},
    wire::gangs::await_members,
};

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and promtool: run scripts/test"]
fn alerts_fire_and_every_query_uses_metrics_that_exist() {
    let rendered = render(&["prometheusRule.enabled=true", "grafanaDashboard.enabled=true"]);
    let of_kind = |kind: &str| rendered.iter().find(|object| object["kind"] == kind).unwrap();
    let dashboard: Value =
        serde_json::from_str(of_kind("ConfigMap")["data"]["raystamp.json"].as_str().unwrap()).unwrap();
    let mut rules = of_kind("PrometheusRule")["spec"].clone();
    let panels = dashboard["panels"].as_array().unwrap().iter().enumerate();
    let record = |(n, panel): (usize, &Value)| json!({"record": format!("panel{n}"), "expr": panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "5m").replace("$__range", "1d")});
    rules["groups"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "dashboard", "rules": panels.map(record).collect::<Value>()}));

    let plane = Plane::unshared(Schemas::Small, &[]);
    fs::write(plane.folder().join("alerts.yaml"), rules.to_string()).unwrap();
    fs::write(plane.folder().join("test.yaml"), include_str!("../../alerts.test.yaml")).unwrap();
    finish(tool("promtool").current_dir(plane.folder()).args(["test", "rules", "test.yaml"])).ok();

    // Enough traffic for each family to have a series.
    plane.install(&["usageMetrics.by={team}"]);
    let mut server = plane.serve(&plane.url, &["--usage-by=team"]);
    let cluster = plane.create(&gang("c").annotation("helm.sh/hook", "x"));
    plane.create(&placed(head(&plane.create(&crate::prelude::cluster("held")))));
    plane.enact(&policy("p", json!({"labels": {"require": ["k"]}})));
    plane.create(&head(&cluster));
    until("the gauge", || server.metric("held", "") > 0.0);
    await_members(&plane, &cluster, Some(3));
    let ours = server.admin("/metrics").text;
    server.daemon.kill();
    plane.try_create(&head(&cluster)).assert_refused(&["failed calling webhook"]);
    plane.create(&node(&cluster, "redis-cleanup", "headgroup"));
    let exposed = ours + &plane.call("GET", "/metrics", &Value::Null).text;
    assert!(exposed.contains(r#"apiserver_admission_webhook_fail_open_count{name="cleanup-pods.raystamp.io""#));
    let is_rejection = |line: &&str| line.starts_with("apiserver_admission_webhook_rejection_count{");
    let rejection = exposed.lines().find(is_rejection).unwrap();
    assert!(rejection.contains(r#"error_type="calling_webhook_error",name="pods.raystamp.io""#), "{rejection}");

    let text = rules.to_string();
    let words: Vec<_> =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("raystamp_")).collect();
    assert!(words.len() >= 15);
    for name in words {
        assert!(
            exposed.lines().any(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' ']))),
            "{name}"
        );
    }
}
