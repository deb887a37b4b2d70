//! Finds out from the API server which addresses it calls from.

use std::net::IpAddr;

use k8s_openapi::api::{coordination::v1::Lease, discovery::v1::EndpointSlice};
use serde_json::json;

use super::inventory::ray_pods::UNFINISHED;
use super::kube::{ApiError, ApiServer, Query};
use crate::model::{ENDPOINT_SLICES, LEASES, Object, PODS, names};

pub struct Addresses {
    pub api: ApiServer,
    /// Our own.
    pub namespace: String,
    /// Where control planes keep their tunnels.
    pub trusted_namespaces: Vec<String>,
}

impl Addresses {
    /// Whether an API server or a pod of a trusted namespace has it. What can't be read here is left to the probes.
    pub async fn is_listed(&self, address: IpAddr) -> bool {
        let slice: Option<EndpointSlice> =
            self.api.read(&ENDPOINT_SLICES, "default", "kubernetes").await.ok().flatten();
        let endpoints = slice.into_iter().flat_map(|slice| slice.endpoints);
        if endpoints.flat_map(|endpoint| endpoint.addresses).any(|text| text.parse() == Ok(address)) {
            return true;
        }
        for namespace in &self.trusted_namespaces {
            let fields = Some(format!("status.podIP={address},{UNFINISHED}"));
            let pods = self.api.list_all::<Object>(&Query { fields, ..Query::metadata(&PODS).within(namespace) }).await;
            // A pod that is being deleted may have given up its address already.
            if pods.iter().flatten().any(|pod| !pod.metadata.is_deleting()) {
                return true;
            }
        }
        false
    }

    /// One of the addresses, from a dry-run Lease on which the webhook notes its caller. `None` if it wasn't called.
    pub async fn probe(&self) -> Result<Option<IpAddr>, ApiError> {
        let lease = json!({"metadata": {"generateName": "raystamp-probe-", "labels": {names::PROBE: "caller"}}});
        let answered: Lease = self.api.rehearse_on_any_server(&LEASES, &self.namespace, &lease).await?;
        Ok(answered.metadata.annotations.and_then(|noted| noted.get(names::PROBE)?.parse().ok()))
    }
}
