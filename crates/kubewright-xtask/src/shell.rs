//! Running other programs. Arguments are passed as they are, never through a shell.

use std::io::{IsTerminal, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Says what is being done.
pub(crate) fn step(text: impl std::fmt::Display) {
    eprintln!("==> {text}");
}

/// Whether messages may have colours.
pub(crate) fn colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes a command's result. A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: impl std::fmt::Display) -> Result<()> {
    match write!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn name(command: &Command) -> String {
    let program = std::path::Path::new(command.get_program())
        .file_name()
        .unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args().take(1));
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

pub(crate) trait Run {
    /// Runs with our own output.
    fn run(&mut self) -> Result<()>;

    /// Returns standard output. Standard error goes into the error.
    fn read(&mut self) -> Result<String> {
        self.feed("")
    }

    /// Like `read`, with this on standard input.
    fn feed(&mut self, input: &str) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", name(self)))?;
        ensure!(status.success(), "`{}` failed", name(self));
        Ok(())
    }

    fn feed(&mut self, input: &str) -> Result<String> {
        let spawned = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.with_context(|| format!("cannot run `{}`", name(self)))?;
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            // If it stops reading, its exit status says why.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
            child.wait_with_output()
        })?;
        ensure!(
            output.status.success(),
            "`{}` failed: {}",
            name(self),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
