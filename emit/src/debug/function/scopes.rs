//! The tree of the lexical blocks and inlined calls that a function has code in.

use hardie_ir::debug::{DebugNode, Key, Kind, Metadata, Source};
use hardie_ir::{IdVec, Location, define_id};
use hardie_mir::Span;
use hashbrown::HashMap;

use super::{Description, Item, Mark, Point};
use crate::Job;

define_id! {
    /// A scope of one inlined call. A parent comes before its children.
    Scope, "scope"
}

const ROOT: Scope = Scope(0);

/// How many scopes may be entered for each instruction, on average. Past that, code counts with the function itself.
const ENTRIES_EACH: usize = 64;

struct ScopeData {
    node: DebugNode,
    parent: Scope,
    /// The call, if it is an inlined subprogram.
    call: Location,
    /// In [`Scopes::ranges`].
    ranges: Span,
    has_members: bool,
}

pub struct Scopes<'a> {
    metadata: &'a Metadata,
    source: &'a Source,
    scopes: IdVec<Scope, ScopeData>,
    known: HashMap<(DebugNode, Location), Scope>,
    /// By scope, and then by address.
    ranges: Vec<(Scope, Point, Point)>,
    /// Variables and labels, each with its rank in its scope.
    members: Vec<(Scope, u32, Item)>,
    path: Vec<(DebugNode, Location)>,
}

impl<'a> Scopes<'a> {
    pub fn new(job: Job<'a>, marks: &[Mark], end: Point) -> Self {
        let source = &job.function.debug.source;
        let (call, ranges) = (Location::NONE, Span::default());
        let root = ScopeData { node: source.subprogram, parent: Scope::NONE, call, ranges, has_members: true };
        let (ranges, path) = Default::default();
        let (known, members) =
            (HashMap::with_capacity(source.locals.len() / 2), Vec::with_capacity(source.locals.len()));
        let mut this = Self {
            metadata: &job.module.context.metadata,
            source,
            scopes: vec![root].into(),
            known,
            ranges,
            members,
            path,
        };
        this.find_ranges(marks, end);
        this.ranges.retain(|range| range.1 < range.2);
        this.ranges.sort_unstable();
        this.ranges.dedup_by(|next, kept| {
            let continues = (next.0, next.1) == (kept.0, kept.2);
            if continues {
                kept.2 = next.2;
            }
            continues
        });
        let mut start = 0;
        for group in this.ranges.chunk_by(|first, second| first.0 == second.0) {
            this.scopes[group[0].0].ranges = Span::new(start, start + group.len());
            start += group.len();
        }
        this
    }

    fn find_ranges(&mut self, marks: &[Mark], end: Point) {
        // Each open scope, with the point at which it was entered.
        let (mut open, mut entered, mut budget) = (vec![(ROOT, 0)], Vec::new(), ENTRIES_EACH * (marks.len() + 64));
        let mut last = (DebugNode::NONE, Location::NONE);
        for mark in marks.iter().filter(|mark| mark.location != Location::NONE) {
            let data = &self.source.locations[mark.location];
            if std::mem::replace(&mut last, (data.scope, data.inlined_at)) == last {
                continue;
            }
            let mut target = if budget == 0 { ROOT } else { self.add(data.scope, data.inlined_at) };
            while let Some(&(innermost, start)) = open.last().filter(|innermost| innermost.0 != target) {
                if innermost > target {
                    self.ranges.push((innermost, start, mark.point));
                    open.pop();
                } else {
                    entered.push((target, mark.point));
                    target = self.scopes[target].parent;
                }
            }
            budget = budget.saturating_sub(entered.len());
            open.extend(entered.drain(..).rev());
        }
        self.ranges.extend(open.into_iter().map(|(scope, start)| (scope, start, end)));
    }

    /// `node`, or the block around it if it only changes the file.
    fn proper(&self, node: DebugNode) -> DebugNode {
        let mut chain = self.metadata.chain(node, Key::Scope);
        chain.find(|(_, entry)| entry.kind != Kind::LexicalBlockFile).map_or(DebugNode::NONE, |found| found.0)
    }

    fn add(&mut self, node: DebugNode, call: Location) -> Scope {
        let mut key = (self.proper(node), call);
        let mut parent = loop {
            let entry = self.metadata.get(key.0);
            if entry.kind != Kind::LexicalBlock && (entry.kind != Kind::Subprogram || key.1 == Location::NONE) {
                break ROOT;
            }
            // Until it is made, a scope is known as the root, which ends any cycle.
            if let Err(known) = self.known.try_insert(key, ROOT) {
                break *known.entry.get();
            }
            self.path.push(key);
            key = match entry.kind {
                Kind::LexicalBlock => (self.proper(entry.node(Key::Scope)), key.1),
                _ => (self.proper(self.source.locations[key.1].scope), self.source.locations[key.1].inlined_at),
            };
        };
        while let Some((node, call)) = self.path.pop() {
            let own = if self.metadata.get(node).kind == Kind::Subprogram { call } else { Location::NONE };
            parent =
                self.scopes.add(ScopeData { node, parent, call: own, ranges: Span::default(), has_members: false });
            self.known.insert((node, call), parent);
        }
        parent
    }

    /// The scope of the variable or label `node` in the inlined `call`, if it has code.
    pub fn around(&self, node: DebugNode, call: Location) -> Option<Scope> {
        let key = (self.proper(self.metadata.get(node).node(Key::Scope)), call);
        let scope = if key == (self.source.subprogram, Location::NONE) { ROOT } else { *self.known.get(&key)? };
        self.ranges(scope).next().map(|_| scope)
    }

    /// The code of `scope`, in order.
    pub fn ranges(&self, scope: Scope) -> impl DoubleEndedIterator<Item = (Point, Point)> + Clone {
        self.ranges[self.scopes[scope].ranges.range()].iter().map(|range| (range.1, range.2))
    }

    /// From the start of the code of `scope` to its end.
    pub fn extent(&self, scope: Scope) -> (Point, Point) {
        let mut ranges = self.ranges(scope);
        let first = ranges.next().unwrap_or_default();
        (first.0, ranges.next_back().unwrap_or(first).1)
    }

    /// Adds a variable or a label. Parameters come first, in their order.
    pub fn add_member(&mut self, scope: Scope, node: DebugNode, item: Item) {
        let rank = (self.metadata.get(node).number(Key::Arg) as u32).wrapping_sub(1);
        self.members.push((scope, rank, item));
        self.scopes[scope].has_members = true;
    }

    /// Writes the tree. A lexical block with no variable of its own subprogram inside is left out.
    pub fn flatten(mut self, out: &mut Description) {
        self.members.sort_by_key(|member| (member.0, member.1));
        let mut children = IdVec::filled(self.scopes.len(), (Scope::NONE, Scope::NONE));
        for scope in self.scopes.ids().skip(1).rev() {
            let ScopeData { parent, call, has_members, ranges, .. } = self.scopes[scope];
            self.scopes[parent].has_members |= has_members && call == Location::NONE;
            if !ranges.range().is_empty() {
                // A scope's first child, and its next sibling.
                children[scope].1 = std::mem::replace(&mut children[parent].0, scope);
            }
        }
        // `NONE` closes a scope.
        let mut pending = vec![ROOT];
        while let Some(next) = pending.pop() {
            let Some(scope) = next.some() else {
                out.items.push(Item::Close);
                continue;
            };
            pending.extend(children[scope].1.some());
            if let Some(item) = self.opening(scope, out) {
                out.items.push(item);
                pending.push(Scope::NONE);
            }
            let members = &self.members[self.members.partition_point(|member| member.0 < scope)..];
            out.items.extend(members.iter().take_while(|member| member.0 == scope).map(|member| member.2));
            pending.extend(children[scope].0.some());
        }
    }

    fn opening(&self, scope: Scope, out: &mut Description) -> Option<Item> {
        let ScopeData { node, call, has_members, .. } = self.scopes[scope];
        if scope == ROOT || (call == Location::NONE && !has_members) {
            return None;
        }
        let start = out.ranges.len();
        out.ranges.extend(self.ranges(scope));
        let ranges = Span::new(start, out.ranges.len());
        let Some(call) = call.some().map(|call| &self.source.locations[call]) else {
            return Some(Item::Block(node, ranges));
        };
        let file = self.metadata.get(call.scope).node(Key::File);
        Some(Item::Inlined { callee: node, ranges, file, line: call.line, column: call.column })
    }
}
