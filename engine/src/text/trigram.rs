//! What text is indexed by.
//!
//! Every character starts one trigram: itself and the next two, or as many as are left. So a query too short for a
//! trigram is a prefix of one wherever it occurs. Two *rare* characters count as a whole trigram, since in scripts with
//! thousands of them a third would triple the dictionary and rule out next to nothing.

/// From here on come the CJK scripts, Hangul and emoji.
const FIRST_RARE: char = '\u{2E80}';
const CHAR_BITS: u32 = 21;

/// Three characters, each plus one so that zero can stand for none. They sort as their UTF-8 does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Trigram(u64);

impl Trigram {
    pub fn all_of(text: &str) -> impl Iterator<Item = Self> {
        let mut characters = text.chars();
        let mut code = move || characters.next().map_or(0, |character| u64::from(character) + 1);
        let (mut second, mut third) = (code(), code());
        std::iter::from_fn(move || {
            let first = std::mem::replace(&mut second, std::mem::replace(&mut third, code()));
            let third = if first.min(second) > FIRST_RARE.into() { 0 } else { third };
            (first != 0).then_some(Self((first << CHAR_BITS | second) << CHAR_BITS | third))
        })
    }

    /// Whether it is the same however the text goes on.
    pub fn is_whole(self) -> bool {
        let [first, second, third] = self.codes();
        third != 0 || first.min(second) > FIRST_RARE.into()
    }

    pub fn utf8(self, buffer: &mut [u8; 12]) -> &[u8] {
        let characters = self.codes().into_iter().map_while(|code| char::from_u32(code.checked_sub(1)?));
        let len = characters.fold(0, |len, character| len + character.encode_utf8(&mut buffer[len..]).len());
        &buffer[..len]
    }

    fn codes(self) -> [u32; 3] {
        [2, 1, 0].map(|place| (self.0 >> (place * CHAR_BITS)) as u32 % (1 << CHAR_BITS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_starts_one() {
        let spell = |t: Trigram| (String::from_utf8(t.utf8(&mut [0; 12]).to_vec()).unwrap(), t.is_whole());
        let expected = [("a中文", true), ("中文", true), ("文\0é", true), ("\0é", false), ("é", false)];
        assert_eq!(
            Vec::from_iter(Trigram::all_of("a中文\0é").map(spell)),
            expected.map(|(t, whole)| (t.into(), whole))
        );
    }
}
