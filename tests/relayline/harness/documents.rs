//! Ways to bend a document.

use relayline::meshline::{AccountId, base64url};

use super::{Document, Json, Network, Object, Timestamp, now};

pub const DAY: i64 = 86_400;

pub fn from_now(seconds: i64) -> Timestamp {
    Timestamp(now().0 + seconds)
}

pub fn other_network() -> Network {
    Network::DEFAULT.replace("0x59", "0x00").parse().unwrap()
}

pub fn by_account(account: AccountId) -> Document {
    Object::new().with("account", account)
}

pub fn zeros(bytes: usize) -> String {
    base64url::encode(vec![0; bytes])
}

/// A value that anything but exact canonical storage would change.
pub fn tricky() -> Json<'static> {
    let text = r#"{"\uffff":[-9007199254740991,false,{},[]],"\ud83e\udd80":"\u0000\u001f\u007f\"\\/\u2029ü","":0}"#;
    Json::parse(text).unwrap()
}

pub trait Bend: Sized {
    /// Replaces a member that is an object.
    fn within(self, name: &'static str, change: impl FnOnce(Self) -> Self) -> Self;
    /// Flips a bit of a signature.
    fn spoiled(self, name: &'static str) -> Self;
    /// Adds a member that brings the canonical form to an exact size.
    fn padded_to(self, bytes: usize) -> Self;
}

impl Bend for Document {
    fn within(self, name: &'static str, change: impl FnOnce(Self) -> Self) -> Self {
        let changed = change(self.object(name).unwrap().clone());
        self.with(name, changed)
    }

    fn spoiled(self, name: &'static str) -> Self {
        let mut signature: [u8; 64] = self.bytes(name).unwrap();
        signature[37] ^= 4;
        self.with(name, signature)
    }

    fn padded_to(self, bytes: usize) -> Self {
        let missing = bytes - self.clone().with("padding", "").to_canonical().len();
        self.with("padding", "p".repeat(missing))
    }
}
