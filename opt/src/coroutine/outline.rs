//! Finds the intrinsics that shape a coroutine, and cuts its blocks so that each part can be had by changing edges.

use hardie_ir::{
    Align, Block, Builder, Case, CoroutineIntrinsic, Error, Function, IdVec, Module, Node, Opcode, ParamFlags, Type,
    Value,
};

use super::Coroutines;
use super::lower::immediate;
use crate::edit::duplicate;

/// What `llvm.coro.suspend` gives when it suspends, resumes and destroys.
pub const SUSPENDED: u64 = 0xff;
const RESUMED: u64 = 0;
const DESTROYED: u64 = 1;

pub struct Suspension {
    /// Where resuming and destroying go on: blocks that are empty, and have no phis.
    pub resume: Block,
    pub destroy: Block,
    pub is_final: bool,
}

/// What an instruction is to the coroutine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Ordinary,
    /// `llvm.coro.begin`, the last instruction of its block.
    Begin,
    /// It gives the frame.
    Frame,
    /// It gives the memory to release.
    Free,
    Size,
    Align,
    /// It gives a token, which nothing needs any more.
    Token,
    IsInRamp,
    /// From here on, the coroutine counts as being at this suspension.
    Save(u32),
    /// It comes just before a switch on its result, and does the work of a `Save` if it has none.
    Suspend(Option<u32>),
    /// `llvm.coro.end` on the normal path, the last instruction of its block.
    End,
    /// `llvm.coro.end` while an exception leaves.
    Unwind,
    /// It resumes another coroutine just before suspending, and is the last instruction of its block.
    Transfer,
}

pub struct Outline {
    pub marks: IdVec<Value, Mark>,
    /// The block that follows `llvm.coro.begin`.
    pub begun: Block,
    pub promise: Option<Value>,
    /// The alignment that the frame's allocator gives.
    pub granted: Align,
    pub suspensions: Vec<Suspension>,
}

impl Outline {
    /// Afterwards the entry block holds only copies of `byval` parameters, and the result of each invoke is defined
    /// in a block that has no phis. `resumptions` are the calls that resume some coroutine.
    pub fn new(
        coroutines: &Coroutines,
        module: &Module,
        function: &mut Function,
        resumptions: Vec<Value>,
    ) -> Result<Self, Error> {
        use CoroutineIntrinsic::*;
        let calls: Vec<_> =
            function.values().filter_map(|call| Some((call, coroutines.called(function, call)?))).collect();
        let only = |wanted| match calls.iter().filter(|call| call.1 == wanted).collect::<Vec<_>>()[..] {
            [&(call, _)] => Ok(call),
            _ => Err(Error::new("a coroutine needs one `llvm.coro.id` and one `llvm.coro.begin`")),
        };
        let (id, _) = (only(Id)?, only(Begin)?);
        let promise = Some(function.operand(id, 2)).filter(|&promise| !function.is_zero(promise));
        if promise.is_some_and(|promise| function.opcode(promise) != Opcode::Slot) {
            return Err(Error::new("the promise of a coroutine must be a static `alloca`"));
        } else if function.values().any(|value| function.opcode(value) == Opcode::IndirectBranch) {
            return Err(Error::unsupported("`indirectbr` in a coroutine"));
        }
        let granted = match immediate(function, id, 0)? {
            _ if calls.iter().any(|call| call.1 == Align) => hardie_ir::Align::MAX,
            0 => hardie_ir::Align::of(16),
            bytes => hardie_ir::Align::of(bytes),
        };
        let mut outline =
            Self { marks: IdVec::default(), begun: Block::NONE, promise, granted, suspensions: Vec::new() };
        for &(call, intrinsic) in &calls {
            let mark = match intrinsic {
                Begin => Mark::Begin,
                Frame => Mark::Frame,
                Free => Mark::Free,
                Size => Mark::Size,
                Align => Mark::Align,
                IsInRamp => Mark::IsInRamp,
                End if immediate(function, call, 1)? == 0 => Mark::End,
                End => Mark::Unwind,
                _ => Mark::Token,
            };
            outline.set(call, mark);
        }
        for &(suspend, _) in calls.iter().filter(|call| call.1 == Suspend) {
            outline.add_suspension(coroutines, function, suspend, &resumptions)?;
        }
        outline.cut_blocks(function);
        copy_by_value_params(module, function);
        outline.marks.resize(function.value_count(), Mark::Ordinary);
        Ok(outline)
    }

    pub fn mark(&self, value: Value) -> Mark {
        self.marks.get(value.0 as usize).copied().unwrap_or(Mark::Ordinary)
    }

    fn set(&mut self, value: Value, mark: Mark) {
        let count = self.marks.len().max(value.0 as usize + 1);
        self.marks.resize(count, Mark::Ordinary);
        self.marks[value] = mark;
    }

    fn add_suspension(
        &mut self,
        coroutines: &Coroutines,
        function: &mut Function,
        suspend: Value,
        resumptions: &[Value],
    ) -> Result<(), Error> {
        let (index, save) = (self.suspensions.len() as u32, function.operand(suspend, 1));
        let is_final = immediate(function, suspend, 1)? != 0;
        let suspend = put_before_switch(function, suspend);
        let has_save = coroutines.called(function, save) == Some(CoroutineIntrinsic::Save);
        if has_save && self.mark(save) != Mark::Token {
            return Err(Error::new("two suspensions share one `llvm.coro.save`"));
        } else if has_save {
            self.set(save, Mark::Save(index));
        }
        self.set(suspend, Mark::Suspend((!has_save).then_some(index)));
        let block = function.block_of(suspend);
        let before = function.body(block).rev().skip(1).find(|&value| function.opcode(value) != Opcode::LifetimeEnd);
        if let Some(call) = before.filter(|call| has_save && resumptions.contains(call)) {
            self.set(call, Mark::Transfer);
        }
        let [resume, destroy] = [RESUMED, DESTROYED].map(|result| edge_taken(function, block, result));
        let first = function.split_edge(block, resume);
        let second = if destroy == resume { first } else { function.split_edge(block, destroy) };
        self.suspensions.push(Suspension { resume: first, destroy: second, is_final });
        Ok(())
    }

    fn cut_blocks(&mut self, function: &mut Function) {
        for block in function.block_ids() {
            let Some(terminator) = function.terminator(block).some() else { continue };
            if function.opcode(terminator) == Opcode::Invoke && function.use_count(terminator) > 0 {
                function.split_edge(block, 0);
            }
            let instructions: Vec<Value> = function.instructions(block).collect();
            for pair in instructions.windows(2).rev() {
                match self.mark(pair[0]) {
                    Mark::Begin => self.begun = function.split_block(pair[1]),
                    Mark::End | Mark::Transfer => drop(function.split_block(pair[1])),
                    _ => {}
                }
            }
        }
        let first = function.instructions(Block::ENTRY).next().expect("a block has a terminator");
        function.split_block(first);
    }
}

/// The successor that the switch at the end of `block` takes for `value`.
pub fn edge_taken(function: &Function, block: Block, value: u64) -> usize {
    let cases = function.cases(function.terminator(block));
    cases.iter().find(|case| case.value == value).map_or(0, |case| case.successor as usize)
}

/// Makes `suspend` feed only a switch right after it, and returns it or its replacement.
fn put_before_switch(function: &mut Function, suspend: Value) -> Value {
    let block = function.block_of(suspend);
    let terminator = function.terminator(block);
    if function.body(block).next_back() == Some(suspend)
        && function.opcode(terminator) == Opcode::Switch
        && function.operand(terminator, 0) == suspend
        && function.use_count(suspend) == 1
    {
        return suspend;
    }
    let (copy, rest) = (duplicate(function, suspend), function.split_block(suspend));
    function.remove_terminator(block);
    function.append(block, copy);
    let cases = vec![Case { value: RESUMED, successor: 1 }, Case { value: DESTROYED, successor: 2 }];
    Builder::new(function, block).switch(copy, cases, &[rest; 3]);
    let result = function.add_phi(rest, Type::I8);
    for (index, bits) in [SUSPENDED, RESUMED, DESTROYED].into_iter().enumerate() {
        let constant = function.constant(Type::I8, bits);
        function.set_operand(result, index, constant);
    }
    function.replace(suspend, result);
    copy
}

/// The caller's copy of a `byval` argument is gone after a suspension, so the body gets a slot in its place.
fn copy_by_value_params(module: &Module, function: &mut Function) {
    let params = &module.context.signature(function.signature).params;
    if params.iter().all(|param| !param.flags.contains(ParamFlags::BY_VALUE)) {
        return;
    }
    let mut code = Builder::new(function, Block::ENTRY);
    for (old, param) in code.take_params().into_iter().zip(params) {
        let mut value = code.add_param(param.ty);
        if param.flags.contains(ParamFlags::BY_VALUE) {
            let operands =
                [code.add_slot(param.bytes.into(), param.align), value, code.int(Type::I64, param.bytes.into())];
            code.push(Node::bulk(Opcode::Memcpy, operands, param.align, param.align), Type::VOID);
            value = operands[0];
        }
        code.replace(old, value);
    }
}
