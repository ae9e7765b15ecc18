//! The common functions of the C library, on the interpreter's memory.

use bstr::ByteSlice;

use super::call::Pending;
use super::data::Byte;
use super::limb::{Limb, Limbs, State};
use super::memory::Region;
use super::variadic::VaList;
use super::{Cause, Interpreter, Outcome, undefined};
use crate::{Align, Error, Global, Opcode, ParamFlags, Signature, Type, mask, sign_extend};

pub(super) const NULL: Limb = Limb::known(0);
pub(super) const WHOLE: u64 = u64::MAX;
const MALLOC_ALIGN: Align = Align::of(16);

/// The first arguments of a call, each of one limb. Missing ones are poison.
pub(super) type Arguments = [Limb; 4];

/// Where `setjmp` was called.
#[derive(Clone, Copy)]
pub(super) struct Jump {
    depth: usize,
    serial: u64,
    position: usize,
    stack_height: usize,
}

/// A `qsort` in progress: a binary insertion sort, which is stable like glibc's and needs no stack.
pub(super) struct Sort {
    base: Limb,
    count: u64,
    size: u64,
    compare: Limb,
    /// The element to insert. Those before it are sorted.
    next: u64,
    /// Where it may belong.
    range: std::ops::Range<u64>,
}

pub(super) fn number(value: impl TryInto<i64>) -> Limb {
    Limb::known(value.try_into().unwrap_or(i64::MAX) as u64)
}

impl Interpreter<'_> {
    /// Runs the innermost frame's call of a function that the module only declares.
    pub(super) fn call_library(&mut self, callee: Global, signature: &Signature, limbs: &[Limb]) -> Outcome<()> {
        let name = &*self.module.globals[callee].name.to_str_lossy();
        let mut arguments: Arguments = std::array::from_fn(|index| limbs.get(index).copied().unwrap_or(Limb::POISON));
        for (argument, param) in arguments.iter_mut().zip(&signature.params) {
            if param.flags.contains(ParamFlags::SIGN_EXTEND) && (1..32).contains(&param.ty.bits()) {
                argument.bits = sign_extend(argument.bits, param.ty.bits()) as u64 & mask(32);
            }
        }
        let [first, second, third, _] = arguments;
        let name = self.check_room(name, arguments)?;
        if let Some(outcome) = self.call_control(name, arguments) {
            return outcome;
        }
        if let Some(outcome) = self.call_exception_runtime(name, [first, second, third]) {
            return outcome;
        }
        if let Some(result) = self.call_runtime(name, limbs) {
            return self.deliver(result?);
        }
        let mut result = self.call_printf(name, signature, limbs, arguments)?;
        for family in [Self::call_output, Self::call_memory, Self::call_string, Self::call_scalar] {
            if result.is_none() {
                result = family(self, name, arguments)?;
            }
        }
        let result = result.ok_or_else(|| Error::unsupported(format!("interpreting a call of `@{name}`")))?;
        let kept = mask(signature.result.ty.bits().clamp(1, 64));
        self.deliver(Limbs::from_slice(&[Limb { bits: result.bits & kept, unknown: result.unknown & kept, ..result }]))
    }

    /// Makes the check of a fortified function, and returns the name of the plain one.
    fn check_room<'n>(&self, name: &'n str, [_, second, third, fourth]: Arguments) -> Outcome<&'n str> {
        let (plain, needed, room) = match name.strip_prefix("__").and_then(|rest| rest.strip_suffix("_chk")) {
            Some(plain @ ("memcpy" | "memmove" | "mempcpy" | "memset" | "strncpy")) => {
                (plain, self.size(third)?, fourth)
            }
            Some(plain @ ("strcpy" | "stpcpy")) => (plain, self.string(second, u64::MAX)?.len() as u64 + 1, third),
            _ => return Ok(name),
        };
        if needed > self.size(room)? { Err(Cause::Abort) } else { Ok(plain) }
    }

    pub(super) fn size(&self, argument: Limb) -> Outcome<u64> {
        self.memory.observe_number(argument, "passing a library function")
    }

    pub(super) fn byte(&self, pointer: Limb, index: u64) -> Outcome<u8> {
        let byte = self.memory.load_word(pointer.plus(index), Type::I8)?;
        Ok(self.memory.observe_number(byte, "a library function reads")? as u8)
    }

    /// The bytes before the terminator, at most `limit` of them.
    pub(super) fn string(&self, pointer: Limb, limit: u64) -> Outcome<Vec<u8>> {
        (0..limit).map(|index| self.byte(pointer, index)).take_while(|byte| *byte != Ok(0)).collect()
    }

    pub(super) fn put_bytes(&mut self, pointer: Limb, bytes: &[u8]) -> Outcome<()> {
        let target = self.memory.write(pointer, bytes.len() as u64, Align::ONE)?;
        target.iter_mut().zip(bytes).for_each(|(target, &byte)| *target = Byte::known(byte));
        Ok(())
    }

    /// Writes `text` and a terminator, and gives the terminator's address.
    pub(super) fn put_string(&mut self, pointer: Limb, text: &[u8]) -> Outcome<Limb> {
        self.put_bytes(pointer, &[text, &[0]].concat())?;
        Ok(pointer.plus(text.len() as u64))
    }

    pub(super) fn new_string(&mut self, text: &[u8]) -> Outcome<Limb> {
        let copy = self.memory.allocate(text.len() as u64 + 1, MALLOC_ALIGN, Region::Heap)?;
        self.put_string(copy, text)?;
        Ok(copy)
    }

    /// The functions that do not simply return.
    fn call_control(&mut self, name: &str, [first, second, third, fourth]: Arguments) -> Option<Outcome<()>> {
        Some(match name {
            "exit" => self.size(first).and_then(|status| Err(Cause::Exit(status as i32))),
            "abort" | "__assert_fail" | "_ZSt9terminatev" => Err(Cause::Abort),
            "setjmp" | "_setjmp" | "sigsetjmp" | "__sigsetjmp" => {
                let (depth, stack_height) = (self.frames.len(), self.stack.len());
                let jump = Jump { depth, serial: self.frame().serial, position: self.frame().position, stack_height };
                self.jumps.insert(first.bits, jump);
                self.deliver(Limbs::from_slice(&[NULL]))
            }
            "longjmp" | "_longjmp" | "siglongjmp" | "__longjmp_chk" => self.long_jump(first, second),
            "qsort" => self.size(second).and_then(|count| {
                let size = self.size(third)?;
                self.memory.write(first, count.saturating_mul(size), Align::ONE)?;
                self.sort(Box::new(Sort { base: first, count, size, compare: fourth, next: 1, range: 0..1 }))
            }),
            _ => return None,
        })
    }

    fn long_jump(&mut self, buffer: Limb, value: Limb) -> Outcome<()> {
        let is_live = |jump: &Jump| self.frames.get(jump.depth - 1).is_some_and(|frame| frame.serial == jump.serial);
        let Some(jump) = self.jumps.get(&buffer.bits).copied().filter(is_live) else {
            return undefined("a `longjmp` to a frame that has ended, or without a `setjmp`");
        };
        let value = self.size(value)?.max(1);
        self.frames.truncate(jump.depth);
        self.release_stack(jump.stack_height)?;
        (self.frame().position, self.frame().pending) = (jump.position, None);
        self.deliver(Limbs::from_slice(&[Limb::known(value)]))
    }

    /// Asks for the next comparison, or ends the call.
    fn sort(&mut self, sort: Box<Sort>) -> Outcome<()> {
        if sort.next >= sort.count {
            return self.deliver(Limbs::new());
        }
        let arguments =
            [sort.range.start.midpoint(sort.range.end), sort.next].map(|index| sort.base.plus(index * sort.size));
        let compare = sort.compare;
        self.frame().pending = Some(Pending::Sort(sort));
        self.enter_at(compare, &[Type::PTR.into(); 2], &arguments)
    }

    pub(super) fn continue_sort(&mut self, mut sort: Box<Sort>, order: Limb) -> Outcome<()> {
        let middle = sort.range.start.midpoint(sort.range.end);
        let order = if order.state == State::Sign { order.bits } else { self.size(order)? };
        if order as i32 > 0 {
            sort.range.end = middle;
        } else {
            sort.range.start = middle + 1;
        }
        if sort.range.is_empty() {
            let (start, length) = (sort.range.start * sort.size, (sort.next + 1 - sort.range.start) * sort.size);
            self.memory.write(sort.base.plus(start), length, Align::ONE)?.rotate_right(sort.size as usize);
            sort.next += 1;
            sort.range = 0..sort.next;
        }
        self.sort(sort)
    }

    /// Writes to a standard stream; to the standard output if there is none.
    fn print(&mut self, stream: Option<Limb>, text: &[u8]) -> Outcome<Limb> {
        let name =
            |stream: Limb| self.memory.global_at(stream.bits).map(|global| &self.module.globals[global].name[..]);
        let writer = match stream.map_or(Some(&b"stdout"[..]), name) {
            Some(b"stdout") => &mut self.stdout,
            Some(b"stderr") => &mut self.stderr,
            _ => return undefined("writing to something that is not a stream"),
        };
        writer.write_all(text).map_err(|error| Error::new(format!("cannot write the program's output: {error}")))?;
        Ok(number(text.len()))
    }

    fn call_printf(
        &mut self,
        name: &str,
        call: &Signature,
        limbs: &[Limb],
        arguments: Arguments,
    ) -> Outcome<Option<Limb>> {
        let plain = name.strip_prefix('v').unwrap_or(name);
        let template = match plain {
            "printf" => 0,
            "fprintf" | "sprintf" => 1,
            "snprintf" => 2,
            _ => return Ok(None),
        };
        let height = self.stack.len();
        let list = match plain == name {
            true => self.spill_arguments(&call.params, template as u32 + 1, limbs)?,
            false => VaList::load(&self.memory, arguments[template + 1])?,
        };
        let text = self.format(arguments[template], list)?;
        self.release_stack(height)?;
        let room = if plain == "snprintf" { self.size(arguments[1])? } else { WHOLE };
        match plain {
            "printf" => self.print(None, &text)?,
            "fprintf" => self.print(Some(arguments[0]), &text)?,
            _ if room == 0 => NULL,
            _ => self.put_string(arguments[0], &text[..text.len().min(room as usize - 1)])?,
        };
        Ok(Some(number(text.len())))
    }

    fn call_output(&mut self, name: &str, [first, second, third, fourth]: Arguments) -> Outcome<Option<Limb>> {
        Ok(Some(match name {
            // Only the sign of these two results is specified.
            "puts" => self.print(None, &[&self.string(first, WHOLE)?[..], b"\n"].concat())?.doubted_if(true),
            "fputs" => self.print(Some(second), &self.string(first, WHOLE)?)?.doubted_if(true),
            "putchar" | "putc" | "fputc" => {
                let byte = self.size(first)? as u8;
                self.print((name != "putchar").then_some(second), &[byte])?;
                number(byte)
            }
            "fwrite" => {
                let length = self.size(second)?.saturating_mul(self.size(third)?);
                let bytes = (0..length).map(|index| self.byte(first, index)).collect::<Outcome<Vec<u8>>>()?;
                self.print(Some(fourth), &bytes)?;
                if length == 0 { NULL } else { third }
            }
            "fflush" => number(-i64::from(self.stdout.flush().and(self.stderr.flush()).is_err())),
            _ => return Ok(None),
        }))
    }

    /// Allocates as `malloc` does, which fails on an absurd size.
    fn allocate(&mut self, size: u64, align: Align) -> Outcome<Limb> {
        if size >> 47 != 0 { Ok(NULL) } else { self.memory.allocate(size, align.max(MALLOC_ALIGN), Region::Heap) }
    }

    fn free(&mut self, pointer: Limb) -> Outcome<()> {
        match self.memory.observe(pointer, "freeing")? {
            0 => Ok(()),
            address => self.memory.free(address, Region::Heap),
        }
    }

    fn call_memory(&mut self, name: &str, [first, second, third, _]: Arguments) -> Outcome<Option<Limb>> {
        Ok(Some(match name {
            "malloc" | "_Znwm" | "_Znam" => self.allocate(self.size(first)?, MALLOC_ALIGN)?,
            "aligned_alloc" | "memalign" => self.allocate(self.size(second)?, Align::of(self.size(first)?))?,
            "posix_memalign" => {
                let object = self.allocate(self.size(third)?, Align::of(self.size(second)?))?;
                self.memory.store_word(first, Type::PTR, object)?;
                number(if object == NULL { 12 } else { 0 })
            }
            "calloc" => {
                let size = self.size(first)?.saturating_mul(self.size(second)?);
                let object = self.allocate(size, MALLOC_ALIGN)?;
                self.memory.fill(object, if object == NULL { 0 } else { size }, NULL)?;
                object
            }
            "realloc" => {
                let size = self.size(second)?;
                let object = self.allocate(size, MALLOC_ALIGN)?;
                if object != NULL {
                    let old_size = self.memory.object_at(first.bits).map_or(0, |old| old.size);
                    self.memory.copy(object, first, size.min(old_size))?;
                    self.free(first)?;
                }
                object
            }
            "free" | "_ZdlPv" | "_ZdlPvm" | "_ZdaPv" | "_ZdaPvm" | "__cxa_free_exception" => {
                self.free(first).map(|()| NULL)?
            }
            "memcpy" => self.bulk(Opcode::Memcpy, first, second, self.size(third)?).map(|()| first)?,
            "mempcpy" => {
                self.bulk(Opcode::Memcpy, first, second, self.size(third)?).map(|()| first.plus(third.bits))?
            }
            "memmove" => self.bulk(Opcode::Memmove, first, second, self.size(third)?).map(|()| first)?,
            "memset" => self.bulk(Opcode::Memset, first, second, self.size(third)?).map(|()| first)?,
            "bzero" => self.bulk(Opcode::Memset, first, NULL, self.size(second)?).map(|()| first)?,
            "memcmp" | "bcmp" => self.compare_bytes(first, second, self.size(third)?, false)?,
            "memchr" => {
                let (wanted, mut found) = (self.size(second)? as u8, NULL);
                for index in 0..self.size(third)? {
                    if self.byte(first, index)? == wanted {
                        found = first.plus(index);
                        break;
                    }
                }
                found
            }
            _ => return Ok(None),
        }))
    }

    fn call_scalar(&mut self, name: &str, [first, second, ..]: Arguments) -> Outcome<Option<Limb>> {
        let byte = || self.size(first).map(|bits| u8::try_from(bits).ok());
        // Any number but zero may stand for true.
        let class = |test: fn(&u8) -> bool| {
            byte().map(|byte| byte.filter(test).map_or(NULL, |_| Limb { state: State::Sign, ..number(1) }))
        };
        Ok(Some(match name {
            "abs" => number((self.size(first)? as i32).wrapping_abs()),
            "labs" | "llabs" => number((self.size(first)? as i64).wrapping_abs()),
            "tolower" => byte()?.map_or(first, |byte| number(byte.to_ascii_lowercase())),
            "toupper" => byte()?.map_or(first, |byte| number(byte.to_ascii_uppercase())),
            "isalnum" => class(u8::is_ascii_alphanumeric)?,
            "isalpha" => class(u8::is_ascii_alphabetic)?,
            "isdigit" => class(u8::is_ascii_digit)?,
            "isxdigit" => class(u8::is_ascii_hexdigit)?,
            "islower" => class(u8::is_ascii_lowercase)?,
            "isupper" => class(u8::is_ascii_uppercase)?,
            "ispunct" => class(u8::is_ascii_punctuation)?,
            "isprint" => class(|byte| (b' '..=b'~').contains(byte))?,
            "isspace" => class(|byte| matches!(byte, b' ' | b'\t'..=b'\r'))?,
            "__errno_location" => self.memory.errno,
            "atexit" | "__cxa_atexit" => {
                self.exit_handlers.push((first, second));
                NULL
            }
            "__cxa_guard_acquire" => number(self.byte(first, 0)? == 0),
            "__cxa_guard_release" => self.put_bytes(first, &[1]).map(|()| NULL)?,
            _ => return Ok(None),
        }))
    }
}
