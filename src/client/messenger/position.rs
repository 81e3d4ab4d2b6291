use std::collections::VecDeque;

use sha2::{Digest, Sha256};

use super::folder::Stored;
use crate::client::{Document, Message};
use crate::meshline::{Object, Rejection, Result, base64url};

/// The relay refuses duplicates while it retains the original; this many more are recognised after that.
const SEEN_MAX: usize = 4096;

type Fingerprint = [u8; 16];

/// How far the user has read.
pub(super) struct Position {
    pub after: i64,
    /// Of the latest `(from, message_id)` pairs, oldest first.
    seen: VecDeque<Fingerprint>,
}

impl Position {
    /// Remembers a message, and says whether it is new.
    pub fn admit(&mut self, message: &Message) -> bool {
        let digest = Sha256::new().chain_update(message.from.script_hash).chain_update(message.message_id.0).finalize();
        let fingerprint = *digest.first_chunk().expect("a digest is longer than a fingerprint");
        if self.seen.contains(&fingerprint) {
            return false;
        }
        if self.seen.len() >= SEEN_MAX {
            self.seen.pop_front();
        }
        self.seen.push_back(fingerprint);
        true
    }
}

impl Default for Position {
    fn default() -> Self {
        Self { after: -1, seen: VecDeque::new() }
    }
}

impl Stored for Position {
    const FILE: &str = "position.json";

    fn read(saved: &Document) -> Result<Self> {
        let seen = base64url::decode(saved.string("seen")?).ok_or(Rejection::bad_request("`seen` is damaged"))?;
        Ok(Self { after: saved.integer("after")?, seen: seen.as_chunks().0.iter().copied().collect() })
    }

    fn write(&self) -> Document {
        let seen: Vec<u8> = self.seen.iter().flatten().copied().collect();
        Object::new().with("after", self.after).with("seen", base64url::encode(seen))
    }
}
