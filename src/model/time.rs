//! Wall-clock time. The only module that knows chrono.

use std::fmt;
use std::time::{Duration, SystemTime};

use chrono::{
    DateTime, Local, NaiveDateTime, NaiveTime, SecondsFormat, SubsecRound, TimeDelta, Utc,
};
use serde::{Deserialize, Serialize, Serializer};

/// An instant, to the millisecond; ISO 8601 in UTC when stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Timestamp(DateTime<Utc>);

impl Timestamp {
    pub fn now() -> Self {
        Self(Utc::now().trunc_subsecs(3))
    }

    pub fn from_epoch(seconds: i64) -> Option<Self> {
        const YEAR_9999: i64 = 253_370_764_800;
        DateTime::from_timestamp(seconds, 0).filter(|_| (0..YEAR_9999).contains(&seconds)).map(Self)
    }

    /// `4:41 PM` (the next such time) or `Jan 7th, 2027 5:48 AM`, in the user's zone.
    pub fn next_local(text: &str) -> Option<Self> {
        let now = Local::now().naive_local();
        let dated = ["st", "nd", "rd", "th"].into_iter().find_map(|ordinal| {
            NaiveDateTime::parse_from_str(text, &format!("%b %e{ordinal}, %Y %l:%M %p")).ok()
        });
        let today = || Some(now.date().and_time(NaiveTime::parse_from_str(text, "%l:%M %p").ok()?));
        // The seconds are not given, so the end of that minute is the safe reading.
        let time = dated.or_else(today)? + TimeDelta::minutes(1);
        let is_tomorrow = dated.is_none() && time < now - TimeDelta::minutes(5);
        let time = time + TimeDelta::days(is_tomorrow.into());
        Some(Self(time.and_local_timezone(Local).latest()?.to_utc()))
    }

    pub fn plus(self, span: Duration) -> Self {
        let later = TimeDelta::from_std(span).ok().and_then(|span| self.0.checked_add_signed(span));
        Self(later.unwrap_or(DateTime::<Utc>::MAX_UTC))
    }

    pub fn minus_millis(self, millis: u64) -> Self {
        let span = i64::try_from(millis).ok().and_then(TimeDelta::try_milliseconds);
        span.and_then(|span| self.0.checked_sub_signed(span)).map_or(self, Self)
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        (self.0 - earlier.0).to_std().unwrap_or_default()
    }

    pub fn millis_since(self, earlier: Self) -> u64 {
        u64::try_from(self.since(earlier).as_millis()).unwrap_or(u64::MAX)
    }

    /// `20270102-154500`, in the user's zone.
    pub fn local_stamp(self) -> String {
        self.0.with_timezone(&Local).format("%Y%m%d-%H%M%S").to_string()
    }

    /// `Sat 2 Jan 15:45 +01:00`, in the user's zone.
    pub fn local(self) -> String {
        self.0.with_timezone(&Local).format("%a %-d %b %H:%M %:z").to_string()
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(DateTime::<Utc>::from(time).trunc_subsecs(3))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
