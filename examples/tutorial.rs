//! A compiler for a small Lisp.

#![allow(unsafe_code, reason = "calling compiled code")]

use std::collections::HashMap;
use std::error::Error;
use std::process::Command;

use hardie::{Builder, Jit, Module, Options, Signature, Type, Value, Variable};

const PROGRAM: &str = "
    (def fib (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
    (def main ()
        (set n 10)
        (while (< n 13) (print (fib n)) (set n (+ n 1)))
        0)";

enum Form {
    Word(String),
    List(Vec<Form>),
}

fn parse(text: &str) -> Result<Vec<Form>, String> {
    let (mut open, mut forms) = (Vec::new(), Vec::new());
    for word in text.replace('(', " ( ").replace(')', " ) ").split_whitespace() {
        match word {
            "(" => open.push(std::mem::take(&mut forms)),
            ")" => {
                let list = std::mem::replace(&mut forms, open.pop().ok_or("a `)` has no `(`")?);
                forms.push(Form::List(list));
            }
            _ => forms.push(Form::Word(word.into())),
        }
    }
    if open.is_empty() { Ok(forms) } else { Err("a `(` has no `)`".into()) }
}

struct Generator<'a> {
    b: &'a Builder,
    variables: HashMap<&'a str, Variable>,
}

fn signature(count: usize) -> Signature {
    Signature::new(&vec![Type::I64; count], Type::I64)
}

fn compile(text: &str) -> Result<Module, Box<dyn Error>> {
    let module = Module::new("program.lisp");
    for form in parse(text)? {
        let Form::List(parts) = &form else { return Err("expected a function".into()) };
        let [Form::Word(keyword), Form::Word(name), Form::List(params), body @ ..] = &parts[..] else {
            return Err("expected a name and parameters".into());
        };
        if keyword != "def" {
            return Err("expected `def`".into());
        }
        let b = module.define(module.function(name, &signature(params.len())));
        let mut generator = Generator { b: &b, variables: HashMap::new() };
        for (index, param) in params.iter().enumerate() {
            let Form::Word(name) = param else { return Err("a parameter must be a name".into()) };
            generator.variables.insert(name, b.variable(b.param(index)));
        }
        b.ret(generator.sequence(body)?);
        b.finish()?;
    }
    Ok(module)
}

impl<'a> Generator<'a> {
    fn sequence(&mut self, forms: &'a [Form]) -> Result<Value, String> {
        forms.iter().try_fold(self.b.zero(Type::I64), |_, form| self.expression(form))
    }

    fn expression(&mut self, form: &'a Form) -> Result<Value, String> {
        match form {
            Form::Word(word) => match (word.parse::<i64>(), self.variables.get(word.as_str())) {
                (Ok(number), _) => Ok(self.b.constant(Type::I64, number)),
                (_, Some(&variable)) => Ok(self.b.get(variable)),
                _ => Err(format!("there is no variable `{word}`")),
            },
            Form::List(parts) => match &parts[..] {
                [Form::Word(head), Form::Word(name), value] if head == "set" => self.assignment(name, value),
                [Form::Word(head), test, yes, no] if head == "if" => self.conditional(test, [yes, no]),
                [Form::Word(head), test, body @ ..] if head == "while" => self.repetition(test, body),
                [Form::Word(head), arguments @ ..] => self.call(head, arguments),
                _ => Err("a list must start with a name".into()),
            },
        }
    }

    fn call(&mut self, name: &str, arguments: &'a [Form]) -> Result<Value, String> {
        let (b, module) = (self.b, self.b.module());
        let values = arguments.iter().map(|form| self.expression(form)).collect::<Result<Vec<_>, _>>()?;
        Ok(match (name, &values[..]) {
            ("+", &[x, y]) => b.add(x, y),
            ("-", &[x, y]) => b.sub(x, y),
            ("*", &[x, y]) => b.mul(x, y),
            ("<", &[x, y]) => b.convert(b.lt(x, y), Type::I64),
            ("print", &[x]) => {
                let printf = module.function("printf", &Signature::variadic(&[Type::PTR], Type::I32));
                b.call(printf, &[b.string("%ld\n"), x]);
                x
            }
            _ => b.call(module.function(name, &signature(values.len())), &values),
        })
    }
}

impl<'a> Generator<'a> {
    fn assignment(&mut self, name: &'a str, form: &'a Form) -> Result<Value, String> {
        let (b, value) = (self.b, self.expression(form)?);
        b.set(*self.variables.entry(name).or_insert_with(|| b.variable(value)), value);
        Ok(value)
    }

    fn conditional(&mut self, test: &'a Form, forms: [&'a Form; 2]) -> Result<Value, String> {
        let (b, test) = (self.b, self.expression(test)?);
        let (result, blocks, end) = (b.variable(test), [b.block(), b.block()], b.block());
        b.branch(b.ne(test, 0), blocks[0], blocks[1]);
        for (block, form) in blocks.into_iter().zip(forms) {
            b.switch_to(block);
            b.set(result, self.expression(form)?);
            b.jump(end);
        }
        b.switch_to(end);
        Ok(b.get(result))
    }

    fn repetition(&mut self, test: &'a Form, body: &'a [Form]) -> Result<Value, String> {
        let b = self.b;
        let [top, inside, end] = [b.block(), b.block(), b.block()];
        b.jump(top);
        b.switch_to(top);
        b.branch(b.ne(self.expression(test)?, 0), inside, end);
        b.switch_to(inside);
        self.sequence(body)?;
        b.jump(top);
        b.switch_to(end);
        Ok(b.zero(Type::I64))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut jit = Jit::default();
    jit.add(compile(PROGRAM)?)?;
    let fib = jit.function::<fn(i64) -> i64>("fib")?;
    // SAFETY: `fib` only computes.
    assert_eq!(unsafe { fib.call(30) }, 832_040);

    let executable = std::env::current_exe()?.with_file_name("fibonacci");
    let object = executable.with_extension("o");
    std::fs::write(&object, compile(PROGRAM)?.compile(&Options::default())?.bytes)?;
    assert!(Command::new("cc").arg(&object).arg("-o").arg(&executable).status()?.success());
    assert_eq!(Command::new(&executable).output()?.stdout, b"55\n89\n144\n");

    println!("{}", compile(PROGRAM)?);
    Ok(())
}
