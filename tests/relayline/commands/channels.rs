use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

fn summary(event: &Value) -> String {
    let text = event["payload"]["body"]["text"].as_str().unwrap_or_default();
    format!("{} {text}", event["event"].as_str().unwrap()).trim_end().to_owned()
}

fn read(reader: &Terminal, channel: &str, flags: &[&str]) -> Vec<String> {
    json_lines(&reader.run(&[&["channel", "read", channel, "--json"], flags].concat())).iter().map(summary).collect()
}

#[test]
fn a_channel_goes_from_creation_to_closing() {
    let relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    let news = &alice.run(&["channel", "create", "News", "--description", "All of it"]);
    assert_eq!(alice.run(&["channel", "post", news, "first"]), "1");
    bob.fails(&["channel", "post", news, "mine"], "only a channel's owner and moderators");

    alice.run(&["channel", "update", news, "--add-moderator", &bob.account]);
    let shown = bob.run(&["channel", "show", news]);
    assert!(shown.contains(&bob.account) && shown.contains("All of it"), "{shown}");
    let second = success(&mut bob.piped(&["channel", "post", news], "\u{FEFF}second\r\n".as_bytes()));
    bob.run(&["channel", "edit", news, "1", "\x1b[2Jfirst\n9 forged"]);
    assert!(alice.run(&["channel", "read", news]).ends_with("edited 1\n  \\u001b[2Jfirst\n  9 forged"));
    alice.run(&["channel", "delete", news, "1", "--reason", "outdated"]);
    alice.run(&["channel", "update", news, "--remove-moderator", &bob.account]);
    alice.run(&["channel", "close", news]);
    alice.fails(&["channel", "edit", news, &second, "late"], "closed");

    let all = ["create", "update", "post second", "delete", "update", "close"];
    assert_eq!(read(&bob, news, &[]), all);
    assert_eq!(read(&bob, news, &["--after", "-1"]), all);
    assert_eq!(read(&bob, news, &["--after", &second]), all[3..]);
    assert_eq!(read(&bob, news, &["--before", &second, "--limit", "1"]), ["update"]);
}

#[test]
fn a_follower_subscribes_again_after_a_kill() {
    let mut relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    let news = &alice.run(&["channel", "create", "News"]);
    let follower = Running::spawn(&mut bob.command(&["channel", "follow", news, "--json"]));
    let next = || summary(&json_lines(&follower.line().unwrap())[0]);
    assert_eq!([next(), next()], ["create", "live"]);
    alice.run(&["channel", "post", news, "before"]);
    assert_eq!(next(), "post before");

    relay.kill_and_restart();
    // The follower may have been between two calls, and then finds the relay back before it misses it.
    alice.run(&["channel", "post", news, "after"]);
    let is_news = |event: &String| !matches!(&**event, "offline" | "live");
    assert_eq!(std::iter::repeat_with(next).find(is_news).unwrap(), "post after");
}

#[test]
fn an_operator_reads_reports_and_takes_posts_down_with_or_without_the_relay() {
    let mut relay = Relay::start();
    let (alice, bob) = (Terminal::init(&relay, "alice", &[]), Terminal::init(&relay, "bob", &[]));
    let news = &alice.run(&["channel", "create", "News"]);
    for (text, reason) in [("one", "spam"), ("two", "\x1b[2Jworse"), ("three", "dull")] {
        bob.run(&["channel", "report", news, &alice.run(&["channel", "post", news, text]), reason]);
    }
    alice.run(&["channel", "edit", news, "1", "one more"]);
    let data = relay.data();
    let operator = |args: &[&str]| relayline(&[args, &["--data", data.to_str().unwrap()]].concat());
    let reported = || {
        let reports = json_lines(&success(&mut operator(&["reports", "--json"])));
        assert!(reports.iter().all(|report| report["account"] == bob.account && report["channel_id"] == **news));
        Vec::from_iter(reports.iter().map(|report| report["excerpt"].as_str().unwrap().to_owned()))
    };
    assert_eq!(reported(), ["one more", "two", "three"]);
    assert!(!success(&mut operator(&["reports"])).contains('\x1b'));
    success(&mut operator(&["takedown", news, "1"]));
    assert_eq!(read(&bob, news, &[]), ["create", "post two", "post three"]);
    failure(&mut operator(&["takedown", news, "1"]), "no such post");

    relay.process.signal(Signal::KILL);
    success(&mut operator(&["takedown", news, "2"]));
    failure(&mut operator(&["takedown", news, "0"]), "not a post");
    assert_eq!(reported(), ["three"]);
    relay.start_again(&[]);
    assert_eq!(read(&bob, news, &[]), ["create", "post three"]);
}
