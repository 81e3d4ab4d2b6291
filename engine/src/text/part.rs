use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::block::Block;
use super::postings::{Candidates, Postings};
use super::{DocumentId, TextKey, UNICODE_VERSION};
use crate::disk::{BlockRef, MappedFile};
use crate::run::KeyTree;
use crate::{Error, Result};

/// The most trigrams of a query that are looked up.
const LOOKUPS_MAX: usize = 12;
/// Reading this many blocks costs no more than looking up another trigram.
const FEW_BLOCKS: u32 = 2;
/// Decoding this many bytes of a list costs about as much as reading one block.
const LIST_BYTES_PER_BLOCK: usize = 64;
/// A short query whose lists name this part of all blocks is answered sooner by reading the blocks.
const DENSE_SHARE: u32 = 3;

/// A stretch of one timeline's documents in one run.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Part {
    pub(super) first_key: U64,
    pub(super) last_key: U64,
    /// Of the first block. The others follow without gaps.
    pub(super) offset: U64,
    /// The offset of a table of where each block ends. It has no checksum, as a wrong entry fails a block's.
    pub(super) ends: U64,
    pub(super) blocks: U32,
    /// Trigrams and their lists. Empty in a part that is small enough to scan.
    pub(super) dictionary: KeyTree,
    pub(super) unicode_version: u8,
}

impl Part {
    /// Whether its numbers bound the time and memory of a search by the size of the file.
    pub fn is_plausible(&self, file: &MappedFile) -> bool {
        let table_end = self.ends.get().saturating_add(u64::from(self.blocks.get()) * size_of::<U32>() as u64);
        self.unicode_version == UNICODE_VERSION && table_end <= file.len
    }

    pub fn documents<'a>(&'a self, file: &'a MappedFile) -> impl Iterator<Item = Result<(DocumentId, &'a str)>> {
        (0..self.blocks.get()).flat_map(move |number| {
            let (block, error) = self.block(file, number).map_or_else(|error| (None, Some(error)), |b| (Some(b), None));
            let documents = block.into_iter().flatten().map(|document| {
                let document = document.and_then(|(id, text)| Some((id, str::from_utf8(text).ok()?)));
                document.ok_or_else(|| self.malformed(file))
            });
            documents.chain(error.map(Err))
        })
    }

    /// The blocks that may hold the query under a key below `before`.
    pub(super) fn candidates<'a>(
        &self,
        file: &'a MappedFile,
        query: &str,
        before: Option<TextKey>,
    ) -> Result<Candidates<'a>> {
        let lists = match query.chars().nth(2) {
            _ if self.dictionary.is_empty() => Vec::new(),
            Some(_) => self.trigram_lists(file, query)?,
            None => Vec::from_iter(self.prefix_list(file, query)?),
        };
        let end = match before.filter(|before| before.0 <= self.last_key.get()) {
            _ if lists.first().is_some_and(|list| list.count == 0) => 0,
            Some(before) => self.blocks_below(file, before)?,
            None => self.blocks.get(),
        };
        Ok(Candidates::new(lists, end))
    }

    pub(super) fn block<'a>(&self, file: &'a MappedFile, number: u32) -> Result<Block<'a>> {
        Block::decode(file.block(self.locate(file, number)?)?).ok_or_else(|| self.malformed(file))
    }

    pub(super) fn locate(&self, file: &MappedFile, number: u32) -> Result<BlockRef> {
        let end_of = |number: u32| {
            let entry =
                file.unchecked(self.ends.get() + u64::from(number) * size_of::<U32>() as u64, size_of::<U32>() as u64)?;
            Ok::<_, Error>(U32::read_from_bytes(entry).expect("it has the length asked for").get())
        };
        let start = number.checked_sub(1).map_or(Ok(0), end_of)?;
        let len = end_of(number)?.saturating_sub(start).saturating_sub(BlockRef::CHECKSUM_BYTES as u32);
        Ok(BlockRef::new(self.offset.get().saturating_add(start.into()), len as usize))
    }

    pub(super) fn malformed(&self, file: &MappedFile) -> Error {
        file.malformed(self.as_bytes())
    }

    /// Those of the query's lists that are worth reading, shortest first.
    fn trigram_lists<'a>(&self, file: &'a MappedFile, query: &str) -> Result<Vec<Postings<'a>>> {
        let starts = query.char_indices().map(|(start, _)| start);
        let trigrams = starts.clone().zip(starts.chain([query.len()]).skip(3));
        // Evenly spread, since neighbouring trigrams tend to occur together and so rule out little more.
        let stride = (query.chars().count() - 2).div_ceil(LOOKUPS_MAX);
        let mut lists = Vec::new();
        for (start, end) in trigrams.step_by(stride) {
            let list = match self.dictionary.get(file, &query.as_bytes()[start..end])? {
                Some(bytes) => Postings::decode(bytes).ok_or_else(|| file.malformed(bytes))?,
                None => Postings::union(Vec::new(), 0),
            };
            if list.count <= FEW_BLOCKS {
                return Ok(vec![list]);
            }
            lists.push(list);
        }
        lists.sort_unstable_by_key(|list| list.count);
        // Each list is taken to rule out at least two thirds of what the shorter ones leave.
        let mut left = lists[0].count as usize * 3;
        lists.retain(|list| {
            let pays = list.cost() <= left / 3 * LIST_BYTES_PER_BLOCK;
            left /= if pays { 3 } else { 1 };
            pays
        });
        Ok(lists)
    }

    /// The union of the lists of all trigrams that start with the query, or `None` if that would not pay.
    fn prefix_list<'a>(&self, file: &'a MappedFile, query: &str) -> Result<Option<Postings<'a>>> {
        let (mut lists, mut count) = (Vec::new(), 0u32);
        for item in self.dictionary.iter_from(file, query.as_bytes())? {
            let (trigram, bytes) = item?;
            if !trigram.starts_with(query.as_bytes()) {
                break;
            }
            let list = Postings::decode(bytes).ok_or_else(|| file.malformed(bytes))?;
            count = count.saturating_add(list.count);
            if count > self.blocks.get() / DENSE_SHARE {
                return Ok(None);
            }
            lists.push(list);
        }
        Ok(Some(Postings::union(lists, self.blocks.get())))
    }

    /// How many blocks start below a key.
    fn blocks_below(&self, file: &MappedFile, key: TextKey) -> Result<u32> {
        let (mut low, mut high) = (0, self.blocks.get());
        while low < high {
            let middle = u32::midpoint(low, high);
            let (first, _) = self.block(file, middle)?.next().flatten().ok_or_else(|| self.malformed(file))?;
            if first.key < key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }
}
