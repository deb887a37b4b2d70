//! Running with no cluster and no certificate: a throwaway pair, and a request to try.

use std::net::{Ipv4Addr, SocketAddr};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::{
    decide::{certs::pki, keys::held_back},
    model::{metadata::Field, names, parent::ParentKind},
    services::tls::serving::Serving,
    sources::manifests::manifest::Manifest,
};

pub fn serve_throwaway_pair(serving: &Serving) -> anyhow::Result<()> {
    let hosts = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
    let now = Timestamp::now().as_second();
    serving.replace(pki::new_leaf(&pki::new_ca(now)?, &hosts, now)?.load()?);
    Ok(())
}

/// A `curl` line that reviews a worker of the first cluster that has something to copy.
pub fn curl_line(mut address: SocketAddr, manifests: &[Manifest]) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let clusters = manifests.iter().filter_map(|manifest| {
        let (group, kind) = manifest.group_and_kind();
        ParentKind::of(group, kind).filter(|kind| kind.is_cluster())?;
        Some((group, manifest.object().ok()?.metadata))
    });
    let cluster = clusters.min_by_key(|(_, cluster)| {
        !cluster.annotations.iter().any(|(key, _)| held_back::rule(Field::Annotation, key).is_none())
    });
    let (group, namespace, name, uid) = match &cluster {
        Some((group, cluster)) => (*group, &*cluster.namespace, &*cluster.name, &*cluster.uid),
        None => ("ray.io", "default", "example", ""),
    };
    let owner = json!({"apiVersion": format!("{group}/v1"), "kind": "RayCluster", "name": name, "uid": uid});
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "kind": {"kind": "Pod"},
            "operation": "CREATE",
            "namespace": namespace,
            "object": {
                "metadata": {"name": "worker", "labels": {names::RAY_GROUP: "workers"}, "ownerReferences": [owner]},
                "spec": {"schedulerName": "volcano"},
            },
        },
    });
    let quoted = review.to_string().replace('\'', r"\u0027");
    format!("curl -sSk https://{address}/mutate -H 'Content-Type: application/json' -d '{quoted}'")
}
