//! Cuelight's keys under `metadata`, which other tools pass over.

use std::sync::Arc;

use super::Reader;
use super::shapes::Named;
use crate::format::Login;
use crate::tosca::template::{Class, Phase, Precedence};
use crate::tosca::yaml::Node;
use crate::value::{TypeId, Value};

const ORDER_KEYS: [&str; 2] = ["cuelight.order", "cuelight.teardown_order"];
const NODE_KEYS: [&str; 5] = [
    "cuelight.ssh_user",
    "cuelight.ssh_port",
    "cuelight.ssh_identity_file",
    "cuelight.inventory",
    "cuelight.follow",
];

impl Reader<'_> {
    pub(super) fn orders(&mut self, class: &mut Class, body: &Node) {
        let [order, teardown] = self.extensions(body, ORDER_KEYS);
        let places = [
            (order, &mut class.order, Phase::DEPLOYING),
            (teardown, &mut class.teardown_order, Phase::UNDEPLOYING),
        ];
        for (written, order, phases) in places {
            let Some((span, text)) = written.and_then(|it| Some((it.span, self.text(it)?))) else { continue };
            match Precedence::parse_all(text, phases) {
                Ok(parsed) => *order = Some(parsed),
                Err(cause) => self.problems.error(span, cause),
            }
        }
    }

    /// How a node is reached, and whether its selections follow attributes.
    pub(super) fn node_metadata(&mut self, body: &Node) -> (Option<Arc<Login>>, bool) {
        let [login @ .., follow] = self.extensions(body, NODE_KEYS);
        (self.login(login), self.is_marked(follow))
    }

    fn login(&mut self, [user, port, identity_file, inventory]: [Option<&Node>; 4]) -> Option<Arc<Login>> {
        user.or(port).or(identity_file).or(inventory)?;
        let port = port.and_then(|written| {
            let port = self.text(written)?.parse().ok();
            if port.is_none() {
                self.problems.error(written.span, "a port is a number up to 65535");
            }
            port
        });
        let mut path = |written: &Node| {
            let name = self.text(written)?;
            Some(if name.starts_with('~') {
                name.to_string().into()
            } else {
                self.files.find(written.span.file, name)
            })
        };
        let identity_file = identity_file.and_then(&mut path);
        let inventories: Vec<_> =
            inventory.into_iter().flat_map(Node::one_or_many).filter_map(path).collect();
        if let Some(written) = inventory.filter(|it| it.one_or_many().is_empty()) {
            self.expected("the path of an inventory, or a list of them", written);
        }
        Some(Arc::new(Login {
            user: user.and_then(|it| self.text(it)).cloned(),
            port,
            identity_file,
            inventories,
        }))
    }

    pub(super) fn is_sensitive(&mut self, definition: &Node) -> bool {
        let [mark] = self.extensions(definition, ["cuelight.sensitive"]);
        self.is_marked(mark)
    }

    fn is_marked(&mut self, mark: Option<&Node>) -> bool {
        let mark = mark.and_then(|it| Some((it.span, self.text(it)?.clone())));
        mark.is_some_and(|(span, text)| {
            // Metadata is text, so the word may well be in quotes.
            let flag = self.service.types.fitter().fit_or_say(&Value::Plain(text), TypeId::BOOLEAN);
            flag.map_err(|cause| self.problems.error(span, cause)) != Ok(Value::Bool(false))
        })
    }

    /// Only an input's value is known before it is used, and so can be masked wherever it goes.
    pub(super) fn refuse_sensitive_mark(&mut self, definition: &Node) {
        if let Some(mark) = definition.get("metadata").and_then(|it| it.get("cuelight.sensitive"))
            && self.is_sensitive(definition)
        {
            self.problems.ambiguous(mark.span, "`cuelight.sensitive` masks only an input; mark one, and take this value from it with `get_input`");
        }
    }

    /// The values of these keys. Any other key of Cuelight's is a slip.
    fn extensions<'n, const N: usize>(&mut self, body: &'n Node, keys: [&str; N]) -> [Option<&'n Node>; N] {
        let metadata = body.get("metadata").filter(|it| it.pairs().is_some());
        for Named { name, span, .. } in self.entries(metadata) {
            if name.starts_with("cuelight.") && !keys.contains(&&**name) {
                self.problems.unknown(span, "key", name, keys);
            }
        }
        keys.map(|key| metadata?.get(key))
    }
}
