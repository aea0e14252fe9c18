fn main() -> std::process::ExitCode {
    kubewright_xtask::main()
}
