//! Time: the wall clock hides what has expired, and a warier clock decides when to destroy it.

use std::ops::Add;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// An instant, in whole seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixSeconds(pub u64);

impl UnixSeconds {
    /// The deadline of what does not expire.
    pub const NEVER: Self = Self(u64::MAX);
}

impl Add<Duration> for UnixSeconds {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_secs()))
    }
}

/// Where a store gets the time.
pub trait Clock: Send + Sync + 'static {
    /// The time of day. It may jump either way.
    fn wall(&self) -> UnixSeconds;
    /// The time since some fixed moment. It never jumps.
    fn monotonic(&self) -> Duration;
}

/// The operating system's clocks.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn wall(&self) -> UnixSeconds {
        UnixSeconds(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn monotonic(&self) -> Duration {
        self.0.elapsed()
    }
}

/// The longest downtime that is believed at start-up.
const DOWNTIME_MAX: Duration = Duration::from_hours(24);
/// A jump ahead is believed once it has lasted for this much running time. No relay stays that wrong for that long
/// unnoticed, since nobody can log in to it.
const DOUBT: Duration = Duration::from_hours(72);
/// Both clocks are read in whole seconds, so they can disagree by this much without any jump.
const ROUNDING: Duration = Duration::from_secs(2);

/// What a [`StoredClock`] needs to go on after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    /// The latest time that has been believed, plus the running time since. It never falls.
    pub time: UnixSeconds,
    /// What `time` was when the wall clock was last not ahead of it.
    pub doubted_since: UnixSeconds,
}

impl Mark {
    pub fn at(time: UnixSeconds) -> Self {
        Self { time, doubted_since: time }
    }
}

/// A clock that is never ahead of the wall clock and does not follow its forward jumps.
///
/// A clock set a year ahead by mistake hides everything, which is undone by setting it back. Destruction is not.
pub(crate) struct StoredClock {
    clock: Arc<dyn Clock>,
    /// With the monotonic reading that it belongs to.
    mark: Mutex<(Mark, Duration)>,
}

impl StoredClock {
    pub fn resume(clock: Arc<dyn Clock>, stored: Mark) -> Self {
        let wall = clock.wall();
        let mark = if wall <= stored.time + DOWNTIME_MAX { Mark::at(wall.max(stored.time)) } else { stored };
        Self { mark: Mutex::new((mark, clock.monotonic())), clock }
    }

    pub fn wall(&self) -> UnixSeconds {
        self.clock.wall()
    }

    pub fn now(&self) -> UnixSeconds {
        self.mark().time.min(self.wall())
    }

    pub fn mark(&self) -> Mark {
        let (mark, read_at) = &mut *self.mark.lock();
        let wall = self.clock.wall();
        let elapsed = Duration::from_secs(self.clock.monotonic().saturating_sub(*read_at).as_secs());
        (mark.time, *read_at) = (mark.time + elapsed, *read_at + elapsed);
        if wall <= mark.time + ROUNDING || mark.time >= mark.doubted_since + DOUBT {
            *mark = Mark::at(wall.max(mark.time));
        }
        *mark
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::ManualClock;

    const START: UnixSeconds = UnixSeconds(1_800_000_000);
    const HOUR: Duration = Duration::from_hours(1);
    const YEAR: Duration = Duration::from_hours(365 * 24);

    fn resume(manual: &ManualClock, mark: Mark) -> StoredClock {
        StoredClock::resume(Arc::new(manual.clone()), mark)
    }

    #[test]
    fn a_jump_ahead_and_back_is_not_followed() {
        let manual = ManualClock::new(START);
        let stored = resume(&manual, Mark::at(START));
        manual.set_wall(START + YEAR);
        manual.advance(HOUR);
        assert_eq!(stored.now(), START + HOUR);
        manual.set_wall(START + HOUR);
        assert_eq!(stored.now(), START + HOUR);
    }

    #[test]
    fn a_boot_in_1970_is_forgotten_once_the_time_is_set() {
        let manual = ManualClock::new(UnixSeconds(0));
        let stored = resume(&manual, resume(&manual, Mark::at(START)).mark());
        manual.advance(HOUR);
        assert_eq!(stored.now(), manual.wall());
        manual.set_wall(START + HOUR);
        assert_eq!(stored.now(), START + HOUR);
    }

    #[test]
    fn a_lasting_jump_is_believed_however_often_the_store_restarts() {
        let (manual, mut mark) = (ManualClock::new(START + YEAR), Mark::at(START));
        for hours in 0..72 {
            let stored = resume(&manual, mark);
            assert_eq!(stored.now(), START + hours * HOUR);
            manual.advance(HOUR);
            mark = stored.mark();
        }
        assert_eq!(mark, Mark::at(manual.wall()));
    }

    #[test]
    fn only_a_short_downtime_is_believed() {
        let resumed_after = |gap| resume(&ManualClock::new(START + gap), Mark::at(START)).now();
        assert_eq!(resumed_after(DOWNTIME_MAX), START + DOWNTIME_MAX);
        assert_eq!(resumed_after(DOWNTIME_MAX + HOUR), START);
    }
}
