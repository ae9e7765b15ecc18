//! Compiles the selection patterns, and the recipes of the intrinsics.

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=patterns");
    let output = PathBuf::from(std::env::var("OUT_DIR")?);
    for (directory, file) in [("patterns", "patterns.rs"), ("patterns/lanes", "lanes.rs")] {
        let code = hardie_rules::selection::generate(&hardie_rules::read_directory(directory)?)?;
        std::fs::write(output.join(file), code)?;
    }
    let recipes: Vec<&str> = hardie_ir::Intrinsic::all().map(|intrinsic| intrinsic.recipe()).collect();
    Ok(std::fs::write(output.join("recipes.rs"), format!("[{}]", recipes.join(",\n")))?)
}
