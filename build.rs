//! Links the program `hardie` at a fixed address. Relocating its tables would take a quarter of a small module's time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| std::env::var(name).unwrap_or_default();
    if setting("TARGET") == "x86_64-unknown-linux-gnu" && !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bin=hardie=-no-pie");
    }
}
