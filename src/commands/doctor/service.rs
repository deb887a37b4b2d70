//! Follows a webhook's Service to its pods, as the API server would.

use std::net::{IpAddr, SocketAddr};
use std::{io, sync::Arc, time::Duration};

use k8s_openapi::api::{core::v1::Service, discovery::v1::EndpointSlice};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;

use super::problem::Problem;
use crate::decide::certs::pki;
use crate::model::Hook;
use crate::sources::{ApiServer, FORBIDDEN_HEADER, kube::api_server::in_time};

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
const ADMIN_PORT_NAME: &str = "metrics";

/// What can't be read or reached from here is no finding: the API server may still get through.
pub async fn problems(api: &ApiServer, hook: &Hook) -> Option<Problem> {
    let reference = hook.client_config.service.as_ref()?;
    let name = format!("{}/{}", reference.namespace, reference.name);
    let port = reference.port.unwrap_or(443);
    let Some(service) = in_time(api.typed::<Service>(&reference.namespace).get_opt(&reference.name)).await.ok()? else {
        return Some(Problem::new("service", format!("the Service {name} does not exist")));
    };
    let spec = service.spec?;
    let Some(service_port) = spec.ports.iter().flatten().find(|offered| offered.port == port) else {
        return Some(Problem::new("port", format!("the Service {name} has no port {port}")));
    };
    if spec.selector.is_none() {
        return handshake(SocketAddr::new(spec.cluster_ip?.parse().ok()?, port.try_into().ok()?), hook).await;
    }

    let params = kube::api::ListParams::default().labels(&format!("kubernetes.io/service-name={}", reference.name));
    let slices = in_time(api.typed::<EndpointSlice>(&reference.namespace).list(&params)).await.ok()?.items;
    let port_name = service_port.name.as_deref().unwrap_or_default();
    let ready = targets(&slices, port_name, true);
    if slices.iter().all(|slice| slice.endpoints.is_empty()) {
        return Some(Problem::new(
            "selector",
            format!("the Service {name} selects no pod; check its selector and the Deployment's replicas"),
        ));
    }
    if ready.is_empty() && targets(&slices, port_name, false).is_empty() {
        return Some(Problem::new(
            "port",
            format!("the pods have no port by the name of the Service {name}'s targetPort"),
        ));
    }
    if ready.is_empty() {
        return Some(unready(targets(&slices, ADMIN_PORT_NAME, false).first().copied()).await);
    }
    futures::future::join_all(ready.into_iter().map(|target| handshake(target, hook)))
        .await
        .into_iter()
        .flatten()
        .next()
}

fn targets(slices: &[EndpointSlice], port_name: &str, ready: bool) -> Vec<SocketAddr> {
    let of_slice = |slice: &EndpointSlice| {
        let port = slice.ports.iter().flatten().find(|port| port.name.as_deref().unwrap_or_default() == port_name)?;
        let port = u16::try_from(port.port?).ok()?;
        let endpoints = slice.endpoints.iter().filter(|endpoint| {
            endpoint.conditions.as_ref().and_then(|conditions| conditions.ready).unwrap_or(true) == ready
        });
        let addresses = endpoints.filter_map(|endpoint| endpoint.addresses.first()?.parse::<IpAddr>().ok());
        Some(addresses.map(|address| SocketAddr::new(address, port)).collect::<Vec<_>>())
    };
    slices.iter().filter_map(of_slice).flatten().collect()
}

/// From outside the cluster, a pod's address belongs to someone else.
async fn dial(target: SocketAddr) -> Option<io::Result<TcpStream>> {
    let reachable = target.ip().is_loopback() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    timeout(DIAL_TIMEOUT, reachable.then(|| TcpStream::connect(target))?).await.ok()
}

async fn handshake(target: SocketAddr, hook: &Hook) -> Option<Problem> {
    let stream = match dial(target).await? {
        Ok(stream) => stream,
        Err(error) => {
            let refused = error.kind() == io::ErrorKind::ConnectionRefused;
            return refused
                .then(|| Problem::new("port", format!("nothing listens on {target}; check the Service's targetPort")));
        }
    };
    let config =
        ClientConfig::builder_with_provider(Arc::new(pki::provider())).with_safe_default_protocol_versions().ok()?;
    let connector =
        TlsConnector::from(Arc::new(config.with_root_certificates(pki::roots(hook.bundle())).with_no_client_auth()));
    let error =
        timeout(DIAL_TIMEOUT, connector.connect(ServerName::try_from(hook.host()?).ok()?, stream)).await.ok()?.err()?;
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(_) => {
            Some(Problem::new("bundle", format!("the caBundle does not trust the certificate of {target}: {error}")))
        }
        rustls::Error::InvalidMessage(_) => {
            Some(Problem::new("port", format!("{target} does not speak TLS; check the Service's targetPort")))
        }
        _ => None,
    }
}

async fn unready(admin: Option<SocketAddr>) -> Problem {
    let ask = async {
        let mut stream = dial(admin?).await?.ok()?;
        let mut answer = String::new();
        stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await.ok()?;
        stream.take(4096).read_to_string(&mut answer).await.ok()?;
        let (head, body) = answer.split_once("\r\n\r\n")?;
        let area = if head.contains(FORBIDDEN_HEADER) { "RBAC" } else { "readiness" };
        Some((area, body.lines().next()?.to_owned()))
    };
    let (area, reason) = timeout(DIAL_TIMEOUT, ask)
        .await
        .ok()
        .flatten()
        .unwrap_or_else(|| ("readiness", "see the pods' logs".to_owned()));
    Problem::new(area, format!("no raystamp pod is ready: {reason}"))
}
