//! What Helm 3 and Helm 4 each do with the chart on a real API server.

use std::{fs, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{
    prelude::*,
    testbed::{
        api::path,
        chart::WEBHOOK_NAME,
        install::{mutating_configuration, trusted_cas},
    },
};

fn with_each_helm(test: impl Fn(&Plane, &dyn Fn(&[&str]) -> String)) {
    for program in std::env::var("RAYSTAMP_TEST_HELMS").expect("use scripts/test").split(':') {
        let plane = Plane::bare();
        plane.create(&namespace("raystamp"));
        test(&plane, &|args| {
            let mut helm = Command::new(program);
            helm.env("KUBECONFIG", &plane.kubeconfig).env("KUBECACHEDIR", plane.folder().join("cache"));
            finish(helm.current_dir(root()).args(args).arg("--namespace=raystamp")).ok()
        });
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn policies_come_with_their_crd_and_outlive_upgrades_an_uninstall_and_a_new_name() {
    with_each_helm(|plane, helm| {
        let item = policy("cost", json!({}));
        let state = || json!([plane.get(&item)["metadata"]["uid"], plane.get(&item)["spec"]["labels"]["set"]["team"]]);
        helm(&["install", "raystamp", "charts/raystamp", "--set=policies.items.cost.labels.set.team=a"]);
        assert_eq!(state()[1], "a");
        let upgrade = |team: &str| {
            helm(&[
                "upgrade",
                "raystamp",
                "charts/raystamp",
                &format!("--set=policies.items.cost.labels.set.team={team}"),
            ]);
            assert_eq!(state()[1], team);
            state()[0].take()
        };
        let uid = upgrade("b");
        assert_eq!([upgrade("b"), upgrade("c")], [uid.clone(), uid.clone()]);
        helm(&["uninstall", "raystamp"]);
        assert_eq!(state(), json!([uid, "c"]));
        helm(&[
            "install",
            "renamed",
            "charts/raystamp",
            "--take-ownership",
            "--set=policies.items.cost.labels.set.team=d",
        ]);
        assert_eq!(state()[1], "d");
    });
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn neither_the_selector_of_aks_nor_the_published_ca_conflicts_with_an_upgrade() {
    with_each_helm(|plane, helm| {
        helm(&["install", "raystamp", "charts/raystamp", "--set=recordCreator=true"]);
        let mut server =
            plane.replica(&plane.url, &["--ca-secret", "raystamp-ca", "--webhook-configuration", WEBHOOK_NAME]);
        server.await_ready();
        server.daemon.kill();
        let mut configuration = plane.get(&mutating_configuration());
        assert_eq!(trusted_cas(&configuration), 1);

        let added = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
        for hook in configuration["webhooks"].as_array_mut().unwrap() {
            let own = hook["namespaceSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
            hook["namespaceSelector"]["matchExpressions"] = own.into_iter().chain([added.clone()]).collect();
        }
        plane.call("PUT", &format!("{}?fieldManager=admissionsenforcer", path(&configuration)), &configuration).ok();
        let first_hook = || plane.get(&mutating_configuration())["webhooks"][0].take();
        helm(&["upgrade", "raystamp", "charts/raystamp", "--reuse-values", "--set=webhook.timeoutSeconds=7"]);
        assert_eq!(first_hook()["namespaceSelector"]["matchExpressions"][1], added);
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
