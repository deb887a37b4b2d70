//! Elects one replica by a Lease.
//!
//! Written here because kube-lease-manager renews without a resourceVersion, and goes on reporting
//! "leader" while the API server can't be reached.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::api::{ObjectMeta, Patch, PostParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::sources::kube::api_server::{in_time, patch_params};
use crate::sources::{ApiError, ApiServer, METRICS};

const TERM: Duration = Duration::from_secs(12);
/// A leader that can't renew stops well before anyone may take over.
const GRACE: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_secs(2);

pub struct Election {
    leases: kube::Api<Lease>,
    name: String,
    identity: String,
}

impl Election {
    pub fn new(api: &ApiServer, namespace: &str, name: String) -> Self {
        // With hostNetwork, or outside a pod, two replicas can share a host name.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "raystamp".to_owned());
        Self { leases: api.typed(namespace), name, identity: format!("{host}_{:x}", Timestamp::now().as_nanosecond()) }
    }

    /// Runs `work` for each spell as leader, until `stop`. It gets the time of the last leader's last renewal.
    pub async fn run<W: Future<Output = ()>>(self, stop: CancellationToken, work: impl Fn(Option<Timestamp>) -> W) {
        while let Some((mut lease, handover)) = stop.run_until_cancelled(self.campaign()).await {
            info!(identity = self.identity, "leading");
            METRICS.leader.set(1);
            tokio::select! {
                () = work(handover) => {}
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

    async fn campaign(&self) -> (Lease, Option<Timestamp>) {
        // The holder's clock may be wrong, so the term runs from when we saw the Lease change.
        let mut unchanged = (None, Instant::now());
        let mut last_error = None;
        loop {
            match self.try_take(&mut unchanged).await {
                Ok(Some(lease)) => return lease,
                Ok(None) => last_error = None,
                Err(error) if error.has_code(409) || last_error == Some(error.to_string()) => {}
                Err(error) => {
                    warn!( lease = self.name, %error, "cannot take the Lease; controllers may not be running");
                    last_error = Some(error.to_string());
                }
            }
            sleep(POLL).await;
        }
    }

    async fn try_take(
        &self,
        unchanged: &mut (Option<String>, Instant),
    ) -> Result<Option<(Lease, Option<Timestamp>)>, ApiError> {
        let lease = match self.read().await? {
            Some(lease) => lease,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                in_time(self.leases.create(&PostParams::default(), &Lease { metadata, spec: None })).await?
            }
        };
        if unchanged.0 != lease.metadata.resource_version {
            *unchanged = (lease.metadata.resource_version.clone(), Instant::now());
        }
        if holder(&lease).is_empty() || holder(&lease) == self.identity || unchanged.1.elapsed() >= TERM {
            let handover = lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0));
            return Ok(Some((self.write(&lease, &self.identity).await?, handover)));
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
        in_time(self.leases.get_opt(&self.name)).await
    }

    async fn write(&self, seen: &Lease, holder: &str) -> Result<Lease, ApiError> {
        let patch = json!({
            "metadata": {"resourceVersion": seen.metadata.resource_version},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": TERM.as_secs(), "renewTime": MicroTime(Timestamp::now())},
        });
        in_time(self.leases.patch(&self.name, &patch_params(), &Patch::Merge(patch))).await
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use serde_json::Value;
    use tokio_util::task::AbortOnDropHandle;

    use super::*;
    use crate::sources::kube::fake::{self, Answer};

    #[derive(Default)]
    struct Cluster {
        lease: Value,
        version: u32,
        cut_off: Option<usize>,
        working: [bool; 2],
    }

    struct Spell(Arc<Mutex<Cluster>>, usize);

    impl Drop for Spell {
        fn drop(&mut self) {
            self.0.lock().working[self.1] = false;
        }
    }

    fn replica(cluster: &Arc<Mutex<Cluster>>, number: usize, stop: CancellationToken) -> AbortOnDropHandle<()> {
        let stored = Arc::clone(cluster);
        let api = fake::api(move |line, sent| {
            let mut stored = stored.lock();
            if stored.cut_off == Some(number) {
                return Answer::status(500);
            } else if line.starts_with("PATCH") {
                if sent["metadata"]["resourceVersion"] != json!(stored.version.to_string()) {
                    return Answer::status(409);
                }
                stored.version += 1;
                stored.lease = sent["spec"].clone();
            }
            Answer::ok(json!({"metadata": {"resourceVersion": stored.version.to_string()}, "spec": stored.lease}))
        });
        let election = Election { identity: number.to_string(), ..Election::new(&api, "n", "l".into()) };
        let cluster = Arc::clone(cluster);
        let work = move |_| {
            assert_eq!(cluster.lock().working, [false; 2], "two leaders");
            cluster.lock().working[number] = true;
            let spell = Spell(Arc::clone(&cluster), number);
            async move {
                let _spell = spell;
                std::future::pending().await
            }
        };
        AbortOnDropHandle::new(tokio::spawn(election.run(stop, work)))
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_steps_down_before_another_can_take_over_and_hands_back_when_it_stops() {
        let cluster = Arc::default();
        let stop = CancellationToken::new();
        let _first = replica(&cluster, 0, CancellationToken::new());
        sleep(POLL / 2).await;
        let _second = replica(&cluster, 1, stop.clone());
        let working_after = async |time: Duration| {
            sleep(time).await;
            cluster.lock().working
        };
        assert_eq!(working_after(TERM * 3).await, [true, false]);
        cluster.lock().cut_off = Some(0);
        assert_eq!(working_after(GRACE).await, [false, false]);
        assert_eq!(working_after(TERM).await, [false, true]);
        cluster.lock().cut_off = None;
        assert_eq!(working_after(TERM * 3).await, [false, true]);
        stop.cancel();
        assert_eq!(working_after(POLL * 2).await, [true, false]);
    }
}
