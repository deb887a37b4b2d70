//! Which of a pod's labels may decide whose bill it is on.

use std::{collections::HashMap, sync::Arc};

use super::holding::Label;
use crate::decide::policy::PolicySet;
use crate::model::{Field, KeySource, Selector};

/// Where something could not be read, labels are taken as they are.
#[derive(Default)]
pub struct Trust {
    pub namespaces: HashMap<String, Arc<KeySource>>,
    /// The webhook's namespaceSelector.
    pub scope: Option<Selector>,
    pub policies: Arc<PolicySet>,
}

impl Trust {
    /// Why the label may be a tenant's own word. A pod can get past the webhook in several ways, but none gets a record.
    pub fn doubt(&self, namespace: &str, key: &str, label: &Label) -> Option<String> {
        let namespace = self.namespaces.get(namespace)?;
        if self.scope.as_ref().is_some_and(|scope| !scope.matches(namespace.field(Field::Label))) {
            return Some(
                "are in namespaces that raystamp doesn't stamp, and are not counted under their labels".to_owned(),
            );
        }
        if label.is_protected {
            return None;
        }
        let policy = self.policies.enforced().find(|policy| policy.forces_label_throughout(namespace, key))?;
        Some(format!(
            "have a label {key} that the policy {} has not given them, and are not counted under it; run raystamp audit --fix",
            policy.name
        ))
    }
}
