//! Finds out from the API server whose address a caller has.

use std::{collections::HashSet, net::IpAddr};

use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod, discovery::v1::EndpointSlice};
use serde_json::json;

use super::inventory::ray_pods::UNFINISHED;
use super::kube::{ApiError, ApiServer, Query};
use crate::model::{ENDPOINT_SLICES, LEASES, PODS, names};

/// Each reaches one API server at random. With five of them, one round in 7,000 misses a given one.
const CALLBACK_LIMIT: usize = 40;

/// Who has an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A pod of a trusted namespace.
    TrustedPod,
    /// A pod of this namespace.
    Tenant(String),
    /// An API server, a node, or something else that is no pod.
    Outside,
    /// It can't be told yet, for this reason.
    Unknown(String),
}

impl Holder {
    pub fn is_trusted(&self) -> bool {
        matches!(self, Self::Outside | Self::TrustedPod)
    }
}

pub struct Addresses {
    pub api: ApiServer,
    /// Our own.
    pub namespace: String,
    /// Where control planes keep their tunnels.
    pub trusted_namespaces: Vec<String>,
}

impl Addresses {
    /// `None` if nothing shows this address.
    pub async fn look(&self, address: IpAddr) -> Result<Option<Holder>, ApiError> {
        let holder = self.holder_among(&format!("status.podIP={address}"), address).await?;
        if holder.is_none() && self.is_api_server(address).await {
            return Ok(Some(Holder::Outside));
        }
        Ok(holder)
    }

    /// For an address that `look` didn't find, since a selector sees only a pod's first address. `dialled` is our own
    /// address on the caller's connection.
    pub async fn look_in_second_family(&self, address: IpAddr, dialled: IpAddr) -> Result<Option<Holder>, ApiError> {
        if self.holder_among(&format!("status.podIP={dialled}"), dialled).await?.is_some() {
            return Ok(None);
        }
        self.holder_among("spec.nodeName!=", address).await
    }

    /// The addresses that the API servers call from, as far as it takes to find `wanted`. Each comes from a dry-run Lease,
    /// on which the webhook notes its caller. There are none if that webhook isn't registered.
    pub async fn of_api_servers(&self, wanted: IpAddr) -> Result<HashSet<IpAddr>, ApiError> {
        let lease = json!({"metadata": {"generateName": "raystamp-probe-", "labels": {names::PROBE: "caller"}}});
        let mut seen = HashSet::new();
        for _ in 0..CALLBACK_LIMIT {
            let answered: Lease = self.api.rehearse_on_any_server(&LEASES, &self.namespace, &lease).await?;
            let noted = answered.metadata.annotations.unwrap_or_default().remove(names::PROBE);
            seen.extend(noted.and_then(|text| text.parse::<IpAddr>().ok()));
            if seen.contains(&wanted) {
                break;
            }
        }
        Ok(seen)
    }

    /// Under a role that lacks this right, an API server is found the slower way.
    async fn is_api_server(&self, address: IpAddr) -> bool {
        let slice: Option<EndpointSlice> =
            self.api.read(&ENDPOINT_SLICES, "default", "kubernetes").await.ok().flatten();
        let endpoints = slice.into_iter().flat_map(|slice| slice.endpoints);
        endpoints.flat_map(|endpoint| endpoint.addresses).any(|text| text.parse() == Ok(address))
    }

    async fn holder_among(&self, fields: &str, address: IpAddr) -> Result<Option<Holder>, ApiError> {
        let query = Query { fields: Some(format!("{fields},{UNFINISHED}")), ..Query::whole(&PODS) };
        let mut holder = None;
        let visit = |json: &str| {
            let Pod { metadata, spec, status } = serde_json::from_str(json)?;
            let mut reported = status.into_iter().flat_map(|status| status.pod_ips.unwrap_or_default());
            if !reported.any(|entry| entry.ip.parse() == Ok(address)) || matches!(holder, Some(Holder::Tenant(_))) {
                return Ok(());
            }
            let namespace = metadata.namespace.unwrap_or_default();
            holder = Some(if spec.is_some_and(|spec| spec.host_network == Some(true)) {
                Holder::Outside
            } else if self.trusted_namespaces.contains(&namespace) {
                Holder::TrustedPod
            } else {
                Holder::Tenant(namespace)
            });
            Ok(())
        };
        self.api.list(&query, visit).await?;
        Ok(holder)
    }
}
