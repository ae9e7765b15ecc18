//! Gives a generated program debug information: a line for each instruction, and a variable for each value and slot.

use hardie::ir::debug::{Assignment, DebugNode, Entry, Field, Key, Kind, Metadata, SubprogramFlag, TermData, names};
use hardie::ir::{Dominators, Function, Location, Type, Value};
use hardie_generator::Program;

/// How many variables the values of a function take turns in.
const VARIABLES: usize = 12;

pub fn describe(program: &mut Program) {
    let metadata = &program.module.context.metadata;
    let add = |kind, fields: &[(Key, Field)]| metadata.add(Entry::new(kind, fields));
    let file = (Key::File, Field::Node(add(Kind::File, &[(Key::Filename, Field::Text(b"generated"))])));
    let unit = add(Kind::CompileUnit, &[file, (Key::EmissionKind, Field::Number(names::FULL_DEBUG))]);
    let ty = add(Kind::BasicType, &[(Key::Name, Field::Text(b"word")), (Key::Size, Field::Number(64))]);
    program.module.debug.units.push(unit);
    for function in program.bodies.iter_mut().flatten() {
        let flags = (Key::SubprogramFlags, Field::Number(SubprogramFlag::Definition as u64));
        function.source.subprogram = add(Kind::Subprogram, &[file, flags, (Key::Unit, Field::Node(unit))]);
        describe_function(metadata, function, ty);
    }
}

fn describe_function(metadata: &Metadata, function: &mut Function, ty: DebugNode) {
    let scope = function.source.subprogram;
    let variable = || {
        metadata.add(Entry::new(Kind::LocalVariable, &[(Key::Scope, Field::Node(scope)), (Key::Type, Field::Node(ty))]))
    };
    for slot in function.slots().collect::<Vec<_>>() {
        function.source.declare(variable(), slot);
    }
    let locals: Vec<_> = (0..VARIABLES).map(|_| function.source.declare(variable(), Value::NONE)).collect();
    let mut assignments = Vec::new();
    for block in function.block_ids() {
        for (value, position) in function.instructions(block).collect::<Vec<_>>().into_iter().zip(1..) {
            let location = function.source.add_location(value.0 + 1, 0, scope, Location::NONE);
            function.set_location(value, location);
            if function.ty(value) != Type::VOID {
                let term = function.source.terms.add(TermData::Value(value));
                assignments.push(Assignment { block, position, local: locals[value.0 as usize % VARIABLES], term });
            }
        }
    }
    function.assign_locals(&Dominators::new(function), assignments);
}
