//! From what a monitoring system calls a target, to nodes.

use foldhash::HashMap;

use super::{Graph, View};
use crate::record::Cause;
use crate::template::NodeId;
use crate::topology::Refusal;
use crate::value::brief;

/// The nodes that have each address, in order. It is good until an address changes.
pub struct Addresses(HashMap<String, Vec<NodeId>>);

impl Addresses {
    pub fn of(view: &View<'_>) -> Self {
        let mut nodes: HashMap<String, Vec<NodeId>> = HashMap::default();
        for node in view.graph.nodes() {
            for name in ["public_address", "private_address", "ip_address"] {
                if let Some(address) = view.attribute_named(node, name).as_text() {
                    nodes.entry(canonical(address)).or_default().push(node);
                }
            }
        }
        nodes.values_mut().for_each(Vec::dedup);
        Self(nodes)
    }

    /// `target` is an address or a name, perhaps with a port or within a URL.
    pub fn find(&self, graph: &Graph, target: &str) -> Result<Vec<NodeId>, Refusal> {
        let host = host_in(target);
        let Some(holders) = self.0.get(&canonical(host)) else {
            let reason = format!("no node has the name or address `{}`", brief(target));
            return graph
                .node_named(host)
                .map(|it| vec![it])
                .ok_or(Refusal { cause: Cause::UnknownNode, reason });
        };
        // Software often repeats the address of its machine.
        let is_hosted =
            |node: &NodeId| graph.hosts(*node).any(|it| it != *node && holders.binary_search(&it).is_ok());
        let mut nodes: Vec<NodeId> = holders.iter().copied().filter(|it| !is_hosted(it)).collect();
        if let [first, second, ..] = nodes[..] {
            let (first, second) = (graph.service.name_of(first), graph.service.name_of(second));
            let reason =
                format!("`{}` is ambiguous: {first} and {second} both have that address", brief(target));
            return Err(Refusal { cause: Cause::AmbiguousNode, reason });
        }
        let mut found = std::collections::BTreeSet::new();
        while let Some(node) = nodes.pop() {
            if found.insert(node) {
                nodes.extend(
                    graph
                        .incoming(node)
                        .map(|it| it.source)
                        .filter(|it| graph.hosts(*it).next() == Some(node)),
                );
            }
        }
        Ok(found.into_iter().collect())
    }
}

fn host_in(target: &str) -> &str {
    let authority =
        target.split_once("://").map_or(target, |(_, rest)| rest).split(['/', '?']).next().unwrap_or(target);
    let authority = authority.rsplit('@').next().unwrap_or(authority);
    match authority.rsplit_once(':') {
        // An IPv6 address has colons of its own, and brackets when a port follows.
        Some((host, _)) if !host.contains(':') || host.ends_with(']') => host,
        _ => authority,
    }
}

fn canonical(address: &str) -> String {
    let address = address.trim().trim_matches(['[', ']']).trim_end_matches('.');
    address.parse::<core::net::IpAddr>().map_or_else(|_| address.to_lowercase(), |it| it.to_string())
}
