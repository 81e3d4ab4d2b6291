use rustix::process::Signal;

use super::*;

#[test]
fn a_socket_carries_changes_until_the_relay_stops() {
    let mut relay = Relay::start();
    let alice = Member::founder(&relay);
    let mut events = alice.listen(&relay);
    events.0.send(Message::text("ignored")).unwrap();
    let message = alice.send(&relay, "hello");
    assert_eq!(events.next(), Ok(json!({"type": "message.created", "data": message})));
    let state = alice.call(&relay, "POST /channels/1/read", json!({"message_id": message["id"]}));
    assert_eq!(events.next(), Ok(json!({"type": "channel.read", "data": state})));
    assert!(relay.process.signal(Signal::TERM).success());
    assert_eq!(events.next(), Err(1001));
}

#[test]
fn a_socket_closes_when_its_token_is_wrong_or_ends() {
    let relay = &Relay::start();
    for frame in ["[", r#"{"type":"auth"}"#, r#"{"type":"auth","token":"wrong"}"#] {
        assert_eq!(Events::open(relay, frame).next(), Err(4001));
    }
    let mut user = relay.site(Transport::Http).private_user(2);
    let sockets = [Member::local(relay, "alice"), Member::device(&user, 1)].map(|member| member.listen(relay));
    success(&mut operator(relay, &["user", "revoke", "alice"]));
    user.set_devices(&[user.device().clone()]);
    assert_eq!(sockets.map(|mut events| events.next()), [Err(4001), Err(4001)]);
}

#[test]
fn a_socket_that_is_not_read_is_closed_and_has_no_gap() {
    let relay = &Relay::start();
    let alice = Member::founder(relay);
    let mut events = alice.listen(relay);
    // Each event repeats the text: 16 MB in all, which is more than the queue and the kernel hold together.
    (0..700).for_each(|_| drop(alice.send(relay, &"\u{1}".repeat(4000))));
    for revision in 1.. {
        match events.next() {
            Ok(event) => assert!(event["data"]["revision"] == revision && revision < 700),
            Err(code) => return assert_eq!(code, 4008),
        }
    }
}
