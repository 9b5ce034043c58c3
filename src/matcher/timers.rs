//! Policies that raise an event by the clock.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::settings::Settings;
use crate::value::Text;

pub const TIMER_TYPE: &str = "cuelight.policies.Timer";
pub const TIMER_EVENTS: &str = "cuelight.timer.";

pub struct Timer {
    pub name: Text,
    pub event: String,
    pub rhythm: Rhythm,
    /// The rhythm as text.
    pub rule: Text,
}

pub enum Rhythm {
    /// Milliseconds of engine time.
    Every(i64),
    Cron(Box<Cron>, TimeZone),
}

impl Timer {
    pub(super) fn compile(mut settings: Settings<'_, '_>) -> Option<Self> {
        let name = settings.graph.service.name_of(settings.policy.entity).clone();
        if settings.place("every").is_some() == settings.place("cron").is_some() {
            settings.refuse("cron", "a timer has either `every` or `cron`".to_owned());
            return None;
        }
        let (rule, rhythm) = match settings.time("every") {
            Some(interval) => (interval.to_string(), Rhythm::Every(interval)),
            None => cron(&mut settings)?,
        };
        Some(Self { event: format!("{TIMER_EVENTS}{name}"), name, rhythm, rule: rule.into() })
    }
}

impl Rhythm {
    /// The latest tick of a cron timer, up to this time.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        let Self::Cron(cron, zone) = self else { return None };
        let end = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(zone.clone());
        Some(cron.find_previous_occurrence(&end, true).ok()?.timestamp())
    }

    /// The first tick after `time`. `last` is an earlier tick, with which an interval keeps step.
    pub fn next(&self, last: i64, time: i64) -> Option<i64> {
        match self {
            Self::Every(interval) => Some(time + interval - (time - last).rem_euclid(*interval)),
            Self::Cron(cron, zone) => {
                let start =
                    Timestamp::from_second(time.div_euclid(1_000)).ok()?.to_zoned_datetime(zone.clone());
                Some(cron.find_next_occurrence(&start, false).ok()?.timestamp().as_millisecond())
            }
        }
    }
}

fn cron(settings: &mut Settings<'_, '_>) -> Option<(String, Rhythm)> {
    let (pattern, zone_name) = (settings.text("cron")?, settings.text("time_zone").unwrap_or("UTC"));
    let cron = pattern.trim().parse::<Cron>().map_err(|cause| {
        settings.refuse("cron", format!("this is no cron pattern such as \"30 2 * * MON\": {cause}"));
    });
    let zone = TimeZone::get(zone_name.trim()).map_err(|_| {
        settings
            .refuse("time_zone", format!("unknown time zone `{zone_name}`; write one such as Europe/Paris"));
    });
    let rhythm = Rhythm::Cron(Box::new(cron.ok()?), zone.ok()?);
    if rhythm.next(0, 0).is_none() {
        settings.refuse("cron", "no date matches this pattern".to_owned());
    }
    Some((format!("{pattern} {zone_name}"), rhythm))
}
