//! Lists of documents, in Elias-Fano coding: within two bits an entry of the least possible size, and quick to skip in.
//!
//! A list holds *ages*. The last document of a part has age 0, so reading a list forwards goes from new to old.

use smallvec::SmallVec;

use super::varint;

/// How a list divides each age, and where its pieces are. The high parts come first, as one set bit each at the
/// position that is the high part plus the entry's index. The low parts follow, packed.
#[derive(Clone, Copy)]
struct Layout {
    low_bits: u32,
    lows_start: usize,
}

impl Layout {
    fn new(count: u32, documents: u32) -> Self {
        let low_bits = (documents / count.max(1)).max(1).ilog2();
        Self { low_bits, lows_start: count as usize + (documents >> low_bits) as usize }
    }

    fn low_start(self, index: u32) -> usize {
        self.lows_start + index as usize * self.low_bits as usize
    }
}

/// Collects a trigram's documents by their number in the part, which rises.
pub(super) struct PostingsBuilder {
    last: u32,
    pub count: u32,
    gaps: SmallVec<[u8; 16]>,
}

impl PostingsBuilder {
    pub fn new(document: u32) -> Self {
        Self { last: document, count: 1, gaps: varint::bytes(document.into()).collect() }
    }

    #[inline]
    pub fn add(&mut self, document: u32) {
        match document - self.last {
            0 => return,
            gap @ ..0x80 => self.gaps.push(gap as u8),
            gap => self.gaps.extend(varint::bytes(gap.into())),
        }
        (self.last, self.count) = (document, self.count + 1);
    }

    pub fn encode(&self, documents: u32, out: &mut Vec<u8>) {
        let layout = Layout::new(self.count, documents);
        let len = layout.low_start(self.count).div_ceil(8);
        out.clear();
        out.resize(len + size_of::<u64>(), 0);
        let (mut gaps, mut age) = (&self.gaps[..], documents - 1);
        for index in (0..self.count).rev() {
            age -= varint::take(&mut gaps).expect("there is a gap for each entry") as u32;
            let (high, low) = ((index + (age >> layout.low_bits)) as usize, age & ((1 << layout.low_bits) - 1));
            out[high / 8] |= 1 << (high % 8);
            let start = layout.low_start(index);
            let word = out[start / 8..].first_chunk_mut().expect("there is a word of padding");
            *word = (u64::from_le_bytes(*word) | u64::from(low) << (start % 8)).to_le_bytes();
        }
        out.truncate(len);
    }
}

/// A place in a list.
pub(super) struct Postings<'a> {
    bytes: &'a [u8],
    layout: Layout,
    count: u32,
    /// Of the entry after the current one.
    index: u32,
    /// The word of high parts being read, without those already passed, and its number.
    highs: u64,
    word: usize,
    /// [`Self::END`] past the last entry.
    pub age: u32,
}

impl<'a> Postings<'a> {
    pub const END: u32 = u32::MAX;

    pub fn new(bytes: &'a [u8], count: u32, documents: u32) -> Self {
        let layout = Layout::new(count, documents);
        let mut postings = Self { bytes, layout, count, index: 0, highs: word_at(bytes, 0), word: 0, age: 0 };
        postings.advance();
        postings
    }

    #[inline]
    pub fn advance(&mut self) {
        while self.highs == 0 && self.index < self.count {
            self.next_word();
        }
        if self.index >= self.count {
            self.age = Self::END;
            return;
        }
        let start = self.layout.low_start(self.index);
        let low = (word_at(self.bytes, start / 8) >> (start % 8)) as u32 & ((1 << self.layout.low_bits) - 1);
        self.age = (self.next_high() as u32) << self.layout.low_bits | low;
        self.pass_entry();
    }

    /// Moves on to the first entry that is at least this old.
    #[inline]
    pub fn seek(&mut self, age: u32) -> u32 {
        if self.age >= age {
            return self.age;
        }
        let high = (age >> self.layout.low_bits) as usize;
        // The clear bits up to the end of this word bound the high parts in it.
        while self.index < self.count && (self.word + 1) * 64 < high + (self.index + self.highs.count_ones()) as usize {
            self.index += self.highs.count_ones();
            self.next_word();
        }
        while self.highs != 0 && self.next_high() < high {
            self.pass_entry();
        }
        while self.age < age {
            self.advance();
        }
        self.age
    }

    fn next_high(&self) -> usize {
        self.word * 64 + self.highs.trailing_zeros() as usize - self.index as usize
    }

    fn pass_entry(&mut self) {
        self.highs &= self.highs - 1;
        self.index += 1;
    }

    fn next_word(&mut self) {
        self.word += 1;
        self.highs = word_at(self.bytes, self.word * 8);
        if self.word * 8 >= self.bytes.len() {
            self.count = 0;
        }
    }
}

/// Bytes past the end read as zero.
#[inline]
fn word_at(bytes: &[u8], offset: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_any_density_are_read_and_skipped_in() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (documents, one_in, stride) = (random.u32(1..5000), 1 << random.u32(..12), 2 << random.u32(..10));
            let numbers = Vec::from_iter((0..documents).filter(|&n| n == documents / 2 || random.u32(..one_in) == 0));
            let (mut builder, mut bytes) = (PostingsBuilder::new(numbers[0]), Vec::new());
            numbers.iter().for_each(|&number| builder.add(number));
            builder.encode(documents, &mut bytes);

            let ages = Vec::from_iter(numbers.iter().rev().map(|number| documents - 1 - number).chain([Postings::END]));
            let (mut postings, mut target) = (Postings::new(&bytes, builder.count, documents), 0);
            while target < documents + stride {
                assert_eq!(postings.seek(target), ages[ages.partition_point(|&age| age < target)], "seed {seed}");
                target += random.u32(..stride);
            }
        }
    }

    #[test]
    fn any_bytes_come_to_an_end() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..2000 {
            let bytes = Vec::from_iter((0..random.usize(..40)).map(|_| random.u8(..)));
            let [count, documents, target] = [(); 3].map(|()| random.u32(..) >> random.u32(..32));
            let mut postings = Postings::new(&bytes, count, documents);
            postings.seek(target);
            (0..=bytes.len() * 8).for_each(|_| postings.advance());
            assert_eq!(postings.age, Postings::END);
        }
    }
}
