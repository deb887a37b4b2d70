//! Requests to the API server, each with a deadline, over whichever version of a resource it serves.

use std::{sync::Arc, time::Duration};

use futures::{AsyncBufRead, TryStreamExt};
use http_body_util::{BodyExt, Limited};
use hyper::header::{CONNECTION, HeaderValue, RETRY_AFTER};
use hyper::{Request, body::Bytes};
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams};
use kube::core::{NamespaceResourceScope, Request as Requests, Status};
use kube::{Client, client::Body};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::time::timeout;

use super::{ApiError, FairThrottle, Query, presence::Presence, query::list_order};
use crate::model::{PODS, Resource, syntax};

pub const FIELD_MANAGER: &str = "raystamp";
/// Longer than any webhook that a write of ours may have to wait for by default.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// The API server's own. To fill one page by a label, it may have to read every pod of the cluster.
pub(super) const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// Of a refusal, and of what a pod answers.
const POD_ANSWER_BYTES: usize = 1 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
const LARGE_BODY: usize = 1 << 20;
/// glibc keeps a smaller block when it is freed, once for each thread. This one goes back to the system, and takes memory
/// only where it is written to.
const LARGE_BODY_ROOM: usize = 33 << 20;

type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

/// Where a watch starts.
#[derive(Clone, Debug)]
pub struct Position {
    version: &'static str,
    pub resource_version: String,
}

#[derive(Deserialize)]
pub(super) struct ListPage<'a> {
    pub metadata: PageMetadata,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

#[derive(Clone)]
pub struct ApiServer {
    client: Client,
    /// In a pilot, the only namespaces that a list or a watch of "all" covers. They are in the order of a list.
    pub namespaces: Arc<[String]>,
    pub presence: Arc<Presence>,
    /// Held for each page of the leader's lists.
    pub long_lists: Arc<tokio::sync::Mutex<()>>,
    /// Gets the number of objects that a list has read so far.
    pub on_page: Option<fn(&Resource, usize)>,
    /// For the questions about rights that tenants' reviews cause.
    pub access_reviews: Arc<FairThrottle>,
}

impl ApiServer {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            namespaces: Arc::default(),
            presence: Arc::default(),
            long_lists: Arc::default(),
            on_page: None,
            access_reviews: Arc::default(),
        }
    }

    /// With no namespaces, it is not confined.
    pub fn confined_to(self, namespaces: &[String]) -> Self {
        let mut namespaces = namespaces.to_vec();
        namespaces.sort_by_key(|namespace| list_order(namespace));
        namespaces.dedup();
        Self { namespaces: namespaces.into(), ..self }
    }

    /// The query itself, or in a pilot one for each namespace.
    pub fn parts_of(&self, query: &Query) -> Vec<Query> {
        if self.namespaces.is_empty() || !query.resource.is_namespaced || !query.namespace.is_empty() {
            return vec![query.clone()];
        }
        self.namespaces.iter().map(|namespace| query.clone().within(namespace)).collect()
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// For a built-in kind. Wrap each call in `in_time`.
    pub fn typed<K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
        namespace: &str,
    ) -> kube::Api<K> {
        kube::Api::namespaced(self.client.clone(), namespace)
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        resource: &'static Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let json = self.get(&Query::whole(resource), namespace, name).await?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        object: &Value,
        dry_run: bool,
    ) -> Result<T, ApiError> {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        let (_, json) = self
            .send(resource, namespace, |requests| requests.create(&params, object.to_string().into_bytes()))
            .await?;
        Ok(serde_json::from_str(&json)?)
    }

    /// A dry run of a create. It uses up its connection, so that the next may reach another API server.
    pub async fn rehearse_on_any_server<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        object: &Value,
    ) -> Result<T, ApiError> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let build = |requests: Requests| {
            let mut request = requests.create(&params, object.to_string().into_bytes())?;
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            Ok(request)
        };
        Ok(serde_json::from_str(&self.send(resource, namespace, build).await?.1)?)
    }

    pub async fn patch<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        patch: Patch<Value>,
    ) -> Result<T, ApiError> {
        let params = patch_params();
        let (_, json) = self.send(resource, namespace, |requests| requests.patch(name, &params, &patch)).await?;
        Ok(serde_json::from_str(&json)?)
    }

    pub async fn patch_metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        patch: Value,
        dry_run: bool,
    ) -> Result<(), ApiError> {
        let params = PatchParams { dry_run, ..patch_params() };
        let patch = Patch::Merge(patch);
        self.send(resource, namespace, |requests| requests.patch_metadata(name, &params, &patch)).await.map(drop)
    }

    /// For a cluster-scoped object.
    pub async fn patch_status(&self, resource: &Resource, name: &str, patch: Value) -> Result<(), ApiError> {
        let params = patch_params();
        let patch = Patch::Merge(patch);
        self.send(resource, "", |requests| requests.patch_subresource("status", name, &params, &patch)).await.map(drop)
    }

    /// Deletes the object only if it still has this uid, and says whether it did.
    pub async fn delete(&self, resource: &Resource, namespace: &str, name: &str, uid: &str) -> Result<bool, ApiError> {
        let params =
            DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
        match self.send(resource, namespace, |requests| requests.delete(name, &params)).await {
            Err(error) if error.has_code(404) || error.has_code(409) => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    /// Whether discovery, which every account may read, lists this resource. A 404 proves nothing, since that is plain
    /// text even from the API server; only a list that lacks the resource does.
    pub async fn serves(&self, resource: &Resource) -> Result<bool, ApiError> {
        let Some((plural, group)) = resource.name.split_once('.') else { return Ok(true) };
        let mut unanswered = Vec::new();
        for version in resource.versions.iter().map(|version| format!("{group}/{version}")) {
            match in_time(self.client.list_api_group_resources(&version)).await {
                Ok(list) if list.resources.iter().any(|served| served.name == plural) => {
                    self.presence.note_served(resource);
                    return Ok(true);
                }
                Ok(list) if list.group_version == version => {}
                Ok(_) | Err(ApiError::NotServed) => unanswered.push(version),
                Err(error) => return Err(error),
            }
        }
        if !unanswered.is_empty() {
            let groups = match in_time(self.client.list_api_groups()).await {
                Err(ApiError::NotServed) => Vec::new(),
                listed => listed?.groups,
            };
            let mut listed = groups.iter().flat_map(|group| &group.versions);
            if groups.is_empty() || listed.any(|version| unanswered.contains(&version.group_version)) {
                return Err(ApiError::Unconfirmed);
            }
        }
        self.presence.note_missing(resource).then_some(false).ok_or(ApiError::Unconfirmed)
    }

    /// The fields in the schema of this kind's spec, from the OpenAPI document that every account may read. `None` while
    /// that is not published, as for a moment after a CRD is installed.
    pub async fn spec_fields(&self, resource: &Resource) -> Result<Option<Vec<String>>, ApiError> {
        let request = Request::get(format!("/openapi/v3/apis/{}", resource.api_version())).body(Vec::new());
        let document: Value = match in_time(self.client.request(request.map_err(kube::Error::HttpError)?)).await {
            Err(error) if error.is_not_served() || error.has_code(404) || error.has_code(403) => return Ok(None),
            read => read?,
        };
        let mut schemas = document.pointer("/components/schemas").and_then(Value::as_object).into_iter().flatten();
        let schema = schemas.find(|(name, _)| name.rsplit('.').next() == Some(resource.kind));
        Ok(schema.map(|(_, schema)| {
            let fields = schema.pointer("/properties/spec/properties").and_then(Value::as_object);
            fields.into_iter().flat_map(|fields| fields.keys().cloned()).collect()
        }))
    }

    /// What a 404 that names no object means.
    async fn judge_absence(&self, resource: &Resource) -> ApiError {
        self.serves(resource)
            .await
            .map_or_else(|error| error, |served| if served { ApiError::Unconfirmed } else { ApiError::NotServed })
    }

    /// The JSON of one object, or `None` if it or its whole kind is absent.
    pub async fn get(&self, query: &Query, namespace: &str, name: &str) -> Result<Option<String>, ApiError> {
        // Names come from tenants' labels and owner references, and go into the URL.
        if !syntax::is_object_name(name) || !(namespace.is_empty() || syntax::is_object_name(namespace)) {
            return Ok(None);
        }
        let build = |requests: Requests| {
            if query.metadata_only {
                requests.get_metadata(name, &GetParams::default())
            } else {
                requests.get(name, &GetParams::default())
            }
        };
        match self.send(query.resource, namespace, build).await {
            Ok((_, json)) => Ok(Some(json)),
            Err(error) if error.is_not_served() || error.has_code(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A GET through the API server's proxy. It passes on Ray's own header for a token, and drops the usual one.
    pub async fn ask_pod(
        &self,
        namespace: &str,
        pod: &str,
        port: u16,
        path: &str,
        token: Option<&str>,
    ) -> Result<String, ApiError> {
        let mut request = Request::get(format!("{}/{pod}:{port}/proxy/{path}", PODS.path("v1", namespace)));
        if let Some(token) = token {
            request = request.header("X-Ray-Authorization", format!("Bearer {}", token.trim()));
        }
        let request = request.body(Vec::new()).map_err(kube::Error::HttpError)?;
        read_text(self.open(&PODS, request, REQUEST_TIMEOUT).await?, POD_ANSWER_BYTES).await
    }

    /// Where a list would end now.
    pub async fn present(&self, query: &Query) -> Result<Position, ApiError> {
        // The field selector may be what the right to list depends on.
        let params = ListParams { field_selector: query.fields.clone(), ..ListParams::default() }.limit(1);
        // Even one page of a whole kind makes the API server go through all of it. Any list has the same version.
        let namespace =
            if query.resource.is_namespaced && query.namespace.is_empty() { "kube-public" } else { &query.namespace };
        let (version, json) = self.send(query.resource, namespace, |requests| requests.list_metadata(&params)).await?;
        let resource_version = serde_json::from_str::<ListPage<'_>>(&json)?.metadata.resource_version;
        if resource_version.is_empty() {
            Err(ApiError::Unconfirmed)
        } else {
            Ok(Position { version, resource_version })
        }
    }

    /// One event a line, until the server ends the watch after its `term`.
    pub async fn watch(
        &self,
        query: &Query,
        from: &Position,
        term: Duration,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let params = WatchParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            timeout: term.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let requests = Requests::new(query.resource.path(from.version, &query.namespace));
        let request = if query.metadata_only {
            requests.watch_metadata(&params, &from.resource_version)
        } else {
            requests.watch(&params, &from.resource_version)
        };
        match self.open(query.resource, request?, REQUEST_TIMEOUT).await {
            // An upgrade of the CRD may have taken only this version away. The next look for the present finds out.
            Err(ApiError::NotServed) => Err(ApiError::Unconfirmed),
            opened => Ok(opened?.into_data_stream().map_err(std::io::Error::other).into_async_read()),
        }
    }

    /// kube's own requests drop the headers of a refusal, `Retry-After` among them.
    async fn open(&self, resource: &Resource, request: Request<Vec<u8>>, limit: Duration) -> Result<Body, ApiError> {
        let sent = timeout(limit, self.client.send(request.map(Body::from)));
        let (head, body) = sent.await.map_err(|_| ApiError::Timeout)??.into_parts();
        if head.status.is_success() {
            self.presence.note_served(resource);
            return Ok(body);
        }
        let text = read_text(body, POD_ANSWER_BYTES).await?;
        let status = serde_json::from_str(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        let mut error = kube::Error::Api(Status::with_code(status, head.status.as_u16()).boxed()).into();
        if let ApiError::Refused { retry_after, .. } = &mut error
            && let Some(seconds) = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok())
        {
            *retry_after = Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER);
        }
        Err(error)
    }

    async fn send(
        &self,
        resource: &Resource,
        namespace: &str,
        build: impl Fn(Requests) -> Built,
    ) -> Result<(&'static str, String), ApiError> {
        let (version, body) = self.open_any_version(resource, namespace, REQUEST_TIMEOUT, build).await?;
        Ok((version, read_text(body, usize::MAX).await?))
    }

    pub(super) async fn open_any_version(
        &self,
        resource: &Resource,
        namespace: &str,
        limit: Duration,
        build: impl Fn(Requests) -> Built,
    ) -> Result<(&'static str, Body), ApiError> {
        for version in resource.versions {
            match self.open(resource, build(Requests::new(resource.path(version, namespace)))?, limit).await {
                Err(ApiError::NotServed) => {}
                opened => return Ok((version, opened?)),
            }
        }
        Err(self.judge_absence(resource).await)
    }
}

pub(super) async fn read_text(body: Body, limit: usize) -> Result<String, ApiError> {
    // `collect` would hold the frames and their copy at once.
    let append = |mut bytes: Vec<u8>, frame: Bytes| async move {
        if bytes.len() + frame.len() > LARGE_BODY {
            bytes.reserve(LARGE_BODY_ROOM.saturating_sub(bytes.len()));
        }
        bytes.extend_from_slice(&frame);
        Ok(bytes)
    };
    let read = Limited::new(body, limit).into_data_stream().try_fold(Vec::new(), append);
    let read = timeout(REQUEST_TIMEOUT, read).await.map_err(|_| ApiError::Timeout)?;
    String::from_utf8(read.map_err(|error| ApiError::Transport(error.into()))?)
        .map_err(|error| ApiError::Transport(Arc::new(error)))
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(timeout(REQUEST_TIMEOUT, request).await.map_err(|_| ApiError::Timeout)??)
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}
