//! Variables, switches, tail calls and unwinding.

use std::panic;

use hardie::jit::FunctionType;
use hardie::{Attribute, Builder, Data, Emit, Module, Options, Signature, Switch, Type};

use super::compiled;
use crate::random::{picker, seeds};

/// A block adds to some variables, and leaves by one of two edges.
struct Step {
    sums: Vec<[usize; 3]>,
    tested: usize,
    next: [usize; 2],
}

/// Any graph, with its blocks built in any order, and interrupted halfway. The same steps run in Rust.
#[test]
fn variables_follow_any_control_flow() {
    const BLOCKS: usize = 9;
    const FUEL: i64 = 40;
    for seed in seeds(60) {
        let mut below = picker(seed);
        let step = |_| Step {
            sums: (0..below(4)).map(|_| [below(4), below(4), below(4)]).collect(),
            tested: below(4),
            next: [below(BLOCKS), below(BLOCKS)],
        };
        let steps: Vec<Step> = (0..BLOCKS).map(step).collect();
        let (mut values, mut at) = ([1_i64, 2, 3, 4], 0);
        for _ in 0..FUEL {
            steps[at].sums.iter().for_each(|&[to, x, y]| values[to] = values[x].wrapping_add(values[y]) ^ 5);
            at = steps[at].next[usize::from(values[steps[at].tested] & 2 == 0)];
        }
        for f in compiled::<fn(i64) -> i64>(|b| build_steps(b, &steps, seed % 2 == 0)) {
            assert_eq!(unsafe { f.call(FUEL) }, values.into_iter().fold(0, |all, value| all ^ value), "seed {seed}");
        }
    }
}

fn build_steps(b: &Builder, steps: &[Step], is_boxed: bool) {
    let wrap = |value| if is_boxed { b.aggregate(Type::structure(&[Type::I64]), &[value]) } else { value };
    let (fuel, variables) =
        (b.variable(b.param(0)), [1, 2, 3, 4].map(|first| b.variable(wrap(b.constant(Type::I64, first)))));
    let get = |index: usize| if is_boxed { b.field(b.get(variables[index]), 0) } else { b.get(variables[index]) };
    let (blocks, end): (Vec<_>, _) = (steps.iter().map(|_| b.block()).collect(), b.block());
    b.jump(blocks[0]);
    b.switch_to(end);
    b.ret((1..4).fold(get(0), |all, index| b.xor(all, get(index))));
    for (step, &block) in steps.iter().zip(&blocks).rev() {
        b.switch_to(block);
        step.sums.iter().for_each(|&[to, x, y]| b.set(variables[to], wrap(b.xor(b.add(get(x), get(y)), 5))));
    }
    for (step, &block) in steps.iter().zip(&blocks) {
        let choice = b.block();
        b.switch_to(block);
        b.set(fuel, b.sub(b.get(fuel), 1));
        b.branch(b.eq(b.get(fuel), 0), end, choice);
        b.switch_to(choice);
        b.branch(b.eq(b.and(get(step.tested), 2), 0), blocks[step.next[1]], blocks[step.next[0]]);
    }
}

#[test]
fn a_switch_goes_where_it_says() {
    let cases: [(i64, i64); 7] =
        [(i64::MIN, -1000), (-5, -2), (0, 0), (7, 7), (8, 200), (300, 5000), (i64::MAX - 1, i64::MAX)];
    for ty in [Type::I64, Type::I128] {
        let build = |b: &Builder| {
            let (start, end) = (b.current_block(), b.block());
            b.switch_to(end);
            let (found, mut targets) = (b.phi(Type::I64), Switch::new(end));
            b.incoming(found, start, -1);
            b.ret(found);
            for (index, (first, last)) in cases.into_iter().enumerate() {
                let block = b.block();
                targets.range(first..=last, block);
                assert_eq!((targets.target(last), targets.cases().len()), (block, index + 1));
                b.switch_to(block);
                b.incoming(found, block, index);
                b.jump(end);
            }
            b.switch_to(start);
            b.switch(b.convert(b.param(0), ty), &targets);
        };
        for f in compiled::<fn(i64) -> i64>(build) {
            for value in
                cases.iter().flat_map(|&(first, last)| [first.wrapping_sub(1), first, last, last.wrapping_add(1)])
            {
                let expected = cases.iter().position(|&(first, last)| (first..=last).contains(&value));
                assert_eq!(unsafe { f.call(value) }, expected.map_or(-1, |index| index as i64), "{value} as {ty}");
            }
        }
    }
}

#[test]
fn computed_jumps_thread_through_a_table() {
    let build = |b: &Builder| {
        let blocks @ [double, increment, halt] = [b.block(), b.block(), b.block()];
        let table = b
            .module()
            .constant("table", blocks.iter().fold(Data::new(), |data, &block| data.address(b.label(block), 0)));
        let (code, total) = (b.variable(b.param(0)), b.variable(b.constant(Type::I64, 1)));
        let dispatch = || {
            let opcode = b.load(Type::U8, b.get(code));
            b.set(code, b.offset(b.get(code), 1));
            b.jump_indirect(b.load(Type::PTR, b.element_address(Type::PTR, b.address(table), opcode)));
        };
        dispatch();
        for (block, addend) in [(double, None), (increment, Some(b.constant(Type::I64, 1)))] {
            b.switch_to(block);
            b.set(total, b.add(b.get(total), addend.unwrap_or_else(|| b.get(total))));
            dispatch();
        }
        b.switch_to(halt);
        b.ret(b.get(total));
    };
    for f in compiled::<fn(*const u8) -> i64>(build) {
        assert_eq!(unsafe { f.call([0, 1, 0, 0, 1, 2].as_ptr()) }, 13);
    }
}

#[test]
fn tail_calls_swap_large_arguments_without_growing_the_stack() {
    let big = Type::array(Type::I64, 3);
    let build = |b: &Builder| {
        let swap = b.module().function("swap", &Signature::new(&[big, big, Type::I64], big));
        let inner = b.module().define(swap);
        let [done, again] = [inner.block(), inner.block()];
        inner.branch(inner.eq(inner.param(2), 0), done, again);
        inner.switch_to(done);
        inner.ret(inner.param(0));
        inner.switch_to(again);
        inner.tail_call(swap, &[inner.param(1), inner.param(0), inner.sub(inner.param(2), 1)]);
        inner.finish().unwrap();
        b.ret(b.field(b.call(swap, &[b.zero(big), b.with_field(b.zero(big), 2, 7), b.param(0)]), 2));
    };
    for f in compiled::<fn(i64) -> i64>(build) {
        assert_eq!(unsafe { [f.call(1_000_000), f.call(1_000_001)] }, [0, 7]);
    }
}

#[test]
fn code_after_a_return_is_dropped() {
    let build = |b: &Builder| {
        let (variable, unused) = (b.variable(b.param(0)), b.block());
        b.ret(b.get(variable));
        b.set(variable, b.add(b.get(variable), 1));
        b.jump(unused);
    };
    for f in compiled::<fn(i64) -> i64>(build) {
        assert_eq!(unsafe { f.call(3) }, 3);
    }
}

#[test]
fn a_panic_runs_the_clean_up() {
    extern "C-unwind" fn throw_at_two(count: i64) {
        if count == 2 {
            panic::resume_unwind(Box::new(count));
        }
    }
    let build = |b: &Builder| {
        let (count, [again, clean_up]) = (b.variable(b.zero(Type::I64)), [b.block(), b.cold_block()]);
        b.jump(again);
        b.switch_to(again);
        b.unwind_to(Some(clean_up));
        b.call((b.param(1), &<fn(i64)>::signature()), &[b.get(count)]);
        b.set(count, b.add(b.get(count), 1));
        b.jump(again);
        b.switch_to(clean_up);
        let (exception, selector) = b.landing_pad(&[]);
        b.store(b.param(0), b.get(count));
        b.resume(exception, selector);
    };
    for f in compiled::<fn(*mut i64, *const ())>(build) {
        let mut seen = 0;
        let call = panic::AssertUnwindSafe(|| unsafe { f.call(&raw mut seen, throw_at_two as *const ()) });
        assert_eq!((panic::catch_unwind(call).unwrap_err().downcast_ref(), seen), (Some(&2_i64), 2));
    }
}

#[test]
fn an_exception_of_cpp_is_caught_by_its_type() {
    let build = |b: &Builder| {
        let module = b.module();
        let import = |name, params: &[Type], result| module.function(name, &Signature::new(params, result));
        let personality = import("__gxx_personality_v0", &[], Type::I32);
        module.set(module.function("f", &<fn(i64) -> i64>::signature()), Attribute::Personality(personality));
        let ([int, long], pad) = (["_ZTIi", "_ZTIl"].map(|name| module.global(name)), b.block());
        let thrown = b.call(import("__cxa_allocate_exception", &[Type::U64], Type::PTR), &[b.constant(Type::U64, 8)]);
        b.store(thrown, b.param(0));
        b.unwind_to(Some(pad));
        b.call(import("__cxa_throw", &[Type::PTR; 3], Type::VOID), &[thrown, b.address(long), b.zero(Type::PTR)]);
        b.unreachable();
        b.unwind_to(None);
        b.switch_to(pad);
        let (exception, selector) = b.landing_pad(&[Some(int), Some(long)]);
        let caught = b.load(Type::I64, b.call(import("__cxa_begin_catch", &[Type::PTR], Type::PTR), &[exception]));
        b.call(import("__cxa_end_catch", &[], Type::VOID), &[]);
        b.ret(b.select(b.eq(selector, b.type_id(Some(long))), caught, 0));
    };
    for f in compiled::<fn(i64) -> i64>(build) {
        assert_eq!(unsafe { f.call(41) }, 41);
    }
}

#[test]
fn setjmp_is_known_to_return_twice() {
    let module = Module::new("test");
    module.function("_setjmp", &<fn(*mut u8) -> i32>::signature());
    assert!(module.to_string().contains("returns_twice"));
}

#[test]
fn code_goes_on_after_a_breakpoint() {
    let module = Module::new("test");
    super::define::<fn()>(&module, "f", |b| {
        b.breakpoint();
        b.ret_void();
    });
    let assembly = module.compile(&Options { emit: Emit::Assembly, ..Options::default() }).unwrap().bytes;
    let assembly = String::from_utf8(assembly).unwrap();
    assert!(assembly.split_once("int3").is_some_and(|(_, rest)| rest.contains("ret")), "{assembly}");
}
