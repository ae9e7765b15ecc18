//! Checks that IR is well formed. Every body that is compiled passes through here, so the common path is one walk in
//! dominator order that allocates a single table besides the tree.
//!
//! As in LLVM, code that the entry does not reach must be well typed, but need not be in SSA form.

mod control;
mod fault;
mod module;
mod structure;
mod types;

pub use fault::{Culprit, Fault};
pub use module::{verify_definition, verify_module};
pub use structure::verify_structure;

use crate::{Block, Dominators, Function, IdVec, Module, Opcode, Signature, Type, Value};

/// Checks the types, flags, control flow and SSA form of a body.
pub fn verify(module: &Module, function: &Function) -> Result<(), Fault> {
    let mut verifier = Verifier {
        module,
        function,
        signature: module.context.signature(function.signature),
        dominators: None,
        homes: IdVec::filled(function.value_count(), Block::NONE),
        phis: Vec::new(),
        labels: Vec::new(),
    };
    verifier.check_entry()?;
    verifier.check_constants()?;
    if function.block_count() == 1 && function.successors(Block::ENTRY).is_empty() {
        return verifier.check_block(Block::ENTRY, true);
    }
    let dominators = Dominators::new(function);
    verifier.dominators = Some(&dominators);
    for &block in dominators.preorder() {
        verifier.check_block(block, true)?;
    }
    if dominators.preorder().len() < function.block_count() {
        for block in function.blocks().filter(|&block| !dominators.is_reachable(block)) {
            verifier.check_block(block, false)?;
        }
    }
    // An operand of a phi may come from a block that the walk reached later.
    std::mem::take(&mut verifier.phis).into_iter().try_for_each(|(block, phi)| verifier.check_phi(block, phi))?;
    verifier.check_labels()
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    signature: &'a Signature,
    /// `None` for a function without edges.
    dominators: Option<&'a Dominators>,
    /// For each instruction passed so far, the block from which on its result may be used.
    homes: IdVec<Value, Block>,
    /// The phis passed so far, with their blocks.
    phis: Vec<(Block, Value)>,
    /// The labels listed so far, with their indirect branches.
    labels: Vec<(Value, Value)>,
}

/// Fails at `culprit` unless `condition` holds.
#[inline]
fn require(condition: bool, culprit: impl Into<Culprit>, message: &str) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(Fault::new(culprit, message)) }
}

impl Verifier<'_> {
    fn check_entry(&self) -> Result<(), Fault> {
        let (function, entry) = (self.function, Block::ENTRY);
        let types = function.params().iter().map(|&param| function.ty(param));
        let declared = self.signature.params.iter().map(|param| param.ty);
        require(types.eq(declared), entry, "the parameters do not match the function's signature")?;
        require(function.predecessors(entry).is_empty(), entry, "the entry block cannot be the target of a branch")?;
        require(function.phis(entry).next().is_none(), entry, "the entry block cannot have a phi")
    }

    fn check_constants(&self) -> Result<(), Fault> {
        let mut has_thread_locals = false;
        for &constant in &self.function.constants {
            let node = self.function.stored(constant);
            if node.opcode == Opcode::Global {
                let Some(global) = self.module.globals.get(node.global().0 as usize) else {
                    return Err(Fault::new(constant, "a constant names a global that the module lacks"));
                };
                has_thread_locals |= global.tls.is_some();
            } else if node.opcode == Opcode::Compound {
                self.check_compound(constant)?;
            }
        }
        if has_thread_locals { self.check_thread_locals() } else { Ok(()) }
    }

    fn check_compound(&self, constant: Value) -> Result<(), Fault> {
        let (function, ty) = (self.function, self.function.ty(constant));
        let aggregate = ty.is_aggregate().then(|| self.module.context.aggregate(ty));
        let count = aggregate.map_or(ty.lanes(), |aggregate| aggregate.count());
        let fits = |(&element, index): (&Value, u32)| {
            function.opcode(element).is_constant()
                && function.ty(element) == aggregate.map_or(ty.element(), |aggregate| aggregate.field(index))
        };
        let elements = function.elements(constant);
        let sound = !ty.is_scalar() && elements.len() == count as usize && elements.iter().zip(0..).all(fits);
        require(sound, constant, "the elements of a constant do not match its type")
    }

    fn check_thread_locals(&self) -> Result<(), Fault> {
        let function = self.function;
        for value in function.blocks().flat_map(|block| function.instructions(block)) {
            let sound = function.opcode(value) == Opcode::ThreadLocal
                || (function.opcode(value) == Opcode::Call && function.called_assembly(value).is_some())
                || !function.operands(value).any(|operand| self.is_thread_local(operand));
            require(sound, value, "a thread-local variable is used without `llvm.threadlocal.address`")?;
        }
        Ok(())
    }

    fn is_thread_local(&self, value: Value) -> bool {
        self.function.as_global(value).is_some_and(|(global, _)| self.module.globals[global].tls.is_some())
    }

    fn check_block(&mut self, block: Block, reachable: bool) -> Result<(), Fault> {
        let function = self.function;
        let Some(terminator) = function.terminator(block).some() else {
            return Err(Fault::new(block, "").block(block).text(" does not end with a terminator"));
        };
        let home = if reachable { block } else { Block::NONE };
        for phi in function.phis(block) {
            self.homes[phi] = home;
            self.phis.push((block, phi));
        }
        for &value in function.stored_body(block) {
            if !function.is_gone(value) {
                let opcode = function.opcode(value);
                require(opcode != Opcode::Phi, value, "phis must come first in their block")?;
                require(!opcode.is_terminator(), value, "a terminator must come last in its block")?;
                self.check_instruction(value, home)?;
                self.homes[value] = home;
            }
        }
        self.check_instruction(terminator, home)?;
        self.check_terminator(block, terminator)?;
        if reachable && function.use_count(terminator) > 0 {
            self.homes[terminator] = self.home_of_invoke(block);
        }
        Ok(())
    }

    /// `block` is `NONE` in unreachable code.
    #[inline(always)]
    fn check_instruction(&self, value: Value, block: Block) -> Result<(), Fault> {
        let data = &self.function.values[value];
        let check = |operand| self.check_operand(value, operand, block);
        let [first, second, third] = data.node.words;
        let types = match data.node.opcode.arity() {
            0 => [Type::VOID; 3],
            1 => [check(first)?, Type::VOID, Type::VOID],
            2 => [check(first)?, check(second)?, Type::VOID],
            3 => [check(first)?, check(second)?, check(third)?],
            _ => {
                self.function.stored_operands(value).iter().try_for_each(|&operand| check(operand).map(drop))?;
                [Type::VOID; 3]
            }
        };
        self.check_types(value, &data.node, data.ty, types)
    }

    /// Checks that a stored operand is available in `block`, and gives its type.
    #[inline(always)]
    fn check_operand(&self, user: Value, operand: Value, block: Block) -> Result<Type, Fault> {
        let data = &self.function.values[operand];
        let is_local = data.node.opcode.is_instruction() && self.homes[operand] == block;
        if data.node.opcode <= Opcode::Slot || is_local {
            return Ok(data.ty);
        }
        let operand = self.function.resolve(operand);
        if self.is_available(operand, block) {
            Ok(self.function.ty(operand))
        } else {
            Err(self.undefined(user, operand, block))
        }
    }

    fn is_available(&self, value: Value, block: Block) -> bool {
        let opcode = self.function.opcode(value);
        if !opcode.is_instruction() {
            return opcode != Opcode::Removed;
        }
        let home = self.homes[value];
        home == block
            || block == Block::NONE
            || (home != Block::NONE && self.dominators.is_some_and(|tree| tree.dominates(home, block)))
    }

    fn is_reachable(&self, block: Block) -> bool {
        self.dominators.is_none_or(|tree| tree.is_reachable(block))
    }

    /// The normal successor of the invoke that ends `block`, unless it can be entered without the invoke's return.
    fn home_of_invoke(&self, block: Block) -> Block {
        let (Some(tree), Some(normal)) = (self.dominators, self.function.successors(block).first()) else {
            return Block::NONE;
        };
        let mut entries = self.function.predecessors(normal.block).iter().zip(0..);
        let alone = entries.all(|(edge, index)| {
            index == normal.index || !tree.is_reachable(edge.block) || tree.dominates(normal.block, edge.block)
        });
        if alone { normal.block } else { Block::NONE }
    }

    fn check_phi(&self, block: Block, phi: Value) -> Result<(), Fault> {
        let (function, ty) = (self.function, self.function.ty(phi));
        let predecessors = function.predecessors(block);
        require(function.opcode(phi) == Opcode::Phi, phi, "an instruction is listed among the phis")?;
        require(ty != Type::VOID && function.flags(phi).is_empty(), phi, "a phi needs a type, and has no flags")?;
        let complete = function.operands(phi).len() == predecessors.len();
        require(complete, phi, "a phi needs one operand for each predecessor of its block")?;
        for (operand, edge) in function.operands(phi).zip(predecessors) {
            let source = if self.is_reachable(edge.block) { edge.block } else { Block::NONE };
            let returned = operand == function.terminator(edge.block) && edge.index == 0;
            if !returned && !self.is_available(operand, source) {
                return Err(self.undefined(phi, operand, edge.block));
            }
            self.expect_type(phi, operand, ty)?;
        }
        Ok(())
    }

    #[inline]
    fn expect_type(&self, user: Value, operand: Value, ty: Type) -> Result<(), Fault> {
        if self.function.ty(operand) == ty { Ok(()) } else { Err(self.mismatch(user, operand, ty)) }
    }

    #[cold]
    fn mismatch(&self, user: Value, operand: Value, expected: Type) -> Fault {
        let [found, expected] = [self.function.ty(operand), expected].map(|ty| self.module.context.show(ty));
        let subject = match self.function.opcode(operand).is_constant() {
            true => Fault::new(user, "a constant"),
            false => Fault::new(user, "").value(operand),
        };
        subject.text(format!(" has type `{found}`, but `{expected}` is expected"))
    }

    /// Explains why `operand` is not available in `block`.
    #[cold]
    fn undefined(&self, user: Value, operand: Value, block: Block) -> Fault {
        let fault = Fault::new(user, "").value(operand);
        let definition = self.function.block_of(operand);
        if self.function.is_gone(operand) || definition == Block::NONE {
            return fault.text(" is used, but is not in the function");
        }
        let fault = fault.text(" is used before it is defined");
        if definition == block {
            return fault;
        }
        // Search backward for a way in that avoids the definition, and name its last step.
        let mut seen = IdVec::filled(self.function.block_count(), false);
        let is_invoke = self.function.terminator(definition) == operand;
        let mut pending = vec![(block, block)];
        while let Some((current, last)) = pending.pop() {
            if current == Block::ENTRY {
                return fault.text(" on the path through ").block(last);
            }
            for edge in self.function.predecessors(current) {
                let defines = edge.block == definition && (!is_invoke || edge.index == 0);
                if !defines && !std::mem::replace(&mut seen[edge.block], true) {
                    let keeps_last = current != block || self.function.opcode(user) == Opcode::Phi;
                    pending.push((edge.block, if keeps_last { last } else { edge.block }));
                }
            }
        }
        fault
    }
}
