use crate::{
    prelude::*,
    testbed::{
        chart::WEBHOOK_NAME,
        install::{ca_secret, mutating_configuration, trusted_cas},
    },
};

fn set_bundle(plane: &Plane, bundle: Value) {
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let configuration = mutating_configuration().merged(json!({"kind": kind}));
        let mut hooks = plane.get(&configuration)["webhooks"].clone();
        hooks.as_array_mut().unwrap().iter_mut().for_each(|hook| hook["clientConfig"]["caBundle"] = bundle.clone());
        plane.patch(&configuration, json!({"webhooks": hooks})).ok();
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn replicas_share_one_ca_and_repair_the_secret_and_the_bundle() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Fail"]);
    set_bundle(&plane, Value::Null);
    let flags = ["--ca-secret", "raystamp-ca", "--ca-settle=2s", "--webhook-configuration", WEBHOOK_NAME];
    let (servers, _balancer) = plane.two_replicas(&plane.url, &flags);
    let pod = worker(&plane.create(&cluster("c").annotation("a", "1")));
    let assert_stamped = || assert_eq!(plane.dry_run(&pod).ok().annotation_at("a"), Some("1"));
    let signer = || plane.get(&ca_secret())["data"]["ca.crt"].clone();
    let cas = || trusted_cas(&plane.get(&mutating_configuration()));
    assert_eq!(cas(), 1);
    assert_eq!(
        servers.iter().map(|server| server.daemon.log().matches("updated the CA Secret").count()).sum::<usize>(),
        1
    );

    for damage in [json!({"data": null}), json!({"data": {"ca.key": "Z2FyYmFnZQ=="}})] {
        let before = signer();
        plane.patch(&ca_secret(), damage).ok();
        for count in [2, 1] {
            until("the old CA to be kept, then dropped", || {
                assert_stamped();
                cas() == count
            });
        }
        assert!(signer().is_string() && signer() != before);
        in_parallel(16, 8, |_| assert_stamped());
    }

    let before = signer();
    set_bundle(&plane, Value::Null);
    until_eq("the bundle to be fixed", cas, 1);
    plane.await_calls();
    assert_eq!(signer(), before);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn with_certificate_files_a_replica_is_ready_only_while_the_bundle_trusts_it() {
    let plane = Plane::start();
    plane.install(&["tls.mode=existingSecret", "tls.existingSecret=mine", "webhook.annotations.inject=true-ish"]);
    let server = plane.serve(&plane.url, &["--webhook-configuration", WEBHOOK_NAME]);
    let bundle = plane.get(&mutating_configuration())["webhooks"][0]["clientConfig"]["caBundle"].clone();
    set_bundle(&plane, Value::Null);
    until("unreadiness", || server.admin("/readyz").text.contains("does not trust"));
    assert!(plane.raystamp(&["doctor"]).stdout.contains("problem (bundle)"));
    set_bundle(&plane, bundle);
    server.await_ready();
}
