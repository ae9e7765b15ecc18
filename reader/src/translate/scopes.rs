//! Turns `!alias.scope`, `!noalias` and the declarations of scopes into [`Scopes`], once the whole body is read.
//!
//! LLVM parts two accesses if all of one's scopes in some domain are in the other's `!noalias`. Our scopes have no
//! domains, so an access stays inside a scope only if that is its only one in the domain. Scopes past the first 64 are
//! dropped.

use hardie_ir::{Attributes, Block, Context, Node, Opcode, Scopes, Type};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Body;
use super::metadata::{NodeId, Operand, Source};
use crate::Result;

/// A longer list of an access's own scopes is ignored.
const MAX_INSIDE: usize = 32;
/// LLVM's loop versioning declares no scopes, though they hold only for one run of the loop.
const VERSIONING_DOMAIN: &[u8] = b"LVerDomain";

/// What an instruction does with a list of scopes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScopeUse {
    Inside,
    Outside,
    Start,
}

/// The numbers of one function's scopes.
struct Numbering<'a> {
    context: &'a Context,
    source: &'a dyn Source,
    scopes: HashMap<NodeId, u64>,
    lists: HashMap<(NodeId, ScopeUse), u64>,
}

impl Numbering<'_> {
    /// Only the lists that accesses are inside of give out numbers, so they must come first.
    fn set(&mut self, list: NodeId, kind: ScopeUse) -> Result<u64> {
        if let Some(&set) = self.lists.get(&(list, kind)) {
            return Ok(set);
        }
        let node = |operand: &Operand| if let Operand::Node(node) = *operand { Some(node) } else { None };
        let members: SmallVec<[NodeId; 8]> =
            self.source.operands(self.context, list)?.iter().filter_map(node).collect();
        let set = match kind {
            ScopeUse::Inside if members.len() > MAX_INSIDE => 0,
            ScopeUse::Inside => self.number(&members)?,
            _ => members.iter().filter_map(|member| self.scopes.get(member)).fold(0, |set, bit| set | bit),
        };
        self.lists.insert((list, kind), set);
        Ok(set)
    }

    fn number(&mut self, members: &[NodeId]) -> Result<u64> {
        let domains = members.iter().map(|&scope| self.domain(scope)).collect::<Result<SmallVec<[_; 8]>>>()?;
        let mut set = 0;
        for (&scope, domain) in members.iter().zip(&domains) {
            if domain.is_some() && domains.iter().filter(|&other| other == domain).count() == 1 {
                let next = 1u64.checked_shl(self.scopes.len() as u32).unwrap_or(0);
                set |= *self.scopes.entry(scope).or_insert(next);
            }
        }
        Ok(set)
    }

    /// A scope is its identity, its domain and perhaps a name. A domain is its identity and perhaps a name.
    fn domain(&self, scope: NodeId) -> Result<Option<NodeId>> {
        let [_, Operand::Node(domain), ..] = *self.source.operands(self.context, scope)? else { return Ok(None) };
        let operands = self.source.operands(self.context, domain)?;
        Ok((!matches!(operands.last(), Some(Operand::String(name)) if **name == *VERSIONING_DOMAIN)).then_some(domain))
    }
}

impl Body<'_> {
    /// `llvm.experimental.noalias.scope.decl`.
    pub fn declare_scopes(&mut self, list: NodeId) {
        let start = self.push(Node::scope_start(0), Type::VOID);
        self.tables.scope_uses.push((start, ScopeUse::Start, list));
    }

    /// Whether [`Self::apply_scopes`] has anything to do.
    pub fn has_scopes(&self) -> bool {
        !self.tables.scope_uses.is_empty()
    }

    /// Gives the accesses their scopes, after all other attachments.
    pub fn apply_scopes(&mut self, source: &dyn Source) -> Result<()> {
        let context = self.context();
        let mut numbering = Numbering { context, source, scopes: HashMap::new(), lists: HashMap::new() };
        // The parts of a coroutine would resume in the middle of a scope.
        if !context.signature(self.function.signature).attributes.contains(Attributes::COROUTINE) {
            for &(_, kind, list) in self.tables.scope_uses.iter().filter(|used| used.1 == ScopeUse::Inside) {
                numbering.set(list, kind)?;
            }
        }
        let mut undeclared = numbering.scopes.values().fold(0, |set, bit| set | bit);
        let has_any = undeclared != 0;
        for (value, kind, list) in self.tables.scope_uses.drain(..) {
            let set = if has_any { numbering.set(list, kind)? } else { 0 };
            let scopes = self.function.scopes(context, value);
            match kind {
                ScopeUse::Inside => self.function.set_scopes(context, value, Scopes { inside: set, ..scopes }),
                ScopeUse::Outside => self.function.set_scopes(context, value, Scopes { outside: set, ..scopes }),
                ScopeUse::Start if set == 0 => self.function.remove(value),
                ScopeUse::Start => {
                    self.function.set_node(value, Node::scope_start(set));
                    undeclared &= !set;
                }
            }
        }
        self.start_at_entry(undeclared);
        self.needs_sweep = true;
        Ok(())
    }

    /// A scope without a declaration holds for the whole call.
    fn start_at_entry(&mut self, set: u64) {
        let function = &mut self.function;
        let Some(first) = function.instructions(Block::ENTRY).find(|&value| function.opcode(value) != Opcode::Phi)
        else {
            return;
        };
        if set != 0 {
            let start = function.create(Node::scope_start(set), Type::VOID);
            function.insert_before(first, start);
        }
    }
}
