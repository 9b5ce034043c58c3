//! What only some places can read, such as `run:id` in an activity.

use super::{Binder, Context, Typed};
use crate::graph::Access;
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::Kind;
use crate::value::{Text, TypeId, Value};

impl Binder<'_> {
    /// `None` when the place has nothing by the path's first name.
    pub(super) fn local(&mut self, path: &[Text], span: Span, context: &Context) -> Option<Typed> {
        let (first, keys) = path.split_first()?;
        let local = context.locals.as_ref()?.at(std::slice::from_ref(first))?;
        // A check gives each part that there is, unless it may be anything.
        if let (Value::Map(parts), Some(key), false) = (local, keys.first(), context.is_exact)
            && !parts.is_empty()
            && !parts.contains_key(key)
        {
            let hint = self.problems.suggest(key, parts.keys());
            let known =
                || format!("; it has {}", parts.keys().map(|it| &**it).collect::<Vec<_>>().join(", "));
            let hint = if hint.is_empty() { known() } else { hint };
            return Some(self.refuse(span, format!("`{first}` has no part `{key}`{hint}")));
        }
        Some(Typed::new(span, Kind::Read(Access::Local(path.into()), Vec::new()), TypeId::ANY))
    }
}
