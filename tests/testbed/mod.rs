//! Real components for tests and benchmarks. Each stops when it is dropped.

pub mod api;
pub mod balancer;
pub mod chart;
pub mod control_plane;
pub mod http;
pub mod install;
pub mod objects;
pub mod plane;
pub mod presets;
pub mod process;
pub mod proxy;
pub mod schedulers;
pub mod server;

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};

/// Long, because it only ends a test that has already failed.
const PATIENCE: Duration = Duration::from_secs(60);

/// For a test that keeps the machine busy. Several at once would starve each other's servers until calls time out.
pub fn take_turn_at_load() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A folder with other projects' real CRDs and samples, if one was given.
pub fn upstream() -> Option<PathBuf> {
    std::env::var_os("RAYSTAMP_TEST_UPSTREAM").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// Our own examples, and the upstream samples if there are any.
pub fn sample_files() -> Vec<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let upstream = upstream().into_iter().flat_map(entries).filter(|path| path.to_string_lossy().ends_with("-samples"));
    upstream.chain([root().join("examples")]).flat_map(|folder| files_in(&folder)).collect()
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
}

/// Further manifests to try, if a folder of them was given.
pub fn case_files() -> Vec<PathBuf> {
    std::env::var_os("RAYSTAMP_TEST_CASES").map(|folder| files_in(folder.as_ref())).unwrap_or_default()
}

pub fn read_yaml(file: &Path) -> Vec<serde_json::Value> {
    serde_saphyr::from_str_multiple(&std::fs::read_to_string(file).unwrap()).unwrap()
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_eq(what, &mut holds, true);
}

#[track_caller]
pub fn until_eq<T: PartialEq<U> + Debug, U: Debug>(what: &str, mut observe: impl FnMut() -> T, expected: U) {
    let start = Instant::now();
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}: saw {seen:?}, wanted {expected:?}");
        thread::sleep(Duration::from_millis(25));
    }
}

/// `work(0..count)` on `threads` threads, in no particular order.
pub fn in_parallel<T: Send>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let spawn = |first| scope.spawn(move || (first..count).step_by(threads).map(work).collect::<Vec<_>>());
        (0..threads).map(spawn).collect::<Vec<_>>().into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// A sample without its volume mounts: one sample repeats a mount path, which the real CRD refuses.
pub fn storable(sample: &serde_json::Value) -> serde_json::Value {
    match sample {
        serde_json::Value::Object(map) => map
            .iter()
            .filter(|(key, _)| *key != "volumeMounts")
            .map(|(key, value)| (key.clone(), storable(value)))
            .collect(),
        serde_json::Value::Array(items) => items.iter().map(storable).collect(),
        scalar => scalar.clone(),
    }
}
