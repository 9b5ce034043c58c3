//! From what a monitoring system calls a target, to nodes.

use core::net::IpAddr;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{Graph, Refusal, View};
use crate::format::Cause;
use crate::tosca::template::NodeId;
use crate::value::brief;

/// The nodes that have each address, in order. It is good until an address changes.
pub struct Addresses {
    holders: HashMap<String, Vec<NodeId>>,
    /// The same by their names, read as host names.
    named: HashMap<String, Vec<NodeId>>,
}

impl Addresses {
    pub fn of(view: &View<'_>) -> Self {
        let mut all = Self { holders: HashMap::default(), named: HashMap::default() };
        view.graph.nodes().for_each(|node| all.insert(view, node));
        all
    }

    pub fn insert(&mut self, view: &View<'_>, node: NodeId) {
        let name = self.named.entry(canonical(view.graph.name_of(node))).or_default();
        name.insert(name.partition_point(|it| *it < node), node);
        for address in addresses_of(view, node) {
            let holders = self.holders.entry(address).or_default();
            if let Err(at) = holders.binary_search(&node) {
                holders.insert(at, node);
            }
        }
    }

    pub fn remove(&mut self, view: &View<'_>, node: NodeId) {
        let name = vec![canonical(view.graph.name_of(node))];
        for (index, keys) in [(&mut self.named, name), (&mut self.holders, addresses_of(view, node))] {
            for key in keys {
                if let Entry::Occupied(mut nodes) = index.entry(key) {
                    nodes.get_mut().retain(|it| *it != node);
                    if nodes.get().is_empty() {
                        nodes.remove();
                    }
                }
            }
        }
    }

    /// `target` is an address or a name, perhaps with a port or within a URL.
    pub fn find(&self, graph: &Graph, target: &str) -> Result<Vec<NodeId>, Refusal> {
        // The name of a pod has a slash, and its namespace is no host.
        let is_path = target.split_once('/').is_some_and(|(first, _)| !first.contains([':', '.']))
            && graph.is_dynamic();
        let host = if is_path { target } else { host_in(target) };
        let ambiguous = |first: NodeId, second: NodeId, what: &str| {
            let first = graph.name_of(first);
            let second = graph.name_of(second);
            let reason =
                format!("`{}` is ambiguous: {first} and {second} both have that {what}", brief(target));
            Refusal { cause: Cause::AmbiguousNode, reason }
        };
        let Some(holders) = self.holders.get(&canonical(host)) else {
            return match (graph.node_named(host), self.named.get(&canonical(host)).map(Vec::as_slice)) {
                (Some(node), _) | (None, Some(&[node])) => Ok(vec![node]),
                (None, Some([first, second, ..])) => Err(ambiguous(*first, *second, "name")),
                _ => Err(Refusal {
                    cause: Cause::UnknownNode,
                    reason: format!("no node has the name or address `{}`", brief(target)),
                }),
            };
        };
        // Software often repeats the address of its machine.
        let is_hosted =
            |node: &NodeId| graph.hosts(*node).any(|it| it != *node && holders.binary_search(&it).is_ok());
        let mut nodes: Vec<NodeId> = holders.iter().copied().filter(|it| !is_hosted(it)).collect();
        if let [first, second, ..] = nodes[..] {
            return Err(ambiguous(first, second, "address"));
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

fn addresses_of(view: &View<'_>, node: NodeId) -> Vec<String> {
    let login = view.graph.service.node(node).and_then(|it| it.login.as_ref());
    let address_in = |attribute: &str| {
        let address = view.attribute_named(node, attribute);
        let (host, port) = split_port(address.as_text()?);
        let host = canonical(host);
        let has_port = port.is_some() || login.is_some_and(|it| it.port.is_some());
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        // That is a forwarded port, and other ports there are not this node's.
        (!(has_port && is_loopback)).then_some(host)
    };
    ["public_address", "private_address", "ip_address"].into_iter().filter_map(address_in).collect()
}

pub fn host_in(target: &str) -> &str {
    let authority =
        target.split_once("://").map_or(target, |(_, rest)| rest).split(['/', '?']).next().unwrap_or(target);
    split_port(authority.rsplit('@').next().unwrap_or(authority)).0
}

/// The host, without the brackets of an IPv6 address, and what stands for a port behind it.
pub(super) fn split_port(address: &str) -> (&str, Option<&str>) {
    let (host, port) = match address.trim().rsplit_once(':') {
        // An IPv6 address has colons of its own, and brackets when a port follows.
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (address.trim(), None),
    };
    (host.trim_matches(['[', ']']), port)
}

/// As in DNS, letter case and a last dot make no difference.
fn canonical(host: &str) -> String {
    let host = host.trim_end_matches('.');
    host.parse::<IpAddr>().map_or_else(|_| host.to_lowercase(), |it| it.to_canonical().to_string())
}
