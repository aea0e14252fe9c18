//! Child processes that end when we do, however we end.
//!
//! Each has a watcher that reads a pipe which only we hold. The kernel closes it even after SIGKILL, when no destructor
//! runs. Each also has its own process group, so that Ctrl-C does not reach the watcher first.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "sh"])
        .stdin(Stdio::piped())
        .process_group(0);
    command
}

/// A running program. Dropping it kills the program and everything that it started.
pub struct Supervised(Child);

impl Supervised {
    /// `configure` adds arguments, variables and outputs, and must leave standard input alone.
    pub fn spawn(program: impl AsRef<OsStr>, configure: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<Self> {
        let mut command =
            shell(r#"exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-"#);
        configure(command.arg(program)).spawn().map(Self)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    /// Stops the program where it is, or lets it go on. Its sockets stay open meanwhile.
    pub fn set_frozen(&self, frozen: bool) -> io::Result<()> {
        let signal = if frozen { Signal::STOP } else { Signal::CONT };
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Sends SIGTERM.
    pub fn terminate(&mut self) -> io::Result<()> {
        match self.status()? {
            Some(_) => Ok(()),
            None => Ok(kill_process(Pid::from_child(&self.0), Signal::TERM)?),
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // The watcher keeps the group alive, so its id cannot have been reused.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A command that runs when this is dropped, or when the process ends.
pub struct Janitor(Child);

impl Janitor {
    /// It is tried twice, as processes that end along with us may still be in its way the first time.
    pub fn new(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Self> {
        let mut janitor = shell(r#"read -r _; "$@" || { sleep 1; "$@"; }"#);
        janitor
            .args(command)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}
