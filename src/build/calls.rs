//! Both sides of a call: arguments and parameters, results and returns.

use std::sync::Arc;

use hardie_ir::{self as ir, Flags, Node, Opcode};
use smallvec::SmallVec;

use super::abi::{Lowered, Passing, Pieces, promoted};
use super::body::Body;
use super::{Access, Builder, Checked, Function, Operand, Signature, Type, Value, require};

/// What to call: a [`Function`], or `(address, &signature)`.
#[derive(Clone, Copy, Debug)]
pub struct Callee<'a>(Target<'a>);

#[derive(Clone, Copy, Debug)]
enum Target<'a> {
    Direct(Function),
    Indirect(Value, &'a Signature),
}

impl From<Function> for Callee<'_> {
    fn from(function: Function) -> Self {
        Callee(Target::Direct(function))
    }
}

impl<'a> From<(Value, &'a Signature)> for Callee<'a> {
    fn from((address, signature): (Value, &'a Signature)) -> Self {
        Callee(Target::Indirect(address, signature))
    }
}

const ADDRESS_STEPS: usize = 16;

type Values = SmallVec<[ir::Value; 8]>;

/// Calls and returns.
impl Builder {
    /// Calls `callee` and gives its result, which may be of type [`Type::VOID`]. Variadic arguments are promoted as in C.
    #[track_caller]
    pub fn call<'a>(&self, callee: impl Into<Callee<'a>>, arguments: &[Value]) -> Value {
        let callee = callee.into();
        self.attempt("call", |body| body.call(callee, arguments))
    }

    /// Returns what `callee` does, and gives it this function's place on the stack, at every level of optimization.
    /// The two must have one signature. No argument may point into this function's slots.
    #[track_caller]
    pub fn tail_call<'a>(&self, callee: impl Into<Callee<'a>>, arguments: &[Value]) {
        let callee = callee.into();
        self.attempt("tail_call", |body| body.tail_call(callee, arguments))
    }

    /// Returns `result`. A `void` function may return the result of a `void` call.
    #[track_caller]
    pub fn ret(&self, result: impl Into<Operand>) {
        let result = result.into();
        self.attempt("ret", |body| body.ret(result))
    }

    /// Returns from a `void` function.
    #[track_caller]
    pub fn ret_void(&self) {
        self.attempt("ret_void", |body| {
            let ty = body.signature().result();
            require!(ty == Type::VOID, "the function must return a `{ty}`");
            Ok(_ = body.code().ret(None))
        })
    }
}

impl Body {
    pub fn receive_params(&mut self) -> Checked<()> {
        let lowered = self.lowered.clone();
        let received = Values::from_slice(self.function.params());
        let mut received = received.into_iter().skip(matches!(lowered.result, Passing::Memory).into());
        for (&ty, passing) in lowered.signature.params().iter().zip(&lowered.params) {
            let param = self.receive(ty, passing, &mut received)?;
            self.params.push(param);
        }
        Ok(())
    }

    /// Makes a `ty` from the next of `parts`.
    fn receive(&mut self, ty: Type, passing: &Passing, parts: &mut impl Iterator<Item = ir::Value>) -> Checked<Value> {
        let mut next = || parts.next().expect("the signature has each part");
        Ok(match passing {
            Passing::Whole(_) => {
                let id = self.reinterpret(next(), ty.held());
                self.value(id, ty)
            }
            Passing::Pieces(pieces) => {
                let slot = self.assemble(ty, pieces, |_, _| next())?;
                self.aggregate_at(slot, 0, ty)
            }
            Passing::Memory => self.aggregate_at(next(), 0, ty),
        })
    }

    /// A slot for a `ty`, filled with what `part` gives for each piece.
    pub fn assemble(
        &mut self,
        ty: Type,
        pieces: &Pieces,
        mut part: impl FnMut(&mut ir::Builder, (ir::Type, u64)) -> ir::Value,
    ) -> Checked<ir::Value> {
        let slot = self.slot(ty)?;
        let code = &mut self.code();
        for &piece @ (_, offset) in pieces {
            let (value, address) = (part(code, piece), code.offset(slot, offset as i64));
            code.store(address, value, ty.alignment().at_offset(offset));
        }
        Ok(slot)
    }

    /// Appends the parts in which `value` travels.
    fn send(&mut self, value: Value, passing: &Passing, parts: &mut Values) -> Checked<()> {
        match passing {
            Passing::Whole(carrier) => parts.push(self.reinterpret(value.id, *carrier)),
            Passing::Pieces(pieces) => {
                let code = &mut self.code();
                for &(piece, offset) in pieces {
                    let address = code.offset(value.id, offset as i64);
                    parts.push(code.load(piece, address, value.ty.alignment().at_offset(offset)));
                }
            }
            // The callee's copy is aligned to a word, and so must its source be.
            Passing::Memory if value.ty.align() < 8 => {
                let slot = self.slot(Type::union(&[value.ty, Type::U64]))?;
                self.store(slot, value, Access::new())?;
                parts.push(slot);
            }
            Passing::Memory => parts.push(value.id),
        }
        Ok(())
    }

    /// The callee's address, and the signature of a call with these `arguments`.
    fn resolve(&mut self, Callee(target): Callee, arguments: &[Value]) -> Checked<(ir::Value, Arc<Lowered>)> {
        let module = self.module.share();
        let state = module.read();
        let (address, lowered) = match target {
            Target::Direct(function) => (self.function.global(state.own(function)?, 0), state.lowered(function)?),
            Target::Indirect(address, signature) => {
                (self.operand(address, Type::PTR)?, Lowered::new(&state.module.context, signature, &[])?.into())
            }
        };
        let (signature, given) = (&lowered.signature, arguments.len());
        let fixed = signature.params().len();
        if given == fixed {
            return Ok((address, lowered));
        }
        require!(given > fixed && signature.is_variadic(), "`{signature}` takes {fixed} arguments, not {given}");
        let extra: Vec<Type> = arguments[fixed..].iter().map(|argument| promoted(argument.ty)).collect();
        Ok((address, Lowered::new(&state.module.context, signature, &extra)?.into()))
    }

    fn send_arguments(&mut self, lowered: &Lowered, arguments: &[Value], parts: &mut Values) -> Checked<()> {
        for (index, (&argument, passing)) in arguments.iter().zip(&lowered.params).enumerate() {
            self.own(argument)?;
            let argument = match lowered.signature.params().get(index) {
                Some(&ty) if ty == argument.ty => argument,
                Some(ty) => {
                    return Err(format!("argument {index} has the type `{}`, but `{ty}` is expected", argument.ty));
                }
                None => self.convert(argument, promoted(argument.ty))?,
            };
            self.send(argument, passing, parts)?;
        }
        Ok(())
    }

    fn call(&mut self, callee: Callee, arguments: &[Value]) -> Checked<Value> {
        let (address, lowered) = self.resolve(callee, arguments)?;
        let (ty, mut parts) = (lowered.signature.result(), Values::new());
        if let Passing::Memory = lowered.result {
            parts.push(self.slot(ty)?);
        }
        self.send_arguments(&lowered, arguments, &mut parts)?;
        let call = match self.landing {
            None => self.code().call(lowered.id, lowered.returned, address, &parts),
            Some(landing) => {
                self.here();
                let (node, next) =
                    (self.function.call_node(Opcode::Invoke, lowered.id, address, &parts), self.add_link());
                let invoke = self.code().terminate(node, lowered.returned, &[next, landing]);
                self.enter(next);
                invoke
            }
        };
        let results: Values = match &lowered.result {
            Passing::Memory => [parts[0]].into_iter().collect(),
            Passing::Pieces(pieces) if pieces.len() > 1 => {
                let code = &mut self.code();
                pieces
                    .iter()
                    .zip(0..)
                    .map(|(piece, index)| code.push(Node::extract_value(call, index), piece.0))
                    .collect()
            }
            _ => [call].into_iter().collect(),
        };
        self.receive(ty, &lowered.result, &mut results.into_iter())
    }

    fn tail_call(&mut self, callee: Callee, arguments: &[Value]) -> Checked<()> {
        let (address, lowered) = self.resolve(callee, arguments)?;
        let (own, other) = (self.signature(), &lowered.signature);
        require!(own == other, "the callee is `{other}`, but must be `{own}` like its caller");
        require!(!own.is_variadic(), "a tail call of a variadic function is not supported");
        require!(self.landing.is_none(), "a tail call cannot unwind to a landing pad; call `unwind_to(None)` first");
        let mut parts = Values::new();
        if let Passing::Memory = lowered.result {
            parts.push(self.function.params()[0]);
        }
        self.send_arguments(&lowered, arguments, &mut parts)?;
        if let Some(index) = arguments.iter().position(|&argument| self.points_into_frame(argument)) {
            return Err(format!("argument {index} points into the frame that the call gives up"));
        }
        let code = &mut self.code();
        let call = code.call(lowered.id, lowered.returned, address, &parts);
        code.set_flags(call, Flags::MUST_TAIL);
        code.ret((lowered.returned != ir::Type::VOID).then_some(call));
        Ok(())
    }

    /// Sees through a few steps of address arithmetic, but not through variables or memory.
    fn points_into_frame(&self, value: Value) -> bool {
        let base = |&address: &ir::Value| {
            matches!(self.function.opcode(address), Opcode::Offset | Opcode::Index)
                .then(|| self.function.operand(address, 0))
        };
        let mut bases = std::iter::successors((value.ty == Type::PTR).then_some(value.id), base).take(ADDRESS_STEPS);
        bases.any(|address| matches!(self.function.opcode(address), Opcode::Slot | Opcode::DynamicAlloca))
    }

    fn ret(&mut self, result: Operand) -> Checked<()> {
        let lowered = self.lowered.clone();
        let (ty, mut parts) = (lowered.signature.result(), Values::new());
        if ty == Type::VOID {
            require!(result.ty() == Some(ty), "a `void` function cannot return a value");
        } else {
            let id = self.operand(result, ty)?;
            match lowered.result {
                Passing::Memory => self.store(self.function.params()[0], self.value(id, ty), Access::new())?,
                _ => self.send(self.value(id, ty), &lowered.result, &mut parts)?,
            }
        }
        let code = &mut self.code();
        let returned = match parts[..] {
            [_, _] => {
                let blank = code.poison(lowered.returned);
                let insert = |pair, (&part, index)| code.push(Node::insert_value(pair, part, index), lowered.returned);
                Some(parts.iter().zip(0..).fold(blank, insert))
            }
            _ => parts.first().copied(),
        };
        code.ret(returned);
        Ok(())
    }
}
