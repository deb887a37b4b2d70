//! An API server that calls from several addresses. They are no loopback addresses, which a check might excuse, so this
//! needs the node's network namespace.

use std::process::Command;

use crate::{prelude::*, testbed::balancer::Balancer};

const AGENTS: &str = "10.99.0";

#[test]
#[ignore = "needs root, for a network namespace: run scripts/test"]
fn every_address_of_a_tunnel_is_answered() {
    assert!(std::env::var_os("RAYSTAMP_TEST_NODE_URL").is_some(), "use scripts/test, as root");
    finish(Command::new("ip").args(["address", "add", &format!("{AGENTS}.0/24"), "dev", "lo"])).ok();
    for count in [1, 2, 6] {
        let plane = Plane::start();
        plane.install(&[]);
        let proxy = plane.proxy();
        let replicas = [(); 2].map(|()| plane.replica(&proxy.url, &[]));
        replicas.iter().for_each(Server::await_ready);
        let agents = (1..=count).map(|host| format!("{AGENTS}.{host}")).collect();
        let backends = replicas.iter().map(|replica| replica.address.clone()).collect();
        let _tunnel = Balancer::sending_from(agents, plane.service_address(), backends);
        plane.await_calls();

        plane.create(&cluster("c").annotation("a", "1"));
        let by_label = plain_pod().label("ray.io/cluster", "c");
        let answers = in_parallel(48, 16, |_| plane.dry_run(&by_label));
        let refused = answers.iter().filter(|answer| answer.code != 201).count();
        assert_eq!(refused, 0, "behind {count} addresses");
        assert!(answers.iter().all(|answer| answer.ok().annotation_at("a") == Some("1")));
        assert!(plane.dry_run(&ray_job("j").annotation("raystamp.io/creator", "bob")).warns("is replaced"));
        assert_eq!(replicas.each_ref().map(|replica| replica.metric("rejected_requests_total", "caller")), [0.0; 2]);
        assert_eq!(proxy.count(|request| request.contains("/api/v1/pods?") && !request.contains("labelSelector")), 0);
    }
}
