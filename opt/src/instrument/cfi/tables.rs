//! Joins the virtual tables into one variable. Each of their symbols becomes an alias into it.

use hardie_ir::{Align, DataRelocation, Error, Global, GlobalKind, Initializer, Linkage, Variable};

use super::{Places, leave_groups, move_aliases};
use crate::instrument::Program;

/// Padding gives the members a common alignment, which shortens the bit sets. Past this many bytes it costs more.
const MOST_ALIGNED: u64 = 32;
/// The most bytes in the joined variable, which keeps the bit sets small too.
const MOST_BYTES: u64 = 1 << 30;

/// Moves the variables that are among `order` and that the module defines.
pub fn join(program: &mut Program, order: &[Global]) -> Result<Places, Error> {
    let (mut whole, mut contents, mut align) =
        (Variable { constant: true, ..Variable::default() }, Initializer::default(), Align::ONE);
    let mut starts = Vec::new();
    for &global in order {
        let data = &program.module.globals[global];
        let Some(own @ Variable { initializer: Some(initializer), .. }) = data.variable() else { continue };
        if data.linkage == Linkage::AvailableExternally {
            continue;
        } else if data.section.is_some() || data.tls.is_some() || data.linkage == Linkage::Common {
            let name = &data.name;
            return Err(Error::unsupported(format!(
                "`!type` on `@{name}`, which is thread-local, common or in a section,"
            )));
        }
        let own_align = data.align.max(Align::of(own.size.min(MOST_ALIGNED).next_power_of_two()));
        let start = own_align.round_up(whole.size);
        (whole.size, align) = (start.saturating_add(own.size.max(1)), align.max(own_align));
        if whole.size > MOST_BYTES {
            return Err(Error::unsupported("more than 1 GiB of variables with `!type`"));
        }
        whole.constant &= own.constant;
        whole.externally_initialized |= own.externally_initialized;
        contents.bytes.resize(start as usize, 0);
        contents.bytes.extend(&initializer.bytes);
        let moved = |entry: &DataRelocation| DataRelocation { offset: start + entry.offset, ..*entry };
        contents.relocations.extend(initializer.relocations.iter().map(moved));
        starts.push((global, start));
    }
    if starts.is_empty() {
        return Ok(Places::new());
    }
    let joined = program.add_variable(whole.size, align, Initializer::default());
    let module = &mut *program.module;
    module.globals[joined].kind = GlobalKind::Variable(Variable { initializer: Some(contents), ..whole });
    let places: Places = starts.iter().map(|&(global, start)| (global, (joined, start))).collect();
    move_aliases(module, &places);
    leave_groups(module, places.keys().copied());
    for (global, start) in starts {
        module.globals[global].kind = GlobalKind::Alias { target: joined, offset: start as i64 };
    }
    Ok(places)
}
