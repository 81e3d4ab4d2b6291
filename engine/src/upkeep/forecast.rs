use std::collections::BTreeMap;

use crate::UnixSeconds;

/// How many of a new run's bytes will have expired by when.
pub(super) struct Forecast {
    now: UnixSeconds,
    pub earliest: UnixSeconds,
    /// Deadlines are rounded up by less than 1% of their distance from now, which keeps this small.
    bytes_by_deadline: BTreeMap<u64, u64>,
}

impl Forecast {
    pub fn new(now: UnixSeconds) -> Self {
        Self { now, earliest: UnixSeconds::NEVER, bytes_by_deadline: BTreeMap::new() }
    }

    /// The deadline must be later than now.
    pub fn add(&mut self, deadline: UnixSeconds, bytes: usize) {
        if deadline != UnixSeconds::NEVER {
            self.earliest = self.earliest.min(deadline);
            let step = 1 << ((deadline.0 - self.now.0) / 128).max(1).ilog2();
            *self.bytes_by_deadline.entry(deadline.0 | (step - 1)).or_default() += bytes as u64;
        }
    }

    pub fn when_expired(&self, bytes: u64) -> UnixSeconds {
        let mut expired = 0;
        let reached = self.bytes_by_deadline.iter().find(|(_, more)| {
            expired += *more;
            expired >= bytes
        });
        reached.map_or(UnixSeconds::NEVER, |(&deadline, _)| UnixSeconds(deadline))
    }
}
