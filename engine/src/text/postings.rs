//! Lists of block numbers, read from the highest down, 64 blocks at a time.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::varint;

const WORD_BLOCKS: u32 = u64::BITS;

fn bitmap_bytes(blocks: u32) -> usize {
    blocks.div_ceil(WORD_BLOCKS) as usize * size_of::<u64>()
}

/// A list that grows upwards.
pub(super) struct PostingsBuilder {
    last: u32,
    count: u32,
    /// Each gap's bytes are reversed, so that reversing the whole gives the gaps from the top down.
    gaps: SmallVec<[u8; 16]>,
}

impl PostingsBuilder {
    pub fn new(block: u32) -> Self {
        Self { last: block, count: 1, gaps: SmallVec::new() }
    }

    #[inline]
    pub fn add(&mut self, block: u32) {
        match block - self.last {
            0 => return,
            gap @ ..0x80 => self.gaps.push(gap as u8),
            gap => self.gaps.extend(varint::bytes(gap.into()).rev()),
        }
        (self.last, self.count) = (block, self.count + 1);
    }

    /// Writes whichever form is shorter.
    pub fn encode(&mut self, blocks: u32, out: &mut Vec<u8>) {
        let is_bitmap = self.gaps.len() >= bitmap_bytes(blocks);
        out.clear();
        out.extend(varint::bytes(u64::from(self.count) << 1 | u64::from(is_bitmap)));
        self.gaps.reverse();
        if is_bitmap {
            let start = out.len();
            out.resize(start + bitmap_bytes(blocks), 0);
            Form::Gaps { next: Some(self.last), rest: &self.gaps }.add_to(&mut out[start..]);
        } else {
            out.extend(varint::bytes(self.last.into()));
            out.extend_from_slice(&self.gaps);
        }
    }
}

pub(super) struct Postings<'a> {
    pub count: u32,
    form: Form<'a>,
}

enum Form<'a> {
    Bitmap(Cow<'a, [u8]>),
    Gaps { next: Option<u32>, rest: &'a [u8] },
}

impl<'a> Postings<'a> {
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let header = u32::try_from(varint::take(&mut bytes)?).ok()?;
        let form = match header & 1 {
            1 => Form::Bitmap(bytes.into()),
            _ => Form::Gaps { next: Some(varint::take(&mut bytes)?.try_into().ok()?), rest: bytes },
        };
        Some(Self { count: header >> 1, form })
    }

    pub fn union(mut lists: Vec<Self>, blocks: u32) -> Self {
        if lists.len() <= 1 {
            return lists.pop().unwrap_or(Self { count: 0, form: Form::Gaps { next: None, rest: &[] } });
        }
        let mut bitmap = vec![0; bitmap_bytes(blocks)];
        let count = lists.iter().fold(0, |count, list| list.count.saturating_add(count));
        lists.into_iter().for_each(|list| list.form.add_to(&mut bitmap));
        Self { count, form: Form::Bitmap(bitmap.into()) }
    }

    /// The bytes that must be decoded to read all of it.
    pub fn cost(&self) -> usize {
        match self.form {
            Form::Bitmap(_) => 0,
            Form::Gaps { rest, .. } => rest.len(),
        }
    }
}

impl Form<'_> {
    fn add_to(mut self, bitmap: &mut [u8]) {
        if let Self::Bitmap(own) = &self {
            bitmap.iter_mut().zip(own.iter()).for_each(|(byte, own)| *byte |= own);
        }
        while let Some(block) = self.take_from(0) {
            if let Some(byte) = bitmap.get_mut(block as usize / 8) {
                *byte |= 1 << (block % 8);
            }
        }
    }

    /// Words must be asked for in descending order.
    fn word(&mut self, word: u32) -> u64 {
        if let Self::Bitmap(bytes) = self {
            return bytes.as_chunks().0.get(word as usize).map_or(0, |&bytes| u64::from_le_bytes(bytes));
        }
        let mut bits = 0;
        while let Some(block) = self.take_from(word * WORD_BLOCKS) {
            bits |= u64::from(block / WORD_BLOCKS == word) << (block % WORD_BLOCKS);
        }
        bits
    }

    /// The next block of a list of gaps, unless it is below `lowest`.
    #[inline]
    fn take_from(&mut self, lowest: u32) -> Option<u32> {
        let Self::Gaps { next, rest } = self else { return None };
        let block = next.filter(|&block| block >= lowest)?;
        *next = varint::take(rest).and_then(|gap| block.checked_sub(gap.try_into().ok()?));
        Some(block)
    }
}

/// The blocks that are in all of some lists, from the highest down.
pub(super) struct Candidates<'a> {
    /// The first should be the shortest.
    lists: Vec<Postings<'a>>,
    /// All blocks from here up have been looked at, apart from those still in `bits`.
    end: u32,
    bits: u64,
}

impl<'a> Candidates<'a> {
    /// With no lists, that is every block below `end`.
    pub fn new(lists: Vec<Postings<'a>>, end: u32) -> Self {
        Self { lists, end, bits: 0 }
    }
}

impl Iterator for Candidates<'_> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        while self.bits == 0 {
            let mut highest = self.end.checked_sub(1)?;
            if let Some(Postings { form: Form::Gaps { next, .. }, .. }) = self.lists.first() {
                highest = highest.min((*next)?);
            }
            let (word, wanted) = (highest / WORD_BLOCKS, u64::MAX >> (WORD_BLOCKS - 1 - highest % WORD_BLOCKS));
            let mut lists = self.lists.iter_mut();
            let common =
                lists.try_fold(wanted, |bits, list| Some(bits & list.form.word(word)).filter(|&bits| bits != 0));
            (self.end, self.bits) = (word * WORD_BLOCKS, common.unwrap_or(0));
        }
        let bit = self.bits.ilog2();
        self.bits ^= 1 << bit;
        Some(self.end + bit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(list: &[u32], blocks: u32) -> Vec<u8> {
        let (mut builder, mut encoded) = (PostingsBuilder::new(list[0]), Vec::new());
        list.iter().for_each(|&block| builder.add(block));
        builder.encode(blocks, &mut encoded);
        encoded
    }

    #[test]
    fn lists_of_any_density_intersect_and_unite() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let blocks = random.u32(1..3000);
            let lists = [(); 3].map(|()| {
                let one_in = 1 << random.u32(..10);
                Vec::from_iter((0..blocks).filter(|&block| block == blocks / 2 || random.u32(..one_in) == 0))
            });
            let encoded = lists.each_ref().map(|list| encode(list, blocks));
            let decoded = || encoded.iter().map(|bytes| Postings::decode(bytes).unwrap()).collect();
            let end = random.u32(..=blocks);
            let held_by = |at_least| {
                let holders = |block: &u32| lists.iter().filter(|list| list.binary_search(block).is_ok()).count();
                Vec::from_iter((0..end).rev().filter(|block| holders(block) >= at_least))
            };
            assert_eq!(Vec::from_iter(Candidates::new(decoded(), end)), held_by(3), "seed {seed}");
            let union = Postings::union(decoded(), blocks);
            assert_eq!(Vec::from_iter(Candidates::new(vec![union], end)), held_by(1), "seed {seed}");
        }
    }
}
