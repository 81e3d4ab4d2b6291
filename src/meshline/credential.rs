use super::{
    AccountId, Code, DeviceId, DeviceKey, DeviceState, Network, Object, Rejection, Result, Signature, Timestamp,
};

const GRANT: &str = "meshline.contact.grant";
const INVITE: &str = "meshline.contact.invite";

/// A contact grant or an invitation: leave to list the issuer's devices and to write to it.
///
/// It holds while [`check_scope`](Self::check_scope) passes and one of its signatures is by a device that is valid now.
#[derive(Clone, Debug)]
pub struct Credential<'a> {
    /// The account that it opens, as spelled.
    pub issuer: &'a str,
    /// The account that may use a grant. Anyone may use an invitation.
    pub grantee: Option<&'a str>,
    /// A grant may have no end.
    pub expires_at: Option<Timestamp>,
    /// What each signature covers.
    pub signing_input: Vec<u8>,
    signatures: Vec<(DeviceId, Signature)>,
}

impl<'a> Credential<'a> {
    /// Signs an invitation.
    pub fn issue_invite(
        network: &Network,
        inviter: AccountId,
        (device, key): (DeviceId, &DeviceKey),
        expires_at: Timestamp,
    ) -> Object<'static> {
        let body = Object::typed(INVITE).with("inviter", inviter).with("signer_device_id", device);
        key.sign_document(network, body.with("expires_at", expires_at))
    }

    /// Signs a grant.
    pub fn issue_grant(
        network: &Network,
        grantor: AccountId,
        grantee: AccountId,
        signer: (DeviceId, &DeviceKey),
        expires_at: Option<Timestamp>,
    ) -> Object<'static> {
        let body = Object::typed(GRANT).with("grantor", grantor).with("grantee", grantee);
        Self::endorse(network, body.with_optional("expires_at", expires_at), signer)
    }

    /// Adds a device's signature to a grant.
    pub fn endorse<'g>(network: &Network, grant: Object<'g>, (device, key): (DeviceId, &DeviceKey)) -> Object<'g> {
        let signature = key.sign(&network.signing_input(&grant, &["signatures"]));
        let signatures = grant.object("signatures").cloned().unwrap_or_default();
        grant.with("signatures", signatures.with(device.to_string(), signature))
    }

    /// Checks the form of either kind.
    pub fn read(network: &Network, credential: &'a Object) -> Result<Self> {
        credential.check_transmittable()?;
        match credential.string("$type")? {
            GRANT => Ok(Self {
                issuer: credential.string("grantor")?,
                grantee: Some(credential.string("grantee")?),
                expires_at: credential.optional("expires_at", Object::timestamp)?,
                signatures: read_signatures(credential.object("signatures")?)?,
                signing_input: network.signing_input(credential, &["signatures"]),
            }),
            INVITE => Ok(Self {
                issuer: credential.string("inviter")?,
                grantee: None,
                expires_at: Some(credential.timestamp("expires_at")?),
                signatures: vec![(credential.id("signer_device_id")?, credential.bytes("device_signature")?)],
                signing_input: network.signing_input(credential, &["device_signature"]),
            }),
            _ => Err(Rejection::bad_request("`authorization` must be a contact grant or an invitation")),
        }
    }

    /// Checks that this lets `holder` reach `target` at `now`, provided that it is well signed.
    pub fn check_scope(&self, network: &Network, holder: &str, target: &str, now: Timestamp) -> Result<()> {
        network.expect_account(self.issuer, target, "the credential opens another account")?;
        network.expect_account(self.grantee.unwrap_or(holder), holder, "the grant is for another account")?;
        if self.expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(Code::Forbidden.because("the credential has expired"));
        }
        Ok(())
    }

    /// Looks for one good signature among the issuer's valid `devices`, each paired with whatever `verify` needs.
    pub fn check_signatures<K>(
        &self,
        devices: impl IntoIterator<Item = (DeviceId, K)>,
        mut verify: impl FnMut(K, &Signature) -> Result<()>,
    ) -> Result<()> {
        let mut refusal = Code::Forbidden.because("no valid device has signed the credential");
        for (device, key) in devices {
            let Ok(index) = self.signatures.binary_search_by_key(&device, |entry| entry.0) else { continue };
            match verify(key, &self.signatures[index].1) {
                Ok(()) => return Ok(()),
                Err(rejection) => refusal = rejection,
            }
        }
        Err(refusal)
    }

    /// Runs every check against the issuer's device state.
    pub fn verify(&self, network: &Network, holder: AccountId, issuer: &DeviceState, now: Timestamp) -> Result<()> {
        self.check_scope(network, &holder.to_string(), &issuer.account.to_string(), now)?;
        let devices = issuer.valid_at(now).map(|certificate| (certificate.device, &certificate.signing_key));
        self.check_signatures(devices, |key, signature| key.verify(&self.signing_input, signature))
    }
}

fn read_signatures(map: &Object) -> Result<Vec<(DeviceId, Signature)>> {
    let malformed = || Rejection::bad_request("`signatures` must map one or more device ids to signatures");
    let entries = map
        .iter()
        .map(|(device, signature)| Some((device.parse().ok()?, super::base64url::decode_array(signature.as_str()?)?)));
    let mut signatures = entries.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).ok_or_else(malformed)?;
    signatures.sort_unstable_by_key(|entry| entry.0);
    Ok(signatures)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meshline::testing::{NETWORK, NOW, Person, code, days};

    #[test]
    fn a_grant_needs_its_holder_its_time_and_one_good_current_signature() {
        let (alice, bob) = (Person::new(), Person::new());
        let (first, second, third) = (alice.device(), alice.device(), alice.device());
        let grant = Credential::issue_grant(&NETWORK, alice.id, bob.id, first.signer(), Some(NOW + days(1)));
        let grant = Credential::endorse(&NETWORK, grant, (second.id, &third.key));
        let verify = |holder, devices: &[_], now| {
            let state = DeviceState::verify(&NETWORK, &alice.state(0, devices)).unwrap();
            Credential::read(&NETWORK, &grant)?.verify(&NETWORK, holder, &state, now)
        };
        assert_eq!(verify(bob.id, &[&second, &first], NOW), Ok(()));
        assert_eq!(code(verify(bob.id, &[&second], NOW)), Code::InvalidSignature);
        assert_eq!(code(verify(bob.id, &[&third], NOW)), Code::Forbidden);
        assert_eq!(code(verify(alice.id, &[&first], NOW)), Code::Forbidden);
        assert_eq!(code(verify(bob.id, &[&first], NOW + days(1))), Code::Forbidden);
    }
}
