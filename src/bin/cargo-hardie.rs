//! The program `cargo-hardie`.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::launch()
}
