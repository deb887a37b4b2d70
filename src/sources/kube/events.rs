//! Kubernetes Events on Ray objects, where their owners will look. kube's recorder writes each repeat; this drops them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::warn;

use super::{ApiServer, shares::report_limited};
use crate::model::text::{printable, shortened};
use crate::model::{EVENTS, Parent, fingerprint};

/// Every pod of a cluster, and every look at it, finds the same fault.
const REPEAT_AFTER: Duration = Duration::from_secs(300);
/// Of different warnings in one namespace, in that time.
const WARNING_LIMIT: usize = 1000;

pub struct Events {
    api: ApiServer,
    /// By namespace, and by the hash of the object and the message.
    warned: Mutex<HashMap<String, HashMap<u64, Instant>>>,
}

impl Events {
    pub fn new(api: &ApiServer) -> Self {
        Self { api: api.clone(), warned: Mutex::default() }
    }

    pub fn normal(&self, namespace: &str, object: &Parent, reason: &'static str, message: &str) {
        self.send(reference(namespace, object), "Normal", reason, message, None);
    }

    /// On the nearest object of a chain, and on the top one, which is what a person applied. False for a repeat.
    pub fn warning(&self, namespace: &str, chain: &[Arc<Parent>], reason: &'static str, message: String) -> bool {
        self.warning_with(namespace, chain, reason, message, None)
    }

    /// `data` are annotations for `explain` to read, where its user may not read queues or nodes.
    pub fn warning_with(
        &self,
        namespace: &str,
        chain: &[Arc<Parent>],
        reason: &'static str,
        message: String,
        data: Option<&Value>,
    ) -> bool {
        let Some((nearest, above)) = chain.split_first() else { return true };
        let is_recent = |at: &Instant| at.elapsed() < REPEAT_AFTER;
        let mut namespaces = self.warned.lock();
        if !namespaces.contains_key(namespace) {
            namespaces.retain(|_, warned| warned.values().any(is_recent));
        }
        let warned = namespaces.entry(namespace.to_owned()).or_default();
        warned.retain(|_, at| is_recent(at));
        let key = fingerprint((&nearest.uid, &message));
        if warned.contains_key(&key) {
            return false;
        }
        if warned.len() >= WARNING_LIMIT {
            report_limited(namespace, "events");
            return false;
        }
        warned.insert(key, Instant::now());
        for object in std::iter::once(nearest).chain(above.last()) {
            self.send(reference(namespace, object), "Warning", reason, &message, data);
        }
        true
    }

    /// In the background, so that no controller waits for it.
    pub fn send(&self, object: Value, severity: &str, reason: &'static str, message: &str, data: Option<&Value>) {
        let api = self.api.clone();
        // Events on cluster-scoped objects go in `default`.
        let namespace = object.get("namespace").and_then(Value::as_str).unwrap_or("default").to_owned();
        let now = format!("{:.0}", Timestamp::now());

        let event = json!({
            "metadata": {"generateName": "raystamp-", "annotations": data},
            "involvedObject": object,
            "type": severity,
            "reason": reason,
            "message": shortened(printable(message).into_owned(), 1024),
            "source": {"component": "raystamp"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        tokio::spawn(async move {
            if let Err(error) = api.create::<IgnoredAny>(&EVENTS, &namespace, &event, false).await {
                warn!(namespace, reason, %error, "cannot record an event");
            }
        });
    }
}

fn reference(namespace: &str, object: &Parent) -> Value {
    let api_version = object.kind.resource.api_version();
    json!({"apiVersion": api_version, "kind": object.kind.as_str(), "namespace": namespace, "name": object.name, "uid": object.uid})
}
