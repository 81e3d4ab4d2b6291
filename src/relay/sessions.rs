//! Challenges and sessions. They live in memory, so a restart ends them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quick_cache::sync::Cache;
use relayline_engine::{Reader, Snapshot, Transaction, UnixSeconds};

use super::store::{Account, certificates};
use super::{Relay, now};
use crate::meshline::{AccountId, Code, DeviceId, DevicePublicKey, Object, Result, Timestamp, base64url, random_bytes};

pub(super) const CHALLENGE_LIFETIME: Duration = Duration::from_mins(2);
pub(super) const SESSION_LIFETIME: Duration = Duration::from_hours(1);
/// When these fill up, entries that are not being used make room, so that a flood cannot lock everyone out.
const CHALLENGES_MAX: usize = 100_000;
const SESSIONS_MAX: usize = 250_000;

/// A nonce or a token.
type Secret = [u8; 32];

/// A proven identity.
pub struct Session {
    pub(super) account: AccountId,
    /// Spelled out once, to be compared with the account ids in requests.
    pub(super) account_text: String,
    pub(super) device: Option<SessionDevice>,
    pub(super) expires_at: Timestamp,
}

pub(super) struct SessionDevice {
    pub id: DeviceId,
    pub key: DevicePublicKey,
    pub reader: Reader,
    /// The session ends when the account's row shows another.
    pub epoch: i64,
    /// A deadline until which the device's certificate is known to be stored. It spares each send a lookup.
    pub certificate_kept: AtomicU64,
}

impl Session {
    /// Whether it proves a device, rather than the account key.
    pub fn is_device(&self) -> bool {
        self.device.is_some()
    }

    /// The account that it proves, unless it has expired or been revoked as of a snapshot.
    pub fn confirm(&self, snapshot: &Snapshot) -> Result<AccountId> {
        self.check(snapshot).map(|_| self.account)
    }

    pub(super) fn device(&self) -> Result<&SessionDevice> {
        self.device.as_ref().ok_or_else(|| Code::Forbidden.because("this needs a device session"))
    }

    /// Checks that the session has neither expired nor been revoked, and returns its account's row, if there is one.
    pub(super) fn check<'s>(&self, snapshot: &'s Snapshot) -> Result<Option<&'s Account>> {
        let (now, account) = (now(snapshot), Account::find(snapshot, self.account)?);
        let admitted = self.device.as_ref().is_none_or(|device| {
            let slot = account.and_then(|account| account.valid_device(device.id, now));
            slot.is_some_and(|slot| slot.epoch() == device.epoch)
        });
        if admitted && now < self.expires_at {
            Ok(account)
        } else {
            Err(Code::Unauthorized.because("the session has expired or was revoked"))
        }
    }

    /// Like [`Self::check`], for what only the account's home relay may do.
    pub(super) fn check_at_home<'s>(&self, snapshot: &'s Snapshot) -> Result<&'s Account> {
        let home = self.check(snapshot)?.filter(|account| account.is_home(now(snapshot)));
        home.ok_or_else(|| Code::TargetNotLocal.because("the account has no current route to this relay"))
    }

    /// Makes sure that pages can carry the device's certificate for as long as they carry what it has signed.
    pub(super) fn keep_certificate(self: &Arc<Self>, tx: &mut Transaction, deadline: UnixSeconds) -> Result<()> {
        let device = self.device()?;
        if device.certificate_kept.load(Relaxed) < deadline.0 {
            let (kept, session) = (certificates::keep(tx, device.id, deadline)?, self.clone());
            tx.on_commit(move || session.device.iter().for_each(|own| own.certificate_kept.store(kept.0, Relaxed)));
        }
        Ok(())
    }

    pub(super) fn expect_owner(&self, owner: AccountId) -> Result<()> {
        if owner == self.account { Ok(()) } else { Err(Code::Forbidden.because("this belongs to another account")) }
    }
}

pub(super) struct Sessions {
    challenges: Cache<Secret, (AccountId, Timestamp)>,
    by_token: Cache<Secret, Arc<Session>>,
}

impl Sessions {
    pub fn new() -> Self {
        Self { challenges: Cache::new(CHALLENGES_MAX), by_token: Cache::new(SESSIONS_MAX) }
    }

    /// Returns a new nonce.
    pub fn challenge(&self, account: AccountId, expires_at: Timestamp) -> Secret {
        let nonce = random_bytes();
        self.challenges.insert(nonce, (account, expires_at));
        nonce
    }

    /// Spends a nonce, and returns the account that it was issued for.
    pub fn redeem(&self, nonce: &str, now: Timestamp) -> Result<AccountId> {
        match base64url::decode_array(nonce).and_then(|nonce: Secret| self.challenges.remove(&nonce)) {
            Some((_, (account, expires_at))) if now < expires_at => Ok(account),
            _ => Err(Code::Unauthorized.because("the challenge is unknown, expired or spent")),
        }
    }

    /// Gives a session its token, and returns its `SessionCredentials`.
    pub fn open(&self, session: &Arc<Session>) -> Vec<u8> {
        let token = random_bytes();
        self.by_token.insert(token, session.clone());
        let mode = if session.is_device() { "device" } else { "account" };
        Object::new().with("token", token).with("mode", mode).with("expires_at", session.expires_at).to_canonical()
    }

    pub fn forget_expired(&self, now: Timestamp) {
        self.challenges.retain(|_, (_, expires_at)| now < *expires_at);
        self.by_token.retain(|_, session| now < session.expires_at);
    }
}

impl Relay {
    /// The session that a token was issued for. [`Relay::admit`] judges whether it is still valid.
    pub fn session(&self, token: &str) -> Option<Arc<Session>> {
        self.sessions.by_token.get::<Secret>(&base64url::decode_array(token)?)
    }

    /// Whether a session has neither expired nor been revoked.
    pub fn is_valid(&self, session: &Session) -> bool {
        session.check(&self.store.snapshot()).is_ok()
    }
}
