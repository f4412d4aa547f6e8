//! Files that are replaced whole or not at all.

use crate::failure::Failure;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A file that is being written beside its destination. If it is dropped, the destination is untouched.
pub struct Draft {
    destination: PathBuf,
    file: BufWriter<NamedTempFile>,
}

impl Draft {
    /// Call it before the long work, so that a folder that cannot be written is found out at once.
    pub fn open(destination: PathBuf) -> Result<Self, Failure> {
        let create = || {
            if destination.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            // Renaming over a device such as /dev/stdout would replace the device itself.
            if destination.exists() && !destination.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            fs::create_dir_all(folder_of(&destination))?;
            // tempfile's own files are private, and results should have the usual permissions.
            tempfile::Builder::new().prefix(".herdsim-").make_in(folder_of(&destination), |path| File::create_new(path))
        };
        match create() {
            Ok(file) => Ok(Self { destination, file: BufWriter::with_capacity(1 << 16, file) }),
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                Err(Failure::Run(cannot_write(&destination, &cause).to_string()))
            }
            Err(cause) => Err(Failure::Input(cannot_write(&destination, &cause).to_string())),
        }
    }

    /// Puts the file in place, and says so, unless something is there already.
    pub fn publish_if_new(self) -> io::Result<bool> {
        let (destination, file) = self.finish()?;
        match file.persist_noclobber(&destination) {
            Err(cause) if cause.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|_| true).map_err(|cause| cannot_write(&destination, &cause.error)),
        }
    }

    fn finish(self) -> io::Result<(PathBuf, NamedTempFile)> {
        let file = self.file.into_inner().map_err(|cause| cannot_write(&self.destination, cause.error()))?;
        Ok((self.destination, file))
    }

    /// Puts finished files of one folder in place together.
    pub fn publish(drafts: impl IntoIterator<Item = Self>) -> io::Result<()> {
        let finished = drafts.into_iter().map(Self::finish).collect::<io::Result<Vec<_>>>()?;
        // Two runs into one folder take turns, where the system can lock a folder, so that their files do not mix.
        let folder = finished.first().and_then(|(destination, _)| File::open(folder_of(destination)).ok());
        let _turn = folder.filter(|folder| folder.lock().is_ok());
        for (destination, file) in finished {
            file.persist(&destination).map_err(|cause| cannot_write(&destination, &cause.error))?;
        }
        Ok(())
    }
}

impl Write for Draft {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|cause| cannot_write(&self.destination, &cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|cause| cannot_write(&self.destination, &cause))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn cannot_write(path: &Path, cause: &io::Error) -> io::Error {
    // tempfile appends the name of the draft, which means nothing to the user.
    let cause = cause.to_string();
    io::Error::other(format!("cannot write {}: {}", path.display(), cause.split(" at path ").next().unwrap_or(&cause)))
}
