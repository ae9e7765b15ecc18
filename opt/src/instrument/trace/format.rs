//! The file of a trace, which `docs/instrumentation/trace.md` describes: its layout, and its reader.

use std::collections::{BTreeMap, BTreeSet};

use hardie_ir::Error;

pub const MAGIC: &[u8; 8] = b"HARDIETR";
pub const VERSION: u32 = 1;

/// The size of the file's header. Chunks start at multiples of it, and have such sizes.
pub const UNIT: i64 = 64;

/// The offsets in the file's header.
pub mod header {
    pub const VERSION: i64 = 8;
    pub const PROCESS: i64 = 12;
    pub const CLAIMED: i64 = 16;
    pub const THREADS: i64 = 24;
    pub const HAS_EXITED: i64 = 28;
    pub const IS_CUT: i64 = 32;
}

/// The offsets in a chunk.
pub mod chunk {
    pub const SIZE: i64 = 0;
    pub const THREAD: i64 = 4;
    pub const IS_FORKED: i64 = 8;
    pub const EVENTS: i64 = 12;
}

/// The low three bits of an event's first byte.
pub mod tag {
    pub const NUMBER: u8 = 1;
    pub const ADDRESS: u8 = 2;
    pub const ENTER: u8 = 3;
    pub const LEAVE: u8 = 4;
    pub const BACK: u8 = 5;
    pub const LAND: u8 = 6;
    pub const MODULE: u8 = 7;
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// A number, or a whole address.
    Operand(u64),
    Enter {
        function: u64,
    },
    Leave,
    Back {
        abandoned: u64,
    },
    Land {
        abandoned: u64,
        landing: u64,
    },
    Module {
        fingerprint: u64,
        has_addresses: bool,
    },
}

/// What one thread has logged.
#[derive(Default)]
pub struct Thread<'a> {
    /// Whether it is the child of a `fork`, which starts inside its parent's calls.
    pub is_forked: bool,
    chunks: Vec<&'a [u8]>,
}

/// The file that a traced program has written.
pub struct Log<'a> {
    pub(super) threads: BTreeMap<u32, Thread<'a>>,
    /// Why the log ends before the program did, if it does.
    pub early_end: Option<&'static str>,
}

pub fn damaged(what: &str) -> Error {
    Error::new(format!("the log is damaged: {what}"))
}

fn word<const N: usize>(bytes: &[u8], offset: i64) -> Option<[u8; N]> {
    bytes.get(offset as usize..)?.first_chunk().copied()
}

fn half(bytes: &[u8], offset: i64) -> Option<u32> {
    word(bytes, offset).map(u32::from_le_bytes)
}

impl<'a> Log<'a> {
    /// Reads the header, and sorts the chunks by thread.
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        if !bytes.starts_with(MAGIC) {
            return Err(Error::new("this is not a log of `--instrument=trace`"));
        }
        if let Some(version) = half(bytes, header::VERSION).filter(|&version| version != VERSION) {
            return Err(Error::new(format!("the log has format version {version}, but this hardie reads {VERSION}")));
        }
        let Some((head, mut rest)) = bytes.split_at_checked(UNIT as usize) else {
            return Err(Error::new("the log ends early: the file is cut short within its header"));
        };
        let is_short = word(head, header::CLAIMED).map(u64::from_le_bytes) > Some(bytes.len() as u64);
        let reasons = [
            (
                half(head, header::IS_CUT) != Some(0),
                "the program reached HARDIE_TRACE_LIMIT, or could not go on writing",
            ),
            (is_short, "the file is cut short"),
            (
                half(head, header::HAS_EXITED) == Some(0),
                "the program crashed, was killed, skipped `exit`, or still runs",
            ),
        ];
        let early_end = reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        let mut threads: BTreeMap<u32, Thread> = BTreeMap::new();
        while let [Some(size), Some(number), Some(is_forked)] =
            [chunk::SIZE, chunk::THREAD, chunk::IS_FORKED].map(|offset| half(rest, offset))
        {
            if i64::from(size) % UNIT != 0 || (size as usize > rest.len() && !is_short) {
                return Err(damaged("a chunk has an impossible size"));
            }
            // A thread may have claimed a chunk and not got to write it.
            let (own, others) = rest.split_at(rest.len().min(size.max(UNIT as u32) as usize));
            let events = &own[chunk::EVENTS as usize..];
            if size != 0 && number != 0 {
                let thread = threads.entry(number).or_default();
                thread.is_forked = is_forked != 0;
                thread.chunks.push(events);
            } else if events.iter().any(|&byte| byte != 0) {
                return Err(damaged("a chunk has events, but no size or no thread"));
            }
            rest = others;
        }
        Ok(Self { threads, early_end })
    }

    /// The fingerprints of the modules that have run, sorted.
    pub fn modules(&self) -> Vec<u64> {
        let events = self.threads.values().flat_map(|thread| thread.events().map_while(Result::ok));
        let named = events.filter_map(|event| match event {
            Event::Module { fingerprint, .. } => Some(fingerprint),
            _ => None,
        });
        named.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl Thread<'_> {
    pub fn events(&self) -> impl Iterator<Item = Result<Event, Error>> {
        let mut words = self.chunks.iter().flat_map(|&(mut rest)| std::iter::from_fn(move || next_word(&mut rest)));
        let mut address = 0u64;
        std::iter::from_fn(move || {
            let (tag, payload) = words.next()?;
            let second = match tag {
                tag::LAND | tag::MODULE => match words.next()? {
                    (tag::NUMBER, number) => number,
                    _ => return Some(Err(damaged("an event lacks its second half"))),
                },
                _ => 0,
            };
            Some(Ok(match tag {
                tag::NUMBER => Event::Operand(payload),
                tag::ADDRESS => {
                    address = address.wrapping_add(payload >> 1 ^ (payload & 1).wrapping_neg());
                    Event::Operand(address)
                }
                tag::ENTER => Event::Enter { function: payload },
                tag::LEAVE => Event::Leave,
                tag::BACK => Event::Back { abandoned: payload },
                tag::LAND => Event::Land { abandoned: payload, landing: second },
                tag::MODULE => Event::Module { fingerprint: second, has_addresses: payload != 0 },
                _ => return Some(Err(damaged("it holds bytes that are no event"))),
            }))
        })
    }
}

/// The next tag and payload in a chunk. What is no word gets the tag 0.
fn next_word(rest: &mut &[u8]) -> Option<(u8, u64)> {
    let &first = rest.split_off_first()?;
    if first == 0 {
        return std::mem::take(rest).iter().any(|&byte| byte != 0).then_some((0, 0));
    }
    let (mut payload, mut last) = (u64::from(first >> 3 & 15), first);
    for shift in (4..64).step_by(7) {
        if last < 0x80 {
            break;
        }
        // No word ends in a zero, so this one was being written when the program died.
        last = *rest.split_off_first().filter(|&&byte| byte != 0)?;
        payload |= u64::from(last & 0x7f) << shift;
    }
    Some((if last < 0x80 { first & 7 } else { 0 }, payload))
}
