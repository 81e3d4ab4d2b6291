//! The write-ahead log: two files of fixed size, written in turn.
//!
//! Overwriting space that is already allocated spares each sync a file system journal commit, and cannot run out of
//! room. A file is reused once what it held has been sealed; each use is a *generation*.

mod commit;
mod op;
mod replay;

use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) use commit::{CommitHeader, CommitNumber, Generation};
pub(crate) use op::Op;
pub(crate) use replay::{Replay, has_commits, replay};
use zerocopy::IntoBytes;

use crate::Result;
use crate::disk::{Disk, FileHeader, FileName, Salt, WritableFile};

/// Commits start and end on multiples of this, so that tearing one cannot harm the one before.
pub(crate) const BLOCK_BYTES: usize = 4096;
/// The first block holds only the file header.
pub(crate) const FIRST_COMMIT: u64 = BLOCK_BYTES as u64;
pub(crate) const LOG_BYTES: RangeInclusive<u64> = 64 << 10..=1 << 30;

pub(crate) struct LogFile {
    disk: Arc<Disk>,
    name: FileName,
    file: Box<dyn WritableFile>,
    salt: Salt,
    /// From here on the file holds only zeros.
    used: u64,
}

impl LogFile {
    pub fn create(disk: &Arc<Disk>, generation: Generation, len: u64) -> Result<Self> {
        let name = generation.file();
        let mut log = Self::new(disk, name, disk.create(name)?, FIRST_COMMIT);
        let header = FileHeader::new(disk.store, name);
        let written = log.file.write_at(0, header.as_bytes()).and_then(|()| log.zero(size_of_val(&header) as u64, len));
        written.map_err(|cause| disk.io_error(name, cause))?;
        log.sync()?;
        Ok(log)
    }

    pub fn open(disk: &Arc<Disk>, generation: Generation, len: u64) -> Result<Self> {
        Ok(Self::new(disk, generation.file(), disk.open(generation.file())?, len))
    }

    fn new(disk: &Arc<Disk>, name: FileName, file: Box<dyn WritableFile>, used: u64) -> Self {
        Self { disk: disk.clone(), name, file, salt: FileHeader::new(disk.store, name).salt(), used }
    }

    /// Writes and syncs one commit. `frame` is room for the header, followed by the operations.
    pub fn commit(&mut self, offset: u64, header: CommitHeader, frame: &mut Vec<u8>) -> Result<()> {
        self.disk.check_writable()?;
        header.complete(frame, self.salt, offset);
        self.used = self.used.max(offset + frame.len() as u64);
        self.disk.or_poison(self.name, self.file.write_at(offset, frame))?;
        self.sync()
    }

    /// Overwrites all commits with zeros.
    pub fn wipe(&mut self) -> Result<()> {
        if self.used > FIRST_COMMIT {
            self.erase(FIRST_COMMIT, self.used)?;
            self.used = FIRST_COMMIT;
        }
        Ok(())
    }

    pub fn erase(&mut self, start: u64, end: u64) -> Result<()> {
        self.disk.check_writable()?;
        let written = self.zero(start, end);
        self.disk.or_poison(self.name, written)?;
        self.sync()
    }

    pub fn sync(&mut self) -> Result<()> {
        self.disk.or_poison(self.name, self.file.sync())
    }

    fn zero(&mut self, start: u64, end: u64) -> std::io::Result<()> {
        static ZEROS: [u8; 64 << 10] = [0; _];
        let mut offset = start;
        while offset < end {
            let next = (offset + 1).next_multiple_of(ZEROS.len() as u64).min(end);
            self.file.write_at(offset, &ZEROS[..(next - offset) as usize])?;
            offset = next;
        }
        Ok(())
    }
}
