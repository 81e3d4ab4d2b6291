use crate::harness::*;

/// The text of the next message, or the name of any other event.
fn next(follower: &Running) -> String {
    let event = json_lines(&follower.line().unwrap()).remove(0);
    event.get("text").unwrap_or(&event["event"]).as_str().unwrap().to_owned()
}

#[test]
fn it_catches_up_stays_live_and_comes_back_after_a_kill() {
    let mut relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    alice.befriend(&bob);
    alice.send(&bob, "earlier");
    let follower = Running::spawn(&mut bob.command(&["follow", "--json"]));
    assert_eq!([next(&follower), next(&follower)], ["earlier", "live"]);
    alice.send(&bob, "now");
    assert_eq!(next(&follower), "now");

    relay.kill_and_restart();
    alice.send(&bob, "later");
    assert_eq!(next(&follower), "offline");
    let mut rest = [next(&follower), next(&follower)];
    rest.sort();
    assert_eq!(rest, ["later", "live"]);
}

#[test]
fn it_shares_its_folder_with_other_commands() {
    let relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    alice.befriend(&bob);
    let follower = Running::spawn(&mut bob.command(&["follow", "--json"]));
    assert_eq!(next(&follower), "live");

    let texts = ["0", "1", "2", "3", "4", "5"];
    let senders = texts.map(|text| Running::spawn(&mut bob.command(&["send", &alice.account, text])));
    assert!(senders.into_iter().all(|mut sender| sender.wait().success()));
    let mut seen = texts.map(|_| next(&follower));
    assert_eq!(alice.unread(), seen);
    seen.sort();
    assert_eq!(seen, texts);
    assert!(bob.unread().is_empty());
}
