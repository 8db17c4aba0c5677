fn main() -> std::process::ExitCode {
    hobnob::app::run()
}
