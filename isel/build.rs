//! Compiles the selection patterns.

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=patterns");
    let code = hardie_rules::selection::generate(&hardie_rules::read_directory("patterns")?)?;
    Ok(std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("patterns.rs"), code)?)
}
