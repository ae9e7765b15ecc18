//! Numbers of variable length, as DWARF and exception tables hold them.

use gimli::leb128::write::Leb128;

#[inline]
pub fn put_unsigned(bytes: &mut Vec<u8>, number: u64) {
    if number < 0x80 { bytes.push(number as u8) } else { bytes.extend_from_slice(Leb128::unsigned(number).bytes()) }
}

#[inline]
pub fn put_signed(bytes: &mut Vec<u8>, number: i64) {
    bytes.extend_from_slice(Leb128::signed(number).bytes());
}
