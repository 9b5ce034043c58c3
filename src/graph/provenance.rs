//! Whether an event can have had a say in a value. That decides whether it may name the host of a request.

use super::{Access, Binder, Bound, Context, Graph, Names};
use crate::tosca::expr::{Formula, Interpolation, Kind, Piece, Query};
use crate::value::escaping::{Provenance, UrlText};

impl Graph {
    pub fn provenance(&self, bound: &Bound, names: &Names) -> Provenance {
        let mut least_trusted = Provenance::Template;
        let of_attribute = |name: &str| match name.rsplit('.').next().unwrap_or(name) {
            "ip_address" => Provenance::Address,
            _ if matches!(name, "private_address" | "public_address" | "tosca_name") => Provenance::Address,
            _ if name == "tosca_id" && !self.service.has_names_from_events => Provenance::Address,
            _ => Provenance::Outside,
        };
        let is_node = |it: &Bound| {
            matches!(
                it.kind,
                Kind::Read(
                    Access::This | Access::Watched | Access::Ask(_) | Access::Filter | Access::Shared(_),
                    _
                )
            ) || it.as_value().is_some_and(|it| it.entities().next().is_some())
        };
        bound.walk(&mut |part| {
            least_trusted = least_trusted.max(match &part.kind {
                Kind::Read(Access::Field(place), _) if place.is_attribute => of_attribute(&names[place.name]),
                Kind::Read(Access::Field(place), _)
                    if place.names().any(|it| self.live_properties.contains(&it)) =>
                {
                    Provenance::Outside
                }
                // A node stands for its name.
                Kind::Call(_, parts) if parts.iter().any(is_node) => of_attribute("tosca_id"),
                _ if std::ptr::eq(part, bound) && is_node(part) => of_attribute("tosca_id"),
                Kind::Event(_)
                | Kind::Read(
                    Access::Local(_) | Access::Members | Access::TemporalOp(..) | Access::Alert { .. },
                    _,
                ) => Provenance::Outside,
                _ => Provenance::Template,
            });
        });
        least_trusted
    }

    /// A workflow's input is a constant once it is bound, and may have come from an event.
    pub fn provenance_in(
        &self,
        formula: &Formula,
        bound: &Bound,
        context: &Context,
        names: &Names,
    ) -> Provenance {
        let mut reads_input = false;
        formula.walk(&mut |part| {
            if let (Some((Query::Input, [name, ..])), Some(inputs)) = (part.as_query(), &context.inputs) {
                reads_input |= name.as_text().is_none_or(|it| inputs.contains_key(it));
            }
        });
        if reads_input { Provenance::Outside } else { self.provenance(bound, names) }
    }

    /// As far as the template shows where the host ends. The rest is checked when the address is made.
    pub fn check_host(&self, address: &Interpolation, context: &Context, binder: &mut Binder<'_>) {
        let mut url = UrlText::default();
        for piece in &address.0 {
            match piece {
                _ if !url.is_in_host() => return,
                Piece::Literal(text) => url.0.push_str(text),
                Piece::Value(formula) => {
                    let bound = binder.bind(formula, context);
                    match (self.provenance_in(formula, &bound, context, binder.names()), bound.as_value()) {
                        (Provenance::Outside, _) => {
                            return binder.problems.error(formula.span, UrlText::HOST_FROM_OUTSIDE);
                        }
                        (Provenance::Template, Some(value)) => url.0.push_str(&value.to_string()),
                        (Provenance::Template, None) => return,
                        (Provenance::Address, _) => url.0.push_str("host"),
                    }
                }
            }
        }
    }
}
