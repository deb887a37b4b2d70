//! The commands as people run them: with the server's settings, few rights, and kubectl's habits.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::mpsc,
    thread,
};

use crate::{
    prelude::*,
    testbed::{
        api::{ADMIN_TOKEN, write_kubeconfig},
        install::mutating_configuration,
        process::RAYSTAMP,
    },
};

fn json_of(plane: &Plane, args: &[&str]) -> Value {
    let run = plane.raystamp(&[args, &["-o", "json"]].concat());
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn audit_takes_a_target_or_a_selector_and_lists_what_a_policy_would_refuse() {
    let plane = Plane::start();
    plane.install(&["failurePolicy=Ignore"]);
    let parent = plane.create(&ray_job("j").annotation("tier", "tin"));
    plane.create(&head(&plane.create(&cluster("j-x").owned_by(&parent))));
    plane.create(&head(&plane.create(&cluster("c").annotation("tier", "gold"))));
    plane.create(&cluster("bare"));
    let file = plane.folder().join("policy.json");
    let trial = policy("p", json!({"annotations": {"require": ["tier"], "allow": {"tier": ["gold"]}}}));
    std::fs::write(&file, trial.to_string()).unwrap();
    let found = |args: &[&str]| {
        let audit = json_of(&plane, &[&["audit"], args].concat());
        json!([
            audit["checked"],
            audit["refusals"].as_array().unwrap().iter().map(|refusal| refusal["object"].clone()).collect::<Value>()
        ])
    };
    assert_eq!(found(&[]), json!([2, []]));
    assert_eq!(found(&["-f", file.to_str().unwrap()]), json!([2, ["RayCluster/bare", "RayJob/j"]]));
    plane.create(&trial);
    assert_eq!(found(&["rayjob/j"]), json!([1, ["RayJob/j"]]));
    assert_eq!(found(&["-l", "ray.io/cluster=c"]), json!([1, []]));
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_tenant_gets_an_answer_with_no_call_for_each_pod_and_hears_what_was_unread() {
    let plane = Plane::start();
    plane.install(&["tenants.readerGroups={readers}"]);
    let _server = plane.serve(&plane.url, &[]);
    // No controller runs here to aggregate the chart's role into `view`.
    let role = plane.get(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "raystamp-view"));
    assert_eq!(role.label_at("rbac.authorization.k8s.io/aggregate-to-view"), Some("true"));
    for role in ["system:aggregate-to-view", "raystamp-view"] {
        plane.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user=tenant"]).ok();
    }
    let cluster = plane.create(&gang("c").label("volcano.sh/queue-name", "typo").annotation("a", "1"));
    let proxy = plane.proxy();
    let file = plane.folder().join("proxied");
    write_kubeconfig(&file, &proxy.url, &plane.folder().join("ca.crt"), ADMIN_TOKEN);
    let explain = |identity: &[&str]| {
        let args = [
            &["--kubeconfig", file.to_str().unwrap(), "-n", "default"],
            identity,
            &["explain", "raycluster/c", "-o", "json"],
        ];
        let explained: Value = serde_json::from_str(&raystamp(&args.concat()).ok()).unwrap();
        (explained, proxy.take(|request| !request.contains("continue=")).len())
    };
    let add_pods = |count| in_parallel(count, 4, |n| plane.create(&worker(&cluster).annotation("own", &n.to_string())));
    add_pods(2);
    let identities: [&[&str]; 3] = [&[], &["--as=tenant"], &["--as=tenant", "--as-group", "readers"]];
    until("raystamp's event", || explain(identities[1]).0["pending"]["reason"] == "queue_missing");
    let few = identities.map(explain);
    assert_eq!(few.each_ref().map(|(explained, _)| explained["warnings"] == json!([])), [true, false, true], "{few:?}");
    assert!(few[1].0["warnings"].to_string().contains("RayPodPolicies"));

    add_pods(1998);
    for ((explained, calls), (_, earlier_calls)) in identities.map(explain).into_iter().zip(few) {
        assert_eq!(explained["pending"]["reason"], "queue_missing");
        assert_eq!((explained["explanations"][0]["pods"].as_array().unwrap().len(), calls), (2000, earlier_calls));
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn a_proxy_is_used_as_kubectl_uses_it() {
    let plane = Plane::start();
    let _server = plane.webhook(&[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let address = plane.url.trim_start_matches("https://").to_owned();
    let host = address.split(':').next().unwrap().to_owned();
    let (tunnelled, tunnels) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let server = TcpStream::connect(&address).unwrap();
            tunnelled.send(()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    let mut config: Value = serde_json::from_slice(&std::fs::read(&plane.kubeconfig).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] = json!(url);
    let with_proxy_url = plane.folder().join("with-proxy-url");
    std::fs::write(&with_proxy_url, config.to_string()).unwrap();
    for (kubeconfig, variables, is_proxied) in [
        (&plane.kubeconfig, vec![("HTTPS_PROXY", &url)], true),
        (&plane.kubeconfig, vec![("HTTPS_PROXY", &url), ("NO_PROXY", &host)], false),
        (&with_proxy_url, vec![], true),
    ] {
        let mut doctor = Command::new(RAYSTAMP);
        let printed =
            finish(doctor.env_clear().envs(variables).args(["doctor", "-o", "json", "--kubeconfig"]).arg(kubeconfig))
                .ok();
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["ok"], true);
        assert_eq!(tunnels.try_iter().count() > 0, is_proxied);
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd and helm: run scripts/test"]
fn the_commands_follow_the_installed_settings_and_remove_nothing_without_them() {
    let plane = Plane::start();
    plane.install(&["mode=audit", "parentLabels={example.com/ray}"]);
    plane.create(&policy("p", json!({"labels": {"set": {"example.com/ray": "c"}}})));
    let cluster = plane.create(&cluster("c").annotation("a", "1"));
    let marked = plain_pod().annotation("gone", "1").annotation("raystamp.io/annotations", "gone");
    let pod = plane.create(&marked.label("example.com/ray", cluster.name()));
    let state = |flags: &[&str]| {
        let explained = json_of(&plane, &[&["explain", pod.name()], flags].concat());
        explained["explanations"][0]["keys"].as_array().unwrap().iter().find(|row| row["key"] == "a").unwrap()["state"]
            .clone()
    };
    assert_eq!([state(&[]), state(&["--mode=enforce"])], ["audit_mode", "changed_since"]);

    plane.patch(&mutating_configuration(), json!({"metadata": {"annotations": {"raystamp.io/settings": null}}})).ok();
    let flag = "--parent-label=example.com/ray";
    assert_eq!(state(&[flag]), "unknown");
    let fix = plane.raystamp(&["audit", "--fix", flag]);
    assert!(fix.code == 1 && fix.stdout.contains("could not read the server's settings"), "{}", fix.stdout);
    assert_eq!(
        plane.get(&pod)["metadata"]["annotations"],
        json!({"a": "1", "gone": "1", "raystamp.io/annotations": "a,gone"})
    );
}
