//! Tests of the `raystamp` binary, in tiers. One crate, so that it links once.
//!
//! `offline` needs nothing. The other tiers need real components, so plain `cargo test` lists them
//! as ignored; `scripts/test` provides the components and runs them.

mod chart;
mod manual;
mod node;
mod offline;
mod real;
mod released;
mod states;
#[path = "../testbed/mod.rs"]
mod testbed;
mod wire;

mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::testbed::{
        api::Schemas,
        in_parallel,
        objects::*,
        plane::Plane,
        process::{finish, raystamp},
        proxy::{Fault, is_read, is_watch},
        root,
        server::{Server, patched, review_of},
        until, until_eq,
    };
}
