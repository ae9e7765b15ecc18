//! Draws the selection DAGs of a function for Graphviz.
//!
//! Each block is a cluster. Solid edges lead to operands and dashed ones along the chain. A dashed box is a node pulled
//! in from another block; an ellipse is a constant, or a value that arrives in a register.

use std::fmt::Write;

use hardie_ir::{Block, Dominators, Function, Global, IdVec, Loops, Module, Opcode, Value};

use crate::dag::Dag;

/// The DAGs of the legal `function`, as one `digraph`.
pub fn draw(module: &Module, global: Global, function: &Function) -> String {
    let loops = Loops::new(function, &Dominators::new(function));
    let mut chain = IdVec::default();
    let mut dag = Dag::new(function, Some(&loops), &mut chain);
    let mut drawn_in = IdVec::filled(function.value_count(), Block::NONE);
    let name = quoted(&module.globals[global].name.to_string());
    let mut out = format!("digraph {name} {{\n  label={name};\n  rankdir=BT;\n  node [shape=box];\n");
    for &block in loops.order() {
        dag.enter(block);
        _ = writeln!(out, "  subgraph cluster_{} {{\n    label=\"{block:?}\";", block.0);
        draw_block(module, &dag, &mut drawn_in, &mut out);
        out += "  }\n";
    }
    out + "}\n"
}

fn draw_block(module: &Module, dag: &Dag, drawn_in: &mut IdVec<Value, Block>, out: &mut String) {
    let (function, block) = (dag.function, dag.block);
    let id = |value: Value| format!("b{}v{}", block.0, value.0);
    let mut pending: Vec<Value> = function.instructions(block).rev().collect();
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut drawn_in[value], block) == block {
            continue;
        }
        let is_own = function.block_of(value) == block && function.opcode(value) != Opcode::Phi;
        let is_pulled = !is_own && dag.can_pull(value);
        let style = match (is_own, is_pulled) {
            (true, _) => "",
            (_, true) => ", style=dashed",
            _ => ", shape=ellipse",
        };
        _ = writeln!(out, "    {} [label={}{style}];", id(value), quoted(&describe(module, function, value)));
        if !is_own && !is_pulled {
            continue;
        }
        for operand in function.operands(value) {
            _ = writeln!(out, "    {} -> {};", id(value), id(operand));
            pending.push(operand);
        }
        if let Some(earlier) = dag.chained_to(value).filter(|_| is_own && !function.opcode(value).is_pure()) {
            _ = writeln!(out, "    {} -> {} [style=dashed, color=blue];", id(value), id(earlier));
        }
    }
}

fn describe(module: &Module, function: &Function, value: Value) -> String {
    let (node, ty) = (function.stored(value), function.ty(value));
    let detail = match node.opcode {
        Opcode::Const if ty.is_int() => return format!("{ty:?} {}", hardie_ir::sign_extend(node.bits(), ty.bits())),
        Opcode::Const => return format!("{ty:?} {:#x}", node.bits()),
        Opcode::Global => return format!("@{}{:+}", module.globals[node.global()].name, node.displacement()),
        Opcode::Offset => format!(" {:+}", node.displacement()),
        Opcode::Index => format!(" x{}", node.immediate()),
        Opcode::ICmp => format!(" {}", node.int_predicate().name()),
        Opcode::FCmp => format!(" {}", node.float_predicate().name()),
        _ => String::new(),
    };
    format!("{value:?}: {ty:?} = {}{detail}", node.opcode.name())
}

/// A string of the DOT language that shows as `text`.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\0', "&#9216;"))
}
