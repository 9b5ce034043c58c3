//! `cuelight nodes`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;

use super::Succeeded;
use super::output::Printer;
use super::shared::{ActorFlags, Common, Running};
use crate::format::{Command, NewNode};
use crate::value::{Text, Value};

#[derive(Args)]
pub struct Nodes {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the nodes, which is the default
    List,
    /// Add an instance of a node template that a discovery policy targets
    Add {
        name: Text,
        /// The node template
        #[arg(long, value_name = "NAME")]
        template: Text,
        /// Give it an attribute; may be repeated
        #[arg(long, value_name = "ATTR=VALUE", value_parser = assignment)]
        set: Vec<(Text, Value)>,
        #[command(flatten)]
        actor: ActorFlags,
        #[command(flatten)]
        running: Running,
    },
    /// Remove nodes that were added. Their history stays
    Remove {
        #[arg(required = true)]
        names: Vec<Text>,
        #[command(flatten)]
        actor: ActorFlags,
        #[command(flatten)]
        running: Running,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a Text,
    #[serde(rename = "type")]
    class: &'a Text,
    template: Option<&'a Text>,
    state: Value,
    added: bool,
    missing: bool,
    labels: Value,
    groups: &'a [Text],
}

impl Nodes {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let (command, running) = match self.action {
            None | Some(Action::List) => return list(common, out).map(|()| true),
            Some(Action::Add { name, template, set, actor, running }) => {
                let node =
                    NewNode { name, template, attributes: set.into_iter().collect(), ..NewNode::default() };
                (Command::AddNodes { nodes: vec![node], actor: actor.actor() }, running)
            }
            Some(Action::Remove { names, actor, running }) => {
                (Command::RemoveNodes { names, actor: actor.actor() }, running)
            }
        };
        let report = running.command(common, command).await?;
        for notice in &report.notices {
            out.record(notice, || &notice.reason)?;
        }
        Ok(super::output::remark_on_failures(&report.runs))
    }
}

fn list(common: &Common, out: &mut Printer) -> Result<()> {
    let replica = common.committed()?;
    let graph = &replica.program.graph;
    let view = replica.view();
    graph.nodes().try_for_each(|node| {
        let addition = graph.addition_of(node);
        let listed = Listed {
            missing: addition.is_some_and(|it| it.missing_since.is_some()),
            labels: graph.service.secrets.masked(&view.attribute_named(node, crate::tosca::template::LABELS)),
            groups: addition.and_then(|it| it.ties.as_ref()).map_or(&[], |it| &it.groups),
            name: graph.name_of(node),
            class: &graph.service.class_of(node).name,
            template: graph.service.node(node).map(|it| &it.template),
            state: view.attribute_named(node, "state"),
            added: node.is_added(),
        };
        let missing = if listed.missing { "  missing" } else { "" };
        out.record(&listed, || format!("{}  {}  {}{missing}", listed.name, listed.class, listed.state))
    })
}

fn assignment(text: &str) -> Result<(Text, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as ATTR=VALUE")?;
    Ok((name.trim().into(), Value::Plain(value.into())))
}
