//! The same callees and callers, made with the builder.

use hardie::{Access, Attribute, Builder, Function, Module, Signature, Type, Value};

use super::{Cell, Exchange, Object};

fn declare(module: &Module, index: usize, exchange: &Exchange) -> Function {
    let params: Vec<Type> = exchange.arguments[..exchange.fixed].iter().map(|object| object.ty).collect();
    let make = if exchange.fixed < exchange.arguments.len() { Signature::variadic } else { Signature::new };
    module.function(&format!("f{index}"), &make(&params, exchange.result.ty))
}

fn constant(b: &Builder, cell: &Cell) -> Value {
    match cell.scalar.1 {
        ty if ty.is_float() => b.constant(ty, cell.number as f64 + 0.5),
        ty => b.convert(b.constant(Type::I128, cell.number), ty),
    }
}

fn define(b: &Builder, object: &Object) -> Value {
    let slot = b.slot(object.ty);
    for cell in &object.cells {
        b.store_with(b.offset(slot, cell.offset), constant(b, cell), Access::new().align(1));
    }
    b.load(object.ty, slot)
}

fn puts(b: &Builder, text: &str) {
    b.call(b.module().function("puts", &Signature::new(&[Type::PTR], Type::I32)), &[b.string(text)]);
}

fn check(b: &Builder, index: usize, object: &Object, value: Value) {
    let slot = b.slot(object.ty);
    b.store(slot, value);
    for cell in &object.cells {
        let found = b.load_with(cell.scalar.1, b.offset(slot, cell.offset), Access::new().align(1));
        let [wrong, next] = [b.cold_block(), b.block()];
        b.branch(b.eq(found, constant(b, cell)), next, wrong);
        b.switch_to(wrong);
        puts(b, &format!("f{index}: {} is wrong", cell.path));
        b.jump(next);
        b.switch_to(next);
    }
}

pub fn callees(exchanges: &[Exchange]) -> Module {
    let module = Module::new("callees");
    for (index, exchange @ Exchange { arguments, fixed, result }) in exchanges.iter().enumerate() {
        let b = module.define(declare(&module, index, exchange));
        let list = (*fixed < arguments.len()).then(|| b.va_start());
        for (position, object) in arguments.iter().enumerate() {
            let value =
                list.filter(|_| position >= *fixed).map_or_else(|| b.param(position), |list| b.va_arg(list, object.ty));
            check(&b, index, object, value);
        }
        b.ret(define(&b, result));
        b.finish().unwrap();
    }
    module
}

pub fn callers(exchanges: &[Exchange]) -> Module {
    let module = Module::new("callers");
    let main = module.define(module.function("main", &Signature::new(&[], Type::I32)));
    for (index, exchange) in exchanges.iter().enumerate() {
        let caller = module.function(&format!("call{index}"), &Signature::new(&[], Type::VOID));
        module.set(caller, Attribute::NeverInline);
        let b = module.define(caller);
        let arguments: Vec<Value> = exchange.arguments.iter().map(|object| define(&b, object)).collect();
        check(&b, index, &exchange.result, b.call(declare(&module, index, exchange), &arguments));
        b.ret_void();
        b.finish().unwrap();
        main.call(caller, &[]);
    }
    puts(&main, "done");
    main.ret(0);
    main.finish().unwrap();
    module
}
