//! Lists, a page at a time, so that memory holds only what the caller keeps.

use std::collections::VecDeque;

use http_body_util::LengthLimitError;
use kube::api::ListParams;
use kube::core::Request as Requests;
use serde::de::DeserializeOwned;

use super::api_server::{LIST_TIMEOUT, ListPage, read_text};
use super::{ApiError, ApiServer, Query, query::list_order};
use crate::model::{Object, Resource};

const PAGE_SIZE: u32 = 250;
/// One page is held in memory whole, so one that passes this is dropped, and asked for again with fewer objects.
const PAGE_BYTES: usize = 4 << 20;

pub struct Pages {
    api: ApiServer,
    /// The parts that are not read to their end.
    parts: VecDeque<Query>,
    is_split: bool,
    params: ListParams,
    objects: usize,
    pub is_done: bool,
}

impl Pages {
    pub fn new(api: &ApiServer, query: &Query) -> Self {
        let (label_selector, field_selector) = (query.labels.clone(), query.fields.clone());
        let params = ListParams { label_selector, field_selector, ..ListParams::default() }.limit(PAGE_SIZE);
        let parts = VecDeque::from(api.parts_of(query));
        let is_split = parts.iter().any(|part| part.namespace != query.namespace);
        Self { api: api.clone(), parts, is_split, params, objects: 0, is_done: false }
    }

    /// Hands the JSON of each object of the next page to `visit`.
    pub async fn read(&mut self, visit: impl FnMut(&str) -> serde_json::Result<()>) -> Result<(), ApiError> {
        let Self { api, parts, params, .. } = self;
        let Some(query) = parts.front() else { return Ok(()) };
        let page_size = params.limit.unwrap_or(PAGE_SIZE);
        let build = |requests: Requests| {
            if query.metadata_only { requests.list_metadata(params) } else { requests.list(params) }
        };
        let (_, body) = match api.open_any_version(query.resource, &query.namespace, LIST_TIMEOUT, build).await {
            Err(ApiError::ListExpired(token)) if params.continue_token.as_ref().is_some_and(|old| *old != token) => {
                params.continue_token = Some(token);
                return Ok(());
            }
            // A namespace that is missing has no Role, and must not stop the others.
            Err(error) if self.is_split && error.has_code(403) => {
                api.presence.note_unseen(query.resource, &query.namespace);
                self.end_part();
                return Ok(());
            }
            opened => opened?,
        };
        let json = match read_text(body, if page_size > 1 { PAGE_BYTES } else { usize::MAX }).await {
            Err(ApiError::Transport(error)) if error.is::<LengthLimitError>() => {
                params.limit = Some(page_size.div_ceil(16));
                return Ok(());
            }
            read => read?,
        };
        if json.len() < PAGE_BYTES / 2 {
            params.limit = Some(PAGE_SIZE.min(page_size * 2));
        }
        let ListPage { metadata, items } = serde_json::from_str(&json)?;
        let items = items.unwrap_or_default();
        items.iter().map(|item| item.get()).try_for_each(visit)?;
        self.objects += items.len();
        api.on_page.inspect(|report| report(query.resource, self.objects));
        let is_last = metadata.r#continue.is_empty();
        params.continue_token = Some(metadata.r#continue);
        if metadata.resource_version.is_empty() {
            return Err(ApiError::Unconfirmed);
        }
        if is_last && self.objects == 0 && query.is_of_all() {
            api.confirm_emptiness(query.resource).await?;
        }
        if is_last {
            self.end_part();
        }
        Ok(())
    }

    fn end_part(&mut self) {
        self.parts.pop_front();
        (self.params.continue_token, self.is_done) = (None, self.parts.is_empty());
    }
}

impl ApiServer {
    /// Hands each object's JSON to `visit`.
    pub async fn list(
        &self,
        query: &Query,
        mut visit: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<(), ApiError> {
        let mut pages = Pages::new(self, query);
        while !pages.is_done {
            pages.read(&mut visit).await?;
        }
        Ok(())
    }

    pub async fn list_all<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, ApiError> {
        let mut objects = Vec::new();
        self.list(query, |json| serde_json::from_str(json).map(|object| objects.push(object))).await?;
        Ok(objects)
    }

    /// An object that is known to have existed must be gone too.
    async fn confirm_emptiness(&self, resource: &'static Resource) -> Result<(), ApiError> {
        if let Some((namespace, name)) = self.presence.witness(resource) {
            match self.get(&Query::metadata(resource), &namespace, &name).await {
                Ok(Some(_)) => return Err(ApiError::Unconfirmed),
                // An account that may only list has no way to check.
                Err(error) if !error.has_code(403) => return Err(error),
                _ => self.presence.set_witness(resource, None),
            }
        }
        Ok(())
    }
}

/// A list that is taken one namespace at a time. The API server lists in the order of `namespace/name`.
pub struct ByNamespace {
    pages: Pages,
    unread: VecDeque<Object>,
}

impl ByNamespace {
    pub fn new(api: &ApiServer, query: &Query) -> Self {
        Self { pages: Pages::new(api, query), unread: VecDeque::new() }
    }

    pub async fn next_namespace(&mut self) -> Result<Option<String>, ApiError> {
        while self.unread.is_empty() && !self.pages.is_done {
            self.pages.read(|json| serde_json::from_str(json).map(|object| self.unread.push_back(object))).await?;
        }
        Ok(self.unread.front().map(|object| object.metadata.namespace.clone()))
    }

    /// `None` at the end of the namespace. The objects of earlier namespaces are skipped.
    pub async fn next_in(&mut self, namespace: &str) -> Result<Option<Object>, ApiError> {
        while let Some(next) = self.next_namespace().await?
            && list_order(&next) <= list_order(namespace)
        {
            let object = self.unread.pop_front();
            if next == namespace {
                return Ok(object);
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sources::kube::fake::{self, Answer};

    #[tokio::test(start_paused = true)]
    async fn a_list_of_large_objects_is_read_whole_in_smaller_pages() {
        let api = fake::api(|line, _| {
            let number = |key: &str| line.split('&').find_map(|pair| pair.strip_prefix(key)?.parse::<usize>().ok());
            let start = number("continue=").unwrap_or(0);
            let end = 40.min(start + number("limit=").unwrap());
            let next = if end < 40 { end.to_string() } else { String::new() };
            let items: Vec<_> = (start..end).map(|index| json!([index, start, "x".repeat(250_000)])).collect();
            Answer::ok(json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items}))
        });
        let items: Vec<(usize, usize, String)> = api.list_all(&Query::whole(&crate::model::PODS)).await.unwrap();
        assert!(items.iter().map(|(index, ..)| *index).eq(0..40));
        assert!(items.chunk_by(|a, b| a.1 == b.1).all(|page| page.len() * 250_000 < PAGE_BYTES));
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_goes_on_after_its_version_has_expired() {
        let page =
            |next: &str, item: u8| json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": [item]});
        let api = fake::api(move |line, _| match line.split("continue=").nth(1) {
            None => Answer::ok(page("old", 1)),
            Some("old") => Answer { code: 410, ..Answer::ok(json!({"code": 410, "metadata": {"continue": "new"}})) },
            Some(_) => Answer::ok(page("", 2)),
        });
        assert_eq!(api.list_all::<u8>(&Query::whole(&crate::model::PODS)).await.unwrap(), [1, 2]);
    }
}
