//! A span that comes back each week, such as `Mon-Fri 22:00-06:00`.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::brief;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_A_DAY: i32 = 24 * 60;

pub struct WeeklySpan {
    /// The days on which it begins, from Monday.
    days: [bool; 7],
    /// Minutes from the midnight that begins such a day. The end may lie in the next day.
    start: i32,
    end: i32,
    zone: TimeZone,
}

impl WeeklySpan {
    /// Either the days or the hours may be left out.
    pub fn parse(text: &str, zone: &str) -> Result<Self, String> {
        let zone = TimeZone::get(zone.trim())
            .map_err(|_| format!("unknown time zone `{}`; write one such as Europe/Paris", brief(zone)))?;
        let compact: String = text.to_lowercase().replace('–', "-").split_whitespace().collect();
        let (days, hours) =
            compact.split_at(compact.find(|it: char| it.is_ascii_digit()).unwrap_or(compact.len()));
        let days = if days.is_empty() { Some([true; 7]) } else { read_days(days) };
        let hours = if hours.is_empty() { Some((0, MINUTES_A_DAY)) } else { read_hours(hours) };
        match days.zip(hours).filter(|_| !compact.is_empty()) {
            Some((days, (start, end))) => Ok(Self { days, start, end, zone }),
            None => {
                Err(format!("`{}` is no weekly span such as `Mon-Fri 22:00-06:00` or `Sat,Sun`", brief(text)))
            }
        }
    }

    /// Its start is included, and its end is not.
    pub fn contains(&self, time: Timestamp) -> bool {
        let local = self.zone.to_datetime(time);
        let day = local.weekday().to_monday_zero_offset() as usize;
        let minute = i32::from(local.hour()) * 60 + i32::from(local.minute());
        let began_today = self.days[day] && (self.start..self.end).contains(&minute);
        let began_yesterday = self.days[(day + 6) % 7] && minute + MINUTES_A_DAY < self.end;
        began_today || began_yesterday
    }
}

fn read_days(text: &str) -> Option<[bool; 7]> {
    let number = |name: &str| DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name));
    let mut days = [false; 7];
    for range in text.trim_end_matches(',').split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first = number(first)?;
        let last = number(last)?;
        for offset in 0..=(last + 7 - first) % 7 {
            days[(first + offset) % 7] = true;
        }
    }
    Some(days)
}

fn read_hours(text: &str) -> Option<(i32, i32)> {
    let minutes = |time: &str| {
        let (hour, minute) = time.split_once(':').unwrap_or((time, "0"));
        let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
        Some(i32::from(hour) * 60 + i32::from(minute)).filter(|it| minute < 60 && *it <= MINUTES_A_DAY)
    };
    let (start, end) = text.split_once('-')?;
    let start = minutes(start)?;
    let end = minutes(end)?;
    // The same time twice could mean nothing, or a whole day.
    (start != end && start < MINUTES_A_DAY)
        .then_some((start, if end < start { end + MINUTES_A_DAY } else { end }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contains(span: &str, time: &str) -> bool {
        WeeklySpan::parse(span, "Europe/Paris").unwrap().contains(time.parse().unwrap())
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins() {
        // The 4th is a Friday.
        let times = ["04T21:59", "04T22:00", "05T05:59", "05T06:00", "05T23:00", "07T03:00"];
        let found = times.map(|it| contains("Mon-Fri 22:00-06:00", &format!("2030-01-{it}+01:00")));
        assert_eq!(found, [false, true, true, false, false, false]);
    }

    #[test]
    fn it_is_read_as_people_write_it() {
        for span in ["SAT, sun", "Friday – Monday", "9-17", "sat 0:00 - 24:00", "Tues,Sat, 09:30-12:01"] {
            assert!(contains(span, "2030-07-06T12:00+02:00"), "{span}");
        }
        for span in ["", "Mo-Fr", "Mon 9:00", "25:00-26:00", "9:60-10:00", "8-8", "weekend"] {
            assert!(WeeklySpan::parse(span, "UTC").is_err(), "{span}");
        }
    }
}
