//! The values that are a few fixed fields and at most one document.

use relayline_engine::{Snapshot, Transaction, UnixSeconds};
use zerocopy::little_endian::I64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{FORMAT_VERSION, FOUNDING, PROFILES, RECEIPTS, ROUTES, scoped, view};
use crate::meshline::{AccountId, MessageId, Network, Profile, RelayId, Result, Route, Timestamp};
use crate::relay::OpenError;

/// What a store is bound to from its first start.
#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
pub struct Founding {
    version: u8,
    relay: [u8; 20],
    pub network: [u8],
}

impl Founding {
    const KEY: &[u8] = b"relay";

    pub fn find(snapshot: &Snapshot) -> Result<Option<&Self>, OpenError> {
        let cast = |bytes| Self::ref_from_bytes(bytes).ok().filter(|founding| founding.version == FORMAT_VERSION);
        snapshot.get(FOUNDING, Self::KEY)?.map(|bytes| cast(bytes).ok_or(OpenError::OtherFormat)).transpose()
    }

    pub fn save(tx: &mut Transaction, relay: RelayId, network: &Network) -> relayline_engine::Result<()> {
        tx.put(FOUNDING, Self::KEY, &[&[FORMAT_VERSION][..], &relay.0, network.to_string().as_bytes()].concat())
    }

    pub fn relay(&self) -> RelayId {
        RelayId(self.relay)
    }
}

/// An account's highest route. It stays after it has expired, so that no lower one can return.
#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
pub struct StoredRoute {
    revision: I64,
    expires_at: I64,
    pub content_digest: [u8; 32],
    pub document: [u8],
}

impl StoredRoute {
    pub fn find(snapshot: &Snapshot, account: AccountId) -> Result<Option<&Self>> {
        view(snapshot, ROUTES, &account.script_hash)
    }

    pub fn save(tx: &mut Transaction, route: &Route, document: &[u8]) -> Result<()> {
        let numbers = [route.revision, route.expires_at.0].map(I64::new);
        let value = [numbers.as_bytes(), &route.content_digest, document].concat();
        Ok(tx.put(ROUTES, &route.account.script_hash, &value)?)
    }

    pub fn revision(&self) -> i64 {
        self.revision.get()
    }

    pub fn expires_at(&self) -> Timestamp {
        Timestamp(self.expires_at.get())
    }
}

#[derive(FromBytes, KnownLayout, Immutable)]
#[repr(C)]
pub struct StoredProfile {
    updated_at: I64,
    /// The result of `profile.resolve`.
    pub answer: [u8],
}

impl StoredProfile {
    pub fn find(snapshot: &Snapshot, account: AccountId) -> Result<Option<&Self>> {
        view(snapshot, PROFILES, &account.script_hash)
    }

    pub fn save(tx: &mut Transaction, profile: &Profile, answer: &[u8]) -> Result<()> {
        Ok(tx.put(PROFILES, &profile.account.script_hash, &[&profile.updated_at.0.to_le_bytes(), answer].concat())?)
    }

    pub fn updated_at(&self) -> Timestamp {
        Timestamp(self.updated_at.get())
    }
}

/// An accepted `message.send`: enough to recognise its retry and repeat its result.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
pub struct Receipt {
    pub request_digest: [u8; 32],
    accepted_at: I64,
}

impl Receipt {
    pub fn new(request_digest: [u8; 32], accepted_at: Timestamp) -> Self {
        Self { request_digest, accepted_at: accepted_at.0.into() }
    }

    pub fn find(snapshot: &Snapshot, sender: AccountId, message: MessageId) -> Result<Option<&Self>> {
        view(snapshot, RECEIPTS, &scoped(sender, message.0))
    }

    pub fn save(&self, tx: &mut Transaction, sender: AccountId, message: MessageId, until: UnixSeconds) -> Result<()> {
        Ok(tx.put_until(RECEIPTS, &scoped(sender, message.0), self.as_bytes(), until)?)
    }

    pub fn accepted_at(&self) -> Timestamp {
        Timestamp(self.accepted_at.get())
    }
}
