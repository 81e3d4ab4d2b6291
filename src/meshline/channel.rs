//! A channel's identity and its descriptor.

use sha2::{Digest, Sha256};

use super::{
    AccountId, ChannelId, DeviceKey, DevicePublicKey, Json, Network, Object, Rejection, RelayId, Result, Timestamp,
    content, document, random_bytes,
};

const BYTES_MAX: usize = 8 << 10;
const NAME_BYTES_MAX: usize = 256;
const DESCRIPTION_BYTES_MAX: usize = 4 << 10;
const MODERATORS_MAX: usize = 10;
const ACTIVE: &str = "active";
const CLOSED: &str = "closed";

impl ChannelId {
    /// The id of the channel that a creator makes on a relay with this nonce.
    pub fn derive(network: &Network, creator: AccountId, relay: RelayId, nonce: [u8; 16]) -> Self {
        let identity = Object::typed("meshline.channel.identity")
            .with("nonce", nonce)
            .with("creator", creator)
            .with("relay_id", relay);
        let digest = Sha256::digest(network.signing_input(&identity, &[]));
        Self(*digest.first_chunk().expect("a digest has 32 bytes"))
    }
}

/// One revision of what a channel's owner declares about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelDescriptor<'a> {
    /// Derived from the next three members.
    pub channel: ChannelId,
    /// Tells a creator's channels apart.
    pub nonce: [u8; 16],
    /// The owner.
    pub creator: AccountId,
    /// The host.
    pub relay: RelayId,
    /// A name to display.
    pub name: &'a str,
    /// A few words more.
    pub description: Option<&'a str>,
    /// Who may write besides the owner.
    pub moderators: Vec<AccountId>,
    /// Counts from 0, without gaps.
    pub revision: i64,
    /// Whether this revision ends all writing.
    pub is_closed: bool,
    /// When revision 0 was signed.
    pub created_at: Timestamp,
    /// When this revision was signed.
    pub updated_at: Timestamp,
}

impl<'a> ChannelDescriptor<'a> {
    /// Its `$type`.
    pub const TYPE: &'static str = "meshline.channel.descriptor";

    /// Revision 0 of a new channel, without description or moderators.
    pub fn new(network: &Network, creator: AccountId, relay: RelayId, name: &'a str, now: Timestamp) -> Self {
        let nonce = random_bytes();
        Self {
            channel: ChannelId::derive(network, creator, relay, nonce),
            nonce,
            creator,
            relay,
            name,
            description: None,
            moderators: Vec::new(),
            revision: 0,
            is_closed: false,
            created_at: now,
            updated_at: now,
        }
    }

    /// Signs the descriptor.
    pub fn issue(&self, network: &Network, device: &DeviceKey) -> Object<'a> {
        let moderators = (!self.moderators.is_empty()).then(|| Json::from_iter(self.moderators.iter().copied()));
        let body = Object::typed(Self::TYPE)
            .with("channel_id", self.channel)
            .with("nonce", self.nonce)
            .with("creator", self.creator)
            .with("relay_id", self.relay)
            .with("name", self.name)
            .with_optional("description", self.description)
            .with_optional("moderators", moderators)
            .with("revision", self.revision)
            .with("status", if self.is_closed { CLOSED } else { ACTIVE })
            .with("created_at", self.created_at)
            .with("updated_at", self.updated_at);
        device.sign_document(network, body)
    }

    /// The descriptor that closes a channel, yet to be signed. It keeps all other members of the current one.
    pub fn closing(current: Object<'a>, revision: i64, updated_at: Timestamp) -> Object<'a> {
        current.with("status", CLOSED).with("revision", revision).with("updated_at", updated_at)
    }

    /// Checks the form, the id and the signature. The caller checks that the signer is a device of the creator.
    pub fn verify(network: &Network, descriptor: &'a Object, signer: &DevicePublicKey) -> Result<Self> {
        document::canonical(descriptor, Self::TYPE, BYTES_MAX)?;
        let name = content::text(descriptor, "name", NAME_BYTES_MAX)?.filter(|name| !name.is_empty());
        let creator = network.account(descriptor.string("creator")?)?;
        let verified = Self {
            channel: descriptor.id("channel_id")?,
            nonce: descriptor.bytes("nonce")?,
            creator,
            relay: descriptor.id("relay_id")?,
            name: name.ok_or_else(|| Rejection::bad_request("a channel needs a `name`"))?,
            description: content::text(descriptor, "description", DESCRIPTION_BYTES_MAX)?,
            moderators: moderators(network, descriptor, creator)?,
            revision: descriptor.natural("revision")?,
            is_closed: match descriptor.string("status")? {
                ACTIVE => false,
                CLOSED => true,
                _ => return Err(Rejection::bad_request("`status` must be active or closed")),
            },
            created_at: descriptor.timestamp("created_at")?,
            updated_at: descriptor.timestamp("updated_at")?,
        };
        if verified.channel != ChannelId::derive(network, creator, verified.relay, verified.nonce) {
            return Err(Rejection::bad_request("`channel_id` is not derived from `nonce`, `creator` and `relay_id`"));
        }
        signer.verify_document(network, descriptor)?;
        Ok(verified)
    }

    /// The owner, and then the moderators.
    pub fn writers(&self) -> impl Iterator<Item = AccountId> {
        [self.creator].into_iter().chain(self.moderators.iter().copied())
    }
}

fn moderators(network: &Network, descriptor: &Object, creator: AccountId) -> Result<Vec<AccountId>> {
    let refusal = || Rejection::bad_request("`moderators` must list at most 10 different accounts, without the owner");
    let listed = descriptor.optional("moderators", Object::array)?.unwrap_or_default();
    if listed.len() > MODERATORS_MAX {
        return Err(refusal());
    }
    let accounts = listed.iter().map(|account| network.account(account.as_str().ok_or_else(refusal)?));
    let accounts: Vec<_> = accounts.collect::<Result<_>>()?;
    let is_sound = document::distinct(&accounts, |account| *account) && !accounts.contains(&creator);
    is_sound.then_some(accounts).ok_or_else(refusal)
}
