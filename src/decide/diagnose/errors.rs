//! Finds the line that killed a program, in its log or in a message that quotes its last lines.

use serde::{Deserialize, Deserializer};

use crate::model::text::excerpt;

pub const MESSAGE_LIMIT: usize = 700;
const LINE_BYTES: usize = 400;
/// Of a traceback, so that an answer fits one screen.
const FRAME_LIMIT: usize = 3;
/// Of a message that goes on after a colon.
const CONTINUATION_LIMIT: usize = 6;

/// Ray's memory monitor, in 2.53 and 2.61. Its report is long, so a log's tail may have only the end of it.
const OF_MEMORY_MONITOR: [&str; 4] = [
    "killed due to the node running low on memory",
    "killed due to memory pressure (OOM)",
    "failed due to oom",
    "documentation on how to address the out of memory issue",
];
/// The exceptions that a driver gets when a process that it needs has gone.
const OF_LOST_PROCESSES: [&str; 6] = [
    "WorkerCrashedError",
    "ActorDiedError",
    "ActorUnavailableError",
    "NodeDiedError",
    "ObjectLostError",
    "OwnerDiedError",
];
/// Such an exception's own words for a lost node.
const OF_LOST_NODES: [&str; 3] = ["because its node has died", "lost due to node failure", "NodeDiedError"];
/// Ray prints one of these whenever a node goes, and Python the next whenever a worker crashes. A job may outlive both.
const OF_NODE_NOTICES: [&str; 2] = ["has been marked dead", "Raylet is terminated"];
const OF_CRASH_NOTICE: &str = "Fatal Python error: ";
/// Shells, click, argparse and Ray's own checks write no traceback.
const OF_PLAIN_ERRORS: [&str; 9] = [
    "Error: ",
    "error: ",
    "command not found",
    ": not found",
    "No such file or directory",
    "Permission denied",
    "No module named",
    "Check failed: ",
    "Segmentation fault",
];
/// `ray job submit` writes these lines around the driver's.
const OF_RAYS_CLIENT: [&str; 2] = [" cli.py:", " sdk.py:"];
/// Python goes on after the traceback that follows one of these.
const OF_IGNORED_TRACEBACKS: [&str; 4] =
    ["Exception ignored", "Error in atexit", "--- Logging error ---", "Exception in thread"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{line}")]
pub struct LastError {
    pub line: String,
    pub kind: ErrorKind,
    /// The innermost last.
    pub traceback: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    Exception,
    /// With no traceback.
    Plain,
    MemoryMonitor,
    VersionMismatch,
    NoToken,
    /// In the command `ray start`.
    StartParams,
    /// It followed the loss of a Ray node.
    LostNode,
    /// In the `pip` of a runtime_env.
    Pip,
    PipIndex,
}

/// A message in a status, which may end with a program's last lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// On one line, and cut to a limit.
    pub text: String,
    pub error: Option<Box<LastError>>,
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::read(&Option::<String>::deserialize(deserializer)?.unwrap_or_default()))
    }
}

impl Message {
    pub fn read(text: &str) -> Self {
        let text = without_colour(text);
        let error = text.contains('\n').then(|| last_error(&Vec::from_iter(text.lines()))).flatten();
        Self { text: excerpt(&text, MESSAGE_LIMIT), error: error.map(Box::new) }
    }

    pub fn filled(&self) -> Option<String> {
        (!self.text.is_empty()).then(|| self.text.trim_end_matches('.').to_owned())
    }
}

pub fn without_colour(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

pub fn is_of_memory_monitor(line: &str) -> bool {
    OF_MEMORY_MONITOR.iter().any(|sign| line.contains(sign))
}

pub fn is_notice_of_loss(line: &str) -> bool {
    line.contains(OF_CRASH_NOTICE) || OF_NODE_NOTICES.iter().any(|sign| line.contains(sign))
}

/// Ray names the task that it killed as `task name=load,` or, before 2.56, as `name=load,`.
pub fn memory_kill(lines: &[&str]) -> LastError {
    let of_victim = |line: &&&str| line.contains("Selected to kill") || line.contains("Memory on the node");
    let victim = lines.iter().rev().filter(of_victim).find_map(|line| {
        let field = |key: &str| Some(line.split_once(key)?.1.split([',', ')']).next()?.to_owned());
        Some(format!("the task or actor {}, which used {}", field("name=")?, field("memory used=")?))
    });
    let victim = excerpt(victim.as_deref().unwrap_or("a task or an actor"), LINE_BYTES);
    let line = format!("Ray's memory monitor killed {victim}, because its pod was nearly out of memory");
    LastError { line, kind: ErrorKind::MemoryMonitor, traceback: Vec::new() }
}

/// Ask this only of a program that has failed. Any other may print what it likes.
pub fn last_error(lines: &[&str]) -> Option<LastError> {
    let exception = last_exception(lines);
    let after = exception.as_ref().map_or(0, |(place, _)| *place);
    let is_killed = |from: usize| lines.iter().skip(from).any(|line| is_of_memory_monitor(line));
    // A driver may end with any exception once a task that it needs was killed, and Ray's report then follows that.
    if is_killed(after) {
        return Some(memory_kill(lines));
    }
    let mut error = exception.map(|(place, error)| in_context(error, lines, place)).or_else(|| {
        let is_error = |line: &&&str| !line.starts_with('(') && OF_PLAIN_ERRORS.iter().any(|sign| line.contains(sign));
        let line = lines.iter().rfind(is_error)?;
        // Ray begins each failed check by calling it a bug in Ray, even if Redis is only down.
        let line = line.find("Check failed: ").and_then(|start| line.get(start..)).unwrap_or(line);
        Some(LastError { line: excerpt(line, LINE_BYTES), kind: ErrorKind::Plain, traceback: Vec::new() })
    })?;
    let is_of_start = lines.iter().any(|line| line.starts_with("Usage: ray start"))
        || error.line.contains("object store memory usage")
        || error
            .traceback
            .last()
            .is_some_and(|frame| frame.contains("ray/scripts/scripts.py") && frame.contains("in start"))
        || ["'--", "`--"].iter().any(|quote| error.line.contains(quote))
            && lines.iter().any(|line| line.contains(" scripts.py:"));
    if error.line.to_lowercase().contains("version mismatch") && error.line.contains("Ray") {
        error.kind = ErrorKind::VersionMismatch;
    } else if error.line.contains("Token authentication is enabled") {
        error.kind = ErrorKind::NoToken;
    } else if is_of_start {
        error.kind = ErrorKind::StartParams;
    }
    Some(error)
}

/// What surrounds the exception at `place` may show that it is only a consequence, or that it ended nothing.
fn in_context(mut error: LastError, lines: &[&str], place: usize) -> LastError {
    if error.line.contains("SubprocessCalledProcessError")
        && let Some(of_pip) = pip_error(lines.get(place..).unwrap_or_default())
    {
        return of_pip;
    }
    if OF_LOST_PROCESSES.iter().any(|class| error.line.contains(class)) {
        return with_loss(error, lines, place);
    }
    // Python's logging writes a line of its own above the traceback of an exception that was caught.
    let mut earlier = lines.iter().take(place).rev().skip_while(|line| !line.starts_with("Traceback ("));
    let was_logged = earlier.nth(1).is_some_and(|line| ["ERROR", "WARNING"].iter().any(|level| line.contains(level)));
    let is_drivers = |line: &&&str| {
        line.starts_with(char::is_alphanumeric) && !OF_RAYS_CLIENT.iter().any(|file| line.contains(file))
    };
    if was_logged
        && let Some(last) = lines.iter().skip(place + 1).rfind(is_drivers)
        && !error.line.contains(last)
    {
        error.line =
            format!("its last line is {:?}. Before that it logged {}", excerpt(last, LINE_BYTES / 2), error.line);
    }
    error
}

/// Adds why a process has gone, by the exception's own words or else by the latest notice.
fn with_loss(error: LastError, lines: &[&str], place: usize) -> LastError {
    let names_node = lines.iter().skip(place).any(|line| OF_LOST_NODES.iter().any(|sign| line.contains(sign)));
    match lines.iter().enumerate().rfind(|(_, line)| is_notice_of_loss(line)) {
        None if !names_node => error,
        Some((crash, said)) if !names_node && said.contains(OF_CRASH_NOTICE) => {
            let stack = lines.iter().skip(crash + 1).filter_map(|line| Some(line.split_once(")   ")?.1));
            let mut frames: Vec<String> = stack.map(|frame| excerpt(frame, LINE_BYTES)).collect();
            frames.reverse();
            let line = format!("a worker process died: {}", excerpt(said, LINE_BYTES));
            LastError { line, traceback: innermost(frames), ..error }
        }
        _ => {
            let line = format!("Ray lost one of its pods, and the job got {}", error.line);
            LastError { line, kind: ErrorKind::LostNode, ..error }
        }
    }
}

/// pip ends with the same words for a package that doesn't exist and for an index that it can't reach.
fn pip_error(lines: &[&str]) -> Option<LastError> {
    let said = lines.iter().map(|line| line.trim_start()).rfind(|line| line.starts_with("ERROR: "))?;
    let is_last_try = |line: &&&str| line.contains("Retry(total=0");
    let broken = lines.iter().rfind(is_last_try).and_then(|line| line.split_once("after connection broken by "));
    let (line, kind) = match broken {
        Some((_, why)) => (format!("pip cannot reach its index: {why}"), ErrorKind::PipIndex),
        None => (said.to_owned(), ErrorKind::Pip),
    };
    Some(LastError { line: excerpt(&line, LINE_BYTES), kind, traceback: Vec::new() })
}

/// The user's own frames, if there are any.
fn innermost(mut frames: Vec<String>) -> Vec<String> {
    let is_own = |frame: &String| !frame.contains("/lib/python") && !frame.contains("/bin/ray\"");
    if frames.iter().any(is_own) {
        frames.retain(is_own);
    }
    frames.split_off(frames.len().saturating_sub(FRAME_LIMIT))
}

/// The first line that is not indented ends a traceback. Ray puts a task's own traceback after its driver's.
fn last_exception(lines: &[&str]) -> Option<(usize, LastError)> {
    let (mut last, mut frames, mut is_ignored) = (None, Vec::new(), false);
    for (place, line) in lines.iter().enumerate() {
        if line.starts_with("  File \"") {
            let code = lines.get(place + 1).filter(|next| next.starts_with("    "));
            frames.push(excerpt(&code.map_or((*line).to_owned(), |code| format!("{line}: {code}")), LINE_BYTES));
        } else if OF_IGNORED_TRACEBACKS.iter().any(|sign| line.starts_with(sign)) {
            is_ignored = true;
        } else if !frames.is_empty() && is_exception(line) {
            let traceback = innermost(std::mem::take(&mut frames));
            if !std::mem::take(&mut is_ignored) {
                let line = with_continuation(lines.get(place..).unwrap_or_default());
                last = Some((place, LastError { line, kind: ErrorKind::Exception, traceback }));
            }
        }
    }
    last
}

/// Such as `KeyError: 'a'`, `KeyboardInterrupt` or `ray.exceptions.RayTaskError(KeyError): ...`.
fn is_exception(line: &str) -> bool {
    let class = line.split_once(':').map_or(line, |(class, _)| class);
    class.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && class.chars().all(|c| c.is_alphanumeric() || "._()<>".contains(c))
}

/// The exception's line, with those that complete it.
fn with_continuation(lines: &[&str]) -> String {
    let Some((first, rest)) = lines.split_first() else { return String::new() };
    if let Some(said) =
        rest.iter().take(CONTINUATION_LIMIT).find_map(|line| line.strip_prefix("!!! FAIL serialization:"))
    {
        return excerpt(&format!("{first}{said}"), LINE_BYTES);
    }
    let mut parts = vec![*first];
    for line in rest.iter().take(CONTINUATION_LIMIT) {
        let is_indented = line.starts_with([' ', '\t']) && !line.starts_with("  File \"");
        if !is_indented && !line.ends_with("with:") && !parts.last().is_some_and(|last| last.trim_end().ends_with(':'))
        {
            break;
        }
        parts.push(line);
    }
    excerpt(&parts.join(" "), LINE_BYTES)
}
