//! `trace`: logs calls, branches and addresses to a file, along which [`Replay`] walks the IR again.
//!
//! The log holds only what the IR cannot tell. `plan` says what that is, for the pass and the replay alike.

mod format;
mod plan;
mod replay;
mod runtime;

use std::sync::Arc;

use hardie_ir::{Block, Builder, Error, Function, Global, Module, Opcode, Type, Value};

use super::support::call;
use super::{Instrumentation, Program, Stage, at_start, has_only_option};
pub use format::Log;
use plan::{After, Outline, Plan, Point};
pub use replay::{Replay, Step, Visit};
use runtime::Runtime;

/// The trace of a run.
#[derive(Clone, Copy, Debug)]
pub struct Trace {
    /// Log addresses, and not only the path.
    pub has_addresses: bool,
}

pub(super) fn parse(options: &[&str]) -> Result<Arc<dyn Instrumentation>, String> {
    Ok(Arc::new(Trace { has_addresses: !has_only_option("trace", "branches", options)? }))
}

impl Instrumentation for Trace {
    fn name(&self) -> &'static str {
        "trace"
    }

    fn stage(&self) -> Stage {
        Stage::Input
    }

    fn run(&self, program: &mut Program) -> Result<(), Error> {
        let is_changed = |(global, function): (Global, &Function)| {
            program.original(global).is_some_and(|original| !original.is_all_of(function))
        };
        if program.subjects().any(is_changed) {
            return Err(Error::new("it must come before other instrumentation, which a replay would not see"));
        }
        let outline = Outline::new(program);
        let runtime = Runtime::add(program)?;
        program.edit(|function, subject| {
            if let Some(&(number, ref plan)) = outline.plans[subject.global].as_ref() {
                let identity = [outline.fingerprint, self.has_addresses.into(), number];
                let identity = identity.map(|word| function.constant(Type::I64, word));
                let enter = |builder: &mut Builder| call(builder, subject.module, runtime.enter, &identity);
                let depth = at_start(function, Block::ENTRY, enter);
                Probes { module: subject.module, runtime: &runtime, depth, trace: *self }.insert(function, plan);
            }
            Ok(())
        })?;
        Ok(())
    }
}

struct Probes<'a> {
    module: &'a Module,
    runtime: &'a Runtime,
    /// How many traced frames the thread has, with this one.
    depth: Value,
    trace: Trace,
}

impl Probes<'_> {
    fn insert(&self, function: &mut Function, plan: &Plan) {
        let mut body = Vec::new();
        for points in plan.blocks() {
            let (last, points) = points.split_last().expect("a block has a terminator");
            let block = function.block_of(last.instruction);
            function.take_body(block, &mut body);
            let builder = &mut Builder::new(function, block);
            // Only the entry has more than its points: the call that announces it.
            body[..body.len() - points.len()].iter().for_each(|&announcement| builder.append(block, announcement));
            for point in points {
                self.before(builder, point);
                builder.append(block, point.instruction);
                self.after(builder, point);
            }
            self.before(builder, last);
            self.on_edges(function, block, last);
        }
    }

    fn call(&self, builder: &mut Builder, callee: Global, arguments: &[Value]) {
        call(builder, self.module, callee, arguments);
    }

    fn before(&self, builder: &mut Builder, point: &Point) {
        builder.location = builder.location(point.instruction);
        let indirect = builder.opcode(point.instruction) == Opcode::IndirectBranch;
        for &position in point.logged(self.trace.has_addresses).iter().filter(|_| !indirect) {
            let operand = builder.operand(point.instruction, position.into());
            // A copy of no bytes may have any address.
            let operand = builder.apply(Opcode::Freeze, &[operand]);
            if builder.ty(operand) == Type::PTR {
                let address = builder.cast(Opcode::PtrToInt, operand, Type::I64);
                self.call(builder, self.runtime.address, &[address]);
            } else {
                let number = builder.resize(operand, Type::I64, Opcode::ZExt);
                self.call(builder, self.runtime.number, &[number]);
            }
        }
        if point.after == After::Leave {
            self.call(builder, self.runtime.leave, &[]);
        }
    }

    fn after(&self, builder: &mut Builder, point: &Point) {
        match point.after {
            After::Back => self.call(builder, self.runtime.back, &[self.depth]),
            After::Landing(number) => {
                let number = builder.int(Type::I64, number.into());
                self.call(builder, self.runtime.land, &[self.depth, number]);
            }
            After::Nothing | After::Leave => {}
        }
    }

    fn on_edges(&self, function: &mut Function, block: Block, last: &Point) {
        let (opcode, location) = (function.opcode(last.instruction), function.location(last.instruction));
        let edges = match opcode {
            Opcode::IndirectBranch => function.successors(block).len(),
            _ => usize::from(opcode == Opcode::Invoke),
        };
        for index in 0..edges {
            let middle = function.split_edge(block, index);
            let builder = &mut Builder::new(function, middle);
            builder.location = location;
            if opcode == Opcode::Invoke {
                self.after(builder, last);
            } else {
                let index = builder.int(Type::I64, index as i64);
                self.call(builder, self.runtime.number, &[index]);
            }
        }
    }
}
