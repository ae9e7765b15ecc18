//! Tests of the reader.

mod constructs;
mod damage;
mod errors;
mod expansions;
mod layouts;
mod linking;

use hardie_ir::interpret::{Data, Interpreter};
use hardie_ir::{Bodies, Error, Function, Global, IdVec, Module, print};
use hardie_reader::{Options, Reader, read};

const EVERYTHING: &str = include_str!("../inputs/everything.ll");
const EVERYTHING_BITCODE: &[u8] = include_bytes!("../inputs/everything.bc");

/// A module with all its bodies.
struct Loaded {
    module: Module,
    bodies: IdVec<Global, Option<Function>>,
}

fn load_with(input: &[u8], options: &Options) -> Result<Loaded, Error> {
    load_bodies(read(input, options)?)
}

fn load_bodies((module, reader): (Module, Reader)) -> Result<Loaded, Error> {
    let has_body = |global| module.globals[global].function().is_some_and(|function| function.defined);
    let bodies = module.globals.ids().map(|global| has_body(global).then(|| reader.load(&module, global)).transpose());
    Ok(Loaded { bodies: bodies.collect::<Result<_, _>>()?, module })
}

fn try_load(input: impl AsRef<[u8]>) -> Result<Loaded, Error> {
    load_with(input.as_ref(), &Options::default())
}

#[track_caller]
fn load(input: impl AsRef<[u8]>) -> Loaded {
    try_load(&input).unwrap_or_else(|error| panic!("{}", hardie_reader::render(&error, "input", input.as_ref())))
}

impl Loaded {
    fn global(&self, name: &str) -> Global {
        self.module.global_named(name).expect("the global exists")
    }

    fn printed(&self) -> String {
        let text = |(global, body): (Global, &Option<Function>)| {
            let mut text = String::new();
            print::function(&self.module, global, body.as_ref()?, &mut text);
            Some(text)
        };
        let (texts, mut out): (IdVec<Global, _>, _) = (self.bodies.entries().map(text).collect(), String::new());
        print::module(&self.module, |_| true, |global| texts[global].as_deref(), &mut out);
        out
    }

    /// The result of a function of at most 16 bytes, none of them poison.
    #[track_caller]
    fn call(&self, name: &str, arguments: &[u128]) -> u128 {
        let arguments: Vec<Data> = arguments.iter().map(|argument| Data::from_bytes(&argument.to_le_bytes())).collect();
        let result = Interpreter::new(&self.module, &self.bodies).unwrap().call(self.global(name), &arguments).unwrap();
        assert!(!result.has_poison(), "`@{name}` gives poison");
        result.bytes().iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
    }
}
