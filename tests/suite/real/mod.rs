//! raystamp beside the real KubeRay, Volcano and KAI. `scripts/test --real` runs each test in a network of its own.
//!
//! Where KubeRay's `--batch-scheduler` can do the same, a case runs on two sides at once, and prints both outcomes.

mod floor;
mod outage;
mod programs;
mod queue_cap;
mod queues;
mod ray;
mod rig;
mod side;
mod switching;

/// One test for each scheduler.
macro_rules! on_both_schedulers {
    ($case:ident) => {
        mod $case {
            use crate::testbed::schedulers::Scheduler;

            #[test]
            #[ignore = "needs the real programs: run scripts/test --real"]
            fn on_volcano() {
                super::$case(Scheduler::Volcano);
            }

            #[test]
            #[ignore = "needs the real programs: run scripts/test --real"]
            fn on_kai() {
                super::$case(Scheduler::Kai);
            }
        }
    };
}
use on_both_schedulers;
