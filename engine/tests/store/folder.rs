//! The real file system.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use relayline_engine::{Error, Options};

use crate::{TABLE, commit};

#[test]
fn a_folder_is_private_has_one_user_at_a_time_and_keeps_foreign_files() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new/store");
    let open = || Options::default().log_bytes(0).open(&folder);

    let store = open().unwrap();
    commit(&store, |tx| tx.put(TABLE, b"key", b"value"));
    store.seal().unwrap();
    assert!(matches!(open().map(drop), Err(Error::Locked { .. })));
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).chain([folder.clone()]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }

    fs::write(folder.join("notes.seg"), "mine").unwrap();
    drop(store);
    assert_eq!(open().unwrap().snapshot().get(TABLE, b"key").unwrap(), Some(&b"value"[..]));
    assert!(folder.join("notes.seg").exists());
}
