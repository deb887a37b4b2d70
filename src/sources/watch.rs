//! Lists and watches one resource, and says when the result can't be trusted.
//!
//! kube's `watcher` reconnects without a word and hides bookmarks, so its caller can't tell a quiet
//! resource from a dead connection. This loop asks for short watches instead, and takes one that
//! outstays its term as broken.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    api::{Api, ApiError, Position, Query},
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
pub async fn follow(api: &Api, query: &Query, mut report: impl FnMut(Event<'_>)) {
    let mut backoff = Backoff::default();
    loop {
        let Err(error) = list_and_watch(api, query, &mut report, &mut backoff).await;
        report(if error == ApiError::NotServed { Event::Absent } else { Event::Broken(error) });
        backoff.pause().await;
    }
}

/// For callers that read live, and only need to know when to. Runs until dropped.
pub async fn signal_changes(api: &Api, query: &Query, changed: &Notify) {
    follow(api, query, |event| {
        if matches!(event, Event::Synced | Event::Applied(_) | Event::Deleted(_)) {
            changed.notify_one();
        }
    })
    .await;
}

async fn list_and_watch(
    api: &Api,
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
            return Err(ApiError::Transport("the watch was closed at once".to_owned()));
        }
        // Only a watch that held shows that the trouble is over; a list that works doesn't.
        backoff.reset();
        opened = Event::Heard;
    }
}

async fn watch_once(
    api: &Api,
    query: &Query,
    position: &mut Position,
    opened: Event<'_>,
    report: &mut impl FnMut(Event<'_>),
) -> Result<(), ApiError> {
    let stream = timeout(SILENCE, api.watch(query, position, TERM_SECONDS)).await.map_err(|_| ApiError::Timeout)??;
    report(opened);
    let mut lines = std::pin::pin!(stream.lines());
    while let Some(line) = timeout(SILENCE, lines.next()).await.map_err(|_| ApiError::Timeout)? {
        let line = line.map_err(|error| ApiError::Transport(error.to_string()))?;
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
