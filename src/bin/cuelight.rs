fn main() -> std::process::ExitCode {
    cuelight::cuelight()
}
