//! Accounts and devices for unit tests.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use super::*;

pub static NETWORK: LazyLock<Network> = LazyLock::new(Network::default);
pub const NOW: Timestamp = Timestamp(1_800_000_000);
const ENCRYPTION_KEY: [u8; 32] = [9; 32];

pub const fn days(count: u64) -> Duration {
    Duration::from_hours(24 * count)
}

#[track_caller]
pub fn code(outcome: Result<impl Debug>) -> Code {
    outcome.expect_err("expected a rejection").code
}

pub struct Person {
    pub key: AccountKey,
    pub id: AccountId,
}

#[derive(Clone)]
pub struct Device {
    pub key: DeviceKey,
    pub id: DeviceId,
    pub certificate: Object<'static>,
}

impl Person {
    pub fn new() -> Self {
        let key = AccountKey::generate();
        Self { id: NETWORK.account_of(&key.public()), key }
    }

    pub fn device(&self) -> Device {
        let key = DeviceKey::generate();
        let id = DeviceId::derive(&NETWORK, self.id, &key.public(), ENCRYPTION_KEY);
        Device { id, certificate: self.certify(&key, NOW, NOW + days(700)), key }
    }

    pub fn certify(&self, device: &DeviceKey, not_before: Timestamp, expires_at: Timestamp) -> Object<'static> {
        Certificate::issue(&NETWORK, &self.key, device, ENCRYPTION_KEY, Validity { not_before, expires_at })
    }

    pub fn state(&self, revision: i64, devices: &[&Device]) -> Object<'static> {
        DeviceState::issue(&NETWORK, &self.key, revision, devices.iter().map(|device| device.certificate.clone()))
    }
}

impl Device {
    pub fn signer(&self) -> (DeviceId, &DeviceKey) {
        (self.id, &self.key)
    }
}
