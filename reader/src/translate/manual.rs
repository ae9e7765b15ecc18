//! Keeps the lists of intrinsics in `docs/intrinsics.md` equal to the tables. `UPDATE_EXPECT=1` rewrites them.

use hardie_ir::DeclaredIntrinsic;

use super::intrinsic::{Intrinsic, REDUCE};
use super::vector::Reduction;

const START: &str = "<!-- The lists below are generated. -->\n";
const END: &str = "<!-- End of the generated lists. -->\n";
const LINE_LENGTH: usize = 116;

fn paragraph(title: &str, names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<String> = names.collect();
    names.sort();
    let mut lines = vec![format!("**{title}:**")];
    for name in names {
        match lines.last_mut().filter(|line| line.len() + name.len() < LINE_LENGTH) {
            Some(line) => *line += &format!(" `{name}`"),
            None => lines.push(format!("`{name}`")),
        }
    }
    format!("\n{}\n", lines.join("\n"))
}

#[test]
fn the_manual_lists_every_intrinsic() {
    let expanded = |hints: bool| {
        let chosen = move |own: &(_, Intrinsic)| matches!(own.1, Intrinsic::Dropped) == hints;
        Intrinsic::all().filter(chosen).map(|(name, _)| name.to_string())
    };
    let reductions = Reduction::all().map(|(name, _)| format!("{REDUCE}{name}"));
    let declared = DeclaredIntrinsic::ALL.iter().map(|(name, _)| name.to_string());
    let compiled = paragraph("Compiled", expanded(false).chain(reductions).chain(declared));
    let of_x86 = hardie_ir::Intrinsic::all().map(|own| own.name().to_string());
    let of_x86 = paragraph("Compiled, after `llvm.x86.`", of_x86);
    let ignored = paragraph("Ignored, as they need no code", expanded(true));

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/intrinsics.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (before, after) = (manual.split_once(START).unwrap().0, manual.split_once(END).unwrap().1);
    expect_test::expect_file![path].assert_eq(&format!("{before}{START}{compiled}{of_x86}{ignored}\n{END}{after}"));
}
