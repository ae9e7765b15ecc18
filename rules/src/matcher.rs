//! Turns left sides into Rust.
//!
//! The generated code dispatches on the root's opcode. Each operand's opcode, and a compare's predicate, then selects a
//! bit set of the patterns that accept it. Only the intersection is tried, in the order of the rules, so the cost
//! barely grows with their number and no code is duplicated.

use std::collections::BTreeMap;

use hardie_ir::{Opcode, Type};

use crate::term::type_code;
use crate::{Binding, Error, Operation, Predicate, Rule, Term, TypeTest};

/// Describes the function to generate: `pub fn NAME(cx: &mut CONTEXT, root: Value) -> Option<OUTPUT>`.
///
/// Include the code in a module of its own, where the named types and `Flags`, `Opcode`, `Type`, `Value` and the
/// predicates of `hardie_ir` are in scope. The code calls these methods of the context, each on a `Value`:
///
/// | Method | Gives |
/// |---|---|
/// | `opcode` | The `Opcode` of an operand. To hide its node from all patterns, answer `Opcode::Param` |
/// | `node` | The `Node` of the root, or of an operand that is not hidden, with current operands |
/// | `ty` | Its `Type` |
/// | `constant` | `Option<CONSTANT>`, for `#n`. Asked only of `Const`, `WideConst`, `Zero` and `Compound` |
/// | `is_literal(value, i64)` | Whether such a constant is that number |
/// | `has_one_use` | For `.once` |
pub struct Matcher<'a> {
    /// The function's name.
    pub name: &'a str,
    /// The context's type, such as `Selector<'_>` or `impl Rewriter`.
    pub context: &'a str,
    /// The type of a `#constant`.
    pub constant: &'a str,
    /// The type of a rule's result.
    pub output: &'a str,
    /// Whether the input has its constants on the right wherever it can, so that the other order need not be matched.
    pub constants_on_right: bool,
}

const CONSTANT_OPCODES: &str = "Opcode::Const | Opcode::WideConst | Opcode::Zero | Opcode::Compound";
const ALLOW: &str = "#[allow(unused, clippy::all)]";

/// One order of a rule's commutative operands.
struct Candidate<'a> {
    index: usize,
    rule: &'a Rule,
    pattern: Operation,
}

impl Matcher<'_> {
    /// The Rust source of the matcher.
    ///
    /// For each rule and its position, `action` gives the body of a function that returns `Option<OUTPUT>`. It sees `cx`,
    /// `root` and the rule's [bindings](Binding). After `None`, matching goes on.
    pub fn generate(
        &self,
        rules: &[Rule],
        mut action: impl FnMut(usize, &Rule) -> Result<String, String>,
    ) -> Result<String, Error> {
        let mut code = String::new();
        let mut roots = BTreeMap::<Opcode, Vec<Candidate>>::new();
        for (index, rule) in rules.iter().enumerate() {
            code += &self.action_function(index, rule, &action(index, rule).map_err(|cause| rule.error(&cause))?);
            for variant in self.variants(&rule.pattern, rule) {
                if let Term::Operation(pattern) = variant {
                    roots.entry(pattern.opcode).or_default().push(Candidate { index, rule, pattern });
                }
            }
        }
        let Self { name, context, output, .. } = self;
        let mut arms = String::new();
        for (opcode, candidates) in &roots {
            let function = format!("{name}_{opcode:?}").to_lowercase();
            arms += &format!("        Opcode::{opcode:?} => {function}(cx, root),\n");
            code += &format!("{ALLOW}\n#[inline(never)]\n");
            code += &format!("fn {function}(cx: &mut {context}, root: Value) -> Option<{output}> {{\n");
            code += "    let (v, n) = (root, cx.node(root));\n";
            for chunk in candidates.chunks(64) {
                code += &self.dispatch(chunk)?;
            }
            code += "    None\n}\n\n";
        }
        code += &format!("/// Applies the first rule that matches `root`.\n{ALLOW}\n#[inline]\n");
        code += &format!("pub fn {name}(cx: &mut {context}, root: Value) -> Option<{output}> {{\n");
        Ok(code + &format!("    match cx.node(root).opcode {{\n{arms}        _ => None,\n    }}\n}}\n"))
    }

    fn action_function(&self, index: usize, rule: &Rule, body: &str) -> String {
        let parameter = |(name, binding)| match binding {
            Binding::Constant => format!(", {name}: {}, {name}_value: Value", self.constant),
            other => format!(", {name}: {other:?}"),
        };
        let parameters: String = rule.bindings().into_iter().map(parameter).collect();
        let Self { name, context, output, .. } = self;
        let head = format!("fn {name}_{index}(cx: &mut {context}, root: Value{parameters}) -> Option<{output}>");
        format!("// {}: {}\n{ALLOW}\n{head} {{\n    {body}\n}}\n\n", rule.place, rule.name)
    }

    /// `term` in every order of its commutative operands that can matter.
    fn variants(&self, term: &Term, rule: &Rule) -> Vec<Term> {
        let Term::Operation(operation) = term else { return vec![term.clone()] };
        let mut variants = vec![operation.clone()];
        for (position, operand) in operation.operands.iter().enumerate() {
            let choices = self.variants(operand, rule);
            let with_choice = |(variant, choice): (&Operation, &Term)| {
                let mut variant = variant.clone();
                variant.operands[position] = choice.clone();
                variant
            };
            let pairs = variants.iter().flat_map(|variant| choices.iter().map(move |choice| (variant, choice)));
            variants = pairs.map(with_choice).collect();
        }
        if self.order_matters(operation, rule) {
            variants.extend(variants.clone().iter().filter_map(Operation::commuted));
        }
        variants.into_iter().map(Term::Operation).collect()
    }

    fn order_matters(&self, operation: &Operation, rule: &Rule) -> bool {
        let [left, right] = &operation.operands[..] else { return false };
        let names = rule.pattern.names();
        let is_free = |term: &Term| match term {
            Term::Value(name, None) => names.iter().filter(|(other, _)| other == name).count() <= 1,
            _ => false,
        };
        let is_directed = match operation.predicate {
            Some(Predicate::Int(relation)) => relation.swapped() != relation,
            Some(Predicate::Float(relation)) => relation.swapped() != relation,
            _ => false,
        };
        let is_symmetric = left == right || (is_free(left) && is_free(right) && rule.guard.is_none());
        (is_directed || !is_symmetric) && !(self.constants_on_right && right.is_constant())
    }

    /// Tries up to 64 candidates that share their root's opcode.
    fn dispatch(&self, candidates: &[Candidate]) -> Result<String, Error> {
        let mut code = String::from("    let mut candidates = u64::MAX;\n");
        let first = &candidates[0].pattern;
        for position in 0..first.operands.len() {
            code += &format!("    let v{position} = n.operands()[{position}];\n");
            let keys = candidates.iter().map(|candidate| opcode_key(&candidate.pattern.operands[position]));
            code += &narrow(&format!("cx.opcode(v{position})"), keys);
            let keys = candidates.iter().map(|candidate| condition_key(&candidate.pattern.operands[position]));
            code += &narrow(&format!("cx.ty(v{position}) == Type::I1"), keys);
        }
        code += &narrow(&predicate_code(first, "n"), candidates.iter().map(|each| predicate_key(&each.pattern)));
        code += &format!("    candidates &= {:#x};\n", u64::MAX >> (64 - candidates.len()));
        code += "    while candidates != 0 {\n        let next = candidates.trailing_zeros();\n";
        code += "        candidates &= candidates - 1;\n        let result = match next {\n";
        for (bit, Candidate { index, rule, pattern }) in candidates.iter().enumerate() {
            let mut tests = Tests::default();
            tests.operation(pattern, "").map_err(|cause| rule.error(&cause))?;
            let arguments: String =
                rule.bindings().iter().map(|(name, _)| format!(", {}", tests.bound[*name])).collect();
            let (steps, name) = (tests.code, self.name);
            code += &format!("            {bit} => {{{steps} {name}_{index}(cx, root{arguments}) }}\n");
        }
        Ok(code + "            _ => None,\n        };\n        if result.is_some() { return result; }\n    }\n")
    }
}

/// The Rust pattern for the opcodes that `term` accepts, if it cares.
fn opcode_key(term: &Term) -> Option<String> {
    match term {
        Term::Operation(operation) => Some(format!("Opcode::{:?}", operation.opcode)),
        _ => term.is_constant().then(|| CONSTANT_OPCODES.into()),
    }
}

/// Many patterns take any operand that is a condition.
fn condition_key(term: &Term) -> Option<String> {
    matches!(term, Term::Value(_, Some(TypeTest::Exactly(Type::I1)))).then(|| "true".into())
}

fn predicate_key(operation: &Operation) -> Option<String> {
    match operation.predicate.as_ref()? {
        Predicate::Int(relation) => Some(format!("IntPredicate::{relation:?}")),
        Predicate::Float(relation) => Some(format!("FloatPredicate::{relation:?}")),
        Predicate::Named { .. } => None,
    }
}

fn predicate_code(compare: &Operation, node: &str) -> String {
    format!("{node}.{}_predicate()", if compare.opcode == Opcode::ICmp { "int" } else { "float" })
}

/// Keeps the candidates whose key `subject` matches, and those without a key.
fn narrow(subject: &str, keys: impl Iterator<Item = Option<String>>) -> String {
    let mut sets = BTreeMap::<Option<String>, u64>::new();
    for (bit, key) in keys.enumerate() {
        *sets.entry(key).or_default() |= 1 << bit;
    }
    let always = sets.remove(&None).unwrap_or(0);
    let arm = |(key, set): (&Option<String>, &u64)| Some(format!("{} => {:#x}, ", key.as_ref()?, set | always));
    let arms: String = sets.iter().filter_map(arm).collect();
    if arms.is_empty() { arms } else { format!("    candidates &= match {subject} {{ {arms}_ => {always:#x} }};\n") }
}

/// The statements that finish matching one candidate. The value at the operand path `01` is `v01`, and its node `n01`.
#[derive(Default)]
struct Tests {
    code: String,
    /// The arguments that each name stands for.
    bound: BTreeMap<String, String>,
}

impl Tests {
    fn require(&mut self, condition: &str) {
        self.code += &format!(" if !({condition}) {{ continue; }}");
    }

    fn bind(&mut self, name: &str, code: String) {
        match self.bound.get(name) {
            _ if name == "_" => {}
            Some(earlier) => self.require(&format!("({earlier}) == ({code})")),
            None => drop(self.bound.insert(name.into(), code)),
        }
    }

    fn ty(&mut self, test: Option<&TypeTest>, path: &str) -> Result<(), String> {
        match test {
            Some(TypeTest::Exactly(ty)) => self.require(&format!("cx.ty(v{path}) == {}", type_code(*ty))),
            Some(TypeTest::Class(class)) => self.require(&format!("cx.ty(v{path}).is_{class}()")),
            Some(TypeTest::Like(name)) => return Err(format!("the type `${name}` belongs on the right side")),
            None => {}
        }
        Ok(())
    }

    fn term(&mut self, term: &Term, path: &str) -> Result<(), String> {
        // Dispatch has already tested the opcodes of the root's operands.
        if let Some(key) = opcode_key(term).filter(|_| path.len() > 1) {
            self.require(&format!("matches!(cx.opcode(v{path}), {key})"));
        }
        match term {
            Term::Value(name, ty) => {
                self.bind(name, format!("v{path}"));
                return self.ty(ty.as_ref(), path);
            }
            Term::Constant(name, ty) => {
                self.code += &format!(" let Some(c{path}) = cx.constant(v{path}) else {{ continue }};");
                self.bind(name, format!("c{path}, v{path}"));
                return self.ty(ty.as_ref(), path);
            }
            Term::Literal(number) => self.require(&format!("cx.is_literal(v{path}, {number})")),
            Term::Computed(_) => return Err("a computed constant belongs on the right side".into()),
            Term::Operation(operation) => {
                self.code += &format!(" let n{path} = cx.node(v{path});");
                if let Some(key) = predicate_key(operation) {
                    self.require(&format!("{} == {key}", predicate_code(operation, &format!("n{path}"))));
                }
                return self.operation(operation, path);
            }
        }
        Ok(())
    }

    fn operation(&mut self, operation: &Operation, path: &str) -> Result<(), String> {
        if !operation.flags.is_empty() {
            self.require(&format!("n{path}.flags.contains(Flags::from_bits_retain({}))", operation.flags.bits()));
        }
        if operation.once {
            self.require(&format!("cx.has_one_use(v{path})"));
        }
        if operation.plain {
            self.require(&format!("n{path}.is_plain_access()"));
        }
        self.ty(operation.ty.as_ref(), path)?;
        if let Some(name) = &operation.name {
            self.bind(name, format!("v{path}"));
        }
        if let Some(Predicate::Named { name, swapped }) = &operation.predicate {
            let relation = predicate_code(operation, &format!("n{path}"));
            self.bind(name, if *swapped { relation + ".swapped()" } else { relation });
        }
        for (position, operand) in operation.operands.iter().enumerate() {
            if !path.is_empty() {
                self.code += &format!(" let v{path}{position} = n{path}.operands()[{position}];");
            }
            self.term(operand, &format!("{path}{position}"))?;
        }
        Ok(())
    }
}
