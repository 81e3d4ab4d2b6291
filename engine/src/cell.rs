//! What a table holds under a key, in the log and in runs alike.

use crate::UnixSeconds;

const DELETED: u8 = 0;
const LASTING: u8 = 1;
const EXPIRING: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell<'a> {
    /// Hides the key's older values.
    Deleted,
    Value {
        bytes: &'a [u8],
        deadline: UnixSeconds,
    },
}

impl<'a> Cell<'a> {
    /// The most that encoding adds to a value.
    pub const OVERHEAD_MAX: usize = 9;

    pub fn lasting(bytes: &'a [u8]) -> Self {
        Self::Value { bytes, deadline: UnixSeconds::NEVER }
    }

    pub fn value_at(self, now: UnixSeconds) -> Option<&'a [u8]> {
        match self {
            Self::Value { bytes, deadline } if now < deadline => Some(bytes),
            _ => None,
        }
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        let Self::Value { bytes, deadline } = self else { return out.push(DELETED) };
        if deadline == UnixSeconds::NEVER {
            out.push(LASTING);
        } else {
            out.push(EXPIRING);
            out.extend_from_slice(&deadline.0.to_le_bytes());
        }
        out.extend_from_slice(bytes);
    }

    pub fn decode(encoded: &'a [u8]) -> Option<Self> {
        match encoded.split_first()? {
            (&DELETED, []) => Some(Self::Deleted),
            (&LASTING, bytes) => Some(Self::lasting(bytes)),
            (&EXPIRING, rest) => {
                let (deadline, bytes) = rest.split_first_chunk()?;
                Some(Self::Value { bytes, deadline: UnixSeconds(u64::from_le_bytes(*deadline)) })
            }
            _ => None,
        }
    }
}
