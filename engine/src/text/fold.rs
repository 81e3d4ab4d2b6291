//! Unicode full case folding.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use unicode_casefold::UnicodeCaseFold;

/// Stored with all folded text, since text folded by one version cannot be searched by another.
pub(crate) const UNICODE_VERSION: u8 = 16;

/// What Unicode has added since version 9, which the crate knows: code points, their stride, and the first one's target.
const ADDED: [(RangeInclusive<u32>, u32, u32); 21] = [
    (0x1C89..=0x1C89, 1, 0x1C8A),
    (0x1C90..=0x1CBA, 1, 0x10D0),
    (0x1CBD..=0x1CBF, 1, 0x10FD),
    (0x2C2F..=0x2C2F, 1, 0x2C5F),
    (0xA7B8..=0xA7C2, 2, 0xA7B9),
    (0xA7C4..=0xA7C4, 1, 0xA794),
    (0xA7C5..=0xA7C5, 1, 0x282),
    (0xA7C6..=0xA7C6, 1, 0x1D8E),
    (0xA7C7..=0xA7C9, 2, 0xA7C8),
    (0xA7CB..=0xA7CB, 1, 0x264),
    (0xA7CC..=0xA7CC, 1, 0xA7CD),
    (0xA7D0..=0xA7D0, 1, 0xA7D1),
    (0xA7D6..=0xA7DA, 2, 0xA7D7),
    (0xA7DC..=0xA7DC, 1, 0x19B),
    (0xA7F5..=0xA7F5, 1, 0xA7F6),
    (0x10570..=0x1057A, 1, 0x10597),
    (0x1057C..=0x1058A, 1, 0x105A3),
    (0x1058C..=0x10592, 1, 0x105B3),
    (0x10594..=0x10595, 1, 0x105BB),
    (0x10D50..=0x10D65, 1, 0x10D70),
    (0x16E40..=0x16E5F, 1, 0x16E60),
];

const PAGE_CHARS: u32 = 256;

/// What each of 256 code points folds to, if it changes. The crate is twenty times slower.
type Page = Vec<Option<Box<str>>>;

/// Filled as they are met. Nothing above the first two planes has case.
static PAGES: [OnceLock<Page>; 512] = [const { OnceLock::new() }; _];

/// Unicode 16 full case folding, by which a search compares text: `Straße` and `STRASSE` both become `strasse`.
pub fn fold(text: &str) -> String {
    let (mut folded, mut copied) = (String::with_capacity(text.len()), 0);
    if !text.is_ascii() {
        for (start, character) in text.char_indices() {
            if let Some(replacement) = looked_up(character) {
                folded.extend([&text[copied..start], replacement]);
                copied = start + character.len_utf8();
            }
        }
    }
    folded.push_str(&text[copied..]);
    folded.make_ascii_lowercase();
    folded
}

fn looked_up(character: char) -> Option<&'static str> {
    let (page, index) = (u32::from(character) / PAGE_CHARS, u32::from(character) % PAGE_CHARS);
    let cell = PAGES.get(page as usize).filter(|_| !character.is_ascii())?;
    cell.get_or_init(|| fold_page(page)).get(index as usize)?.as_deref()
}

fn fold_page(page: u32) -> Page {
    let characters = (page * PAGE_CHARS..).take(PAGE_CHARS as usize).filter_map(char::from_u32);
    let changed = |character| Some(fold_slowly(character)).filter(|folded| !folded.chars().eq([character]));
    let folded: Page = characters.map(changed).collect();
    if folded.iter().any(Option::is_some) { folded } else { Page::new() }
}

fn fold_slowly(character: char) -> Box<str> {
    let added = ADDED.iter().find_map(|(range, stride, target)| {
        let offset = range.contains(&character.into()).then(|| u32::from(character) - range.start())?;
        char::from_u32(target + offset).filter(|_| offset % stride == 0)
    });
    added.map_or_else(|| character.case_fold().collect(), |folded| folded.to_string().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_point_folds_as_the_unicode_version_says() {
        assert_eq!(caseless::UNICODE_VERSION, (UNICODE_VERSION.into(), 0, 0));
        for text in ('\0'..=char::MAX).map(String::from) {
            assert_eq!(fold(&text), caseless::default_case_fold_str(&text), "{text:?}");
        }
        assert_eq!(fold("Straße ΣΊΣΥΦΟς İ"), "strasse σίσυφοσ i\u{307}");
    }
}
