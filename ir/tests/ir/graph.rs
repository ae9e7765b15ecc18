//! Dominators, loops and editing, on seeded random graphs and against naive computations.

use std::collections::BTreeSet;

use hardie_ir::{
    Block, Builder, Case, Dominators, Function, Loops, Module, Opcode, Signature, Type, Value, reverse_postorder,
    verify, verify_structure,
};
use quickcheck::Gen;

fn below(random: &mut Gen, limit: usize) -> usize {
    *random.choose(&(0..limit).collect::<Vec<_>>()).expect("the limit is above zero")
}

fn any_block_but_the_entry(function: &Function, random: &mut Gen) -> Block {
    *random.choose(&function.blocks().skip(1).collect::<Vec<_>>()).expect("there are two blocks")
}

/// Each block has a phi whose operands name their edges, a use of it, and up to three successors.
fn random_function(module: &Module, random: &mut Gen) -> Function {
    let signature = module.context.intern_signature(&Signature::new(Type::VOID, &[Type::I32]));
    let mut function = Function::new(&module.context, signature);
    let count = 2 + below(random, 14);
    (1..count).for_each(|_| _ = function.add_block());
    for block in function.block_ids() {
        let mut builder = Builder::new(&mut function, block);
        let input = if block == Block::ENTRY { builder.params()[0] } else { builder.add_phi(block, Type::I32) };
        let index = builder.apply_int(Opcode::Add, input, 1);
        let exits = (below(random, 6).div_ceil(2)).max(usize::from(block == Block::ENTRY));
        let targets: Vec<_> = (0..exits).map(|_| Block(1 + below(random, count - 1) as u32)).collect();
        let cases = (1..exits as u32).map(|successor| Case { value: successor.into(), successor });
        match targets[..] {
            [] => builder.ret(None),
            [only] => builder.jump(only),
            _ => builder.switch(index, cases.collect(), &targets),
        };
    }
    for block in function.block_ids() {
        (0..function.successors(block).len()).for_each(|index| mark_edge(&mut function, block, index));
    }
    function
}

/// Makes the phi operands for an edge the number of its source.
fn mark_edge(function: &mut Function, block: Block, index: usize) {
    let (edge, mark) = (function.successors(block)[index], function.int(Type::I32, block.0.into()));
    for phi in function.phis(edge.block).collect::<Vec<_>>() {
        function.set_operand(phi, edge.index as usize, mark);
    }
}

/// The blocks that `start` reaches by `next` without entering `avoided`.
fn reach(start: Block, avoided: Block, next: impl Fn(Block) -> Vec<Block>) -> BTreeSet<Block> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(block) = pending.pop() {
        if block != avoided && seen.insert(block) {
            pending.extend(next(block));
        }
    }
    seen
}

fn reach_from_entry(function: &Function, avoided: Block) -> BTreeSet<Block> {
    reach(Block::ENTRY, avoided, |block| function.successors(block).iter().map(|edge| edge.block).collect())
}

fn for_each_graph(mut check: impl FnMut(&Module, Function, &mut Gen)) {
    let (module, mut random) = (Module::default(), Gen::from_size_and_seed(1, 7));
    (0..1000).for_each(|_| check(&module, random_function(&module, &mut random), &mut random));
}

#[test]
fn dominators_cut_off_what_they_dominate() {
    for_each_graph(|_, function, _| {
        let (tree, reachable) = (Dominators::new(&function), reach_from_entry(&function, Block::NONE));
        assert_eq!(BTreeSet::from_iter(tree.preorder().iter().copied()), reachable);
        for &outer in &reachable {
            let dominated = &reachable - &reach_from_entry(&function, outer);
            assert!(reachable.iter().all(|inner| tree.dominates(outer, *inner) == dominated.contains(inner)));
            assert_eq!(BTreeSet::from_iter(tree.subtree(outer).iter().copied()), dominated);
            assert_eq!(tree.children(outer).map(|child| tree.subtree(child).len()).sum::<usize>() + 1, dominated.len());
            let is_child = |child| tree.parent(child) == Some(outer) && tree.depth(child) == tree.depth(outer) + 1;
            assert!(tree.children(outer).all(is_child));
            for &other in &reachable {
                let mut above = std::iter::successors(Some(outer), |&block| tree.parent(block));
                assert_eq!(above.find(|&block| tree.dominates(block, other)), Some(tree.common(outer, other)));
            }
        }
    });
}

#[test]
fn loops_hold_what_reaches_their_latches() {
    for_each_graph(|_, function, _| {
        let tree = Dominators::new(&function);
        let loops = Loops::new(&function, &tree);
        let sources = |block| -> Vec<Block> {
            let all = function.predecessors(block).iter().map(|edge| edge.block);
            all.filter(|&source| tree.is_reachable(source)).collect()
        };
        let mut depths = vec![0; function.block_count()];
        for &header in tree.preorder() {
            let latches: Vec<_> = sources(header).into_iter().filter(|&latch| tree.dominates(header, latch)).collect();
            let found = loops.all().find(|&own| loops.header(own) == header);
            assert_eq!(found.is_some(), !latches.is_empty());
            let Some(found) = found else { continue };
            let members: BTreeSet<_> =
                latches.iter().flat_map(|&latch| reach(latch, header, sources)).chain([header]).collect();
            assert_eq!((loops.blocks(found)[0], loops.innermost(header)), (header, Some(found)));
            assert_eq!(BTreeSet::from_iter(loops.blocks(found).iter().copied()), members);
            assert!(function.blocks().all(|block| loops.contains(found, block) == members.contains(&block)));
            assert!(loops.parent(found).is_none_or(|parent| parent > found && loops.contains(parent, header)));
            members.iter().for_each(|member| depths[member.0 as usize] += 1);
        }
        assert!(function.blocks().all(|block| loops.depth(block) == depths[block.0 as usize]));
        let position = |block| loops.order().iter().position(|&other| other == block).unwrap();
        assert!(loops.order()[1..].iter().all(|&block| position(tree.parent(block).unwrap()) < position(block)));
    });
}

/// Makes one edit, and marks the edges whose source it changes.
fn edit(function: &mut Function, random: &mut Gen) {
    let (block, target) = (any_block_but_the_entry(function, random), any_block_but_the_entry(function, random));
    let exits = function.successors(block).len();
    let index = below(random, exits.max(1));
    let new_source = match below(random, 5) {
        // A block without a phi is a split-off tail, which uses the values of its head.
        0 if exits > 0 && function.phis(target).next().is_some() => {
            function.redirect_edge(block, index, target);
            return mark_edge(function, block, index);
        }
        1 if exits > 0 => return function.keep_successor(block, index),
        2 if exits > 0 => function.split_edge(block, index),
        3 if exits == 1 => {
            let next = function.successors(block)[0].block;
            if next == block || function.predecessors(next).len() > 1 {
                return;
            }
            function.merge_successor(block);
            block
        }
        _ => {
            let first: Value = function.body(block).next().unwrap_or(function.terminator(block));
            function.split_block(first)
        }
    };
    (0..function.successors(new_source).len()).for_each(|index| mark_edge(function, new_source, index));
}

#[test]
fn edits_keep_phis_edges_and_counts_in_step() {
    for_each_graph(|module, mut function, random| {
        let check = |function: &Function| verify_structure(function).and_then(|()| verify(module, function)).unwrap();
        for _ in 0..12 {
            edit(&mut function, random);
            check(&function);
            for (block, phi) in function.blocks().flat_map(|block| function.phis(block).map(move |phi| (block, phi))) {
                let marks = function.operands(phi).map(|mark| function.as_bits(mark));
                assert!(marks.eq(function.predecessors(block).iter().map(|edge| Some(edge.block.0.into()))));
            }
        }
        function.remove_unreachable_blocks();
        function.sweep();
        check(&function);
        let order = reverse_postorder(&function);
        function.compact(&order);
        check(&function);
        assert_eq!(function.block_count(), order.len());
    });
}
