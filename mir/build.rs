//! Joins the parts of the instruction table into one use of the `table!` macro.

use std::error::Error;
use std::path::PathBuf;

/// The terminators end the last part.
const PARTS: &[&str] = &["general", "vector", "x87", "pseudo"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=table");
    let parts = PARTS.iter().map(|part| std::fs::read_to_string(format!("table/{part}.rows")));
    let rows = parts.collect::<Result<String, _>>()?;
    Ok(std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("table.rs"), format!("table! {{\n{rows}}}\n"))?)
}
