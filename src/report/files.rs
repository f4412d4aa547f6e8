//! Files that are replaced whole or not at all.

use crate::failure::Failure;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, IntoInnerError, Read, Seek, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub const WRITTEN_BY_ADVISE: &str = "# Written by herdsim advise, which replaces any file that starts with this line.";

/// What a file holds. Only one of the same kind is ever replaced, since any other may be the user's own.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A table of results with this column.
    Table(&'static str),
    HistogramLog,
    Page,
    Junit,
    Scenario,
    /// A scenario that starts with this line.
    Marked(&'static str),
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Table(_) => "a table of results that herdsim wrote",
            Self::HistogramLog => "a histogram log that herdsim wrote",
            Self::Page => "a report that herdsim wrote",
            Self::Junit => "a JUnit report",
            Self::Scenario => "empty",
            Self::Marked(_) => "a scenario that this command wrote",
        }
    }

    fn fits(self, path: &Path) -> io::Result<bool> {
        let mut start = Vec::new();
        File::open(path)?.take(8_192).read_to_end(&mut start)?;
        let start = encoding_rs::UTF_8.decode(&start).0.to_lowercase();
        Ok(start.trim().is_empty()
            || match self {
                Self::Table(column) => {
                    start.lines().any(|line| ["scenario", "strategy", column].iter().all(|name| line.contains(name)))
                }
                Self::HistogramLog => start.starts_with(&super::histogram_log::FIRST_LINE.to_lowercase()),
                Self::Page => start.contains(" · herdsim</title>"),
                Self::Junit => start.trim_start().starts_with('<') && start.contains("<testsuite"),
                Self::Scenario => false,
                Self::Marked(line) => start.starts_with(&line.to_lowercase()),
            })
    }
}

/// A file that is being written beside its destination. It has no name until it is published, so however the
/// process ends, the destination is untouched and nothing is left behind.
pub struct Draft {
    destination: PathBuf,
    file: BufWriter<File>,
}

impl Draft {
    /// Call it before the long work, so that a folder that cannot be written is found out at once.
    pub fn open(destination: PathBuf, kind: Kind) -> Result<Self, Failure> {
        let create = || {
            if destination.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            // Renaming over a device such as /dev/stdout would replace the device itself.
            if destination.exists() && !destination.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            if destination.exists() && !kind.fits(&destination)? {
                let cause =
                    format!("this would overwrite a file that is not {}: move it, or write elsewhere", kind.name());
                return Err(io::Error::other(cause));
            }
            fs::create_dir_all(folder_of(&destination))?;
            tempfile::tempfile_in(folder_of(&destination))
        };
        match create() {
            Ok(file) => Ok(Self { destination, file: BufWriter::with_capacity(1 << 16, file) }),
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                Err(Failure::Run(cannot_write(&destination, &cause).to_string()))
            }
            Err(cause) => Err(Failure::Input(cannot_write(&destination, &cause).to_string())),
        }
    }

    /// Writes a whole file at once.
    pub fn save(destination: PathBuf, kind: Kind, text: &str) -> Result<(), Failure> {
        let mut draft = Self::open(destination, kind)?;
        draft.write_all(text.as_bytes())?;
        Ok(Self::publish([draft])?)
    }

    /// Puts the file in place, and says so, unless something is there already.
    pub fn publish_if_new(self) -> io::Result<bool> {
        let (destination, file) = self.finish()?;
        match file.persist_noclobber(&destination) {
            Err(cause) if cause.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            other => other.map(|_| true).map_err(|cause| cannot_write(&destination, &cause.error)),
        }
    }

    /// Copies it to a name of its own, from which it can be renamed.
    fn finish(self) -> io::Result<(PathBuf, NamedTempFile)> {
        let Self { destination, file } = self;
        let copy = || {
            let mut file = file.into_inner().map_err(IntoInnerError::into_error)?;
            // tempfile's own files are private, and results should have the usual permissions.
            let mut named = tempfile::Builder::new()
                .prefix(".herdsim-")
                .make_in(folder_of(&destination), |path| File::create_new(path))?;
            file.rewind()?;
            io::copy(&mut file, named.as_file_mut())?;
            Ok(named)
        };
        let named = copy().map_err(|cause| cannot_write(&destination, &cause))?;
        Ok((destination, named))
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

/// Refuses to write over a file that the command reads, or to write two things into one file.
pub fn keep_apart<'a>(
    outputs: impl IntoIterator<Item = PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), Failure> {
    let mut taken: HashSet<PathBuf> = inputs.into_iter().filter_map(|input| input.canonicalize().ok()).collect();
    match outputs.into_iter().find(|output| resolve(output).is_some_and(|output| !taken.insert(output))) {
        Some(output) => Err(Failure::Input(format!(
            "this would overwrite {}, which the command also uses: write elsewhere with --out or --junit, or read a copy",
            output.display()
        ))),
        None => Ok(()),
    }
}

/// The way to `path` from the folder `home`, as a scenario there would write it.
pub fn relative(path: &Path, home: &Path) -> io::Result<String> {
    let (Some(path), Some(home)) = (resolve(path), resolve(&Path::new(".").join(home))) else {
        return Err(io::Error::other("cannot find the working directory"));
    };
    Ok(pathdiff::diff_paths(&path, home).unwrap_or(path).to_string_lossy().into())
}

/// Where a path will lead once its folders have been created.
fn resolve(path: &Path) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        if part == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Some(resolved)
}
