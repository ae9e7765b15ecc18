//! Passes of the user's own.

use std::sync::{Arc, Mutex};

use hardie::ir::{self, Opcode};
use hardie::{CustomPass, Jit, Level, Module, Options, Place, Type};

use super::define;

/// `f` returns its parameter times 3, by way of a slot.
fn module() -> Module {
    let module = Module::new("test");
    define::<fn(i64) -> i64>(&module, "f", |b| {
        let slot = b.slot(Type::I64);
        b.store(slot, b.param(0));
        b.ret(b.mul(b.load(Type::I64, slot), 3));
    });
    module
}

fn with(level: Level, passes: impl IntoIterator<Item = CustomPass>) -> Options {
    let mut options = Options::at(level);
    options.optimizer.custom.extend(passes);
    options
}

#[test]
fn passes_run_at_their_places() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let observer = |name, place| {
        let log = log.clone();
        CustomPass::new(name, place, move |function, _| {
            log.lock().unwrap().push((name, function.slots().count()));
            Ok(())
        })
    };
    let (before, after) = (Place::before("sroa").unwrap(), Place::after("sroa").unwrap());
    let passes = [
        observer("end", Place::End),
        observer("after", after),
        observer("before", before),
        observer("start", Place::Start),
    ];
    let run = |level| {
        module().compile(&with(level, passes.clone())).map(|_| std::mem::take(&mut *log.lock().unwrap())).unwrap()
    };
    assert_eq!(run(Level::O0), [("start", 1), ("end", 1)]);
    let optimized = run(Level::O2);
    assert_eq!(
        (&optimized[..3], optimized.last()),
        (&[("start", 1), ("before", 1), ("after", 0)][..], Some(&("end", 0)))
    );
    assert!(Place::after("sora").unwrap_err().message().contains("there is no pass `sora`"));
}

#[test]
fn a_pass_adds_globals_and_calls() {
    let tracer = |place| {
        CustomPass::with_setup("trace", place, |module, _| {
            let signature = module.context.intern_signature(&ir::Signature::new(ir::Type::I64, &[ir::Type::I64]));
            let (labs, last) =
                (module.import_function("labs", signature), module.add_zeroed("last", 8, ir::Align::of(8)));
            Ok(move |function: &mut ir::Function, _: hardie::PassContext| {
                let code = &mut ir::Builder::new(function, ir::Block::ENTRY);
                let (argument, callee, address) = (code.params()[0], code.global(labs, 0), code.global(last, 0));
                let magnitude = code.call(signature, ir::Type::I64, callee, &[argument]);
                code.store(address, magnitude, ir::Align::of(8));
                Ok(())
            })
        })
    };
    for (level, place) in [(Level::O0, Place::Start), (Level::O2, Place::Start), (Level::O2, Place::End)] {
        let mut jit = Jit::new(with(level, [tracer(place)]));
        jit.add(module()).unwrap();
        assert_eq!(unsafe { jit.function::<fn(i64) -> i64>("f").unwrap().call(-7) }, -21);
        assert_eq!(unsafe { *jit.address("last").unwrap().cast::<i64>() }, 7);
    }
}

#[test]
fn a_pass_that_breaks_the_ir_is_named() {
    let vandal = CustomPass::new("vandal", Place::after("simplify").unwrap(), |function, _| {
        let product = function.values().find(|&value| function.opcode(value) == Opcode::Mul);
        product.into_iter().for_each(|product| function.set_type(product, ir::Type::F32));
        Ok(())
    });
    let error = module().compile(&with(Level::O2, [vandal])).unwrap_err().to_string();
    assert!(error.starts_with("in `@f`: the pass `vandal` failed: `mul` cannot take"), "{error}");
}
