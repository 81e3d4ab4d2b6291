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

/// The longest downtime believed at start-up, and how long a jump must last before we start to follow it.
const DOUBT: Duration = Duration::from_hours(24);
/// Both clocks are read in whole seconds, so they can disagree by this much without any jump.
const ROUNDING: Duration = Duration::from_secs(2);

/// A clock that is never ahead of the wall clock and does not follow its forward jumps.
///
/// A clock set a year ahead by mistake hides everything, which is undone by setting it back. Destruction is not.
pub(crate) struct StoredClock {
    clock: Arc<dyn Clock>,
    /// The last time believed, and the monotonic reading then.
    believed: Mutex<(UnixSeconds, Duration)>,
}

impl StoredClock {
    pub fn resume(clock: Arc<dyn Clock>, stored: UnixSeconds) -> Self {
        let wall = clock.wall();
        let start = if wall <= stored + DOUBT { wall } else { stored };
        Self { believed: Mutex::new((start, clock.monotonic())), clock }
    }

    pub fn wall(&self) -> UnixSeconds {
        self.clock.wall()
    }

    pub fn now(&self) -> UnixSeconds {
        let mut believed = self.believed.lock();
        let (wall, monotonic) = (self.clock.wall(), self.clock.monotonic());
        let elapsed = monotonic.saturating_sub(believed.1);
        // A jump that outlasts the doubt was probably a correction: close the gap at double speed.
        let expected = believed.0 + (elapsed + elapsed.saturating_sub(DOUBT));
        if wall > expected + ROUNDING {
            return expected;
        }
        *believed = (wall, monotonic);
        wall
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::ManualClock;

    const START: UnixSeconds = UnixSeconds(1_800_000_000);
    const HOUR: Duration = Duration::from_hours(1);

    fn clocks() -> (ManualClock, StoredClock) {
        let manual = ManualClock::new(START);
        (manual.clone(), StoredClock::resume(Arc::new(manual), START))
    }

    #[test]
    fn a_jump_ahead_and_back_is_not_followed() {
        let (manual, stored) = clocks();
        manual.set_wall(START + 365 * DOUBT);
        manual.advance(HOUR);
        assert_eq!(stored.now(), START + HOUR);
        manual.set_wall(START + HOUR);
        assert_eq!(stored.now(), START + HOUR);
    }

    #[test]
    fn a_step_back_is_followed_at_once() {
        let (manual, stored) = clocks();
        manual.set_wall(UnixSeconds(START.0 - 5));
        assert_eq!(stored.now(), manual.wall());
    }

    #[test]
    fn a_lasting_jump_is_caught_up_with() {
        let (manual, stored) = clocks();
        manual.set_wall(START + 3 * HOUR);
        manual.advance(DOUBT + HOUR);
        assert_eq!(stored.now(), START + DOUBT + 2 * HOUR);
        manual.advance(2 * HOUR);
        assert_eq!(stored.now(), manual.wall());
    }

    #[test]
    fn only_a_short_downtime_is_believed() {
        let resumed_after = |gap| StoredClock::resume(Arc::new(ManualClock::new(START + gap)), START).now();
        assert_eq!(resumed_after(DOUBT), START + DOUBT);
        assert_eq!(resumed_after(DOUBT + HOUR), START);
    }
}
