//! Decisions: plain functions over plain data, with no client, clock or metrics. `plan` takes a pod, its `context` and
//! its policies. It asks `policy` which value each key gets and `gang` where the pod is scheduled, and has `keys` fit
//! the edits into the pod. `admission` turns the plan into a patch or a report. `diagnose` says why a workload waits or died.

pub mod admission;
pub mod bill;
pub mod certs;
pub mod context;
pub mod diagnose;
pub mod gang;
pub mod keys;
pub mod plan;
pub mod policy;

pub use self::{
    admission::{
        Assessment, Consequence, Echo, GangReport, KeyRow, ParseError, PodReport, Reply, Request,
        audit_mode::{AUDIT_LIMIT, NOT_AUDITED},
    },
    context::{Context, FailedRead, GroupLookup, Home, Installed, Obstacle},
    diagnose::{Answer, Diagnosis, ReasonCode, Snapshot, State, Summary},
    gang::{
        Asked, Choice, GangFacts, GangRequest, GroupFormat, GroupSpec, Membership, Peer, Progress, SourcedField, Stage,
        Unapplied, Upkeep,
    },
    keys::{Change, Drift, Edit, Holder, KeyState, Limits, Source},
    plan::Plan,
    policy::{
        Faults, Invalid, MatchedPolicies, PodFacts, Policy, PolicySet, Shortfall, Shortfalls, Verdict,
        rules::NO_CREATOR,
    },
};

#[cfg(test)]
pub mod tests;
