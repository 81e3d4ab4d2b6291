//! From strangers to contacts.

use relayline::meshline::base64url;

use crate::harness::*;

fn status(terminal: &Terminal) -> String {
    terminal.run(&["contacts"]).rsplit(' ').next().unwrap().to_owned()
}

#[test]
fn one_invitation_and_a_reply_let_all_devices_write_both_ways() {
    let relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    let (phone, _) = bob.add_device("phone", &[]);
    alice.fails(&["send", &bob.account, "hello"], "ask them for an invitation");
    bob.fails(&["accept", &alice.account], "has not asked");

    alice.run(&["send", &bob.run(&["invite"]), "one"]);
    alice.send(&bob, "two");
    alice.fails(&["send", &bob.account, &"x".repeat(1025)], "until they accept");
    assert_eq!([&alice, &bob].map(status), ["asked", "asking"]);

    // Nobody syncs in between, and the tablet never sees the request or the reply.
    phone.send(&alice, "three");
    let (tablet, _) = bob.add_device("tablet", &[]);
    alice.send(&bob, "four");
    tablet.send(&alice, "five");
    assert_eq!([&alice, &bob, &tablet].map(status), ["contact"; 3]);
    for terminal in [&alice, &bob, &phone] {
        assert_eq!(terminal.unread(), ["one", "two", "three", "four", "five"]);
    }
    assert_eq!(tablet.unread(), ["four", "five"]);
}

#[test]
fn a_public_account_needs_no_invitation_until_it_closes() {
    let relay = Relay::start();
    let bob = Terminal::init(&relay, "bob", &["--public", "--nickname", "Bob"]);
    let (alice, carol) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "carol", &[]));
    alice.send(&bob, "found you");
    assert!(alice.run(&["sync"]).ends_with("(you agree to be a contact)\n  found you"));
    assert!(bob.run(&["sync"]).ends_with("(contact request; a reply accepts)\n  found you"));
    bob.run(&["profile"]);
    carol.fails(&["send", &bob.account, "me too"], "ask them for an invitation");
}

#[test]
fn contacts_outlive_the_device_that_made_them_but_its_invitations_do_not() {
    let relay = Relay::start();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| Terminal::init(&relay, name, &[]));
    let (phone, phone_id) = bob.add_device("phone", &[]);
    alice.befriend(&phone);
    let invitation = phone.run(&["invite"]);

    bob.run(&["device", "remove", &phone_id]);
    alice.send(&bob, "still there?");
    assert_eq!(bob.unread(), ["may I?", "still there?"]);
    carol.fails(&["send", &invitation, "hello"], "ask them for an invitation");
    carol.fails(&["send", &invitation[..200], "hello"], "damaged or incomplete");
}

#[test]
fn a_stranger_gets_no_further_than_an_honest_request() {
    let relay = Relay::start();
    let bob = Terminal::init(&relay, "bob", &["--public"]);
    let (target, stranger) = (bob.as_user(&relay), relay.site(Transport::Http).private_user(2));
    let submit = |content: Document| {
        stranger.submit(&stranger.draft(&target).seal(&content.to_canonical(), [&target.device().certificate], []))
    };
    let consent = Object::typed("meshline.contact.consent").with("device_state", stranger.state(0, &stranger.devices));
    let consent = consent.with("grant", stranger.device().grant(target.id)).with("note", "honest");

    stranger.send(&target, "unasked");
    submit(stranger.device().grant(target.id));
    submit(consent.clone().with("grant", stranger.devices[1].grant(target.id)));
    submit(consent.clone().with("grant", stranger.device().grant(stranger.id)));
    submit(consent.clone().with("grant", stranger.device().invite(from_now(DAY))));
    submit(consent.clone().with("device_state", target.state(0, &target.devices)));
    assert_eq!(bob.unread(), ["<skipped>"; 6]);
    assert_eq!(bob.run(&["contacts"]), "");

    submit(consent);
    stranger.send(&target, "still unaccepted");
    assert_eq!(bob.unread(), ["honest", "<skipped>"]);
}

#[test]
fn an_invitation_that_nests_deeper_than_the_contacts_file_can_is_refused() {
    let relay = Relay::start();
    let (alice, inviter) = (Terminal::init(&relay, "alice", &[]), relay.site(Transport::Http).private_user(1));
    let deep = (1..14).fold(Json::from(0), |inner, _| Json::Array(vec![inner]));
    let invitation = inviter.device().sign(inviter.device().invite(from_now(DAY)).with("x", deep));
    alice.fails(&["send", &format!("invite_{}", base64url::encode(invitation.to_canonical())), "hi"], "too large");
    assert_eq!(alice.run(&["contacts"]), "");
}
