//! What the chart renders.

use std::process::Command;

use crate::{
    prelude::*,
    testbed::{
        chart::{render, template, with_chart},
        process::tool,
    },
};

const EVERYTHING: &[&str] = &[
    "serviceMonitor.enabled=true",
    "parentKinds.rayclusterfleet.enabled=true",
    "parentKinds.pytorchjob.enabled=true",
    "parentKinds.pytorchjob.podSelector.matchLabels.runs=ray",
    "tls.mode=cert-manager",
    "tls.clientCAConfigMap=clients",
    "service.ipFamilies={IPv6}",
    "webhook.namespaceSelector.matchLabels.team=a",
];

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

/// Each right as `verb resource` or `verb resource/name`.
fn rights(values: &[&str]) -> Vec<String> {
    let texts = |list: &Value| {
        list.as_array().into_iter().flatten().map(|text| text.as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let mut rights = Vec::new();
    for rule in render(values).iter().filter_map(|object| object["rules"].as_array()).flatten() {
        let name = texts(&rule["resourceNames"]).iter().map(|name| format!("/{name}")).collect::<String>();
        for resource in texts(&rule["resources"]) {
            rights.extend(texts(&rule["verbs"]).iter().map(|verb| format!("{verb} {resource}{name}")));
        }
    }
    rights
}

#[test]
#[ignore = "needs helm 3 and 4: run scripts/test"]
fn each_helm_renders_the_same_bytes_twice_and_the_same_objects_as_the_other() {
    let helms = std::env::var("RAYSTAMP_TEST_HELMS").expect("use scripts/test");
    for values in [&[][..], EVERYTHING] {
        let rendered = helms.split(':').map(|helm| {
            let run = || finish(&mut with_chart(Command::new(helm), "template", values)).ok();
            let text = run();
            assert_eq!(text, run());
            for word in ["caBundle:", "runAsUser", "runAsGroup", "fsGroup"] {
                assert!(!text.contains(word), "{word}");
            }
            let mut objects: Vec<Value> = serde_saphyr::from_str_multiple(&text).unwrap();
            objects.sort_by_key(Value::to_string);
            objects
        });
        let [helm3, helm4] = rendered.collect::<Vec<_>>().try_into().unwrap();
        assert_eq!(helm3, helm4);
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn an_unknown_or_contradictory_value_is_named() {
    for (values, name) in [
        (&["replicas=3"][..], "replicas"),
        (&["tls.mod=managed"], "mod"),
        (&["failurePolicy=fail"], "failurePolicy"),
        (&["parentLabels={a b}"], "parentLabels"),
        (&["parentKinds.lws.enabled=true"], "parentKinds.lws.apiVersion is needed"),
        (&["parentKinds.jobset.enabled=true", "parentKinds.jobset.resource=*"], "resource"),
        (&["parentKinds.jobset.enabled=true", "parentKinds.jobset.podSelector.app=ray"], "podSelector"),
        (&["parentKinds.volcanojob.enabled=true", "parentKinds.volcanojob.apiVersion=batch/v1"], "volcanojob.kind"),
        (&["hostNetwork=true"], "10250 is the kubelet's"),
        (&["port=8080"], "adminPort"),
        (&["networkPolicy.enabled=true"], "networkPolicy.apiServerFrom"),
        (&["tls.existingSecret=mine"], "tls.mode=existingSecret"),
        (&["tls.mode=existingSecret"], "tls.existingSecret"),
        (&["tls.mode=existingSecret", "tls.existingSecret=mine"], "tls.caBundle"),
        (&["tls.certManager.issuerRef.name=mine"], "tls.mode=cert-manager"),
        (&["parentLabels={a}", "parentByLabel=false"], "parentByLabel"),
        (&["serviceAccount.create=false"], "serviceAccount.name"),
        (&["sync.enabled=true", "policies.enabled=false"], "sync.enabled"),
    ] {
        let run = template(values);
        assert!(run.code != 0 && run.stderr.contains(name), "{values:?}: {}", run.stderr);
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn options_reach_the_objects() {
    let pod = |objects: &[Value]| of_kind(objects, "Deployment")["spec"]["template"]["spec"].clone();
    let defaults = render(&[]);
    assert!(of_kind(&defaults, "MutatingWebhookConfiguration").name() < "istio");
    assert_eq!(pod(&defaults)["containers"][0]["ports"][0]["containerPort"], 10250);
    assert_eq!(of_kind(&defaults, "Secret").get("data"), None);

    let changed =
        render(&["hostNetwork=true", "port=9443", "webhook.name=zz", "failurePolicy=Ignore", "image.tag=20261225"]);
    assert_eq!(of_kind(&changed, "MutatingWebhookConfiguration").name(), "zz");
    assert_eq!(pod(&changed)["dnsPolicy"], "ClusterFirstWithHostNet");
    assert_eq!(pod(&changed)["containers"][0]["image"], "raystamp:20261225");
    assert!(pod(&changed)["containers"][0]["args"].as_array().unwrap().contains(&json!("--on-error=allow")));
    assert!(pod(&defaults)["containers"][0]["args"].as_array().unwrap().contains(&json!("--on-error=deny")));
    for object in render(&["failurePolicy=Fail", "mode=audit"]) {
        assert!(object["webhooks"].as_array().into_iter().flatten().all(|hook| hook["failurePolicy"] == "Ignore"));
    }

    let everything = render(EVERYTHING);
    let configuration = of_kind(&everything, "MutatingWebhookConfiguration");
    assert_eq!(configuration.annotation_at("cert-manager.io/inject-ca-from"), Some("raystamp/raystamp"));
    assert_eq!(configuration["webhooks"][0]["namespaceSelector"]["matchLabels"]["team"], "a");
    assert_eq!(
        of_kind(&everything, "Certificate")["spec"]["secretName"],
        pod(&everything)["volumes"][0]["secret"]["secretName"]
    );
    assert_eq!(of_kind(&everything, "Service")["spec"]["ipFamilies"], json!(["IPv6"]));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn rights_exist_only_for_features_that_are_on() {
    let defaults = rights(&[]);
    assert!(!defaults.iter().any(|right| right == "create pods"
        || right == "patch pods"
        || right.ends_with(" secrets")
        || right.contains('*')));
    assert!(defaults.contains(&"patch secrets/raystamp-ca".to_owned()));
    let reading = ["get ", "list ", "watch "];
    let least = rights(&[
        "tls.mode=cert-manager",
        "podGroups.enabled=false",
        "policies.enabled=false",
        "recordCreator=false",
        "statusEvents.enabled=false",
    ]);
    assert!(
        least.iter().filter(|right| *right != "create leases").all(|right| reading
            .iter()
            .any(|verb| right.starts_with(verb))
            && !right.contains("secrets")
            && !["watch pods", "list events"].contains(&&**right)),
        "{least:?}"
    );
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_kubernetes_without_admission_policies_is_refused_with_the_version_that_has_them() {
    let on = |version: &str| finish(with_chart(tool("helm"), "template", &[]).args(["--kube-version", version]));
    let old = on("1.29.9");
    assert!(old.code != 0 && old.stderr.contains(">=1.30"), "{}", old.stderr);
    on("v1.30.2-eks-1552ad0").ok();
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_flag_that_the_webhooks_depend_on_must_come_from_its_value() {
    for (setting, value) in [
        ("extraArgs={--parent-label=a}", "parentLabels"),
        ("extraArgs={--volcano-scheduler,a}", "volcanoSchedulers"),
        ("extraEnv[0].name=RAYSTAMP_RECORD_CREATOR", "recordCreator"),
    ] {
        let refusal = finish(&mut with_chart(tool("helm"), "template", &[setting])).stderr;
        assert!(refusal.contains(&format!("use the value {value}")), "{refusal}");
    }
}

fn webhooks_of(values: &[&str]) -> Vec<Value> {
    render(values).iter().filter_map(|object| object["webhooks"].as_array().cloned()).flatten().collect()
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn no_managed_control_plane_objects_to_the_webhooks() {
    for hook in webhooks_of(&[]) {
        let selector = &hook["namespaceSelector"];
        if hook["rules"][0]["resources"] == json!(["leases"]) {
            assert_eq!(hook["failurePolicy"], "Ignore");
            assert_eq!(*selector, json!({"matchLabels": {"kubernetes.io/metadata.name": "raystamp"}}));
        } else {
            assert_eq!(
                selector["matchExpressions"][0]["values"],
                json!(["kube-system", "raystamp", "kube-node-lease"])
            );
        }
    }
    let rendered = render(&["priorityClassName=system-cluster-critical"]);
    for configuration in rendered.iter().filter(|object| object["webhooks"].is_array()) {
        assert_eq!(configuration.annotation_at("admissions.enforcer/disabled"), Some("true"));
    }
    let quota = rendered.iter().find(|object| object["kind"] == "ResourceQuota").unwrap();
    assert_eq!(quota["spec"]["scopeSelector"]["matchExpressions"][0]["values"][0], "system-cluster-critical");
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_new_cluster_goes_through_one_mutating_webhook() {
    for (values, name) in
        [("recordCreator=true", "creators.raystamp.io"), ("recordCreator=false", "clusters.raystamp.io")]
    {
        let has = |rule: &Value, list: &str, word: &str| rule[list].as_array().unwrap().contains(&json!(word));
        let is_for_it = |rule: &Value| {
            has(rule, "apiGroups", "ray.io")
                && has(rule, "resources", "rayclusters")
                && has(rule, "operations", "CREATE")
        };
        let mut hooks = webhooks_of(&[values]);
        hooks.retain(|hook| hook["clientConfig"]["service"]["path"] == "/mutate");
        hooks.retain(|hook| hook["rules"].as_array().unwrap().iter().any(is_for_it));
        assert_eq!(Vec::from_iter(hooks.iter().map(|hook| &hook["name"])), [name]);
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_value_that_contradicts_the_pilot_is_named_with_it() {
    for (values, other) in [
        (["watchNamespaces={a,kube-system}"; 2], "webhook.excludeNamespaces"),
        (["watchNamespaces={raystamp}"; 2], "webhook.excludeReleaseNamespace"),
        (["watchNamespaces={a}", "test.namespace=b"], "test.namespace"),
    ] {
        let said = template(&values).stderr;
        assert!(said.contains("watchNamespaces") && said.contains(other), "{said}");
    }
}
