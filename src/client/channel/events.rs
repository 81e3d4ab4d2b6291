//! Pages of a channel. The relay has checked all that is in them, so any fault in one is the relay's.

use super::{Channel, Revision};
use crate::client::error::expect;
use crate::client::page::certificates;
use crate::client::{Document, Error, Method, Result};
use crate::meshline::{
    AccountId, Certificate, ChannelDescriptor, Code, Object, Post, PostDeletion, PostEdit, Timestamp,
};

/// More are forgotten, and resolved again if need be.
const REVISIONS_KEPT_MAX: usize = 64;

/// Where a page lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// It ends with the newest event.
    Latest,
    /// It ends below this sequence.
    Before(i64),
    /// It starts above this sequence, which is -1 for the channel's creation.
    After(i64),
}

/// A result of `channel.read`.
#[derive(Debug)]
pub struct ChannelPage {
    /// In ascending order.
    pub events: Vec<ChannelEvent>,
    /// The highest sequence that was served, from which to go on forward.
    pub last_sequence: Option<i64>,
    /// Whether more events lie in the direction that was read.
    pub has_more: bool,
}

/// An event whose signer was allowed to write it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelEvent {
    /// Its position in the timeline.
    pub sequence: i64,
    /// When the relay accepted it.
    pub accepted_at: Timestamp,
    /// Who signed it.
    pub author: AccountId,
    /// What it does.
    pub action: Action,
    /// As it was signed, so not safe for a terminal.
    pub payload: Document,
}

/// What a [`ChannelEvent`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Makes the channel.
    Create,
    /// Replaces its descriptor.
    Update,
    /// Ends all writing.
    Close,
    /// Adds a post.
    Post,
    /// Changes the post with this sequence.
    Edit(u64),
    /// Ends the post with this sequence.
    Delete(u64),
}

impl Channel<'_> {
    /// Reads and verifies a page. It leaves out events of unknown types, and those that expire meanwhile.
    pub async fn read(&mut self, boundary: Boundary, limit: u32) -> Result<ChannelPage> {
        let query = Object::new().with("channel_id", self.id).with("limit", i64::from(limit));
        let (query, mut above, below) = match boundary {
            Boundary::Latest => (query, -1, i64::MAX),
            Boundary::Before(sequence) => (query.with("before", sequence), -1, sequence),
            Boundary::After(sequence) => (query.with("after", sequence), sequence, i64::MAX),
        };
        let answer = self.session.call(Method::READ_CHANNEL, &query).await?;
        let (served, has_more) = (answer.objects("events")?, answer.boolean("has_more")?);
        expect(served.len() <= limit as usize, "the page is longer than was asked")?;
        expect(!(served.is_empty() && has_more), "an empty page claims that more follows")?;
        let signers = certificates(&self.session.remote.network, &answer)?;

        let mut events = Vec::with_capacity(served.len());
        for event in &served {
            let (sequence, payload) = (event.natural("sequence")?, event.object("payload")?);
            expect(above < sequence && sequence < below, "the sequences do not ascend within the boundary")?;
            above = sequence;
            let signer = signers.get(&event.id("signer_device_id")?);
            let signer = signer.ok_or_else(|| Error::invalid("the certificate of a signer is missing"))?;
            let Some(action) = self.judge(payload, signer, event.natural("descriptor_rev")?).await? else { continue };
            expect((action == Action::Create) == (sequence == 0), "only the channel's creation is event 0")?;
            let (accepted_at, author) = (event.timestamp("accepted_at")?, signer.account);
            events.push(ChannelEvent { sequence, accepted_at, author, action, payload: payload.clone() });
        }
        Ok(ChannelPage { events, last_sequence: served.last().map(|_| above), has_more })
    }

    async fn judge(&mut self, payload: &Document, signer: &Certificate, number: i64) -> Result<Option<Action>> {
        let (network, key) = (&self.session.remote.network, &signer.signing_key);
        let (channel, action) = match payload.string("$type")? {
            ChannelDescriptor::TYPE => {
                let revision = self.verify_descriptor(payload, signer)?;
                expect(revision.number == number, "a descriptor's event names another revision")?;
                let later = if revision.is_closed { Action::Close } else { Action::Update };
                return Ok(Some(if number == 0 { Action::Create } else { later }));
            }
            Post::TYPE => (Post::verify(network, payload, key)?.channel, Action::Post),
            PostEdit::TYPE => {
                PostEdit::verify(network, payload, key).map(|it| (it.channel, Action::Edit(it.target)))?
            }
            PostDeletion::TYPE => {
                PostDeletion::verify(network, payload, key).map(|it| (it.channel, Action::Delete(it.target)))?
            }
            _ => return Ok(None),
        };
        expect(channel == self.id, "an event is of another channel")?;
        let Some(revision) = self.revision(number).await? else { return Ok(None) };
        let is_writer = revision.owner == signer.account || revision.moderators.contains(&signer.account);
        expect(is_writer && !revision.is_closed, "an event's signer was not allowed to write")?;
        Ok(Some(action))
    }

    /// A revision is gone once all of its events have expired.
    async fn revision(&mut self, number: i64) -> Result<Option<&Revision>> {
        if !self.revisions.contains_key(&number) {
            if self.revisions.len() == REVISIONS_KEPT_MAX {
                self.revisions.clear();
            }
            match self.resolve(Some(number)).await {
                Err(error) if error.code() == Some(Code::NotFound) => {}
                resolved => _ = self.revisions.insert(number, resolved?),
            }
        }
        Ok(self.revisions.get(&number))
    }
}
