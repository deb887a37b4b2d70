//! Running with no cluster and no certificate: a throwaway pair, and a pod to try.

use std::net::{Ipv4Addr, SocketAddr};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::{page::Page, pods};
use crate::admit::Admitter;
use crate::decide::{certs::pki, keys::held_back};
use crate::model::{Field, Incoming, ParentKind, StringMapExt, names};
use crate::services::tls::serving::Serving;
use crate::sources::{Manifest, Search};

pub fn serve_throwaway_pair(serving: &Serving) -> anyhow::Result<()> {
    let hosts = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
    let now = Timestamp::now().as_second();
    serving.replace(pki::new_leaf(&pki::new_ca(now)?, &hosts, now)?.load()?);
    Ok(())
}

/// What a sample pod gets, in plain text, and a `curl` line that asks the server the same.
pub async fn introduction(admitter: &Admitter, address: SocketAddr, manifests: &[Manifest]) -> anyhow::Result<String> {
    let object = sample_pod(manifests);
    let pod = Incoming::deserialize(&object)?.into_pod();
    let mut page = Page { text: "\nA new Ray pod would get these keys.\n".to_owned(), colour: false };
    if let Some(admitted) = admitter.inspect(&pod, None, Search::patient(&pod.metadata.namespace)).await {
        pods::report(&mut page, pod.metadata.display_name(), &admitted.report(false));
    }
    Ok(format!(
        "{}\nServing with a throwaway certificate. To see the patch itself:\n\n{}\n\n",
        page.text,
        curl_line(address, &object)
    ))
}

/// A worker of the first cluster that has something to copy.
fn sample_pod(manifests: &[Manifest]) -> Value {
    let clusters = manifests.iter().filter_map(|manifest| {
        let (group, kind) = manifest.group_and_kind();
        ParentKind::of(group, kind).filter(|kind| kind.is_cluster())?;
        Some((group, manifest.object().ok()?.metadata))
    });
    let cluster = clusters.min_by_key(|(_, cluster)| {
        !cluster.annotations.pairs().any(|(key, _)| held_back::rule(Field::Annotation, key).is_none())
    });
    let (group, namespace, name, uid) = match &cluster {
        Some((group, cluster)) => (*group, &*cluster.namespace, &*cluster.name, &*cluster.uid),
        None => ("ray.io", "default", "example", ""),
    };
    let owner = json!({"apiVersion": format!("{group}/v1"), "kind": "RayCluster", "name": name, "uid": uid});
    let labels = json!({names::RAY_GROUP: "workers"});
    json!({
        "metadata": {"name": format!("{name}-worker"), "namespace": namespace, "labels": labels, "ownerReferences": [owner]},
        "spec": {},
    })
}

fn curl_line(mut address: SocketAddr, pod: &Value) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {"uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "object": pod},
    });
    let quoted = review.to_string().replace('\'', r"\u0027");
    format!("curl -sSk https://{address}/mutate -H 'Content-Type: application/json' -d '{quoted}'")
}
