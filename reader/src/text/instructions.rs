//! The syntax of each instruction but the calls.

use hardie_ir::{Access, Align, Flags, FloatPredicate, IntPredicate, Node, Opcode, Ordering, Shape, Type, Value};
use smallvec::SmallVec;

use super::body::{BodyParser, Made};
use super::constants::{binary_opcode, cast_opcode};
use crate::Result;
use crate::translate::attributes::refuse_attribute;
use crate::translate::debug::Whence;
use crate::translate::metadata::Attachment;
use crate::translate::{Kind, Label, Site, Update, refuse_instruction};

impl BodyParser<'_, '_> {
    /// The instruction whose name, if it has one, is at `start`.
    #[inline]
    pub fn instruction(&mut self, start: usize) -> Result<Made> {
        let made = match self.parser.peek() {
            b'l' if self.parser.eat_word("load") => self.load().map(Made::Access),
            b's' if self.parser.eat_word("store") => self.store().map(Made::Access),
            b'g' if self.parser.eat_word("getelementptr") => self.address().map(Made::Value),
            b'b' if self.parser.eat_word("br") => self.branch().map(|()| Made::NOTHING),
            b'c' if self.parser.eat_word("call") => self.call(Flags::empty(), false).map(Made::Value),
            b'a' if self.parser.eat_word("alloca") => self.alloca().map(Made::Value),
            b'i' if self.parser.eat_word("icmp") => self.int_compare().map(Made::Value),
            b'p' if self.parser.eat_word("phi") => return self.phi(start).map(Made::Value),
            _ => self.other_instruction().map(Made::Value),
        };
        self.body.end_phis();
        made
    }

    fn other_instruction(&mut self) -> Result<Value> {
        let (start, word) = (self.parser.cursor, self.parser.word());
        if word.is_empty() || start.byte(start.at + word.len()) == b':' {
            let is_end = !word.is_empty() || start.peek() == b'}';
            return Err(start.expected(if is_end { "the terminator of the block" } else { "an instruction" }));
        }
        self.parser.advance(word.len());
        if let Some(opcode) = cast_opcode(word) {
            return self.cast(opcode);
        } else if let Some(opcode) = binary_opcode(word) {
            return self.arithmetic(opcode);
        }
        match word {
            b"fneg" => self.arithmetic(Opcode::FNeg),
            b"freeze" => self.arithmetic(Opcode::Freeze),
            b"fcmp" => self.float_compare(),
            b"select" => {
                let flags = self.parser.fast_math_flags();
                let operands = [self.typed_value()?, self.next_value()?, self.next_value()?];
                Ok(self.body.select(operands, flags))
            }
            b"tail" => self.tail_call(Flags::TAIL),
            b"musttail" => self.tail_call(Flags::MUST_TAIL),
            b"notail" => self.tail_call(Flags::NO_TAIL),
            b"invoke" => self.call(Flags::empty(), true),
            b"callbr" => self.call_and_branch(),
            b"landingpad" => self.landing_pad(),
            b"extractvalue" => {
                let (aggregate, path) = (self.typed_value()?, self.field_path()?);
                self.body.extract_value(aggregate, &path)
            }
            b"insertvalue" => {
                let (aggregate, value, path) = (self.typed_value()?, self.next_value()?, self.field_path()?);
                self.body.insert_value(aggregate, value, &path)
            }
            b"extractelement" | b"insertelement" | b"shufflevector" => self.lane_operation(word),
            b"cmpxchg" => self.compare_exchange(),
            b"atomicrmw" => self.update(),
            b"va_arg" => {
                let (list, (), ty) = (self.typed_value()?, self.parser.expect(b',')?, self.parser.value_type()?);
                self.body.next_argument(list, ty)
            }
            b"addrspacecast" | b"catchpad" | b"catchret" | b"catchswitch" | b"cleanuppad" | b"cleanupret" => {
                Err(refuse_instruction(&word.escape_ascii().to_string()).at(start.span()))
            }
            _ => self.without_result(word).ok_or_else(|| start.expected("an instruction"))?.map(|()| Value::NONE),
        }
    }

    fn without_result(&mut self, word: &[u8]) -> Option<Result<()>> {
        Some(match word {
            b"ret" => self.ret(),
            b"switch" => self.switch(),
            b"indirectbr" => self.indirect_branch(),
            b"unreachable" => {
                self.body.dead_end(Opcode::Unreachable, &[]);
                Ok(())
            }
            b"resume" => self.typed_value().map(|exception| self.body.dead_end(Opcode::Resume, &[exception])),
            b"fence" => {
                self.scoped_ordering().map(|(ordering, single_thread)| self.body.fence(ordering, single_thread))
            }
            _ => return None,
        })
    }

    /// Takes what follows the operands: `, !name !7` any number of times.
    #[inline]
    pub fn attachments(&mut self, made: Made, first: Value) -> Result<()> {
        while self.parser.peek() == b',' {
            let parser = &mut self.parser;
            let kind = if parser.eat_phrase(", !tbaa ") {
                Attachment::AccessType
            } else if parser.eat_phrase(", !dbg ") {
                Attachment::Debug
            } else if parser.eat(b',') && parser.peek() == b'!' {
                Attachment::named(parser.metadata_name())
            } else {
                return Err(parser.expected("an attachment"));
            };
            let (node, source) = (self.parser.node()?, self.parser.scope);
            match (made, kind) {
                (_, Attachment::Ignored) => {}
                (_, Attachment::Debug) => self.body.locate(first, Whence::Node(node)),
                (Made::Value(slot), Attachment::OutsideFrame) => self.body.keep_outside_frame(slot),
                (Made::Access(access), _) => self.body.describe_access(access, kind, source, node)?,
                (_, Attachment::Profile) if !self.body.is_open() => {
                    self.body.weigh(self.body.current_label(), source, node)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn flags(&mut self, opcode: Opcode) -> Result<Flags> {
        if matches!(opcode.shape(), Shape::Float(_)) || matches!(opcode, Opcode::FpTrunc | Opcode::FpExt) {
            return Ok(self.parser.fast_math_flags());
        }
        let (start, flags) = (self.parser.cursor, self.parser.integer_flags());
        match opcode.allowed_flags().contains(flags) {
            true => Ok(flags),
            false => Err(start.error(format!("`{}` cannot have these flags", opcode.name()))),
        }
    }

    /// Two operands after their one type.
    #[inline]
    fn operand_pair(&mut self) -> Result<[Value; 2]> {
        let left = self.typed_value()?;
        self.parser.expect(b',')?;
        Ok([left, self.value(self.body.ty(left))?])
    }

    fn arithmetic(&mut self, opcode: Opcode) -> Result<Value> {
        let flags = self.flags(opcode)?;
        if matches!(opcode, Opcode::FNeg | Opcode::Freeze) {
            return self.typed_value().map(|operand| self.body.apply(opcode, &[operand], flags));
        }
        self.operand_pair().map(|operands| self.body.apply(opcode, &operands, flags))
    }

    fn cast(&mut self, opcode: Opcode) -> Result<Value> {
        let (flags, value) = (self.flags(opcode)?, self.typed_value()?);
        self.parser.expect_word("to")?;
        self.body.cast(opcode, value, self.parser.value_type()?, flags)
    }

    fn int_compare(&mut self) -> Result<Value> {
        let flags = if self.parser.eat_word("samesign") { Flags::SAME_SIGN } else { Flags::empty() };
        let predicate =
            self.parser.keyword(IntPredicate::from_name).ok_or_else(|| self.parser.expected("a predicate"))?;
        let [left, right] = self.operand_pair()?;
        Ok(self.body.compare(Node::icmp(predicate, left, right), flags))
    }

    fn float_compare(&mut self) -> Result<Value> {
        let flags = self.parser.fast_math_flags();
        let predicate =
            self.parser.keyword(FloatPredicate::from_name).ok_or_else(|| self.parser.expected("a predicate"))?;
        let [left, right] = self.operand_pair()?;
        Ok(self.body.compare(Node::fcmp(predicate, left, right), flags))
    }

    fn lane_operation(&mut self, word: &[u8]) -> Result<Value> {
        let (vector, second) = (self.typed_value()?, self.next_value()?);
        if word == b"extractelement" {
            return self.body.extract_element(vector, second);
        }
        let third = self.next_value()?;
        if word == b"insertelement" {
            self.body.insert_element(vector, second, third)
        } else {
            self.body.shuffle(vector, second, third)
        }
    }

    fn field_path(&mut self) -> Result<SmallVec<[u32; 4]>> {
        let mut path = SmallVec::new();
        while self.more_operands() {
            path.push(self.parser.number()?.try_into().unwrap_or(u32::MAX));
        }
        Ok(path)
    }

    fn phi(&mut self, start: usize) -> Result<Value> {
        self.parser.fast_math_flags();
        let ty = self.parser.value_type()?;
        let phi = self.body.phi(ty, start as Site)?;
        let mut has_more = self.parser.peek() == b'[';
        while has_more {
            self.parser.expect(b'[')?;
            let site = self.parser.at;
            let operand = match self.parser.peek() {
                b'%' => Ok(self.local()?),
                _ => Err(self.parser.constant(ty)?),
            };
            self.parser.expect(b',')?;
            let predecessor = self.block()?;
            self.parser.expect(b']')?;
            match operand {
                Ok(local) => {
                    let value = self.body.incoming_local(local, ty, predecessor, site as Site);
                    self.checked(value, ty, site)?;
                }
                Err(constant) => self.body.incoming_constant(&constant, predecessor)?,
            }
            has_more = self.more_operands();
        }
        Ok(phi)
    }

    fn alloca(&mut self) -> Result<Value> {
        if self.parser.is_at("inalloca") || self.parser.is_at("swifterror") {
            return Err(refuse_attribute(self.parser.word()).at(self.parser.span()));
        }
        let (ty, mut count, mut align) = (self.parser.sized_type()?, None, None);
        if self.parser.rest().starts_with(b", align ") {
            align = self.given_alignment()?;
        }
        while self.more_operands() {
            if self.parser.eat_word("align") {
                align = Some(self.parser.alignment()?);
            } else if self.parser.is_at("addrspace") {
                self.parser.address_space()?;
            } else if count.is_none() && align.is_none() {
                let ty = self.parser.value_type()?;
                count = Some(self.value(ty)?);
            } else {
                return Err(self.parser.expected("`align`"));
            }
        }
        self.body.alloca(ty, count, align)
    }

    fn address(&mut self) -> Result<Value> {
        let (flags, source, base) = (self.parser.address_flags(), self.parser.sized_type()?, self.next_value()?);
        self.lists.subscripts.clear();
        while self.more_operands() {
            let index = self.subscript()?;
            self.lists.subscripts.push(index);
        }
        self.body.address(source, base, &self.lists.subscripts, flags)
    }

    /// An ordering, and whether its scope is one thread.
    fn scoped_ordering(&mut self) -> Result<(Ordering, bool)> {
        let mut single_thread = false;
        if self.parser.eat_word("syncscope") {
            self.parser.expect(b'(')?;
            single_thread = self.parser.raw_string()? == b"singlethread";
            self.parser.expect(b')')?;
        }
        let ordering = self.parser.keyword(Ordering::from_name).ok_or_else(|| self.parser.expected("an ordering"))?;
        Ok((ordering, single_thread))
    }

    #[inline(always)]
    fn given_alignment(&mut self) -> Result<Option<Align>> {
        if let Some([digit @ (b'1' | b'2' | b'4' | b'8'), b',' | b'\n', ..]) =
            self.parser.rest().strip_prefix(b", align ")
        {
            self.parser.advance(", align 8".len());
            return Ok(Some(Align::of((digit - b'0').into())));
        } else if !self.more_operands() {
            return Ok(None);
        }
        self.parser.expect_word("align")?;
        self.parser.alignment().map(Some)
    }

    /// Whether a load or store is atomic, and whether it is volatile.
    #[inline(always)]
    fn access_prefix(&mut self) -> (bool, bool) {
        if !matches!(self.parser.peek(), b'a' | b'v') {
            return (false, false);
        }
        (self.parser.eat_word("atomic"), self.parser.eat_word("volatile"))
    }

    #[inline(always)]
    fn access_suffix(&mut self, (atomic, volatile): (bool, bool), ty: Type) -> Result<Access> {
        let ordering = if atomic { self.scoped_ordering()?.0 } else { Ordering::NotAtomic };
        let align = self.given_alignment()?.unwrap_or_else(|| self.parser.context.align(ty));
        Ok(Access { align, ordering, volatile })
    }

    #[inline]
    fn load(&mut self) -> Result<Value> {
        let (prefix, ty, address) = (self.access_prefix(), self.parser.value_type()?, self.next_value()?);
        let access = self.access_suffix(prefix, ty)?;
        Ok(self.body.push(Node::load(address, access), ty))
    }

    #[inline]
    fn store(&mut self) -> Result<Value> {
        let (prefix, value, address) = (self.access_prefix(), self.typed_value()?, self.next_value()?);
        let access = self.access_suffix(prefix, self.body.ty(value))?;
        Ok(self.body.push(Node::store(address, value, access), Type::VOID))
    }

    fn atomic_access(&mut self, value: Value, ordering: Ordering, volatile: bool) -> Result<Access> {
        let natural = Align::of(self.parser.context.store_size(self.body.ty(value)));
        Ok(Access { align: self.given_alignment()?.unwrap_or(natural), ordering, volatile })
    }

    fn compare_exchange(&mut self) -> Result<Value> {
        // A strong exchange is a valid weak one.
        self.parser.eat_word("weak");
        let volatile = self.parser.eat_word("volatile");
        let operands = [self.typed_value()?, self.next_value()?, self.next_value()?];
        let (success, failure) = (self.scoped_ordering()?.0, self.scoped_ordering()?.0);
        let access = self.atomic_access(operands[1], success, volatile)?;
        self.body.compare_exchange(operands, access, failure)
    }

    fn update(&mut self) -> Result<Value> {
        let volatile = self.parser.eat_word("volatile");
        let update = self.parser.keyword(Update::named).ok_or_else(|| self.parser.expected("an atomic operation"))?;
        let (address, value, (ordering, _)) = (self.typed_value()?, self.next_value()?, self.scoped_ordering()?);
        let access = self.atomic_access(value, ordering, volatile)?;
        self.body.update(update, address, value, access)
    }

    fn branch(&mut self) -> Result<()> {
        if self.parser.peek() == b'l' {
            return self.target().map(|target| self.body.jump(target));
        }
        let condition = self.typed_value()?;
        let targets = [self.next_target()?, self.next_target()?];
        self.body.branch(condition, targets);
        Ok(())
    }

    #[inline]
    fn next_target(&mut self) -> Result<Label> {
        self.parser.expect(b',')?;
        self.target()
    }

    fn ret(&mut self) -> Result<()> {
        let ty = self.parser.ty()?;
        let result = if ty.kind == Kind::Void { None } else { Some(self.value(ty.value()?)?) };
        self.body.ret(result);
        Ok(())
    }

    fn switch(&mut self) -> Result<()> {
        let (value, default) = (self.typed_value()?, self.next_target()?);
        self.lists.values.clear();
        self.lists.labels.splice(.., [default]);
        self.parser.expect(b'[')?;
        while !self.parser.eat(b']') {
            let (case, target) = (self.typed_value()?, self.next_target()?);
            self.lists.values.push(case);
            self.lists.labels.push(target);
        }
        self.body.switch(value, &self.lists.values, &self.lists.labels)
    }

    fn indirect_branch(&mut self) -> Result<()> {
        let address = self.typed_value()?;
        self.parser.expect(b',')?;
        self.parser.expect(b'[')?;
        self.lists.labels.clear();
        while !self.parser.eat(b']') {
            let target = if self.lists.labels.is_empty() { self.target()? } else { self.next_target()? };
            self.lists.labels.push(target);
        }
        self.body.indirect_branch(address, &self.lists.labels)
    }
}
