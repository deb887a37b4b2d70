//! What someone who holds the server's token can do with it.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{prelude::*, testbed::chart::WEBHOOK_NAME};

const ACCOUNT: &str = "system:serviceaccount:raystamp:raystamp";

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn it_may_change_only_the_ca_bundle_of_its_webhooks() {
    let plane = Plane::start();
    plane.install(&[]);
    let account = plane.acting_as(ACCOUNT);
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let stored = plane.get(&object("admissionregistration.k8s.io/v1", kind, WEBHOOK_NAME));
        let hooks = stored["webhooks"].as_array().unwrap();
        let with_first =
            |patch: Value| json!({"webhooks": ([&[hooks[0].clone().merged(patch)], &hooks[1..]].concat())});
        let added = hooks[0].clone().merged(json!({"name": "more.raystamp.io"}));
        let secrets =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]});
        let widened = with_first(json!({"rules": [secrets]}));
        until("the admission policy", || {
            account.rehearse_patch(&stored, widened.clone()).text.contains("only caBundle")
        });
        for change in [
            widened,
            with_first(json!({"namespaceSelector": null})),
            with_first(json!({"failurePolicy": "Ignore"})),
            with_first(json!({"matchConditions": [{"name": "never", "expression": "false"}]})),
            with_first(json!({"clientConfig": {"service": {"namespace": "default"}}})),
            with_first(json!({"clientConfig": {"service": null, "url": "https://127.0.0.1:1/"}})),
            json!({"webhooks": ([&hooks[..], &[added]].concat())}),
            json!({"webhooks": hooks[1..]}),
            json!({"webhooks": null}),
            json!({}).annotation("raystamp.io/settings", "{}"),
            json!({"metadata": {"annotations": null}}),
            json!({"metadata": {"finalizers": ["example.com/stay"]}}),
        ] {
            account.patch(&stored, change).assert_refused(&["may change only caBundle", "with Helm"]);
        }
        for bundle in [json!(BASE64_STANDARD.encode("another")), Value::Null] {
            let patched = account.patch(&stored, with_first(json!({"clientConfig": {"caBundle": bundle}}))).ok();
            assert_eq!(patched["webhooks"][0]["clientConfig"]["caBundle"], bundle);
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn with_sync_it_may_change_only_the_labels_and_annotations_of_pods() {
    let plane = Plane::start();
    plane.install(&["sync.enabled=true"]);
    let account = plane.acting_as(ACCOUNT);
    let pod = plane.create(&plain_pod());
    let image =
        json!({}).spec(json!({"containers": [pod["spec"]["containers"][0].clone().merged(json!({"image": "other"}))]}));
    until("the admission policy", || account.rehearse_patch(&pod, image.clone()).text.contains("own account"));
    for change in [
        image,
        json!({}).spec(json!({"activeDeadlineSeconds": 1})),
        json!({"metadata": {"finalizers": ["example.com/stay"]}}),
    ] {
        account.patch(&pod, change.clone()).assert_refused(&["only the labels and annotations"]);
        plane.rehearse_patch(&pod, change).ok();
    }
    account.patch(&pod, json!({}).label("a", "1").annotation("b", "2")).ok();
    account.patch(&pod, json!({"metadata": {"labels": null, "annotations": null}})).ok();
}
