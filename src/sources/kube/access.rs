//! Asks the API server who may do what.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::{Value, json};

use super::{ApiError, ApiServer, Query};
use crate::model::{ACCESS_REVIEWS, OWN_ACCESS_REVIEWS, PODS, POLICIES, Resource};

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

    /// False only if this account surely lacks it. In a pilot, the namespace `nearby` stands for the whole cluster.
    pub async fn is_held(&self, api: &ApiServer, nearby: &str) -> bool {
        let is_in_role = self.namespace.is_empty() && self.resource.is_namespaced && !api.namespaces.is_empty();
        let action = action(self.verb, self.resource, if is_in_role { nearby } else { &self.namespace }, &self.name);
        is_allowed(api, &OWN_ACCESS_REVIEWS, json!({"resourceAttributes": action})).await.unwrap_or(true)
    }
}

/// Anywhere.
pub async fn may_patch_pods(api: &ApiServer) -> bool {
    for query in api.parts_of(&Query::whole(&PODS)) {
        if Right::to("patch", &PODS, "sync").is_held(api, &query.namespace).await {
            return true;
        }
    }
    false
}

/// Whether `user` may write the object's status. KubeRay and Kueue may, and the roles that they ship for users may not.
pub async fn is_operator(
    api: &ApiServer,
    user: &UserInfo,
    resource: &Resource,
    namespace: &str,
    name: &str,
) -> Result<bool, ApiError> {
    let mut action = action("update", resource, namespace, name);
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
