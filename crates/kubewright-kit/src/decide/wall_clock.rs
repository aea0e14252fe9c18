//! A time in a zone, for croner. Its own support is for a later jiff than Kubernetes' types have, which would be built too.

use std::cmp::Ordering;

use croner::{CivilDate, CivilDateTime, CivilTime, CronDateTime, CronError, Resolution, Weekday};
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::AmbiguousOffset;
use k8s_openapi::jiff::{SignedDuration, Zoned};

#[derive(Clone)]
pub(super) struct WallClock(pub(super) Zoned);

fn date_time(shown: CivilDateTime) -> Option<DateTime> {
    let parts = [shown.month(), shown.day(), shown.hour(), shown.minute(), shown.second()];
    let [month, day, hour, minute, second] = parts.map(|part| i8::try_from(part).ok());
    DateTime::new(shown.year().try_into().ok()?, month?, day?, hour?, minute?, second?, 0).ok()
}

fn unsigned(part: i8) -> u32 {
    part.unsigned_abs().into()
}

impl CronDateTime for WallClock {
    fn to_civil(&self) -> CivilDateTime {
        let now = &self.0;
        let [month, day, hour, minute, second] =
            [now.month(), now.day(), now.hour(), now.minute(), now.second()].map(unsigned);
        let date = CivilDate::from_parts_unchecked(now.year().into(), month, day);
        CivilDateTime::new(date, CivilTime::from_parts_unchecked(hour, minute, second))
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(unsigned(self.0.weekday().to_sunday_zero_offset()))
    }

    /// When the clocks of this zone show that time: once, twice or never.
    fn resolve_civil(&self, shown: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let (zone, shown) = (self.0.time_zone(), date_time(shown).ok_or(CronError::InvalidDate)?);
        let with = |offset: k8s_openapi::jiff::tz::Offset| {
            let moment = offset.to_timestamp(shown).map_err(|_| CronError::InvalidTime)?;
            Ok::<_, CronError>(Self(moment.to_zoned(zone.clone())))
        };
        Ok(match zone.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset } => Resolution::Single(with(offset)?),
            AmbiguousOffset::Fold { before, after } => Resolution::Ambiguous(with(before)?, with(after)?),
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}
