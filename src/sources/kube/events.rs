//! Kubernetes Events on a RayCluster, where its owner will look. kube's recorder writes each repeat; this drops them.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;
use tracing::warn;

use super::{api_server::ApiServer, resources::EVENTS};
use crate::model::{
    parent::Parent,
    text::{printable, shortened},
};

/// An operator retries a refused pod many times a minute.
const REPEAT_AFTER: Duration = Duration::from_secs(300);
const REMEMBERED_LIMIT: usize = 1000;

pub struct Events {
    api: Option<ApiServer>,
    warned: Mutex<HashMap<(Box<str>, String), Instant>>,
}

impl Events {
    pub fn new(api: Option<ApiServer>) -> Self {
        Self { api, warned: Mutex::default() }
    }

    pub fn normal(&self, namespace: &str, cluster: &Parent, reason: &'static str, message: String) {
        self.send(namespace, cluster, "Normal", reason, &message);
    }

    pub fn warning(&self, namespace: &str, cluster: &Parent, reason: &'static str, message: String) {
        let mut warned = self.warned.lock();
        warned.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        let key = (cluster.uid.clone(), message);
        if !warned.contains_key(&key) && warned.len() < REMEMBERED_LIMIT {
            self.send(namespace, cluster, "Warning", reason, &key.1);
            warned.insert(key, Instant::now());
        }
    }

    /// In the background, so that no pod waits for it.
    fn send(&self, namespace: &str, cluster: &Parent, severity: &str, reason: &'static str, message: &str) {
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "raystamp-"},
            "involvedObject": {"apiVersion": "ray.io/v1", "kind": "RayCluster", "namespace": namespace, "name": cluster.name, "uid": cluster.uid},
            "type": severity,
            "reason": reason,
            "message": shortened(printable(message).into_owned(), 1024),
            "source": {"component": "raystamp"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let Some(api) = self.api.clone() else { return };
        let namespace = namespace.to_owned();
        tokio::spawn(async move {
            if let Err(error) = api.create::<IgnoredAny>(&EVENTS, &namespace, &event, false).await {
                warn!(namespace, reason, %error, "cannot record an event");
            }
        });
    }
}
