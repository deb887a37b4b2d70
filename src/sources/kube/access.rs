//! Asks the API server who may do what.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::{Value, json};

use super::{ApiError, ApiServer};
use crate::model::{ACCESS_REVIEWS, OWN_ACCESS_REVIEWS, PODS, POLICIES, Parent, Resource};

/// Something that the server does.
#[derive(Clone, Debug)]
pub struct Right {
    pub verb: &'static str,
    pub resource: &'static Resource,
    /// Both are empty for every object of the cluster.
    pub namespace: String,
    pub name: String,
    /// What doesn't work without it.
    pub purpose: &'static str,
}

impl Right {
    pub fn to(verb: &'static str, resource: &'static Resource, purpose: &'static str) -> Self {
        Self { verb, resource, namespace: String::new(), name: String::new(), purpose }
    }

    /// False only if this account surely lacks it.
    pub async fn is_held(&self, api: &ApiServer) -> bool {
        let action = action(self.verb, self.resource, &self.namespace, &self.name);
        is_allowed(api, &OWN_ACCESS_REVIEWS, json!({"resourceAttributes": action})).await.unwrap_or(true)
    }
}

pub async fn may_patch_pods(api: &ApiServer) -> bool {
    Right::to("patch", &PODS, "sync").is_held(api).await
}

/// Whether `user` may write the object's status. KubeRay may, and the roles that it ships for users may not.
pub async fn is_operator(api: &ApiServer, user: &UserInfo, namespace: &str, object: &Parent) -> Result<bool, ApiError> {
    let mut action = action("update", object.kind.resource, namespace, &object.name);
    json_patch::merge(&mut action, &json!({"subresource": "status"}));
    api.access_reviews.paced(namespace, may(api, user, action)).await
}

/// Whether `user` may update RayPodPolicies. The chart's admission policies ask the same.
pub async fn is_administrator(api: &ApiServer, user: &UserInfo, asker: &str) -> Result<bool, ApiError> {
    api.access_reviews.paced(asker, may(api, user, action("update", &POLICIES, "", ""))).await
}

/// An empty `namespace` or `name` stands for all.
fn action(verb: &str, resource: &Resource, namespace: &str, name: &str) -> Value {
    let (plural, group) = resource.plural_and_group();
    json!({"verb": verb, "group": group, "resource": plural, "namespace": namespace, "name": name})
}

async fn may(api: &ApiServer, user: &UserInfo, action: Value) -> Result<bool, ApiError> {
    let question = json!({
        "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": action,
    });
    is_allowed(api, &ACCESS_REVIEWS, question).await
}

async fn is_allowed(api: &ApiServer, reviews: &Resource, question: Value) -> Result<bool, ApiError> {
    let answer: Value = api.create(reviews, "", &json!({"spec": question}), false).await?;
    Ok(answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
}
