//! How long a healthy workload may look as if it had trouble. Each clock starts when the present condition began.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::cause::{Finalizing, KueueHold};
use super::{Cause, EventKind, Finding, Snapshot, State};

/// For what passes once the next controller has acted. A node autoscaler looks at waiting pods every ten seconds.
pub const MOMENT: SignedDuration = SignedDuration::from_secs(20);
/// For ordinary progress, such as the pull of a large image, and for a silence that proves nothing.
pub const SLOW: SignedDuration = SignedDuration::from_mins(10);
/// An event expires after an hour, so for anything older it can't be told whether it has had one.
pub const NEWS: SignedDuration = SignedDuration::from_mins(50);

impl Snapshot {
    /// When an operator or a kubelet last moved the workload on.
    pub fn last_progress(&self) -> Option<Timestamp> {
        let mut times = Vec::new();
        for object in self.objects().chain(&self.appwrapper) {
            times.extend([object.created, object.status.start_time]);
            times.extend(object.status.conditions.0.iter().map(|condition| condition.last_transition_time));
            let steps = self.events_of(&object.uid).filter(|event| !event.is_warning && !event.is_ours);
            times.extend(steps.map(|event| event.last_seen));
        }
        for pod in self.pods() {
            times.extend([pod.created, pod.status.last_step()]);
        }
        times.into_iter().max()?
    }
}

impl Cause {
    /// For how long it may show in a start that is only slow.
    fn allowance(&self) -> SignedDuration {
        match self {
            Self::Unknown { likely: None, .. }
            | Self::NoGroupNamed { said: None, .. }
            | Self::NoWorkload { .. }
            | Self::Kueue { hold: KueueHold::NotResumed, .. }
            | Self::Wrapped { said: None, .. }
            | Self::Deleting { wait: Finalizing::Nothing | Finalizing::Dependents | Finalizing::KubeRay(_), .. }
            | Self::Deleting { wait: Finalizing::RedisCleanup(None), .. } => SLOW,
            _ => MOMENT,
        }
    }
}

impl Finding<'_> {
    /// Makes it ordinary progress, described by `doing`, for as long as its cause may be part of a healthy start.
    pub fn patiently(self, since: Option<Timestamp>, doing: impl ToString, snapshot: &Snapshot) -> Self {
        let Some(allowance) = self.cause.as_ref().map(Cause::allowance) else { return self };
        let now = snapshot.now;
        // A refusal in a file is what someone has saved it for. A silence there needs proof of its length too.
        let is_early = now.is_younger(since, allowance)
            || (allowance == SLOW && since.and(now.earliest).is_some() && !now.is_older(since, SLOW));
        // The leader may read queues and nodes, and has found proof that this reader can't see.
        let is_reported = allowance == SLOW
            && !snapshot.is_discreet
            && snapshot
                .latest_object_event(|event| event.is(EventKind::NotStarting))
                .is_some_and(|event| event.last_seen > since);
        if !is_early || is_reported {
            return self;
        }
        let state = if self.state == State::Deleting { State::Deleting } else { State::Starting };
        Self { pod: self.pod, ..Self::noted(state, doing) }
    }
}
