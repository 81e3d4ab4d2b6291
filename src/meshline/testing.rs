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

/// The parameters of a `message.send` with a new id. A relay cannot tell that nothing is really encrypted.
pub fn message(from: (&Person, &Device), to: &Person, readers: &[&Device], now: Timestamp) -> Object<'static> {
    let payload = Object::new().with("alg", Envelope::ALGORITHM).with("nonce", [0; 12]).with("ciphertext", [0; 16]);
    let envelope = Object::typed(Envelope::TYPE)
        .with("message_id", MessageId(random_bytes()))
        .with("created_at", now)
        .with("from", from.0.id)
        .with("from_device_id", from.1.id)
        .with("to", to.id)
        .with("payload", payload);
    Object::new().with("envelope", from.1.key.sign_document(&NETWORK, envelope)).with("recipient_boxes", boxes(readers))
}

pub fn boxes(readers: &[&Device]) -> Json<'static> {
    let blank = Object::new().with("alg", KeyBox::ALGORITHM).with("enc", [1; 32]).with("sealed_key", [2; 60]);
    readers.iter().map(|reader| blank.clone().with("device_id", reader.id)).collect()
}
