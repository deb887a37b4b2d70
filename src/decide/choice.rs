//! Picks one value for each key that something offers to a pod.

use super::{
    context::Context,
    plan::{Edit, Reason, Skip, Source},
    protected,
};
use crate::model::{metadata::Field, pod::Pod};

pub fn choose<'a>(pod: &Pod<'_>, context: &'a Context<'_>, skips: &mut Vec<Skip<'a>>) -> Vec<Edit<'a>> {
    let field = Field::Annotation;
    let mut edits = Vec::new();
    for (depth, parent) in context.chain.iter().enumerate() {
        for (key, value) in parent.annotations.iter() {
            if context.chain.iter().take(depth).any(|nearer| nearer.annotations.get(key).is_some()) {
                continue;
            }
            let edit = Edit::new(field, key, value, Source::Inherited(parent));
            if let Some(rule) = protected::rule(field, key) {
                skips.push(edit.skipped(Reason::HeldBack(rule)));
            } else if let Some(rule) = field.broken_rule(key, value) {
                skips.push(edit.skipped(Reason::Illegal(rule)));
            } else {
                match pod.metadata.annotations.get(key) {
                    None => edits.push(edit),
                    Some(own) if own == value => {}
                    Some(_) => skips.push(edit.skipped(Reason::OwnValue)),
                }
            }
        }
    }
    edits
}
