use foldhash::HashMap;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::block::BlockBuilder;
use super::postings::PostingsBuilder;
use super::{DocumentId, Part, TextKey, UNICODE_VERSION};
use crate::Result;
use crate::disk::FileWriter;
use crate::run::KeyTreeBuilder;

/// Larger blocks make shorter lists, and more text to read for each candidate.
const BLOCK_BYTES: usize = 768;
/// So few blocks are scanned faster than lists are looked up.
const UNINDEXED_BLOCKS_MAX: usize = 8;
/// A part's lists are built in memory. These bound that, for ordinary text and for noise.
const PART_BYTES_MAX: u64 = 64 << 20;
const PART_TRIGRAMS_MAX: usize = 900_000;

/// Three characters, each plus one so that zero can stand for the end of the text. They sort as their UTF-8 does.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Trigram(u64);

impl Trigram {
    const CHAR_BITS: u32 = 21;

    fn shift(self, character: Option<char>) -> Self {
        Self((self.0 << Self::CHAR_BITS | character.map_or(0, |c| u64::from(c) + 1)) & (u64::MAX >> 1))
    }

    fn chars(self) -> impl Iterator<Item = char> {
        let codes = [2, 1, 0].map(|place| (self.0 >> (place * Self::CHAR_BITS)) as u32 % (1 << Self::CHAR_BITS));
        codes.into_iter().map_while(|code| char::from_u32(code.checked_sub(1)?))
    }
}

/// Writes one timeline's documents, which come in order. Nothing else may be written to the file meanwhile.
#[derive(Default)]
pub(crate) struct PartsBuilder {
    parts: Vec<Part>,
    /// The first key of the open part, and its offset.
    start: Option<(TextKey, u64)>,
    last_key: TextKey,
    block: BlockBuilder,
    /// Where each finished block ends, counted from the start of the part.
    ends: Vec<U32>,
    /// The texts that have yet to be indexed, each with its block, in case the part stays too small for that.
    deferred: Vec<(u32, String)>,
    postings: HashMap<Trigram, PostingsBuilder>,
}

impl PartsBuilder {
    pub fn push(&mut self, file: &mut FileWriter, id: DocumentId, text: &str) -> Result<()> {
        let (_, offset) = *self.start.get_or_insert((id.key, file.len()));
        self.last_key = id.key;
        self.block.push(id, text);
        let block = self.ends.len() as u32;
        if self.ends.len() < UNINDEXED_BLOCKS_MAX {
            self.deferred.push((block, text.into()));
        } else {
            for (block, text) in self.deferred.drain(..) {
                index(&mut self.postings, block, &text);
            }
            index(&mut self.postings, block, text);
        }
        if self.block.text_bytes() >= BLOCK_BYTES {
            self.close_block(file, offset)?;
            if file.len() - offset >= PART_BYTES_MAX || self.postings.len() >= PART_TRIGRAMS_MAX {
                self.close_part(file)?;
            }
        }
        Ok(())
    }

    /// Then it is ready for the next timeline.
    pub fn finish(&mut self, file: &mut FileWriter) -> Result<Vec<Part>> {
        self.close_part(file)?;
        Ok(std::mem::take(&mut self.parts))
    }

    fn close_block(&mut self, file: &mut FileWriter, offset: u64) -> Result<()> {
        self.block.finish(|bytes| file.append_block(bytes))?;
        self.ends.push(((file.len() - offset) as u32).into());
        Ok(())
    }

    fn close_part(&mut self, file: &mut FileWriter) -> Result<()> {
        let Some((first_key, offset)) = self.start.take() else { return Ok(()) };
        if self.block.text_bytes() > 0 {
            self.close_block(file, offset)?;
        }
        let (blocks, ends) = (self.ends.len() as u32, file.len());
        file.append(std::mem::take(&mut self.ends).as_bytes())?;
        self.deferred.clear();

        let mut postings = std::mem::take(&mut self.postings);
        let mut sorted: Vec<_> = postings.iter_mut().map(|(&trigram, list)| (trigram, list)).collect();
        sorted.sort_unstable_by_key(|&(trigram, _)| trigram);
        let (mut dictionary, mut key, mut value) = (KeyTreeBuilder::default(), String::new(), Vec::new());
        for (trigram, list) in sorted {
            key.clear();
            key.extend(trigram.chars());
            list.encode(blocks, &mut value);
            dictionary.push(file, key.as_bytes(), &value)?;
        }
        self.parts.push(Part {
            first_key: first_key.0.into(),
            last_key: self.last_key.0.into(),
            offset: offset.into(),
            ends: ends.into(),
            blocks: blocks.into(),
            dictionary: dictionary.finish(file)?,
            unicode_version: UNICODE_VERSION,
        });
        Ok(())
    }
}

/// Every character starts one trigram, the last two of a text shorter ones. So a query of one or two characters is a
/// prefix of a trigram wherever it occurs.
fn index(postings: &mut HashMap<Trigram, PostingsBuilder>, block: u32, text: &str) {
    let mut characters = text.chars();
    let mut trigram = Trigram::default().shift(characters.next()).shift(characters.next());
    loop {
        trigram = trigram.shift(characters.next());
        if trigram.0 >> (2 * Trigram::CHAR_BITS) == 0 {
            return;
        }
        postings.entry(trigram).and_modify(|list| list.add(block)).or_insert_with(|| PostingsBuilder::new(block));
    }
}
