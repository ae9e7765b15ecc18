//! Compiles the peephole rules.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=rules");
    let code = hardie_rules::peephole::generate(&hardie_rules::read_directory("rules")?)?;
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("rules.rs"), code)?)
}
