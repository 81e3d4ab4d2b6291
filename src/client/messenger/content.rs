//! The business objects that travel inside envelopes.

use crate::client::{Device, Document, Opened};
use crate::meshline::{
    AccountId, Credential, DeviceState, Json, Network, Object, Rejection, Result, Timestamp, is_blank,
};

const DIRECT: &str = "meshline.message.direct";
const CONSENT: &str = "meshline.contact.consent";
const GRANT: &str = "meshline.contact.grant";
const DEVICES_CHANGED: &str = "meshline.device.state.changed";

pub(super) const NOTE_BYTES_MAX: usize = 1024;

/// A well-formed business object.
pub(super) enum Content<'a> {
    Direct {
        text: Option<&'a str>,
        attachments: usize,
    },
    Consent {
        note: Option<&'a str>,
        devices: DeviceState,
        grant: &'a Document,
    },
    Grant(&'a Document),
    /// Needs no action: devices are looked up before each message.
    DevicesChanged,
}

impl<'a> Content<'a> {
    /// Checks all that can be checked without the contact book or the relay.
    pub fn read(network: &Network, opened: &'a Opened, now: Timestamp) -> Result<Self> {
        let content = &opened.content;
        content.check_transmittable()?;
        match content.string("$type")? {
            DIRECT => read_direct(content),
            _ if opened.from == opened.to => Err(unsupported()),
            CONSENT => read_consent(network, opened, now),
            GRANT => Credential::read(network, content).map(|_| Self::Grant(content)),
            DEVICES_CHANGED => Ok(Self::DevicesChanged),
            _ => Err(unsupported()),
        }
    }
}

fn unsupported() -> Rejection {
    Rejection::bad_request("this client does not read its kind of content")
}

fn read_direct(content: &Document) -> Result<Content<'_>> {
    let body = content.optional("body", Object::object)?;
    let text = body.map(|body| body.string("content_type").and(visible_text(body, "text"))).transpose()?;
    let attachments = content.optional("attachments", Object::array)?.map_or(0, <[Json]>::len);
    if text.is_none() && attachments == 0 {
        return Err(Rejection::bad_request("it has neither text nor attachments"));
    }
    Ok(Content::Direct { text, attachments })
}

fn read_consent<'a>(network: &Network, opened: &'a Opened, now: Timestamp) -> Result<Content<'a>> {
    let consent = &opened.content;
    let note = consent.optional("note", visible_text)?;
    if note.is_some_and(|note| note.len() > NOTE_BYTES_MAX) {
        return Err(Rejection::bad_request("its note is too long"));
    }
    let (devices, grant) = (DeviceState::verify(network, consent.object("device_state")?)?, consent.object("grant")?);
    if devices.account != opened.from {
        return Err(Rejection::bad_request("it lists the devices of another account"));
    }
    grant.constant("$type", GRANT)?;
    let credential = Credential::read(network, grant)?;
    credential.check_scope(network, &opened.to.to_string(), &opened.from.to_string(), now)?;
    let sender = devices.valid_at(now).filter(|certificate| certificate.device == opened.from_device);
    credential.check_signatures(sender.map(|sender| (sender.device, sender.signing_key)), |key, signature| {
        key.verify(&credential.signing_input, signature)
    })?;
    Ok(Content::Consent { note, devices, grant })
}

fn visible_text<'a>(object: &'a Object, name: &str) -> Result<&'a str> {
    let text = object.string(name)?;
    if is_blank(text) { Err(Rejection::bad_request(format!("`{name}` is blank"))) } else { Ok(text) }
}

pub(super) fn direct(text: &str) -> Object<'_> {
    Object::typed(DIRECT).with("body", Object::new().with("content_type", "text/plain").with("text", text))
}

pub(super) fn consent<'a>(
    sender: &Device,
    devices: &'a DeviceState,
    to: AccountId,
    note: Option<&'a str>,
) -> Result<Object<'a>> {
    let consent = Object::typed(CONSENT).with("device_state", Object::parse(&devices.canonical)?);
    Ok(consent.with("grant", sender.grant(to)).with_optional("note", note))
}
