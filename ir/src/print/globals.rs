//! Everything in a module's text but the bodies.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::attributes::{binding, header, placement, shows_comdat, types, unnamed_address};
use super::debug;
use super::spelling::{address, commas, identifier, quoted, symbol, when};
use crate::{
    Comdat, DataRelocation, Global, GlobalData, GlobalKind, Hardening, Initializer, Linkage, Module, RelocationModel,
    Structor, Type, Variable,
};

/// The longest run of zeros that is spelled out at the end of a string.
const SPELLED_ZEROS: u64 = 16;

/// Opens a node whose first operand stands for the node itself. LLVM's inliner renews only such scopes.
/// No name is printed with a letter escaped, so none is mistaken for it.
pub(super) const OWN_IDENTITY: &str = "!{!\"\\73elf ";

/// Prints the globals that `is_live` accepts. `body` gives what [`function`](super::function) printed for a function;
/// one without a text is printed as a declaration.
pub fn module<'a>(
    module: &Module,
    is_live: impl Fn(Global) -> bool,
    body: impl Fn(Global) -> Option<&'a str>,
    out: &mut String,
) {
    let live = || module.globals.entries().filter(|(global, _)| is_live(*global));
    let (start, mut descriptions) = (out.len(), HashMap::<Global, String>::new());
    for &(global, node) in &module.debug.variables {
        put!(descriptions.entry(global).or_default(), ", !dbg {}", debug::node(node));
    }
    let (mut metadata, mut intrinsics) = (Metadata::default(), BTreeSet::new());
    for (global, _) in live().filter(|(global, data)| data.variable().is_some() && !module.types.of(*global).is_empty())
    {
        metadata.number(&types(module, global, ", ").to_string(), descriptions.entry(global).or_default());
    }
    preamble(module, out);
    let comdats: BTreeSet<Comdat> = live().filter_map(|(_, data)| data.comdat.filter(|_| shows_comdat(data))).collect();
    let kind = |comdat| if module.distinct_comdats.contains(&comdat) { "nodeduplicate" } else { "any" };
    let names: BTreeSet<_> = comdats.iter().map(|&comdat| (&module.comdats[comdat], kind(comdat))).collect();
    paragraph(out, |out| names.iter().for_each(|(name, kind)| put!(out, "${} = comdat {kind}\n", identifier(name))));
    paragraph(out, |out| {
        live().for_each(|(global, _)| data(module, global, &is_live, descriptions.get(&global), out));
        structors(module, "ctors", &module.constructors, &is_live, out);
        structors(module, "dtors", &module.destructors, &is_live, out);
        for (name, retained) in [("used", true), ("compiler.used", false)] {
            let listed = live().filter(|(_, data)| (data.used || data.retained) && data.retained == retained);
            let entries: Vec<_> = listed.map(|(global, _)| format!("ptr {}", symbol(module, global))).collect();
            appending(name, "ptr", &entries, ", section \"llvm.metadata\"", out);
        }
    });
    let bodies = || live().filter_map(|(global, _)| body(global));
    out.reserve(bodies().map(str::len).sum());
    for text in bodies() {
        let (definition, declarations) = text.rsplit_once("\n}\n").expect("a body ends with a brace");
        out.push('\n');
        metadata.number(definition, out);
        out.push_str("\n}\n");
        intrinsics.extend(declarations.lines());
    }
    paragraph(out, |out| {
        for (global, data) in
            live().filter(|(global, data)| body(*global).is_none() && !data.name.starts_with(b"llvm."))
        {
            if let Some(info) = data.function() {
                let mut line = String::new();
                header(module, global, module.context.signature(info.signature), false, &mut line);
                metadata.number(&line, out);
                out.push('\n');
            }
        }
        intrinsics.iter().for_each(|line| put!(out, "{line}\n"));
    });
    paragraph(out, |out| metadata.number(&flags(module), out));
    if !module.debug.units.is_empty() {
        put!(out, "!llvm.dbg.cu = !{{{}}}\n", commas(module.debug.units.iter().map(|&unit| debug::node(unit))));
    }
    paragraph(out, |out| out.push_str(&metadata.definitions));
    if module.context.metadata.count() > 0 {
        let marked = out.split_off(start);
        out.push_str(&debug::Nodes::new(module).finish(&marked, metadata.numbers.len(), is_live));
    }
}

/// Puts an empty line before what `write` appends, if it appends anything.
fn paragraph(out: &mut String, write: impl FnOnce(&mut String)) {
    out.push('\n');
    let start = out.len();
    write(out);
    if out.len() == start {
        out.pop();
    }
}

fn preamble(module: &Module, out: &mut String) {
    if !module.name.is_empty() {
        put!(out, "source_filename = {}\n", quoted(&module.name));
    }
    let wide = when(module.context.align(Type::I128).bytes() == 16, "-i128:128");
    put!(out, "target datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64{wide}-f80:128-n8:16:32:64-S128\"\n");
    put!(out, "target triple = {}\n", quoted(module.target.triple.as_bytes()));
    module.assembly.split_terminator('\n').for_each(|line| put!(out, "module asm {}\n", quoted(line.as_bytes())));
}

fn flags(module: &Module) -> String {
    let Hardening { tracks_branches, shadow_stack, global_guard, guard_offset } = module.hardening;
    let offset = format!(r#"!{{i32 1, !"stack-protector-guard-offset", i32 {}}}"#, guard_offset.unwrap_or_default());
    let version = format!(r#"!{{i32 7, !"Dwarf Version", i32 {}}}"#, module.debug.version.max(4));
    let flags = [
        (!module.debug.units.is_empty(), version.as_str()),
        (!module.debug.units.is_empty(), r#"!{i32 2, !"Debug Info Version", i32 3}"#),
        (module.target.relocation_model == RelocationModel::Pic, r#"!{i32 8, !"PIC Level", i32 2}"#),
        (module.target.executable, r#"!{i32 7, !"PIE Level", i32 2}"#),
        (module.semantic_interposition, r#"!{i32 1, !"SemanticInterposition", i32 1}"#),
        (module.runtime_calls_use_got, r#"!{i32 7, !"RtLibUseGOT", i32 1}"#),
        (tracks_branches, r#"!{i32 8, !"cf-protection-branch", i32 1}"#),
        (shadow_stack, r#"!{i32 8, !"cf-protection-return", i32 1}"#),
        (global_guard, r#"!{i32 1, !"stack-protector-guard", !"global"}"#),
        (guard_offset.is_some(), &offset),
        (module.types.cross_dso, r#"!{i32 4, !"Cross-DSO CFI", i32 1}"#),
        (module.types.symbols_stay, r#"!{i32 4, !"CFI Canonical Jump Tables", i32 0}"#),
    ];
    let present: Vec<_> = flags.iter().filter_map(|&(set, flag)| set.then_some(flag)).collect();
    if present.is_empty() { String::new() } else { format!("!llvm.module.flags = !{{{}}}\n", commas(&present)) }
}

/// Prints a variable, an alias or an indirect function.
fn data(
    module: &Module,
    global: Global,
    is_live: impl Fn(Global) -> bool,
    attachments: Option<&String>,
    out: &mut String,
) {
    let data = &module.globals[global];
    // Nothing is emitted for `available_externally` data, so it need not keep alive what it names.
    let names_live = |relocation: &DataRelocation| is_live(relocation.target) && relocation.minus.is_none_or(&is_live);
    let initializer = data.variable().and_then(|variable| variable.initializer.as_ref()).filter(|initializer| {
        data.linkage != Linkage::AvailableExternally || initializer.relocations.iter().all(names_live)
    });
    let defines = data.variable().is_none() || initializer.is_some();
    let start = |out: &mut String| {
        let significance = unnamed_address(data).trim_start();
        put!(
            out,
            "{} = {}{significance}{}",
            symbol(module, global),
            binding(data, defines),
            when(!significance.is_empty(), " ")
        );
    };
    match &data.kind {
        GlobalKind::Function(_) | GlobalKind::Label { .. } => return,
        GlobalKind::Variable(own) => {
            start(out);
            variable(module, data, own, initializer, out);
            out.extend(attachments.map(String::as_str));
        }
        GlobalKind::Alias { target, offset } => {
            start(out);
            match module.globals[*target].variable() {
                Some(variable) => put!(out, "alias [{} x i8]", variable.size.saturating_sub(*offset as u64)),
                None => out.push_str("alias void ()"),
            }
            put!(out, ", {}{}", when(*offset == 0, "ptr "), address(module, *target, *offset));
        }
        GlobalKind::IFunc { resolver } => {
            start(out);
            put!(out, "ifunc void (), ptr {}", symbol(module, *resolver));
        }
    }
    out.push('\n');
}

fn variable(
    module: &Module,
    data: &GlobalData,
    variable: &Variable,
    initializer: Option<&Initializer>,
    out: &mut String,
) {
    out.push_str(when(variable.externally_initialized, "externally_initialized "));
    out.push_str(if variable.constant && data.linkage != Linkage::Common { "constant " } else { "global " });
    match initializer.map(|initializer| pieces(module, initializer, variable.size)).as_deref() {
        None => put!(out, "[{} x i8]", variable.size),
        Some([]) => out.push_str("[0 x i8] zeroinitializer"),
        Some([(ty, value)]) => put!(out, "{ty} {value}"),
        Some(pieces) => {
            let values = pieces.iter().map(|(ty, value)| format!("{ty} {value}"));
            put!(out, "<{{ {} }}> <{{ {} }}>", commas(pieces.iter().map(|(ty, _)| ty)), commas(values));
        }
    }
    put!(out, "{}", placement(module, data, initializer.is_some(), ", "));
}

/// The types and values of the strings, zeros and addresses that make up an initializer.
fn pieces(module: &Module, initializer: &Initializer, size: u64) -> Vec<(String, String)> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for relocation in initializer.relocations.iter().map(Some).chain([None]) {
        let end = relocation.map_or(size, |relocation| relocation.offset);
        let stored = |offset: u64| offset.min(initializer.bytes.len() as u64) as usize;
        let bytes = &initializer.bytes[stored(start)..stored(end)];
        let mut bytes = bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec();
        let mut zeros = end - start - bytes.len() as u64;
        if !bytes.is_empty() {
            if zeros <= SPELLED_ZEROS {
                bytes.resize(bytes.len() + std::mem::take(&mut zeros) as usize, 0);
            }
            pieces.push((format!("[{} x i8]", bytes.len()), format!("c{}", quoted(&bytes))));
        }
        if zeros > 0 {
            pieces.push((format!("[{zeros} x i8]"), "zeroinitializer".into()));
        }
        if let Some(relocation) = relocation {
            pieces.push(relocated(module, relocation));
            start = end + u64::from(relocation.size);
        }
    }
    pieces
}

fn relocated(module: &Module, relocation: &DataRelocation) -> (String, String) {
    let target = address(module, relocation.target, relocation.addend);
    let ty = format!("i{}", 8 * relocation.size);
    let value = match relocation.minus {
        None if relocation.size == 8 => return ("ptr".into(), target.to_string()),
        None => return (ty.clone(), format!("ptrtoint (ptr {target} to {ty})")),
        Some(minus) => {
            format!("sub (i64 ptrtoint (ptr {target} to i64), i64 ptrtoint (ptr {} to i64))", symbol(module, minus))
        }
    };
    if relocation.size == 8 { (ty, value) } else { (ty.clone(), format!("trunc (i64 {value} to {ty})")) }
}

fn structors(module: &Module, name: &str, list: &[Structor], is_live: impl Fn(Global) -> bool, out: &mut String) {
    const ENTRY: &str = "{ i32, ptr, ptr }";
    let entry = |structor: &Structor| {
        let key = structor.key.map_or("null".into(), |key| symbol(module, key).to_string());
        format!("{ENTRY} {{ i32 {}, ptr {}, ptr {key} }}", structor.priority, symbol(module, structor.function))
    };
    let entries: Vec<_> = list.iter().filter(|structor| structor.key.is_none_or(&is_live)).map(entry).collect();
    appending(&format!("global_{name}"), ENTRY, &entries, "", out);
}

fn appending(name: &str, ty: &str, entries: &[String], placement: &str, out: &mut String) {
    if !entries.is_empty() {
        put!(out, "@llvm.{name} = appending global [{} x {ty}] [{}]{placement}\n", entries.len(), commas(entries));
    }
}

/// Metadata nodes, numbered in the order in which they first end.
#[derive(Default)]
struct Metadata {
    numbers: HashMap<String, usize>,
    definitions: String,
}

impl Metadata {
    /// Appends `text` with each node that it spells out replaced by its number.
    fn number(&mut self, text: &str, out: &mut String) {
        let (mut open, mut in_string, mut copied) = (Vec::new(), false, 0);
        for position in memchr::memchr3_iter(b'"', b'!', b'}', text.as_bytes()) {
            let byte = text.as_bytes()[position];
            in_string ^= byte == b'"';
            // After `= ` comes the list of a named node, which stays.
            let opens = byte == b'!' && text[position..].starts_with("!{") && !text[..position].ends_with("= ");
            if in_string || !(opens || (byte == b'}' && !open.is_empty())) {
                continue;
            }
            out.push_str(&text[std::mem::replace(&mut copied, position + 1)..=position]);
            if opens {
                open.push(out.len() - 1);
            } else if let Some(start) = open.pop() {
                let next = self.numbers.len();
                let number = *self.numbers.entry_ref(&out[start..]).or_insert(next);
                if number == next {
                    match out[start..].strip_prefix(OWN_IDENTITY).and_then(|name| name.split_once('"')) {
                        Some((_, rest)) => put!(self.definitions, "!{number} = distinct !{{!{number}{rest}\n"),
                        None => put!(self.definitions, "!{number} = {}\n", &out[start..]),
                    }
                }
                out.truncate(start);
                put!(out, "!{number}");
            }
        }
        out.push_str(&text[copied..]);
    }
}
