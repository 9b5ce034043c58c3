//! Policies that raise an event by the clock.

use std::iter::successors;

use croner::Cron;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::settings::Settings;
use crate::value::Text;

pub const TIMER_TYPE: &str = "cuelight.policies.Timer";
pub const TIMER_EVENTS: &str = "cuelight.timer.";

pub struct Timer {
    pub name: Text,
    pub event: String,
    pub schedule: TimerSchedule,
    /// The rhythm as text.
    pub rule: Text,
}

pub enum TimerSchedule {
    /// Milliseconds of engine time.
    Every(i64),
    Cron(Box<CronLine>),
}

pub struct CronLine {
    cron: Cron,
    zone: TimeZone,
    /// Neither its minute nor its hour begins with `*`. As in cron, such a time ticks once on the
    /// night when the clocks skip or repeat it.
    is_fixed: bool,
}

impl Timer {
    pub(super) fn compile(mut settings: Settings<'_, '_>) -> Option<Self> {
        let name = settings.graph.name_of(settings.policy.entity).clone();
        if settings.place("every").is_some() == settings.place("cron").is_some() {
            settings.refuse("cron", "a timer has either `every` or `cron`".to_owned());
            return None;
        }
        let (rule, schedule) = match settings.time("every") {
            Some(interval) => (interval.to_string(), TimerSchedule::Every(interval)),
            None => cron(&mut settings)?,
        };
        Some(Self { event: format!("{TIMER_EVENTS}{name}"), name, schedule, rule: rule.into() })
    }
}

impl TimerSchedule {
    /// The latest tick of a cron timer, up to this time.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        let Self::Cron(line) = self else { return None };
        line.latest(Timestamp::from_second(time.as_second()).ok()?)
    }

    /// The first tick after `time`. `last` is an earlier tick, with which an interval keeps step.
    pub fn next(&self, last: i64, time: i64) -> Option<i64> {
        match self {
            Self::Every(interval) => Some(time + interval - (time - last).rem_euclid(*interval)),
            Self::Cron(line) => {
                Some(line.next(Timestamp::from_second(time.div_euclid(1_000)).ok()?)?.as_millisecond())
            }
        }
    }
}

impl CronLine {
    fn next(&self, time: Timestamp) -> Option<Timestamp> {
        if !self.is_fixed {
            let start = time.to_zoned_datetime(self.zone.clone());
            return Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp());
        }
        let later = |local: &DateTime| self.cron.find_next_occurrence(local, false).ok();
        let locals = successors(later(&self.zone.to_datetime(time)), later);
        locals.map_while(|it| self.instant_of(it)).find(|it| *it > time)
    }

    fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        if !self.is_fixed {
            let end = time.to_zoned_datetime(self.zone.clone());
            return Some(self.cron.find_previous_occurrence(&end, true).ok()?.timestamp());
        }
        // Just after the clocks went back, they have already shown later times than they show now.
        let before = time.checked_sub(SignedDuration::from_hours(3)).ok()?;
        let furthest = self.zone.to_offset(time).max(self.zone.to_offset(before)).to_datetime(time);
        let earlier = |local: &DateTime| self.cron.find_previous_occurrence(local, false).ok();
        let locals = successors(self.cron.find_previous_occurrence(&furthest, true).ok(), earlier);
        locals.map_while(|it| self.instant_of(it)).find(|it| *it <= time)
    }

    /// The first time that the clocks show this, or else the moment at which they skip it.
    fn instant_of(&self, local: DateTime) -> Option<Timestamp> {
        let ambiguous = self.zone.to_ambiguous_timestamp(local);
        let first = ambiguous.earlier().ok()?;
        match ambiguous.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(first).next()?.timestamp()),
            _ => Some(first),
        }
    }
}

fn cron(settings: &mut Settings<'_, '_>) -> Option<(String, TimerSchedule)> {
    let pattern = settings.text("cron")?;
    let zone_name = settings.text("time_zone").unwrap_or("UTC");
    let cron = pattern.trim().parse::<Cron>().map_err(|cause| {
        settings.refuse("cron", format!("this is no cron pattern such as \"30 2 * * MON\": {cause}"));
    });
    let zone = TimeZone::get(zone_name.trim()).map_err(|_| {
        settings
            .refuse("time_zone", format!("unknown time zone `{zone_name}`; write one such as Europe/Paris"));
    });
    let fields: Vec<&str> = pattern.split_whitespace().collect();
    let minute_and_hour = fields.iter().skip(usize::from(fields.len() > 5)).take(2);
    let is_fixed = fields.len() > 1 && !minute_and_hour.into_iter().any(|it| it.starts_with('*'));
    let schedule = TimerSchedule::Cron(Box::new(CronLine { cron: cron.ok()?, zone: zone.ok()?, is_fixed }));
    if schedule.next(0, 0).is_none() {
        settings.refuse("cron", "no date matches this pattern".to_owned());
    }
    Some((format!("{pattern} {zone_name}"), schedule))
}
