//! Tells a tenant's pod from the API server, which is anonymous to webhooks. Without this, a made-up review would read
//! the keys of any namespace's Ray objects.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::body::Rejection;
use crate::services::listener::Peer;
use crate::sources::Addresses;

/// Addresses are reused.
const FRESH_FOR: Duration = Duration::from_secs(10);
/// Each probe shows one of the addresses at random. With this many for each, one round in 160,000 misses a given one.
const PROBES_PER_ADDRESS: usize = 12;
const PROBES_AT_ONCE: usize = 4;
/// The caller chooses its own timeout, so a shorter silence doesn't show that the API server is away.
const LEAST_SILENCE: Duration = Duration::from_secs(2);
const FORGET_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Callers {
    addresses: Addresses,
    /// When each address was last known to be the API server's.
    shown: Mutex<HashMap<IpAddr, Instant>>,
    /// All who wait share one, so strangers can't multiply the calls.
    round: tokio::sync::Mutex<Option<Round>>,
}

/// What has been asked in the last ten seconds.
struct Round {
    began: Instant,
    looked_up: HashSet<IpAddr>,
    probes: usize,
    probed: HashSet<IpAddr>,
}

impl Callers {
    pub fn new(addresses: Addresses) -> Self {
        Self { addresses, shown: Mutex::default(), round: tokio::sync::Mutex::default() }
    }

    /// From memory alone. A connection can't pass to another pod, so what was shown during its life holds for all of it.
    pub fn is_trusted_now(&self, peer: &Peer) -> bool {
        self.last_shown(peer.address).is_some_and(|time| time >= peer.connected || time.elapsed() < FRESH_FOR)
    }

    /// That is enough to decide whose memory and connections it uses.
    pub fn was_trusted(&self, address: IpAddr) -> bool {
        self.last_shown(address).is_some()
    }

    fn last_shown(&self, address: IpAddr) -> Option<Instant> {
        // Only our own pod can send from these.
        if address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST {
            return Some(Instant::now());
        }
        self.shown.lock().get(&address).copied()
    }

    pub async fn check(self: &Arc<Self>, peer: &Peer, mut deadline: Instant) -> Result<(), Rejection> {
        let asked = Instant::now();
        if self.was_trusted(peer.address) {
            deadline = deadline.max(asked + LEAST_SILENCE);
        }
        // It goes on if the caller leaves, or each caller that left would have the same calls made again.
        let search = tokio::spawn(timeout(FRESH_FOR, Arc::clone(self).search(*peer)));
        let checked = match timeout_at(deadline, search).await {
            Ok(Ok(Ok(checked))) => checked,
            _ => Err(Rejection::UnknownCaller("the API server did not show it in time".to_owned())),
        };
        // An API server that can't be asked must not shut out the control plane.
        let is_cut_off = || self.shown.lock().values().all(|time| *time < asked);
        match checked {
            Err(Rejection::UnknownCaller(_)) if self.was_trusted(peer.address) && is_cut_off() => Ok(()),
            checked => checked,
        }
    }

    async fn search(self: Arc<Self>, peer: Peer) -> Result<(), Rejection> {
        loop {
            let mut round = self.round.lock().await;
            if self.is_trusted_now(&peer) {
                return Ok(());
            }
            let began = Instant::now();
            round.take_if(|round| round.began.elapsed() >= FRESH_FOR);
            let round = round.get_or_insert_with(|| Round {
                began,
                looked_up: HashSet::new(),
                probes: 0,
                probed: HashSet::new(),
            });
            if !round.looked_up.contains(&peer.address) {
                if self.addresses.is_listed(peer.address).await {
                    self.show(peer.address, began);
                }
                round.looked_up.insert(peer.address);
            } else if round.probes < PROBES_PER_ADDRESS * (round.probed.len() + 2) {
                let probed = try_join_all([(); PROBES_AT_ONCE].map(|()| self.addresses.probe())).await;
                let probed = probed.map_err(|error| Rejection::UnknownCaller(format!("its probe failed: {error}")))?;
                round.probes += PROBES_AT_ONCE;
                for address in probed.into_iter().flatten() {
                    round.probed.insert(address);
                    self.show(address, began);
                }
            } else {
                self.shown.lock().remove(&peer.address);
                if round.probed.is_empty() {
                    let cause = "no probe has reached the webhook callers.raystamp.io";
                    return Err(Rejection::UnknownCaller(cause.to_owned()));
                }
                return Err(Rejection::Tenant(peer.address));
            }
        }
    }

    fn show(&self, address: IpAddr, time: Instant) {
        let mut shown = self.shown.lock();
        shown.retain(|_, time| time.elapsed() < FORGET_AFTER);
        shown.insert(address, time);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sources::kube::fake::{self, Answer};

    /// The hosts in 10.0.0.0/24 that the probes show in turn, and how many have come. With no host, they fail.
    type Tunnel = Arc<Mutex<(Vec<u8>, usize)>>;
    /// In place of a host, for a probe that the API server admits without calling the webhook.
    const MISSED: u8 = 0;

    fn behind(hosts: &[u8]) -> (Arc<Callers>, Tunnel) {
        let tunnel = Tunnel::new((hosts.to_vec(), 0).into());
        let shared = Arc::clone(&tunnel);
        let api = fake::api(move |line, _| {
            let (hosts, probes) = &mut *shared.lock();
            if !line.starts_with("POST") || hosts.is_empty() {
                return Answer::status(500);
            }
            *probes += 1;
            if *hosts == [MISSED] {
                return Answer::ok(json!({"metadata": {}}));
            }
            let caller = format!("10.0.0.{}", hosts[*probes % hosts.len()]);
            Answer::ok(json!({"metadata": {"annotations": {"raystamp.io/probe": caller}}}))
        });
        (Callers::new(Addresses { api, namespace: "n".into(), trusted_namespaces: Vec::new() }).into(), tunnel)
    }

    fn connect(host: u8) -> Peer {
        Peer { address: IpAddr::from([10, 0, 0, host]), connected: Instant::now() }
    }

    async fn passes(callers: &Arc<Callers>, peer: &Peer) -> bool {
        callers.check(peer, Instant::now() + FRESH_FOR).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_probe_vouches_for_an_address_and_strangers_share_one_round() {
        let (callers, tunnel) = behind(&[4, 9, 1]);
        for (host, is_trusted) in [(1, true), (2, false), (3, false), (4, true)] {
            assert_eq!(passes(&callers, &connect(host)).await, is_trusted, "{host}");
        }
        assert_eq!(tunnel.lock().1, PROBES_PER_ADDRESS * 5);
    }

    #[tokio::test(start_paused = true)]
    async fn an_address_that_passes_to_a_tenant_is_trusted_for_ten_seconds_at_most() {
        let (callers, tunnel) = behind(&[1]);
        let of_tunnel = connect(1);
        assert!(passes(&callers, &of_tunnel).await);
        tunnel.lock().0 = vec![2];
        tokio::time::advance(FRESH_FOR / 2).await;
        let of_tenant = connect(1);
        tokio::time::advance(FRESH_FOR / 2).await;
        assert!(callers.is_trusted_now(&of_tunnel));
        assert!(callers.check(&of_tenant, Instant::now()).await.is_err());
        assert!(!passes(&callers, &of_tenant).await);
    }

    #[tokio::test(start_paused = true)]
    async fn strangers_that_leave_at_once_share_one_round_too() {
        let (callers, tunnel) = behind(&[1]);
        for _ in 0..100 {
            assert!(futures::FutureExt::now_or_never(passes(&callers, &connect(2))).is_none());
        }
        tokio::time::sleep(FRESH_FOR / 2).await;
        assert_eq!(tunnel.lock().1, PROBES_PER_ADDRESS * 3);
    }

    #[tokio::test(start_paused = true)]
    async fn probes_that_miss_the_webhook_keep_no_address_trusted() {
        let (callers, tunnel) = behind(&[1]);
        assert!(passes(&callers, &connect(1)).await);
        tunnel.lock().0 = vec![MISSED];
        tokio::time::advance(FRESH_FOR).await;
        assert!(!passes(&callers, &connect(1)).await);
    }

    #[tokio::test(start_paused = true)]
    async fn while_probes_fail_only_a_known_address_is_answered() {
        let (callers, tunnel) = behind(&[1]);
        assert!(passes(&callers, &connect(1)).await);
        tunnel.lock().0.clear();
        tokio::time::advance(FRESH_FOR).await;
        assert_eq!([passes(&callers, &connect(1)).await, passes(&callers, &connect(2)).await], [true, false]);
    }
}
