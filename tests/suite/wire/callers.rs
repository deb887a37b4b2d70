//! What the webhook's port tells a caller that is not the API server. Here a loopback address stands for a pod's.

use std::process::Command;

use super::gangs::is_group_write;
use crate::prelude::*;

/// A running pod with this address.
fn pod_at(plane: &Plane, namespace: &str, address: &str) -> Value {
    let pod = plane.create(&placed(plain_pod()).namespace(namespace));
    plane.set_status(&pod, json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}));
    pod
}

/// The HTTP status and the body.
fn post_from(plane: &Plane, address: &str, path: &str, object: &Value) -> (String, String) {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--interface", address, "--write-out", "%{stderr}%{http_code}"]);
    curl.arg("--cacert").arg(plane.folder().join("ca.crt")).args(["--header", "Content-Type: application/json"]);
    curl.args(["--data-binary", &review_of(object).to_string(), &format!("https://{}{path}", plane.service_address())]);
    let run = finish(&mut curl);
    (run.stderr, run.stdout)
}

fn stamped_for(plane: &Plane, address: &str, pod: &Value) -> Value {
    let (code, body) = post_from(plane, address, "/mutate", pod);
    assert_eq!(code, "200", "{body}");
    patched(pod, &serde_json::from_str::<Value>(&body).unwrap()["response"])
}

/// A cluster of another tenant, and a pod that names it with no uid.
fn victim(plane: &Plane) -> (Value, Value) {
    plane.create(&namespace("victim"));
    let cluster = plane.create(&cluster("c").namespace("victim").annotation("secret", "s3cret"));
    (cluster, plain_pod().namespace("victim").label("ray.io/cluster", "c"))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tenants_pod_learns_nothing_without_the_parents_uid() {
    let plane = Plane::start();
    let server = plane.webhook(&[]);
    let (cluster, by_label) = victim(&plane);
    let address = plane.address(50);
    pod_at(&plane, "default", &address);

    let with_uid = |uid: &str| cluster.clone().merged(json!({"metadata": {"uid": uid}}));
    let parent = plane.create(&ray_job("j").namespace("victim").annotation("secret", "s3cret"));
    let submitter = pod_of(&plane.create(&job("j").owned_by(&parent))).owned_by(&job("j").namespace("victim"));
    let made_up = [
        ("/mutate", by_label),
        ("/mutate", head(&with_uid(""))),
        ("/mutate", head(&with_uid("guessed"))),
        ("/mutate", head(&crate::prelude::cluster("none").namespace("victim"))),
        ("/mutate", submitter),
        ("/mutate", crate::prelude::cluster("new").owned_by(&ray_job("j").namespace("victim"))),
        ("/validate", crate::prelude::cluster("new").namespace("victim")),
        ("/validate", policy("p", json!({}))),
    ];
    let answers = made_up.each_ref().map(|(path, object)| post_from(&plane, &address, path, object));
    let (code, words) = &answers[0];
    assert!(code == "403" && words.contains("answers only the API server"), "{code}: {words}");
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    assert_eq!(server.metric("rejected_requests_total", "tenant"), 8.0);

    // Whether or not a policy would refuse it, and whoever has the address.
    plane.enact(&policy("secret-rule", json!({"labels": {"require": ["secret-key"]}})));
    let (code, words) = post_from(&plane, &plane.address(55), "/validate", &made_up[6].1);
    assert!(code == "403" && !words.contains("secret"), "{code}: {words}");

    assert_eq!(stamped_for(&plane, &address, &head(&cluster)).annotation_at("secret"), Some("s3cret"));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tunnel_in_a_trusted_namespace_is_answered() {
    let plane = Plane::start();
    let _server = plane.webhook(&["--trusted-namespace=kube-system,tunnels"]);
    plane.create(&namespace("tunnels"));
    let (_, by_label) = victim(&plane);
    for (host, namespace) in [(51, "kube-system"), (52, "tunnels")] {
        pod_at(&plane, namespace, &plane.address(host));
        assert_eq!(stamped_for(&plane, &plane.address(host), &by_label).annotation_at("secret"), Some("s3cret"));
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn no_review_causes_a_write() {
    let plane = Plane::start();
    let (server, proxy) = plane.proxied_webhook(&[]);
    let cluster = plane.create(&cluster("c").label("volcano.sh/network-topology-mode", "firm"));
    let lost = plane.create(&crate::prelude::cluster("lost").label("volcano.sh/queue-name", "typo"));
    for parent in [&cluster, &lost] {
        assert_eq!(server.mutate(&head(parent).on_volcano()).annotation_at(GROUP_NAME), Some(group_of(parent).name()));
    }
    // A stored pod shows that the leader is at work, and has had its chance.
    let stored = plane.create(&crate::prelude::cluster("stored"));
    plane.create(&head(&stored).on_volcano());
    super::gangs::await_event(&plane, &stored, "PodGroupCreated", "minMember");
    assert_eq!(proxy.take(is_group_write).len(), 1);
    let events = plane.list(&object("v1", "Event", ""));
    assert!(events.iter().all(|event| event["involvedObject"]["name"] == "stored"), "{events:?}");
}

mod slow {
    use super::*;
    use crate::testbed::balancer::Balancer;

    #[test]
    #[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
    fn no_check_of_a_caller_lists_the_clusters_pods() {
        let plane = Plane::start();
        plane.install(&[]);
        let proxy = plane.proxy();
        let replica = plane.replica(&proxy.url, &[]);
        replica.await_ready();
        let agent = vec![plane.address(100)];
        let _tunnel = Balancer::sending_from(agent, plane.service_address(), vec![replica.address.clone()]);
        plane.await_calls();
        assert!(plane.dry_run(&ray_job("j").annotation("raystamp.io/creator", "bob")).warns("is replaced"));
        assert_eq!(proxy.count(|request| request.contains("/api/v1/pods?") && !request.contains("labelSelector")), 0);
    }
}
