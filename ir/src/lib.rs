//! The SSA IR of hardie: the vocabulary that the reader, the middle end and the selector share.
//!
//! Its meaning is that of the LLVM Language Reference, poison included, with one change: `undef` and uninitialized
//! memory are some fixed value, never poison.
//!
//! A [`Module`] holds symbols and data. Bodies ([`Function`]) live apart from it and share nothing mutable, so each is
//! read, optimized and compiled on whichever thread is free.

pub mod assembly;
mod builder;
mod compact;
mod constant;
mod context;
pub mod debug;
mod declared;
mod dominators;
mod edit;
mod error;
mod frontiers;
mod function;
mod graph;
mod id;
#[cfg(feature = "interpreter")]
pub mod interpret;
mod intrinsic;
mod known_bits;
mod loops;
mod membership;
mod module;
mod named;
mod node;
mod opcode;
pub mod print;
mod scan;
mod scopes;
mod signature;
mod target;
mod types;
mod vectors;
mod verify;
pub mod x86;

pub use builder::Builder;
pub use context::{AliasType, AliasTypeData, Context};
pub use debug::Location;
pub use declared::{CoroutineIntrinsic, DeclaredIntrinsic};
pub use dominators::{Dominators, reverse_postorder};
pub use error::Error;
pub use frontiers::Frontiers;
pub use function::{Block, Case, Facts, Function, Operands, Predecessor, Successor, Value};
pub use id::{Id, IdVec};
pub use intrinsic::{Intrinsic, Parameter};
pub use known_bits::KnownBits;
pub use loops::{Loop, Loops};
pub use membership::{Membership, TypeKey, TypeMember};
pub use module::{
    Bodies, Comdat, DataRelocation, FunctionInfo, Global, GlobalData, GlobalKind, Hardening, Initializer, Linkage,
    Module, Structor, TlsModel, UnnamedAddress, Variable, Visibility,
};
pub use node::{Access, Align, Flags, FloatPredicate, IntPredicate, MathFunction, Node, Ordering, RmwOperation};
pub use opcode::{Opcode, OpcodeSet, Shape};
pub use scopes::Scopes;
pub use signature::{Attributes, Convention, MemoryEffects, Param, ParamFlags, Signature, SignatureId};
pub use target::{Features, RelocationModel, Target};
pub use types::{Aggregate, Type, mask, sign_extend};
pub use vectors::{Idiom, VectorUnit, Weave};
pub use verify::{Culprit, Fault, verify, verify_definition, verify_module, verify_structure};
