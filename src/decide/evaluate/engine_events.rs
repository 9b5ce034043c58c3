//! The events that the engine raises about runs, guards and notices. Their data is made only if some trigger listens.

use crate::compile::ENGINE_EVENTS;
use crate::decide::Core;
use crate::decide::chains::Chain;
use crate::decide::execution::jobs::Job;
use crate::decide::guards::Pool;
use crate::format::{Actor, Notice, Run};
use crate::tosca::template::{LABELS, NodeId};
use crate::value::{Text, Value};

type Fields = Vec<(&'static str, Value)>;

impl Core {
    /// `data` is that of the event that began it.
    pub(in crate::decide) fn raise_run_event(&mut self, run: &Run, node: NodeId, data: &str, chain: Chain) {
        if let Some(name) = self.name_if_heard(format_args!("run.{}", run.status)) {
            self.raise(name, Some(node), about(run, data, Vec::new()), self.header.now.wall, chain);
        }
    }

    /// A deployment raises none.
    pub(in crate::decide) fn raise_about_run(
        &mut self,
        name: &str,
        job: &Job,
        more: impl FnOnce() -> Fields,
    ) {
        match self.name_if_heard(format_args!("{name}")).filter(|_| job.run.lifecycle.is_none()) {
            Some(name) if job.has_target() => self.raise(
                name,
                Some(job.node),
                about(&job.run, &job.frame.data, more()),
                self.header.now.wall,
                job.chain(),
            ),
            Some(name) => self.raise_once(name, about(&job.run, &job.frame.data, more()), job.chain()),
            None => {}
        }
    }

    /// `job` is the one whose failure has halted the pool.
    pub(in crate::decide) fn raise_halt(&mut self, pool: &Pool, reason: &str, job: &Job) {
        if let Some(name) = self.name_if_heard(format_args!("guard.halted")) {
            let guard = Value::Text(self.program.matcher.guards[pool.guard].name.clone());
            let more =
                vec![("reason", Value::text(reason)), ("guard", guard), ("group", text(pool.group.clone()))];
            self.raise_once(name, about(&job.run, &job.frame.data, more), job.chain());
        }
    }

    /// A node that is removed is no target any more, so that event is about none.
    pub(in crate::decide) fn raise_about_node(&mut self, verb: &str, node: NodeId, actor: &Actor) {
        let Some(name) = self.name_if_heard(format_args!("node.{verb}")) else { return };
        let graph = &self.program.graph;
        let chain = self.causation_depths.chain_after(None, None);
        let data = map_of([
            ("node", Value::Text(graph.name_of(node).clone())),
            ("template", Value::Text(graph.name_of(node.prototype()).clone())),
            (LABELS, self.view().attribute_named(node, LABELS)),
            ("by", Value::Text(actor.by.clone())),
            ("reason", text(actor.reason.clone())),
        ]);
        match verb {
            "added" => self.raise(name, Some(node), data, self.header.now.wall, chain),
            _ => self.raise_once(name, data, chain),
        }
    }

    pub(super) fn raise_notice(&mut self, notice: &Notice) {
        if let Some(name) =
            self.name_if_heard(format_args!("notice.{}", notice.cause)).filter(|_| !self.is_quiet)
        {
            let reason = Value::text(&self.program.graph.service.secrets.mask(&notice.reason));
            let data = [
                ("reason", reason),
                ("by", text(notice.by.clone())),
                ("count", Value::Int(notice.tally.count as i64)),
            ];
            let chain = self.causation_depths.chain_after(None, None);
            self.raise_once(name, map_of(data), chain);
        }
    }

    fn name_if_heard(&self, name: std::fmt::Arguments<'_>) -> Option<String> {
        let matcher = &self.program.matcher;
        matcher.hears_engine.then(|| format!("{ENGINE_EVENTS}{name}")).filter(|it| matcher.hears(it))
    }
}

fn about(run: &Run, data: &str, more: Fields) -> Value {
    let cause = Some(Value::from_event_data(data)).filter(Value::is_within_limits).unwrap_or(Value::Null);
    let own = [
        ("run_id", Value::Text(run.id.clone())),
        ("node", Value::Text(run.node.clone())),
        ("event", text(run.event.clone())),
        ("policy", text(run.policy.clone())),
        ("trigger", text(run.trigger.clone())),
        ("reason", text(run.reason.as_deref().map(Text::from))),
        ("cause", cause),
    ];
    map_of(own.into_iter().chain(more))
}

fn map_of(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    fields.into_iter().map(|(key, value)| (Text::from(key), value)).collect()
}

fn text(text: Option<Text>) -> Value {
    text.map_or(Value::Null, Value::Text)
}
