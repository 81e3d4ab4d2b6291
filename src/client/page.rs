//! Pages of a message timeline. A fault of the page is the relay's; a fault of one record spoils only that record.

use std::collections::HashMap;

use super::error::expect;
use super::seal::unseal;
use super::{Device, Document, Result};
use crate::meshline::{
    self, AccountId, Certificate, DeviceId, Envelope, KeyBox, MessageId, Network, Object, Rejection, Timestamp,
};

/// A result of `message.timeline.sync` whose order and certificates have been checked.
#[derive(Debug)]
pub struct Page {
    /// In ascending order.
    pub entries: Vec<Entry>,
    /// The devices that signed them.
    pub certificates: HashMap<DeviceId, Certificate>,
    /// Whether more entries follow.
    pub has_more: bool,
    /// Whether records for this device expired after the position that was asked for.
    pub has_retention_gap: bool,
}

/// A record that is still sealed.
#[derive(Debug)]
pub struct Entry {
    /// Its position in the timeline.
    pub sequence: i64,
    /// As the relay served it.
    pub document: Document,
}

/// A record that has been verified and decrypted.
#[derive(Debug)]
pub struct Opened {
    /// Unique within `from`.
    pub message_id: MessageId,
    /// The sending account.
    pub from: AccountId,
    /// The device that signed.
    pub from_device: DeviceId,
    /// The receiving account.
    pub to: AccountId,
    /// When the relay accepted it.
    pub accepted_at: Timestamp,
    /// The business object, of which only the JSON has been checked.
    pub content: Document,
}

impl Page {
    pub(super) fn read(network: &Network, answer: &Document, mut after: i64, limit: u32) -> Result<Self> {
        let (items, has_more) = (answer.objects("items")?, answer.boolean("has_more")?);
        expect(items.len() <= limit as usize, "the page is longer than was asked")?;
        expect(!(items.is_empty() && has_more), "an empty page claims that more follows")?;

        let mut entries = Vec::with_capacity(items.len());
        for item in items {
            let sequence = item.natural("sequence")?;
            expect(sequence > after, "the sequences do not ascend")?;
            after = sequence;
            entries.push(Entry { sequence, document: item.clone() });
        }
        let certificates = certificates(network, answer)?;
        let has_retention_gap = answer.optional("has_retention_gap", Object::boolean)?.unwrap_or(false);
        Ok(Self { entries, certificates, has_more, has_retention_gap })
    }

    /// The position to continue from, unless the page is empty.
    pub fn last_sequence(&self) -> Option<i64> {
        self.entries.last().map(|entry| entry.sequence)
    }

    /// Checks who signed an entry and whom it is for, and then decrypts it.
    pub fn open(&self, entry: &Entry, reader: &Device) -> meshline::Result<Opened> {
        let network = &reader.network;
        let envelope = Envelope::read(entry.document.object("envelope")?)?;
        let (from, to) = (network.account(envelope.from)?, network.account(envelope.to)?);
        let signer = self.certificates.get(&envelope.from_device).filter(|signer| signer.account == from);
        let signer = signer.ok_or_else(|| Rejection::bad_request("the certificate of its sender is missing"))?;
        envelope.verify(network, &signer.signing_key)?;

        let key_box = KeyBox::read(entry.document.object("key_box")?)?;
        if key_box.device != reader.id() || ![from, to].contains(&reader.account()) {
            return Err(Rejection::bad_request("it is meant for someone else"));
        }
        let plaintext = unseal(network, &envelope, &key_box, reader.account(), &reader.encryption_key)?;
        let content = Object::parse(&plaintext)?.into_owned();
        let accepted_at = entry.document.timestamp("accepted_at")?;
        Ok(Opened { message_id: envelope.message_id, from, from_device: signer.device, to, accepted_at, content })
    }
}

/// The verified certificates of a page of any timeline.
pub(super) fn certificates(network: &Network, answer: &Document) -> Result<HashMap<DeviceId, Certificate>> {
    let mut certificates = HashMap::new();
    for document in answer.objects("certificates")? {
        let certificate = Certificate::verify(network, document)?;
        expect(certificates.insert(certificate.device, certificate).is_none(), "a device is certified twice")?;
    }
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Draft;
    use crate::meshline::testing::NETWORK;
    use crate::meshline::{AccountKey, Json};

    fn item(sender: &Device, to: AccountId, reader: &Device) -> Document {
        let request = Draft::new(sender, to).seal(b"{}", [&reader.certificate], []);
        let key_box = request.array("recipient_boxes").unwrap()[0].clone();
        let item = Object::new().with("sequence", 3).with("accepted_at", 0).with("key_box", key_box);
        item.with_optional("envelope", request.get("envelope").cloned())
    }

    fn page(items: &[&Document], signers: &[&Device]) -> Document {
        let certificates = Json::from_iter(signers.iter().map(|signer| signer.certificate_document.clone()));
        let items = Json::from_iter(items.iter().copied().cloned());
        Object::new().with("items", items).with("certificates", certificates).with("has_more", false)
    }

    #[test]
    fn a_lying_relay_is_caught() {
        let [alice, bob, other] = [(); 3].map(|()| Device::generate(&NETWORK, &AccountKey::generate()));
        let good = item(&alice, bob.account(), &bob);
        let read = |answer: &Document| Page::read(&NETWORK, answer, 2, 10);
        let opens = |item, signer| {
            let page = read(&page(&[item], &[signer])).unwrap();
            page.open(&page.entries[0], &bob).is_ok()
        };
        let altered = good.clone().with("envelope", good.object("envelope").unwrap().clone().with("x", 1));
        let (misboxed, misaddressed) = (item(&alice, bob.account(), &other), item(&alice, other.account(), &bob));
        assert!(opens(&good, &alice));
        assert!(!opens(&good, &other) && !opens(&altered, &alice));
        assert!(!opens(&misboxed, &alice) && !opens(&misaddressed, &alice));

        for broken in [
            page(&[&good, &good], &[&alice]),
            page(&[&good.clone().with("sequence", 2)], &[&alice]),
            page(&[&good], &[&alice, &alice]),
            page(&[], &[]).with("has_more", true),
        ] {
            assert!(read(&broken).is_err());
        }
    }
}
