//! The metadata that matters to code: access types, scopes, ranges, branch weights and module flags.
//!
//! A node is decoded only when something asks for it. A hint of an unexpected shape is ignored.

use std::borrow::Cow;

use bstr::ByteSlice;
use hardie_ir::{Context, Error, Facts, Flags, Module, Opcode, Type, Value};
use smallvec::SmallVec;

use super::access_types::{TagCache, access_type};
use super::scopes::ScopeUse;
use super::{Body, Label};
use crate::Result;

/// Names a node to its [`Source`]. Most ids should be dense.
pub type NodeId = usize;

pub enum Operand<'a> {
    Node(NodeId),
    String(Cow<'a, [u8]>),
    /// An integer of at most 64 bits.
    Int(Type, u64),
    Other,
}

pub type Operands<'a> = SmallVec<[Operand<'a>; 4]>;

/// The metadata of one input.
pub trait Source {
    /// The operands of a tuple; none for any other node.
    fn operands(&self, context: &Context, node: NodeId) -> Result<Operands<'_>>;
    /// The cache for `node`, and its number there.
    fn tag_cache(&self, node: NodeId) -> (&TagCache, usize);
}

/// What an attachment to an instruction says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attachment {
    AccessType,
    Range,
    Scopes(ScopeUse),
    Flag(Flags),
    Profile,
    /// A location, or on a global what describes it.
    Debug,
    OutsideFrame,
    Ignored,
}

impl Attachment {
    #[inline]
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"tbaa" => Self::AccessType,
            b"range" => Self::Range,
            b"alias.scope" => Self::Scopes(ScopeUse::Inside),
            b"noalias" => Self::Scopes(ScopeUse::Outside),
            b"nonnull" => Self::Flag(Flags::NON_NULL),
            b"noundef" => Self::Flag(Flags::NO_UNDEF),
            b"invariant.load" => Self::Flag(Flags::INVARIANT),
            b"coro.outside.frame" => Self::OutsideFrame,
            b"dbg" => Self::Debug,
            b"prof" => Self::Profile,
            _ => Self::Ignored,
        }
    }
}

/// Refuses the attachments of a global that are more than hints.
pub fn check_global_attachment(name: &[u8]) -> Result<()> {
    match name {
        b"absolute_symbol" | b"associated" | b"exclude" | b"func_sanitize" | b"kcfi_type" | b"pcsections" => {
            Err(Error::unsupported(format_args!("the attachment `!{}`", name.as_bstr())))
        }
        _ => Ok(()),
    }
}

impl Body<'_> {
    /// Applies an attachment of the load or store `access`.
    #[inline]
    pub fn describe_access(
        &mut self,
        access: Value,
        kind: Attachment,
        source: &impl Source,
        node: NodeId,
    ) -> Result<()> {
        let (context, facts) = (self.context(), self.function.facts(access));
        let is_load = self.function.opcode(access) == Opcode::Load;
        match kind {
            Attachment::AccessType => {
                let alias_type = access_type(context, source, node)?;
                self.function.set_facts(access, Facts { alias_type, ..facts });
            }
            Attachment::Range if is_load => {
                let range = range(&source.operands(context, node)?, self.ty(access));
                self.function.set_facts(access, Facts { range, ..facts });
            }
            Attachment::Scopes(kind) => self.tables.scope_uses.push((access, kind, node)),
            Attachment::Flag(flag) if is_load => self.function.set_flags(access, self.function.flags(access) | flag),
            _ => {}
        }
        Ok(())
    }

    /// Applies `!coro.outside.frame` to the result of an instruction.
    pub fn keep_outside_frame(&mut self, value: Value) {
        if value != Value::NONE && self.function.opcode(value) == Opcode::Slot {
            self.function.set_flags(value, self.function.flags(value) | Flags::OUTSIDE_FRAME);
        }
    }

    /// Applies the `!prof` attachment of the terminator of `label`.
    pub fn weigh(&mut self, label: Label, source: &impl Source, node: NodeId) -> Result<()> {
        let operands = source.operands(self.context(), node)?;
        if matches!(operands.first(), Some(Operand::String(kind)) if **kind == *b"branch_weights") {
            let weight = |operand: &Operand| match *operand {
                Operand::Int(_, weight) => Some(u32::try_from(weight).unwrap_or(u32::MAX)),
                _ => None,
            };
            self.set_weights(label, &operands.iter().filter_map(weight).collect::<SmallVec<[u32; 4]>>());
        }
        Ok(())
    }
}

/// One range around all the listed ones, which ascend.
fn range(bounds: &[Operand], ty: Type) -> Option<(u64, u64)> {
    match *bounds {
        [Operand::Int(first, low), .., Operand::Int(last, high)] if first == ty && last == ty && low != high => {
            Some((low, high))
        }
        _ => None,
    }
}

/// Whether [`apply_named`] wants to see the list called `name`.
pub fn is_relevant(name: &[u8]) -> bool {
    matches!(name, b"llvm.module.flags" | b"llvm.linker.options" | b"llvm.dependent-libraries" | b"llvm.gcov")
}

/// Applies a module's relevant list of metadata.
pub fn apply_named(module: &mut Module, source: &dyn Source, name: &[u8], nodes: &[NodeId]) -> Result<()> {
    // It asks for counters, unless they have been added already.
    if name == b"llvm.gcov" && module.globals.iter().any(|data| data.name.starts_with(b"__llvm_gcov_")) {
        return Ok(());
    }
    for &node in nodes {
        if name != b"llvm.module.flags" {
            return Err(Error::unsupported(format_args!("`!{}`", name.as_bstr())));
        }
        match &*source.operands(&module.context, node)? {
            [_, Operand::String(key), Operand::Int(_, value)] => apply_flag(module, key, *value)?,
            [_, Operand::String(key), Operand::String(value)] => apply_text_flag(module, key, value)?,
            _ => {}
        }
    }
    Ok(())
}

fn apply_text_flag(module: &mut Module, key: &[u8], value: &[u8]) -> Result<()> {
    match (key.strip_prefix(b"stack-protector-guard"), value) {
        (None, _) | (_, b"") | (Some(b""), b"tls") | (Some(b"-reg"), b"fs") => {}
        (Some(b""), b"global") => module.hardening.global_guard = true,
        _ => {
            return Err(Error::unsupported(format_args!(
                "the module flag `{}` as `{}`",
                key.as_bstr(),
                value.as_bstr()
            )));
        }
    }
    Ok(())
}

fn apply_flag(module: &mut Module, key: &[u8], value: u64) -> Result<()> {
    const SMALL_CODE_MODEL: u64 = 1;
    match (key, value) {
        (b"stack-protector-guard-offset", _) => module.hardening.guard_offset = Some(value as i32),
        (b"CFI Canonical Jump Tables", _) => module.types.symbols_stay = value == 0,
        (_, 0) | (b"Code Model", SMALL_CODE_MODEL) | (b"override-stack-alignment", 16) => {}
        (b"Dwarf Version", _) => module.debug.version = value.min(u16::MAX.into()) as u16,
        (b"PIE Level", _) => module.target.executable = true,
        (b"SemanticInterposition", _) => module.semantic_interposition = true,
        (b"cf-protection-branch", _) => module.hardening.tracks_branches = true,
        (b"cf-protection-return", _) => module.hardening.shadow_stack = true,
        (b"Cross-DSO CFI", _) => module.types.cross_dso = true,
        (b"RtLibUseGOT", _) => module.runtime_calls_use_got = true,
        (b"Code Model" | b"function_return_thunk_extern" | b"kcfi" | b"override-stack-alignment", _) => {
            return Err(Error::unsupported(format_args!("the module flag `{}`", key.as_bstr())));
        }
        _ => {}
    }
    Ok(())
}
