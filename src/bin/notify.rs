fn main() -> std::process::ExitCode {
    cuelight::notify()
}
