//! Makes switches from chains of compares, and branches from switches that need no more.

use hardie_ir::{Block, Builder, Case, Function, IntPredicate, Node, Opcode, Successor, Type, Value};
use hashbrown::HashSet;

use super::diamond::is_bare_test;
use super::{is_impossible, remove_if_orphan};
use crate::analysis::order::Order;
use crate::analysis::region::Region;
use crate::edit::{add_edge_with, are_alike, incoming};
use crate::fold::taken_successor;

/// The fewest equality tests that make a switch.
const MIN_CHAIN: usize = 3;

/// The value that `block` tests for one number, that number, and the edges for equal and for other.
fn equality_test(function: &Function, block: Block) -> Option<(Value, u64, Successor, Successor)> {
    let branch = Some(function.terminator(block)).filter(|&branch| function.opcode(branch) == Opcode::Branch)?;
    let compare = Some(function.node(function.operand(branch, 0))).filter(|node| node.opcode == Opcode::ICmp)?;
    let (&[subject, number], &[first, second]) = (compare.operands(), function.successors(block)) else { return None };
    let number =
        function.as_bits(number).filter(|_| function.ty(subject).is_int() && first.weight | second.weight == 0)?;
    match compare.int_predicate() {
        IntPredicate::Eq => Some((subject, number, first, second)),
        IntPredicate::Ne => Some((subject, number, second, first)),
        _ => None,
    }
}

/// Turns `x == 1 ? a : x == 2 ? b : x == 3 ? c : d`, starting at `head`, into a switch.
pub fn gather_chain(function: &mut Function, head: Block) -> bool {
    let Some((subject, number, taken, mut other)) = equality_test(function, head) else { return false };
    let link = |edge: Successor| {
        is_bare_test(function, edge.block)
            .then(|| equality_test(function, edge.block))?
            .filter(|test| test.0 == subject)
    };
    if link(other).is_none() {
        return false;
    }
    let (mut numbers, mut edges, mut links) = (HashSet::<u64>::from([number]), vec![taken], Vec::new());
    let mut cases = vec![Case { value: number, successor: 1 }];
    while let Some((_, value, taken, next)) = link(other).filter(|test| numbers.insert(test.1)) {
        links.push(std::mem::replace(&mut other, next).block);
        edges.push(taken);
        cases.push(Case { value, successor: edges.len() as u32 });
    }
    if cases.len() < MIN_CHAIN {
        return false;
    }
    edges.insert(0, other);
    let node = function.switch_node(subject, cases);
    rebuild(function, head, node, &edges);
    links.into_iter().for_each(|link| function.remove_block(link));
    true
}

/// Gives `block` a new terminator, with copies of `edges`, which may be any block's.
fn rebuild(function: &mut Function, block: Block, node: Node, edges: &[Successor]) {
    let operands: Vec<Vec<Value>> = edges.iter().map(|&edge| incoming(function, edge).collect()).collect();
    while !function.successors(block).is_empty() {
        function.pop_successor(block);
    }
    function.set_node(function.terminator(block), node);
    for (edge, operands) in edges.iter().zip(operands) {
        add_edge_with(function, block, edge.block, edge.weight, operands);
    }
}

/// Gives the switch of `block` another subject and some of its cases. Says whether an edge went with the others.
pub fn set_cases(function: &mut Function, block: Block, subject: Value, mut cases: Vec<Case>) -> bool {
    let old = function.successors(block).to_vec();
    let (mut edges, mut positions) = (vec![old[0]], vec![None; old.len()]);
    positions[0] = Some(0);
    for case in &mut cases {
        case.successor = *positions[case.successor as usize].get_or_insert_with(|| {
            edges.push(old[case.successor as usize]);
            edges.len() as u32 - 1
        });
    }
    let node = function.switch_node(subject, cases);
    rebuild(function, block, node, &edges);
    edges.len() < old.len()
}

/// Turns a switch on the result of a three-way compare into two branches.
pub fn branch_on_order(function: &mut Function, block: Block) -> bool {
    let switch = function.terminator(block);
    let Some(order) = Order::of(function, function.operand(switch, 0)) else { return false };
    let edge = |result| function.successors(block)[taken_successor(function, switch, result).expect("it is a switch")];
    let [less, equal, greater] = order.results.map(edge);
    let (rest, location) = (function.add_block(), function.location(switch));
    let test = |function: &mut Function, block, accepted| {
        let mut builder = Builder::new(function, block);
        builder.location = location;
        let predicate = order.predicate(accepted).expect("one outcome is accepted");
        Node::new(Opcode::Branch, &[builder.icmp(predicate, order.left, order.right)])
    };
    let (first, second) = (test(function, block, [false, true, false]), test(function, rest, [true, false, false]));
    let branch = function.create(second, Type::VOID);
    function.set_location(branch, location);
    function.set_terminator(rest, branch);
    rebuild(function, rest, second, &[less, greater]);
    rebuild(function, block, first, &[equal]);
    function.add_edge(block, rest, less.weight.saturating_add(greater.weight));
    true
}

/// If `block` ends in a switch, merges its like edges and drops its impossible ones. What remains may be a branch.
#[inline]
pub fn tidy(function: &mut Function, block: Block) -> bool {
    function.opcode(function.terminator(block)) == Opcode::Switch && tidy_switch(function, block)
}

fn tidy_switch(function: &mut Function, block: Block) -> bool {
    let (switch, old) = (function.terminator(block), function.successors(block).to_vec());
    let leaders = find_leaders(function, &old);
    let mut positions = vec![u32::MAX; old.len()];
    // An impossible default is kept for a table, which then needs no bounds check.
    let is_kept = |case: &&Case| {
        let leader = leaders[case.successor as usize];
        leader != 0 && !is_impossible(function, old[leader].block)
    };
    let (mut edges, mut cases) = (vec![old[0]], Vec::new());
    for case in function.cases(switch).iter().filter(is_kept) {
        let leader = leaders[case.successor as usize];
        if positions[leader] == u32::MAX {
            positions[leader] = edges.len() as u32;
            edges.push(old[leader]);
        }
        cases.push(Case { successor: positions[leader], ..*case });
    }
    let has_case = |index: usize| index == 0 || positions[leaders[index]] != u32::MAX || leaders[index] == 0;
    if !(0..old.len()).all(|index| has_case(index) || is_impossible(function, old[index].block)) {
        return false;
    }
    let subject = function.operand(switch, 0);
    let node = match as_branch(function, block, subject, &cases, &mut edges) {
        Some(node) => node,
        None if edges.len() == old.len() && cases.len() == function.cases(switch).len() => return false,
        None => function.switch_node(subject, cases),
    };
    rebuild(function, block, node, &edges);
    for edge in old {
        if function.is_terminated(edge.block) {
            remove_if_orphan(function, edge.block);
        }
    }
    true
}

/// For each edge, the first that is like it. Among the edges to one block, only neighbours are compared.
fn find_leaders(function: &Function, edges: &[Successor]) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..edges.len()).collect();
    let mut by_target = leaders.clone();
    by_target.sort_unstable_by_key(|&index| (edges[index].block, index));
    for pair in by_target.windows(2) {
        if are_alike(function, edges[pair[0]], edges[pair[1]]) {
            leaders[pair[1]] = leaders[pair[0]];
        }
    }
    leaders
}

/// The jump or branch that can stand for a switch, if there is one. Then `edges` become its edges.
fn as_branch(
    function: &mut Function,
    block: Block,
    subject: Value,
    cases: &[Case],
    edges: &mut Vec<Successor>,
) -> Option<Node> {
    let is_exhaustive = is_impossible(function, edges[0].block);
    if edges.len() == 1 + usize::from(is_exhaustive && !cases.is_empty()) {
        *edges = vec![Successor { weight: 0, ..edges[edges.len() - 1] }];
        return Some(Node::new(Opcode::Jump, &[]));
    }
    if edges.len() != 2 + usize::from(is_exhaustive) {
        return None;
    }
    // Numbers without a case may go either way if the default is impossible.
    let count = cases.iter().take_while(|case| case.successor == 1).count();
    let (first, last) = (cases[0].value, cases[count - 1].value);
    if cases[count..].iter().any(|case| case.successor == 1) || !(is_exhaustive || last - first == count as u64 - 1) {
        return None;
    }
    *edges = vec![edges[1], edges[if is_exhaustive { 2 } else { 0 }]];
    let (ty, builder): (Type, _) = (function.ty(subject), &mut Builder::new(function, block));
    builder.location = builder.location(builder.terminator(block));
    let condition = Region::between(first, last, ty.bits()).test(subject, builder, Builder::push);
    Some(Node::new(Opcode::Branch, &[condition]))
}
