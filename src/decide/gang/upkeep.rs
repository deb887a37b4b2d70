//! What becomes of one of our groups as its cluster changes.

use super::{
    group_size::{Outsider, PodCounts},
    group_spec::NoGroup,
};
use crate::model::pod_group::GangSize;

#[derive(Debug, PartialEq)]
pub enum Upkeep {
    Keep,
    Resize(GangSize),
    /// For this reason.
    Release(String),
}

/// `is_idle` is whether the group has had no member for longer than it may.
pub fn upkeep(
    size: &GangSize,
    counts: Result<PodCounts, NoGroup>,
    outsiders: &[Outsider<'_>],
    is_idle: bool,
) -> Result<Upkeep, NoGroup> {
    match counts {
        _ if is_idle => Ok(Upkeep::Release("it has no member".to_owned())),
        Err(cause) if cause.is_at_rest() => Ok(Upkeep::Release(cause.to_string())),
        counts => {
            let wanted = counts?.size(outsiders)?;
            Ok(if wanted == *size { Upkeep::Keep } else { Upkeep::Resize(wanted) })
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::pod::Role;

    #[test]
    fn a_group_is_resized_or_released_only_for_a_reason() {
        let spec = serde_json::from_value(json!({"workerGroupSpecs": [{"groupName": "a", "replicas": 2}]})).unwrap();
        let counts = || Ok(PodCounts::of(&spec, &[]).unwrap());
        let size = |members| GangSize { members, ..GangSize::default() };
        let outsider = [Outsider { role: Role::Worker, group: Some("a") }];
        assert_eq!(upkeep(&size(3), counts(), &[], false), Ok(Upkeep::Keep));
        assert_eq!(upkeep(&size(1), counts(), &[], false), Ok(Upkeep::Resize(size(3))));
        assert_eq!(upkeep(&size(3), counts(), &outsider, false), Ok(Upkeep::Resize(size(2))));
        assert!(matches!(upkeep(&size(3), counts(), &[], true), Ok(Upkeep::Release(_))));
        assert!(matches!(upkeep(&size(3), Err(NoGroup::Suspended), &[], false), Ok(Upkeep::Release(_))));
        assert!(upkeep(&size(3), Err(NoGroup::Unreadable("x".into())), &[], false).is_err());
    }
}
