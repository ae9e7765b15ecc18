//! Expands the intrinsics that any function may call, and those that only wrap a call.

use hardie_ir::{
    Align, Block, Builder, CoroutineIntrinsic, Error, Function, IntPredicate, Module, Opcode, Signature, Type, Value,
};

use super::{Coroutines, frame};

/// Whether `call` has the types that `intrinsic` takes and gives, in LLVM 22 or before.
fn fits(function: &Function, call: Value, intrinsic: CoroutineIntrinsic) -> bool {
    use CoroutineIntrinsic::*;
    const PTR: Type = Type::PTR;
    const BOOL: Type = Type::I1;
    const VOID: Type = Type::VOID;
    let arguments: Vec<Type> = function.operands(call).skip(1).map(|argument| function.ty(argument)).collect();
    matches!(
        (intrinsic, &*arguments, function.ty(call)),
        (Align | Size, [], Type::I32 | Type::I64)
            | (Alloc | Done, [PTR], BOOL)
            | (AwaitBool, [PTR, PTR, PTR], BOOL)
            | (AwaitHandle | AwaitVoid, [PTR, PTR, PTR], VOID)
            | (Begin | Free, [PTR, PTR], PTR)
            | (Destroy | Resume, [PTR], VOID)
            | (End, [PTR, BOOL] | [PTR, BOOL, PTR], BOOL | VOID)
            | (Frame | Noop, [], PTR)
            | (Id, [Type::I32, PTR, PTR, PTR], PTR)
            | (IsInRamp, [], BOOL)
            | (Promise, [PTR, Type::I32, BOOL], PTR)
            | (Save, [PTR], PTR)
            | (Suspend, [PTR, BOOL], Type::I8)
    )
}

/// Argument `index` of `call`, which must be a constant.
pub fn immediate(function: &Function, call: Value, index: usize) -> Result<u64, Error> {
    let argument = function.as_bits(function.operand(call, index + 1));
    argument.ok_or_else(|| Error::new("an argument of a coroutine's intrinsic must be a constant"))
}

/// Turns an `Invoke` of what cannot unwind into a `Call`, and returns that.
fn without_unwinding(function: &mut Function, invoke: Value) -> Value {
    let (block, operands) = (function.block_of(invoke), function.operands(invoke).collect::<Vec<_>>());
    let (signature, ty) = (function.stored(invoke).signature(), function.ty(invoke));
    let mut code = Builder::new(function, block);
    code.location = code.location(invoke);
    let call = code.call(signature, ty, operands[0], &operands[1..]);
    let jump = code.create(hardie_ir::Node::new(Opcode::Jump, &[]), Type::VOID);
    code.pop_successor(block);
    code.take_terminator(block);
    code.set_terminator(block, jump);
    code.replace(invoke, call);
    call
}

impl Coroutines<'_> {
    /// Returns the calls that resume a coroutine. The intrinsics that are left are well typed, and are not invoked.
    pub(super) fn lower(&self, module: &Module, function: &mut Function) -> Result<Vec<Value>, Error> {
        use CoroutineIntrinsic::*;
        let (mut blocks, mut lost_edges) = (Vec::new(), false);
        for call in function.values() {
            let Some(intrinsic) = self.called(function, call) else { continue };
            if !fits(function, call, intrinsic) {
                return Err(Error::new("the arguments do not fit this intrinsic of coroutines"));
            }
            blocks.push(function.block_of(call));
            let unwinds = matches!(intrinsic, AwaitBool | AwaitHandle | AwaitVoid | Destroy | Resume);
            if function.opcode(call) == Opcode::Invoke && !unwinds {
                without_unwinding(function, call);
                lost_edges = true;
            }
        }
        blocks.sort_unstable();
        blocks.dedup();
        let (mut resumptions, mut body, mut awaited) = (Vec::new(), Vec::new(), Vec::new());
        for block in blocks {
            function.take_body(block, &mut body);
            body.push(function.terminator(block));
            let mut code = Builder::new(function, block);
            for &value in &body {
                code.location = code.location(value);
                let intrinsic = self.called(&code, value);
                intrinsic.map(|intrinsic| self.expand(module, &mut code, value, intrinsic)).transpose()?;
                let is_last = code.opcode(value).is_terminator();
                if !is_last && !code.is_gone(value) {
                    code.append(block, value);
                }
                match intrinsic {
                    Some(Resume) => resumptions.push(value),
                    Some(AwaitHandle) if is_last => awaited.push((block, value)),
                    Some(AwaitHandle) => resumptions.push(self.resume(&mut code, value)),
                    _ => {}
                }
            }
        }
        for (block, handle) in awaited {
            resumptions.push(self.resume_after_invoke(function, block, handle));
        }
        if lost_edges {
            function.remove_unreachable_blocks();
        }
        Ok(resumptions)
    }

    /// Replaces `call` by what it adds to `code`, or changes it in place.
    fn expand(
        &self,
        module: &Module,
        code: &mut Builder,
        call: Value,
        intrinsic: CoroutineIntrinsic,
    ) -> Result<(), Error> {
        use CoroutineIntrinsic::*;
        let (opcode, arguments) = (code.opcode(call), code.operands(call).skip(1).collect::<Vec<_>>());
        let result = match intrinsic {
            Alloc => code.int(Type::I1, 1),
            Noop => code.global(self.noop_frame, 0),
            Done => {
                let (resume, null) = (load_field(code, arguments[0], frame::RESUME), code.zero(Type::PTR));
                code.icmp(IntPredicate::Eq, resume, null)
            }
            Promise => {
                let offset = frame::promise_offset(promise_align(immediate(code, call, 1)?)) as i64;
                let from_promise = immediate(code, call, 2)? != 0;
                code.offset(arguments[0], if from_promise { -offset } else { offset })
            }
            Resume | Destroy => {
                let callee =
                    load_field(code, arguments[0], if intrinsic == Resume { frame::RESUME } else { frame::DESTROY });
                let node = code.call_node(opcode, self.continuation, callee, &arguments);
                code.set_node(call, node);
                return Ok(());
            }
            AwaitBool | AwaitHandle | AwaitVoid => {
                let ty = if intrinsic == AwaitHandle { Type::PTR } else { code.ty(call) };
                let signature = module.context.intern_signature(&Signature::new(ty, &[Type::PTR; 2]));
                let node = code.call_node(opcode, signature, arguments[2], &arguments[..2]);
                code.set_node(call, node);
                code.set_type(call, ty);
                return Ok(());
            }
            _ => return Ok(()),
        };
        code.replace(call, result);
        Ok(())
    }

    fn resume(&self, code: &mut Builder, handle: Value) -> Value {
        let callee = load_field(code, handle, frame::RESUME);
        code.call(self.continuation, Type::VOID, callee, &[handle])
    }

    /// Resumes the `handle` that the invoke at the end of `block` returns.
    fn resume_after_invoke(&self, function: &mut Function, block: Block, handle: Value) -> Value {
        let mut next = function.successors(block)[0].block;
        if function.predecessors(next).len() > 1 {
            next = function.split_edge(block, 0);
        }
        let mut body = Vec::new();
        function.take_body(next, &mut body);
        let mut code = Builder::new(function, next);
        code.location = code.location(handle);
        let call = self.resume(&mut code, handle);
        body.into_iter().for_each(|value| function.append(next, value));
        call
    }
}

fn promise_align(bytes: u64) -> Align {
    Align::of(bytes.max(1))
}

pub fn load_field(code: &mut Builder, frame: Value, offset: u64) -> Value {
    let address = code.offset(frame, offset as i64);
    code.load(Type::PTR, address, frame::POINTER_ALIGN)
}
