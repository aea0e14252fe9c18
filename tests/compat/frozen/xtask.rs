//! An xtask as its author wrote it against release 0.1. Never edit it: it must keep compiling.

fn main() -> std::process::ExitCode {
    kubewright_xtask::main()
}
