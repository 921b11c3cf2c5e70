//! Reads the output of `cpuid -r`, and passes over any other text around it.

use std::collections::BTreeMap;
use std::fmt;

use kpmu::hal::x86::Leaf;
use kpmu::model::x86::Leaves;

/// The leaves that a driver reads, each with its number of subleaves. A dump has many more.
const WANTED: [(u32, u32); 16] = [
    (0x0, 1),
    (0x1, 1),
    (0x4, 8),
    (0x6, 1),
    (0x7, 2),
    (0xa, 1),
    (0xb, 8),
    (0x1a, 1),
    (0x1f, 8),
    (0x23, 2),
    (0x8000_0000, 1),
    (0x8000_0001, 1),
    (0x8000_0007, 1),
    (0x8000_0008, 1),
    (0x8000_001e, 1),
    (0x8000_0022, 1),
];
const BRAND: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];

/// One logical CPU of a dump.
#[derive(Debug, PartialEq, Eq)]
pub struct Cpu {
    pub number: u32,
    answers: BTreeMap<(u32, u32), Leaf>,
}

/// Why a dump cannot be read. Lines count from 1.
#[derive(Debug, PartialEq, Eq)]
pub enum Problem {
    NoLeaves,
    BadLine { line: usize, lacks: &'static str },
    Contradiction { line: usize, leaf: u32 },
    RepeatedCpu { line: usize, cpu: u32 },
    MissingLeaf { cpu: u32, leaf: u32 },
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLeaves => write!(f, "it has no raw CPUID leaves: make it with `cpuid -r`"),
            Self::BadLine { line, lacks } => {
                write!(f, "line {line} is cut or damaged: it has no valid {lacks}")
            }
            Self::Contradiction { line, leaf } => {
                write!(
                    f,
                    "line {line} gives leaf {leaf:#x} again, with other values"
                )
            }
            Self::RepeatedCpu { line, cpu } => {
                write!(
                    f,
                    "line {line} begins CPU {cpu} again: give one dump at a time"
                )
            }
            Self::MissingLeaf { cpu, leaf } => {
                write!(f, "CPU {cpu} has no leaf {leaf:#x}: the dump is incomplete")
            }
        }
    }
}

impl std::error::Error for Problem {}

impl Cpu {
    pub fn leaves(&self) -> Leaves {
        let is_wanted = |(leaf, sub)| WANTED.iter().any(|&(it, subs)| it == leaf && sub < subs);
        let wanted = self.answers.iter().filter(|(key, _)| is_wanted(**key));
        wanted.fold(Leaves::default(), |leaves, (&(leaf, sub), it)| {
            leaves.with(leaf, sub, [it.eax, it.ebx, it.ecx, it.edx])
        })
    }

    /// Its brand string, or else its vendor's.
    pub fn name(&self) -> String {
        let brand = BRAND.iter().filter_map(|&leaf| self.get(leaf));
        let brand = text(brand.flat_map(|it| [it.eax, it.ebx, it.ecx, it.edx]));
        match self.get(0) {
            Some(it) if brand.is_empty() => text([it.ebx, it.edx, it.ecx].into_iter()),
            _ => brand,
        }
    }

    /// A leaf that decides what the PMU is, which the CPU has and the dump leaves out.
    pub fn gap(&self) -> Option<u32> {
        let is_promised = |leaf: u32| {
            let highest = self.get(leaf & 0x8000_0000).map_or(0, |it| it.eax);
            leaf <= highest && leaf >> 16 == highest >> 16
        };
        let decisive = [0xa, 0x8000_0001, 0x8000_0022];
        (decisive.into_iter()).find(|&leaf| is_promised(leaf) && self.get(leaf).is_none())
    }

    fn get(&self, leaf: u32) -> Option<&Leaf> {
        self.answers.get(&(leaf, 0))
    }
}

/// The printable words in some registers.
fn text(registers: impl Iterator<Item = u32>) -> String {
    let bytes: Vec<u8> = registers.flat_map(u32::to_le_bytes).collect();
    let words = (bytes.split(|byte| !byte.is_ascii_graphic())).filter(|word| !word.is_empty());
    (words.map(String::from_utf8_lossy).collect::<Vec<_>>()).join(" ")
}

/// The CPUs in a dump, in order of their numbers.
pub fn parse(bytes: &[u8]) -> Result<Vec<Cpu>, Problem> {
    // All that matters is ASCII, so dropping the rest deals with UTF-16 and byte-order marks.
    let ascii = bytes.iter().filter(|byte| matches!(byte, 1..0x80));
    let text: String = ascii
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect();
    let text = text.replace("\r\n", "\n");
    let mut cpus = BTreeMap::<u32, BTreeMap<_, _>>::new();
    let mut current = 0;
    for (line, content) in (1..).zip(text.split_inclusive(['\n', '\r'])) {
        if let Some(cpu) = heading(content) {
            if cpus.insert(cpu, BTreeMap::new()).is_some() {
                return Err(Problem::RepeatedCpu { line, cpu });
            }
            current = cpu;
        } else if let Some(parsed) = answer(content) {
            let (key, leaf) = parsed.map_err(|lacks| Problem::BadLine { line, lacks })?;
            let old = cpus.entry(current).or_default().insert(key, leaf);
            // Some old CPUs hand out a cache descriptor leaf in instalments.
            if old.is_some_and(|old| old != leaf) && WANTED.iter().any(|it| it.0 == key.0) {
                return Err(Problem::Contradiction { line, leaf: key.0 });
            }
        }
    }
    if cpus.values().all(BTreeMap::is_empty) {
        return Err(Problem::NoLeaves);
    }
    cpus.into_iter().map(complete).collect()
}

fn complete((cpu, answers): (u32, BTreeMap<(u32, u32), Leaf>)) -> Result<Cpu, Problem> {
    match (0..=1).find(|&leaf| !answers.contains_key(&(leaf, 0))) {
        Some(leaf) => Err(Problem::MissingLeaf { cpu, leaf }),
        None => Ok(Cpu {
            number: cpu,
            answers,
        }),
    }
}

/// `CPU 3:`, or `CPU:` from `cpuid -1`.
fn heading(line: &str) -> Option<u32> {
    match line.trim().strip_prefix("cpu")?.strip_suffix(':')?.trim() {
        "" => Some(0),
        number => number.parse().ok(),
    }
}

/// A leaf and subleaf with their registers, or the name of the first part that is amiss.
type Answer = Result<((u32, u32), Leaf), &'static str>;

/// `0x00000007 0x00: eax=0x00000000 ebx=…`, or `None` for other text. Old versions of `cpuid`
/// print no subleaf.
fn answer(line: &str) -> Option<Answer> {
    let (key, registers) = line.split_once(':')?;
    let mut key = key.split_whitespace();
    let leaf = hex(key.next()?)?;
    if !registers.contains("x=") {
        return None;
    }
    let subleaf = key.next().map_or(Some(0), hex).ok_or("subleaf");
    Some(subleaf.and_then(|subleaf| Ok(((leaf, subleaf), values(registers)?))))
}

fn values(registers: &str) -> Result<Leaf, &'static str> {
    let mut words = registers.split_whitespace();
    let mut next = |name: &'static str| {
        let value = words
            .next()
            .and_then(|word| word.strip_prefix(name)?.strip_prefix('='));
        // A short number at the very end of the text is one that was cut.
        let is_whole = |value: &&str| value.len() == 10 || !registers.ends_with(value);
        value.filter(is_whole).and_then(hex).ok_or(name)
    };
    Ok([next("eax")?, next("ebx")?, next("ecx")?, next("edx")?].into())
}

fn hex(word: &str) -> Option<u32> {
    let digits = word.strip_prefix("0x").filter(|it| !it.starts_with('+'))?;
    u32::from_str_radix(digits, 16).ok()
}
