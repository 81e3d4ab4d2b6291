//! Hints. Silence is shown without waiting: a later hint or answer arrives, and nothing came before it.

use crate::harness::raw::Socket;
use crate::harness::*;

const TIMELINE: (&str, &str) = ("message.timeline.changed", "head");
const DEVICES: (&str, &str) = ("device.state.changed", "revision");

/// Reads hints of one kind up to the expected value. Lower ones may come first; no others may.
#[track_caller]
fn expect(socket: &mut Connection, (method, member): (&str, &str), expected: i64) {
    loop {
        let hint = socket.notification();
        let value = hint.params.integer(member).unwrap_or(i64::MAX);
        assert!(hint.method == method && value <= expected, "{hint:?}");
        if value == expected {
            return;
        }
    }
}

#[track_caller]
fn expect_none(socket: &mut Connection) {
    (0..2).for_each(|_| drop(socket.ok(Method::RELAY_INFO, &Object::new())));
    assert_eq!(socket.0.take_notifications(), []);
}

fn head(user: &User) -> i64 {
    user.site.page(user.device(), -1, 500).unwrap().last_sequence().unwrap()
}

#[test]
fn every_socket_of_the_account_hears_its_latest_head_and_revision() {
    on_both_transports(|site| {
        let (alice, mut bob) = (site.private_user(1), site.public_user(2));
        let sockets = Site(site.0.over(Transport::WebSocket));
        drop(sockets.log_in(bob.device()));
        let (mut his, mut hers) =
            ([0, 0, 1].map(|index| sockets.log_in(&bob.devices[index])), sockets.log_in(alice.device()));

        (0..20).for_each(|_| alice.send(&bob, "burst"));
        alice.submit(&alice.draft(&bob).letter("copied", &bob.devices, &alice.devices));
        his.iter_mut().for_each(|socket| expect(socket, TIMELINE, head(&bob)));
        expect(&mut hers, TIMELINE, head(&alice));

        bob.set_devices(&bob.devices.clone());
        his.iter_mut().for_each(|socket| expect(socket, DEVICES, bob.revision));
    });
}

#[test]
fn a_hinted_record_can_be_read_at_once() {
    let relay = Relay::start();
    let user = relay.site(Transport::WebSocket).private_user(1);
    let mut socket = user.session();
    std::thread::scope(|scope| {
        for _ in 0..20 {
            let sending = scope.spawn(|| user.send(&user, "now"));
            let head = socket.notification().params.integer("head").unwrap();
            let page = socket.ok(Method::SYNC, &Object::new().with("after", head - 1));
            assert_eq!(page.objects("items").unwrap()[0].integer("sequence"), Ok(head));
            sending.join().unwrap();
        }
    });
}

#[test]
fn nobody_else_hears_anything() {
    let relay = Relay::start();
    let site = relay.site(Transport::WebSocket);
    let (alice, mut bob) = (site.private_user(1), site.public_user(2));
    let all = bob.devices.clone();
    let mut anonymous = site.connect();
    anonymous.ok(Method::CHALLENGE, &by_account(bob.id));
    let (mut kept, mut others) = (bob.session(), [anonymous, bob.owner(), alice.session(), site.log_in(&all[1])]);

    bob.set_devices(&all[..1]);
    bob.set_devices(&all);
    expect(&mut kept, DEVICES, bob.revision);
    alice.send(&bob, "private");
    expect(&mut kept, TIMELINE, head(&bob));
    others.iter_mut().for_each(expect_none);
}

#[test]
fn retries_and_refusals_are_not_announced_and_renewal_changes_nothing() {
    let relay = Relay::start();
    let site = relay.site(Transport::WebSocket);
    let user = site.private_user(1);
    let (mut socket, request) = (user.session(), user.compose(&user, "once"));
    user.submit(&request);
    expect(&mut socket, TIMELINE, head(&user));

    user.submit(&request);
    user.owner().ok(Method::PUBLISH_DEVICES, &user.state(0, &user.devices));
    assert!(user.owner().call(Method::PUBLISH_DEVICES, &user.state(0, &[])).is_err());
    assert!(user.session().call(Method::SEND, &user.draft(&user).letter("x", &[user.unlisted_device()], &[])).is_err());
    expect_none(&mut socket);

    block_on(relayline::client::Signer::from(user.device().clone()).log_in(&site.0, &mut socket.0)).unwrap();
    user.send(&user, "again");
    expect(&mut socket, TIMELINE, head(&user));
}

#[test]
fn the_answer_to_a_login_comes_before_any_hint() {
    let relay = Relay::start();
    let site = relay.site(Transport::Http);
    let user = site.private_user(1);
    let log_in = || {
        let (device, mut socket) = (user.device(), Socket::open(&relay));
        let proof = site.connect().proof(&site, &user, |challenge| {
            challenge.answer_as_device(device.signer(), device.certificate_document.clone(), now()).into_owned()
        });
        let request = Object::new().with("jsonrpc", "2.0").with("id", 1).with("method", "auth.device.verify");
        assert!(socket.ask(str::from_utf8(&request.with("params", proof).to_canonical()).unwrap()).has("result"));
        assert!(!socket.receive().unwrap().has("id"));
    };
    std::thread::scope(|scope| {
        let (logins, mut session) = (scope.spawn(|| (0..20).for_each(|_| log_in())), user.session());
        while !logins.is_finished() {
            session.ok(Method::SEND, &user.compose(&user, "noise"));
        }
    });
}
