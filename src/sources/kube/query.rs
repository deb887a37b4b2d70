//! Which objects of a resource to read, and how much of each.

use crate::model::Resource;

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

    pub fn is_of_all(&self) -> bool {
        self.namespace.is_empty() && self.labels.is_none() && self.fields.is_none()
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }
}

/// `team-a` comes before `team`, since `-` sorts before `/`.
pub fn list_order(namespace: &str) -> String {
    format!("{namespace}/")
}
