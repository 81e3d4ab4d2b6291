use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::disk::Folder;
use crate::log::{BLOCK_BYTES, LOG_BYTES};
use crate::{Clock, Result, Storage, Store, SystemClock};

/// How to open a [`Store`]. None of these settings weakens durability.
#[derive(Clone)]
pub struct Options {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) log_bytes: u64,
    pub(crate) erase_within: Duration,
    pub(crate) linger: Duration,
    pub(crate) background: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Arc::new(SystemClock::default()),
            log_bytes: 32 << 20,
            erase_within: Duration::from_hours(24),
            linger: Duration::ZERO,
            background: true,
        }
    }
}

impl Options {
    /// Takes the time from here instead of the operating system.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// The size of each of a new store's two logs: 32 MiB by default, and kept between 64 KiB and 1 GiB.
    ///
    /// It bounds the memory that unsealed writes take, the time a restart takes and the size of a segment.
    /// A transaction may fill an eighth of it. An existing store keeps the size it was made with.
    pub fn log_bytes(self, bytes: u64) -> Self {
        let log_bytes = bytes.clamp(*LOG_BYTES.start(), *LOG_BYTES.end()).next_multiple_of(BLOCK_BYTES as u64);
        Self { log_bytes, ..self }
    }

    /// How soon expired data and removed records are off the disk, however few they are: 24 hours by default.
    pub fn erase_within(self, erase_within: Duration) -> Self {
        Self { erase_within, ..self }
    }

    /// How long a [staged](Store::stage) write waits for others to share its sync: not at all by default, and a second
    /// at most.
    ///
    /// On a fast disk, syncs cost a busy program more processor time than its writes do. Such a program can linger,
    /// and call [`Store::stop_lingering`] whenever it runs out of work, so that the wait never leaves it idle.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger: linger.min(Duration::from_secs(1)), ..self }
    }

    /// Starts no threads, so that a test decides when each step happens.
    ///
    /// Call [`Store::maintain`] to do their work. A [`Staged`](crate::Staged) write then syncs when it is polled.
    pub fn without_background_threads(self) -> Self {
        Self { background: false, ..self }
    }

    /// Opens the store in a folder, making both if need be. The folder stays locked until the store and all its
    /// snapshots and staged writes are dropped.
    pub fn open(self, folder: impl AsRef<Path>) -> Result<Store> {
        self.open_on(Folder::lock(folder.as_ref())?)
    }

    /// Opens or makes the store on any [`Storage`].
    pub fn open_on(self, storage: impl Storage) -> Result<Store> {
        Store::start(Box::new(storage), &self)
    }
}
