//! A block of documents: their texts back to back, then who they are and how long, then the texts' total length.

use memchr::memmem::Finder;
use zerocopy::FromBytes;
use zerocopy::little_endian::U32;

use super::{DocumentId, TextKey, varint};

#[derive(Default)]
pub(super) struct BlockBuilder {
    texts: Vec<u8>,
    directory: Vec<u8>,
    last: DocumentId,
}

impl BlockBuilder {
    pub fn text_bytes(&self) -> usize {
        self.texts.len()
    }

    pub fn push(&mut self, id: DocumentId, text: &str) {
        // An edit breaks the order of ordinals, and wraps round.
        let steps = [id.key.0.wrapping_sub(self.last.key.0), id.ordinal.wrapping_sub(self.last.ordinal)];
        self.directory.extend(steps.into_iter().chain([text.len() as u64]).flat_map(varint::bytes));
        self.texts.extend_from_slice(text.as_bytes());
        self.last = id;
    }

    pub fn finish<T>(&mut self, write: impl FnOnce(&[u8]) -> T) -> T {
        let text_bytes = self.texts.len() as u32;
        self.texts.append(&mut self.directory);
        self.texts.extend_from_slice(&text_bytes.to_le_bytes());
        let written = write(&self.texts);
        self.texts.clear();
        self.last = DocumentId::default();
        written
    }
}

/// Also iterates over its documents. Each is `None` if the block is malformed.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    texts: &'a [u8],
    directory: &'a [u8],
    last: DocumentId,
}

impl<'a> Block<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (rest, text_bytes) = U32::read_from_suffix(bytes).ok()?;
        let (texts, directory) = rest.split_at_checked(text_bytes.get() as usize)?;
        Some(Self { texts, directory, last: DocumentId::default() })
    }

    /// Reports the documents that contain the needle, in order. Most blocks have none, and cost one pass.
    pub fn find(mut self, needle: &Finder<'_>, mut found: impl FnMut(DocumentId)) -> Option<()> {
        while let Some(mut start) = needle.find(self.texts) {
            let (id, text) = loop {
                let (id, text) = self.next()??;
                match start.checked_sub(text.len()) {
                    Some(beyond) => start = beyond,
                    None => break (id, text),
                }
            };
            // If this occurrence runs into the next document, so does every later one that starts in this one.
            if start + needle.needle().len() <= text.len() {
                found(id);
            }
        }
        Some(())
    }

    fn take(&mut self) -> Option<(DocumentId, &'a [u8])> {
        let mut take = || varint::take(&mut self.directory);
        let (key, ordinal, len) = (take()?, take()?, take()?);
        self.last = DocumentId {
            key: TextKey(self.last.key.0.wrapping_add(key)),
            ordinal: self.last.ordinal.wrapping_add(ordinal),
        };
        Some((self.last, self.texts.split_off(..usize::try_from(len).ok().filter(|&len| len > 0)?)?))
    }
}

impl<'a> Iterator for Block<'a> {
    type Item = Option<(DocumentId, &'a [u8])>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.texts.is_empty()).then(|| self.take())
    }
}
