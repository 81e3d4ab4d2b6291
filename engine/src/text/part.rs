use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::postings::Postings;
use super::{DocumentId, TextKey, UNICODE_VERSION, varint};
use crate::Result;
use crate::disk::{BlockRef, MappedFile};
use crate::run::KeyTree;

/// Longer lists are blocks of their own, so that looking one up does not mean checksumming it.
pub(super) const INLINE_ENTRIES_MAX: u32 = 32;

/// A stretch of one timeline's documents in one run.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Part {
    pub(super) first_key: U64,
    pub(super) last_key: U64,
    /// Of the first document. Each is a block, and they follow without gaps.
    pub(super) offset: U64,
    /// The offset of a table of where each document ends. It has no checksum, as a wrong entry fails a document's.
    pub(super) ends: U64,
    pub(super) documents: U32,
    /// Empty in a part that is small enough to scan.
    pub(super) dictionary: KeyTree,
    pub(super) unicode_version: u8,
}

impl Part {
    /// In order of their ids.
    pub fn documents<'a>(&'a self, file: &'a MappedFile) -> impl Iterator<Item = Result<(DocumentId, &'a str)>> {
        (0..self.documents.get()).rev().map(|age| {
            let part = self.open(file)?;
            let (id, text) = part.document(part.locate(age))?;
            Ok((id, str::from_utf8(text).map_err(|_| file.malformed(text))?))
        })
    }

    pub(super) fn open<'a>(&'a self, file: &'a MappedFile) -> Result<OpenPart<'a>> {
        if self.unicode_version != UNICODE_VERSION {
            return Err(file.malformed(self.as_bytes()));
        }
        let ends = file.unchecked(self.ends.get(), u64::from(self.documents.get()) * size_of::<U32>() as u64)?;
        Ok(OpenPart { part: self, file, ends: <[U32]>::ref_from_bytes(ends).expect("it has the length asked for") })
    }
}

#[derive(Clone, Copy)]
pub(super) struct OpenPart<'a> {
    pub part: &'a Part,
    pub file: &'a MappedFile,
    ends: &'a [U32],
}

/// A dictionary entry.
#[derive(Clone, Copy)]
pub(super) struct List<'a> {
    pub count: u32,
    /// The list itself, or where it is.
    rest: &'a [u8],
}

impl<'a> OpenPart<'a> {
    pub fn len(self) -> u32 {
        self.ends.len() as u32
    }

    /// The age must be below the number of documents.
    #[inline]
    pub fn locate(self, age: u32) -> BlockRef {
        let number = (self.len() - 1 - age) as usize;
        let start = number.checked_sub(1).map_or(0, |previous| self.ends[previous].get());
        let len = self.ends[number].get().saturating_sub(start).saturating_sub(BlockRef::CHECKSUM_BYTES as u32);
        BlockRef::new(self.part.offset.get().saturating_add(start.into()), len as usize)
    }

    #[inline]
    pub fn document(self, block: BlockRef) -> Result<(DocumentId, &'a [u8])> {
        let mut bytes = self.file.small_block(block)?;
        let (Some(key), Some(ordinal)) = (varint::take(&mut bytes), varint::take(&mut bytes)) else {
            return Err(self.file.malformed(bytes));
        };
        Ok((DocumentId { key: TextKey(self.part.first_key.get().wrapping_add(key)), ordinal }, bytes))
    }

    /// The age of the newest document below a key.
    pub fn first_age_below(self, key: Option<TextKey>) -> Result<u32> {
        let Some(key) = key.filter(|key| key.0 <= self.part.last_key.get()) else { return Ok(0) };
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = u32::midpoint(low, high);
            if self.document(self.locate(middle))?.0.key >= key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    pub fn list(self, mut value: &'a [u8]) -> Result<List<'a>> {
        let count = varint::take(&mut value).and_then(|count| count.try_into().ok());
        count.map(|count| List { count, rest: value }).ok_or_else(|| self.file.malformed(value))
    }

    pub fn postings(self, List { count, mut rest }: List<'a>) -> Result<Postings<'a>> {
        if count > INLINE_ENTRIES_MAX {
            let mut locate = || {
                let offset = self.part.ends.get().checked_add(varint::take(&mut rest)?)?;
                Some(BlockRef { offset: offset.into(), len: u32::try_from(varint::take(&mut rest)?).ok()?.into() })
            };
            rest = self.file.block(locate().ok_or_else(|| self.file.malformed(self.part.as_bytes()))?)?;
        }
        Ok(Postings::new(rest, count, self.len()))
    }
}
