fn main() -> std::process::ExitCode {
    operator::operator().main()
}
