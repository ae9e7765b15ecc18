//! Joins the parts of the instruction table into one use of the `table!` macro, writing out the VEX forms of its rows.
//!
//! The features after a row's `|` are those of the further forms that it stands for: `Paddd ... | AVX AVX2` also gives
//! `PadddVex` and `PadddYmm`. A row that is in VEX form already can give only the latter. Under VEX a tied operand gets
//! a register of its own. At 256 bits a vector without a size has 32 bytes, and `.8/16` means 16 in place of 8. A `?`
//! ends a mnemonic whose VEX forms say their length by `x` or `y`.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

/// The terminators end the last part.
const PARTS: &[&str] = &["general", "vector", "x87", "pseudo"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Written,
    Vex,
    Ymm,
}

/// A row that stands for several forms.
struct Family<'a> {
    name: &'a str,
    mnemonic: &'a str,
    widths: &'a str,
    operands: &'a str,
    encoding: &'a str,
    flags: &'a str,
    forms: Vec<(Form, &'a str)>,
}

impl<'a> Family<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (row, further) = line.strip_suffix(';')?.split_once('|')?;
        let fields: Vec<&str> = row.split('"').map(str::trim).collect();
        let [name, mnemonic, _, widths, _, operands, _, encoding, rest] = fields[..] else { return None };
        let (flags, features) = rest.split_once(' ').unwrap_or((rest, ""));
        let others = [Form::Vex, Form::Ymm].into_iter().skip(encoding.starts_with("vex").into());
        let forms = [(Form::Written, features)].into_iter().chain(others.zip(further.split_whitespace())).collect();
        Some(Family { name, mnemonic, widths, operands, encoding, flags, forms })
    }

    fn name(&self, form: Form) -> String {
        if form == Form::Written { self.name.into() } else { format!("{}{form:?}", self.name) }
    }

    fn row(&self, form: Form, features: &str) -> String {
        let gains_vex = form != Form::Written && !self.encoding.starts_with("vex") && !self.encoding.is_empty();
        let (v, vex) = if gains_vex { ("v", "vex ") } else { ("", "") };
        let length = if form == Form::Ymm && !self.encoding.is_empty() { " 256" } else { "" };
        let mnemonic = self.mnemonic.replace('?', ["", "x", "y"][form as usize]);
        let operands = match gains_vex {
            true => self.operands.replace("=xr ^", "=xv xr").replace('^', "xv"),
            false => self.operands.into(),
        };
        let operands: Vec<String> = operands.split(' ').map(|operand| sized(operand, form)).collect();
        let (name, operands, features) = (self.name(form), operands.join(" "), features.replace('+', " "));
        let Family { widths, encoding, flags, .. } = self;
        format!(r#"{name} "{v}{mnemonic}" "{widths}" "{operands}" "{vex}{encoding}{length}" {flags} {features};"#)
    }
}

fn sized(operand: &str, form: Form) -> String {
    match (operand.split_once('.'), form) {
        (None, Form::Ymm) if operand.contains('x') => format!("{operand}.32"),
        (Some((place, sizes)), Form::Ymm) => format!("{place}.{}", sizes.split_once('/').map_or(sizes, |pair| pair.1)),
        _ => operand.split_once('/').map_or(operand, |pair| pair.0).into(),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=table");
    let (mut rows, mut relatives) = (String::new(), [const { String::new() }; 3]);
    for part in PARTS {
        for line in std::fs::read_to_string(format!("table/{part}.rows"))?.lines() {
            let Some(family) = Family::parse(line) else {
                writeln!(rows, "{line}")?;
                continue;
            };
            for &(form, features) in &family.forms {
                writeln!(rows, "{}", family.row(form, features))?;
                write!(relatives[form as usize], "{} {} ", family.name, family.name(form))?;
            }
        }
    }
    let [_, vex, ymm] = relatives;
    let code = format!("table! {{\n{rows}}}\nforms! {{ [{vex}] [{ymm}] }}\n");
    Ok(std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("table.rs"), code)?)
}
