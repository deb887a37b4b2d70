//! Elects one replica by a Lease.
//!
//! Written here because kube-lease-manager renews without a resourceVersion, and goes on reporting
//! "leader" while the API server can't be reached.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::api::Patch;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::sources::{
    api::{Api, ApiError},
    metrics::METRICS,
    resources::LEASES,
};

const TERM: Duration = Duration::from_secs(12);
/// A leader that can't renew stops well before anyone may take over.
const GRACE: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_secs(2);

pub struct Election {
    api: Api,
    namespace: String,
    name: String,
    identity: String,
}

impl Election {
    pub fn new(api: Api, namespace: String, name: String) -> Self {
        // With hostNetwork, or outside a pod, two replicas can share a host name.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "raystamp".to_owned());
        Self { api, namespace, name, identity: format!("{host}_{:x}", Timestamp::now().as_nanosecond()) }
    }

    /// Runs `work` for each spell as leader, until `stop`.
    pub async fn run<W: Future<Output = ()>>(self, stop: CancellationToken, work: impl Fn() -> W) {
        while let Some(mut lease) = stop.run_until_cancelled(self.campaign()).await {
            info!(identity = self.identity, "leading");
            METRICS.leader.set(1);
            tokio::select! {
                () = work() => {}
                () = self.hold(&mut lease) => warn!("lost the Lease"),
                () = stop.cancelled() => {}
            }
            METRICS.leader.set(0);
        }
        // Handing it back spares the next leader the wait.
        let resign = async {
            let lease = self.read().await.ok()?.filter(|lease| holder(lease) == self.identity)?;
            self.write(&lease, "").await.ok()
        };
        let _ = timeout(POLL, resign).await;
    }

    async fn campaign(&self) -> Lease {
        // The holder's clock may be wrong, so the term runs from when we saw the Lease change.
        let mut unchanged = (None, Instant::now());
        let mut last_error = None;
        loop {
            match self.try_take(&mut unchanged).await {
                Ok(Some(lease)) => return lease,
                Ok(None) => last_error = None,
                Err(error) if error.has_code(409) || last_error.as_ref() == Some(&error) => {}
                Err(error) => {
                    warn!(namespace = self.namespace, lease = self.name, %error, "cannot take the Lease; controllers may not be running");
                    last_error = Some(error);
                }
            }
            sleep(POLL).await;
        }
    }

    async fn try_take(&self, unchanged: &mut (Option<String>, Instant)) -> Result<Option<Lease>, ApiError> {
        let lease = match self.read().await? {
            Some(lease) => lease,
            None => self.api.create(&LEASES, &self.namespace, &json!({"metadata": {"name": self.name}}), false).await?,
        };
        if unchanged.0 != lease.metadata.resource_version {
            *unchanged = (lease.metadata.resource_version.clone(), Instant::now());
        }
        if holder(&lease).is_empty() || holder(&lease) == self.identity || unchanged.1.elapsed() >= TERM {
            return self.write(&lease, &self.identity).await.map(Some);
        }
        Ok(None)
    }

    /// Returns when the Lease can no longer be counted on.
    async fn hold(&self, lease: &mut Lease) {
        let mut renewed = Instant::now();
        loop {
            sleep(POLL).await;
            let sent = Instant::now();
            match timeout_at(renewed + GRACE, self.write(lease, &self.identity)).await {
                Ok(Ok(current)) => (*lease, renewed) = (current, sent),
                Ok(Err(error)) if !error.has_code(409) && renewed.elapsed() + POLL < GRACE => {}
                _ => return,
            }
        }
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.api.read(&LEASES, &self.namespace, &self.name).await
    }

    async fn write(&self, seen: &Lease, holder: &str) -> Result<Lease, ApiError> {
        let patch = json!({
            "metadata": {"resourceVersion": seen.metadata.resource_version},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": TERM.as_secs(), "renewTime": MicroTime(Timestamp::now())},
        });
        self.api.patch(&LEASES, &self.namespace, &self.name, Patch::Merge(patch)).await
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
