//! The page of `--dump-html`, in headless Chromium.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::run;

const NAME: &str = "f</title><script>document.title='broken'</script>&amp;";

/// Clicks the product in the first column, and writes down whether each column marks it twice or more.
const PROBE: &str = r#"<script>
const marked = () => [...document.querySelectorAll("section")].map(column =>
  column.querySelector("h2").textContent + "=" + Math.min(2, column.querySelectorAll(".marked").length)).join(" ");
const product = [...document.querySelectorAll("b")].find(name => name.nextSibling?.data?.startsWith(" = mul"));
product.click();
const first = marked();
product.click();
const isIntact = [document.title, document.querySelector("h1").textContent].every(text => text.endsWith("&amp;"));
document.body.textContent = `[${first}] [${document.querySelectorAll(".marked").length}] [${isIntact}]`;
</script>"#;

#[test]
fn a_click_marks_a_value_in_every_column() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    // The slot goes, so the product's number in plain LLVM text would change from column to column.
    let source = format!(
        r#"define i32 @"{NAME}"(i32 %x, i32 %y) {{
             %slot = alloca i32
             store i32 %x, ptr %slot
             %copy = load i32, ptr %slot
             %product = mul i32 %copy, %y
             %same = add i32 %product, 0
             %sum = xor i32 %same, %x
             ret i32 %sum
           }}"#
    );
    fs::write(folder.join("input.ll"), source).unwrap();
    run(folder, env!("CARGO_BIN_EXE_hardie"), &["input.ll", "--dump-html", NAME]);
    let page = fs::read_to_string(folder.join("input.html")).unwrap();
    fs::write(folder.join("probed.html"), page + PROBE).unwrap();
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --user-data-dir=profile --dump-dom probed.html";
    let is_root = fs::metadata(folder).unwrap().uid() == 0;
    let words: Vec<&str> = is_root.then_some("--no-sandbox").into_iter().chain(flags.split_whitespace()).collect();
    let shown = run(folder, "chromium", &words);
    assert!(shown.contains("[input=2 sroa=2 simplify=2 select=2 allocate=0 assembly=0] [0] [true]"), "{shown}");
}
