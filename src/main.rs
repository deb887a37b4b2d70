use std::process::ExitCode;

fn main() -> ExitCode {
    raystamp::run()
}
