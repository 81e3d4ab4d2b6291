use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::inverter::Inverter;
use super::part::INLINE_ENTRIES_MAX;
use super::{DocumentId, Part, TextKey, UNICODE_VERSION, varint};
use crate::Result;
use crate::disk::FileWriter;
use crate::run::KeyTreeBuilder;

/// So little text is scanned about as fast as lists are looked up, and its dictionary would be many times its size.
const UNINDEXED_BYTES_MAX: u64 = 32 << 10;
/// A part's lists are built in memory, at about four bytes for each of text. These bound that, for ordinary text and for noise.
const PART_BYTES_MAX: u64 = 32 << 20;
const PART_TRIGRAMS_MAX: usize = 900_000;

/// Writes one timeline's documents, which come in order. Nothing else may be written to the file meanwhile.
#[derive(Default)]
pub(crate) struct PartsBuilder {
    parts: Vec<Part>,
    /// The first key of the open part, and its offset.
    start: Option<(TextKey, u64)>,
    last_key: TextKey,
    /// Where each document ends, counted from the start of the part.
    ends: Vec<U32>,
    /// The first texts of the part, which are indexed only if it turns out large enough.
    deferred: Vec<String>,
    inverter: Inverter,
    buffer: Vec<u8>,
}

impl PartsBuilder {
    pub fn push(&mut self, file: &mut FileWriter, id: DocumentId, text: &str) -> Result<()> {
        let (first_key, offset) = *self.start.get_or_insert((id.key, file.len()));
        self.buffer.clear();
        self.buffer.extend([id.key.0.wrapping_sub(first_key.0), id.ordinal].into_iter().flat_map(varint::bytes));
        self.buffer.extend_from_slice(text.as_bytes());
        file.append_block(&self.buffer)?;

        let part_bytes = file.len() - offset;
        self.ends.push((part_bytes as u32).into());
        self.last_key = id.key;
        if part_bytes <= UNINDEXED_BYTES_MAX {
            self.deferred.push(text.into());
            return Ok(());
        }
        self.deferred.drain(..).for_each(|text| self.inverter.push(&text));
        self.inverter.push(text);
        if part_bytes >= PART_BYTES_MAX || self.inverter.terms() >= PART_TRIGRAMS_MAX {
            self.close_part(file)?;
        }
        Ok(())
    }

    /// Then it is ready for the next timeline.
    pub fn finish(&mut self, file: &mut FileWriter) -> Result<Vec<Part>> {
        self.close_part(file)?;
        Ok(std::mem::take(&mut self.parts))
    }

    fn close_part(&mut self, file: &mut FileWriter) -> Result<()> {
        let Some((first_key, offset)) = self.start.take() else { return Ok(()) };
        let (documents, ends) = (self.ends.len() as u32, file.len());
        file.append(std::mem::take(&mut self.ends).as_bytes())?;
        self.deferred.clear();

        let mut dictionary = KeyTreeBuilder::default();
        self.inverter.finish(|trigram, count, list| {
            let value = &mut self.buffer;
            value.clear();
            value.extend(varint::bytes(count.into()));
            if count <= INLINE_ENTRIES_MAX {
                value.extend_from_slice(list);
            } else {
                let block = file.append_block(list)?;
                value.extend([block.offset.get() - ends, block.len.get().into()].into_iter().flat_map(varint::bytes));
            }
            dictionary.push(file, trigram.utf8(&mut [0; _]), value)
        })?;
        self.parts.push(Part {
            first_key: first_key.0.into(),
            last_key: self.last_key.0.into(),
            offset: offset.into(),
            ends: ends.into(),
            documents: documents.into(),
            dictionary: dictionary.finish(file)?,
            unicode_version: UNICODE_VERSION,
        });
        Ok(())
    }
}
