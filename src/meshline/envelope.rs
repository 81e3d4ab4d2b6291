//! Encrypted messages as a relay sees them: well formed and signed, but opaque.

use super::{
    Credential, DeviceId, DevicePublicKey, DeviceState, MessageId, Network, Object, Rejection, Result, Timestamp,
    base64url, document,
};

pub(super) const PAYLOAD_ALGORITHM: &str = "AES-256-GCM";
const TAG_BYTES: usize = 16;

/// A well-formed message envelope.
#[derive(Clone, Debug)]
pub struct Envelope<'a> {
    /// Unique within the sending account.
    pub message_id: MessageId,
    /// When the sender signed.
    pub created_at: Timestamp,
    /// The sending account, not yet decoded: the reader usually knows which one to expect.
    pub from: &'a str,
    /// The signing device.
    pub from_device: DeviceId,
    /// The receiving account, not yet decoded.
    pub to: &'a str,
    /// The nonce of the payload.
    pub nonce: [u8; 12],
    /// The payload, followed by its tag.
    pub ciphertext: Vec<u8>,
    /// The whole document.
    pub document: &'a Object<'a>,
    /// The whole document in canonical form.
    pub canonical: Vec<u8>,
}

impl<'a> Envelope<'a> {
    /// Its `$type`.
    pub const TYPE: &'static str = "meshline.message.envelope";
    /// The `alg` of its payload.
    pub const ALGORITHM: &'static str = PAYLOAD_ALGORITHM;
    /// The largest canonical form.
    pub const BYTES_MAX: usize = 256 << 10;

    /// Checks the form.
    pub fn read(envelope: &'a Object<'a>) -> Result<Self> {
        let canonical = document::canonical(envelope, Self::TYPE, Self::BYTES_MAX)?;
        let payload = envelope.object("payload")?;
        payload.constant("alg", Self::ALGORITHM)?;
        let ciphertext = base64url::decode(payload.string("ciphertext")?)
            .filter(|ciphertext| ciphertext.len() >= TAG_BYTES)
            .ok_or_else(|| Rejection::bad_request("`ciphertext` must be 16 bytes or more in base64url"))?;
        Ok(Self {
            message_id: envelope.id("message_id")?,
            created_at: envelope.timestamp("created_at")?,
            from: envelope.string("from")?,
            from_device: envelope.id("from_device_id")?,
            to: envelope.string("to")?,
            nonce: payload.bytes("nonce")?,
            ciphertext,
            document: envelope,
            canonical,
        })
    }

    /// Checks the signature. The caller checks that the key is that of `from_device`, and the device one of `from`.
    pub fn verify(&self, network: &Network, signer: &DevicePublicKey) -> Result<()> {
        signer.verify_document(network, self.document)
    }
}

/// A message's content key, sealed for one device.
#[derive(Clone, Debug)]
pub struct KeyBox<'a> {
    /// Who can open it.
    pub device: DeviceId,
    /// The sender's ephemeral X25519 key.
    pub enc: [u8; 32],
    /// Nonce, encrypted key and tag.
    pub sealed_key: [u8; 60],
    /// The whole document.
    pub document: &'a Object<'a>,
}

impl<'a> KeyBox<'a> {
    /// Its `alg`.
    pub const ALGORITHM: &'static str = "X25519-HKDF-SHA256-AES256GCM";

    /// Checks the form.
    pub fn read(key_box: &'a Object<'a>) -> Result<Self> {
        key_box.constant("alg", Self::ALGORITHM)?;
        Ok(Self {
            device: key_box.id("device_id")?,
            enc: key_box.bytes("enc")?,
            sealed_key: key_box.bytes("sealed_key")?,
            document: key_box,
        })
    }

    fn read_set(params: &'a Object<'a>, name: &str) -> Result<Vec<Self>> {
        let malformed = || Rejection::bad_request(format!("`{name}` must hold 1 to 8 boxes for distinct devices"));
        if !(1..=DeviceState::DEVICES_MAX).contains(&params.array(name)?.len()) {
            return Err(malformed());
        }
        let boxes = params.objects(name)?.into_iter().map(Self::read).collect::<Result<Vec<_>>>()?;
        if document::distinct(&boxes, |key_box| key_box.device) { Ok(boxes) } else { Err(malformed()) }
    }
}

/// The well-formed parameters of `message.send`.
#[derive(Clone, Debug)]
pub struct SendRequest<'a> {
    /// The message.
    pub envelope: Envelope<'a>,
    /// Its key, for the recipient's devices.
    pub recipient_boxes: Vec<KeyBox<'a>>,
    /// Its key, for the sender's devices, if they are to get a copy.
    pub sender_boxes: Option<Vec<KeyBox<'a>>>,
    /// The recipient's leave to write, unless the sender relies on public discovery.
    pub authorization: Option<Credential<'a>>,
}

impl<'a> SendRequest<'a> {
    /// Checks the form.
    pub fn read(network: &Network, params: &'a Object<'a>) -> Result<Self> {
        let authorization = params.optional("authorization", Object::object)?;
        let request = Self {
            envelope: Envelope::read(params.object("envelope")?)?,
            recipient_boxes: KeyBox::read_set(params, "recipient_boxes")?,
            sender_boxes: params.optional("sender_boxes", KeyBox::read_set)?,
            authorization: authorization.map(|credential| Credential::read(network, credential)).transpose()?,
        };
        if request.is_self_delivery() && (request.sender_boxes.is_some() || request.authorization.is_some()) {
            return Err(Rejection::bad_request("self-delivery takes neither `sender_boxes` nor `authorization`"));
        }
        Ok(request)
    }

    /// Whether the account writes to itself.
    pub fn is_self_delivery(&self) -> bool {
        self.envelope.from == self.envelope.to
    }
}
