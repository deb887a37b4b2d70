//! Which gang scheduler a pod is for. Another scheduler is one more `Choice`, and a file beside `volcano`.

use crate::{
    decide::{context::Context, policy::selection::Selection},
    model::{
        names,
        pod::{DEFAULT_SCHEDULER, Pod},
        policy::Schedule,
    },
};

pub enum Choice<'a> {
    /// For this reason.
    Neither(&'static str),
    /// `move_to` is `None` for a pod that is on Volcano already.
    Volcano { move_to: Option<&'a str> },
}

pub fn choose<'a>(pod: &Pod<'_>, context: &Context<'a>, policies: &Selection) -> Choice<'a> {
    let schedulers = &context.settings.volcano_schedulers;
    let named = |name: Option<&str>| schedulers.iter().find(|known| Some(known.as_str()) == name);

    if !context.role.is_node() {
        return Choice::Neither("it is not a head or a worker");
    } else if policies.schedule() == Schedule::Never {
        return Choice::Neither("a policy says Never");
    } else if named(pod.scheduler()).is_some() {
        return Choice::Volcano { move_to: None };
    } else if pod.scheduler() != Some(DEFAULT_SCHEDULER) {
        return Choice::Neither("it has another scheduler");
    }
    let asked = context.cluster().and_then(|cluster| cluster.labels.get(names::SCHEDULER_NAME));
    match named(asked)
        .or(schedulers.first().filter(|_| asked == Some("volcano") || policies.schedule() == Schedule::Always))
    {
        Some(scheduler) => Choice::Volcano { move_to: Some(scheduler) },
        None => Choice::Neither("nothing asks for Volcano"),
    }
}
