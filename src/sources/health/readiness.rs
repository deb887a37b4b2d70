//! Readiness as a set of gates, each held by the part that knows.

use parking_lot::Mutex;
use std::fmt::Display;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<Vec<(&'static str, Gate)>>>);

/// Holds the reason for which it is closed.
#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<Option<String>>>);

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
        gates.iter().filter_map(|(name, gate)| Some(format!("{name}: {}", gate.0.lock().as_ref()?))).collect()
    }
}

impl Gate {
    pub fn open(&self) {
        *self.0.lock() = None;
    }

    pub fn close(&self, reason: impl Display) {
        *self.0.lock() = Some(reason.to_string());
    }

    /// Gives a closed gate a better reason, and leaves an open one open.
    pub fn explain(&self, reason: impl Display) {
        if let Some(current) = self.0.lock().as_mut() {
            *current = reason.to_string();
        }
    }
}
