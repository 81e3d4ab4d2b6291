use sha2::{Digest, Sha256};

use super::{AccountId, AccountKey, DeviceId, DeviceKey, DevicePublicKey, Network, Object, Result, Validity, document};

const TYPE: &str = "meshline.device.certificate";
const LIFETIME_DAYS_MAX: u64 = 720;

/// A device certificate with two good signatures. Only the account's device state says if the device is valid now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    /// The device, which renewals do not change.
    pub device: DeviceId,
    /// The account that approved it.
    pub account: AccountId,
    /// Verifies what the device signs.
    pub signing_key: DevicePublicKey,
    /// The X25519 key that key boxes are sealed to.
    pub encryption_key: [u8; 32],
    /// When the certificate holds.
    pub validity: Validity,
    /// The whole document in canonical form.
    pub canonical: Vec<u8>,
}

impl Certificate {
    /// The largest canonical form.
    pub const BYTES_MAX: usize = 4 << 10;

    /// Signs a certificate with the device's key, then the account's.
    pub fn issue(
        network: &Network,
        account: &AccountKey,
        device: &DeviceKey,
        encryption_key: [u8; 32],
        validity: Validity,
    ) -> Object<'static> {
        let body = document::by_account(TYPE, network, account)
            .with("signing_public_key", device.public().to_bytes())
            .with("encryption_public_key", encryption_key)
            .with("not_before", validity.not_before)
            .with("expires_at", validity.expires_at);
        account.sign_as("account_signature", network, device.sign_document(network, body))
    }

    /// Checks the form and both signatures.
    pub fn verify(network: &Network, certificate: &Object) -> Result<Self> {
        let canonical = document::canonical(certificate, TYPE, Self::BYTES_MAX)?;
        let (not_before, expires_at) = (certificate.timestamp("not_before")?, certificate.timestamp("expires_at")?);
        document::check_lifetime(not_before, expires_at, LIFETIME_DAYS_MAX)?;
        let encryption_key = certificate.bytes("encryption_public_key")?;
        let device_signature = certificate.bytes("device_signature")?;
        let signing_key = DevicePublicKey::from_bytes(&certificate.bytes("signing_public_key")?)?;

        let account = document::verify_account(network, certificate, &["account_signature"])?;
        let body = network.signing_input(certificate, &["device_signature", "account_signature"]);
        signing_key.verify(&body, &device_signature)?;

        let device = DeviceId::derive(network, account, &signing_key, encryption_key);
        Ok(Self {
            device,
            account,
            signing_key,
            encryption_key,
            validity: Validity { not_before, expires_at },
            canonical,
        })
    }
}

impl DeviceId {
    /// The id of the device that has these keys in this account.
    pub fn derive(network: &Network, account: AccountId, signing: &DevicePublicKey, encryption: [u8; 32]) -> Self {
        let identity = Object::typed("meshline.device.identity")
            .with("account", account)
            .with("signing_public_key", signing.to_bytes())
            .with("encryption_public_key", encryption);
        let digest = Sha256::digest(network.signing_input(&identity, &[]));
        Self(*digest.first_chunk().expect("a digest is longer than an id"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meshline::Code;
    use crate::meshline::testing::{NETWORK, NOW, Person, code, days};

    #[test]
    fn renewal_keeps_the_id_and_lifetime_is_bounded() {
        let alice = Person::new();
        let device = alice.device();
        let verify = |until| Certificate::verify(&NETWORK, &alice.certify(&device.key, NOW, until));
        assert_eq!(verify(NOW + days(720)).unwrap().device, device.id);
        assert_eq!(code(verify(NOW + days(721))), Code::BadRequest);
        assert_eq!(code(verify(NOW)), Code::BadRequest);
    }

    #[test]
    fn both_signatures_cover_unknown_members_and_the_network() {
        let alice = Person::new();
        let device = alice.device();
        let extended = device.certificate.clone().with("note", "x");
        let by_device = {
            let mut body = extended.clone();
            body.remove("account_signature");
            device.key.sign_document(&NETWORK, body)
        };
        let countersign = |document| alice.key.sign_as("account_signature", &NETWORK, document);
        let stale_account =
            by_device.clone().with("account_signature", extended.bytes::<64>("account_signature").unwrap());
        assert!(Certificate::verify(&NETWORK, &countersign(by_device)).is_ok());
        assert_eq!(code(Certificate::verify(&NETWORK, &countersign(extended))), Code::InvalidSignature);
        assert_eq!(code(Certificate::verify(&NETWORK, &stale_account)), Code::InvalidSignature);

        let elsewhere = Network::DEFAULT.replace("0x59", "0x00").parse().unwrap();
        assert_eq!(code(Certificate::verify(&elsewhere, &device.certificate)), Code::InvalidSignature);
    }
}
