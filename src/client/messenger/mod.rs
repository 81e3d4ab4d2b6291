//! One device of one account, kept in a folder that several commands may use at once.
//!
//! Two files change, each under its own lock. The contact book is held while the relay is asked; the reading position
//! is held while events are handed out. So a reader whose output is stuck never holds up a sender. Whoever needs both
//! takes the position first.

mod contacts;
mod content;
mod devices;
mod event;
mod folder;
mod identity;
mod position;
mod receive;
mod recipient;
mod send;

use std::path::Path;

use self::contacts::Book;
pub use self::contacts::Relation;
pub use self::event::{Event, Message, MessageKind};
use self::folder::Folder;
pub use self::identity::Identity;
pub use self::recipient::{Invitation, Recipient};
use super::{Device, Document, Remote, Result, Session};
use crate::meshline::{AccountId, AccountKey, DeviceState};

/// A device that is connected to its home relay.
pub struct Messenger {
    identity: Identity,
    folder: Folder,
    session: Session,
    /// The position at which a retention gap was last reported. The relay repeats it until the position moves.
    gap_told_at: Option<i64>,
}

impl Messenger {
    /// Makes an account with one device, registers it, and saves it in a data folder that holds no identity yet.
    pub async fn create(data: &Path, remote: &Remote) -> Result<Self> {
        let folder = Identity::vacant_folder(data)?;
        let key = AccountKey::generate();
        let device = Device::generate(&remote.network, &key);
        Session::new(remote, key.clone()).register(std::slice::from_ref(&device)).await?;

        // Saved last, so that a failure leaves nothing to clean up: nobody knows the account yet.
        let (address, relay) = (remote.address.clone(), remote.descriptor.relay);
        let identity = Identity { address, relay, device, account_key: Some(key) };
        folder.create(&identity)?;
        Ok(Self::new(data, identity, remote))
    }

    /// Connects the identity that was loaded from a data folder.
    pub async fn connect(data: &Path, identity: Identity) -> Result<Self> {
        let remote = identity.discover().await?;
        Ok(Self::new(data, identity, &remote))
    }

    fn new(data: &Path, identity: Identity, remote: &Remote) -> Self {
        let session = Session::new(remote, identity.device.clone());
        Self { identity, folder: Folder::new(data), session, gap_told_at: None }
    }

    /// Who this is.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The device's session, for the methods that need no saved state.
    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    /// Everyone who has asked or been asked to be a contact.
    pub async fn contacts(&mut self) -> Result<Vec<(AccountId, Relation)>> {
        Ok(self.current_book().await?.relations().collect())
    }

    fn account(&self) -> AccountId {
        self.identity.device.account()
    }

    /// Asks for an account's devices, and refuses a list older than the one in the book.
    async fn resolve(
        &mut self,
        book: &mut Book,
        account: AccountId,
        credential: Option<&Document>,
    ) -> Result<DeviceState> {
        let state = self.session.devices(account, credential).await?;
        book.entry(account).observe(&state)?;
        Ok(state)
    }
}
