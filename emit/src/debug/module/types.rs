//! The entries of types and of their members.

use gimli::{DwAt, DwTag, constants as dwarf};
use hardie_ir::debug::{DebugNode, Entry, Field, Flag, Key, Kind};

use super::Writer;
use super::tree::Die;
use crate::leb128::put_unsigned;

/// The tag of `entry`, or `default` if it has none that DWARF can hold.
pub fn tag_of(entry: &Entry, default: DwTag) -> DwTag {
    u16::try_from(entry.number(Key::Tag)).ok().filter(|&tag| tag != 0).map_or(default, DwTag)
}

impl<'a> Writer<'a> {
    pub(super) fn write_basic_type(&mut self, die: Die, entry: &'a Entry) {
        let tag = tag_of(entry, dwarf::DW_TAG_base_type);
        self.tree.begin(die, tag);
        self.tree.string(dwarf::DW_AT_name, entry.text(Key::Name));
        if tag != dwarf::DW_TAG_unspecified_type {
            self.tree.number(dwarf::DW_AT_encoding, entry.number(Key::Encoding));
            self.tree.number(dwarf::DW_AT_byte_size, entry.number(Key::Size).div_ceil(8));
        }
        self.tree.end();
    }

    pub(super) fn write_derived_type(&mut self, die: Die, entry: &'a Entry) {
        let tag = tag_of(entry, dwarf::DW_TAG_typedef);
        self.tree.begin(die, tag);
        self.write_declaration(entry);
        self.refer(
            if tag == dwarf::DW_TAG_friend { dwarf::DW_AT_friend } else { dwarf::DW_AT_type },
            entry,
            Key::BaseType,
        );
        self.write_access(entry);
        match tag {
            _ if entry.has(Flag::StaticMember) => {
                self.tree.flag(dwarf::DW_AT_external, true);
                self.tree.flag(dwarf::DW_AT_declaration, true);
                self.write_constant(entry.get(Key::ExtraData), entry.node(Key::BaseType));
            }
            dwarf::DW_TAG_member | dwarf::DW_TAG_inheritance => self.write_offset(entry, tag),
            dwarf::DW_TAG_ptr_to_member_type => self.refer(dwarf::DW_AT_containing_type, entry, Key::ExtraData),
            dwarf::DW_TAG_typedef => self.tree.nonzero(dwarf::DW_AT_alignment, entry.number(Key::Align) / 8),
            _ => {}
        }
        self.tree.flag(dwarf::DW_AT_artificial, entry.has(Flag::Artificial) && tag == dwarf::DW_TAG_member);
        self.tree.end();
    }

    fn write_offset(&mut self, member: &Entry, tag: DwTag) {
        let offset = member.number(Key::Offset);
        if member.has(Flag::BitField) {
            self.tree.number(dwarf::DW_AT_bit_size, member.number(Key::Size));
            self.tree.number(dwarf::DW_AT_data_bit_offset, offset);
        } else if tag == dwarf::DW_TAG_inheritance && member.has(Flag::Virtual) {
            // The offset of a virtual base is in the vtable, this many bytes before where the object points.
            let mut program = vec![dwarf::DW_OP_dup.0, dwarf::DW_OP_deref.0, dwarf::DW_OP_constu.0];
            put_unsigned(&mut program, offset);
            program.extend([dwarf::DW_OP_minus.0, dwarf::DW_OP_deref.0, dwarf::DW_OP_plus.0]);
            self.tree.expression(dwarf::DW_AT_data_member_location, &program, []);
            self.tree.number(dwarf::DW_AT_virtuality, dwarf::DW_VIRTUALITY_virtual.0.into());
        } else {
            self.tree.nonzero(dwarf::DW_AT_alignment, member.number(Key::Align) / 8);
            self.tree.number(dwarf::DW_AT_data_member_location, offset / 8);
        }
    }

    pub(super) fn write_access(&mut self, entry: &Entry) {
        let access = [0, dwarf::DW_ACCESS_private.0, dwarf::DW_ACCESS_protected.0, dwarf::DW_ACCESS_public.0];
        self.tree.nonzero(dwarf::DW_AT_accessibility, access[entry.number(Key::Flags) as usize & 3].into());
    }

    /// The `DW_AT_const_value` of something of type `ty`, if `value` is an integer.
    pub(super) fn write_constant(&mut self, value: Field, ty: DebugNode) {
        let Field::Integer(bits, number) = value else { return };
        let is_signed = self.is_signed(ty);
        let unsigned = number & (u128::MAX >> (128 - u32::from(bits).clamp(1, 128))) as i128;
        self.write_integer(dwarf::DW_AT_const_value, if is_signed { number } else { unsigned }, is_signed);
    }

    fn write_integer(&mut self, name: DwAt, number: i128, is_signed: bool) {
        match (is_signed, i64::try_from(number), u64::try_from(number)) {
            (true, Ok(number), _) => self.tree.signed(name, number),
            (false, _, Ok(number)) => self.tree.number(name, number),
            _ => self.tree.data(name, &number.to_le_bytes()),
        }
    }

    pub(super) fn is_signed(&self, ty: DebugNode) -> bool {
        let signed = [dwarf::DW_ATE_signed, dwarf::DW_ATE_signed_char].map(|encoding| u64::from(encoding.0));
        let is_pointer = |entry: &Entry| entry.kind == Kind::DerivedType && entry.number(Key::Size) != 0;
        let base = self.metadata.chain(ty, Key::BaseType).take_while(|(_, entry)| !is_pointer(entry)).last();
        base.is_some_and(|(_, base)| signed.contains(&base.number(Key::Encoding)))
    }

    pub(super) fn write_composite_type(&mut self, die: Die, node: DebugNode) {
        let entry = self.metadata.get(node);
        let tag = tag_of(entry, dwarf::DW_TAG_structure_type);
        if tag == dwarf::DW_TAG_variant_part {
            return self.write_variant_part(die, node);
        }
        self.tree.begin(die, tag);
        self.write_declaration(entry);
        self.refer(dwarf::DW_AT_type, entry, Key::BaseType);
        self.refer(dwarf::DW_AT_containing_type, entry, Key::VtableHolder);
        self.write_access(entry);
        let is_declaration = entry.has(Flag::Declaration);
        let is_sized = match tag {
            dwarf::DW_TAG_array_type => entry.has(Flag::Vector),
            dwarf::DW_TAG_enumeration_type if is_declaration => entry.number(Key::Size) != 0,
            _ => !is_declaration,
        };
        if is_sized {
            self.tree.number(dwarf::DW_AT_byte_size, entry.number(Key::Size) / 8);
            self.tree.nonzero(dwarf::DW_AT_alignment, entry.number(Key::Align) / 8);
        }
        self.tree.flag(dwarf::DW_AT_declaration, is_declaration);
        self.tree.flag(dwarf::DW_AT_GNU_vector, entry.has(Flag::Vector));
        self.tree.flag(dwarf::DW_AT_enum_class, entry.has(Flag::EnumClass));
        self.tree.flag(dwarf::DW_AT_export_symbols, entry.has(Flag::ExportSymbols));
        for (flag, convention) in
            [(Flag::PassByValue, dwarf::DW_CC_pass_by_value), (Flag::PassByReference, dwarf::DW_CC_pass_by_reference)]
        {
            if entry.has(flag) {
                self.tree.number(dwarf::DW_AT_calling_convention, convention.0.into());
                break;
            }
        }
        self.tree.end();
        self.write_template_parameters(die, node);
        self.items(node, Key::Elements).for_each(|element| self.write_element(die, entry, element));
    }

    fn write_element(&mut self, parent: Die, owner: &Entry, node: DebugNode) {
        let entry = self.metadata.get(node);
        match entry.kind {
            Kind::DerivedType if !entry.has(Flag::StaticMember) => {
                let member = self.tree.add(parent);
                self.write_derived_type(member, entry);
            }
            Kind::Enumerator => {
                self.tree.begin_child(parent, dwarf::DW_TAG_enumerator);
                self.tree.string(dwarf::DW_AT_name, entry.text(Key::Name));
                let is_signed = entry.number(Key::IsUnsigned) == 0 || self.is_signed(owner.node(Key::BaseType));
                let number = if let Field::Integer(_, number) = entry.get(Key::Value) {
                    number
                } else {
                    entry.number(Key::Value).into()
                };
                self.write_integer(dwarf::DW_AT_const_value, number, is_signed);
                self.tree.end();
            }
            Kind::Subrange => self.write_subrange(parent, entry),
            // Its place is here, whatever its scope says.
            Kind::DerivedType | Kind::CompositeType | Kind::Subprogram if self.dies[node] == Die::NONE => {
                self.dies[node] = self.tree.add(parent);
                self.tasks.push((self.dies[node], node));
            }
            _ => {}
        }
    }

    fn write_subrange(&mut self, parent: Die, entry: &Entry) {
        self.tree.begin_child(parent, dwarf::DW_TAG_subrange_type);
        let bounds = [
            (Key::LowerBound, dwarf::DW_AT_lower_bound),
            (Key::Count, dwarf::DW_AT_count),
            (Key::UpperBound, dwarf::DW_AT_upper_bound),
        ];
        for (key, name) in bounds {
            match (key, entry.get(key)) {
                (Key::Count, Field::Number(u64::MAX)) | (Key::LowerBound, Field::Number(0)) => {}
                (Key::Count, Field::Number(count)) => self.tree.number(name, count),
                (_, Field::Number(bound)) => self.tree.signed(name, bound as i64),
                _ => self.refer(name, entry, key),
            }
        }
        self.tree.end();
    }

    /// The variants of a Rust enum. Each member has the value of the discriminant that selects it, unless it is the default.
    fn write_variant_part(&mut self, die: Die, node: DebugNode) {
        let discriminant = self.metadata.get(self.metadata.get(node).node(Key::Discriminator));
        let member = if discriminant.kind == Kind::DerivedType { self.tree.add(die) } else { Die::NONE };
        self.tree.begin(die, dwarf::DW_TAG_variant_part);
        self.tree.reference(dwarf::DW_AT_discr, member);
        self.tree.end();
        if member != Die::NONE {
            self.write_derived_type(member, discriminant);
        }
        for variant in self.items(node, Key::Elements).map(|variant| self.metadata.get(variant)) {
            let own = self.tree.begin_child(die, dwarf::DW_TAG_variant);
            if let Field::Integer(bits, number) = variant.get(Key::ExtraData)
                && member != Die::NONE
            {
                let bytes = usize::from(bits).div_ceil(8).next_power_of_two().min(16);
                match self.is_signed(discriminant.node(Key::BaseType)) {
                    true => self.write_integer(dwarf::DW_AT_discr_value, number, true),
                    false => self.tree.data(dwarf::DW_AT_discr_value, &number.to_le_bytes()[..bytes]),
                }
            }
            self.tree.end();
            let content = self.tree.add(own);
            self.write_derived_type(content, variant);
        }
    }

    pub(super) fn write_subroutine_type(&mut self, die: Die, entry: &'a Entry) {
        self.tree.begin(die, dwarf::DW_TAG_subroutine_type);
        self.write_result(entry);
        self.tree.flag(dwarf::DW_AT_prototyped, true);
        self.tree.flag(dwarf::DW_AT_reference, entry.has(Flag::LValueReference));
        self.tree.flag(dwarf::DW_AT_rvalue_reference, entry.has(Flag::RValueReference));
        self.tree.end();
        self.write_parameter_types(die, entry);
    }

    /// The result type and the convention of the subroutine type `ty`.
    pub(super) fn write_result(&mut self, ty: &Entry) {
        if let Some(Field::Node(result)) = self.metadata.get(ty.node(Key::Types)).items().next() {
            let result = self.die(result, self.tree.unit());
            self.tree.reference(dwarf::DW_AT_type, result);
        }
        self.tree.nonzero(dwarf::DW_AT_calling_convention, ty.number(Key::Convention));
    }

    /// The parameters of the subroutine type `ty`, of which a missing one stands for `...`.
    pub(super) fn write_parameter_types(&mut self, parent: Die, ty: &Entry) {
        for parameter in self.metadata.get(ty.node(Key::Types)).items().skip(1) {
            if let Field::Node(ty) = parameter {
                self.tree.begin_child(parent, dwarf::DW_TAG_formal_parameter);
                let target = self.die(ty, self.tree.unit());
                self.tree.reference(dwarf::DW_AT_type, target);
                self.tree.flag(dwarf::DW_AT_artificial, self.metadata.get(ty).has(Flag::Artificial));
            } else {
                self.tree.begin_child(parent, dwarf::DW_TAG_unspecified_parameters);
            }
            self.tree.end();
        }
    }

    pub(super) fn write_template_parameters(&mut self, parent: Die, owner: DebugNode) {
        for parameter in self.items(owner, Key::TemplateParams) {
            let pack = self.write_template_parameter(parent, self.metadata.get(parameter));
            self.items(parameter, Key::Value)
                .for_each(|item| _ = self.write_template_parameter(pack, self.metadata.get(item)));
        }
    }

    fn write_template_parameter(&mut self, parent: Die, entry: &'a Entry) -> Die {
        let die = self.tree.begin_child(parent, tag_of(entry, dwarf::DW_TAG_template_type_parameter));
        self.refer(dwarf::DW_AT_type, entry, Key::Type);
        self.tree.string(dwarf::DW_AT_name, entry.text(Key::Name));
        self.tree.flag(dwarf::DW_AT_default_value, entry.number(Key::Defaulted) != 0 && self.encoding.version >= 5);
        self.write_constant(entry.get(Key::Value), entry.node(Key::Type));
        self.tree.string(dwarf::DW_AT_GNU_template_name, entry.text(Key::Value));
        self.tree.end();
        die
    }
}
