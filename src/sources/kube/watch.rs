//! Lists and watches one resource, and says when the result can't be trusted.
//!
//! kube's `watcher` reconnects without a word and hides bookmarks, so its caller can't tell a quiet
//! resource from a dead connection. This loop asks for short watches instead, and takes one that
//! outstays its term as broken.

use std::{sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    api_server::{ApiError, ApiServer, Position, Query},
    throttle::Backoff,
};
use crate::model::metadata::Object;

const TERM_SECONDS: u32 = 10;
/// How long a watch may say nothing before it counts as broken.
pub const SILENCE: Duration = Duration::from_secs(TERM_SECONDS as u64 + 3);

pub enum Event<'a> {
    /// A new list begins. Nothing from before it is current.
    Listing,
    Listed(Object<'a>),
    /// The list is whole, and its watch is open.
    Synced,
    Applied(Object<'a>),
    Deleted(Object<'a>),
    /// Nothing changed, and the watch is alive.
    Heard,
    /// The resource isn't served, so there are no such objects.
    Absent,
    Broken(ApiError),
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Failure {
    code: u16,
    #[serde(default)]
    message: String,
}

/// Runs until dropped.
pub async fn follow(api: &ApiServer, query: &Query, mut report: impl FnMut(Event<'_>)) {
    let mut backoff = Backoff::default();
    loop {
        let Err(error) = list_and_watch(api, query, &mut report, &mut backoff).await;
        report(if error.is_not_served() { Event::Absent } else { Event::Broken(error) });
        backoff.pause().await;
    }
}

/// For callers that read live, and only need to know when to. Runs until dropped.
pub async fn signal_changes(api: &ApiServer, query: &Query, changed: &Notify) {
    follow(api, query, |event| {
        if matches!(event, Event::Synced | Event::Applied(_) | Event::Deleted(_)) {
            changed.notify_one();
        }
    })
    .await;
}

async fn list_and_watch(
    api: &ApiServer,
    query: &Query,
    report: &mut impl FnMut(Event<'_>),
    backoff: &mut Backoff,
) -> Result<std::convert::Infallible, ApiError> {
    report(Event::Listing);
    let listing = api.list(query, |json| serde_json::from_str(json).map(|object| report(Event::Listed(object))));
    let mut position = listing.await?;
    let mut opened = Event::Synced;
    loop {
        let started = Instant::now();
        watch_once(api, query, &mut position, opened, report).await?;
        if started.elapsed() < Duration::from_secs(1) {
            return Err(ApiError::Transport(Arc::new(std::io::Error::other("the watch was closed at once"))));
        }
        // Only a watch that held shows that the trouble is over; a list that works doesn't.
        *backoff = Backoff::default();
        opened = Event::Heard;
    }
}

async fn watch_once(
    api: &ApiServer,
    query: &Query,
    position: &mut Position,
    opened: Event<'_>,
    report: &mut impl FnMut(Event<'_>),
) -> Result<(), ApiError> {
    let stream = timeout(SILENCE, api.watch(query, position, TERM_SECONDS)).await.map_err(|_| ApiError::Timeout)??;
    report(opened);
    let mut lines = std::pin::pin!(stream.lines());
    while let Some(line) = timeout(SILENCE, lines.next()).await.map_err(|_| ApiError::Timeout)? {
        let line = line.map_err(|error| ApiError::Transport(Arc::new(error)))?;
        let Line { r#type, object } = serde_json::from_str(&line)?;
        if r#type == "ERROR" {
            let Failure { code, message } = serde_json::from_str(object.get())?;
            return Err(ApiError::Refused { code, message });
        }
        let object: Object<'_> = serde_json::from_str(object.get())?;
        position.resource_version = object.metadata.resource_version.to_string();
        report(match r#type {
            "ADDED" | "MODIFIED" => Event::Applied(object),
            "DELETED" => Event::Deleted(object),
            _ => Event::Heard,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sources::kube::{
        fake::{self, Answer},
        resources::PODS,
    };

    /// What is reported in `seconds`, a word for each event.
    async fn events(seconds: u64, watch: impl Fn(&str) -> Answer + Send + Sync + 'static) -> String {
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": [{}]});
        let api =
            fake::api(move |line, _| if line.contains("watch=") { watch(line) } else { Answer::ok(list.clone()) });
        let mut words = Vec::new();
        let note = |event: Event<'_>| {
            words.push(match event {
                Event::Listing => "listing",
                Event::Listed(_) => "listed",
                Event::Synced => "synced",
                Event::Applied(_) => "applied",
                Event::Deleted(_) => "deleted",
                Event::Heard => "heard",
                Event::Absent => "absent",
                Event::Broken(_) => "broken",
            })
        };
        timeout(Duration::from_secs(seconds), follow(&api, &Query::whole(&PODS), note)).await.unwrap_err();
        words.join(" ")
    }

    fn event(kind: &str, version: &str) -> Answer {
        Answer::ok(json!({"type": kind, "object": {"metadata": {"resourceVersion": version}}}))
    }

    #[tokio::test(start_paused = true)]
    async fn each_watch_goes_on_from_the_last_event() {
        let watch =
            |line: &str| event(if line.contains("resourceVersion=2") { "DELETED" } else { "ADDED" }, "2").lasting(10);
        assert_eq!(events(15, watch).await, "listing listed synced applied heard deleted");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_outstays_its_term_is_broken() {
        assert!(
            events(14, |_| event("ADDED", "2").lasting(99)).await.starts_with("listing listed synced applied broken")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_works_does_not_end_the_back_off() {
        assert_eq!(events(30, |_| Answer::status(410)).await.matches("broken").count(), 8);
    }
}
