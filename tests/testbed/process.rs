//! Child processes.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use tempfile::NamedTempFile;

pub const RAYSTAMP: &str = env!("CARGO_BIN_EXE_raystamp");

/// A program from `KUBEBUILDER_ASSETS`, else from `PATH`.
pub fn tool(name: &str) -> Command {
    let asset = std::env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(name));
    Command::new(asset.filter(|path| path.exists()).unwrap_or(PathBuf::from(name)))
}

pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts the one-line error of exit code 2.
    #[track_caller]
    pub fn assert_error(&self, parts: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (2, 1), "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {}", self.stderr);
        }
    }
}

#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; use scripts/test"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Finished { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

pub fn raystamp<S: AsRef<OsStr>>(args: &[S]) -> Finished {
    finish(Command::new(RAYSTAMP).args(args))
}

/// Writes ca.crt, ca.key, tls.crt and tls.key into `folder`.
pub fn make_certs(folder: &Path, hosts: &[&str]) {
    finish(Command::new(RAYSTAMP).args(["certs", "--force", "--out"]).arg(folder).args(hosts)).ok();
}

pub fn memory_mib(process: u32, measure: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(measure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Killed on drop. If the test is failing, the end of its log is printed.
pub struct Daemon {
    child: Child,
    name: String,
    log: NamedTempFile,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(log.path()).unwrap();
        let name = command.get_program().to_string_lossy().into_owned();
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {name}: {error}; use scripts/test")), name, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `VmRSS` is now, and `VmHWM` the peak.
    pub fn memory_mib(&self, measure: &str) -> f64 {
        memory_mib(self.id(), measure)
    }

    pub fn signal(&self, name: &str) {
        finish(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())])).ok();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().map(|line| line.chars().take(300).collect::<String>()).collect();
            let shown = if self.name == RAYSTAMP { 25 } else { 4 };
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(shown)..].join("\n"));
        }
    }
}

/// Ends daemons and removes their files when this process ends. What a static holds is never dropped.
pub struct ExitGuard(Child);

impl ExitGuard {
    pub fn new(daemons: &[&Daemon], folder: &Path) -> Self {
        let ids: Vec<String> = daemons.iter().map(|daemon| daemon.id().to_string()).collect();
        // The read returns when our end of the pipe closes.
        let script = format!(r#"read -r _; kill -KILL {}; sleep 0.2; rm -rf "$@""#, ids.join(" "));
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, "sh"]).arg(folder).args(daemons.iter().map(|daemon| daemon.log.path()));
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
