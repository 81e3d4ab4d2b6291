use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use relayline::client::Identity;
use serde_json::Value;

use super::{Relay, Site, Transport, User, relayline};

/// Runs a command that must succeed, and returns its output without the last line break.
#[track_caller]
pub fn success(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// Runs a command that must fail with one line on stderr, which holds `cause`, and nothing on stdout.
#[track_caller]
pub fn failure(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), error.lines().count(), &output.stdout[..]), (Some(1), 1, &b""[..]), "{error}");
    assert!(error.contains(cause), "{error}");
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One device's `relayline client`.
pub struct Terminal {
    pub data: PathBuf,
    pub account: String,
}

impl Terminal {
    pub fn init(relay: &Relay, name: &str, flags: &[&str]) -> Self {
        let mut terminal = Self { data: relay.folder.path().join(name), account: String::new() };
        terminal.account = terminal.run(&[&["init", "--relay", &relay.address.to_string()], flags].concat());
        terminal
    }

    /// Returns the new device and its id.
    pub fn add_device(&self, name: &str, flags: &[&str]) -> (Self, String) {
        let data = self.data.with_file_name(name);
        let id = self.run(&[&["device", "add", data.to_str().unwrap()], flags].concat());
        (Self { data, account: self.account.clone() }, id)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = relayline(&["client"]);
        command.args(args).arg("--data").arg(&self.data);
        command
    }

    pub fn piped(&self, args: &[&str], input: &[u8]) -> Command {
        let (mut command, mut file) = (self.command(args), tempfile::tempfile().unwrap());
        file.write_all(input).and_then(|()| file.rewind()).unwrap();
        command.stdin(file);
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        success(&mut self.command(args))
    }

    #[track_caller]
    pub fn fails(&self, args: &[&str], cause: &str) {
        failure(&mut self.command(args), cause);
    }

    #[track_caller]
    pub fn send(&self, to: &Self, text: &str) {
        self.run(&["send", &to.account, text]);
    }

    /// Makes two accounts contacts, with nothing left to read.
    pub fn befriend(&self, other: &Self) {
        self.run(&["send", &other.run(&["invite"]), "may I?"]);
        other.run(&["accept", &self.account]);
        _ = (self.unread(), other.unread());
    }

    /// What `sync` reports: the text of each message that has one, and the name of any other event.
    pub fn unread(&self) -> Vec<String> {
        let summary = |event: &Value| match event["event"].as_str()? {
            "message" => event["text"].as_str().map(String::from),
            other => Some(format!("<{other}>")),
        };
        json_lines(&self.run(&["sync", "--json"])).iter().filter_map(summary).collect()
    }

    /// The same keys, for requests that the command line would not make.
    pub fn as_user(&self, relay: &Relay) -> User {
        let Identity { device, account_key, .. } = Identity::load(&self.data).unwrap();
        let site: Site = relay.site(Transport::Http);
        User { site, key: account_key.unwrap(), id: device.account(), devices: vec![device], revision: 0 }
    }
}
