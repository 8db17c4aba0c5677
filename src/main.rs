//! The binary. All of its work is in the library.

fn main() -> std::process::ExitCode {
    hobnob::app::run()
}
