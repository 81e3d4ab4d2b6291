use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Clock, UnixSeconds};

/// A clock that moves only when told to. Clones share their time.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Readings>>);

#[derive(Debug)]
struct Readings {
    wall: Duration,
    monotonic: Duration,
}

impl ManualClock {
    /// Starts at this time of day.
    pub fn new(wall: UnixSeconds) -> Self {
        Self(Arc::new(Mutex::new(Readings { wall: Duration::from_secs(wall.0), monotonic: Duration::ZERO })))
    }

    /// Lets time pass.
    pub fn advance(&self, duration: Duration) {
        let mut readings = self.0.lock();
        readings.wall += duration;
        readings.monotonic += duration;
    }

    /// Sets the time of day without any time passing.
    pub fn set_wall(&self, wall: UnixSeconds) {
        self.0.lock().wall = Duration::from_secs(wall.0);
    }
}

impl Clock for ManualClock {
    fn wall(&self) -> UnixSeconds {
        UnixSeconds(self.0.lock().wall.as_secs())
    }

    fn monotonic(&self) -> Duration {
        self.0.lock().monotonic
    }
}
