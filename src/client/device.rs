use std::time::Duration;

use x25519_dalek::{PublicKey, StaticSecret};

use super::{Document, now};
use crate::meshline::{
    self, AccountId, AccountKey, Certificate, Credential, DeviceId, DeviceKey, Network, Object, Rejection, Timestamp,
    Validity, random_bytes,
};

/// The longest that the protocol allows.
const LIFETIME: Duration = Duration::from_hours(720 * 24);
/// A new certificate starts this early, so that a relay whose clock lags accepts it at once.
const BACKDATING: Duration = Duration::from_mins(10);

/// The private keys of a device, and its certificate.
#[derive(Clone)]
pub struct Device {
    /// The network that it signs for.
    pub network: Network,
    /// Its Ed25519 key.
    pub signing_key: DeviceKey,
    pub(super) encryption_key: StaticSecret,
    /// What its certificate says.
    pub certificate: Certificate,
    /// Its certificate as it travels.
    pub certificate_document: Document,
}

impl Device {
    /// A new device of an account, valid from now on. It counts once the account's device state lists it.
    pub fn generate(network: &Network, account: &AccountKey) -> Self {
        let (signing_key, encryption_secret) = (DeviceKey::generate(), random_bytes());
        let public = PublicKey::from(&StaticSecret::from(encryption_secret)).to_bytes();
        let not_before = now() - BACKDATING;
        let validity = Validity { not_before, expires_at: not_before + LIFETIME };
        let certificate = Certificate::issue(network, account, &signing_key, public, validity);
        Self::assemble(network, signing_key, encryption_secret, certificate).expect("the certificate was made to fit")
    }

    /// Puts saved keys together with their certificate.
    pub fn assemble(
        network: &Network,
        signing_key: DeviceKey,
        encryption_secret: [u8; 32],
        certificate_document: Document,
    ) -> meshline::Result<Self> {
        let certificate = Certificate::verify(network, &certificate_document)?;
        let encryption_key = StaticSecret::from(encryption_secret);
        let public = (signing_key.public(), PublicKey::from(&encryption_key).to_bytes());
        if public != (certificate.signing_key, certificate.encryption_key) {
            return Err(Rejection::bad_request("the keys are not those of the certificate"));
        }
        Ok(Self { network: network.clone(), signing_key, encryption_key, certificate, certificate_document })
    }

    /// The X25519 secret, for saving.
    pub fn encryption_secret(&self) -> [u8; 32] {
        self.encryption_key.to_bytes()
    }

    /// Its id.
    pub fn id(&self) -> DeviceId {
        self.certificate.device
    }

    /// The account that it belongs to.
    pub fn account(&self) -> AccountId {
        self.certificate.account
    }

    /// Its id and key, as the wire rules take them.
    pub fn signer(&self) -> (DeviceId, &DeviceKey) {
        (self.id(), &self.signing_key)
    }

    /// Sets a document's `device_signature`.
    pub fn sign<'a>(&self, document: Object<'a>) -> Object<'a> {
        self.signing_key.sign_document(&self.network, document)
    }

    /// Lets anyone who holds the result write to this account until a time.
    pub fn invite(&self, expires_at: Timestamp) -> Document {
        Credential::issue_invite(&self.network, self.account(), self.signer(), expires_at)
    }

    /// Lets one account write to this one, for as long as this device lasts.
    pub fn grant(&self, grantee: AccountId) -> Document {
        Credential::issue_grant(&self.network, self.account(), grantee, self.signer(), None)
    }

    /// The signed form of `device.state.resolve`, which presents a grant or an invitation.
    pub fn query_devices(&self, account: AccountId, credential: &Document) -> Document {
        let query = Object::typed("meshline.device.state.resolve")
            .with("account", account)
            .with("authorization", credential.clone())
            .with("signer_certificate", self.certificate_document.clone());
        self.sign(query.with("created_at", now()))
    }
}
