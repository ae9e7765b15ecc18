//! Landing pads, where exceptions and Rust's panics stop on their way up the stack.

use hardie_ir::{self as ir, Flags, Node, Opcode};

use super::body::Body;
use super::module::State;
use super::{Block, Builder, Checked, Global, Signature, Type, Value, require};

/// C's routine, which runs clean-ups for any language's exceptions and catches none.
const DEFAULT_PERSONALITY: &str = "__gcc_personality_v0";

/// Unwinding. It passes through every function; only one that must clean up or catch needs these.
impl Builder {
    /// Makes the calls from now on go to `landing` if they unwind. That block starts with a
    /// [`landing_pad`](Self::landing_pad). `None` lets them unwind out of the function, as at first.
    #[track_caller]
    pub fn unwind_to(&self, landing: Option<Block>) {
        self.attempt("unwind_to", |body| {
            landing.map(|block| body.target(block)).transpose().map(|to| body.landing = to)
        })
    }

    /// Opens a block that calls unwind to, and gives the exception's address and a `u32` selector.
    ///
    /// Every exception lands here. `catches` are the descriptions of the types that it may end here, with `None` for
    /// any; they need an [`Attribute::Personality`](super::Attribute::Personality). The selector is the
    /// [`type_id`](Self::type_id) of the one that matched. If none did, the code must [`resume`](Self::resume).
    #[track_caller]
    pub fn landing_pad(&self, catches: &[Option<Global>]) -> (Value, Value) {
        self.attempt("landing_pad", |body| {
            let clauses = catches.iter().map(|&caught| body.description(caught)).collect::<Checked<Vec<_>>>()?;
            let (node, pair) = (body.function.list_node(Opcode::LandingPad, &clauses), body.exception_type());
            let pad = body.code().push(node.with_flags(Flags::CLEANUP), pair);
            (body.has_landing_pads, body.catches) = (true, body.catches || !catches.is_empty());
            Ok((body.push(Node::extract_value(pad, 0), Type::PTR), body.push(Node::extract_value(pad, 1), Type::U32)))
        })
    }

    /// The selector for an entry of a landing pad's `catches`.
    #[track_caller]
    pub fn type_id(&self, caught: Option<Global>) -> Value {
        self.attempt("type_id", |body| body.description(caught).map(|id| body.apply(Opcode::TypeId, &[id], Type::U32)))
    }

    /// Goes on unwinding, out of the function, with what a landing pad gave.
    #[track_caller]
    pub fn resume(&self, exception: Value, selector: Value) {
        self.attempt("resume", |body| {
            let fields = [body.operand(exception, Type::PTR)?, body.operand(selector, Type::U32)?];
            let ty = body.exception_type();
            body.has_landing_pads = true;
            let code = &mut body.code();
            let blank = code.poison(ty);
            let half = code.push(Node::insert_value(blank, fields[0], 0), ty);
            let pair = code.push(Node::insert_value(half, fields[1], 1), ty);
            Ok(_ = code.terminate(Node::new(Opcode::Resume, &[pair]), ir::Type::VOID, &[]))
        })
    }
}

impl Body {
    fn exception_type(&self) -> ir::Type {
        self.module.read().module.context.struct_of(&[ir::Type::PTR, ir::Type::I32])
    }

    fn description(&mut self, caught: Option<Global>) -> Checked<ir::Value> {
        let Some(global) = caught else { return Ok(self.function.zero(ir::Type::PTR)) };
        self.own_global(global).map(|(global, _)| self.function.global(global, 0))
    }

    pub fn choose_personality(&self, state: &mut State) -> Checked<()> {
        if self.has_landing_pads && state.info(self.global)?.personality.is_none() {
            require!(!self.catches, "a function that catches needs `Attribute::Personality` before `finish`");
            let routine = state.function(DEFAULT_PERSONALITY, &Signature::variadic(&[], Type::I32))?;
            state.info(self.global)?.personality = Some(routine);
        }
        Ok(())
    }
}
