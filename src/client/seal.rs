//! End-to-end encryption: a random key for each message, and a box holding that key for each reading device.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use hkdf::Hkdf;
use sha2::{Digest, Sha256};
use x25519_dalek::{PublicKey, StaticSecret};

use super::{Device, Document, now};
use crate::meshline::{
    AccountId, Certificate, DeviceId, Envelope, Json, KeyBox, MessageId, Network, Object, Rejection, Result, Timestamp,
    base64url, random_bytes,
};

type Key = [u8; 32];
type Nonce = [u8; 12];

/// One message in the making. Its envelope and its boxes are bound to the same id, time and key.
pub struct Draft<'a> {
    /// Random, unless the caller replaces it.
    pub message_id: MessageId,
    /// Now, unless the caller replaces it.
    pub created_at: Timestamp,
    sender: &'a Device,
    to: AccountId,
    content_key: Key,
}

impl<'a> Draft<'a> {
    /// Starts a message to an account.
    pub fn new(sender: &'a Device, to: AccountId) -> Self {
        Self { message_id: MessageId(random_bytes()), created_at: now(), sender, to, content_key: random_bytes() }
    }

    /// The parameters of `message.send`, lacking only `authorization`. `copies` are the sender's own devices.
    pub fn seal<'c>(
        &self,
        plaintext: &[u8],
        readers: impl IntoIterator<Item = &'c Certificate>,
        copies: impl IntoIterator<Item = &'c Certificate>,
    ) -> Document {
        let copies = self.key_boxes(copies);
        Object::new()
            .with("envelope", self.envelope(plaintext))
            .with("recipient_boxes", Json::from_iter(self.key_boxes(readers)))
            .with_optional("sender_boxes", (!copies.is_empty()).then(|| Json::from_iter(copies)))
    }

    /// Encrypts and signs.
    pub fn envelope(&self, plaintext: &[u8]) -> Document {
        let (header, nonce) = (self.header().with("to", self.to), random_bytes());
        let aad = payload_aad(&self.sender.network, &header);
        let payload = Object::new()
            .with("alg", Envelope::ALGORITHM)
            .with("nonce", nonce)
            .with("ciphertext", base64url::encode(encrypt(self.content_key, nonce, plaintext, &aad)));
        self.sender.sign(header.with("payload", payload))
    }

    /// A device whose key would make the shared secret all zero gets no box, since anyone could open it.
    fn key_boxes<'c>(&self, readers: impl IntoIterator<Item = &'c Certificate>) -> Vec<Document> {
        readers.into_iter().filter_map(|reader| self.key_box(reader).ok()).collect()
    }

    fn key_box(&self, reader: &Certificate) -> Result<Document> {
        let (ephemeral, nonce) = (StaticSecret::from(random_bytes()), random_bytes());
        let enc = PublicKey::from(&ephemeral).to_bytes();
        let aad = box_aad(&self.sender.network, &self.header(), reader.account, reader.device, enc);
        let sealed = encrypt(wrapping_key(&ephemeral, reader.encryption_key, &aad)?, nonce, &self.content_key, &aad);
        Ok(Object::new()
            .with("alg", KeyBox::ALGORITHM)
            .with("device_id", reader.device)
            .with("enc", enc)
            .with("sealed_key", base64url::encode([&nonce[..], &sealed].concat())))
    }

    fn header(&self) -> Document {
        Object::typed(Envelope::TYPE)
            .with("message_id", self.message_id)
            .with("created_at", self.created_at)
            .with("from", self.sender.account())
            .with("from_device_id", self.sender.id())
    }
}

/// Decrypts an envelope whose signature has been checked, for a device of `account`.
pub(super) fn unseal(
    network: &Network,
    envelope: &Envelope,
    key_box: &KeyBox,
    account: AccountId,
    secret: &StaticSecret,
) -> Result<Vec<u8>> {
    let aad = box_aad(network, envelope.document, account, key_box.device, key_box.enc);
    let (nonce, sealed) = key_box.sealed_key.split_first_chunk().expect("a sealed key is longer than its nonce");
    let content_key = decrypt(wrapping_key(secret, key_box.enc, &aad)?, *nonce, sealed, &aad)?;
    let content_key = content_key.try_into().expect("a sealed key holds 32 bytes");
    decrypt(content_key, envelope.nonce, &envelope.ciphertext, &payload_aad(network, envelope.document))
}

fn payload_aad(network: &Network, envelope: &Object) -> Vec<u8> {
    let context = origin_of(envelope, "meshline.message.aad").with_optional("to", envelope.get("to").cloned());
    network.signing_input(&context, &[])
}

fn box_aad(network: &Network, envelope: &Object, account: AccountId, device: DeviceId, enc: Key) -> Vec<u8> {
    let context = origin_of(envelope, "meshline.message.key_box.aad")
        .with("alg", KeyBox::ALGORITHM)
        .with("payload_alg", Envelope::ALGORITHM)
        .with("account", account)
        .with("device_id", device)
        .with("enc", enc);
    network.signing_input(&context, &[])
}

/// The members of an envelope that both kinds of associated data repeat.
fn origin_of<'a>(envelope: &Object<'a>, kind: &'static str) -> Object<'a> {
    let names = ["message_id", "created_at", "from", "from_device_id"];
    names.iter().fold(Object::typed(kind), |context, name| context.with_optional(name, envelope.get(name).cloned()))
}

fn wrapping_key(secret: &StaticSecret, public: Key, info: &[u8]) -> Result<Key> {
    let shared = secret.diffie_hellman(&public.into());
    if !shared.was_contributory() {
        return Err(Rejection::bad_request("its key exchange gives the all-zero secret"));
    }
    let (salt, mut key) = (Sha256::digest("Meshline/keybox-salt/v1"), Key::default());
    Hkdf::<Sha256>::new(Some(&salt), shared.as_bytes()).expand(info, &mut key).expect("HKDF can give 32 bytes");
    Ok(key)
}

fn encrypt(key: Key, nonce: Nonce, msg: &[u8], aad: &[u8]) -> Vec<u8> {
    Aes256Gcm::new(&key.into()).encrypt(&nonce.into(), Payload { msg, aad }).expect("a message is far below 64 GiB")
}

fn decrypt(key: Key, nonce: Nonce, msg: &[u8], aad: &[u8]) -> Result<Vec<u8>> {
    let plaintext = Aes256Gcm::new(&key.into()).decrypt(&nonce.into(), Payload { msg, aad });
    plaintext.map_err(|_| Rejection::bad_request("it does not decrypt"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meshline::testing::NETWORK;
    use crate::meshline::{AccountKey, SendRequest};

    fn device() -> Device {
        Device::generate(&NETWORK, &AccountKey::generate())
    }

    #[test]
    fn only_the_boxed_device_opens_a_message_and_only_unaltered() {
        let (alice, bob) = (device(), device());
        let params = Draft::new(&alice, bob.account()).seal(b"hello", [&bob.certificate], []);
        let open = |params: &Object, reader: &Device| {
            let request = SendRequest::read(&NETWORK, params)?;
            unseal(&NETWORK, &request.envelope, &request.recipient_boxes[0], bob.account(), &reader.encryption_key)
        };
        assert_eq!(open(&params, &bob).unwrap(), b"hello");
        assert!(open(&params, &alice).is_err());

        let envelope = params.object("envelope").unwrap();
        for altered in [envelope.clone().with("to", device().account()), envelope.clone().with("created_at", 0)] {
            assert!(open(&params.clone().with("envelope", altered), &bob).is_err());
        }
    }

    #[test]
    fn a_key_of_small_order_gets_no_box() {
        let alice = device();
        let weak = Certificate { encryption_key: [0; 32], ..alice.certificate.clone() };
        assert_eq!(Draft::new(&alice, alice.account()).key_boxes([&weak, &alice.certificate]).len(), 1);
    }
}
