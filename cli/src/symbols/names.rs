//! Function names from the symbol table, and inlined calls and source lines from DWARF.

use std::borrow::Cow;
use std::cell::OnceCell;

use addr2line::gimli::{Dwarf, EndianSlice, RunTimeEndian, SectionId};
use object::{
    Architecture, CompressedData, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind,
};

use crate::ui::printable;

type Reader = EndianSlice<'static, RunTimeEndian>;

struct Symbol {
    start: u64,
    end: u64,
    name: &'static [u8],
    demangled: OnceCell<String>,
}

/// A function that is active at an address.
pub struct Frame {
    pub function: String,
    /// `file:line` of the address, or of the call to the next inlined function.
    pub line: Option<String>,
}

pub struct Names {
    /// By address, without overlap.
    symbols: Vec<Symbol>,
    /// Their starts again, packed tightly for searching.
    starts: Vec<u64>,
    sections: Vec<(&'static str, CompressedData<'static>)>,
    endian: RunTimeEndian,
    pub has_debug_information: bool,
    /// Parsed at first use: `convert` never needs it.
    debug: OnceCell<Option<addr2line::Context<Reader>>>,
}

impl Names {
    pub fn new(file: &object::File<'static>) -> Self {
        // The debug sections of an object file mean nothing until they are relocated.
        let is_linked = file.kind() != ObjectKind::Relocatable;
        let sections: Vec<_> = file
            .sections()
            .filter(|_| is_linked)
            .filter_map(|section| Some((section.name().ok()?, section.compressed_data().ok()?)))
            .collect();
        let symbols = symbols(file);
        Self {
            starts: symbols.iter().map(|symbol| symbol.start).collect(),
            symbols,
            has_debug_information: sections
                .iter()
                .any(|(name, _)| *name == SectionId::DebugInfo.name()),
            sections,
            endian: match file.is_little_endian() {
                true => RunTimeEndian::Little,
                false => RunTimeEndian::Big,
            },
            debug: OnceCell::new(),
        }
    }

    pub fn is_stripped(&self) -> bool {
        self.symbols.is_empty()
    }

    /// The function at a link address, and then those inlined into it. Empty if there is none.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = self.debug_frames(address).unwrap_or_default();
        frames.reverse();
        // The symbol has the whole path even where DWARF holds line tables only.
        if let Some(function) = self.function(address) {
            match frames.first_mut() {
                Some(outermost) => outermost.function = function,
                None => frames.push(Frame {
                    function,
                    line: None,
                }),
            }
        }
        frames.retain(|frame| !frame.function.is_empty());
        frames
    }

    /// The number of the symbol that covers a link address.
    pub fn symbol_at(&self, address: u64) -> Option<usize> {
        let after = self.starts.partition_point(|&start| start <= address);
        after
            .checked_sub(1)
            .filter(|&at| address < self.symbols[at].end)
    }

    fn function(&self, address: u64) -> Option<String> {
        let symbol = &self.symbols[self.symbol_at(address)?];
        let first_time = || demangle(String::from_utf8_lossy(symbol.name));
        Some(symbol.demangled.get_or_init(first_time).clone())
    }

    fn debug_frames(&self, address: u64) -> Option<Vec<Frame>> {
        let debug = self.debug.get_or_init(|| self.parse_debug()).as_ref()?;
        let mut found = debug.find_frames(address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let name = frame
                .function
                .as_ref()
                .and_then(|name| name.raw_name().ok());
            let line = frame
                .location
                .and_then(|at| Some(format!("{}:{}", at.file?, at.line?)));
            frames.push(Frame {
                function: name.map(demangle).unwrap_or_default(),
                line: line.as_deref().map(printable),
            });
        }
        Some(frames)
    }

    fn parse_debug(&self) -> Option<addr2line::Context<Reader>> {
        let load = |id: SectionId| {
            let section = self.sections.iter().find(|(name, _)| *name == id.name());
            let bytes = match section.map(|(_, data)| data.decompress()).transpose()? {
                Some(Cow::Borrowed(bytes)) => bytes,
                Some(Cow::Owned(bytes)) => bytes.leak(),
                None => &[],
            };
            object::Result::Ok(EndianSlice::new(bytes, self.endian))
        };
        addr2line::Context::from_dwarf(Dwarf::load(load).ok()?).ok()
    }
}

/// Only mangled names are tried: to a C++ demangler, the C function `f` is the type `float`.
fn demangle(name: Cow<'_, str>) -> String {
    match name.starts_with("_Z") || name.starts_with("_R") {
        true => printable(&addr2line::demangle_auto(name, None)),
        false => printable(&name),
    }
}

/// Functions, and the assembly labels outside them. A label runs to the next symbol.
fn symbols(file: &object::File<'static>) -> Vec<Symbol> {
    let mut found: Vec<_> = file
        .symbols()
        .filter_map(|symbol| code_symbol(file, &symbol))
        .collect();
    found.sort_by_key(|(symbol, rank)| (symbol.start, *rank));
    let mut symbols: Vec<Symbol> = Vec::new();
    let mut function_end = 0;
    for (symbol, (is_label, _)) in found {
        let is_alias = symbols
            .last()
            .is_some_and(|last| last.start == symbol.start);
        if is_alias || symbol.start < function_end {
            continue;
        }
        if !is_label {
            function_end = symbol.end;
        }
        symbols.push(symbol);
    }
    symbols
}

/// A symbol in code, and its rank among others at its address: sized first, then global.
fn code_symbol(
    file: &object::File<'static>,
    symbol: &object::Symbol<'static, '_>,
) -> Option<(Symbol, (bool, bool))> {
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let name = symbol.name_bytes().ok()?;
    let is_code = match file.kind() {
        ObjectKind::Relocatable => section.name() == Ok(".text"),
        _ => symbol.kind() == SymbolKind::Text || section.kind() == object::SectionKind::Text,
    };
    let is_named = matches!(
        symbol.kind(),
        SymbolKind::Text | SymbolKind::Label | SymbolKind::Unknown
    ) && !(name.is_empty() || name.starts_with(b"$") || name.starts_with(b".L"));
    let is_thumb_capable = file.architecture() == Architecture::Arm;
    let start = symbol.address() & !u64::from(is_thumb_capable);
    let end = match symbol.size() {
        0 => section.address().saturating_add(section.size()),
        size => start.saturating_add(size),
    };
    let rank = (symbol.size() == 0, !symbol.is_global());
    (is_code && is_named && start < end).then_some((
        Symbol {
            start,
            end,
            name,
            demangled: OnceCell::new(),
        },
        rank,
    ))
}
