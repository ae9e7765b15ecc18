//! Takes out of an `Index` the part of its scale that an address cannot hold. The product can then be shared, and each user
//! can fold the rest.
//!
//! ```text
//! p + i * 24                  =>   p + (i * 3) * 8
//! p + ((x >> 7) & 255) * 16   =>   p + ((x >> 6) & 510) * 8
//! ```

use hardie_ir::{Block, Builder, Function, IdVec, Node, Opcode, Value, mask};

const MOST_SCALE_LOG: u32 = 3;

#[derive(Default)]
pub(super) struct Scaler {
    /// For an index, its last product.
    products: IdVec<Value, Value>,
}

/// The factor of an `Index` that an address cannot hold.
fn excess(function: &Function, value: Value) -> Option<u32> {
    let node = function.stored(value);
    let scale = (node.opcode == Opcode::Index).then(|| node.immediate())?;
    Some(scale >> scale.trailing_zeros().min(MOST_SCALE_LOG)).filter(|&factor| factor > 1)
}

impl Scaler {
    pub fn split_scales(&mut self, function: &mut Function, block: Block, body: &mut Vec<Value>) {
        if function.stored_body(block).iter().all(|&value| excess(function, value).is_none()) {
            return;
        }
        self.products.resize(function.value_count(), Value::NONE);
        function.take_body(block, body);
        let code = &mut Builder::new(function, block);
        for &value in body.iter() {
            if let Some(factor) = excess(code, value) {
                code.location = code.location(value);
                let (base, index) = (code.operand(value, 0), code.operand(value, 1));
                // The selector does as well where nothing is shared, and may fold a constant term too.
                let is_shared = code.use_count(value) > 1 || code.use_count(index) > 1;
                let product =
                    shift_less(code, index, factor).or_else(|| is_shared.then(|| self.multiply(code, index, factor)));
                if let Some(product) = product {
                    let node = Node::index(base, product, code.stored(value).immediate() / factor);
                    code.set_node(value, node);
                }
            }
            code.append(block, value);
        }
    }

    fn multiply(&mut self, code: &mut Builder, index: Value, factor: u32) -> Value {
        let is_at_hand = |product: &Value| {
            code.as_bits(code.operand(*product, 1)) == Some(factor.into())
                && [code.block, code.block_of(index)].contains(&code.block_of(*product))
        };
        self.products[index].some().filter(is_at_hand).unwrap_or_else(|| {
            self.products[index] = code.apply_int(Opcode::Mul, index, factor.into());
            self.products[index]
        })
    }
}

/// `index * factor` for the price of `index`, if that is a field of bits with no other use.
fn shift_less(code: &mut Builder, index: Value, factor: u32) -> Option<Value> {
    let inner = |value: Value, opcode| {
        (code.opcode(value) == opcode && code.use_count(value) == 1).then(|| code.operand(value, 0))
    };
    let masked = inner(index, Opcode::ZExt).unwrap_or(index);
    let shifted = inner(masked, Opcode::And)?;
    let source = inner(shifted, Opcode::LShr)?;
    let (ones, count) = (code.as_bits(code.operand(masked, 1))?, code.as_bits(code.operand(shifted, 1))?);
    let (ty, log) = (code.ty(source), u64::from(factor.ilog2()));
    if !factor.is_power_of_two() || !(log..ty.bits().into()).contains(&count) {
        return None;
    }
    let shifted = if count == log { source } else { code.apply_int(Opcode::LShr, source, (count - log) as i64) };
    let ones = code.constant(ty, (ones & mask(ty.bits()) >> count) << log);
    let (masked, wide) = (code.apply(Opcode::And, &[shifted, ones]), code.ty(index));
    Some(code.resize(masked, wide, Opcode::ZExt))
}
