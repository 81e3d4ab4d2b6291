use rustix::process::Signal;

use crate::harness::raw::Socket;
use crate::harness::*;

#[test]
fn sigterm_says_goodbye_and_exits_with_zero() {
    let mut relay = Relay::start();
    let (mut socket, _idle) = (Socket::open(&relay), relay.site(Transport::Http).private_user(1).session());
    socket.ask(r#"{"jsonrpc":"2.0","id":1,"method":"relay.info"}"#);
    let goodbye = std::thread::spawn(move || socket.receive());
    assert!(relay.process.signal(Signal::TERM).success());
    assert_eq!(goodbye.join().unwrap(), Err(1001));
}

#[test]
fn a_second_relay_gets_neither_the_folder_nor_the_port() {
    let relay = Relay::start();
    let serve = |listen: &str, data| {
        let mut command = relayline(&["serve", "--listen", listen, "--data"]);
        command.arg(data);
        command
    };
    failure(&mut serve("127.0.0.1:0", relay.data()), &relay.data().to_string_lossy());
    failure(&mut serve(&relay.address.authority(), relay.data().with_file_name("second")), "--listen");
    let user = relay.site(Transport::Http).private_user(1);
    user.send(&user, "still here");
}

#[test]
fn the_demo_runs_to_its_end_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let output = success(relayline(&["demo"]).current_dir(&folder).env("TMPDIR", folder.path()));
    assert!(output.contains("message.timeline.changed") && output.ends_with(r#""Yes, see you there.""#), "{output}");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}
