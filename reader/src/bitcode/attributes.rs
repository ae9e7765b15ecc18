//! The tables of attributes. Each is handed to the translation layer under the name that the text gives it.

use hardie_ir::{Context, Error, MemoryEffects, Param, Type};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::stream::{Extent, Fields, Record, Stream, damaged};
use super::types::Types;
use crate::Result;
use crate::translate::attributes::{
    ARGUMENT_MEMORY, Captured, FunctionAttribute, FunctionAttributes, ParamAttribute, ParamAttributes, alignment,
    refuse_attribute,
};

/// By their codes, from 1.
const NAMES: &str = "align alwaysinline byval inlinehint inreg minsize naked nest noalias nobuiltin nocapture \
    noduplicate noimplicitfloat noinline nonlazybind noredzone noreturn nounwind optsize readnone readonly returned \
    returns_twice signext alignstack ssp sspreq sspstrong sret sanitize_address sanitize_thread sanitize_memory uwtable \
    zeroext builtin cold optnone inalloca nonnull jumptable dereferenceable dereferenceable_or_null convergent safestack \
    argmemonly swiftself swifterror norecurse inaccessiblememonly inaccessiblemem_or_argmemonly allocsize writeonly \
    speculatable strictfp sanitize_hwaddress nocf_check optforfuzzing shadowcallstack speculative_load_hardening immarg \
    willreturn nofree nosync sanitize_memtag preallocated nomerge null_pointer_is_valid noundef byref mustprogress \
    nocallback hot noprofile vscale_range swiftasync nosanitize_coverage elementtype disable_sanitizer_instrumentation \
    nosanitize_bounds allocalign allocptr allockind presplitcoroutine fn_ret_thunk_extern skipprofile memory nofpclass \
    optdebug writable coro_only_destroy_when_complete dead_on_unwind range sanitize_numerical_stability initializes \
    hybrid_patchable sanitize_realtime sanitize_realtime_blocking coro_elide_safe noext nodivergencesource sanitize_type \
    captures dead_on_return sanitize_alloc_token nocreateundeforpoison";

/// The slot of a function's own attributes. Its result has slot 0, and its parameters follow.
const FUNCTION_SLOT: u64 = u32::MAX as u64;

/// All attributes of a function or a call.
#[derive(Default)]
pub struct AttributeList {
    pub function: FunctionAttributes,
    /// By ascending slot.
    slots: SmallVec<[(u64, Result<ParamAttributes>); 2]>,
}

impl AttributeList {
    /// The result (slot 0) or a parameter, of type `ty`.
    #[inline]
    pub fn param(&self, context: &Context, slot: usize, ty: Type) -> Result<Param> {
        match self.slots.binary_search_by_key(&(slot as u64), |known| known.0).map(|index| &self.slots[index].1) {
            Ok(Ok(attributes)) => attributes.param(context, ty),
            Ok(Err(refusal)) => Err(refusal.clone()),
            Err(_) => Ok(ty.into()),
        }
    }
}

/// The lists by their ids. The first is empty.
pub struct AttributeLists(Vec<AttributeList>);

enum Group {
    Function(FunctionAttributes),
    Slot(u64, Result<ParamAttributes>),
}

enum Attribute<'n> {
    /// With its number or the id of its type, if it has one.
    Known(&'n [u8], u64),
    Unknown(u64),
    String(Vec<u8>, Vec<u8>),
}

impl AttributeLists {
    pub fn read(stream: &Stream, groups: Option<Extent>, lists: Option<Extent>, types: &Types) -> Result<Self> {
        let names: Vec<&[u8]> = NAMES.split(' ').map(str::as_bytes).collect();
        let (mut known, mut record, mut result) = (HashMap::new(), Record::default(), vec![AttributeList::default()]);
        let mut block = groups.map(Extent::enter);
        while let Some(block) = &mut block
            && block.next_record(stream, &mut record)?
        {
            let mut fields = record.fields();
            let [id, slot] = fields.take_array()?;
            known.insert(id, Group::decode(slot, fields, &names, types)?);
        }
        block = lists.map(Extent::enter);
        while let Some(block) = &mut block
            && block.next_record(stream, &mut record)?
        {
            let mut list = AttributeList::default();
            for id in record.operands.iter() {
                match known.get(id).ok_or_else(|| damaged("a group of attributes is missing"))? {
                    Group::Function(attributes) => list.function.merge(attributes),
                    Group::Slot(slot, attributes) => list.slots.push((*slot, attributes.clone())),
                }
            }
            list.slots.sort_by_key(|slot| slot.0);
            result.push(list);
        }
        Ok(Self(result))
    }

    #[inline]
    pub fn get(&self, id: u64) -> Result<&AttributeList> {
        self.0.get(id as usize).ok_or_else(|| damaged("a list of attributes is missing"))
    }
}

impl Group {
    fn decode(slot: u64, mut fields: Fields, names: &[&[u8]], types: &Types) -> Result<Self> {
        let mut group = match slot {
            FUNCTION_SLOT => Self::Function(FunctionAttributes::default()),
            _ => Self::Slot(slot, Ok(ParamAttributes::default())),
        };
        while !fields.is_empty() {
            let attribute = Attribute::take(&mut fields, names)?;
            match &mut group {
                Self::Function(attributes) => attribute.add_to_function(attributes),
                Self::Slot(_, state) => {
                    *state = state.clone().and_then(|earlier| attribute.add_to_param(earlier, types))
                }
            }
        }
        Ok(group)
    }
}

impl<'n> Attribute<'n> {
    fn take(fields: &mut Fields, names: &[&'n [u8]]) -> Result<Self> {
        let string = |fields: &mut Fields| {
            let text: Vec<u8> =
                fields.0.iter().take_while(|&&letter| letter != 0).map(|&letter| letter as u8).collect();
            fields.skip(text.len() as u64 + 1).map(|()| text)
        };
        let form = fields.take()?;
        if form == 3 || form == 4 {
            return Ok(Self::String(string(fields)?, if form == 4 { string(fields)? } else { Vec::new() }));
        }
        let code = fields.take()?;
        let argument = match form {
            0 | 5 => u64::MAX,
            1 | 6 => fields.take()?,
            7 | 8 => {
                let [count, width] = [if form == 8 { fields.take()? } else { 1 }, fields.take()?];
                (0..count).try_for_each(|_| fields.skip_range(width)).map(|()| 0)?
            }
            _ => return Err(damaged("an attribute has an unknown form")),
        };
        Ok(names.get((code as usize).wrapping_sub(1)).map_or(Self::Unknown(code), |name| Self::Known(name, argument)))
    }

    fn add_to_function(self, attributes: &mut FunctionAttributes) {
        match self {
            Self::String(key, value) => attributes.add_string(&key, &value),
            Self::Known(name, number) => {
                let attribute = FunctionAttribute::named(name).unwrap_or(FunctionAttribute::Refused);
                attributes.add(
                    attribute,
                    name,
                    if name == b"memory" { memory_effects(number).bits().into() } else { number },
                );
            }
            Self::Unknown(code) => attributes.refusal = Some(refuse_code(code)),
        }
    }

    fn add_to_param(self, mut attributes: ParamAttributes, types: &Types) -> Result<ParamAttributes> {
        let (name, argument) = match self {
            Self::String(..) => return Ok(attributes),
            Self::Known(name, argument) => (name, argument),
            Self::Unknown(code) => return Err(refuse_code(code)),
        };
        match ParamAttribute::named(name).unwrap_or(ParamAttribute::Refused) {
            ParamAttribute::Flag(flag) => attributes.flags |= flag,
            ParamAttribute::Align => attributes.align = Some(alignment(argument)?),
            ParamAttribute::Dereferenceable => attributes.dereferenceable = argument,
            ParamAttribute::Object(flag) => attributes.set_object(flag, types.get(argument)?)?,
            ParamAttribute::Captures => {
                // Four bits for the result, and four for all other ways.
                let has = |bit: u32| (argument | argument >> 4) >> bit & 1 != 0;
                attributes.flags |= Captured { address: has(1), right_to_read: has(2), right_to_write: has(3) }.flags();
            }
            ParamAttribute::Hint => {}
            ParamAttribute::Refused => return Err(refuse_attribute(name)),
        }
        Ok(attributes)
    }
}

fn refuse_code(code: u64) -> Error {
    Error::unsupported(format_args!("the attribute with code {code}"))
}

/// Each kind of memory has a bit for reading and one for writing, the arguments' first. The top byte is a version.
fn memory_effects(encoded: u64) -> MemoryEffects {
    const OTHERS_READ: u64 = 0x0055_5555_5555_5554;
    let mut effects = MemoryEffects::from_bits_truncate(encoded as u8) & ARGUMENT_MEMORY;
    effects.set(MemoryEffects::READ_OTHER, encoded & OTHERS_READ != 0);
    effects.set(MemoryEffects::WRITE_OTHER, encoded & OTHERS_READ << 1 != 0);
    effects
}
