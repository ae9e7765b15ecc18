//! Calls, `invoke` and landing pads.

use std::hash::BuildHasher;

use bstr::ByteSlice;
use hardie_ir::assembly::AssemblyId;
use hardie_ir::{Context, Error, Flags, Node, Opcode, Param, ParamFlags, Signature, SignatureId, Type, Value};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::control::Exit;
use super::{Body, Intrinsic, Label, require};
use crate::Result;

/// What a call runs.
#[derive(Clone, Copy)]
pub enum Callee {
    Value(Value),
    Intrinsic(Intrinsic),
    /// As it is written, before translation.
    Assembly(AssemblyId),
}

impl Callee {
    /// Whether a reader should skip the arguments, which may be metadata.
    #[inline]
    pub fn ignores_arguments(self) -> bool {
        matches!(
            self,
            Self::Intrinsic(Intrinsic::Dropped | Intrinsic::ScopeStart | Intrinsic::Record(_) | Intrinsic::True)
        )
    }

    /// If its last argument is a type, how many come before that.
    #[inline]
    pub fn arguments_before_type(self) -> Option<usize> {
        match self {
            Self::Intrinsic(Intrinsic::TypeTest) => Some(1),
            Self::Intrinsic(Intrinsic::CheckedLoad) => Some(2),
            _ => None,
        }
    }

    /// Whether its operand bundles are hints. All others are refused.
    pub fn ignores_bundles(self) -> bool {
        matches!(self, Self::Intrinsic(Intrinsic::Assume))
    }
}

/// One call, in memory that is used again for the next.
pub struct Call {
    /// With a parameter for each argument.
    pub signature: Signature,
    pub arguments: Vec<Value>,
    /// Those of a tail call.
    pub tail: Flags,
    pub fast_math: Flags,
    /// For an `invoke`, where it goes on and where it unwinds to.
    pub targets: Option<[Label; 2]>,
}

impl Default for Call {
    fn default() -> Self {
        let (signature, none) = (Signature::new(Type::VOID, &[]), Flags::empty());
        Self { signature, arguments: Vec::new(), tail: none, fast_math: none, targets: None }
    }
}

impl Call {
    pub fn refuse_bundle(tag: &[u8]) -> Error {
        Error::unsupported(format_args!("the operand bundle `{}`", tag.as_bstr()))
    }
}

/// The signatures that one thread has met, which spare it the context's lock.
#[derive(Default)]
pub struct SignatureCache {
    known: HashTable<(u64, SignatureId)>,
    hasher: DefaultHashBuilder,
}

impl SignatureCache {
    pub fn intern(&mut self, context: &Context, signature: &Signature) -> SignatureId {
        let hash = self.hasher.hash_one(signature);
        let same = |&(other, id): &(u64, SignatureId)| other == hash && context.signature(id) == signature;
        let entry = self.known.entry(hash, same, |known| known.0);
        entry.or_insert_with(|| (hash, context.intern_signature(signature))).get().1
    }
}

/// The signature of a call that leaves it to its callee's declaration how some arguments are passed, as LLVM allows.
#[inline]
fn passing_as_declared(own: &Signature, declared: &Signature) -> Option<Signature> {
    let is_left = |own: &Param, declared: &Param| {
        declared.flags.intersects(ParamFlags::ABI) && !own.flags.intersects(ParamFlags::ABI)
    };
    let pairs = || own.params.iter().zip(&declared.params);
    let is_same_type = || {
        (own.result.ty, own.variadic) == (declared.result.ty, declared.variadic)
            && (own.variadic.is_some() || own.params.len() == declared.params.len())
            && pairs().all(|(own, declared)| own.ty == declared.ty)
    };
    (pairs().any(|(own, declared)| is_left(own, declared)) && is_same_type()).then(|| {
        let mut completed = own.clone();
        for (own, declared) in completed.params.iter_mut().zip(&declared.params) {
            *own = if is_left(own, declared) { *declared } else { *own };
        }
        completed
    })
}

impl Body<'_> {
    /// A `call` or `invoke`. Without a result, it gives `NONE` or a value of type `void`.
    #[inline]
    pub fn call(&mut self, callee: Callee, call: &Call) -> Result<Value> {
        match callee {
            Callee::Value(callee) => Ok(self.call_function(callee, call)),
            Callee::Intrinsic(intrinsic) => self.call_intrinsic(intrinsic, call),
            Callee::Assembly(id) => self.call_assembly(self.context().assembly(id), call, &[]),
        }
    }

    /// A `callbr` that falls through to the first of `labels`.
    pub fn call_and_branch(&mut self, callee: Callee, call: &Call, labels: &[Label]) -> Result<Value> {
        match callee {
            Callee::Assembly(id) => self.call_assembly(self.context().assembly(id), call, labels),
            _ => Err(Error::unsupported("a `callbr` of anything but inline assembly")),
        }
    }

    fn call_function(&mut self, callee: Value, call: &Call) -> Value {
        let context = &self.module.context;
        // A guaranteed tail call must pass its arguments as its caller takes them.
        let declared =
            self.function.as_global(callee).filter(|&(_, offset)| offset == 0 && !call.tail.contains(Flags::MUST_TAIL));
        let declared = declared.and_then(|(global, _)| self.module.globals[global].function());
        let completed =
            declared.and_then(|info| passing_as_declared(&call.signature, context.signature(info.signature)));
        let signature = self.tables.signatures.intern(context, completed.as_ref().unwrap_or(&call.signature));
        let opcode = if call.targets.is_some() { Opcode::Invoke } else { Opcode::Call };
        let (node, ty) =
            (self.function.call_node(opcode, signature, callee, &call.arguments), call.signature.result.ty);
        match call.targets {
            Some(targets) => self.terminate(node, ty, &targets),
            None => self.push(node.with_flags(call.tail), ty),
        }
    }

    /// No intrinsic unwinds.
    fn call_intrinsic(&mut self, intrinsic: Intrinsic, call: &Call) -> Result<Value> {
        let (result, expected) = (self.expand(intrinsic, call)?, call.signature.result.ty);
        let found = result.some().map_or(Type::VOID, |result| self.ty(result));
        if found != expected {
            return Err(super::mismatch(self.context(), "the result of this intrinsic", found, expected));
        }
        if let Some(targets) = call.targets {
            self.skip_unwinding(targets);
        }
        Ok(result)
    }

    /// Ends the block of an `invoke` that cannot unwind.
    pub(super) fn skip_unwinding(&mut self, targets: [Label; 2]) {
        self.build().terminate(Node::new(Opcode::Jump, &[]), Type::VOID, &[]);
        self.leave(Exit::FirstEdge, &targets);
    }

    pub fn landing_pad(&mut self, ty: Type, cleanup: bool, clauses: &[Value]) -> Result<Value> {
        require(self.at_start, "a `landingpad` must be the first instruction after the phis of its block")?;
        if ty != self.tables.types.plain_structure(&self.module.context, &[Type::PTR, Type::I32], false) {
            return Err(Error::unsupported("a `landingpad` of a type other than `{ ptr, i32 }`"));
        }
        let flags = if cleanup { Flags::CLEANUP } else { Flags::empty() };
        let node = self.function.list_node(Opcode::LandingPad, clauses);
        Ok(self.push(node.with_flags(flags), ty))
    }
}
