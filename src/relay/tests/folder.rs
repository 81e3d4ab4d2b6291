use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_folder_keeps_one_private_identity_on_one_network() {
    let parent = tempfile::tempdir().unwrap();
    let (folder, key) = (parent.path().join("data"), parent.path().join("data/keys/relay.key"));
    let open = || Relay::open(&folder, policy(RETENTION)).map(|relay| relay.id());
    let id = open().unwrap();
    let mode = |path: &str| fs::metadata(folder.join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "keys", "keys/relay.key"].map(mode), [0o700, 0o700, 0o600]);

    let network = Network::DEFAULT.replace("0x59", "0x00").parse().unwrap();
    assert!(matches!(Relay::open(&folder, Policy { network, ..policy(RETENTION) }), Err(OpenError::OtherNetwork(_))));

    let saved = fs::read_to_string(&key).unwrap();
    fs::remove_file(&key).unwrap();
    assert!(matches!(open(), Err(OpenError::KeyMissing(_))));
    fs::write(&key, saved.replace("-v1", "-v2")).unwrap();
    assert!(matches!(open(), Err(OpenError::KeyMalformed(_))));
    fs::write(&key, format!("relayline-key-v1 {}", "11".repeat(32))).unwrap();
    assert!(matches!(open(), Err(OpenError::KeyForeign { .. })));
    fs::write(&key, format!("\u{FEFF}{}", saved.replace('\n', "\r\n\r\n"))).unwrap();
    assert_eq!(open().unwrap(), id);
}

#[test]
fn an_unusable_retention_creates_nothing() {
    let parent = tempfile::tempdir().unwrap();
    for retention in [Duration::ZERO, Duration::from_millis(1500), Duration::MAX] {
        assert!(matches!(Relay::open(&parent.path().join("data"), policy(retention)), Err(OpenError::Retention(_))));
    }
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
}
