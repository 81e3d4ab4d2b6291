//! The numbers of the API. Each is held big-endian, so that its bytes serve as a sorted key and as a stored field.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use relayline_engine::{Sequence, UnixSeconds};
use serde::{Deserialize, Serialize};
use zerocopy::big_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

macro_rules! number {
    ($name:ident, $doc:literal) => {
        #[doc = $doc]
        #[derive(
            Clone,
            Copy,
            Debug,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            Serialize,
            Deserialize,
            FromBytes,
            IntoBytes,
            Immutable,
            KnownLayout,
            Unaligned,
        )]
        #[serde(from = "u64", into = "u64")]
        #[repr(transparent)]
        pub struct $name(U64);

        impl From<u64> for $name {
            fn from(number: u64) -> Self {
                Self(number.into())
            }
        }

        impl From<$name> for u64 {
            fn from(number: $name) -> Self {
                number.0.get()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

/// For a number that is a record's sequence in some timeline. No record has 0, so stored fields use it for "none".
macro_rules! sequence {
    ($name:ident) => {
        impl $name {
            pub fn sequence(self) -> Sequence {
                Sequence(self.into())
            }

            pub fn unless_zero(self) -> Option<Self> {
                (self.0 != 0).then_some(self)
            }

            pub fn plus(self, steps: u64) -> Self {
                self.0.get().saturating_add(steps).into()
            }
        }
    };
}

number!(UserId, "A Meshline account or a local user.");
number!(ChannelId, "A channel of any kind.");
number!(MessageId, "Unique across the relay, and ascending in commit order.");
number!(Revision, "A channel's `history_version`, or that of the change which gave a message its state.");
number!(UnixMillis, "An instant, in milliseconds since 1970.");
sequence!(MessageId);
sequence!(Revision);

impl UnixMillis {
    /// The store's clock says which second it is. The operating system only adds the fraction.
    pub fn within(second: UnixSeconds) -> Self {
        let (start, precise) = (second.0.saturating_mul(1000), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        (precise.as_millis() as u64).clamp(start, start.saturating_add(999)).into()
    }
}

/// Random, and written as 32 lower-case hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, FromBytes, IntoBytes, Immutable)]
#[serde(try_from = "&str", into = "String")]
#[repr(transparent)]
pub struct FileId(pub [u8; 16]);

impl FromStr for FileId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = hex::FromHex::from_hex(text).ok().filter(|_| !text.bytes().any(|byte| byte.is_ascii_uppercase()));
        id.map(Self).ok_or("a file id is 32 lower-case hexadecimal digits")
    }
}

impl TryFrom<&str> for FileId {
    type Error = &'static str;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<FileId> for String {
    fn from(id: FileId) -> Self {
        hex::encode(id.0)
    }
}
