//! From a request to its answer. `review` reads the request and writes the reply, which carries the plan as a `patch`;
//! the commands print the same plan as a `report`. `validation` plans the pods that a Ray object will have, and
//! `audit_mode` plans again for each policy on trial.

pub mod audit_mode;
pub mod patch;
pub mod probe;
pub mod report;
pub mod review;
pub mod validation;

pub use self::{
    probe::Echo,
    report::{GangReport, KeyRow, PodReport},
    review::{ParseError, Reply, Request},
    validation::{Assessment, Consequence},
};
