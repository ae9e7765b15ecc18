//! Where bitcode keeps `!type` attachments and the types that calls ask about.

use hardie_ir::{Context, Global, Module, TypeKey, TypeMember};

use super::metadata::{Metadata, View};
use super::stream::{Item, Record};
use super::{Reader, Scope, outline};
use crate::Result;
use crate::translate::membership::member;
use crate::translate::metadata::{NodeId, Operand};
use crate::translate::module;
use crate::translate::symbol::Symbol;

impl View<'_> {
    /// The key of `ty`, as the function `owner` names it. The nodes of all bodies have the same range of ids.
    pub fn type_key(&self, ty: &Operand, owner: Global) -> Result<TypeKey> {
        let Scope { type_keys, stream, metadata, .. } = self.scope;
        let body = |node| if node < metadata.end() { 0 } else { u128::from(owner.0) + 1 };
        type_keys.key(stream.bytes, ty, |node| body(node) << 64 | node as u128)
    }

    fn member(&self, context: &Context, global: Global, node: u64) -> Result<TypeMember> {
        member(context, self, (global, node as NodeId), |ty| self.type_key(ty, global))
    }
}

impl Scope<'_> {
    fn is_type(&self, kind: u64) -> bool {
        self.kinds.get(kind as usize).is_some_and(|(_, name)| name == b"type")
    }

    /// Gives `module` the types of its variables and declarations.
    pub fn add_types(&self, module: &mut Module, symbols: &[Symbol]) -> Result<()> {
        let (view, mut members) = (View::new(self, None), Vec::new());
        for &[id, kind, node] in &self.metadata.attachments {
            if let (true, Some(&Symbol::Global(global))) = (self.is_type(kind), symbols.get(id as usize)) {
                members.push(view.member(&module.context, global, node)?);
            }
        }
        module.types.extend(members);
        Ok(())
    }
}

impl Reader<'_> {
    /// The types of a defined function, which come after its instructions.
    pub fn types(&self, module: &Module, global: Global) -> Result<Vec<TypeMember>> {
        // A body that is refused is reported if it is needed.
        let Ok(definition) = module::definition(&self.definitions, global) else { return Ok(Vec::new()) };
        let (scope, mut body, mut record) = (&self.scope, definition.body.enter(), Record::default());
        let (mut metadata, mut nodes) = (None, Vec::new());
        loop {
            match body.skim(&scope.stream, &mut record)? {
                Item::Block(extent) if extent.id == outline::METADATA => metadata = Some(extent),
                // The function's own attachments come first, and name no instruction.
                Item::Block(extent) if extent.id == outline::ATTACHMENTS => {
                    if extent.enter().next_record(&scope.stream, &mut record)?
                        && let (pairs, []) = record.operands.as_chunks()
                    {
                        nodes.extend(pairs.iter().filter(|[kind, _]| scope.is_type(*kind)).map(|[_, node]| *node));
                    }
                }
                Item::End => break,
                _ => {}
            }
        }
        let read = |extent| Metadata::read(&scope.stream, extent, scope.metadata.end());
        let own = metadata.filter(|_| !nodes.is_empty()).map(read).transpose()?;
        let view = View::new(scope, own.as_ref());
        nodes.into_iter().map(|node| view.member(&module.context, global, node)).collect()
    }
}
