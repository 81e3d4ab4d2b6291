use relayline::meshline::{ChannelDescriptor, ChannelId, Content, MessageId, Post, PostEdit, RelayId, random_bytes};

use crate::harness::*;

fn descriptor(owner: &User) -> ChannelDescriptor<'static> {
    ChannelDescriptor::new(&NETWORK, owner.id, owner.site.0.descriptor.relay, "news", now())
}

fn signed(owner: &User, descriptor: &ChannelDescriptor<'static>) -> Document {
    descriptor.issue(&NETWORK, &owner.device().signing_key)
}

fn create(owner: &User) -> ChannelId {
    let first = descriptor(owner);
    owner.session().ok(Method::CREATE_CHANNEL, &signed(owner, &first));
    first.channel
}

fn post(writer: &User, channel: ChannelId, state: Document) -> Document {
    Post::issue(&NETWORK, &writer.device().signing_key, (channel, MessageId(random_bytes())), state)
}

fn payloads(reader: &User, channel: ChannelId) -> Vec<Document> {
    let page = reader.session().ok(Method::READ_CHANNEL, &Object::new().with("channel_id", channel));
    page.objects("events").unwrap().iter().map(|event| event.object("payload").unwrap().clone()).collect()
}

#[test]
fn a_faulty_descriptor_makes_no_channel() {
    on_both_transports(|site| {
        let (alice, bob) = (site.private_user(1), site.private_user(1));
        let (first, mut session) = (descriptor(&alice), alice.session());
        let good = signed(&alice, &first);
        let with = |name, value: Json<'static>| alice.device().sign(good.clone().with(name, value));
        let elsewhere = ChannelDescriptor::new(&NETWORK, alice.id, RelayId([1; 20]), "news", now());
        let stale = ChannelDescriptor { created_at: from_now(-DAY), updated_at: from_now(-DAY), ..first.clone() };
        for (faulty, code) in [
            (with("nonce", [0; 16].into()), Code::BadRequest),
            (with("name", "".into()), Code::BadRequest),
            (with("revision", 1.into()), Code::BadRequest),
            (with("status", "closed".into()), Code::BadRequest),
            (with("moderators", Json::from_iter([alice.id])), Code::BadRequest),
            (with("moderators", Json::from_iter([bob.id, bob.id])), Code::BadRequest),
            (signed(&alice, &elsewhere), Code::BadRequest),
            (signed(&alice, &descriptor(&bob)), Code::Forbidden),
            (signed(&bob, &first), Code::InvalidSignature),
            (signed(&alice, &stale), Code::ClockSkew),
            (alice.device().sign(good.clone().padded_to(8193)), Code::RequestTooLarge),
        ] {
            assert_eq!(session.refusal(Method::CREATE_CHANNEL, &faulty), Some(code), "{faulty:?}");
        }
        session.ok(Method::CREATE_CHANNEL, &good);
        assert_eq!(session.refusal(Method::CREATE_CHANNEL, &good), Some(Code::StateConflict));
    });
}

#[test]
fn content_is_checked_alike_in_posts_and_edits_and_served_exactly() {
    on_both_transports(|site| {
        let alice = site.private_user(1);
        let (channel, mut session) = (create(&alice), alice.session());
        let edit = |patch| PostEdit::issue(&NETWORK, &alice.device().signing_key, (channel, 1), patch);
        let file = Object::new().with("uri", "https://chat.example/a").with("content_type", "image/png");
        let file = file.with("hash", format!("sha256:{}", zeros(32))).with("size", 1);
        let attached =
            |files: &[&Document]| Object::new().with("attachments", Json::from_iter(files.iter().copied().cloned()));
        let accepted = [
            post(&alice, channel, Content::plain("a").with("x", tricky())),
            edit(attached(&[&file]).with("body", Json::Null)),
        ];
        session.ok(Method::POST, &accepted[0]);
        session.ok(Method::EDIT_POST, &accepted[1]);

        for faulty in [
            attached(&[]),
            attached(&[&file, &file]),
            attached(&[&file.clone().with("uri", "http://chat.example/a")]),
            Content::plain("\u{3000}"),
            Content::plain("a").within("body", |body| body.with("content_type", "text/plain; charset=latin1")),
            Content::plain("a").with("x", Json::Array(vec![Json::Null])),
            Content::plain("a").with("$context", Json::Null),
        ] {
            assert_eq!(session.refusal(Method::POST, &post(&alice, channel, faulty.clone())), Some(Code::BadRequest));
            assert_eq!(session.refusal(Method::EDIT_POST, &edit(faulty)), Some(Code::BadRequest));
        }
        let renaming = edit(Content::plain("b").with("message_id", Json::Null));
        assert_eq!(session.refusal(Method::EDIT_POST, &renaming), Some(Code::BadRequest));
        assert_eq!(payloads(&alice, channel)[1..], accepted);
    });
}

#[test]
fn only_a_subscribed_websocket_hears_of_a_channel() {
    let relay = Relay::start();
    let alice = relay.site(Transport::WebSocket).private_user(1);
    let ([followed, other], mut socket) = ([create(&alice), create(&alice)], alice.session());
    let set = |channel| Object::new().with("channel_ids", Json::from_iter([channel]));
    socket.ok(Method::SUBSCRIBE, &set(followed));
    assert_eq!(socket.refusal(Method::SUBSCRIBE, &set(ChannelId([0; 16]))), Some(Code::NotFound));
    for channel in [other, followed] {
        alice.session().ok(Method::POST, &post(&alice, channel, Content::plain("a")));
    }
    assert_eq!(socket.notification().params, Object::new().with("channel_id", followed).with("head", 1));

    let mut over_http = relay.site(Transport::Http).log_in(alice.device());
    assert_eq!(over_http.refusal(Method::SUBSCRIBE, &set(followed)), Some(Code::MethodNotFound));
}
