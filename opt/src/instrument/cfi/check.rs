//! `__cfi_check`, through which other shared libraries ask whether one of our addresses has a type.
//!
//! The run-time library keeps, for each page, how many pages lie between it and this function. So the function starts
//! a page, and everything that it vouches for lies above it.

use std::collections::BTreeMap;

use hardie_ir::{
    Align, Block, Builder, Case, Error, Function, FunctionInfo, Global, GlobalKind, Module, Node, Opcode, SignatureId,
    Type, TypeKey,
};

use super::sets::Set;
use crate::instrument::Program;
use crate::instrument::support::procedure;

/// It holds this function and then the jump table, so that no linker can reorder the two.
pub const SECTION: &str = ".text.cfi";
const PAGE: Align = Align::of(4096);

/// It takes a type, an address, and the caller's description of its check.
fn own_signature(module: &Module) -> SignatureId {
    procedure(module, &[Type::I64, Type::PTR, Type::PTR])
}

/// Takes over the symbol of clang's stub, or adds one.
pub fn declare(program: &mut Program) -> Result<Global, Error> {
    let signature = own_signature(program.module);
    let check = program.module.import_function("__cfi_check", signature);
    let data = &mut program.module.globals[check];
    if data.function().is_none_or(|info| !info.labels.is_empty()) || data.linkage.is_local() {
        return Err(Error::new("`@__cfi_check` is not the stub that clang makes"));
    }
    data.kind = GlobalKind::Function(FunctionInfo::new(signature, true));
    (data.align, data.section, data.comdat) = (PAGE, Some(SECTION.into()), None);
    Ok(check)
}

/// A switch over the types, each of which returns if the address is a member.
pub fn define(program: &mut Program, check: Global, sets: &BTreeMap<TypeKey, Set>) {
    let module = &*program.module;
    let mut function = Function::new(&module.context, own_signature(module));
    let [key, address, description] = [0, 1, 2].map(|position| function.params()[position]);
    let (failure, success) = (function.add_block(), function.add_block());
    let (mut cases, mut successors) = (Vec::new(), vec![failure]);
    for (key, set) in sets {
        let block = function.add_block();
        let mut code = Builder::new(&mut function, block);
        let is_member = set.contains(&mut code, address);
        code.branch(is_member, success, failure);
        cases.push(Case { value: key.0, successor: successors.len() as u32 });
        successors.push(block);
    }
    Builder::new(&mut function, Block::ENTRY).switch(key, cases, &successors);
    Builder::new(&mut function, success).ret(None);

    // clang's handler traps, unless both this library and the caller were built to report failures instead.
    let mut code = Builder::new(&mut function, failure);
    match module.global_named("__cfi_check_fail").filter(|&handler| program.is_live(handler)) {
        Some(handler) => {
            let handler = code.global(handler, 0);
            code.call(procedure(module, &[Type::PTR; 2]), Type::VOID, handler, &[description, address]);
            code.ret(None)
        }
        None => {
            code.push(Node::new(Opcode::Trap, &[]), Type::VOID);
            code.unreachable()
        }
    };
    function.remove_unreachable_blocks();
    program.set_body(check, function, None);
}
