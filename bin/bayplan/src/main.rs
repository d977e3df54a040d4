//! The Bayplan scheduler with its built-in plugins.

fn main() -> std::process::ExitCode {
    bayplan::main(bayplan::registry())
}
