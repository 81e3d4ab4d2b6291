//! `client send` and `client sync`.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn a_second_device_reads_the_message_after_the_relay_was_killed() {
    let mut relay = Relay::start_with(&[]);
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    let (phone, _) = bob.add_device("phone", &[]);
    alice.run(&["send", &bob.run(&["invite"]), "Hello, Bob"]);
    relay.kill_and_restart();

    let output = phone.run(&["sync"]);
    assert!(output.contains(&format!("from {}", alice.account)) && output.ends_with("\n  Hello, Bob"), "{output}");
    assert_eq!(phone.run(&["sync"]), "");
}

#[test]
fn text_arrives_exactly_but_cannot_steer_a_terminal() {
    let relay = Relay::start();
    let alice = Terminal::init(&relay, "alice", &[]);
    let (phone, _) = alice.add_device("phone", &[]);
    let text = "héllo 中\x1b[2J\u{9b}\r\nfrom someone else";
    success(&mut alice.piped(&["send", &alice.account], format!("\u{FEFF}{text}\r\n").as_bytes()));
    assert_eq!(alice.unread(), [text]);
    assert!(phone.run(&["sync"]).ends_with("\n  héllo 中\\u001b[2J\\u009b\n  from someone else"));
}

#[test]
fn the_longest_text_fits_and_bad_text_is_refused() {
    let relay = Relay::start();
    let alice = Terminal::init(&relay, "alice", &[]);
    let (send, longest) = (|input: &[u8]| alice.piped(&["send", &alice.account], input), "x".repeat(190 << 10));
    failure(&mut send(b" \n"), "empty");
    failure(&mut send(b"caf\xe9"), "not UTF-8");
    failure(&mut send(format!("{longest}x").as_bytes()), "at most 190 KiB");
    failure(&mut send(&[b'"'; 100 << 10]), "at most 190 KiB");
    alice.fails(&["send", "bob", "hello"], "neither an account");
    success(&mut send(longest.as_bytes()));
    assert!(alice.unread() == [longest]);
}

#[test]
fn a_bad_record_is_reported_and_blocks_nothing() {
    let relay = Relay::start();
    let alice = Terminal::init(&relay, "alice", &[]);
    let user = alice.as_user(&relay);
    let sealed = |plaintext: &[u8]| user.draft(&user).seal(plaintext, [&user.device().certificate], []);
    let wrong_box = sealed(b"{}").get("recipient_boxes").cloned();

    user.submit(&user.compose(&user, "lost").with_optional("recipient_boxes", wrong_box));
    for plaintext in [&b"\xff"[..], br#"{"$type":"example.poll"}"#, br#"{"$type":"meshline.message.direct"}"#] {
        user.submit(&sealed(plaintext));
    }
    let mut session = user.session();
    (0..120).for_each(|_| drop(session.ok(Method::SEND, &user.compose(&user, "fine"))));
    assert_eq!(alice.unread(), [&["<skipped>"; 4][..], &["fine"; 120]].concat());
    assert!(alice.unread().is_empty());
}

#[test]
fn a_closed_pipe_is_no_error_and_loses_no_message() {
    let relay = Relay::start();
    let alice = Terminal::init(&relay, "alice", &[]);
    alice.send(&alice, "unseen");
    let full = std::fs::File::options().write(true).open("/dev/full");
    if let Ok(full) = full {
        failure(alice.command(&["sync"]).stdout(full), "cannot write the output");
    }
    // A process that another test is starting can hold the reading end for a moment, and so take the message.
    eventually("the pipe is closed in time", || {
        let (_, writer) = std::io::pipe().unwrap();
        let output = alice.command(&["sync"]).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let kept = alice.unread() == ["unseen"];
        alice.send(&alice, "unseen");
        kept
    });
}

#[test]
fn a_gap_is_told_and_a_message_delivered_twice_is_shown_once() {
    let mut relay = Relay::start_with(&["--message-retention", "1s"]);
    let alice = Terminal::init(&relay, "alice", &[]);
    let user = alice.as_user(&relay);
    let mut request = user.compose(&user, "once");
    // On a busy machine the message may expire before it is read.
    eventually("it is read in time", || {
        request = user.compose(&user, "once");
        user.submit(&request);
        alice.unread().contains(&"once".to_owned())
    });
    user.send(&user, "missed");
    eventually("both expire", || user.texts().is_empty());

    relay.restart(Signal::TERM, &[]);
    user.submit(&request);
    user.send(&user, "new");
    assert_eq!(user.texts(), ["once", "new"]);
    assert_eq!(alice.unread(), ["<gap>", "new"]);
}
