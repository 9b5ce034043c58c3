//! Channel policies, and the checks of the activities that post to them.

use super::settings::Settings;
use super::{Matcher, Trigger};
use crate::graph::{Binder, Context, Graph};
use crate::tosca::diagnostics::Problems;
use crate::tosca::expr::Interpolation;
use crate::tosca::template::{Activity, ActivityKind, EntityId, check_subject};
use crate::value::Text;
use crate::value::escaping::{in_slack, in_teams};

pub const CHANNEL_TYPE: &str = "cuelight.policies.Channel";
const PAGERDUTY: &str = "https://events.pagerduty.com/v2/enqueue";

pub struct Channel {
    pub name: Text,
    pub medium: Medium,
}

#[derive(Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Medium {
    Slack(Text),
    Teams(Text),
    PagerDuty { url: Text, routing_key: Text },
    Nats(Interpolation),
}

impl Channel {
    pub(super) fn compile(mut settings: Settings<'_, '_>) -> Option<Self> {
        let medium = match settings.one_of(&["slack", "teams", "pagerduty", "nats"]) {
            Some("slack") => Medium::Slack(settings.address(&["slack"])),
            Some("teams") => Medium::Teams(settings.address(&["teams"])),
            Some(name @ "pagerduty") => Medium::PagerDuty {
                url: Some(settings.address(&[name, "url"]))
                    .filter(|it| !it.is_empty())
                    .unwrap_or(PAGERDUTY.into()),
                routing_key: settings.text_at(&[name, "routing_key"]).unwrap_or_default(),
            },
            Some(name) => {
                let subject = settings.interpolation(&[name, "subject"]).unwrap_or_default();
                if let Some(fault) = check_subject(&subject).err().filter(|_| !subject.0.is_empty()) {
                    settings.refuse(name, fault.to_owned());
                } else if subject.formulas().any(|it| settings.graph.service.unstored.is_read_by(it)) {
                    settings.refuse(name, "a subject is stored with its message, so it cannot use a sensitive input from the environment".to_owned());
                }
                Medium::Nats(subject)
            }
            None => {
                settings.refuse(
                    "slack",
                    "a channel has one of `slack`, `teams`, `pagerduty` and `nats`".to_owned(),
                );
                return None;
            }
        };
        Some(Self { name: settings.name(), medium })
    }
}

impl Medium {
    /// How a value is written in its texts.
    pub fn escape(&self) -> fn(&str) -> String {
        match self {
            Self::Slack(_) => in_slack,
            Self::Teams(_) => in_teams,
            Self::PagerDuty { .. } | Self::Nats(_) => str::to_owned,
        }
    }

    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Slack(_) | Self::Teams(_))
    }
}

impl Matcher {
    pub fn channel_named(&self, name: &str) -> Option<&Channel> {
        self.channels.iter().find(|it| *it.name == *name)
    }

    pub(super) fn check_posts(&self, graph: &Graph, binder: &mut Binder<'_>) {
        for Trigger { action, target_set, policy, .. } in &self.triggers {
            self.check_posts_of(action, &target_set.targets.samples, Some(*policy), binder);
        }
        for step in graph.service.workflows.values().flat_map(|it| it.steps.values()) {
            if step.activities.iter().any(|it| it.kind.channel().is_some()) {
                let subjects = graph.one_of_each_type(graph.written_subjects(&step.subjects).into_iter());
                self.check_posts_of(&step.activities, &subjects, None, binder);
            }
        }
    }

    fn check_posts_of(
        &self,
        activities: &[Activity],
        subjects: &[EntityId],
        policy: Option<EntityId>,
        binder: &mut Binder<'_>,
    ) {
        for (activity, name) in activities.iter().filter_map(|it| Some((it, it.kind.channel()?))) {
            match (self.channel_named(name).map(|it| &it.medium), &activity.kind) {
                (None, _) => binder.problems.unknown(
                    activity.span,
                    "channel",
                    name,
                    self.channels.iter().map(|it| &it.name),
                ),
                (Some(Medium::Nats(subject)), _) => {
                    let earlier = std::mem::take(binder.problems);
                    for this in subjects {
                        let context =
                            Context { this: Some(*this), policy, ..Context::default() }.in_activity(false);
                        subject.formulas().for_each(|it| drop(binder.bind(it, &context)));
                    }
                    binder.finish();
                    let found: Problems = std::mem::replace(binder.problems, earlier);
                    for problem in found.iter() {
                        binder.problems.report(
                            problem.severity,
                            activity.span,
                            format!("the subject of `{name}`: {}", problem.message),
                        );
                    }
                }
                (_, ActivityKind::Message(post)) if post.text.is_none() => {
                    binder.problems.error(
                        activity.span,
                        format!("`{name}` needs a `text`; `json` is the body only on NATS"),
                    );
                }
                _ => {}
            }
        }
    }
}
