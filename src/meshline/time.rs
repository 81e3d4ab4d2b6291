use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use super::Json;

/// An instant in Unix seconds. The protocol allows negative ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

fn seconds(span: Duration) -> i64 {
    span.as_secs().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(seconds(span)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(seconds(span)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or_else(|before| -seconds(before.duration()), seconds))
    }
}

impl From<Timestamp> for Json<'_> {
    fn from(time: Timestamp) -> Self {
        time.0.into()
    }
}

/// The period in which a certificate is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    /// The first valid second.
    pub not_before: Timestamp,
    /// The first second that is no longer valid.
    pub expires_at: Timestamp,
}

impl Validity {
    /// Whether `now` falls inside the period.
    pub fn includes(self, now: Timestamp) -> bool {
        (self.not_before..self.expires_at).contains(&now)
    }
}
