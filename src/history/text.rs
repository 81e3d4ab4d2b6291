//! What users may write: messages, names and emoji.

use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use super::{Code, Result};

const MESSAGE_CHARS_MAX: usize = 4000;
const CHANNEL_NAME_CHARS_MAX: usize = 60;
const FILE_NAME_CHARS_MAX: usize = 120;
const MEDIA_TYPE_BYTES_MAX: usize = 255;
const EMOJI_BYTES_MAX: usize = 64;

pub fn message(text: &str, has_files: bool) -> Result<&str> {
    let text = text.trim();
    if text.chars().count() > MESSAGE_CHARS_MAX || (text.is_empty() && !has_files) {
        return Err(Code::BAD_TEXT.because("`text` has 1 to 4,000 characters, or none if there are attachments"));
    }
    Ok(text)
}

pub fn channel_name(name: &str) -> Result<&str> {
    let name = Some(name.trim()).filter(|name| (1..=CHANNEL_NAME_CHARS_MAX).contains(&name.chars().count()));
    name.ok_or_else(|| Code::BAD_NAME.because("`name` has 1 to 60 characters"))
}

pub fn emoji(emoji: &str) -> Result<&str> {
    use GeneralCategoryGroup::{Letter, Number, Punctuation, Separator, Symbol};
    let emoji = emoji.trim();
    let is_keycap =
        matches!(emoji.strip_prefix(|key| matches!(key, '0'..='9' | '#' | '*')), Some("\u{20E3}" | "\u{FE0F}\u{20E3}"));
    let is_sign = |char: char| matches!(char.general_category_group(), Symbol | Punctuation);
    let is_text = |char: char| {
        matches!(char.general_category_group(), Letter | Number | Separator)
            || matches!(char.general_category(), GeneralCategory::Control | GeneralCategory::PrivateUse)
    };
    if emoji.len() <= EMOJI_BYTES_MAX && (is_keycap || (emoji.contains(is_sign) && !emoji.contains(is_text))) {
        return Ok(emoji);
    }
    Err(Code::BAD_EMOJI.because("`emoji` must be an emoji of at most 64 bytes"))
}

/// Keeps the end of a long name, where the extension is.
pub fn file_name(given: &str) -> String {
    let is_bidi_control =
        |char| matches!(char, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let base = given.rsplit(['/', '\\']).next().unwrap_or_default();
    let base = base.replace(|char: char| char.is_control() || is_bidi_control(char), "");
    let base = base.trim();
    match &base[base.char_indices().nth_back(FILE_NAME_CHARS_MAX - 1).map_or(0, |(start, _)| start)..] {
        "" | "." | ".." => "file".into(),
        name => name.into(),
    }
}

pub fn media_type(content_type: &str) -> String {
    match content_type.split(';').next().unwrap_or_default().trim() {
        essence if (1..=MEDIA_TYPE_BYTES_MAX).contains(&essence.len()) => essence.to_ascii_lowercase(),
        _ => "application/octet-stream".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_trimmed_and_counted_in_characters() {
        assert_eq!(message("\u{3000} a\0b\u{85}", false), Ok("a\0b"));
        assert!(message(&"界".repeat(4000), false).is_ok() && message(&"x".repeat(4001), true).is_err());
        assert!(message(" ", true).is_ok() && message(" ", false).is_err());
    }

    #[test]
    fn an_emoji_is_a_keycap_or_a_sign_without_text() {
        for right in ["3\u{20E3}", "#\u{FE0F}\u{20E3}", "🇵🇪", "🧑\u{200D}🚀", "🏴\u{E0067}\u{E007F}", "?!"]
        {
            assert_eq!(emoji(&format!(" {right}\n")), Ok(right));
        }
        for wrong in ["", "3", "33\u{20E3}", "\u{200D}", "🌵a", "🌵½", "🌵 🌵", "🌵\0", "🌵\u{E000}", &"🌵".repeat(17)]
        {
            assert!(emoji(wrong).is_err(), "{wrong:?}");
        }
    }

    #[test]
    fn a_file_name_can_neither_climb_nor_disguise_itself() {
        for (given, kept) in
            [("x/y\\ z.png ", "z.png"), ("a\u{202E}gpj.exe", "agpj.exe"), ("x/.\n.", "file"), ("x/", "file")]
        {
            assert_eq!(file_name(given), kept);
        }
        assert_eq!(file_name(&format!("{}.pdf", "ü".repeat(200))), format!("{}.pdf", "ü".repeat(116)));
    }
}
