//! Kubernetes Events on Ray objects, where their owners will look. kube's recorder writes each repeat; this drops them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{ApiError, ApiServer, Backoff, shares::report_limited};
use crate::model::text::{printable, shortened};
use crate::model::{EVENTS, Parent, fingerprint};

/// Every pod of a cluster, and every look at it, finds the same fault.
const REPEAT_AFTER: Duration = Duration::from_secs(300);
/// Of different warnings in one namespace, in that time.
const WARNING_LIMIT: usize = 1000;

/// With the pauses between them, about a minute.
const BACKGROUND_TRIES: usize = 12;

#[derive(Clone)]
pub struct Events {
    api: ApiServer,
    /// By namespace, and by the hash of the object and the message.
    warned: Arc<Mutex<HashMap<String, HashMap<u64, Instant>>>>,
}

/// An event that is yet to be written.
pub struct Draft<'a> {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: &'a str,
    /// Annotations for `explain` to read, where its user may not read queues or nodes.
    pub data: Option<&'a Value>,
    /// With the object, it gives the event its name. So a second try, even by another leader, makes no second event.
    pub identity: String,
}

impl<'a> Draft<'a> {
    pub fn warning(reason: &'static str, message: &'a str) -> Self {
        Self { is_warning: true, reason, message, data: None, identity: format!("{} {message}", Timestamp::now()) }
    }

    fn about(&self, object: Value) -> Value {
        let now = format!("{:.0}", Timestamp::now());
        // A fingerprint differs from one process to the next.
        let hash =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((object.to_string(), self.reason, &self.identity));
        let name = format!("raystamp-{hash:016x}");
        json!({
            "metadata": {"name": name, "annotations": self.data},
            "involvedObject": object,
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": shortened(printable(self.message).into_owned(), 1024),
            "source": {"component": "raystamp"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        })
    }
}

impl Events {
    pub fn new(api: &ApiServer) -> Self {
        Self { api: api.clone(), warned: Arc::default() }
    }

    pub fn normal(&self, namespace: &str, object: &Parent, reason: &'static str, message: &str) {
        self.send(reference(namespace, object), &Draft { is_warning: false, ..Draft::warning(reason, message) }, None);
    }

    /// On the nearest object of a chain, and on the top one, which is what a person applied. False for a repeat.
    pub fn warning(&self, namespace: &str, chain: &[Arc<Parent>], reason: &'static str, message: String) -> bool {
        self.warning_with(namespace, chain, &Draft::warning(reason, &message))
    }

    pub fn warning_with(&self, namespace: &str, chain: &[Arc<Parent>], draft: &Draft<'_>) -> bool {
        let Some(nearest) = chain.first() else { return true };
        let key = fingerprint((&nearest.uid, draft.message));
        if !matches!(self.count(namespace, key), Ok(true)) {
            return false;
        }
        ends_of(chain).for_each(|object| self.send(reference(namespace, object), draft, Some(key)));
        true
    }

    /// On the same objects. It returns once the API server has stored the events.
    pub async fn write(&self, namespace: &str, chain: &[Arc<Parent>], draft: &Draft<'_>) -> Result<(), ApiError> {
        self.count(namespace, fingerprint(&draft.identity))?;
        for object in ends_of(chain) {
            self.create(&draft.about(reference(namespace, object))).await?;
        }
        Ok(())
    }

    /// Against the namespace's share. False if it has been counted lately.
    fn count(&self, namespace: &str, key: u64) -> Result<bool, ApiError> {
        let is_recent = |at: &Instant| at.elapsed() < REPEAT_AFTER;
        let mut namespaces = self.warned.lock();
        if !namespaces.contains_key(namespace) {
            namespaces.retain(|_, warned| warned.values().any(is_recent));
        }
        let warned = namespaces.entry(namespace.to_owned()).or_default();
        warned.retain(|_, at| is_recent(at));
        if warned.contains_key(&key) {
            return Ok(false);
        }
        if warned.len() >= WARNING_LIMIT {
            report_limited(namespace, "events");
            return Err(ApiError::OverShare(namespace.to_owned()));
        }
        warned.insert(key, Instant::now());
        Ok(true)
    }

    async fn create(&self, event: &Value) -> Result<(), ApiError> {
        match self.api.create::<IgnoredAny>(&EVENTS, namespace_of(event), event, false).await {
            Err(error) if !error.has_code(409) => Err(error),
            _ => Ok(()),
        }
    }

    /// In the background, so that no controller waits for it. If every try fails, the next such warning is no repeat.
    pub fn send(&self, object: Value, draft: &Draft<'_>, counted_as: Option<u64>) {
        let (events, event, reason) = (self.clone(), draft.about(object), draft.reason);
        tokio::spawn(async move {
            let (mut backoff, namespace) = (Backoff::default(), namespace_of(&event));
            for _ in 0..BACKGROUND_TRIES {
                let Err(error) = events.create(&event).await else { return };
                warn!(namespace, reason, %error, "cannot record an event");
                if !error.may_pass() {
                    return;
                }
                sleep(backoff.next_pause().max(error.retry_after())).await;
            }
            events.warned.lock().get_mut(namespace).zip(counted_as).map(|(warned, key)| warned.remove(&key));
        });
    }
}

/// Events on cluster-scoped objects go in `default`.
fn namespace_of(event: &Value) -> &str {
    event.pointer("/involvedObject/namespace").and_then(Value::as_str).unwrap_or("default")
}

fn ends_of(chain: &[Arc<Parent>]) -> impl Iterator<Item = &Arc<Parent>> {
    chain.iter().take(1).chain(chain.iter().skip(1).next_back())
}

fn reference(namespace: &str, object: &Parent) -> Value {
    let api_version = object.kind.resource.api_version();
    json!({"apiVersion": api_version, "kind": object.kind.as_str(), "namespace": namespace, "name": object.name, "uid": object.uid})
}
