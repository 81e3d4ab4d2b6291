//! Stops, kills and lost answers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use relayline::client::{Remote, Session};
use rustix::process::Signal;

use crate::harness::*;

#[test]
fn all_that_was_acknowledged_survives() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut relay = Relay::start();
        let site = relay.site(Transport::Http);
        let (alice, mut bob, newcomer) = (site.private_user(1), site.public_user(3), site.stranger(1));
        let stage = || newcomer.owner().ok(Method::PUBLISH_DEVICES, &newcomer.state(0, &newcomer.devices));
        let (all, staged) = (bob.devices.clone(), stage());
        bob.set_devices(&all[..2]);
        let request = alice.draft(&bob).letter("for one", &all[..1], &alice.devices);
        let status = alice.submit(&request);
        let reads = [Method::RESOLVE_DEVICES, Method::RESOLVE_ROUTE, Method::RESOLVE_PROFILE, Method::SYNC];
        let read_all = || reads.map(|method| bob.session().ok(method, &by_account(bob.id)));
        let before = read_all();

        relay.restart(signal, &[]);
        assert_eq!(relay.site(Transport::Http).0.descriptor.relay, site.0.descriptor.relay);
        assert_eq!((read_all(), stage()), (before, staged));
        assert_eq!(site.try_log_in(all[2].clone()).err(), Some(Code::DeviceUnknown));
        assert_eq!(alice.submit(&request), status);
        assert_eq!(
            alice.session().refusal(Method::SEND, &request.without(&["sender_boxes"])),
            Some(Code::StateConflict)
        );
        alice.send(&bob, "for both");
        assert_eq!(
            [bob.texts(), site.texts(&all[1]), alice.texts()].map(|texts| texts.join(", ")),
            ["for one, for both", "for both", "for one"]
        );
    }
}

#[test]
fn kills_in_mid_flow_lose_nothing_and_double_nothing() {
    let mut relay = Relay::start();
    let users = TRANSPORTS.map(|transport| relay.site(transport).private_user(1));
    let (sent, done) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let flow = |user: &User| {
        let (mut session, mut texts) = (Session::new(&user.site.0, user.device().clone()), Vec::new());
        while !done.load(Ordering::SeqCst) && texts.len() < 400 {
            texts.push(texts.len().to_string());
            block_on(session.send(&user.compose(user, texts.last().unwrap()))).unwrap();
            sent.fetch_add(1, Ordering::SeqCst);
        }
        assert_eq!(user.texts(), texts);
    };
    std::thread::scope(|scope| {
        let flows = users.each_ref().map(|user| scope.spawn(move || flow(user)));
        for _ in 0..3 {
            let goal = sent.load(Ordering::SeqCst) + 5;
            while sent.load(Ordering::SeqCst) < goal && !flows.iter().all(|flow| flow.is_finished()) {
                std::thread::yield_now();
            }
            relay.kill_and_restart();
        }
        done.store(true, Ordering::SeqCst);
    });
}

/// Passes bytes on until `cut` says otherwise, and then hangs up on both sides.
fn pipe(from: &TcpStream, to: &TcpStream, cut: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to, mut buffer) = (from.try_clone().unwrap(), to.try_clone().unwrap(), vec![0; 1 << 16]);
    std::thread::spawn(move || {
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if cut(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}

#[test]
fn a_session_repeats_a_send_whose_answer_was_lost() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let front = proxy.local_addr().unwrap();
    let relay = Relay::start_with(&["--public-url", &format!("https://{front}")]);
    let (back, armed) = (relay.address.authority(), Arc::new(AtomicBool::new(false)));
    let trigger = Arc::clone(&armed);
    std::thread::spawn(move || {
        for client in proxy.incoming().map(Result::unwrap) {
            let (server, trigger) = (TcpStream::connect(&back).unwrap(), Arc::clone(&trigger));
            let is_receipt = |bytes: &[u8]| memchr::memmem::find(bytes, b"target_accepted").is_some();
            pipe(&client, &server, |_| false);
            pipe(&server, &client, move |bytes| is_receipt(bytes) && trigger.swap(false, Ordering::SeqCst));
        }
    });

    let remote = block_on(Remote::discover(format!("http://{front}").parse().unwrap(), NETWORK.clone())).unwrap();
    for transport in TRANSPORTS {
        let user = Site(remote.over(transport)).private_user(1);
        armed.store(true, Ordering::SeqCst);
        block_on(Session::new(&user.site.0, user.device().clone()).send(&user.compose(&user, "once"))).unwrap();
        assert!(!armed.load(Ordering::SeqCst), "no answer was lost");
        assert_eq!(user.texts(), ["once"]);
    }
}
