//! Compiles the selection patterns.

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=patterns");
    for (directory, file) in [("patterns", "patterns.rs"), ("patterns/lanes", "lanes.rs")] {
        let code = hardie_rules::selection::generate(&hardie_rules::read_directory(directory)?)?;
        std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join(file), code)?;
    }
    Ok(())
}
