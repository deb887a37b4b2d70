//! Requests to the API server, each with a deadline, over whichever version of a resource it serves.

use std::{error::Error, sync::Arc, time::Duration};

use futures::AsyncBufRead;
use hyper::Request;
use kube::{
    Client,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams},
    core::{NamespaceResourceScope, Request as Requests},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;

use super::resources::{ACCESS_REVIEWS, PODS, Resource};
use crate::model::{syntax, text::shortened};

const FIELD_MANAGER: &str = "raystamp";
/// Longer than any webhook that a write of ours may have to wait for by default.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// One page is held in memory whole.
const PAGE_SIZE: u32 = 250;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the cluster does not serve that kind of object")]
    NotServed,
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("cannot reach the API server: {}", root_cause(.0))]
    Transport(#[source] Arc<dyn Error + Send + Sync>),
    #[error("the API server's answer could not be read")]
    Unreadable(#[source] Arc<serde_json::Error>),
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl ApiError {
    pub fn is_not_served(&self) -> bool {
        matches!(self, Self::NotServed)
    }

    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            // A missing object is named in the details; a missing CRD or version isn't.
            kube::Error::Api(status)
                if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty()) =>
            {
                Self::NotServed
            }
            kube::Error::Api(status) => Self::Refused { code: status.code, message: shortened(status.message, 400) },
            error => Self::Transport(Arc::new(error)),
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Transport(Arc::new(error))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(Arc::new(error))
    }
}

type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

/// Which objects of a resource to read, and how much of each.
#[derive(Clone, Debug)]
pub struct Query {
    pub resource: &'static Resource,
    /// Empty for all namespaces, or for a cluster-scoped resource.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
}

impl Query {
    pub fn whole(resource: &'static Resource) -> Self {
        Self { resource, namespace: String::new(), labels: None, fields: None, metadata_only: false }
    }

    pub fn metadata(resource: &'static Resource) -> Self {
        Self { metadata_only: true, ..Self::whole(resource) }
    }

    /// RBAC rules that name an object allow a list or a watch only with this field selector.
    pub fn one(resource: &'static Resource, namespace: &str, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..Self::metadata(resource).within(namespace) }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }
}

/// Where a list ended, and so where its watch starts.
#[derive(Clone, Debug)]
pub struct Position {
    version: &'static str,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct ListPage<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

#[derive(Clone)]
pub struct ApiServer {
    client: Client,
}

impl ApiServer {
    pub fn new(client: Client) -> Self {
        Self { client }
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

    pub async fn patch_pod(&self, namespace: &str, name: &str, patch: Value, dry_run: bool) -> Result<(), ApiError> {
        let params = PatchParams { dry_run, ..patch_params() };
        let patch = Patch::Merge(patch);
        self.send(&PODS, namespace, |requests| requests.patch_metadata(name, &params, &patch)).await.map(drop)
    }

    /// False only if this account surely may not patch pods in every namespace.
    pub async fn may_patch_pods(&self) -> bool {
        let question = json!({"spec": {"resourceAttributes": {"verb": "patch", "resource": PODS.name}}});
        let answer = self.create::<Value>(&ACCESS_REVIEWS, "", &question, false).await;
        answer.ok().is_none_or(|answer| answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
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

    /// Whether discovery, which every account may read, lists this resource.
    pub async fn serves(&self, resource: &Resource) -> Result<bool, ApiError> {
        let Some((plural, group)) = resource.name.split_once('.') else { return Ok(true) };
        for version in resource.versions {
            match in_time(self.client.list_api_group_resources(&format!("{group}/{version}"))).await {
                Ok(list) if list.resources.iter().any(|served| served.name == plural) => return Ok(true),
                Ok(_) | Err(ApiError::NotServed) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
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

    /// Hands each object's JSON to `visit`, a page at a time.
    pub async fn list(
        &self,
        query: &Query,
        mut visit: impl FnMut(&str) -> serde_json::Result<()>,
    ) -> Result<Position, ApiError> {
        let mut params = ListParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        loop {
            let build = |requests: Requests| {
                if query.metadata_only { requests.list_metadata(&params) } else { requests.list(&params) }
            };
            let (version, json) = self.send(query.resource, &query.namespace, build).await?;
            let page: ListPage<'_> = serde_json::from_str(&json)?;
            page.items.iter().flatten().try_for_each(|item| visit(item.get()))?;
            if page.metadata.r#continue.is_empty() {
                return Ok(Position { version, resource_version: page.metadata.resource_version });
            }
            params.continue_token = Some(page.metadata.r#continue);
        }
    }

    pub async fn list_all<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, ApiError> {
        let mut objects = Vec::new();
        self.list(query, |json| serde_json::from_str(json).map(|object| objects.push(object))).await?;
        Ok(objects)
    }

    /// One event a line, until the server ends the watch after `seconds`.
    pub async fn watch(
        &self,
        query: &Query,
        from: &Position,
        seconds: u32,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let params = WatchParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let requests = Requests::new(query.resource.path(from.version, &query.namespace));
        let request = if query.metadata_only {
            requests.watch_metadata(&params, &from.resource_version)
        } else {
            requests.watch(&params, &from.resource_version)
        };
        Ok(self.client.request_stream(request?).await?)
    }

    async fn send(
        &self,
        resource: &Resource,
        namespace: &str,
        build: impl Fn(Requests) -> Built,
    ) -> Result<(&'static str, String), ApiError> {
        for version in resource.versions {
            let request = build(Requests::new(resource.path(version, namespace)))?;
            match in_time(self.client.request_text(request)).await {
                Err(ApiError::NotServed) => {}
                answer => return answer.map(|json| (*version, json)),
            }
        }
        Err(ApiError::NotServed)
    }
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(timeout(REQUEST_TIMEOUT, request).await.map_err(|_| ApiError::Timeout)??)
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}
