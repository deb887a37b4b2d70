//! A KAI pod's queue. KAI makes and sizes the group itself, from the top Ray object.

use super::membership::{Gang, Membership};
use crate::{
    decide::{
        context::Context,
        keys::edit::{Edit, Source},
        policy::selection::Selection,
    },
    model::{chain, metadata::Field, names, pod::Pod, policy::Scheduler, string_map::StringMapExt},
};

/// The pod's place, and the edits that give it that place.
pub fn place<'a>(
    pod: &'a Pod,
    context: &'a Context<'a>,
    policies: &'a Selection,
    move_to: Option<&'a str>,
) -> (Gang<'a>, Vec<Edit<'a>>) {
    if !context.has_kai {
        return (Gang::without(Some(Scheduler::Kai), "KAI is not installed"), Vec::new());
    }
    let own = pod.metadata.labels.filled(names::KAI_QUEUE);
    let from_chain = || chain::find(&context.chain, Field::Label, names::KAI_QUEUE).map(|(queue, _)| queue);
    let queue = policies.queue(Scheduler::Kai).map(|(queue, _)| queue).or(own).or_else(from_chain);
    let edit =
        queue.filter(|_| queue != own).map(|queue| Edit::new(Field::Label, names::KAI_QUEUE, queue, Source::Gang));
    // KAI prefers the top owner's label to the pod's.
    let on_top = context.chain.last().and_then(|top| top.labels.filled(names::KAI_QUEUE));
    (
        Gang { scheduler: Some(Scheduler::Kai), membership: Membership::Kai(on_top.or(queue)), move_to },
        Vec::from_iter(edit),
    )
}
