//! Who may write which attribute, and whether a value fits it.

use super::{AttributeStore, Given, MAX_UNDECLARED, Refusal, Write};
use crate::format::{Cause, Source};
use crate::graph::{Graph, View};
use crate::tosca::template::NodeId;
use crate::value::{TypeId, Value, brief};

const MAX_NAME_LENGTH: usize = 256;

impl AttributeStore {
    /// Checks a write and adds it to `writes`, so that several can be applied all or none.
    pub fn check(
        &self,
        graph: &Graph,
        node: NodeId,
        name: &str,
        given: Given<'_>,
        source: Source,
        writes: &mut Vec<Write>,
    ) -> Result<(), Refusal> {
        let class = graph.service.class_of(node);
        let refuse = |cause, why: &str| Refusal {
            cause,
            reason: format!("{}.{}: {why}", graph.label(node), brief(name)),
        };
        let declared = class.attributes.get_key_value(name);
        if matches!(name, "tosca_id" | "tosca_name") {
            return Err(refuse(Cause::Protected, "a node's identity cannot be changed"));
        } else if declared.is_none() && class.properties.contains_key(name) {
            return Err(refuse(Cause::Protected, "it is a property, which only the template sets"));
        } else if !matches!(source, Source::Operator | Source::Operation) && is_address(graph, node, name) {
            return Err(refuse(
                Cause::Protected,
                "only `attr set` and operation outputs can change an address",
            ));
        }
        if declared.is_none() && self.names.id_of(name).and_then(|id| self.written(node, id)).is_none() {
            let waiting = writes.iter().rev().take_while(|write| write.node == node).count();
            let kept = self.slots[node].iter().filter(|slot| !self.is_spare(graph, node, slot));
            if name.is_empty() || name.len() > MAX_NAME_LENGTH {
                return Err(refuse(Cause::InvalidValue, &format!("a name has 1 to {MAX_NAME_LENGTH} bytes")));
            } else if kept.count() + waiting >= class.attributes.len() + MAX_UNDECLARED {
                return Err(refuse(
                    Cause::InvalidValue,
                    &format!("over the limit of {MAX_UNDECLARED} undeclared attributes"),
                ));
            }
        }
        let ty = declared.map_or(TypeId::ANY, |(_, field)| field.ty);
        let value = match given {
            Given::Json(json) => graph.fitter().fit_json(json, ty),
            Given::Value(value) => fit_written(graph, value, ty, source),
        };
        let value = value.map_err(|why| refuse(Cause::InvalidValue, &why))?;
        // The nodes of a fleet often have one map of labels between them.
        let value = match (given, &value) {
            (Given::Value(shared @ Value::Map(written)), Value::Map(fitted))
                if written.iter().eq(fitted.iter()) =>
            {
                shared.clone()
            }
            _ => value,
        };
        // The stored form wraps each value, and must stay within what JSON readers take.
        if !value.is_within_limits() {
            return Err(refuse(Cause::InvalidValue, "the value is over the limit of size or nesting"));
        }
        View::new(graph, self)
            .validate(node, name, &value)
            .map_err(|why| refuse(Cause::InvalidValue, &why))?;
        writes.push(Write {
            node,
            name: declared.map_or_else(|| name.into(), |(name, _)| name.clone()),
            value,
        });
        Ok(())
    }
}

/// Ansible turns text that looks like JSON into a list or a map. As in xOpera, a `string` keeps that.
pub(super) fn fit_written(graph: &Graph, value: &Value, ty: TypeId, source: Source) -> Result<Value, String> {
    match value {
        Value::List(_) | Value::Map(_) if ty == TypeId::STRING && source == Source::Operation => {
            Ok(value.clone())
        }
        _ => graph.fitter().fit_or_say(value, ty).map(|fitted| match fitted {
            // As text it is the same after a restart.
            Value::Plain(text) => Value::Text(text),
            other => other,
        }),
    }
}

/// Addresses decide where operations go, so a source of events must not steer them.
fn is_address(graph: &Graph, node: NodeId, name: &str) -> bool {
    match name {
        "private_address" | "public_address" | "ip_address" => true,
        "networks" | "ports" => graph.is_compute(node),
        _ => name.ends_with(".ip_address"),
    }
}
