//! Watches one resource from the present on, lists it beside that if asked, and says when the result can't be trusted.
//!
//! kube's `watcher` reconnects without a word and hides bookmarks, so its caller can't tell a quiet resource from a dead
//! connection. This loop asks for short watches instead, and takes one that outstays its term as broken.

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::kube::{ApiError, ApiServer, Backoff, Query, api_server::Position, lists::Pages};
use crate::model::{Object, fingerprint};

const TERM: Duration = Duration::from_secs(10);
/// A watch that ends this much before or after its term may have been ended by something else.
const TERM_TOLERANCE: Duration = Duration::from_secs(1);
/// A watch that says nothing for this long is broken.
pub const SILENCE: Duration = Duration::from_secs(13);

pub enum Event {
    /// The watch is alive, and has missed nothing.
    Heard,
    /// An object of the list, of which the watch has said nothing newer.
    Listed(Object),
    /// The list has ended.
    Whole,
    Put(Object),
    Deleted(Object),
    /// The resource isn't served, so there are no such objects.
    Absent,
    /// Nothing from before is current. A new watch follows, with a new list.
    Broken(ApiError),
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Runs until dropped.
pub async fn follow(api: &ApiServer, query: &Query, listed: Option<&Query>, mut report: impl FnMut(Event)) {
    let fresh = || (Backoff::gentle(), Backoff::default());
    let (mut when_unreachable, mut when_refused) = fresh();
    loop {
        let started = Instant::now();
        let Err(error) = follow_until_broken(api, query, listed, &mut report).await;
        // Only a watch that held shows that the trouble is over; a list that works doesn't.
        if started.elapsed() > TERM && !matches!(error, ApiError::Timeout) {
            (when_unreachable, when_refused) = fresh();
        }
        let backoff = if matches!(error, ApiError::Transport(_)) { &mut when_unreachable } else { &mut when_refused };
        let pause = backoff.next_pause().max(error.retry_after());
        report(if error.is_not_served() { Event::Absent } else { Event::Broken(error) });
        sleep(pause).await;
    }
}

/// For callers that read live, and only need to know when to. Runs until dropped.
pub async fn signal_changes(api: &ApiServer, query: &Query, changed: &Notify) {
    follow(api, query, Some(query), |event| {
        if matches!(event, Event::Whole | Event::Put(_) | Event::Deleted(_)) {
            changed.notify_one();
        }
    })
    .await;
}

async fn follow_until_broken(
    api: &ApiServer,
    query: &Query,
    listed: Option<&Query>,
    report: &mut impl FnMut(Event),
) -> Result<Infallible, ApiError> {
    let position = api.present(query).await?;
    // While the list lasts, the objects that the watch has spoken of. What the list has of them may be older.
    let state = Mutex::new((report, listed.map(|_| HashSet::new())));
    let merge = |event: Event| {
        let (report, spoken_of) = &mut *state.lock();
        let key = |object: &Object| fingerprint((&object.metadata.namespace, &object.metadata.name));
        match (&event, &mut *spoken_of) {
            (Event::Listed(object), Some(keys)) if keys.contains(&key(object)) => return,
            (Event::Put(object) | Event::Deleted(object), Some(keys)) => _ = keys.insert(key(object)),
            (Event::Whole, _) => *spoken_of = None,
            _ => {}
        }
        report(event);
    };
    Ok(tokio::try_join!(watch(api, query, position, &merge), list(api, listed, &merge))?.0)
}

async fn list(api: &ApiServer, query: Option<&Query>, report: &impl Fn(Event)) -> Result<(), ApiError> {
    let Some(query) = query else { return Ok(()) };
    let mut pages = Pages::new(api, query);
    let mut read = async || {
        pages.read(|json| serde_json::from_str(json).map(|object| report(Event::Listed(object)))).await?;
        Ok::<_, ApiError>(pages.is_done)
    };
    let mut is_done = read().await?;
    while !is_done {
        // Long lists take turns. All at once, they would slow the API server just when pods come back after a fault.
        let _turn = api.long_lists.lock().await;
        is_done = read().await?;
    }
    report(Event::Whole);
    Ok(())
}

async fn watch(
    api: &ApiServer,
    query: &Query,
    mut position: Position,
    report: &impl Fn(Event),
) -> Result<Infallible, ApiError> {
    loop {
        let asked = Instant::now();
        let opened = timeout(SILENCE, api.watch(query, &position, TERM)).await.map_err(|_| ApiError::Timeout)??;
        report(Event::Heard);
        let mut lines = std::pin::pin!(opened.lines());
        // A connection that is cut ends the watch early, like an API server that shuts down.
        while let Some(Ok(line)) = timeout(SILENCE, lines.next()).await.map_err(|_| ApiError::Timeout)? {
            let Line { r#type, object } = serde_json::from_str(&line)?;
            if r#type == "ERROR" {
                return Err(kube::Error::Api(serde_json::from_str(object.get())?).into());
            }
            let object: Object = serde_json::from_str(object.get())?;
            position.resource_version.clone_from(&object.metadata.resource_version);
            report(Event::Heard);
            match r#type {
                "ADDED" | "MODIFIED" => report(Event::Put(object)),
                "DELETED" => report(Event::Deleted(object)),
                _ => {}
            }
        }
        if asked.elapsed() < TERM_TOLERANCE {
            return Err(broken("the watch was closed at once"));
        }
        // A restore of etcd takes versions back, and a watch from a future one is accepted and says nothing.
        if asked.elapsed().abs_diff(TERM) >= TERM_TOLERANCE {
            let present = timeout(TERM_TOLERANCE * 3, api.present(query)).await.map_err(|_| ApiError::Timeout)??;
            if is_later(&position.resource_version, &present.resource_version) {
                return Err(broken("its resource versions have gone back"));
            }
        }
    }
}

fn broken(message: &'static str) -> ApiError {
    ApiError::Transport(Arc::new(std::io::Error::other(message)))
}

fn is_later(version: &str, other: &str) -> bool {
    matches!((version.parse::<u64>(), other.parse::<u64>()), (Ok(version), Ok(other)) if version > other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::PODS;
    use crate::sources::kube::fake::{self, Answer};

    /// What is reported in `seconds`, a word for each event but `Heard`. The list takes a second, and has the pod `a`.
    async fn events(seconds: u64, watch: impl Fn(&str) -> Answer + Send + Sync + 'static) -> String {
        let list = json!({"metadata": {"resourceVersion": "5"}, "items": [{"metadata": {"name": "a"}}]});
        let api = fake::api(move |line, _| match line {
            _ if line.contains("watch=") => watch(line),
            _ => Answer::ok(list.clone()).after(u64::from(!line.ends_with("limit=1"))),
        });
        let mut words = Vec::new();
        let note = |event: Event| {
            words.push(match event {
                Event::Heard => return,
                Event::Listed(_) => "listed",
                Event::Whole => "whole",
                Event::Put(_) => "put",
                Event::Deleted(_) => "deleted",
                Event::Absent => "absent",
                Event::Broken(_) => "broken",
            })
        };
        let query = Query::whole(&PODS);
        timeout(Duration::from_secs(seconds), follow(&api, &query, Some(&query), note)).await.unwrap_err();
        words.join(" ")
    }

    fn event(kind: &str, name: &str, version: &str) -> Answer {
        Answer::ok(json!({"type": kind, "object": {"metadata": {"name": name, "resourceVersion": version}}}))
    }

    #[tokio::test(start_paused = true)]
    async fn the_watch_does_not_wait_for_the_list_and_each_goes_on_from_the_last_event() {
        let kind = |line: &str| if line.contains("resourceVersion=6") { "DELETED" } else { "ADDED" };
        assert_eq!(events(15, move |line| event(kind(line), "b", "6").lasting(10)).await, "put listed whole deleted");
    }

    #[tokio::test(start_paused = true)]
    async fn the_list_does_not_bring_back_what_the_watch_has_deleted() {
        assert_eq!(events(5, |_| event("DELETED", "a", "6").lasting(10)).await, "deleted whole");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_outstays_its_term_is_broken_and_listed_again() {
        assert_eq!(events(15, |_| event("BOOKMARK", "", "5").lasting(99)).await, "listed whole broken listed whole");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_ends_early_goes_on_unless_its_version_is_from_the_future() {
        assert_eq!(events(6, |_| event("BOOKMARK", "", "5").lasting(4)).await, "listed whole");
        assert_eq!(events(6, |_| event("BOOKMARK", "", "9").lasting(4)).await, "listed whole broken listed whole");
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_is_slow_to_begin_is_waited_for() {
        let api = fake::api(|_, _| Answer::ok(json!({"metadata": {"resourceVersion": "1"}})).after(40));
        api.list(&Query::whole(&PODS), |_| Ok(())).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_obeyed() {
        assert_eq!(events(20, |_| Answer::status(429)).await, "broken broken broken");
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_keeps_failing_is_tried_ever_more_slowly() {
        assert_eq!(events(30, |_| Answer::status(410)).await.matches("broken").count(), 8);
    }

    #[tokio::test(start_paused = true)]
    async fn a_kind_that_was_served_is_absent_only_once_discovery_has_lacked_it_for_a_minute() {
        for (groups, is_ever_absent) in [(json!([{"name": "apps", "versions": []}]), true), (json!([]), false)] {
            let start = Instant::now();
            let api = fake::api(move |line, _| match line {
                "GET /apis" => Answer::ok(json!({"groups": groups})),
                _ if start.elapsed().is_zero() && !line.contains("watch=") => {
                    Answer::ok(json!({"metadata": {"resourceVersion": "1"}}))
                }
                _ => Answer { body: "404 page not found".into(), ..Answer::status(404) },
            });

            let mut absent_after = None;
            let query = Query::whole(&crate::model::resources::JOBS);
            let note = |event: Event| {
                absent_after = absent_after.or(matches!(event, Event::Absent).then(|| start.elapsed().as_secs()))
            };
            timeout(Duration::from_secs(200), follow(&api, &query, None, note)).await.unwrap_err();
            assert_eq!(absent_after.map(|seconds| (60..80).contains(&seconds)), is_ever_absent.then_some(true));
        }
    }
}
