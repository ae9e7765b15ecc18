//! One instruction as one line of LLVM, or as a few where LLVM has no such operation.

use std::fmt::{Display, from_fn};

use super::attributes::{behaviour, param, result};
use super::body::Printer;
use super::globals::OWN_IDENTITY;
use super::spelling::{commas, mangle, quoted, symbol, when};
use crate::assembly::Assembly;
use crate::{AliasType, Flags, Function, Intrinsic, Node, Opcode, Ordering, Scopes, Shape, Type, Value, sign_extend};

/// How many values the text of `value` defines before its result.
pub(super) fn temporaries(function: &Function, value: Value) -> u32 {
    match function.opcode(value) {
        Opcode::UMulHigh | Opcode::SMulHigh => 4,
        Opcode::ThreadLocal => (function.stored(function.operand(value, 0)).displacement() != 0).into(),
        opcode => (opcode == Opcode::CmpXchg || opcode.shape() == Shape::Overflow).into(),
    }
}

const INTEGER_FLAGS: &[(Flags, &str)] = &[
    (Flags::NUW, " nuw"),
    (Flags::NSW, " nsw"),
    (Flags::EXACT, " exact"),
    (Flags::DISJOINT, " disjoint"),
    (Flags::NON_NEGATIVE, " nneg"),
    (Flags::SAME_SIGN, " samesign"),
];
const FLOAT_FLAGS: &[(Flags, &str)] = &[
    (Flags::FAST, " fast"),
    (Flags::REASSOCIATE, " reassoc"),
    (Flags::NO_NANS, " nnan"),
    (Flags::NO_INFINITIES, " ninf"),
    (Flags::NO_SIGNED_ZEROS, " nsz"),
    (Flags::RECIPROCAL, " arcp"),
    (Flags::CONTRACT, " contract"),
    (Flags::APPROXIMATE, " afn"),
];
const ADDRESS_FLAGS: &[(Flags, &str)] = &[
    (Flags::INBOUNDS.union(Flags::NSW), " inbounds"),
    (Flags::INBOUNDS, " inbounds"),
    (Flags::NSW, " nusw"),
    (Flags::NUW, " nuw"),
];
const CALL_FLAGS: &[(Flags, &str)] =
    &[(Flags::MUST_TAIL, "musttail "), (Flags::NO_TAIL, "notail "), (Flags::TAIL, "tail ")];

/// Spells `flags` by the entries of `table`, each of which uses up its bits.
fn spell(flags: Flags, table: &'static [(Flags, &str)]) -> impl Display {
    from_fn(move |out| {
        let mut left = flags;
        for &(bits, name) in table {
            if left.contains(bits) {
                left -= bits;
                out.write_str(name)?;
            }
        }
        Ok(())
    })
}

fn arithmetic_flags(node: &Node, ty: Type) -> impl Display {
    match node.opcode.allowed_flags() == Flags::FAST {
        true if node.opcode == Opcode::FCmp || ty.element().is_float() => spell(node.flags, FLOAT_FLAGS),
        true => spell(Flags::empty(), FLOAT_FLAGS),
        false => spell(node.flags, INTEGER_FLAGS),
    }
}

/// An argument of an intrinsic: its type, and what follows that.
type Argument = (Type, String);

impl Printer<'_> {
    /// Appends the lines of `value`, without the last line break.
    pub fn instruction(&mut self, value: Value, out: &mut String) {
        let node = self.function.node(value);
        out.push_str("  ");
        if self.function.ty(value) != Type::VOID {
            put!(out, "%v{} = ", self.numbers[value] - temporaries(self.function, value));
        }
        match node.opcode {
            Opcode::Call | Opcode::Invoke => self.call(value, out),
            Opcode::LandingPad => self.landing_pad(value, out),
            Opcode::TypeTest => self.type_test(&node, out),
            Opcode::Load | Opcode::Store | Opcode::AtomicRmw | Opcode::CmpXchg => self.access(value, &node, out),
            Opcode::UMulHigh | Opcode::SMulHigh => self.multiply_high(value, &node, out),
            _ if let Some(intrinsic) = Intrinsic::of(&node) => self.target_intrinsic(value, intrinsic, out),
            _ if self.native(value, &node, out) => {}
            _ => self.intrinsic(value, &node, out),
        }
    }

    /// Appends an operation that is one instruction in LLVM too, or returns false.
    fn native(&self, value: Value, node: &Node, out: &mut String) -> bool {
        use Opcode::*;
        let (name, flags) = (node.opcode.name(), arithmetic_flags(node, self.function.ty(value)));
        let operand = |index| self.function.operand(value, index);
        let all = commas(self.function.operands(value).map(|operand| self.typed(operand)));
        let pair = from_fn(|out| write!(out, "{}, {}", self.typed(operand(0)), self.name(operand(1))));
        let address_flags = spell(node.flags, ADDRESS_FLAGS);
        match node.opcode {
            Add | Sub | Mul | UDiv | SDiv | URem | SRem | And | Or | Xor | Shl | LShr | AShr | FAdd | FSub | FMul
            | FDiv | FRem => put!(out, "{name}{flags} {pair}"),
            ICmp => put!(out, "icmp{flags} {} {pair}", node.int_predicate().name()),
            FCmp => put!(out, "fcmp{flags} {} {pair}", node.float_predicate().name()),
            FNeg | Select | Freeze | ExtractElement | InsertElement | Shuffle => put!(out, "{name}{flags} {all}"),
            ExtractValue | InsertValue => put!(out, "{name} {all}, {}", node.immediate()),
            Offset => put!(out, "getelementptr{address_flags} i8, {all}, i64 {}", node.displacement()),
            Index if node.immediate() == 1 => put!(out, "getelementptr{address_flags} i8, {all}"),
            Index => put!(out, "getelementptr{address_flags} [{} x i8], {all}", node.immediate()),
            DynamicAlloca => put!(out, "alloca i8, {all}, align {}", node.align().bytes()),
            Fence => {
                let scope = when(node.flags.contains(Flags::SINGLE_THREAD), " syncscope(\"singlethread\")");
                put!(out, "fence{scope} {}", node.access().ordering.name());
            }
            opcode if opcode.shape() == Shape::Cast => put!(out, "{name}{flags} {all} to {}", self.type_of(value)),
            _ => return false,
        }
        true
    }

    /// Ends the line of the last temporary of `value`, whose name it returns, and starts the line of its result.
    fn finish_temporaries(&self, value: Value, out: &mut String) -> String {
        put!(out, "\n  {} = ", self.name(value));
        format!("%v{}", self.numbers[value] - 1)
    }

    fn multiply_high(&self, value: Value, node: &Node, out: &mut String) {
        let (ty, first) = (self.function.ty(value), self.numbers[value] - 4);
        let bits = ty.element().bits();
        let (wide, shift) = match ty.is_vector() {
            true => (format!("<{} x i{}>", ty.lanes(), 2 * bits), format!("splat (i{} {bits})", 2 * bits)),
            false => (format!("i{}", 2 * bits), bits.to_string()),
        };
        let extend = if node.opcode == Opcode::UMulHigh { "zext" } else { "sext" };
        put!(out, "{extend} {} to {wide}\n", self.typed(node.operands()[0]));
        put!(out, "  %v{} = {extend} {} to {wide}\n", first + 1, self.typed(node.operands()[1]));
        put!(out, "  %v{} = mul {wide} %v{first}, %v{}\n", first + 2, first + 1);
        put!(out, "  %v{} = lshr {wide} %v{}, {shift}", first + 3, first + 2);
        let high = self.finish_temporaries(value, out);
        put!(out, "trunc {wide} {high} to {ty:?}");
    }

    fn access(&self, value: Value, node: &Node, out: &mut String) {
        let access = node.access();
        let (volatile, is_atomic) = (when(access.volatile, " volatile"), access.ordering != Ordering::NotAtomic);
        let atomic = when(is_atomic, " atomic");
        let all = commas(node.operands().iter().map(|&operand| self.typed(operand)));
        match node.opcode {
            Opcode::Load => put!(out, "load{atomic}{volatile} {}, {all}", self.type_of(value)),
            Opcode::Store => {
                let [address, stored] = [0, 1].map(|index| self.typed(node.operands()[index]));
                put!(out, "store{atomic}{volatile} {stored}, {address}");
            }
            Opcode::AtomicRmw => put!(out, "atomicrmw{volatile} {} {all}", node.rmw_operation().name()),
            _ => put!(out, "cmpxchg{volatile} {all} {}", access.ordering.name()),
        }
        let last_ordering = if node.opcode == Opcode::CmpXchg { access.ordering.on_failure() } else { access.ordering };
        put!(out, "{}{}, align {}", when(is_atomic, " "), last_ordering.name(), access.align.bytes());
        match node.opcode {
            Opcode::Load | Opcode::Store => self.facts(value, node, out),
            Opcode::CmpXchg => {
                let pair = self.finish_temporaries(value, out);
                put!(out, "extractvalue {{ {}, i1 }} {pair}, 0", self.type_of(value));
            }
            _ => {}
        }
    }

    fn facts(&self, value: Value, node: &Node, out: &mut String) {
        let (facts, ty) = (self.function.facts(value), self.function.ty(value));
        let (alias_type, scopes) = self.module.context.split_scopes(facts.alias_type);
        if let Some(tag) = alias_type.and_then(|alias_type| self.alias_node(alias_type)) {
            put!(out, ", !tbaa !{{{tag}, {tag}, i64 0}}");
        }
        for (kind, set) in [("alias.scope", scopes.inside & self.scopes), ("noalias", scopes.outside & self.scopes)] {
            if set != 0 {
                put!(out, ", !{kind} !{{{}}}", commas(Scopes::numbers(set).map(|number| self.scope_node(number))));
            }
        }
        if let Some((low, high)) = facts.range.filter(|_| ty.is_int() && ty.bits() <= 64) {
            let [low, high] = [low, high].map(|bound| sign_extend(bound, ty.bits()));
            if low != high {
                put!(out, ", !range !{{{ty:?} {low}, {ty:?} {high}}}");
            }
        }
        out.push_str(when(node.flags.contains(Flags::NON_NULL) && ty == Type::PTR, ", !nonnull !{}"));
        out.push_str(when(node.flags.contains(Flags::NO_UNDEF), ", !noundef !{}"));
        out.push_str(when(node.flags.contains(Flags::INVARIANT), ", !invariant.load !{}"));
    }

    /// Each scope has a domain of its own.
    fn scope_node(&self, number: u32) -> String {
        let owner = self.global.0;
        format!("{OWN_IDENTITY}scope {owner}.{number}\", {OWN_IDENTITY}domain {owner}.{number}\"}}}}")
    }

    /// Appends a whole line for each scope.
    pub fn scope_start(&mut self, start: Value, out: &mut String) {
        let head = format!("void @llvm.{}(metadata", Opcode::ScopeStart.name());
        for number in Scopes::numbers(self.function.stored(start).bits() & self.scopes) {
            put!(out, "  call {head} !{{{}}})\n", self.scope_node(number));
            self.declarations.insert(format!("declare {head})"));
        }
    }

    /// The node of an access type, with its ancestors inside it. LLVM lets no access have a root's type.
    fn alias_node(&self, alias_type: AliasType) -> Option<String> {
        let context = &self.module.context;
        let mut data = context.alias_type(alias_type);
        let (mut text, mut depth) = (String::new(), 0);
        while let Some(parent) = data.parent {
            put!(text, "!{{!{}, ", quoted(&data.name));
            (data, depth) = (context.alias_type(parent), depth + 1);
        }
        put!(text, "!{{!{}}}{}", quoted(&data.name), ", i64 0}".repeat(depth));
        (depth > 0).then_some(text)
    }

    fn call(&self, call: Value, out: &mut String) {
        let (module, node) = (self.module, self.function.stored(call));
        let signature = module.context.signature(node.signature());
        let marker = CALL_FLAGS.iter().find(|(flag, _)| node.flags.contains(*flag)).map_or("", |(_, name)| name);
        put!(out, "{marker}{} {} ", node.opcode.name(), result(module, signature));
        if let Some(id) = self.function.called_assembly(call) {
            self.assembly(call, module.context.assembly(id), out);
            return put!(out, "{}", behaviour(signature));
        } else if let Some(fixed) = signature.variadic {
            out.push('(');
            signature.params.iter().take(fixed as usize).for_each(|own| put!(out, "{}, ", module.context.show(own.ty)));
            out.push_str("...) ");
        }
        let forwards = signature.variadic.is_some() && node.flags.contains(Flags::MUST_TAIL);
        let arguments = self.function.operands(call).skip(1).zip(&signature.params);
        let arguments = arguments.map(|(argument, own)| param(module, own, self.name(argument)));
        let arguments = commas(arguments.chain(forwards.then(|| "...".into())));
        put!(out, "{}({arguments}){}", self.name(self.function.operand(call, 0)), behaviour(signature));
    }

    fn assembly(&self, call: Value, assembly: &Assembly, out: &mut String) {
        let (effects, stack) =
            (when(assembly.has_side_effects, "sideeffect "), when(assembly.uses_stack, "alignstack "));
        let [template, constraints] = [&assembly.template, &assembly.constraints].map(|text| quoted(text.as_bytes()));
        let taken = assembly.constraints().filter(|constraint| constraint.takes_argument());
        let arguments = commas(self.function.operands(call).skip(1).zip(taken).map(|(argument, constraint)| {
            format!(
                "{} {}{}",
                self.type_of(argument),
                when(constraint.indirect, "elementtype(i8) "),
                self.name(argument)
            )
        }));
        put!(
            out,
            "asm {effects}{stack}{}{template}, {constraints}({arguments})",
            when(assembly.intel, "inteldialect ")
        );
    }

    fn landing_pad(&self, pad: Value, out: &mut String) {
        let cleanup = when(self.function.flags(pad).contains(Flags::CLEANUP), " cleanup");
        put!(out, "landingpad {}{cleanup}", self.type_of(pad));
        for clause in self.function.operands(pad) {
            let kind = if self.function.ty(clause) == Type::PTR { "catch" } else { "filter" };
            put!(out, " {kind} {}", self.typed(clause));
        }
    }

    fn type_test(&mut self, node: &Node, out: &mut String) {
        self.declarations.insert("declare i1 @llvm.type.test(ptr, metadata)".into());
        put!(
            out,
            "call i1 @llvm.type.test({}, metadata i64 {})",
            self.typed(node.operands()[0]),
            node.type_key().0 as i64
        );
    }

    fn target_intrinsic(&mut self, value: Value, intrinsic: Intrinsic, out: &mut String) {
        let head = format!("{} @{}", self.type_of(value), intrinsic.full_name());
        let types = commas(intrinsic.params().iter().map(|param| self.module.context.show(param.ty)));
        self.declarations.insert(format!("declare {head}({types})"));
        put!(out, "call {head}({})", commas(self.function.operands(value).map(|argument| self.typed(argument))));
    }

    fn intrinsic(&mut self, value: Value, node: &Node, out: &mut String) {
        let (context, ty) = (&self.module.context, self.function.ty(value));
        let arguments = self.intrinsic_arguments(node);
        let name = self.intrinsic_name(node, ty, &arguments);
        let is_overflow = node.opcode.shape() == Shape::Overflow;
        let returned =
            if is_overflow { format!("{{ {:?}, {ty:?} }}", arguments[0].0) } else { context.show(ty).to_string() };
        let types = commas(arguments.iter().map(|(ty, _)| context.show(*ty)));
        self.declarations.insert(format!("declare {returned} @llvm.{name}({types})"));
        let flags = if node.opcode.allowed_flags() == Flags::FAST { node.flags } else { Flags::empty() };
        let values = commas(arguments.iter().map(|(ty, text)| format!("{} {text}", context.show(*ty))));
        put!(out, "call{} {returned} @llvm.{name}({values})", arithmetic_flags(&node.with_flags(flags), ty));
        if temporaries(self.function, value) > 0 {
            let result = self.finish_temporaries(value, out);
            if is_overflow {
                put!(out, "extractvalue {returned} {result}, 1");
            } else {
                let offset = self.function.stored(node.operands()[0]).displacement();
                put!(out, "getelementptr i8, ptr {result}, i64 {offset}");
            }
        }
    }

    fn intrinsic_name(&self, node: &Node, ty: Type, arguments: &[Argument]) -> String {
        use Opcode::*;
        let math = matches!(node.opcode, UnaryMath | BinaryMath).then(|| node.math_function());
        let mut name = math.map_or(node.opcode.name(), |function| function.name()).to_string();
        name.push_str(when(matches!(node.opcode, Memcpy | Memset) && node.flags.contains(Flags::INLINE), ".inline"));
        let of = |index: usize| arguments[index].0;
        let overloads = match node.opcode {
            Assume | Trap | DebugTrap | ReturnAddress | StackGuard => vec![],
            StackSave | FrameAddress => vec![ty],
            Memcpy | Memmove => vec![of(0), of(1), of(2)],
            Memset => vec![of(0), of(2)],
            PtrMask => vec![of(0), of(1)],
            ObjectSize => vec![ty, of(0)],
            _ if math.is_some_and(|function| function.gives_integer()) => vec![ty, of(0)],
            _ if math.is_some_and(|function| function.takes_integer()) => vec![of(0), of(1)],
            _ => vec![of(0)],
        };
        for overload in overloads {
            name.push('.');
            mangle(&self.module.context, overload, &mut name);
        }
        name
    }

    fn intrinsic_arguments(&self, node: &Node) -> Vec<Argument> {
        use Opcode::*;
        let function = self.function;
        let mut arguments: Vec<Argument> =
            node.operands().iter().map(|&operand| (function.ty(operand), self.name(operand).to_string())).collect();
        let truth = |value: bool| (Type::I1, value.to_string());
        let number = |value: u32| (Type::I32, value.to_string());
        match node.opcode {
            Abs => arguments.push(truth(node.flags.contains(Flags::NSW))),
            Ctlz | Cttz => arguments.push(truth(node.flags.contains(Flags::NON_ZERO))),
            ObjectSize => {
                arguments[1] = truth(function.is_zero(node.operands()[1]));
                arguments.extend([truth(true), truth(false)]);
            }
            ThreadLocal => {
                arguments[0].1 = symbol(self.module, function.stored(node.operands()[0]).global()).to_string()
            }
            Prefetch => arguments.extend([0, node.immediate(), 1].map(number)),
            FrameAddress | ReturnAddress => arguments.push(number(node.immediate())),
            Memcpy | Memmove | Memset => {
                for (argument, align) in arguments.iter_mut().zip([node.align(), node.source_align()]) {
                    if argument.0 == Type::PTR {
                        argument.1.insert_str(0, &format!("align {} ", align.bytes()));
                    }
                }
                arguments.push(truth(node.flags.contains(Flags::VOLATILE)));
            }
            _ => {}
        }
        arguments
    }
}
