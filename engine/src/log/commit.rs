use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::BLOCK_BYTES;
use crate::UnixSeconds;
use crate::disk::{FileName, Salt, StoreId};

/// Counts the uses of the log files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Generation(pub u64);

impl Generation {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn file(self) -> FileName {
        FileName::Log(self.0 % 2)
    }
}

/// Counts commits without gaps, across generations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CommitNumber(pub u64);

impl CommitNumber {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A commit is written only once the one before it is synced, so each proves all earlier ones durable.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct CommitHeader {
    checksum: U32,
    ops_len: U32,
    store: U64,
    generation: U64,
    number: U64,
    clock: U64,
}

const CHECKSUM_BYTES: usize = 4;

impl CommitHeader {
    pub const BYTES: usize = size_of::<Self>();

    pub fn new(store: StoreId, generation: Generation, number: CommitNumber, clock: UnixSeconds) -> Self {
        Self {
            checksum: U32::ZERO,
            ops_len: U32::ZERO,
            store: store.0.into(),
            generation: generation.0.into(),
            number: number.0.into(),
            clock: clock.0.into(),
        }
    }

    pub fn store(&self) -> StoreId {
        StoreId(self.store.get())
    }

    pub fn generation(&self) -> Generation {
        Generation(self.generation.get())
    }

    pub fn number(&self) -> CommitNumber {
        CommitNumber(self.number.get())
    }

    pub fn clock(&self) -> UnixSeconds {
        UnixSeconds(self.clock.get())
    }

    /// With header and padding.
    pub fn frame_len(&self) -> usize {
        (Self::BYTES + self.ops_len.get() as usize).next_multiple_of(BLOCK_BYTES)
    }

    /// Fills in the start of `frame`, pads it and checksums it.
    pub fn complete(mut self, frame: &mut Vec<u8>, salt: Salt, offset: u64) {
        self.ops_len = u32::try_from(frame.len() - Self::BYTES).expect("a commit fits its log").into();
        frame[..Self::BYTES].copy_from_slice(self.as_bytes());
        frame.resize(self.frame_len(), 0);
        let (checksum, covered) = frame.split_at_mut(CHECKSUM_BYTES);
        checksum.copy_from_slice(&salt.checksum(offset, covered).to_le_bytes());
    }

    /// The operations of the commit that this header starts at `offset`, if it is intact.
    pub fn ops<'a>(&self, log: &'a [u8], salt: Salt, offset: usize) -> Option<&'a [u8]> {
        let frame = log.get(offset..offset + self.frame_len())?;
        (self.checksum == salt.checksum(offset as u64, &frame[CHECKSUM_BYTES..]))
            .then(|| &frame[Self::BYTES..][..self.ops_len.get() as usize])
    }
}
