//! Public channels on the relay that a session is with.

mod events;
mod follow;

use std::collections::HashMap;

pub use self::events::{Action, Boundary, ChannelEvent, ChannelPage};
use super::error::expect;
use super::{Document, Method, Result, Session, now};
use crate::meshline::{
    AccountId, Certificate, ChannelDescriptor, ChannelId, Code, Json, MessageId, Object, Post, PostDeletion, PostEdit,
    PostReport, random_bytes,
};

/// One channel, as one device reads and writes it.
pub struct Channel<'a> {
    session: &'a mut Session,
    id: ChannelId,
    /// The revisions that events have named lately.
    revisions: HashMap<i64, Revision>,
}

/// A descriptor that has been verified.
#[derive(Clone, Debug)]
pub struct Revision {
    /// Its `revision`.
    pub number: i64,
    /// Who made the channel.
    pub owner: AccountId,
    /// Who else may write.
    pub moderators: Vec<AccountId>,
    /// Whether it ends all writing.
    pub is_closed: bool,
    /// As it was signed.
    pub document: Document,
}

impl Session {
    /// A channel that this relay is expected to host.
    pub fn channel(&mut self, id: ChannelId) -> Channel<'_> {
        Channel { session: self, id, revisions: HashMap::new() }
    }

    /// Makes a channel that this account owns.
    pub async fn create_channel(
        &mut self,
        name: &str,
        description: Option<&str>,
        moderators: Vec<AccountId>,
    ) -> Result<ChannelId> {
        let device = self.device()?;
        let blank =
            ChannelDescriptor::new(&device.network, device.account(), self.remote.descriptor.relay, name, now());
        let first = ChannelDescriptor { description, moderators, ..blank };
        let document = first.issue(&device.network, &device.signing_key);
        self.channel(first.channel).publish(Method::CREATE_CHANNEL, &document, &document).await?;
        Ok(first.channel)
    }
}

impl Channel<'_> {
    /// A revision of the descriptor, or the current one.
    pub async fn resolve(&mut self, number: Option<i64>) -> Result<Revision> {
        let query = Object::new().with("channel_id", self.id).with_optional("revision", number);
        let answer = self.session.call(Method::RESOLVE_CHANNEL, &query).await?;
        let signer = Certificate::verify(&self.session.remote.network, answer.object("signer_certificate")?)?;
        let revision = self.verify_descriptor(answer.object("descriptor")?, &signer)?;
        expect(number.is_none_or(|number| number == revision.number), "the descriptor is of another revision")?;
        Ok(revision)
    }

    fn verify_descriptor(&self, document: &Document, signer: &Certificate) -> Result<Revision> {
        let ChannelDescriptor { channel, creator, relay, moderators, revision, is_closed, .. } =
            ChannelDescriptor::verify(&self.session.remote.network, document, &signer.signing_key)?;
        expect((channel, relay) == (self.id, self.session.remote.descriptor.relay), "it describes another channel")?;
        expect(creator == signer.account, "the descriptor is not signed by the channel's owner")?;
        Ok(Revision { number: revision, owner: creator, moderators, is_closed, document: document.clone() })
    }

    /// Publishes the revision after `current`, with the members that `patch` sets or removes.
    pub async fn update(&mut self, current: &Revision, patch: &Object<'_>) -> Result<()> {
        let next = current.document.patched(patch).with("revision", current.number + 1).with("updated_at", now());
        let next = self.session.device()?.sign(next);
        self.publish(Method::UPDATE_CHANNEL, &next, &next).await
    }

    /// Ends all writing, for good.
    pub async fn close(&mut self) -> Result<()> {
        let current = self.resolve(None).await?;
        let last = self.session.device()?.sign(ChannelDescriptor::closing(current.document, current.number + 1, now()));
        let copy = |params: Document, name| params.with_optional(name, last.get(name).cloned());
        let params = ["channel_id", "revision", "updated_at", "device_signature"].into_iter().fold(Object::new(), copy);
        self.publish(Method::CLOSE_CHANNEL, &params, &last).await
    }

    /// If an answer is lost, the second attempt conflicts with the first. What the relay holds then settles it.
    async fn publish(&mut self, method: Method, params: &Object<'_>, descriptor: &Object<'_>) -> Result<()> {
        match self.session.call(method, params).await {
            Err(error) if error.code() == Some(Code::StateConflict) => {
                let held = self.resolve(Some(descriptor.integer("revision")?)).await;
                if held.is_ok_and(|held| held.document == *descriptor) { Ok(()) } else { Err(error) }
            }
            outcome => outcome.map(drop),
        }
    }

    /// Posts a state, such as [`Content::plain`](crate::meshline::Content::plain), and returns its sequence.
    pub async fn post(&mut self, state: Object<'_>) -> Result<u64> {
        let device = self.session.device()?;
        let post = Post::issue(&device.network, &device.signing_key, (self.id, MessageId(random_bytes())), state);
        Ok(self.session.call(Method::POST, &post).await?.natural("sequence")?.cast_unsigned())
    }

    /// Sets or removes members of a post's state.
    pub async fn edit(&mut self, post: u64, patch: Object<'_>) -> Result<()> {
        let device = self.session.device()?;
        let edit = PostEdit::issue(&device.network, &device.signing_key, (self.id, post), patch);
        self.session.call(Method::EDIT_POST, &edit).await.map(drop)
    }

    /// Deletes a post. Everyone can read the reason.
    pub async fn delete(&mut self, post: u64, reason: Option<&str>) -> Result<()> {
        let device = self.session.device()?;
        let deletion = PostDeletion::issue(&device.network, &device.signing_key, (self.id, post), reason);
        self.session.call(Method::DELETE_POST, &deletion).await.map(drop)
    }

    /// Complains to the relay's operator about a post.
    pub async fn report(&mut self, post: u64, reason: &str) -> Result<()> {
        let report = PostReport { channel: self.id, target: post, reason };
        self.session.call(Method::REPORT_POST, &report.to_params()).await.map(drop)
    }

    /// Has the session's WebSocket hear of this channel, and of no other.
    pub async fn subscribe(&mut self) -> Result<()> {
        let params = Object::new().with("channel_ids", Json::from_iter([self.id]));
        self.session.call(Method::SUBSCRIBE, &params).await.map(drop)
    }
}
