//! A pass that charges a program for its loops. Where scalar evolution knows how often a loop goes round, the whole
//! charge comes before the loop, and elsewhere it is made in each round.

#![allow(unsafe_code, reason = "calling compiled code")]

use hardie::analysis::evolution::{Evolution, Nest};
use hardie::analysis::{Dominators, Loops};
use hardie::ir::{Align, Block, Builder, Function, Global, Opcode, Type};
use hardie::{CustomPass, Options, PassContext, Place};

const PROGRAM: &str = "
    define void @spin(i64 %start) {
    entry:
      br label %counted
    counted:
      %index = phi i64 [ 0, %entry ], [ %next, %counted ]
      %next = add i64 %index, 1
      %more = icmp ult i64 %next, 1000
      br i1 %more, label %counted, label %between
    between:
      br label %halving
    halving:
      %rest = phi i64 [ %start, %between ], [ %half, %halving ]
      %half = lshr i64 %rest, 1
      %done = icmp eq i64 %half, 0
      br i1 %done, label %end, label %halving
    end:
      ret void
    }";

/// For each loop, where to charge how many rounds.
fn charges(function: &Function) -> Vec<(Block, u64)> {
    let dominators = Dominators::new(function);
    let loops = Loops::new(function, &dominators);
    let nest = Nest::new(function, dominators.into(), loops);
    let mut evolution = Evolution::new(&nest);
    let charge = |of| match (nest.outline(of), evolution.backedges(function, of).and_then(|count| count.as_bits())) {
        (Some(outline), Some(backedges)) => (outline.preheader, backedges + 1),
        _ => (nest.loops.header(of), 1),
    };
    nest.loops.all().map(charge).collect()
}

fn charge_loops(function: &mut Function, counter: Global) {
    for (block, rounds) in charges(function) {
        println!("charging {rounds} in {block:?}");
        let code = &mut Builder::new(function, block);
        let address = code.global(counter, 0);
        let before = code.load(Type::I64, address, Align::of(8));
        let after = code.apply_int(Opcode::Add, before, rounds as i64);
        code.store(address, after, Align::of(8));
    }
}

fn main() -> Result<(), hardie::Error> {
    let mut options = Options::default();
    options.optimizer.custom.push(CustomPass::with_setup("charge", Place::Start, |module, _| {
        let counter = module.add_zeroed("rounds", 8, Align::of(8));
        Ok(move |function: &mut Function, _: PassContext| {
            charge_loops(function, counter);
            Ok(())
        })
    }));
    let program = hardie::jit::load(PROGRAM.as_bytes(), &options)?;
    let [spin, rounds] = ["spin", "rounds"].map(|name| program.symbol(name).expect("both are exported"));
    // SAFETY: the symbols have these types, and the program is still loaded.
    unsafe {
        std::mem::transmute::<*const std::ffi::c_void, extern "C" fn(i64)>(spin)(255);
        assert_eq!(*rounds.cast::<u64>(), 1000 + 8);
    }
    Ok(())
}
