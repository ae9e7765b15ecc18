//! Checks a program's types and builds its module, in one walk.

mod calls;
mod control;
mod debug;
mod expressions;
mod places;
mod printing;
mod runtime;

use std::collections::HashMap;

use hardie::{Attribute, Block, Builder, Data, Module, Signature, Type, Value};

use crate::names::{self, Item, Names, Ty};
use crate::source::{Result, Source, Span};
use crate::syntax::{self, Binding, Kind, Name, Program, Statement};
use places::Place;

/// The function that ends an input of the REPL after an error.
pub const ABANDON: &str = "toy_abandon";

/// What a module is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A whole program, which starts in C's `main`.
    Program,
    /// One input of the REPL, which starts in [`input_symbol`] and exports all that it defines.
    Input,
}

pub fn input_symbol(names: &Names) -> String {
    names.symbol("(input)")
}

/// Builds the module of `program`, and adds what it defines to `names`.
pub fn generate(
    source: &Source,
    program: &Program,
    names: &mut Names,
    purpose: Purpose,
    is_debugged: bool,
) -> Result<Module> {
    let module = Module::new(&source.name);
    names.define_records(&program.records)?;
    let functions =
        program.functions.iter().map(|function| names.define_function(function)).collect::<Result<Vec<_>>>()?;
    let mut unit = Unit {
        module: &module,
        source,
        names,
        purpose,
        is_debugged,
        helpers: HashMap::new(),
        printers: Vec::new(),
        has_called: false,
    };
    unit.describe_records();
    match purpose {
        Purpose::Program => unit.define_start(program)?,
        Purpose::Input => unit.define_input(&program.statements)?,
    }
    for (function, checked) in program.functions.iter().zip(functions) {
        unit.define_function(function, &checked)?;
    }
    unit.define_printers();
    Ok(module)
}

/// What the functions of a module share.
struct Unit<'a> {
    module: &'a Module,
    source: &'a Source,
    names: &'a mut Names,
    purpose: Purpose,
    is_debugged: bool,
    /// The functions of C and of the runtime that are declared so far.
    helpers: HashMap<String, (hardie::Function, Signature)>,
    /// The functions that print a type, and have no body yet.
    printers: Vec<(hardie::Function, Ty)>,
    /// Whether the code so far calls a function of the program, which could then see a global that is not set.
    has_called: bool,
}

/// The value of an expression. `Unit` and `Never` have none.
#[derive(Clone)]
struct Typed {
    ty: Ty,
    value: Option<Value>,
}

impl Typed {
    const UNIT: Typed = Typed { ty: Ty::Unit, value: None };
    const NEVER: Typed = Typed { ty: Ty::Never, value: None };

    fn new(ty: Ty, value: Value) -> Typed {
        Typed { value: (ty != Ty::Unit).then_some(value), ty }
    }
}

/// One function that is being built.
struct Generator<'u, 'a> {
    unit: &'u mut Unit<'a>,
    b: &'u Builder,
    /// `None` outside the program's own functions.
    function: Option<&'u names::Function>,
    /// What each local name has stood for, the innermost last.
    locals: HashMap<String, Vec<Place>>,
    /// The local names, in the order of their declaration.
    declared: Vec<String>,
    /// Where `continue` and `break` lead in each open loop.
    loops: Vec<[Block; 2]>,
}

impl<'a> Unit<'a> {
    /// Gives `function` the body that `build` makes. A mistake of ours comes out when the module is compiled.
    fn build<T>(
        &mut self,
        function: hardie::Function,
        own: Option<&names::Function>,
        build: impl FnOnce(&mut Generator<'_, 'a>) -> T,
    ) -> T {
        let b = self.module.define(function);
        let (locals, declared, loops) = Default::default();
        let built = build(&mut Generator { unit: self, b: &b, function: own, locals, declared, loops });
        _ = b.finish();
        built
    }

    fn hide(&self, symbol: impl Into<hardie::Global>) {
        if self.purpose == Purpose::Program {
            self.module.set(symbol, Attribute::Internal);
        }
    }

    fn define_function(&mut self, function: &syntax::Function, checked: &names::Function) -> Result<()> {
        let Some(body) = &function.body else { return Ok(()) };
        let symbol = self.module.function(&checked.symbol, &checked.signature);
        self.hide(symbol);
        self.build(symbol, Some(checked), |own| {
            if own.unit.is_debugged {
                let (source, name) = (own.unit.source, &function.name);
                own.b.debug_function(
                    &name.text,
                    own.unit.debug_type(&checked.result),
                    &source.name,
                    source.position(name.span).0,
                );
            }
            for (index, ((name, _), ty)) in function.params.iter().zip(&checked.params).enumerate() {
                own.declare_param(name, ty.clone(), index);
            }
            own.give_back(Some(body), body.span.last()).map(drop)
        })
    }

    /// C's `main` sets the globals and calls the program's.
    fn define_start(&mut self, program: &Program) -> Result<()> {
        let start = self.module.function("main", &Signature::new(&[Type::I32, Type::PTR], Type::I32));
        let main = program.functions.iter().find(|function| function.name.text == "main" && function.body.is_some());
        self.build(start, None, |own| {
            if own.unit.is_debugged {
                own.b.debug_function("toy_start", Type::I32, &own.unit.source.name, 1);
            }
            if let Some(stray) = own.set_globals(&program.statements, |_, stray| stray.span.error(STRAY))? {
                return stray.span.error(STRAY);
            }
            let (Some(main), Some(Item::Function(checked))) = (main, own.unit.names.get("main").cloned()) else {
                return Span { start: 0, end: 0 }.error("the program has no `fn main`");
            };
            let arguments = match (&checked.params[..], &checked.result) {
                ([], Ty::Unit | Ty::Int) => Vec::new(),
                ([Ty::Array(element)], Ty::Unit | Ty::Int) if **element == Ty::Str => {
                    vec![own.arguments(main.name.span)]
                }
                _ => return main.name.span.error("`main` takes nothing or a `[str]`, and gives nothing or an `int`"),
            };
            let b = own.b;
            own.locate(main.name.span);
            let status = b.call(b.module().function(&checked.symbol, &checked.signature), &arguments);
            b.ret(if checked.result == Ty::Int { b.convert(status, Type::I32) } else { b.zero(Type::I32) });
            Ok(())
        })
    }

    /// Runs the statements, and prints the value of a last expression.
    fn define_input(&mut self, statements: &syntax::Block) -> Result<()> {
        let input = self.module.function(&input_symbol(self.names), &Signature::new(&[], Type::VOID));
        self.build(input, None, |own| {
            let last = own.set_globals(statements, |own, expression| own.expression(expression, None).map(drop))?;
            if let Some(Typed { ty, value: Some(value) }) = last.map(|last| own.expression(last, None)).transpose()? {
                own.print(&ty, value, true);
                own.print_text("\n");
            }
            own.b.ret_void();
            Ok(())
        })
    }
}

const STRAY: &str = "only `let` and `var` can stand outside a function";

impl Generator<'_, '_> {
    /// Handles the top-level statements, and gives the last expression.
    fn set_globals<'s>(
        &mut self,
        block: &'s syntax::Block,
        run: impl Fn(&mut Self, &syntax::Expression) -> Result<()>,
    ) -> Result<Option<&'s syntax::Expression>> {
        for statement in &block.statements {
            match statement {
                Statement::Let(binding) => self.set_global(binding)?,
                Statement::Expression(expression) => run(self, expression)?,
            }
        }
        Ok(block.result.as_deref())
    }

    fn set_global(&mut self, binding @ &Binding { ref name, is_mutable, .. }: &Binding) -> Result<()> {
        let (ty, value) = self.initial_value(binding)?;
        if let (Kind::Literal(literal), false) = (&binding.value.kind, is_mutable) {
            return self.unit.names.define(name, Item::Constant(literal.clone(), ty));
        }
        let symbol = self.unit.names.symbol(&name.text);
        let flag = self.unit.has_called.then(|| format!("{symbol}.is_set"));
        self.unit
            .names
            .define(name, Item::Global { symbol: symbol.clone(), ty: ty.clone(), is_mutable, flag: flag.clone() })?;
        if let Some(flag) = flag {
            let flag = self.unit.module.variable(&flag, Data::new().zeros(Type::BOOL));
            self.unit.hide(flag);
            self.store(self.b.address(flag), self.b.constant(Type::BOOL, true));
        }
        let global = self.unit.module.variable(&symbol, Data::new().zeros(value.ty()));
        self.unit.hide(global);
        if self.unit.is_debugged {
            let (source, ty) = (self.unit.source, self.unit.debug_type(&ty));
            self.unit.module.debug_global(global, &name.text, ty, &source.name, source.position(name.span).0);
        }
        self.b.store(self.b.address(global), value);
        Ok(())
    }

    fn initial_value(&mut self, binding: &Binding) -> Result<(Ty, Value)> {
        match binding.ty.as_ref().map(|ty| self.unit.names.resolve(ty)).transpose()? {
            Some(ty) => self.value_of(&binding.value, &ty).map(|value| (ty, value)),
            None => self.any_value(&binding.value, None),
        }
    }

    fn bind(&mut self, name: &Name, place: Place) {
        self.locals.entry(name.text.clone()).or_default().push(place);
        self.declared.push(name.text.clone());
    }

    /// Runs `inside`, and then forgets the names that it declared.
    fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.declared.len();
        self.b.open_scope();
        let result = inside(self);
        self.b.close_scope();
        for name in self.declared.drain(count..) {
            self.locals.entry(name).or_default().pop();
        }
        result
    }

    fn layout(&self, ty: &Ty) -> Type {
        self.unit.names.layout(ty)
    }

    fn spell(&self, ty: &Ty) -> String {
        self.unit.names.spell(ty)
    }
}
