//! Canonical base64url: no padding and no stray trailing bits.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// Encodes bytes.
pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Decodes text of any length.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

/// Decodes text that must hold exactly `N` bytes.
pub fn decode_array<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (URL_SAFE_NO_PAD.decode_slice(text, &mut bytes) == Ok(N)).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_has_one_spelling() {
        assert_eq!(decode_array("AA"), Some([0]));
        for text in ["AB", "AA==", "A", "A A", "+w", "AA\n"] {
            assert_eq!((decode(text), decode_array::<1>(text)), (None, None), "{text:?}");
        }
        assert_eq!((decode_array::<1>("AAA"), decode_array::<2>("AA")), (None, None));
    }
}
