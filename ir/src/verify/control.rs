//! The rules of calls, landing pads and terminators.

use super::{Fault, Verifier, require};
use crate::assembly::{Assembly, Purpose};
use crate::{Aggregate, Block, Flags, GlobalKind, Opcode, Param, ParamFlags, Signature, Type, Value, mask};

impl Verifier<'_> {
    /// Checks an instruction whose operands are a list.
    pub(super) fn check_list(&self, value: Value) -> Result<(), Fault> {
        let function = self.function;
        match function.opcode(value) {
            Opcode::Call | Opcode::Invoke => self.check_call(value),
            Opcode::LandingPad => self.check_landing_pad(value),
            Opcode::Return => {
                let (result, mut operands) = (self.signature.result.ty, function.operands(value));
                require(operands.len() <= 1, value, "`ret` takes at most one value")?;
                match operands.next() {
                    Some(_) if result == Type::VOID => Err(Fault::new(value, "a `void` function returns a value")),
                    Some(operand) => self.expect_type(value, operand, result),
                    None => require(result == Type::VOID, value, "`ret` needs a value, as the function is not `void`"),
                }
            }
            _ => function.operands(value).try_for_each(|operand| self.expect_type(value, operand, Type::PTR)),
        }
    }

    fn check_call(&self, call: Value) -> Result<(), Fault> {
        let (function, node) = (self.function, self.function.stored(call));
        let signature = self.module.context.signature(node.signature());
        let count = signature.params.len();
        let complete = function.operands(call).len() == count + 1
            && signature.variadic.is_none_or(|fixed| fixed as usize <= count);
        require(complete, call, "the number of arguments does not match the type of the call")?;
        self.expect_type(call, function.operand(call, 0), Type::PTR)?;
        for (argument, param) in function.operands(call).skip(1).zip(&signature.params) {
            self.expect_type(call, argument, param.ty)?;
            if let Some(problem) = super::module::param_problem(param) {
                return Err(Fault::new(call, problem));
            }
        }
        self.expect_type(call, call, signature.result.ty)?;
        if let Some(id) = function.called_assembly(call) {
            return self.check_assembly(call, self.module.context.assembly(id));
        }
        if node.flags.contains(Flags::MUST_TAIL) { self.check_must_tail(call, signature) } else { Ok(()) }
    }

    fn check_assembly(&self, call: Value, assembly: &Assembly) -> Result<(), Fault> {
        let (function, ty) = (self.function, self.function.ty(call));
        let is_plain = function.opcode(call) == Opcode::Call && !function.flags(call).contains(Flags::MUST_TAIL);
        require(is_plain, call, "inline assembly needs a plain call")?;
        let taken = assembly.constraints().filter(|constraint| constraint.takes_argument());
        let fields =
            if ty.is_aggregate() { self.module.context.aggregate(ty).count() } else { (ty != Type::VOID).into() };
        let fits = taken.clone().count() + 1 == function.operands(call).len()
            && taken
                .zip(function.operands(call).skip(1))
                .all(|(own, value)| !own.indirect || function.ty(value) == Type::PTR)
            && assembly.constraints().filter(|constraint| constraint.gives_result()).count() == fields as usize
            && assembly.constraints().all(|constraint| constraint.purpose != Purpose::Label);
        require(fits, call, "the call does not match the constraints of its inline assembly")
    }

    fn check_must_tail(&self, call: Value, callee: &Signature) -> Result<(), Fault> {
        let (function, caller) = (self.function, self.signature);
        let block = function.block_of(call);
        let terminator = function.terminator(block);
        let returned = function.body(block).next_back() == Some(call)
            && function.opcode(terminator) == Opcode::Return
            && function.operands(terminator).all(|result| result == call);
        require(returned, call, "a `musttail` call must be followed by a `ret` of its result")?;
        let alike = caller.convention == callee.convention
            && caller.variadic == callee.variadic
            && caller.result.ty == callee.result.ty
            && caller.params.len() == callee.params.len()
            && caller.params.iter().zip(&callee.params).all(|(own, other)| {
                // Extension is the caller's duty, and does not move an argument.
                let extension = ParamFlags::ZERO_EXTEND | ParamFlags::SIGN_EXTEND;
                let [own, other] = [own, other].map(|param| Param { flags: param.flags - extension, ..*param });
                own.passes_like(&other)
            });
        require(alike, call, "a `musttail` call must have the type and convention of its caller")
    }

    fn check_landing_pad(&self, pad: Value) -> Result<(), Fault> {
        let (function, block) = (self.function, self.function.block_of(pad));
        require(self.is_exception(function.ty(pad)), pad, "a `landingpad` must have the type `{ ptr, i32 }`")?;
        let first = function.body(block).next() == Some(pad) && block != Block::ENTRY;
        require(first, pad, "a `landingpad` must open a block other than the entry")?;
        for edge in function.predecessors(block) {
            let source = function.terminator(edge.block).some().map(|terminator| function.opcode(terminator));
            if source != Some(Opcode::Invoke) || edge.index != 1 {
                let fault = Fault::new(pad, "only unwinding may reach a `landingpad`, but ").block(edge.block);
                return Err(fault.text(" branches to it"));
            }
        }
        let is_clause = |clause: Value| {
            let ty = function.ty(clause);
            let filters = ty.is_aggregate()
                && matches!(self.module.context.aggregate(ty), Aggregate::Array { element: Type::PTR, .. });
            function.opcode(clause).is_constant() && (ty == Type::PTR || filters)
        };
        require(
            function.operands(pad).all(is_clause),
            pad,
            "a clause must be a constant pointer, or an array of them",
        )?;
        let useful = function.operands(pad).len() > 0 || function.flags(pad).contains(Flags::CLEANUP);
        require(useful, pad, "a `landingpad` needs a clause or `cleanup`")
    }

    pub(super) fn check_terminator(&mut self, block: Block, terminator: Value) -> Result<(), Fault> {
        let (function, successors) = (self.function, self.function.successors(block));
        let expected = match function.opcode(terminator) {
            Opcode::Jump => 1,
            Opcode::Branch | Opcode::Invoke => 2,
            Opcode::Switch => successors.len().max(1),
            Opcode::IndirectBranch => function.operands(terminator).len().wrapping_sub(1),
            opcode => require(opcode.is_terminator(), terminator, "a block must end with a terminator").map(|()| 0)?,
        };
        require(successors.len() == expected, terminator, "the terminator has the wrong number of successors")?;
        match function.opcode(terminator) {
            Opcode::IndirectBranch => self.note_labels(terminator),
            Opcode::Switch => self.check_cases(terminator, expected),
            Opcode::Invoke => {
                let pad = function.body(successors[1].block).next();
                if pad.is_some_and(|pad| function.opcode(pad) == Opcode::LandingPad) {
                    return Ok(());
                }
                let fault = Fault::new(terminator, "the `invoke` unwinds to ").block(successors[1].block);
                Err(fault.text(", which does not start with a `landingpad`"))
            }
            _ => Ok(()),
        }
    }

    fn check_cases(&self, switch: Value, successors: usize) -> Result<(), Fault> {
        let cases = self.function.cases(switch);
        let largest = mask(self.function.ty(self.function.operand(switch, 0)).bits());
        let sound = cases.iter().all(|case| case.value <= largest && (case.successor as usize) < successors);
        require(sound, switch, "a case does not fit the type of its `switch`, or leads nowhere")?;
        match cases.windows(2).find(|pair| pair[0].value >= pair[1].value) {
            Some(pair) => Err(Fault::new(switch, &format!("the `switch` has two cases for {}", pair[1].value))),
            None => Ok(()),
        }
    }

    fn note_labels(&mut self, branch: Value) -> Result<(), Fault> {
        for label in self.function.operands(branch).skip(1) {
            let is_label = self.function.as_global(label).is_some_and(|(global, offset)| {
                offset == 0 && matches!(self.module.globals[global].kind, GlobalKind::Label { .. })
            });
            require(is_label, branch, "an `indirectbr` needs a label for each successor")?;
            self.labels.push((label, branch));
        }
        Ok(())
    }

    pub(super) fn check_labels(&mut self) -> Result<(), Fault> {
        self.labels.sort_unstable();
        match self.labels.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(Fault::new(pair[1].1, "a label is listed twice by indirect branches")),
            None => Ok(()),
        }
    }
}
