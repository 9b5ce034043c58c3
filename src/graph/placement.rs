//! Which host an operation runs on.

use super::addresses::split_port;
use super::{Graph, LinkOperation, View};
use crate::format::Host;
use crate::tosca::template::{EntityId, HostChoice, NodeId, Side};
use crate::value::Text;

pub struct Placement {
    /// With `None`, the orchestrator.
    pub host: Option<NodeId>,
    pub why: String,
}

impl Graph {
    /// The end of a relationship, or with no side the entity itself.
    pub fn end_of(&self, entity: EntityId, side: Option<Side>) -> Option<EntityId> {
        side.map_or(Some(entity), |side| self.link_of(entity).map(|link| link.end(side)))
    }

    /// `label` is the operation with its interface.
    pub fn place(
        &self,
        owner: EntityId,
        choice: Option<HostChoice>,
        label: &str,
    ) -> Result<Placement, String> {
        let (interface, operation) = label.rsplit_once('.').unwrap_or_default();
        let is_lifecycle =
            interface.rsplit(['.', ':']).next().is_some_and(|it| it.eq_ignore_ascii_case("Standard"));
        let side = LinkOperation::side_of(operation);
        let link = self.link_of(owner);
        let name = |node: NodeId| self.name_of(node);
        let node = match (choice, link) {
            (Some(HostChoice::Orchestrator), _) => {
                return Ok(Placement { host: None, why: "operation_host is ORCHESTRATOR".to_owned() });
            }
            (Some(HostChoice::End(side)), None) => {
                return Err(format!("operation_host is {side}, which only a relationship has"));
            }
            (Some(HostChoice::End(side)), Some(link)) => link.end(side),
            (_, link) => link.map_or(owner, |link| link.end(side)),
        };
        let itself = self.is_compute(node).then_some(node);
        let hosting = self.hosts(node).find(|it| self.is_compute(*it));
        let host = match choice {
            // A host was asked for, so the orchestrator must not stand in for one.
            Some(HostChoice::Host) => hosting.or(itself).or(self.hosts(node).last()).or(Some(node)),
            Some(HostChoice::Own) => itself.or(hosting).or(Some(node)),
            // A machine cannot create itself.
            _ if is_lifecycle => hosting,
            // These come before it has started.
            None if link.is_some() && operation.contains("_configure_") => hosting.or(itself),
            _ => itself.or(hosting),
        };
        let chosen = match (choice, link) {
            (Some(HostChoice::Own), _) => "operation_host is SELF, and ".to_owned(),
            (Some(HostChoice::Host), _) => "operation_host is HOST, and ".to_owned(),
            (Some(HostChoice::End(side)), _) => format!("operation_host is {side}, and "),
            (_, Some(_)) => format!("it belongs to the {side}, and "),
            (_, None) => String::new(),
        };
        let why = match host {
            Some(host) if host == node => format!("{chosen}{} hosts itself", name(node)),
            Some(host) => format!("{chosen}{} hosts {}", name(host), name(node)),
            None if itself.is_some() => "it is the lifecycle of a Compute node that nothing hosts".to_owned(),
            None => format!("{chosen}no Compute node hosts {}", name(node)),
        };
        Ok(Placement { host, why })
    }
}

impl View<'_> {
    pub fn host(&self, node: NodeId) -> Result<Host, String> {
        let name = self.graph.name_of(node);
        let addresses = ["public_address", "private_address"].map(|it| self.attribute_named(node, it));
        let address = addresses.iter().filter_map(|it| it.as_text()).map(str::trim).find(|it| !it.is_empty());
        let address = address.ok_or_else(|| {
            format!("its host `{name}` has no address; set public_address or private_address, to `localhost` for this machine")
        })?;
        self.host_at(node, (name, self.graph.addition_of(node).and_then(|it| it.identity())), address)
    }

    /// With the login of `node`, which may be a prototype. `identity` is what the host's source calls it.
    pub fn host_at(
        &self,
        node: NodeId,
        (name, identity): (&Text, Option<&Text>),
        address: &str,
    ) -> Result<Host, String> {
        let (address, port) = split_port(address);
        let port = port.map(str::parse).transpose();
        // It goes onto the command line of ssh, and into an inventory.
        let is_sound = !address.is_empty()
            && !address.starts_with('-')
            && address.chars().all(|it| it.is_alphanumeric() || ".-_:".contains(it));
        let (true, Ok(port)) = (is_sound, port) else {
            return Err(format!("the address of its host `{name}` is no host name or IP address"));
        };
        let login = self.graph.service.node(node).and_then(|it| it.login.clone()).unwrap_or_default();
        // An inventory knows a host by its own name, whatever the node's is.
        let listed = identity.filter(|_| !login.inventories.is_empty());
        Ok(Host {
            node: listed.unwrap_or(name).clone(),
            address: address.into(),
            port: port.or(login.port),
            login,
        })
    }
}
