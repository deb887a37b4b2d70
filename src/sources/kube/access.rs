//! Asks the API server who may do what.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::{Value, json};

use super::{
    api_error::ApiError,
    api_server::ApiServer,
    resources::{self, ACCESS_REVIEWS, OWN_ACCESS_REVIEWS, PODS, Resource},
};
use crate::model::parent::Parent;

/// False only if this account surely may not patch pods in every namespace.
pub async fn may_patch_pods(api: &ApiServer) -> bool {
    let question = json!({"resourceAttributes": {"verb": "patch", "resource": PODS.name}});
    is_allowed(api, &OWN_ACCESS_REVIEWS, question).await.unwrap_or(true)
}

/// Whether `user` may write the object's status. KubeRay may, and the roles that it ships for users may not.
pub async fn is_operator(api: &ApiServer, user: &UserInfo, namespace: &str, object: &Parent) -> Result<bool, ApiError> {
    let (resource, group) = resources::of_parent(object.kind).name.split_once('.').unwrap_or_default();
    let question = json!({
        "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
        "resourceAttributes": {
            "verb": "update", "group": group, "resource": resource, "subresource": "status",
            "namespace": namespace, "name": object.name,
        },
    });
    is_allowed(api, &ACCESS_REVIEWS, question).await
}

async fn is_allowed(api: &ApiServer, reviews: &Resource, question: Value) -> Result<bool, ApiError> {
    let answer: Value = api.create(reviews, "", &json!({"spec": question}), false).await?;
    Ok(answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
}
