//! A link that lists what it loads, and the comparison of two such links.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectComdat, ObjectSymbol};

use super::clang::Clang;
use crate::files::{self, Contents};
use crate::{Failure, archive};

/// A file, or a member of an archive.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Loaded {
    pub path: PathBuf,
    pub member: Option<OsString>,
}

impl Loaded {
    /// From a line of the list: `file`, `(archive)member` from GNU ld, or `archive(member)` from the others.
    fn parse(line: &[u8]) -> Option<Self> {
        let split = |text: &'_ [u8], mark: u8| text.iter().rposition(|&byte| byte == mark);
        let (path, member) = match line {
            _ if Path::new(OsStr::from_bytes(line)).is_file() => (line, None),
            [b'(', rest @ ..] if let Some(end) = split(rest, b')') => (&rest[..end], Some(&rest[end + 1..])),
            [rest @ .., b')'] if let Some(end) = split(rest, b'(') => (&rest[..end], Some(&rest[end + 1..])),
            _ => return None,
        };
        let path = PathBuf::from(OsStr::from_bytes(path));
        path.is_file().then(|| Self { path, member: member.map(|name| OsStr::from_bytes(name).into()) })
    }

    pub fn name(&self) -> PathBuf {
        self.member.as_ref().map_or_else(|| self.path.clone(), |member| self.path.join(member))
    }
}

/// A link that has succeeded.
pub struct Listing {
    /// In the linker's order.
    pub loaded: Vec<Loaded>,
    /// Whether it printed nothing but the list, so that the user has missed nothing.
    pub was_silent: bool,
    contents: BTreeMap<PathBuf, Contents>,
    /// The shared libraries that the output needs, which `--as-needed` chooses by place.
    libraries: Vec<Vec<u8>>,
}

/// The bytes of each file and member. The list cannot tell members of one name apart, so there may be several.
pub type Objects<'a> = HashMap<Loaded, Vec<&'a [u8]>>;

impl Listing {
    /// Links with `words`, and shows nothing. `None` if that fails.
    pub fn record(clang: &Clang, words: &[OsString], product: &Path, scratch: &Path) -> Result<Option<Self>, Failure> {
        let output = clang.run_quietly(&[words, &["-Wl,-t,-t".into()]].concat(), scratch)?;
        if !output.status.success() {
            return Ok(None);
        }
        let mut listing = Self {
            loaded: Vec::new(),
            was_silent: output.stderr.is_empty(),
            contents: BTreeMap::new(),
            libraries: needed_libraries(product).unwrap_or_default(),
        };
        for line in output.stdout.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
            match Loaded::parse(line) {
                Some(loaded) => listing.add(loaded)?,
                None => listing.was_silent = false,
            }
        }
        Ok(Some(listing))
    }

    fn add(&mut self, loaded: Loaded) -> Result<(), Failure> {
        if !self.contents.contains_key(&loaded.path) {
            self.contents.insert(loaded.path.clone(), files::load(&loaded.path)?);
        }
        match &loaded.member {
            Some(member) if self.contents[&loaded.path].starts_with(&object::archive::THIN_MAGIC) => {
                let beside = loaded.path.with_file_name(member);
                self.add(Loaded { path: if beside.is_file() { beside } else { member.into() }, member: None })?
            }
            _ => self.loaded.push(loaded),
        }
        Ok(())
    }

    pub fn objects(&self) -> Result<Objects<'_>, Failure> {
        let mut objects = Objects::new();
        for (path, bytes) in &self.contents {
            objects.insert(Loaded { path: path.clone(), member: None }, vec![&bytes[..]]);
            for member in archive::members(path, bytes)? {
                let loaded = Loaded { path: path.clone(), member: Some(OsStr::from_bytes(member.name).into()) };
                objects.entry(loaded).or_default().push(member.bytes);
            }
        }
        Ok(objects)
    }

    /// Whether an input is a linker script that may define symbols. Those of the C library only name files.
    pub fn has_assignments(&self) -> bool {
        let binary: [&[u8]; 3] = [&object::elf::ELFMAG, &object::archive::MAGIC, &object::archive::THIN_MAGIC];
        let is_script = |bytes: &&Contents| !binary.iter().any(|magic| bytes.starts_with(magic));
        self.contents.values().filter(is_script).any(|script| script.contains(&b'='))
    }

    /// How `second` chose otherwise than this link, if it did. The inputs that are `merged` count as one.
    pub fn difference(&self, second: &Self, merged: &HashSet<&Loaded>) -> Result<Option<String>, Failure> {
        let [before, after] = [self, second].map(|listing| listing.loaded.iter().collect::<HashSet<_>>());
        let is_surprise = |loaded: &&Loaded| match (before.contains(loaded), after.contains(loaded)) {
            (true, true) => merged.contains(loaded),
            _ => !merged.contains(loaded),
        };
        if self.libraries != second.libraries {
            return Ok(Some("which shared libraries are needed".into()));
        }
        if let Some(loaded) = self.loaded.iter().chain(&second.loaded).find(is_surprise) {
            return Ok(Some(format!("whether `{}` is linked", loaded.name().display())));
        }
        let (before, after) = (self.definitions()?, second.definitions()?);
        let has_moved = |name: &&[u8]| {
            let (old, new) = (before[name].from, after.get(name).map(|definition| definition.from));
            new.is_some_and(|new| new != old && !(merged.contains(old) && merged.contains(new)))
        };
        let moved = before.keys().copied().filter(has_moved).min();
        Ok(moved.map(|name| format!("which `{}` is linked", String::from_utf8_lossy(name))))
    }

    /// Where each symbol comes from: the first of its strongest definitions. Copies in groups are all alike.
    fn definitions(&self) -> Result<HashMap<&[u8], Definition<'_>>, Failure> {
        let (objects, mut chosen) = (self.objects()?, HashMap::<_, Definition>::new());
        for from in &self.loaded {
            let parse = |bytes| ElfFile64::<LittleEndian>::parse(bytes).ok();
            let files = objects.get(from).into_iter().flatten().copied().filter_map(parse);
            for file in files.filter(|file| file.kind() == object::ObjectKind::Relocatable) {
                let grouped: HashSet<_> = file.comdats().flat_map(|group| group.sections()).collect();
                for symbol in file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined()) {
                    let is_grouped = symbol.section_index().is_some_and(|section| grouped.contains(&section));
                    let (Ok(name), false) = (symbol.name_bytes(), is_grouped) else { continue };
                    let strength = u8::from(!symbol.is_weak()) + u8::from(!symbol.is_weak() && !symbol.is_common());
                    if chosen.get(name).is_none_or(|earlier| earlier.strength < strength) {
                        chosen.insert(name, Definition { from, strength });
                    }
                }
            }
        }
        Ok(chosen)
    }
}

fn needed_libraries(product: &Path) -> Option<Vec<Vec<u8>>> {
    let bytes = product.is_file().then(|| files::load(product))?.ok()?;
    let file = ElfFile64::<LittleEndian>::parse(&bytes[..]).ok()?;
    file.import_libraries().ok()?.map(|library| Some(library.ok()?.name().to_vec())).collect()
}

struct Definition<'a> {
    from: &'a Loaded,
    /// Weak, common and ordinary, in rising order.
    strength: u8,
}
