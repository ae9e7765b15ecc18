//! A small structured language for the bodies of support functions.

use std::cell::{Cell, RefCell};

use hardie_ir::{
    Align, Attributes, Block, Builder, Flags, Function, Global, IntPredicate, Module, Node, Opcode, Ordering,
    Signature, Type, Value,
};

use super::probe::{call, fetch_add, natural};
use super::{add_bytes, import};

/// What can stand for a value in [`Code`]: a value, a number, the address of a global, or a C string.
pub trait Operand {
    /// The value.
    fn value(&self, code: &Code) -> Value;
}

impl Operand for Value {
    fn value(&self, _: &Code) -> Value {
        *self
    }
}

impl Operand for i64 {
    fn value(&self, code: &Code) -> Value {
        code.int(Type::I64, *self)
    }
}

impl Operand for i32 {
    fn value(&self, code: &Code) -> Value {
        code.int(Type::I32, (*self).into())
    }
}

impl Operand for Global {
    fn value(&self, code: &Code) -> Value {
        let is_thread_local = code.module.borrow().globals[*self].tls.is_some();
        code.build(|builder| match builder.global(*self, 0) {
            address if is_thread_local => builder.apply(Opcode::ThreadLocal, &[address]),
            address => address,
        })
    }
}

impl Operand for &str {
    fn value(&self, code: &Code) -> Value {
        let text = add_bytes(&mut code.module.borrow_mut(), [self.as_bytes(), b"\0"].concat());
        text.value(code)
    }
}

/// A support function that is being written. Its methods nest like expressions, and each access is naturally aligned.
pub struct Code<'a> {
    module: RefCell<&'a mut Module>,
    function: RefCell<Function>,
    block: Cell<Block>,
}

impl<'a> Code<'a> {
    pub(super) fn write(module: &'a mut Module, mut signature: Signature, write: impl FnOnce(&Code)) -> Function {
        signature.attributes |= Attributes::NO_UNWIND | Attributes::NO_INLINE | Attributes::UNWIND_TABLE;
        let function = Function::new(&module.context, module.context.intern_signature(&signature));
        let code = Code { module: module.into(), function: function.into(), block: Block::ENTRY.into() };
        write(&code);
        code.leave();
        let mut function = code.function.into_inner();
        function.remove_unreachable_blocks();
        function
    }

    /// Adds instructions that have no method here.
    pub fn build<T>(&self, build: impl FnOnce(&mut Builder) -> T) -> T {
        build(&mut Builder::new(&mut self.function.borrow_mut(), self.block.get()))
    }

    /// The parameters.
    pub fn params<const N: usize>(&self) -> [Value; N] {
        self.function.borrow().params().try_into().expect("the signature has that many parameters")
    }

    /// An integer or a pointer of type `ty`.
    pub fn int(&self, ty: Type, number: i64) -> Value {
        self.build(|builder| builder.constant(ty, number as u64 & hardie_ir::mask(ty.bits())))
    }

    /// The null pointer.
    pub fn null(&self) -> Value {
        self.int(Type::PTR, 0)
    }

    /// Both operands, where a constant on the right takes the type of the left.
    fn pair(&self, left: impl Operand, right: impl Operand) -> [Value; 2] {
        let (left, right) = (left.value(self), right.value(self));
        let (ty, constant) = self.build(|builder| (builder.ty(left), builder.as_signed(right)));
        [left, constant.map_or(right, |number| self.int(ty, number))]
    }

    /// An operation on two integers.
    pub fn apply(&self, opcode: Opcode, left: impl Operand, right: impl Operand) -> Value {
        let operands = self.pair(left, right);
        self.build(|builder| builder.apply(opcode, &operands))
    }

    /// A compare.
    pub fn is(&self, left: impl Operand, predicate: IntPredicate, right: impl Operand) -> Value {
        let [left, right] = self.pair(left, right);
        self.build(|builder| builder.icmp(predicate, left, right))
    }

    /// One of two values.
    pub fn select(&self, condition: Value, if_true: impl Operand, if_false: impl Operand) -> Value {
        let [if_true, if_false] = self.pair(if_true, if_false);
        self.build(|builder| builder.select(condition, if_true, if_false))
    }

    /// A conversion.
    pub fn cast(&self, opcode: Opcode, value: Value, ty: Type) -> Value {
        self.build(|builder| builder.cast(opcode, value, ty))
    }

    /// The address that lies an `i64` number of bytes from `base`.
    pub fn at(&self, base: impl Operand, bytes: impl Operand) -> Value {
        let node = Node::index(base.value(self), bytes.value(self), 1);
        self.build(|builder| builder.push(node, Type::PTR))
    }

    /// A load.
    pub fn load(&self, ty: Type, address: impl Operand) -> Value {
        let address = address.value(self);
        self.build(|builder| builder.load(ty, address, natural(ty)))
    }

    /// A store.
    pub fn store(&self, address: impl Operand, value: impl Operand) {
        let (address, value) = (address.value(self), value.value(self));
        self.build(|builder| builder.store(address, value, natural(builder.ty(value))));
    }

    /// Applies `opcode` to the `i64` at `address`, in place, and gives the result.
    pub fn update(&self, address: impl Operand, opcode: Opcode, right: impl Operand) -> Value {
        let address = address.value(self);
        let result = self.apply(opcode, self.load(Type::I64, address), right);
        self.store(address, result);
        result
    }

    /// Adds atomically, and gives the old value.
    pub fn fetch_add(&self, address: impl Operand, amount: impl Operand) -> Value {
        let (address, amount) = (address.value(self), amount.value(self));
        self.build(|builder| fetch_add(builder, address, amount))
    }

    /// Keeps accesses from moving past this point, as a signal handler on the same thread needs.
    pub fn signal_fence(&self) {
        self.build(|builder| builder.push(Node::fence(Ordering::SeqCst).with_flags(Flags::SINGLE_THREAD), Type::VOID));
    }

    /// The address of `bytes` bytes on the stack.
    pub fn buffer(&self, bytes: u64) -> Value {
        self.build(|builder| builder.add_slot(bytes, Align::of(8)))
    }

    /// The address of a local variable of at most eight bytes.
    pub fn local(&self, initial: impl Operand) -> Value {
        let address = self.buffer(8);
        self.store(address, initial);
        address
    }

    /// Calls a function of the module.
    pub fn call(&self, callee: Global, arguments: &[&dyn Operand]) -> Value {
        let arguments: Vec<Value> = arguments.iter().map(|argument| argument.value(self)).collect();
        self.build(|builder| call(builder, &self.module.borrow(), callee, &arguments))
    }

    /// Calls the C library's function `name`, which returns a `result`.
    pub fn library(&self, result: Type, name: &str, arguments: &[&dyn Operand]) -> Value {
        self.call_library(result, name, None, arguments)
    }

    /// Like [`Self::library`], for a variadic function of `fixed` parameters that returns an `int`.
    pub fn variadic(&self, name: &str, fixed: u32, arguments: &[&dyn Operand]) -> Value {
        self.call_library(Type::I32, name, Some(fixed), arguments)
    }

    fn call_library(&self, result: Type, name: &str, variadic: Option<u32>, arguments: &[&dyn Operand]) -> Value {
        let arguments: Vec<Value> = arguments.iter().map(|argument| argument.value(self)).collect();
        let types: Vec<Type> = arguments.iter().map(|&argument| self.function.borrow().ty(argument)).collect();
        let module = &mut *self.module.borrow_mut();
        let fixed = &types[..variadic.map_or(types.len(), |count| count as usize)];
        let declared = module.context.intern_signature(&Signature { variadic, ..Signature::new(result, fixed) });
        let callee = import(module, name, declared);
        // The module may have a body for it, which is instrumented.
        let attributes = Attributes::NO_UNWIND | Attributes::NO_INLINE | Attributes::NO_BUILTIN;
        let site =
            module.context.intern_signature(&Signature { variadic, attributes, ..Signature::new(result, &types) });
        self.build(|builder| {
            let address = builder.global(callee, 0);
            builder.call(site, result, address, &arguments)
        })
    }

    /// Has `handler` called in the child of each `fork`, as long as this code is loaded.
    pub fn on_fork(&self, handler: Global) {
        self.library(Type::I32, "pthread_atfork", &[&self.null(), &self.null(), &handler]);
    }

    /// Prints a line to standard error, with `printf`'s conversions.
    pub fn warn(&self, format: &str, arguments: &[&dyn Operand]) {
        let format = format!("hardie: {format}\n");
        self.variadic("dprintf", 2, &[&[&2 as &dyn Operand, &format.as_str()], arguments].concat());
    }

    /// The value of an environment variable, or null. A set-user-ID program has none.
    pub fn setting(&self, name: &str) -> Value {
        self.library(Type::PTR, "secure_getenv", &[&name])
    }

    /// The number from 1 to `most` that an environment variable holds. Without one it is `default`, and for any other
    /// text there is a warning too.
    pub fn number_setting(&self, name: &str, default: i64, most: i64) -> Value {
        let (text, result, end) = (self.setting(name), self.local(default), self.buffer(8));
        self.when(self.is(text, IntPredicate::Ne, 0), || {
            let number = self.library(Type::I64, "strtoul", &[&text, &end, &10]);
            let has_rest = self.is(self.load(Type::I8, self.load(Type::PTR, end)), IntPredicate::Ne, 0);
            let is_outside = self.is(self.apply(Opcode::Sub, number, 1), IntPredicate::Uge, most);
            let is_bad = self.apply(Opcode::Or, has_rest, is_outside);
            let warning = format!("{name} is not a number from 1 to {most}, so {default} is used");
            self.when(is_bad, || self.warn(&warning, &[]));
            self.store(result, self.select(is_bad, default, number));
        });
        self.load(Type::I64, result)
    }

    /// Runs `body` if `condition` holds.
    pub fn when(&self, condition: Value, body: impl FnOnce()) {
        let after = self.enter_if(condition);
        body();
        self.jump(after, after);
    }

    /// Runs `body` as long as `condition` holds.
    pub fn repeat(&self, condition: impl FnOnce() -> Value, body: impl FnOnce()) {
        let top = self.build(|builder| builder.add_block());
        self.jump(top, top);
        let after = self.enter_if(condition());
        body();
        self.jump(top, after);
    }

    /// Runs `body` on each `i64` from 0 up to `count`.
    pub fn count(&self, count: impl Operand, body: impl FnOnce(Value)) {
        let (count, index) = (count.value(self), self.local(0i64));
        self.repeat(
            || self.is(self.load(Type::I64, index), IntPredicate::Ult, count),
            || {
                body(self.load(Type::I64, index));
                self.update(index, Opcode::Add, 1);
            },
        );
    }

    /// Runs `body` on each node of a list. `head` points to the first, and each begins with a pointer to the next.
    pub fn each_node(&self, head: impl Operand, body: impl FnOnce(Value)) {
        let node = self.local(self.load(Type::PTR, head));
        self.repeat(
            || self.is(self.load(Type::PTR, node), IntPredicate::Ne, 0),
            || {
                let current = self.load(Type::PTR, node);
                body(current);
                self.store(node, self.load(Type::PTR, current));
            },
        );
    }

    /// Puts `node` first in such a list.
    pub fn push_node(&self, head: Global, node: Value) {
        self.store(node, self.load(Type::PTR, head));
        self.store(head, node);
    }

    /// Returns `result`.
    pub fn give(&self, result: impl Operand) {
        let result = result.value(self);
        self.end_with_return(Some(result));
    }

    /// Returns nothing, or zero. So does the end of the function.
    pub fn leave(&self) {
        let ty = self.module.borrow().context.signature(self.function.borrow().signature).result.ty;
        self.end_with_return((ty != Type::VOID).then(|| self.int(ty, 0)));
    }

    /// [Leaves](Self::leave) if `condition` holds.
    pub fn leave_if(&self, condition: Value) {
        self.when(condition, || self.leave());
    }

    fn end_with_return(&self, result: Option<Value>) {
        self.build(|builder| builder.ret(result));
        self.block.set(self.build(|builder| builder.add_block()));
    }

    /// Goes on where `condition` holds, and returns the block for the other case.
    fn enter_if(&self, condition: Value) -> Block {
        let [inside, outside] = self.build(|builder| [builder.add_block(), builder.add_block()]);
        self.build(|builder| builder.branch(condition, inside, outside));
        self.block.set(inside);
        outside
    }

    fn jump(&self, target: Block, next: Block) {
        self.build(|builder| builder.jump(target));
        self.block.set(next);
    }
}
