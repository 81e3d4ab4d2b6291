//! Rules for people's text, media types and references to external content.

use std::collections::HashSet;

use mediatype::{MediaType, names};
use url::Url;

use super::envelope::PAYLOAD_ALGORITHM;
use super::{Object, Rejection, Result, base64url};

/// Whether the text holds nothing but the protocol's 25 whitespace characters.
pub fn is_blank(text: &str) -> bool {
    // The protocol fixes the set at Unicode 17's White_Space. A test notices if Rust's ever differs.
    text.chars().all(char::is_whitespace)
}

/// Whether a `Content-Type` means JSON in UTF-8.
pub fn is_json_media_type(text: &str) -> bool {
    MediaType::parse(text)
        .is_ok_and(|media| media.essence() == mediatype::media_type!(APPLICATION / JSON) && is_utf8(&media))
}

fn is_utf8(media: &MediaType) -> bool {
    let mut charsets = media.params.iter().filter(|(name, _)| *name == names::CHARSET);
    charsets.all(|(_, charset)| charset.unquoted_str().eq_ignore_ascii_case("utf-8"))
}

/// An optional text that may be empty, but not blank.
pub(super) fn text<'a>(document: &'a Object, name: &str, bytes_max: usize) -> Result<Option<&'a str>> {
    match document.optional(name, Object::string)? {
        Some(text) if text.len() > bytes_max || (!text.is_empty() && is_blank(text)) => {
            Err(Rejection::bad_request(format!("`{name}` must be at most {bytes_max} bytes, and not only whitespace")))
        }
        text => Ok(text),
    }
}

/// Checks a document's `body` and `attachments`, where it has them.
pub(super) fn check_body_and_attachments(document: &Object) -> Result<()> {
    if let Some(body) = document.optional("body", Object::object)? {
        if !MediaType::parse(body.string("content_type")?).is_ok_and(|media| is_utf8(&media)) {
            return Err(Rejection::bad_request("a body's `content_type` must be a media type, in UTF-8"));
        }
        if is_blank(body.string("text")?) {
            return Err(Rejection::bad_request("a body's `text` must not be blank"));
        }
    }
    let mut hashes = HashSet::new();
    for attachment in document.optional("attachments", Object::objects)?.unwrap_or_default() {
        check_reference(attachment)?;
        if !hashes.insert(attachment.string("hash")?) {
            return Err(Rejection::bad_request("two attachments have the same `hash`"));
        }
    }
    Ok(())
}

/// Checks a `ContentReference`, and returns its media type.
pub(super) fn check_reference<'a>(reference: &'a Object) -> Result<MediaType<'a>> {
    if absolute_url(reference.string("uri")?).is_none_or(|url| url.scheme() != "https") {
        return Err(Rejection::bad_request("`uri` must be an absolute https:// address"));
    }
    if reference.string("hash")?.strip_prefix("sha256:").and_then(base64url::decode_array::<32>).is_none() {
        return Err(Rejection::bad_request("`hash` must be sha256: and 32 bytes in base64url"));
    }
    reference.natural("size")?;
    if let Some(encryption) = reference.optional("encryption", Object::object)? {
        encryption.constant("alg", PAYLOAD_ALGORITHM)?;
        encryption.bytes::<32>("key")?;
        encryption.bytes::<12>("nonce")?;
    }
    MediaType::parse(reference.string("content_type")?)
        .map_err(|_| Rejection::bad_request("`content_type` must be a media type"))
}

/// Parses `scheme://host…`, refusing what a browser would repair: spaces, backslashes, missing or extra slashes.
pub(super) fn absolute_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let after_scheme = text.get(url.scheme().len()..)?.strip_prefix("://")?;
    let repaired = |c: char| c.is_whitespace() || c.is_control() || c == '\\';
    (!after_scheme.starts_with('/') && !text.contains(repaired)).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitespace_is_the_protocols_25_characters() {
        let singles =
            ['\u{20}', '\u{85}', '\u{A0}', '\u{1680}', '\u{2028}', '\u{2029}', '\u{202F}', '\u{205F}', '\u{3000}'];
        let mut expected: Vec<char> = ('\t'..='\r').chain('\u{2000}'..='\u{200A}').chain(singles).collect();
        expected.sort_unstable();
        assert_eq!(Vec::from_iter(('\0'..=char::MAX).filter(|c| is_blank(c.encode_utf8(&mut [0; 4])))), expected);
    }

    #[test]
    fn media_types_are_parsed() {
        for good in
            ["application/json", "APPLICATION/json\t; Charset=\"UTF-8\"", "application/json;v=1", "application/json;"]
        {
            assert!(is_json_media_type(good), "{good}");
        }
        for bad in ["", "text/json", "application/json+x", "application/json;charset=latin1;charset=utf-8"] {
            assert!(!is_json_media_type(bad), "{bad}");
        }
    }
}
