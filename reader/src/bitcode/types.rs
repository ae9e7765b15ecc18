//! The table of types. One that is not supported is an error only where it is used.

use hardie_ir::{Context, Error, Type};
use smallvec::SmallVec;

use super::stream::{Extent, Fields, Record, Stream, damaged};
use crate::Result;
use crate::translate::{Kind, SourceType, TypeCache, check_address_space, refuse_type};

const COUNT: u64 = 1;
const STRUCT_NAME: u64 = 19;
const FUNCTION: u64 = 21;

pub struct FunctionType {
    pub result: u64,
    pub parameters: SmallVec<[u64; 4]>,
    pub variadic: bool,
}

#[derive(Default)]
pub struct Types {
    /// The type of a value for each id, or `void` if it is none.
    values: Vec<Type>,
    entries: Vec<(Result<SourceType>, Option<Box<FunctionType>>)>,
}

impl Types {
    pub fn read(stream: &Stream, extent: Extent, context: &Context) -> Result<Self> {
        let (mut types, mut cache) = (Self::default(), TypeCache::default());
        let (mut block, mut record) = (extent.enter(), Record::default());
        while block.next_record(stream, &mut record)? {
            let function = match (record.code, &*record.operands) {
                (COUNT | STRUCT_NAME, _) => continue,
                (FUNCTION, &[variadic, result, ref parameters @ ..]) => {
                    Some(Box::new(FunctionType { result, parameters: parameters.into(), variadic: variadic != 0 }))
                }
                _ => None,
            };
            let ty = types.decode(record.code, record.fields(), context, &mut cache);
            types.values.push(ty.clone().and_then(SourceType::value).unwrap_or(Type::VOID));
            types.entries.push((ty, function));
        }
        Ok(types)
    }

    fn decode(&self, code: u64, mut fields: Fields, context: &Context, cache: &mut TypeCache) -> Result<SourceType> {
        Ok(match code {
            2 => Type::VOID.into(),
            3 => Type::F32.into(),
            4 => Type::F64.into(),
            5 => SourceType::of_kind(Kind::Label),
            6 => SourceType::of_kind(Kind::Opaque),
            7 => SourceType::int(fields.take()?)?,
            // A typed pointer names its pointee before its address space.
            8 | 25 => check_address_space(fields.0.get(usize::from(code == 8)).copied().unwrap_or(0))
                .map(|()| Type::PTR.into())?,
            10 => Type::HALF.into(),
            11 | 12 => {
                let [count, element] = fields.take_array()?;
                match code {
                    11 => cache.array(context, self.get(element)?, count)?,
                    _ if fields.optional() == 0 => self.get(element)?.vector(count)?,
                    _ => return Err(refuse_type(b"vscale")),
                }
            }
            13 => Type::F80.into(),
            14 => Type::F128.into(),
            15 => return Err(refuse_type(b"ppc_fp128")),
            16 => SourceType::of_kind(Kind::Metadata),
            17 => Type::I64.vector(1).into(),
            18 | 20 => {
                let packed = fields.take()? != 0;
                let fields: Result<SmallVec<[SourceType; 8]>> = fields.0.iter().map(|&field| self.get(field)).collect();
                cache.structure(context, &fields?, packed)?
            }
            FUNCTION => SourceType::of_kind(Kind::Function),
            22 => SourceType::of_kind(Kind::Token),
            23 => Type::BFLOAT.into(),
            24 => return Err(refuse_type(b"x86_amx")),
            26 => return Err(refuse_type(b"target")),
            _ => return Err(Error::unsupported(format_args!("the type with code {code}"))),
        })
    }

    #[inline]
    pub fn get(&self, id: u64) -> Result<SourceType> {
        self.entries.get(id as usize).ok_or_else(|| damaged("a type is missing"))?.0.clone()
    }

    /// The type of a value.
    #[inline]
    pub fn value(&self, id: u64) -> Result<Type> {
        match self.values.get(id as usize) {
            Some(&ty) if ty != Type::VOID => Ok(ty),
            _ => self.get(id)?.value(),
        }
    }

    /// The type of an object in memory.
    #[inline]
    pub fn sized(&self, id: u64) -> Result<Type> {
        self.get(id)?.sized()
    }

    #[inline]
    pub fn function(&self, id: u64) -> Result<&FunctionType> {
        self.entries
            .get(id as usize)
            .and_then(|entry| entry.1.as_deref())
            .ok_or_else(|| damaged("a function type is missing"))
    }
}
