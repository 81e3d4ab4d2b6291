use super::{AccountId, AccountKey, Certificate, Json, Network, Object, Rejection, Result, Timestamp, document};

const TYPE: &str = "meshline.account.device.state";
const BYTES_MAX: usize = 128 << 10;

/// The verified, complete list of an account's devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceState {
    /// Whose devices these are.
    pub account: AccountId,
    /// Higher replaces lower.
    pub revision: i64,
    /// One for each device, valid now or not.
    pub certificates: Vec<Certificate>,
    /// The whole document in canonical form.
    pub canonical: Vec<u8>,
}

impl DeviceState {
    /// The most devices that an account has at once.
    pub const DEVICES_MAX: usize = 8;

    /// Signs a list of certificates.
    pub fn issue<'a>(
        network: &Network,
        account: &AccountKey,
        revision: i64,
        certificates: impl IntoIterator<Item = Object<'a>>,
    ) -> Object<'a> {
        let body = document::by_account(TYPE, network, account)
            .with("revision", revision)
            .with("certificates", Json::from_iter(certificates));
        account.sign_as("account_signature", network, body)
    }

    /// Checks the form, the account's signature and every certificate.
    pub fn verify(network: &Network, state: &Object) -> Result<Self> {
        let canonical = document::canonical(state, TYPE, BYTES_MAX)?;
        let (revision, listed) = (state.natural("revision")?, state.objects("certificates")?);
        if listed.len() > Self::DEVICES_MAX {
            return Err(Rejection::bad_request(format!("an account has at most {} devices", Self::DEVICES_MAX)));
        }
        let certificates: Vec<_> =
            listed.iter().map(|certificate| Certificate::verify(network, certificate)).collect::<Result<_>>()?;
        let account = document::verify_account(network, state, &["account_signature"])?;
        if certificates.iter().any(|certificate| certificate.account != account) {
            return Err(Rejection::bad_request("a certificate belongs to another account"));
        }
        if !document::distinct(&certificates, |certificate| certificate.device) {
            return Err(Rejection::bad_request("a device is listed twice"));
        }
        Ok(Self { account, revision, certificates, canonical })
    }

    /// The certificates of the devices that are valid at `now`.
    pub fn valid_at(&self, now: Timestamp) -> impl Iterator<Item = &Certificate> {
        self.certificates.iter().filter(move |certificate| certificate.validity.includes(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meshline::Code;
    use crate::meshline::testing::{NETWORK, Person, code};

    #[test]
    fn a_state_lists_up_to_eight_distinct_devices_of_its_own_account() {
        let alice = Person::new();
        let verify = |listed: &[Object]| {
            DeviceState::verify(&NETWORK, &DeviceState::issue(&NETWORK, &alice.key, 0, listed.to_vec()))
        };
        let own: Vec<_> = (0..9).map(|_| alice.device().certificate).collect();
        assert_eq!(verify(&own[..8]).unwrap().certificates.len(), 8);
        for wrong in [&own[..], &[own[0].clone(), own[0].clone()], &[Person::new().device().certificate]] {
            assert_eq!(code(verify(wrong)), Code::BadRequest);
        }
    }
}
