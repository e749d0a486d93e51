fn main() -> std::process::ExitCode {
    backstay::main()
}
