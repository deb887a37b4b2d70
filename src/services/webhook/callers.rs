//! Tells a tenant's pod from the API server, which is anonymous to webhooks. Without this, a made-up review would read
//! the keys of any namespace's Ray objects.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::services::listener::Peer;
use crate::sources::{Addresses, ApiError, Holder, SharedCalls, Throttle};

/// A pod can connect a moment before its status shows its address.
const SETTLE_TIME: Duration = Duration::from_secs(3);
/// Addresses are reused.
const FRESH_FOR: Duration = Duration::from_secs(10);
/// How long a caller that is known to be trusted waits for that to be confirmed.
const RECHECK_TIME: Duration = Duration::from_millis(500);
const REMEMBERED_LIMIT: usize = 4096;
/// Each costs the API server a pass over all pods.
const LOOKS_PER_SECOND: u32 = 10;

pub struct Callers {
    addresses: Addresses,
    known: Mutex<HashMap<IpAddr, (Holder, Instant)>>,
    looks: SharedCalls<Result<Option<Holder>, ApiError>>,
    searches: SharedCalls<Result<Option<Holder>, ApiError>>,
    throttle: Throttle,
    /// What the API servers last showed in a whole round of callbacks. Holding it keeps other searches waiting.
    last_round: tokio::sync::Mutex<Option<(Instant, HashSet<IpAddr>)>>,
}

impl Callers {
    pub fn new(addresses: Addresses) -> Arc<Self> {
        Arc::new(Self {
            addresses,
            known: Mutex::default(),
            looks: SharedCalls::default(),
            searches: SharedCalls::default(),
            throttle: Throttle::steady(LOOKS_PER_SECOND),
            last_round: tokio::sync::Mutex::default(),
        })
    }

    /// From memory alone.
    pub fn is_trusted_now(&self, peer: &Peer) -> bool {
        self.trusted_since(peer.address).is_some_and(|time| time.elapsed() < FRESH_FOR)
    }

    /// When the address was last found to be trusted. That is enough to decide whose memory and connections it uses.
    pub fn trusted_since(&self, address: IpAddr) -> Option<Instant> {
        // Only our own pod can send from these.
        if address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST {
            return Some(Instant::now());
        }
        self.known.lock().get(&address).filter(|(holder, _)| holder.is_trusted()).map(|(_, time)| *time)
    }

    /// Whether its large bodies are the API server's. Those of all other callers have one share together.
    pub async fn may_send_much(self: &Arc<Self>, peer: &Peer) -> bool {
        self.trusted_since(peer.address).is_some()
            || self.identify(peer, Instant::now() + RECHECK_TIME).await.is_trusted()
    }

    pub async fn identify(self: &Arc<Self>, peer: &Peer, deadline: Instant) -> Holder {
        let address = peer.address;
        let known = self.known.lock().get(&address).cloned();
        let late = || Holder::Unknown("the API server did not say in time which pod has it".to_owned());
        match known {
            Some((holder, at)) if at.elapsed() < FRESH_FOR => holder,
            // A slow API server, or a tenant who keeps the throttle busy, must not shut out the control plane.
            Some((earlier, _)) if earlier.is_trusted() => {
                match timeout_at(deadline.min(Instant::now() + RECHECK_TIME), self.look(address)).await {
                    Ok(Ok(Some(holder))) => holder,
                    Ok(Ok(None)) if earlier == Holder::TrustedPod => {
                        self.known.lock().remove(&address);
                        timeout_at(deadline, self.identify_new(peer)).await.unwrap_or_else(|_| late())
                    }
                    _ => self.remember(address, earlier),
                }
            }
            _ => timeout_at(deadline, self.identify_new(peer)).await.unwrap_or_else(|_| late()),
        }
    }

    async fn identify_new(self: &Arc<Self>, peer: &Peer) -> Holder {
        self.find_holder(peer)
            .await
            .unwrap_or_else(|error| Holder::Unknown(format!("it could not be checked: {error}")))
    }

    async fn find_holder(self: &Arc<Self>, peer: &Peer) -> Result<Holder, ApiError> {
        let Peer { address, dialled, .. } = *peer;
        if let Some(holder) = self.look(address).await? {
            return Ok(holder);
        }
        let unknown_since = *peer.unknown_since.get_or_init(Instant::now);
        let search = self.searches.join(&address.to_string(), Arc::clone(self).search(address, dialled));
        // In a large cluster it may outlast this review, and then serves the next.
        tokio::spawn(search.clone());
        if let Some(holder) = search.await? {
            return Ok(holder);
        }
        // This ends with the connection, so a pod that dies meanwhile leaves no verdict for the next one with its address.
        sleep_until(unknown_since + SETTLE_TIME).await;
        Ok(self.look(address).await?.unwrap_or_else(|| self.remember(address, Holder::Outside)))
    }

    /// An address that no pod reports may be a tunnel's. It may also be that of a container which is still starting, or
    /// which has outlived its pod, so only the API servers can vouch for it. `None` if they can't be asked.
    async fn search(self: Arc<Self>, address: IpAddr, dialled: IpAddr) -> Result<Option<Holder>, ApiError> {
        let mut last_round = self.last_round.lock().await;
        if let Some(holder) = self.throttle.paced(self.addresses.look_in_second_family(address, dialled)).await? {
            return Ok(Some(self.remember(address, holder)));
        }
        // A mesh's sidecar in our own pod sends from such an address.
        if address.is_loopback() {
            return Ok(None);
        }
        let seen = match last_round.as_ref().filter(|(ended, _)| ended.elapsed() < FRESH_FOR) {
            Some((_, seen)) => seen.clone(),
            None => self.addresses.of_api_servers(address).await?,
        };
        if seen.contains(&address) {
            return Ok(Some(self.remember(address, Holder::Outside)));
        }
        let is_registered = !seen.is_empty();
        last_round.take_if(|(ended, _)| ended.elapsed() >= FRESH_FOR);
        last_round.get_or_insert((Instant::now(), seen));
        Ok(is_registered.then(|| Holder::Unknown("no pod reports it, and no API server calls from it".to_owned())))
    }

    async fn look(self: &Arc<Self>, address: IpAddr) -> Result<Option<Holder>, ApiError> {
        let callers = Arc::clone(self);
        let look = async move {
            let found = callers.throttle.paced(callers.addresses.look(address)).await?;
            Ok(found.map(|holder| callers.remember(address, holder)))
        };
        self.looks.join(&address.to_string(), look).await
    }

    fn remember(&self, address: IpAddr, holder: Holder) -> Holder {
        let mut known = self.known.lock();
        if known.len() >= REMEMBERED_LIMIT {
            known.retain(|_, (holder, _)| holder.is_trusted());
        }
        if known.len() >= REMEMBERED_LIMIT {
            known.clear();
        }
        known.insert(address, (holder.clone(), Instant::now()));
        holder
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use serde_json::json;

    use super::*;
    use crate::sources::kube::fake::{self, Answer};

    /// Whether each of the addresses 10.0.0.1 to 10.0.0.4 is trusted, where no pod has any, and the callbacks made.
    async fn verdicts(api_servers: &'static [&str]) -> (Vec<bool>, usize) {
        let callbacks = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&callbacks);
        let api = fake::api(move |line, _| {
            if !line.starts_with("POST") {
                return Answer::ok(json!({"metadata": {"resourceVersion": "1"}}));
            }
            let caller = api_servers.iter().cycle().nth(counted.fetch_add(1, Relaxed));
            Answer::ok(json!({"metadata": {"annotations": caller.map(|caller| json!({"raystamp.io/probe": caller}))}}))
        });
        let callers = Callers::new(Addresses { api, namespace: "n".into(), trusted_namespaces: Vec::new() });
        let mut trusted = Vec::new();
        for host in 1..=4 {
            let address = IpAddr::from([10, 0, 0, host]);
            let peer = Peer { address, dialled: address, unknown_since: Default::default() };
            trusted.push(callers.identify(&peer, Instant::now() + FRESH_FOR).await.is_trusted());
        }
        (trusted, callbacks.load(Relaxed))
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_api_server_vouches_for_an_address_and_strangers_share_one_round() {
        assert_eq!(verdicts(&["10.0.0.4", "10.0.0.9", "10.0.0.1"]).await, (vec![true, false, false, true], 3 + 40));
    }

    #[tokio::test(start_paused = true)]
    async fn a_registration_with_no_callback_shuts_no_api_server_out() {
        assert_eq!(verdicts(&[]).await.0, [true; 4]);
    }
}
