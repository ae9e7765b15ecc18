//! One walk in dominator order that folds constants, applies the rules, numbers values, forwards loads, removes dead
//! stores and folds branches.
//!
//! Operands are simplified before their users, and whatever a rewrite builds is simplified as it is built, so one walk
//! gets most of what iterating would. The canonical forms are listed at the top of each file in `opt/rules`.
//!
//! Edges are only ever removed, so the dominator tree stays true, if not complete. Every search is capped, and the
//! walk is linear.

mod addresses;
mod compares;
mod conditions;
mod control;
mod dead_stores;
mod demanded;
mod floats;
mod lanes;
mod library;
mod loads;
mod masks;
mod numbering;
mod orders;
mod phis;
mod repeated_calls;
mod rules;
mod selects;
mod words;
mod writes;

use std::ops::{Deref, DerefMut};

use hardie_ir::{Block, Dominators, Function, KnownBits, Location, Node, Opcode, Shape, Type, Value, mask};

use crate::analysis::alias::Aliases;
use crate::analysis::ranges::has_range;
use crate::analysis::values::{is_never_poison, is_removable};
use crate::unit::Unit;
use crate::{cfg, fold};
use conditions::Conditions;
use loads::Available;
use numbering::Numbering;
use rules::Rewriter;
use writes::Writes;

/// How deep one rewrite may lead to another. It also ends any cycle among the rules.
const MAX_REWRITE_DEPTH: u32 = 8;
/// A function with more values is tidied only where it has changed.
const LARGE: usize = 150;

/// A table over values that grows as it is written.
struct Table<T> {
    entries: Vec<T>,
    default: T,
}

impl<T: Copy> Table<T> {
    fn new(function: &Function, default: T) -> Self {
        Self { entries: vec![default; function.value_count() + 16], default }
    }

    #[inline]
    fn get(&self, value: Value) -> T {
        self.entries.get(value.0 as usize).copied().unwrap_or(self.default)
    }

    #[inline]
    fn set(&mut self, value: Value, entry: T) {
        if value.0 as usize >= self.entries.len() {
            self.entries.resize(value.0 as usize * 5 / 4 + 1, self.default);
        }
        self.entries[value.0 as usize] = entry;
    }
}

struct Simplifier<'a> {
    function: &'a mut Function,
    unit: &'a Unit<'a>,
    dominators: &'a Dominators,
    aliases: Aliases<'a>,
    /// The block that is being rebuilt, and the location of the instruction at hand.
    block: Block,
    location: Location,
    depth: u32,
    /// `false` and `true`, once they are needed.
    truths: [Value; 2],
    known: Table<KnownBits>,
    numbering: Numbering,
    conditions: Conditions,
    writes: Writes,
    available: Available,
    /// Values that may have lost their last use. They are removed between instructions, when no rule holds them.
    released: Vec<Value>,
    changed: bool,
    removed_edges: bool,
}

pub fn run(function: &mut Function, unit: &mut Unit) -> bool {
    walk(function, unit, 0, true)
}

/// Like [`run`], but in a large function only for the blocks that have news since the last run. It is the clean-up after
/// passes that change a few places, such as one loop among a hundred. It leaves dead stores.
pub fn tidy(function: &mut Function, unit: &mut Unit) -> bool {
    walk(function, unit, if function.value_count() > LARGE { unit.simplified_values } else { 0 }, false)
}

/// The first `seen` values have been simplified before.
fn walk(function: &mut Function, unit: &mut Unit, seen: usize, removes_stores: bool) -> bool {
    let settled = std::mem::take(&mut unit.settled);
    let dominators = unit.dominators(function);
    let mut simplifier = Simplifier {
        unit,
        dominators: &dominators,
        aliases: Aliases::lazy(function, unit),
        block: Block::ENTRY,
        location: Location::NONE,
        depth: 0,
        truths: [Value::NONE; 2],
        known: Table::new(function, KnownBits::default()),
        numbering: Numbering::new(function),
        conditions: Conditions::new(function),
        writes: Writes::new(function),
        available: Available::new(function),
        released: Vec::new(),
        changed: false,
        removed_edges: false,
        function,
    };
    let mut body = Vec::new();
    for &block in dominators.preorder() {
        if simplifier.enter(block) {
            let is_settled = seen != 0 && settled.blocks.binary_search(&block).is_ok();
            simplifier.visit_block(&mut body, if is_settled { settled.values } else { seen });
        }
    }
    if removes_stores {
        simplifier.remove_dead_stores();
    }
    let Simplifier { changed, removed_edges, .. } = simplifier;
    if removed_edges {
        function.remove_unreachable_blocks();
        unit.tree = None;
    }
    // From here on, a replaced operand is news.
    if function.value_count() > LARGE {
        function.sweep();
    }
    unit.simplified_values = function.value_count();
    changed || removed_edges
}

impl Deref for Simplifier<'_> {
    type Target = Function;

    #[inline]
    fn deref(&self) -> &Function {
        self.function
    }
}

impl DerefMut for Simplifier<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Function {
        self.function
    }
}

impl Simplifier<'_> {
    /// Whether the block has a new instruction or operand, or follows from a block that is new.
    fn has_news(&self, seen: usize) -> bool {
        let is_news = |&value: &Value| (value.0 as usize >= seen) | (self.opcode(value) == Opcode::Forward);
        let uses_news = |instruction: &Value| {
            let node = self.stored(*instruction);
            let [first, second, third] = node.padded_operands(*instruction).map(|operand| is_news(&operand));
            (instruction.0 as usize >= seen) | ((node.opcode != Opcode::Forward) & (first | second | third))
        };
        self.stored_body(self.block).iter().chain([&self.terminator(self.block)]).any(uses_news)
            || matches!(self.predecessors(self.block), [only] if is_news(&self.terminator(only.block)))
    }

    fn visit_block(&mut self, body: &mut Vec<Value>, seen: usize) {
        let block = self.block;
        self.visit_phis();
        if seen != 0 && !self.has_news(seen) {
            return self.visit_terminator();
        }
        self.removed_edges |= cfg::switch::tidy(self.function, block);
        self.function.take_body(block, body);
        for (position, &instruction) in body.iter().enumerate() {
            if self.is_gone(instruction) {
                continue;
            }
            self.writes.skip_gone(self.function, block);
            self.visit(instruction);
            self.writes.pass(instruction);
            if !self.released.is_empty() {
                self.remove_released();
            }
            if self.never_returns(instruction) {
                self.cut_block(&body[position + 1..]);
                break;
            }
        }
        self.visit_terminator();
        self.remove_released();
    }

    /// Appends `instruction` to the block, or replaces it.
    fn visit(&mut self, instruction: Value) {
        if self.use_count(instruction) == 0 && is_removable(self.function, self.unit, instruction) {
            return self.discard(instruction);
        }
        self.location = self.function.location(instruction);
        self.substitute_constants(instruction);
        match self.simplify(instruction) {
            Some(simpler) => self.substitute(instruction, simpler),
            None if self.is_gone(instruction) => {}
            None => self.function.append(self.block, instruction),
        }
    }

    /// Adds an instruction before the one at hand, unless something simpler will do.
    fn build(&mut self, node: Node, ty: Type) -> Value {
        let value = self.function.create(node, ty);
        self.function.set_location(value, self.location);
        self.depth += 1;
        let simpler = if self.depth < MAX_REWRITE_DEPTH { self.simplify(value) } else { None };
        self.depth -= 1;
        if let Some(simpler) = simpler {
            self.discard(value);
            return simpler;
        }
        self.function.append(self.block, value);
        self.released.push(value);
        value
    }

    fn apply(&mut self, opcode: Opcode, operands: &[Value], ty: Type) -> Value {
        self.build(Node::new(opcode, operands), ty)
    }

    fn truth(&mut self, holds: bool) -> Value {
        let truth = &mut self.truths[usize::from(holds)];
        if *truth == Value::NONE {
            *truth = self.function.constant(Type::I1, holds.into());
        }
        *truth
    }

    /// A value that can replace `instruction`. An instruction without a result may be discarded instead.
    fn simplify(&mut self, instruction: Value) -> Option<Value> {
        match self.opcode(instruction) {
            opcode if opcode.is_pure() => self.simplify_pure(instruction),
            Opcode::Load => self.simplify_load(instruction),
            Opcode::Call => self.fold_library_call(instruction).or_else(|| self.find_equal_call(instruction)),
            opcode => {
                match opcode {
                    Opcode::Store => self.visit_store(instruction),
                    Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => self.visit_bulk(instruction),
                    Opcode::Assume => self.visit_assume(instruction),
                    _ => {}
                }
                None
            }
        }
    }

    fn simplify_pure(&mut self, value: Value) -> Option<Value> {
        let (node, ty) = (self.canonical_node(value), self.ty(value));
        if node.operands().iter().all(|&operand| self.opcode(operand).is_constant())
            && let Some(constant) = fold::constant(self.function, &self.unit.module.context, &node, ty)
        {
            return Some(constant);
        }
        if let Some(simpler) = self.simplify_by_opcode(value, node, ty) {
            return Some(simpler);
        }
        if ty.is_int()
            && node.opcode != Opcode::ICmp
            && let Some(constant) = self.learn_bits(value)
        {
            return Some(constant);
        }
        let simpler = if ty.is_vector() { self.simplify_mask(node, ty) } else { rules::rewrite(self, value) };
        simpler.or_else(|| self.simplify_tree(value, node, ty)).or_else(|| self.find_equal(value, node, ty))
    }

    /// The searches through operands, which come last as they cost most.
    fn simplify_tree(&mut self, value: Value, node: Node, ty: Type) -> Option<Value> {
        use Opcode::*;
        if !ty.is_int() {
            return None;
        }
        let is_narrow = || has_range(self, node.operands()[0]);
        match node.opcode {
            And | Or | Xor | Select if ty == Type::I1 => self.as_one_compare(value),
            Trunc => self.fold_into_phi(node, ty).or_else(|| self.simplify_demanded(node, ty)),
            Or => self.simplify_word(value, node, ty).or_else(|| self.simplify_demanded(node, ty)),
            Add | Xor => self.simplify_word(value, node, ty),
            And | Shl | LShr | AShr => self.simplify_demanded(node, ty),
            UMin | UMax | SMin | SMax | USubSat if is_narrow() => self.simplify_extreme(node, ty),
            UDiv | URem if is_narrow() => self.simplify_division(node, ty),
            opcode if opcode.shape() == Shape::Overflow => self.decide_overflow(value),
            _ => None,
        }
    }

    fn simplify_by_opcode(&mut self, value: Value, node: Node, ty: Type) -> Option<Value> {
        use Opcode::*;
        match node.opcode {
            FCmp if ty == Type::I1 => self.decide_floats(node).map(|holds| self.truth(holds)),
            ICmp => self.simplify_compare(value, node, ty),
            And | Or if ty == Type::I1 => self.merge_tests(node),
            Select if ty == Type::I1 => self.merge_tests(node).or_else(|| self.simplify_select(node, ty)),
            Select => self.simplify_select(node, ty),
            Bitcast | IntToPtr if self.opcode(node.operands()[0]) == Load => self.retype_load(node, ty),
            PtrToInt | IntToPtr if self.opcode(node.operands()[0]) == Phi && ty.is_scalar() => {
                self.fold_into_phi(node, ty)
            }
            Offset | Index | PtrToInt | IntToPtr | Sub => self.simplify_address(node, ty),
            ExtractValue | InsertValue | ExtractElement | Bitcast => self.simplify_part(node, ty),
            InsertElement => self.simplify_insertion(value, ty),
            Expect => Some(node.operands()[0]),
            IsConstant => {
                let is_number = matches!(self.opcode(node.operands()[0]), Const | WideConst);
                is_number.then(|| self.truth(true))
            }
            FAdd | FSub | FMul | FDiv | FNeg | FpTrunc => self.simplify_float(node, ty),
            _ => None,
        }
    }

    /// The node of `value`, after moving a constant to the right and giving undefined integer operands the value zero.
    #[inline]
    fn canonical_node(&mut self, value: Value) -> Node {
        let is_undefined = |opcode| (opcode == Opcode::Undef) | (opcode == Opcode::Poison);
        let is_unusual = self.has_inline_operand(value, |opcode| is_undefined(opcode) | (opcode == Opcode::Forward));
        let original = if is_unusual { self.function.refresh(value) } else { *self.stored(value) };
        let mut node = original;
        if is_unusual && (matches!(node.opcode.shape(), Shape::Int(_)) || node.opcode == Opcode::ICmp) {
            for operand in node.operands_mut() {
                if is_undefined(self.opcode(*operand)) {
                    *operand = self.function.zero(self.function.ty(*operand));
                }
            }
        }
        if let &[left, right] = node.operands()
            && self.opcode(left).is_constant()
            && !self.opcode(right).is_constant()
        {
            node = numbering::commuted(node).unwrap_or(node);
        }
        if node != original {
            self.function.set_node(value, node);
        }
        node
    }

    #[inline]
    fn known_bits(&self, value: Value) -> KnownBits {
        match self.as_bits(value) {
            Some(bits) => KnownBits { zeros: !bits & mask(self.ty(value).bits()), ones: bits },
            None => self.known.get(value),
        }
    }

    /// Records the known bits of an integer, and returns it as a constant if they are all known.
    fn learn_bits(&mut self, value: Value) -> Option<Value> {
        let known = KnownBits::from_operands(self.function, value, |operand| self.known_bits(operand));
        if known == KnownBits::default() {
            return None;
        }
        self.known.set(value, known);
        let ty = self.ty(value);
        known.as_constant(ty.bits()).map(|bits| self.function.constant(ty, bits))
    }

    fn release_operands(&mut self, instruction: Value) {
        let function = &*self.function;
        self.released
            .extend(function.operands(instruction).filter(|&operand| function.opcode(operand).is_instruction()));
        self.changed = true;
    }

    fn substitute(&mut self, old: Value, new: Value) {
        self.release_operands(old);
        self.function.replace(old, new);
    }

    fn discard(&mut self, instruction: Value) {
        self.release_operands(instruction);
        self.function.remove(instruction);
    }

    /// Changes an instruction in place.
    fn update(&mut self, instruction: Value, node: Node) {
        self.release_operands(instruction);
        self.function.set_node(instruction, node);
    }

    /// Keeping use counts true as the walk goes lets rules trust `.once`.
    #[inline]
    fn remove_released(&mut self) {
        while let Some(value) = self.released.pop() {
            if self.use_count(value) == 0 && is_removable(self.function, self.unit, value) {
                self.discard(value);
            }
        }
    }
}

impl Rewriter for Simplifier<'_> {
    #[inline]
    fn opcode(&self, value: Value) -> Opcode {
        self.function.opcode(value)
    }

    #[inline]
    fn node(&self, value: Value) -> Node {
        self.function.node(value)
    }

    #[inline]
    fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    #[inline]
    fn constant(&self, value: Value) -> Option<i128> {
        self.as_bits(value).filter(|_| self.ty(value).is_int()).map(i128::from)
    }

    fn is_literal(&self, value: Value, number: i64) -> bool {
        let ty = self.ty(value);
        let word = |index: usize| {
            (if index == 0 { number } else { number >> 63 }) as u64 & mask((ty.bits() - 64 * index as u32).min(64))
        };
        ty.is_int()
            && match self.as_bits(value) {
                Some(bits) => bits == word(0),
                None => self.wide_words(value).iter().enumerate().all(|(index, &own)| own == word(index)),
            }
    }

    #[inline]
    fn has_one_use(&self, value: Value) -> bool {
        self.use_count(value) == 1
    }

    #[inline]
    fn admits(&self, _rule: usize) -> bool {
        true
    }

    fn clear(&self, value: Value, bits: i128) -> bool {
        let unknown = bits as u64 & !self.known_bits(value).zeros;
        let is_sign = unknown.is_power_of_two() && unknown.ilog2() + 1 == self.ty(value).bits();
        unknown == 0 || (is_sign && self.is_non_negative(value))
    }

    fn set(&self, value: Value, bits: i128) -> bool {
        bits as u64 & !self.known_bits(value).ones == 0
    }

    fn not_poison(&self, value: Value) -> bool {
        is_never_poison(self.function, self.unit, value)
    }

    fn number(&mut self, ty: Type, number: i128) -> Value {
        self.function.int(ty, number as i64)
    }

    fn build(&mut self, node: Node, ty: Type) -> Value {
        Simplifier::build(self, node, ty)
    }
}
