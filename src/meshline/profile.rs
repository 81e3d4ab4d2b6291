use super::{AccountId, DeviceKey, DevicePublicKey, Network, Object, Rejection, Result, Timestamp, content, document};

const TYPE: &str = "meshline.profile";
const BYTES_MAX: usize = 8 << 10;
const NICKNAME_BYTES_MAX: usize = 256;
const BIO_BYTES_MAX: usize = 2 << 10;

/// What an account tells everyone about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile<'a> {
    /// Whose profile this is.
    pub account: AccountId,
    /// A name to display.
    pub nickname: Option<&'a str>,
    /// A few words more.
    pub bio: Option<&'a str>,
    /// Whether strangers may list the account's devices and write to it.
    pub public_discovery: bool,
    /// Later replaces earlier.
    pub updated_at: Timestamp,
}

impl<'a> Profile<'a> {
    /// Signs the profile.
    pub fn issue(&self, network: &Network, device: &DeviceKey) -> Object<'a> {
        let body = Object::typed(TYPE)
            .with("account", self.account)
            .with_optional("nickname", self.nickname)
            .with_optional("bio", self.bio)
            .with("public_discovery", self.public_discovery)
            .with("updated_at", self.updated_at);
        device.sign_document(network, body)
    }

    /// Checks the form and the signature. The caller checks that the signer is a device of the account.
    pub fn verify(network: &Network, profile: &'a Object, signer: &DevicePublicKey) -> Result<Self> {
        document::canonical(profile, TYPE, BYTES_MAX)?;
        if let Some(avatar) = profile.optional("avatar", Object::object)?
            && content::check_reference(avatar)?.ty != mediatype::names::IMAGE
        {
            return Err(Rejection::bad_request("an avatar must be an image"));
        }
        let verified = Self {
            account: network.account(profile.string("account")?)?,
            nickname: content::text(profile, "nickname", NICKNAME_BYTES_MAX)?,
            bio: content::text(profile, "bio", BIO_BYTES_MAX)?,
            public_discovery: profile.boolean("public_discovery")?,
            updated_at: profile.timestamp("updated_at")?,
        };
        signer.verify_document(network, profile)?;
        Ok(verified)
    }
}
