//! Tells a tenant's pod from the API server, which is anonymous to webhooks. Without this, a made-up review would read
//! the keys of any namespace's Ray objects.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};

use crate::{
    services::listener::Peer,
    sources::{
        addresses::{Addresses, Holder},
        kube::{api_error::ApiError, shared_calls::SharedCalls, throttle::Throttle},
    },
};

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
    searches: SharedCalls<Holder>,
    throttle: Throttle,
    one_search: Semaphore,
}

impl Callers {
    pub fn new(addresses: Addresses) -> Arc<Self> {
        Arc::new(Self {
            addresses,
            known: Mutex::default(),
            looks: SharedCalls::default(),
            searches: SharedCalls::default(),
            throttle: Throttle::steady(LOOKS_PER_SECOND),
            one_search: Semaphore::new(1),
        })
    }

    /// From memory alone.
    pub fn is_trusted_now(&self, peer: &Peer) -> bool {
        // Only our own pod can send from these.
        if peer.address == Ipv4Addr::LOCALHOST || peer.address == Ipv6Addr::LOCALHOST {
            return true;
        }
        self.known.lock().get(&peer.address).is_some_and(|(holder, at)| holder.is_trusted() && at.elapsed() < FRESH_FOR)
    }

    pub async fn identify(self: &Arc<Self>, peer: &Peer, deadline: Instant) -> Holder {
        let address = peer.address;
        let known = self.known.lock().get(&address).cloned();
        let late = || Holder::Unknown("the API server has not said in time whose it is".to_owned());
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
        match self.look(peer.address).await {
            Ok(Some(holder)) => return holder,
            Ok(None) => {}
            Err(error) => return unreadable(&error),
        }
        // This ends with the connection, so a pod that dies meanwhile leaves no verdict for the next one with its address.
        sleep_until(*peer.unknown_since.get_or_init(Instant::now) + SETTLE_TIME).await;
        let callers = Arc::clone(self);
        let Peer { address, dialled, .. } = *peer;
        let search = self.searches.join(&address.to_string(), async move {
            let _turn = callers.one_search.acquire().await;
            let found = callers.throttle.paced(callers.addresses.search(address, dialled)).await;
            callers.remember(address, found.unwrap_or_else(|error| unreadable(&error)))
        });
        // In a large cluster it may outlast this review, and then serves the next.
        tokio::spawn(search.clone());
        search.await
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

fn unreadable(error: &ApiError) -> Holder {
    Holder::Unknown(format!("pods could not be listed: {error}"))
}
