//! What a channel's writers sign: posts, edits and deletions.
//!
//! A post's *state* is an object with its body, its attachments and its unknown members. Edits patch it.

use super::{
    ChannelId, DeviceKey, DevicePublicKey, Json, MessageId, Network, Object, Rejection, Result, content, document,
    is_blank,
};

/// What a post says at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content<'a> {
    /// The text of the body, or nothing without one.
    pub text: &'a str,
    /// The `ContentReference` objects.
    pub attachments: &'a [Json<'a>],
}

impl<'a> Content<'a> {
    /// Reads a post, or a post's state, whose members have been checked. Refuses one that says nothing.
    pub fn of(post: &'a Object) -> Result<Self> {
        let text = post.optional("body", Object::object)?.map_or(Ok(""), |body| body.string("text"))?;
        let attachments = post.optional("attachments", Object::array)?.unwrap_or_default();
        if text.is_empty() && attachments.is_empty() {
            return Err(Rejection::bad_request("a post needs a body or an attachment"));
        }
        Ok(Self { text, attachments })
    }

    /// The members of a post or an edit that has only this plain text.
    pub fn plain(text: &'a str) -> Object<'a> {
        Object::new().with("body", Object::new().with("content_type", "text/plain").with("text", text))
    }
}

/// A new post.
#[derive(Clone, Debug)]
pub struct Post<'a> {
    /// Where it goes.
    pub channel: ChannelId,
    /// Identifies it among its account's posts in the channel.
    pub message_id: MessageId,
    /// What it says.
    pub content: Content<'a>,
    /// The whole document in canonical form.
    pub canonical: Vec<u8>,
}

impl<'a> Post<'a> {
    /// Its `$type`.
    pub const TYPE: &'static str = "meshline.channel.post";
    /// The largest canonical form of a post, an edit or a deletion.
    pub const BYTES_MAX: usize = 64 << 10;
    const OUTSIDE_STATE: [&'static str; 4] = ["$type", "channel_id", "message_id", "device_signature"];

    /// Signs a post with this state.
    pub fn issue(
        network: &Network,
        device: &DeviceKey,
        (channel, message_id): (ChannelId, MessageId),
        state: Object<'a>,
    ) -> Object<'a> {
        device.sign_document(network, Self::unsigned(channel, message_id, state))
    }

    fn unsigned(channel: ChannelId, message_id: MessageId, state: Object<'a>) -> Object<'a> {
        state.with("$type", Self::TYPE).with("channel_id", channel).with("message_id", message_id)
    }

    /// Checks the form and the signature.
    pub fn verify(network: &Network, post: &'a Object, signer: &DevicePublicKey) -> Result<Self> {
        let canonical = document::canonical(post, Self::TYPE, Post::BYTES_MAX)?;
        content::check_body_and_attachments(post)?;
        let (channel, message_id, content) = (post.id("channel_id")?, post.id("message_id")?, Content::of(post)?);
        signer.verify_document(network, post)?;
        Ok(Self { channel, message_id, content, canonical })
    }

    /// The state that a post starts with.
    pub fn state(post: Object<'a>) -> Object<'a> {
        post.without(&Self::OUTSIDE_STATE)
    }

    /// Refuses a state that would be too large for a new post. Clients rebuild an edited post, and check it as one.
    pub fn check_size(state: &Object) -> Result<()> {
        let post = Post::unsigned(ChannelId([0; 16]), MessageId([0; 16]), state.clone());
        document::check_size(
            "the edited post",
            post.with("device_signature", [0; 64]).to_canonical().len(),
            Post::BYTES_MAX,
        )
    }
}

/// A change to a post's state.
#[derive(Clone, Debug)]
pub struct PostEdit<'a> {
    /// The post's channel.
    pub channel: ChannelId,
    /// The post's sequence.
    pub target: u64,
    /// For [`Object::patched`].
    pub patch: Object<'a>,
    /// The whole document in canonical form.
    pub canonical: Vec<u8>,
}

impl<'a> PostEdit<'a> {
    /// Its `$type`.
    pub const TYPE: &'static str = "meshline.channel.post.edit";
    const OUTSIDE_PATCH: [&'static str; 4] = ["$type", "channel_id", "target_sequence", "device_signature"];

    /// Signs an edit with this patch.
    pub fn issue(network: &Network, device: &DeviceKey, post: (ChannelId, u64), patch: Object<'a>) -> Object<'a> {
        device.sign_document(network, aimed_at(post, patch).with("$type", Self::TYPE))
    }

    /// Checks the form and the signature.
    pub fn verify(network: &Network, edit: &Object<'a>, signer: &DevicePublicKey) -> Result<Self> {
        edit.constant("$type", Self::TYPE)?;
        let canonical = edit.to_canonical();
        document::check_size(Self::TYPE, canonical.len(), Post::BYTES_MAX)?;
        let ((channel, target), patch) = (read_target(edit)?, Self::patch(edit.clone()));
        if patch.is_empty() {
            return Err(Rejection::bad_request("an edit must set or remove something"));
        }
        if patch.has("message_id") || patch.has("$context") {
            return Err(Rejection::bad_request("an edit must not name `message_id` or `$context`"));
        }
        let additions = Object::new().patched(&patch);
        additions.check_transmittable()?;
        content::check_body_and_attachments(&additions)?;
        signer.verify_document(network, edit)?;
        Ok(Self { channel, target, patch, canonical })
    }

    /// The members of an edit that change the state.
    pub fn patch(edit: Object<'a>) -> Object<'a> {
        edit.without(&Self::OUTSIDE_PATCH)
    }
}

/// The end of a post.
#[derive(Clone, Debug)]
pub struct PostDeletion<'a> {
    /// The post's channel.
    pub channel: ChannelId,
    /// The post's sequence.
    pub target: u64,
    /// What readers are told.
    pub reason: Option<&'a str>,
    /// The whole document in canonical form.
    pub canonical: Vec<u8>,
}

impl<'a> PostDeletion<'a> {
    /// Its `$type`.
    pub const TYPE: &'static str = "meshline.channel.post.delete";

    /// Signs a deletion.
    pub fn issue(network: &Network, device: &DeviceKey, post: (ChannelId, u64), reason: Option<&'a str>) -> Object<'a> {
        device.sign_document(network, aimed_at(post, Object::typed(Self::TYPE)).with_optional("reason", reason))
    }

    /// Checks the form and the signature.
    pub fn verify(network: &Network, deletion: &'a Object, signer: &DevicePublicKey) -> Result<Self> {
        let canonical = document::canonical(deletion, Self::TYPE, Post::BYTES_MAX)?;
        let ((channel, target), reason) = (read_target(deletion)?, deletion.optional("reason", read_reason)?);
        signer.verify_document(network, deletion)?;
        Ok(Self { channel, target, reason, canonical })
    }
}

/// A complaint to the host. It is not signed, and not public.
#[derive(Clone, Copy, Debug)]
pub struct PostReport<'a> {
    /// The post's channel.
    pub channel: ChannelId,
    /// The post's sequence.
    pub target: u64,
    /// What the operator is told.
    pub reason: &'a str,
}

impl<'a> PostReport<'a> {
    /// The parameters of `channel.post.report`.
    pub fn to_params(self) -> Object<'a> {
        aimed_at((self.channel, self.target), Object::new().with("reason", self.reason))
    }

    /// Checks the form.
    pub fn read(params: &'a Object) -> Result<Self> {
        let (channel, target) = read_target(params)?;
        Ok(Self { channel, target, reason: read_reason(params, "reason")? })
    }
}

fn aimed_at((channel, target): (ChannelId, u64), request: Object) -> Object {
    request.with("channel_id", channel).with("target_sequence", target.cast_signed())
}

fn read_target(request: &Object) -> Result<(ChannelId, u64)> {
    match request.integer("target_sequence")? {
        ..=0 => Err(Rejection::bad_request("`target_sequence` must be positive")),
        target => Ok((request.id("channel_id")?, target.cast_unsigned())),
    }
}

fn read_reason<'a>(request: &'a Object, name: &str) -> Result<&'a str> {
    let reason = Some(request.string(name)?).filter(|reason| !is_blank(reason));
    reason.ok_or_else(|| Rejection::bad_request("a reason must not be blank"))
}
