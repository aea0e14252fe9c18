//! `cargo xtask` in this repository.

use std::process::ExitCode;

#[cfg(feature = "chores")]
fn main() -> ExitCode {
    xtask::chores::main()
}

/// The demo needs nothing of the framework here, as it builds a project that has its own copy. Every other command is left to the
/// whole xtask. That is built with the whole workspace's features, so that the tests share its dependencies.
#[cfg(not(feature = "chores"))]
fn main() -> ExitCode {
    use std::os::unix::process::CommandExt;

    let words = Vec::from_iter(std::env::args_os().skip(1));
    let is_a_flag = |word: &std::ffi::OsString| word.as_encoded_bytes().starts_with(b"-");
    let ended = match &words[..] {
        [command, rest @ ..] if command == "demo" && rest.len() < 2 && !rest.iter().any(is_a_flag) => {
            xtask::demo::run(rest.first().map(Into::into))
        }
        _ => {
            let mut whole = xtask::checkout::cargo(".".as_ref());
            whole
                .args(["run", "--bin=xtask", "--manifest-path"])
                .arg(xtask::checkout::repository().join("Cargo.toml"));
            Err(whole.arg("--").args(words).exec().into())
        }
    };
    ended
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
