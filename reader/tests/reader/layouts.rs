//! The same module, laid out in other ways.

use crate::{EVERYTHING, load};

#[test]
fn files_as_people_save_them_read_alike() {
    let expected = load(EVERYTHING).printed();
    let without_comment = EVERYTHING.split_once('\n').unwrap().1;
    let variants = [
        EVERYTHING.replace('\n', "\r\n"),
        format!("\u{feff}{}", EVERYTHING.trim_end()),
        EVERYTHING.replace("\n  ", "\n\t").replace(", ", ",\t"),
        EVERYTHING.replace(" {\n", "\n{\n"),
        without_comment.replace('\n', " "),
        without_comment.replace(", ", " ,\n"),
        without_comment.replace(", ", ",").replace(" = ", "="),
        EVERYTHING.replace('\n', " ; } \" { ( naïve blockaddress(@a, %b)\n"),
        EVERYTHING.replace('\n', " ; ) \" } ]\r"),
        without_comment.replace('\n', "/* }\n\" ; */\n"),
    ];
    for variant in variants {
        assert_eq!(load(variant).printed(), expected);
    }
}

/// Large inputs are cut before lines that look like definitions, which these only seem to be.
#[test]
fn a_definition_inside_a_string_or_comment_is_none() {
    let decoys = "\ndefine void @decoy() {\n@decoy = \n!0 = ".repeat(10_000);
    let functions: String =
        (0..5000).map(|index| format!("define i32 @f{index}() {{\n  ret i32 {index}\n}}\n")).collect();
    for hiding in
        [format!("@text = constant [{} x i8] c\"{decoys}\"", decoys.len()), format!("@text = global i8 0 /*{decoys}*/")]
    {
        let loaded = load(format!("{functions}{hiding}\n{}", functions.replace("@f", "@g")));
        assert_eq!((loaded.module.globals.len(), loaded.call("g4999", &[])), (10_001, 4999));
    }
}

#[test]
fn numbers_may_be_sparse_and_labels_may_be_keywords() {
    let loaded = load(
        "define i8 @f(i8 %4000000000) #3999999999 {
          br label %cold
        cold:
          %4100000000 = call i8 @g(i8 %4000000000), !x !4000000000
          br label %load
        load:
          ret i8 %4100000000
        }
        define i8 @g(i8) { add i8 %0, 1 ret i8 %2 }
        attributes #3999999999 = { cold }
        !4000000000 = !{}",
    );
    assert_eq!(loaded.call("f", &[4]), 5);
}
