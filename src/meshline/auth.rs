use super::{
    AccountId, AccountKey, AccountPublicKey, Certificate, Code, DeviceId, DeviceKey, Network, Object, Origin, RelayId,
    Result, Timestamp,
};

/// Everything that a proof of identity is bound to. Client and relay each build it from what they know.
#[derive(Clone, Copy, Debug)]
pub struct Challenge<'a> {
    /// The network of both.
    pub network: &'a Network,
    /// The relay that issued the nonce.
    pub relay: RelayId,
    /// Where the client reaches the relay.
    pub origin: &'a Origin,
    /// The account that the nonce was issued for.
    pub account: AccountId,
    /// From `auth.challenge`.
    pub nonce: &'a str,
}

impl<'a> Challenge<'a> {
    /// The parameters of `auth.account.verify`.
    pub fn answer_as_account(&self, key: &AccountKey) -> Object<'a> {
        Object::new()
            .with("nonce", self.nonce)
            .with("account_public_key", key.public().to_bytes())
            .with("account_signature", key.sign(&self.account_input(&key.public())))
    }

    /// Checks the parameters of `auth.account.verify`.
    pub fn verify_account(&self, params: &Object) -> Result<()> {
        let key = AccountPublicKey::from_bytes(&params.bytes("account_public_key")?)?;
        let signature = params.bytes("account_signature")?;
        self.expect(self.network.account_of(&key))?;
        key.verify(&self.account_input(&key), &signature)
    }

    /// The parameters of `auth.device.verify`.
    pub fn answer_as_device(
        &self,
        (device, key): (DeviceId, &DeviceKey),
        certificate: Object<'a>,
        now: Timestamp,
    ) -> Object<'a> {
        Object::new()
            .with("nonce", self.nonce)
            .with("timestamp", now)
            .with("signer_certificate", certificate)
            .with("device_signature", key.sign(&self.device_input(device, now)))
    }

    /// Checks the parameters of `auth.device.verify`, apart from the clock and the device's present validity.
    pub fn verify_device(&self, params: &Object) -> Result<Certificate> {
        let (timestamp, signature) = (params.timestamp("timestamp")?, params.bytes("device_signature")?);
        let certificate = Certificate::verify(self.network, params.object("signer_certificate")?)?;
        self.expect(certificate.account)?;
        certificate.signing_key.verify(&self.device_input(certificate.device, timestamp), &signature)?;
        Ok(certificate)
    }

    fn expect(&self, account: AccountId) -> Result<()> {
        if account != self.account {
            return Err(Code::Unauthorized.because("the challenge was issued for another account"));
        }
        Ok(())
    }

    fn account_input(&self, key: &AccountPublicKey) -> Vec<u8> {
        self.input(Object::typed("meshline.relay.account_auth").with("account_public_key", key.to_bytes()))
    }

    fn device_input(&self, device: DeviceId, timestamp: Timestamp) -> Vec<u8> {
        self.input(Object::typed("meshline.relay.auth").with("device_id", device).with("timestamp", timestamp))
    }

    fn input(&self, proof: Object<'a>) -> Vec<u8> {
        let proof = proof.with("relay_id", self.relay).with("origin", self.origin.to_string());
        self.network.signing_input(&proof.with("account", self.account).with("nonce", self.nonce), &[])
    }
}
