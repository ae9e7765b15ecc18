//! The program `hardie-cxx`.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::launch()
}
