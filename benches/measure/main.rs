//! Measures raystamp against baselines in the same run. Run it through `scripts/bench`.

mod clones;
mod cpu;
mod fleet;
mod floor;
mod idle;
mod installs;
mod large_fleet;
mod latency;
mod memory;
mod neighbours;
mod propagation;
mod soak;
mod stuck;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/testbed/mod.rs"]
mod testbed;
mod updates;
mod workload;

use std::{process::ExitCode, time::Instant};

use serde_json::Value;

use crate::testbed::api::Api;

type Part = (&'static str, fn(&mut Report));

const PARTS: [Part; 22] = [
    ("cpu", cpu::measure),
    ("latency", latency::measure),
    ("kinds", latency::declared_kind),
    ("updates", updates::measure),
    ("policy", propagation::measure),
    ("uploads", memory::stalled_uploads),
    ("scale", memory::at_scale),
    ("burst", fleet::large_gang),
    ("others", fleet::other_pods),
    ("gangs", fleet::many_gangs),
    ("fleet", large_fleet::measure),
    ("growth", large_fleet::growth),
    ("crowd", large_fleet::crowd),
    ("job", large_fleet::short_job),
    ("saved", large_fleet::saved_namespace),
    ("large", neighbours::large_objects),
    ("many", neighbours::many_objects),
    ("floods", neighbours::floods),
    ("stuck", stuck::measure),
    ("idle", idle::measure),
    ("callers", installs::callers),
    ("pilot", installs::pilot),
];

#[derive(Default)]
pub struct Report {
    missed: bool,
}

impl Report {
    pub fn target(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        self.missed |= value > limit;
        println!("{what:<76} {value:>8.2} {unit:<4} {} {limit}", if value > limit { "MISSES" } else { "within" });
    }

    pub fn figure(&self, what: &str, value: f64, unit: &str) {
        println!("{what:<76} {value:>8.2} {unit}");
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Of dry runs, one after another. After each 50, `goes_on` is asked with their number.
pub fn p99_of_creates(api: &Api, pod: &Value, goes_on: impl Fn(usize) -> bool) -> f64 {
    let mut times = Vec::new();
    while times.len() % 50 != 0 || goes_on(times.len()) {
        let start = Instant::now();
        api.dry_run(pod).ok();
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    times[times.len() * 99 / 100]
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let mut report = Report::default();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["floor", folder] => floor::serve(folder.as_ref()),
        ["soak"] => soak::run(&mut report),
        ref names if names.iter().all(|name| PARTS.iter().any(|(known, _)| known == name)) => {
            PARTS
                .iter()
                .filter(|(name, _)| names.is_empty() || names.contains(name))
                .for_each(|(_, part)| part(&mut report));
        }
        _ => {
            let parts = PARTS.map(|(name, _)| format!("[{name}]")).join(" ");
            eprintln!("usage: scripts/bench {parts}, or scripts/bench soak");
            return ExitCode::from(2);
        }
    }
    ExitCode::from(u8::from(report.missed))
}
