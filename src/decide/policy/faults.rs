//! What is wrong with a policy. Each fault costs it one entry, and the rest holds.

use json_patch::{PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::model::{Globs, RayPodPolicySpec, glob::key_pattern, schema::Pattern};

/// Past this, a spec is taken for something other than a policy with slips.
const UNREADABLE_LIMIT: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{}: {cause}", path.join("."))]
pub struct Invalid {
    /// Under `spec`.
    pub path: Vec<String>,
    pub cause: String,
}

#[derive(Debug, Default)]
pub struct Faults(pub Vec<Invalid>);

impl Faults {
    pub fn add(&mut self, path: &[&str], cause: impl ToString) {
        self.0.push(Invalid { path: path.iter().map(ToString::to_string).collect(), cause: cause.to_string() });
    }

    /// The entry, unless it is faulty.
    pub fn keep<T>(&mut self, path: &[&str], entry: Result<T, impl ToString>) -> Option<T> {
        entry.map_err(|cause| self.add(path, cause)).ok()
    }

    pub fn globs(&mut self, path: &[&str], patterns: &[Pattern]) -> Globs {
        patterns.iter().filter_map(|pattern| self.keep(path, key_pattern(&pattern.0))).collect()
    }

    /// The field whose fault leaves it unknown which pods the policy is for, or whether it is to act at all.
    pub fn in_selection(&self) -> Option<&'static str> {
        let has_fault = |field: &&str| self.0.iter().any(|fault| fault.path.first().is_none_or(|first| first == field));
        ["namespaceSelector", "clusterSelector", "mode"].into_iter().find(has_fault)
    }

    /// Reads a stored spec, less the entries that this version can't read, as under a CRD of another version.
    pub fn read(&mut self, mut spec: Value) -> RayPodPolicySpec {
        for _ in 0..UNREADABLE_LIMIT {
            let error = match serde_path_to_error::deserialize::<_, Option<RayPodPolicySpec>>(&spec) {
                Ok(spec) => return spec.unwrap_or_default(),
                Err(error) => error,
            };
            let step = |segment: &Segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            };
            let path: Vec<String> = error.path().iter().map(step).collect();
            // A list's item goes whole, since half of a rule means something else.
            let item = error.path().iter().position(|segment| matches!(segment, Segment::Seq { .. }));
            let entry = PointerBuf::from_tokens(path.iter().take(item.map_or(path.len(), |item| item + 1)));
            let is_removed =
                json_patch::patch(&mut spec, &[PatchOperation::Remove(RemoveOperation { path: entry })]).is_ok();
            self.0.push(Invalid { path, cause: error.into_inner().to_string() });
            if !is_removed {
                return RayPodPolicySpec::default();
            }
        }
        self.add(&[], "too many entries cannot be read");
        RayPodPolicySpec::default()
    }
}
