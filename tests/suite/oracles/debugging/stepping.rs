//! Steps through random C programs. Each value that gdb shows in optimized code must be one that the variable has on that
//! line, under the same chain of calls, in the unoptimized program.

use std::collections::BTreeSet;
use std::fmt::Write;

use hardie::Level;
use hardie_generator::random_bytes;

use super::{Subject, sample};
use crate::random::seeds;

/// Writes a program in which a line has at most one assignment, so that its variables keep their values until it ends.
struct Author {
    choices: std::vec::IntoIter<u8>,
    text: String,
    /// What can be read, and whether it can be assigned.
    names: Vec<(String, bool)>,
    count: usize,
    functions: usize,
}

impl Author {
    fn pick(&mut self, count: usize) -> usize {
        usize::from(self.choices.next().unwrap_or(0)) % count
    }

    fn line(&mut self, text: &str) {
        writeln!(self.text, "{text}").unwrap();
    }

    fn fresh(&mut self) -> String {
        self.count += 1;
        format!("v{}", self.count)
    }

    fn expression(&mut self, depth: u32) -> String {
        let (choice, name) = (self.pick(8), self.pick(self.names.len()));
        match choice {
            0 => format!("{}u", self.pick(200)),
            3.. if depth > 0 => {
                let (left, right) = (self.expression(depth - 1), self.expression(depth - 1));
                match self.pick(8) {
                    0 => format!("({left} >> {})", self.pick(7) + 1),
                    1 => format!("({left} % {}u)", self.pick(20) + 2),
                    operator => format!("((unsigned){left} {} {right})", ["+", "+", "-", "*", "^", "&"][operator - 2]),
                }
            }
            _ => self.names[name].0.clone(),
        }
    }

    fn block(&mut self, depth: u32) {
        let known = self.names.len();
        (0..self.pick(3) + 2).for_each(|_| self.statement(depth));
        self.names.truncate(known);
    }

    fn statement(&mut self, depth: u32) {
        let (value, other, name) = (self.expression(2), self.expression(1), self.fresh());
        let assignable: Vec<String> = self.names.iter().filter(|own| own.1).map(|own| own.0.clone()).collect();
        let target = &assignable[self.pick(assignable.len())];
        match self.pick(if depth == 0 { 8 } else { 15 }) {
            0 => {
                let ty = ["unsigned", "unsigned long", "unsigned char", "unsigned short"][self.pick(4)];
                self.line(&format!("{ty} {name} = {value};"));
                self.names.push((name, true));
            }
            1 => {
                self.line(&format!("struct pair {name} = {{{value}, {other}}};"));
                self.names.extend(["first", "second"].map(|field| (format!("{name}.{field}"), true)));
            }
            2 => self.line(&format!("sink = {value};")),
            3 if self.functions > 0 => {
                let callee = self.pick(self.functions);
                self.line(&format!("{target} = f{callee}({value}, {other});"));
            }
            4 => self.line(&format!("{target} += table[{other} & 63];")),
            7 => self.line(&format!(
                r#"__asm__("add %k1, %k0; xor %%ecx, %%ecx" : "+r"({target}) : "r"((unsigned){other}) : "rcx", "cc");"#
            )),
            8 | 9 => {
                self.line(&format!("if ({value} & 2) {{"));
                self.block(depth - 1);
                self.line("} else {");
                self.block(0);
                self.line("}");
            }
            10 | 11 => self.repeat(name, &other, depth),
            12 | 13 => self.sweep(&name, &other, target),
            14 => {
                self.line(&format!("switch ({value} & 3) {{"));
                for (label, end) in [("case 0", ""), ("case 1", "break;"), ("default", "")] {
                    self.line(&format!("{label}: {{"));
                    self.block(0);
                    self.line(&format!("{end}\n}}"));
                }
                self.line("}");
            }
            _ => self.line(&format!("{target} = {value};")),
        }
    }

    fn repeat(&mut self, counter: String, bound: &str, depth: u32) {
        let limit = self.fresh();
        let bound = if self.pick(3) == 0 { "3".into() } else { format!("{bound} % 5") };
        self.line(&format!("unsigned {limit} = {bound};\nunsigned {counter} = 0;\nwhile ({counter} < {limit}) {{"));
        self.names.push((counter.clone(), false));
        self.block(depth - 1);
        if self.pick(3) == 0 {
            let condition = self.expression(1);
            self.line(&format!("if (({condition} & 3) == 1)\nbreak;"));
        }
        self.line(&format!("{counter}++;\n}}"));
    }

    /// A loop that can be vectorized. Its count runs both the vector loop and the rest.
    fn sweep(&mut self, counter: &str, bound: &str, target: &str) {
        let [limit, element, sum] = [(); 3].map(|()| self.fresh());
        self.line(&format!(
            "unsigned {limit} = {bound} % 13 + 7;\nunsigned {sum} = {target};\nunsigned {counter} = 0;"
        ));
        self.line(&format!("while ({counter} < {limit}) {{\nunsigned {element} = table[{counter}] + {counter};"));
        if self.pick(2) == 0 {
            self.line(&format!("table[{counter}] = {element} ^ {limit};"));
        }
        self.line(&format!("{sum} += {element};\n{counter}++;\n}}\n{target} = {sum};"));
        self.names.extend([(counter.into(), false), (sum, true)]);
    }

    fn function(&mut self) {
        let prefix = ["static inline", "static", "__attribute__((noinline))"][self.pick(3)];
        let parameters = [self.fresh(), self.fresh()];
        self.line(&format!(
            "{prefix} unsigned f{}(unsigned {}, unsigned {}) {{",
            self.functions, parameters[0], parameters[1]
        ));
        self.names = parameters.map(|name| (name, true)).into();
        (0..self.pick(3) + 3).for_each(|_| self.statement(2 - self.functions.min(1) as u32));
        let (first, second) = (self.expression(2), self.expression(2));
        self.line(&format!("return {first} + {second};\n}}"));
        self.functions += 1;
    }
}

fn program(seed: u64) -> String {
    let choices = random_bytes(seed, 4096).into_iter();
    let mut author = Author { choices, text: String::new(), names: Vec::new(), count: 0, functions: 0 };
    author.line("struct pair { unsigned first; unsigned long second; };\nvolatile unsigned sink = 77;\nunsigned table[64] = {5, 9, 1};");
    (0..3).for_each(|_| author.function());
    author.line("int main(void) {\nsink = f0(sink, 3);\nsink = f1(sink, sink);\nsink = f2(sink, 14);\nreturn 0;\n}");
    author.text
}

/// Each line that was reached, joined with those of its callers, with a variable and a value that it had there.
fn trace(text: &str, level: Level) -> BTreeSet<(String, String, String)> {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::write(scratch.path().join("random.c"), text).unwrap();
    let subject = Subject::build(&scratch.path().join("random.c"), level, &[]);
    let printed = subject.debug("gdb", &[&format!("source {}", sample("trace.py").display())]);
    assert!(printed.contains("@ done"), "{printed}");
    let fact = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["@", place, name, value] => Some((place.into(), name.into(), value.into())),
        _ => None,
    };
    printed.lines().filter_map(fact).collect()
}

#[test]
fn optimized_code_shows_only_true_values() {
    let mut compared = 0;
    for seed in seeds(5) {
        let text = program(seed);
        let (truth, shown) = (trace(&text, Level::O0), trace(&text, Level::O2));
        // An instruction may run early, for a line that the call then does not reach.
        let reached: BTreeSet<_> = truth.iter().map(|fact| &fact.0).collect();
        let shown: Vec<_> = shown.iter().filter(|fact| reached.contains(&fact.0)).collect();
        let wrong: Vec<_> = shown.iter().filter(|fact| !truth.contains(fact)).collect();
        let numbered: String = (1..).zip(text.lines()).map(|(number, line)| format!("{number:3} {line}\n")).collect();
        assert!(wrong.is_empty(), "seed {seed} shows {wrong:?} in\n{numbered}");
        compared += shown.len();
    }
    println!("{compared} values were compared");
    assert!(compared > 50, "only {compared} values were shown");
}
