//! The messages that wait for their channels. They are stored with the commit of their step, and leave when the
//! engine says that a channel has taken them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Core;
use crate::compile::Medium;
use crate::format::{Cause, ChannelMessage, Purpose, StateEntry};
use crate::value::Text;

/// For one channel. Past either, the oldest is dropped.
const MOST_MESSAGES: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Channels {
    queues: BTreeMap<Text, Queue>,
    /// An alert's fingerprint, with a channel that has been paged for it.
    incidents: BTreeSet<(Text, Text)>,
}

#[derive(Default)]
struct Queue {
    messages: BTreeMap<u64, Arc<ChannelMessage>>,
    /// The numbers of its pages, by incident.
    pages: BTreeSet<(Text, u64)>,
    bytes: usize,
    dropped: u64,
}

fn size(message: &ChannelMessage) -> usize {
    message.text.len() + message.json.as_deref().map_or(0, str::len)
}

impl Queue {
    fn insert(&mut self, message: Arc<ChannelMessage>) {
        self.bytes += size(&message);
        if &*message.medium == "pagerduty" && message.purpose != Purpose::Resolve {
            self.pages.insert((message.incident.clone(), message.number));
        }
        self.messages.insert(message.number, message);
    }
}

impl Core {
    /// Oldest first.
    pub fn messages_for(&self, channel: &str) -> impl ExactSizeIterator<Item = &Arc<ChannelMessage>> {
        self.channels.queues.get(channel).map(|it| it.messages.values()).unwrap_or_default()
    }

    /// Those for which a message waits.
    pub fn awaited_channels(&self) -> impl Iterator<Item = &Text> {
        self.channels.queues.iter().filter(|it| !it.1.messages.is_empty()).map(|it| it.0)
    }

    pub(super) fn queue_message(&mut self, message: ChannelMessage) {
        let message =
            Arc::new(ChannelMessage { number: self.next_seq(), time: self.header.now.wall, ..message });
        self.note(StateEntry::Message(message.clone()).kept());
        self.out.messages.push(message.clone());
        let channel = &message.channel;
        self.channels.queues.entry(channel.clone()).or_default().insert(message.clone());
        while let Some(queue) = self
            .channels
            .queues
            .get_mut(channel)
            .filter(|it| it.messages.len() > MOST_MESSAGES || it.bytes > MOST_BYTES)
            && let Some(oldest) = queue.messages.keys().next().copied()
        {
            queue.dropped += 1;
            let dropped = StateEntry::Dropped { channel: channel.clone(), count: queue.dropped };
            self.note(dropped.kept());
            self.remove_message(channel, oldest);
            let limit =
                format!("over the limit of {MOST_MESSAGES} waiting messages or {} MiB", MOST_BYTES >> 20);
            self.handle_notice(Cause::Undelivered, format!("{channel}: {limit}, so the oldest was dropped"));
        }
    }

    fn remove_message(&mut self, channel: &Text, number: u64) -> Option<Arc<ChannelMessage>> {
        let queue = self.channels.queues.get_mut(channel)?;
        let message = queue.messages.remove(&number)?;
        queue.pages.remove(&(message.incident.clone(), number));
        queue.bytes -= size(&message);
        self.note(StateEntry::Message(message.clone()).dropped());
        Some(message)
    }

    pub(super) fn settle_messages(&mut self, channel: &Text, numbers: &[u64], refusal: Option<&str>) {
        let settled: Vec<_> = numbers.iter().filter_map(|it| self.remove_message(channel, *it)).collect();
        if let Some((refusal, first)) = refusal.zip(settled.first()) {
            let others =
                if settled.len() > 1 { format!(", and {} more", settled.len() - 1) } else { String::new() };
            return self.handle_notice(
                Cause::Undelivered,
                format!("{channel} refused the message of the run {}{others}: {refusal}", first.run),
            );
        }
        let count = self.channels.queues.get_mut(channel).map_or(0, |it| std::mem::take(&mut it.dropped));
        if count > 0 {
            self.note(StateEntry::Dropped { channel: channel.clone(), count }.dropped());
            let text = format!("{count} messages to {channel} were dropped while it could not be reached");
            self.handle_notice(Cause::Undelivered, text.clone());
            if let Some(medium) =
                self.program.matcher.channel_named(channel).map(|it| &it.medium).filter(|it| it.is_chat())
            {
                let medium = <&str>::from(medium).into();
                self.queue_message(ChannelMessage {
                    channel: channel.clone(),
                    medium,
                    text: text.into(),
                    ..ChannelMessage::default()
                });
            }
        }
    }

    /// The key under which a pager gathers all that is about one alert, or one run.
    pub(super) fn incident_of(&self, subject: &str) -> Text {
        format!("cuelight-{:x}-{subject}", self.header.instance).into()
    }

    pub(super) fn has_incident(&self, fingerprint: &Text) -> bool {
        self.channels
            .incidents
            .range((fingerprint.clone(), Text::default())..)
            .next()
            .is_some_and(|it| it.0 == *fingerprint)
    }

    pub(super) fn open_incident(&mut self, fingerprint: Text, channel: Text) {
        if self.channels.incidents.insert((fingerprint.clone(), channel.clone())) {
            self.note(StateEntry::Incident { fingerprint, channel }.kept());
        }
    }

    /// For an alert that has resolved, or that is only forgotten. A page may be on its way, so the pager is told in any case.
    pub(super) fn close_incidents(&mut self, fingerprint: &Text, is_resolved: bool) {
        let own = self
            .channels
            .incidents
            .range((fingerprint.clone(), Text::default())..)
            .take_while(|it| it.0 == *fingerprint);
        for (fingerprint, channel) in own.cloned().collect::<Vec<_>>() {
            self.channels.incidents.remove(&(fingerprint.clone(), channel.clone()));
            let incident = self.incident_of(&fingerprint);
            self.note(StateEntry::Incident { fingerprint, channel: channel.clone() }.dropped());
            if !is_resolved {
                continue;
            }
            let pages = self
                .channels
                .queues
                .get(&channel)
                .map(|it| it.pages.range((incident.clone(), 0)..=(incident.clone(), u64::MAX)));
            for number in pages.into_iter().flatten().map(|it| it.1).collect::<Vec<_>>() {
                let run = self.remove_message(&channel, number).map(|it| it.run.clone()).unwrap_or_default();
                self.handle_notice(
                    Cause::Stale,
                    format!("{channel}: the page of the run {run} is dropped, since its alert has resolved"),
                );
            }
            self.queue_message(ChannelMessage {
                channel,
                medium: "pagerduty".into(),
                purpose: Purpose::Resolve,
                incident,
                ..ChannelMessage::default()
            });
        }
    }

    pub(super) fn restore_for_channel(&mut self, entry: &StateEntry) -> Option<()> {
        let matcher = self.program.matcher.clone();
        match entry {
            StateEntry::Message(message) => {
                let is_same = matcher
                    .channel_named(&message.channel)
                    .is_some_and(|it| *<&str>::from(&it.medium) == *message.medium);
                if !is_same {
                    self.handle_notice(
                        Cause::Undelivered,
                        format!("{}: the template no longer has such a channel", message.channel),
                    );
                    return None;
                }
                self.channels.queues.entry(message.channel.clone()).or_default().insert(message.clone());
            }
            StateEntry::Incident { fingerprint, channel } => {
                matcher.channel_named(channel).filter(|it| matches!(it.medium, Medium::PagerDuty { .. }))?;
                self.channels.incidents.insert((fingerprint.clone(), channel.clone()));
            }
            StateEntry::Dropped { channel, count } => {
                self.channels
                    .queues
                    .entry(matcher.channel_named(channel)?.name.clone())
                    .or_default()
                    .dropped = *count;
            }
            _ => return None,
        }
        Some(())
    }
}
