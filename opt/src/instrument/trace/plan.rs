//! What each instruction logs, and the fingerprint of that for a whole module.

use hardie_ir::{Attributes, Block, Flags, Function, Global, IdVec, Module, Opcode, Value, reverse_postorder};

use crate::instrument::{Program, resolvers};

/// The event that lets the path go on from an instruction, once its operands are logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum After {
    Nothing,
    /// The call has returned.
    Back,
    /// Control has come here from anywhere in this frame or above it: to a landing pad, or out of `setjmp`.
    Landing(u32),
    /// The frame ends, by a return or a `musttail` call. This one is logged just before the instruction.
    Leave,
}

/// An instruction other than a phi.
pub struct Point {
    pub instruction: Value,
    /// The positions of the operands that are logged. An indirect branch logs the position of its successor instead.
    operands: &'static [u8],
    /// Whether they decide the path.
    is_choice: bool,
    pub after: After,
}

impl Point {
    pub fn logged(&self, has_addresses: bool) -> &'static [u8] {
        if has_addresses || self.is_choice { self.operands } else { &[] }
    }
}

/// The points of a function, with its blocks in reverse postorder.
pub struct Plan {
    pub points: Vec<Point>,
    /// The first point of each block.
    pub starts: IdVec<Block, usize>,
    /// Where each landing is.
    pub landings: Vec<usize>,
    ends: Vec<usize>,
}

impl Plan {
    fn new(module: &Module, function: &Function) -> Self {
        let (is_private, starts) = (private_slots(function), IdVec::filled(function.block_count(), 0));
        let mut plan = Self { points: Vec::new(), starts, landings: Vec::new(), ends: vec![0] };
        for block in reverse_postorder(function) {
            plan.starts[block] = plan.points.len();
            let mut has_left = false;
            for instruction in function.body(block).chain([function.terminator(block)]) {
                let point = plan.point(module, function, instruction, &is_private);
                // Nothing may come between a `musttail` call and its return.
                let after = if has_left { After::Nothing } else { point.after };
                has_left = after == After::Leave;
                plan.points.push(Point { after, ..point });
            }
            plan.ends.push(plan.points.len());
        }
        plan
    }

    fn point(
        &mut self,
        module: &Module,
        function: &Function,
        instruction: Value,
        is_private: &IdVec<Value, bool>,
    ) -> Point {
        use Opcode::*;
        let opcode = function.opcode(instruction);
        let (operands, after): (&[u8], _) = match opcode {
            Load | Store if is_private[function.operand(instruction, 0)] => (&[], After::Nothing),
            Load | Store | AtomicRmw | CmpXchg | Branch | Switch | IndirectBranch => (&[0], After::Nothing),
            Memcpy | Memmove => (&[0, 1, 2], After::Nothing),
            Memset => (&[0, 2], After::Nothing),
            Call | Invoke if function.called_assembly(instruction).is_none() => {
                let target: &[u8] = if function.direct_callee(instruction).is_some() { &[] } else { &[0] };
                (target, self.after_call(module, function, instruction))
            }
            LandingPad => (&[], self.add_landing()),
            Return => (&[], After::Leave),
            _ => (&[], After::Nothing),
        };
        Point { instruction, operands, is_choice: matches!(opcode, Branch | Switch | IndirectBranch), after }
    }

    fn after_call(&mut self, module: &Module, function: &Function, call: Value) -> After {
        if function.flags(call).contains(Flags::MUST_TAIL) {
            After::Leave
        } else if module.call_attributes(function, call).contains(Attributes::RETURNS_TWICE) {
            self.add_landing()
        } else {
            After::Back
        }
    }

    fn add_landing(&mut self) -> After {
        self.landings.push(self.points.len());
        After::Landing(self.landings.len() as u32 - 1)
    }

    /// The points of each block.
    pub fn blocks(&self) -> impl Iterator<Item = &[Point]> {
        self.ends.windows(2).map(|ends| &self.points[ends[0]..ends[1]])
    }

    /// Adds all that a replay depends on to `digest`, and enough else to tell an edited program. It must not see the
    /// numbers of values and globals, which differ between text and bitcode, nor debug information.
    fn describe(&self, module: &Module, function: &Function, digest: &mut md5::Context) {
        for point in &self.points {
            let instruction = point.instruction;
            digest.consume(function.opcode(instruction).name());
            digest.consume([point.operands.len() as u8, matches!(point.after, After::Landing(_)).into()]);
            if function.opcode(instruction) == Opcode::ICmp {
                digest.consume(function.stored(instruction).int_predicate().name());
            }
            for operand in function.operands(instruction) {
                function.as_bits(operand).inspect(|bits| digest.consume(bits.to_le_bytes()));
                let named = function.as_global(operand).map(|(global, _)| &module.globals[global]);
                named.filter(|data| data.function().is_some()).inspect(|data| digest.consume(&data.name));
            }
            if function.opcode(instruction).is_terminator() {
                let successors = function.successors(function.block_of(instruction)).iter();
                successors.for_each(|edge| digest.consume((self.starts[edge.block] as u64).to_le_bytes()));
            }
            if function.opcode(instruction) == Opcode::Switch {
                for case in function.cases(instruction) {
                    digest.consume([case.value, case.successor.into()].map(u64::to_le_bytes).as_flattened());
                }
            }
        }
    }
}

/// The slots that are only ever loaded and stored whole: local variables whose address is never taken.
fn private_slots(function: &Function) -> IdVec<Value, bool> {
    let mut is_private = IdVec::filled(function.value_count(), false);
    function.slots().for_each(|slot| is_private[slot] = true);
    for user in function.values().filter(|&value| function.opcode(value).is_instruction()) {
        use Opcode::*;
        let harmless = usize::from(matches!(function.opcode(user), Load | Store | LifetimeStart | LifetimeEnd));
        function.operands(user).skip(harmless).for_each(|operand| is_private[operand] = false);
    }
    is_private
}

/// The plans of a module.
pub struct Outline {
    /// Never zero.
    pub fingerprint: u64,
    /// The traced functions, by name.
    pub functions: Vec<Global>,
    /// Each one's position in that list, and its plan.
    pub plans: IdVec<Global, Option<(u64, Plan)>>,
}

impl Outline {
    pub fn new(program: &Program) -> Self {
        let (module, resolvers) = (&*program.module, resolvers(program));
        let mut traced: Vec<_> = program.subjects().filter(|each| resolvers.binary_search(&each.0).is_err()).collect();
        traced.sort_by_key(|&(global, _)| &module.globals[global].name);
        let mut plans: IdVec<Global, _> = module.globals.ids().map(|_| None).collect();
        let mut digest = md5::Context::new();
        for (&(global, function), number) in traced.iter().zip(0..) {
            let plan = Plan::new(module, function);
            digest.consume(&module.globals[global].name);
            plan.describe(module, function, &mut digest);
            plans[global] = Some((number, plan));
        }
        let fingerprint = u128::from_le_bytes(digest.finalize().0) as u64 | 1;
        Self { fingerprint, functions: traced.into_iter().map(|(global, _)| global).collect(), plans }
    }
}
