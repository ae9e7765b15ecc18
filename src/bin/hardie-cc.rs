//! The program `hardie-cc`.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::launch()
}
