//! Readiness as a set of gates, each held by the part that knows.

use std::{fmt::Display, sync::Arc};

use parking_lot::Mutex;

use crate::decide::FailedRead;

#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<Vec<(&'static str, Gate)>>>);

/// `/readyz` sends this header while the server lacks a right that it needs to be ready.
pub const FORBIDDEN_HEADER: &str = "raystamp-forbidden";

/// Holds the reason for which it is closed.
#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<Option<FailedRead>>>);

impl Readiness {
    /// A new gate, closed.
    pub fn gate(&self, name: &'static str) -> Gate {
        let gate = Gate::default();
        gate.close("starting");
        self.0.lock().push((name, gate.clone()));
        gate
    }

    /// One line for each closed gate.
    pub fn obstacles(&self) -> Vec<String> {
        let gates = self.0.lock();
        gates.iter().filter_map(|(name, gate)| Some(format!("{name}: {}", gate.0.lock().as_ref()?.cause))).collect()
    }

    pub fn lacks_a_right(&self) -> bool {
        self.0.lock().iter().any(|(_, gate)| gate.0.lock().as_ref().is_some_and(|reason| reason.is_forbidden))
    }
}

impl Gate {
    pub fn open(&self) {
        *self.0.lock() = None;
    }

    pub fn close(&self, reason: impl Display) {
        *self.0.lock() = Some(FailedRead { cause: reason.to_string(), ..FailedRead::default() });
    }

    /// Gives a closed gate a better reason, and leaves an open one open.
    pub fn explain(&self, reason: impl Into<FailedRead>) {
        if let Some(current) = self.0.lock().as_mut() {
            *current = reason.into();
        }
    }
}
