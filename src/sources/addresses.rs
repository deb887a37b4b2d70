//! Finds out from the API server whose address a caller has.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};

use super::{
    inventory::ray_pods::UNFINISHED,
    kube::{
        api_error::ApiError,
        api_server::{ApiServer, Query},
        resources::{ENDPOINT_SLICES, PODS},
    },
};

/// Of the nodes that are looked at for one address.
const NODE_LIMIT: usize = 16;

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

    /// For an address that `look` didn't find. It may be a pod's that shows it in no place where that looks. `dialled`
    /// is our own address on the caller's connection.
    pub async fn search(&self, address: IpAddr, dialled: IpAddr) -> Result<Holder, ApiError> {
        // First, so that a pod which shows its address meanwhile is seen in one step or the other.
        let suspect = self.unreported_near(address).await?;
        // A selector sees only a pod's first address. If it finds ours, it works for this IP family.
        let is_first_family = self.holder_among(&format!("status.podIP={dialled}"), dialled).await?.is_some();
        let fields = if is_first_family { format!("status.podIP={address}") } else { "spec.nodeName!=".to_owned() };
        let unknown =
            |node: String| Holder::Unknown(format!("a pod on the node {node} has not reported its address yet"));
        Ok(self.holder_among(&fields, address).await?.or(suspect.map(unknown)).unwrap_or(Holder::Outside))
    }

    /// Under a role that lacks this right, an API server is found the slower way.
    async fn is_api_server(&self, address: IpAddr) -> bool {
        let slice: Option<EndpointSlice> =
            self.api.read(&ENDPOINT_SLICES, "default", "kubernetes").await.ok().flatten();
        let endpoints = slice.into_iter().flat_map(|slice| slice.endpoints);
        endpoints.flat_map(|endpoint| endpoint.addresses).any(|text| text.parse() == Ok(address))
    }

    async fn holder_among(&self, fields: &str, address: IpAddr) -> Result<Option<Holder>, ApiError> {
        let mut holder = None;
        self.each_pod(fields, |pod| {
            if !addresses_of(pod).contains(&address) || matches!(holder, Some(Holder::Tenant(_))) {
                return;
            }
            holder = Some(match self.tenant_of(pod) {
                _ if is_on_host_network(pod) => Holder::Outside,
                Some(namespace) => Holder::Tenant(namespace.to_owned()),
                None => Holder::TrustedPod,
            });
        })
        .await?;
        Ok(holder)
    }

    /// A node where a tenant's pod may be running with this address, and not have reported it.
    async fn unreported_near(&self, address: IpAddr) -> Result<Option<String>, ApiError> {
        // For each such node, whether its pods' addresses are in the caller's subnet. `None` if it has none to go by.
        let mut nodes: BTreeMap<String, Option<bool>> = BTreeMap::new();
        self.each_pod("status.podIP=,spec.nodeName!=", |pod| {
            if self.tenant_of(pod).is_some() && !is_on_host_network(pod) && can_run_unreported(pod) {
                nodes.extend(pod.spec.iter().filter_map(|spec| Some((spec.node_name.clone()?, None))));
            }
        })
        .await?;
        for (node, is_near) in nodes.iter_mut().take(NODE_LIMIT) {
            self.each_pod(&format!("spec.nodeName={node}"), |pod| {
                for other in addresses_of(pod).into_iter().filter(|_| !is_on_host_network(pod)) {
                    *is_near = Some(*is_near == Some(true) || share_subnet(address, other));
                }
            })
            .await?;
        }
        Ok(nodes.into_iter().find(|(_, is_near)| *is_near != Some(false)).map(|(node, _)| node))
    }

    fn tenant_of<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        let namespace = pod.metadata.namespace.as_deref()?;
        (!self.trusted_namespaces.iter().any(|trusted| trusted == namespace)).then_some(namespace)
    }

    async fn each_pod(&self, fields: &str, mut visit: impl FnMut(&Pod)) -> Result<(), ApiError> {
        let query = Query { fields: Some(format!("{fields},{UNFINISHED}")), ..Query::whole(&PODS) };
        self.api.list(&query, |json| serde_json::from_str(json).map(|pod| visit(&pod))).await.map(drop)
    }
}

fn addresses_of(pod: &Pod) -> Vec<IpAddr> {
    let reported = pod.status.iter().flat_map(|status| status.pod_ips.iter().flatten());
    reported.filter_map(|entry| entry.ip.parse().ok()).collect()
}

fn is_on_host_network(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true))
}

/// The kubelet reports nothing until it has started every container, so a hook that never ends, or a second image that
/// never arrives, leaves the first container running with no address in the status.
fn can_run_unreported(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let mut all = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    spec.containers.len() > 1
        || all.any(|container| container.lifecycle.as_ref().is_some_and(|hooks| hooks.post_start.is_some()))
}

/// By the size of the range that a node usually gets.
fn share_subnet(a: IpAddr, b: IpAddr) -> bool {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => a.to_bits() >> 8 == b.to_bits() >> 8,
        (IpAddr::V6(a), IpAddr::V6(b)) => a.to_bits() >> 64 == b.to_bits() >> 64,
        _ => false,
    }
}
