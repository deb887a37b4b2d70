//! The tail of a container's log. It is a tenant's text, so only `explain` reads one, with its caller's rights.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::errors::{LastError, is_notice_of_loss, last_error, without_colour};

/// Of one line. Ray's longest, on memory, has its news at the start.
const LINE_BYTES: usize = 2048;
/// A job that ran on for this long after a loss has outlived it. Ray itself takes up to a minute to give up on a node.
const OUTLIVED: SignedDuration = SignedDuration::from_mins(2);
/// The container in which KubeRay runs `ray job submit`, in a pod of its own or beside the head.
pub const SUBMITTER: &str = "ray-job-submitter";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogName {
    pub pod: String,
    pub container: String,
    /// Whether it is that of the run before the present one.
    pub is_previous: bool,
}

impl LogName {
    /// Its name beside saved objects.
    pub fn file(&self) -> String {
        format!("{}.{}{}.log", self.pod, self.container, if self.is_previous { ".previous" } else { "" })
    }
}

pub struct Log {
    pub lines: Vec<Line>,
}

pub struct Line {
    /// The kubelet's. A log that was saved without `--timestamps` has none.
    pub time: Option<Timestamp>,
    pub text: String,
}

impl Log {
    pub fn read(bytes: &[u8]) -> Self {
        let read = |line: &str| {
            let stamped = line.split_once(' ').and_then(|(time, text)| Some((time.parse().ok()?, text)));
            let (time, text) = stamped.map_or((None, line), |(time, text)| (Some(time), text));
            Line { time, text: without_colour(text.get(..text.floor_char_boundary(LINE_BYTES)).unwrap_or_default()) }
        };
        Self { lines: String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').lines().map(read).collect() }
    }

    pub fn texts(&self) -> Vec<&str> {
        self.lines.iter().map(|line| &*line.text).collect()
    }

    pub fn last_error(&self) -> Option<LastError> {
        let is_outlived = |line: &Line| {
            is_notice_of_loss(&line.text) && span_of([line].into_iter().chain(self.lines.last())) > OUTLIVED
        };
        last_error(&Vec::from_iter(self.lines.iter().filter(|line| !is_outlived(line)).map(|line| &*line.text)))
    }
}

/// From the earliest of these lines to the latest.
pub fn span_of<'a>(lines: impl Iterator<Item = &'a Line> + Clone) -> SignedDuration {
    let times = lines.filter_map(|line| line.time);
    times.clone().max().zip(times.min()).map_or(SignedDuration::ZERO, |(last, first)| last.duration_since(first))
}
