//! Decides where each operand of inline assembly is, from x86's constraint letters.
//!
//! regalloc2 knows no subsets of registers, and gives up on what it cannot meet. So all but simple statements get their
//! registers here, where failure is an error message.

use hardie_ir::assembly::{Constraint, Purpose};
use hardie_ir::{Error, Global, Type};
use hardie_mir::{Class, Condition, Reg, RegSet};

use crate::abi::class_of;

/// The most registers that a statement leaves to the allocator, which has more than these in any mode.
const MOST_FREE_CHOICES: usize = 6;
const X87_DEPTH: u8 = 8;

/// The registers to choose from, the cheapest first. `rbp` may point to the frame.
const GENERAL: &[u8] = &[0, 1, 2, 6, 7, 8, 9, 10, 11, 3, 14, 15, 12, 13];
const LEGACY: &[u8] = &[0, 1, 2, 6, 7, 3];
const WITH_HIGH_BYTE: &[u8] = &[0, 1, 2, 3];
const VECTORS: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// An operand that is known when the program is linked.
#[derive(Clone, Copy)]
pub struct Known {
    pub symbol: Option<Global>,
    pub number: i64,
}

/// What is known of an operand before it has a place.
pub struct Operand<'a> {
    pub constraint: Constraint<'a>,
    pub ty: Type,
    pub known: Option<Known>,
    /// Whether the text mentions it.
    pub is_printed: bool,
    /// Whether the text mentions its second byte.
    pub needs_high_byte: bool,
}

/// Where an operand is.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// The allocator chooses it, if it is [`Reg::NONE`].
    Register(Class, Reg),
    /// Any of these registers, until one is chosen.
    Among(Class, &'static [u8]),
    /// The register of the output at this position.
    Tied(usize),
    /// This far down the x87 stack.
    Stack(u8),
    /// Anywhere on the x87 stack, until a depth is chosen.
    AnyStack,
    /// In memory at a fixed address, or at one that is passed like a register operand.
    Memory,
    Immediate,
    Flag(Condition),
    /// Nothing depends on it.
    Nowhere,
}

/// What a statement overwrites besides its outputs.
#[derive(Clone, Copy, Default)]
pub struct Clobbers {
    pub registers: RegSet,
    /// One bit for each depth of the x87 stack.
    pub stack: u8,
}

impl Clobbers {
    /// Ignores what never holds a value: the flags, and the registers of MMX, AVX-512 and AMX.
    pub fn add(&mut self, constraint: &Constraint) {
        match named(constraint.codes) {
            Some(Home::Register(_, register)) if register != Reg::RSP => self.registers = self.registers.with(register),
            Some(Home::Stack(depth)) => self.stack |= 1 << depth,
            _ => {}
        }
    }
}

/// What a name in braces stands for.
fn named(code: &str) -> Option<Home> {
    let name = code.strip_prefix('{')?.strip_suffix('}')?.to_ascii_lowercase();
    if let Some(suffix) = name.strip_prefix("@cc") {
        return Condition::from_suffix(suffix).map(Home::Flag);
    }
    match name.as_bytes() {
        b"st" => return Some(Home::Stack(0)),
        [b's', b't', b'(', depth @ b'0'..=b'7', b')'] => return Some(Home::Stack(depth - b'0')),
        _ => {}
    }
    let whole = match name.as_bytes() {
        [letter @ b'a'..=b'd', b'h'] => format!("{}x", char::from(*letter)),
        _ => name.replace("zmm", "xmm"),
    };
    Reg::from_name(&whole).map(|(register, _)| Home::Register(register.class(), register))
}

impl Operand<'_> {
    fn is_output(&self) -> bool {
        self.constraint.purpose == Purpose::Output
    }

    fn takes_immediate(&self, code: &str) -> bool {
        let Some(Known { symbol, number }) = self.known.filter(|_| !self.constraint.indirect) else { return false };
        let unsigned = number as u64 & hardie_ir::mask(self.ty.bits().min(64));
        match code {
            "i" | "X" => true,
            "s" | "Ws" => symbol.is_some(),
            _ if symbol.is_some() => false,
            "n" | "g" => true,
            "I" => unsigned < 32,
            "J" => unsigned < 64,
            "K" => i8::try_from(number).is_ok(),
            "L" => matches!(unsigned, 0xff | 0xffff | 0xffff_ffff),
            "M" => unsigned < 4,
            "N" => unsigned < 256,
            "O" => unsigned < 128,
            "e" => i32::try_from(number).is_ok(),
            "Z" => u32::try_from(unsigned).is_ok(),
            _ => false,
        }
    }

    fn register(&self, code: &str) -> Option<Home> {
        let general = |register| Home::Register(Class::Int, register);
        let home = match code {
            "X" if class_of(self.ty) == Class::Vector => Home::Among(Class::Vector, VECTORS),
            "r" | "q" | "l" | "g" | "X" | "p" | "jr" | "jR" | "R" if self.needs_high_byte => {
                Home::Among(Class::Int, WITH_HIGH_BYTE)
            }
            "r" | "q" | "l" | "g" | "X" | "p" | "jr" | "jR" => Home::Among(Class::Int, GENERAL),
            "R" => Home::Among(Class::Int, LEGACY),
            "Q" => Home::Among(Class::Int, WITH_HIGH_BYTE),
            "a" | "A" => general(Reg::RAX),
            "b" => general(Reg::RBX),
            "c" => general(Reg::RCX),
            "d" => general(Reg::RDX),
            "S" => general(Reg::RSI),
            "D" => general(Reg::RDI),
            "x" | "v" | "Yi" | "Yt" | "Y2" => Home::Among(Class::Vector, VECTORS),
            "Yz" => Home::Register(Class::Vector, Reg::xmm(0)),
            "f" => Home::AnyStack,
            "t" => Home::Stack(0),
            "u" => Home::Stack(1),
            _ => named(code)?,
        };
        let fits = match home {
            Home::Register(_, Reg::RSP) => false,
            Home::Register(Class::Int, _) | Home::Among(Class::Int, _) => self.ty.bits() <= 64,
            Home::Stack(_) | Home::AnyStack => matches!(self.ty, Type::F32 | Type::F64 | Type::F80),
            Home::Flag(_) => self.is_output() && self.ty.is_int(),
            _ => true,
        };
        fits.then_some(home)
    }

    /// The best place that this alternative allows. `is_crowded` says to spare registers.
    fn choose(&self, alternative: usize, is_crowded: bool) -> Option<Home> {
        let codes = self.constraint.alternative(alternative);
        let memory = codes.clone().any(Constraint::is_memory).then_some(Home::Memory);
        if self.constraint.indirect {
            return memory;
        }
        let register = codes.clone().find_map(|code| self.register(code));
        if self.is_output() {
            return register;
        } else if let Some(output) = codes.clone().find_map(|code| code.parse().ok()) {
            return Some(Home::Tied(output));
        } else if !self.is_printed && codes.clone().any(|code| code == "X") {
            return Some(Home::Nowhere);
        }
        let immediate = codes.clone().any(|code| self.takes_immediate(code)).then_some(Home::Immediate);
        // A symbol is rarely a valid immediate in position-independent code, nor a number of more than 32 bits anywhere.
        let is_handy = self.known.is_some_and(|known| known.symbol.is_none() && i32::try_from(known.number).is_ok());
        let stored = if is_crowded { memory.or(register) } else { register.or(memory) };
        if is_handy || self.constraint.codes == "X" { immediate.or(stored) } else { stored.or(immediate) }
    }
}

/// The place of each operand, by the first alternative that can be met. `needs_base` says which operands are addressed
/// through a register if they are in memory; such an operand's place becomes that register.
pub fn place(
    operands: &[Operand],
    needs_base: &[bool],
    clobbers: Clobbers,
    optimize: bool,
) -> Result<Vec<Home>, Error> {
    let count = operands.iter().map(|operand| operand.constraint.alternative_count()).max().unwrap_or(1);
    let attempt = |alternative, is_crowded| {
        let choose = |(operand, &needs_base): (&Operand, &bool)| match operand.choose(alternative, is_crowded) {
            Some(Home::Memory) if needs_base => Ok(Home::Among(Class::Int, GENERAL)),
            Some(home) => Ok(home),
            None => Err(unmet(operand)),
        };
        let mut homes = operands.iter().zip(needs_base).map(choose).collect::<Result<Vec<_>, _>>()?;
        check_ties(operands, &homes)?;
        choose_depths(operands, &mut homes, clobbers)?;
        // regalloc2 would let another input with the same value share the register of a tied output.
        let is_early_tie = |home: &Home| matches!(*home, Home::Tied(output) if operands[output].constraint.early);
        if optimize && clobbers.registers == RegSet::default() && is_simple(&homes) && !homes.iter().any(is_early_tie) {
            homes.iter_mut().for_each(leave_to_allocator);
        } else {
            choose_registers(operands, &mut homes, clobbers.registers)?;
        }
        Ok(homes)
    };
    let others = (0..count).flat_map(|index| [(index, false), (index, true)]).skip(1);
    attempt(0, false)
        .or_else(|first| others.into_iter().find_map(|(index, mode)| attempt(index, mode).ok()).ok_or(first))
}

fn unmet(operand: &Operand) -> Error {
    let (constraint, ty) = (operand.constraint, operand.ty);
    Error::new(format!(
        "the constraint `{constraint}` of inline assembly cannot be met for its operand of type `{ty:?}`"
    ))
}

fn check_ties(operands: &[Operand], homes: &[Home]) -> Result<(), Error> {
    for (position, operand) in operands.iter().enumerate() {
        let Home::Tied(output) = homes[position] else { continue };
        let is_output = operands.get(output).is_some_and(|output| output.constraint.gives_result());
        let fits = || match homes[output] {
            Home::Register(class, _) | Home::Among(class, _) => class == Class::Vector || operand.ty.bits() <= 64,
            Home::Stack(_) | Home::AnyStack => operand.register("f").is_some(),
            _ => false,
        };
        if !is_output || !fits() || homes[..position].contains(&Home::Tied(output)) {
            return Err(unmet(operand));
        }
    }
    Ok(())
}

fn is_simple(homes: &[Home]) -> bool {
    let is_free = |home: &Home| match *home {
        Home::Among(_, choices) => choices == GENERAL || choices == VECTORS,
        home => !matches!(home, Home::Register(..)),
    };
    homes.iter().all(is_free)
        && homes.iter().filter(|home| matches!(home, Home::Among(..))).count() <= MOST_FREE_CHOICES
        && homes.iter().filter(|home| matches!(home, Home::Tied(_))).count() <= 1
}

fn leave_to_allocator(home: &mut Home) {
    if let Home::Among(class, _) = *home {
        *home = Home::Register(class, Reg::NONE);
    }
}

/// Serves the operands with the fewest choices first. The sets are nested, so that finds a way if there is one.
fn choose_registers(operands: &[Operand], homes: &mut [Home], clobbers: RegSet) -> Result<(), Error> {
    let mut order: Vec<usize> = (0..homes.len()).collect();
    // Whether the register is taken before the statement, and whether it is after.
    let span = |position: usize, homes: &[Home]| match operands[position].constraint {
        constraint if constraint.gives_result() => [constraint.early || homes.contains(&Home::Tied(position)), true],
        _ => [true, false],
    };
    order.sort_by_key(|&position| {
        let choices = if let Home::Among(_, choices) = homes[position] { choices.len() } else { 1 };
        (choices, span(position, homes) != [true; 2])
    });
    let mut taken = [RegSet::default(); 2];
    for position in order {
        let span = span(position, homes);
        let is_free = |register: &Reg| (0..2).all(|moment| !(span[moment] && taken[moment].contains(*register)));
        let register = match homes[position] {
            Home::Register(_, register) => Some(register).filter(is_free),
            Home::Among(class, choices) => {
                let registers = choices.iter().map(|&number| Reg::physical(class, number));
                registers.filter(|&register| !clobbers.contains(register)).find(is_free)
            }
            _ => continue,
        };
        let constraint = operands[position].constraint;
        let register = register.ok_or_else(|| {
            Error::new(format!("no register is left for the constraint `{constraint}` of inline assembly"))
        })?;
        homes[position] = Home::Register(register.class(), register);
        (0..2).filter(|&moment| span[moment]).for_each(|moment| taken[moment] = taken[moment].with(register));
    }
    Ok(())
}

/// Inputs and outputs must each fill the x87 stack from its top, and so must the inputs that the statement pops.
fn choose_depths(operands: &[Operand], homes: &mut [Home], clobbers: Clobbers) -> Result<(), Error> {
    let broken = || Error::new("the x87 operands of inline assembly must fill the top of the stack, each place once");
    let mut popped = 0u8;
    for outputs in [true, false] {
        let mut filled = 0u8;
        for is_fixed in [true, false] {
            for position in (0..homes.len()).filter(|&position| operands[position].is_output() == outputs) {
                let (depth, is_popped) = match homes[position] {
                    Home::Tied(output) if is_fixed => match homes[output] {
                        Home::Stack(depth) => (depth, true),
                        _ => continue,
                    },
                    Home::Stack(depth) if is_fixed => (depth, clobbers.stack >> depth & 1 != 0),
                    Home::AnyStack if !is_fixed => (filled.trailing_ones() as u8, false),
                    _ => continue,
                };
                if depth >= X87_DEPTH || filled >> depth & 1 != 0 {
                    return Err(broken());
                }
                filled |= 1 << depth;
                popped |= u8::from(is_popped && !outputs) << depth;
                if !is_fixed {
                    homes[position] = Home::Stack(depth);
                }
            }
        }
        if filled & filled.wrapping_add(1) != 0 {
            return Err(broken());
        }
    }
    if popped & popped.wrapping_add(1) == 0 { Ok(()) } else { Err(broken()) }
}
