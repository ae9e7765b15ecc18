//! Static libraries.

use std::io::Cursor;
use std::path::Path;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember};
use object::read::archive::{ArchiveFile, ArchiveMember};

use crate::{Failure, files};

/// A file in an archive.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a [u8],
    /// Empty in a thin archive, where the name is a path.
    pub bytes: &'a [u8],
}

/// The members of the file at `path`, which holds `bytes`. What is no archive has none.
pub fn members<'a>(path: &Path, bytes: &'a [u8]) -> Result<Vec<Member<'a>>, Failure> {
    if !bytes.starts_with(&object::archive::MAGIC) && !bytes.starts_with(&object::archive::THIN_MAGIC) {
        return Ok(Vec::new());
    }
    let view = |member: ArchiveMember<'a>| Ok(Member { name: member.name(), bytes: member.data(bytes)? });
    let members = ArchiveFile::parse(bytes).and_then(|file| file.members().map(|member| view(member?)).collect());
    members.map_err(|error| Failure::new(format_args!("the archive `{}` is damaged: {error}", path.display())))
}

/// Writes an archive of `members`, with an index of their symbols.
pub fn save(path: &Path, members: &[Member]) -> Result<(), Failure> {
    let name = |member: &Member| String::from_utf8_lossy(member.name).into_owned();
    let members: Vec<_> = members
        .iter()
        .map(|member| NewArchiveMember::new(member.bytes, &DEFAULT_OBJECT_READER, name(member)))
        .collect();
    let mut archive = Cursor::new(Vec::new());
    ar_archive_writer::write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, false, None)
        .map_err(|error| Failure::io("write", path, &error))?;
    files::save(path, archive.get_ref())
}
