//! The reference operator's executable.

fn main() -> std::process::ExitCode {
    webapp_operator::operator().main()
}
