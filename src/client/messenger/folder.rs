//! The client's files: versioned JSON, private to their owner, and replaced atomically.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::client::{Document, Error, Result};
use crate::meshline::{self, Object, Rejection};

const VERSION: i64 = 1;

/// Something with a file of its own.
pub(super) trait Stored: Sized {
    const FILE: &str;

    fn read(saved: &Document) -> meshline::Result<Self>;

    fn write(&self) -> Document;
}

/// `client/` in a data folder, which a relay may share.
pub(super) struct Folder {
    path: PathBuf,
}

impl Folder {
    pub fn new(data: &Path) -> Self {
        Self { path: data.join("client") }
    }

    pub fn make(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path).map_err(Error::file(&self.path))
    }

    pub fn load<T: Stored>(&self) -> Result<Option<T>> {
        let path = self.path.join(T::FILE);
        let loaded = match fs::read_to_string(&path) {
            Ok(text) => decode(&text).map(Some).map_err(|fault| io::Error::other(fault.message)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        };
        loaded.map_err(Error::file(&path))
    }

    /// Writes a file that must not exist yet.
    pub fn create<T: Stored>(&self, value: &T) -> Result<()> {
        self.store(value, |file, path| file.persist_noclobber(path))
    }

    fn store<T: Stored>(
        &self,
        value: &T,
        rename: impl FnOnce(NamedTempFile, &Path) -> Result<File, tempfile::PersistError>,
    ) -> Result<()> {
        let path = self.path.join(T::FILE);
        let store = || {
            let mut file = NamedTempFile::new_in(&self.path)?; // Its mode is 0600.
            file.write_all(&value.write().with("version", VERSION).to_canonical())?;
            file.as_file().sync_all()?; // Otherwise a power cut could leave the name on an empty file.
            rename(file, &path)?;
            File::open(&self.path)?.sync_all()
        };
        store().map_err(Error::file(&path))
    }

    /// Waits until no other command holds the file, and then reads it.
    pub async fn lock<T: Stored + Default>(&self) -> Result<Locked<T>> {
        // The file itself cannot carry the lock, because saving replaces it.
        let path = self.path.join(T::FILE).with_extension("lock");
        let lock = async {
            let file = File::options().create(true).append(true).mode(0o600).open(&path)?;
            tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
        };
        let lock = lock.await.map_err(Error::file(&path))?;
        Ok(Locked { value: self.load()?.unwrap_or_default(), folder: Self { path: self.path.clone() }, _lock: lock })
    }
}

fn decode<T: Stored>(text: &str) -> meshline::Result<T> {
    let saved = Object::parse(text.trim_start_matches('\u{FEFF}').as_bytes())?.into_owned();
    match saved.integer("version")? {
        VERSION => T::read(&saved),
        other => Err(Rejection::bad_request(format!("its version is {other}, but this program reads {VERSION}"))),
    }
}

/// A file's content, which no other command can change until this is dropped.
pub(super) struct Locked<T> {
    value: T,
    folder: Folder,
    _lock: File,
}

impl<T: Stored> Locked<T> {
    pub fn save(&self) -> Result<()> {
        self.folder.store(&self.value, |file, path| file.persist(path))
    }
}

impl<T> Deref for Locked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Locked<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
