//! Small ELF files made to order, so that tests need no cross toolchain.

use kpmu::wire::{Identity, Image};

pub const FUNCTION_SIZE: u64 = 0x40;
/// In the first function, these bytes are an inlined call of `spin`.
pub const INLINED: std::ops::Range<u64> = 0x10..0x20;
const TEXT_OFFSET: u64 = 0x1000;

#[derive(Clone)]
pub struct Program {
    /// The link address of the first function. The others follow it, and then read-only data.
    pub text: u64,
    pub functions: Vec<String>,
    pub machine: u16,
    /// The ELF file type: 1 object, 2 executable, 3 position-independent.
    pub kind: u16,
    pub links_kpmu: bool,
    /// What the code is made of. Another value is another build.
    pub filler: u8,
    /// Bytes of read-only data before kpmu's anchor.
    pub data: usize,
    pub build_id: Option<[u8; 20]>,
    pub stripped: bool,
    pub debug: bool,
}

impl Program {
    pub fn new(text: u64, functions: &[&str]) -> Self {
        Self {
            text,
            functions: functions.iter().map(|&name| name.into()).collect(),
            machine: 62,
            kind: 2,
            links_kpmu: true,
            filler: 0x90,
            data: 0,
            build_id: None,
            stripped: false,
            debug: true,
        }
    }

    /// The link address of the function at `index`.
    pub fn start(&self, index: usize) -> u64 {
        self.text + index as u64 * FUNCTION_SIZE
    }

    pub fn code(&self) -> Vec<u8> {
        vec![self.filler; self.functions.len() * FUNCTION_SIZE as usize]
    }

    /// What this program would say of itself if it ran `bias` bytes above its link address.
    pub fn image(&self, bias: u64) -> Image<'static> {
        let mut image = Image::running(Some(self.identity(bias)));
        image.anchor = (self.start(self.functions.len()) + self.data as u64).wrapping_add(bias);
        image
    }

    pub fn identity(&self, bias: u64) -> Identity<'static> {
        Identity::of_copy(&self.code(), self.text.wrapping_add(bias))
    }

    pub fn elf(&self) -> Vec<u8> {
        let anchor = if self.links_kpmu {
            Image::ANCHOR
        } else {
            [0; 16]
        };
        let data = [&vec![1; self.data][..], &anchor].concat();
        let (code, data_address) = (self.code(), self.start(self.functions.len()));
        let loaded = (code.len() + data.len()) as u64;
        let mut sections = vec![
            Section::loaded(".text", 6, self.text, code),
            Section::loaded(".rodata", 2, data_address, data),
        ];
        if !self.stripped {
            sections.extend(self.symbol_table());
        }
        if self.debug && !self.stripped {
            sections.extend(self.dwarf());
        }
        if let Some(id) = self.build_id {
            let note = [&fields(&[(4, 4), (20, 4), (3, 4)])[..], b"GNU\0", &id].concat();
            sections.push(Section::new(".note.gnu.build-id", 7, note));
        }
        self.link(sections, loaded)
    }

    fn link(&self, mut sections: Vec<Section>, loaded: u64) -> Vec<u8> {
        let all = sections
            .iter()
            .map(|section| section.name)
            .chain([".shstrtab"]);
        let (names, name_offsets) = string_table(all);
        sections.push(Section::new(".shstrtab", 3, names));

        let mut file = vec![0; TEXT_OFFSET as usize];
        let mut table = vec![0; 64];
        for (section, name) in sections.iter().zip(name_offsets) {
            let (offset, size) = (file.len() as u64, section.bytes.len() as u64);
            let (link, info, entry) = if section.kind == 2 {
                (4, 1, 24)
            } else {
                (0, 0, 0)
            };
            table.extend(fields(&[
                (name, 4),
                (section.kind, 4),
                (section.flags, 8),
                (section.address, 8),
            ]));
            table.extend(fields(&[
                (offset, 8),
                (size, 8),
                (link, 4),
                (info, 4),
                (4, 8),
                (entry, 8),
            ]));
            file.extend(&section.bytes);
            file.resize(file.len().next_multiple_of(8), 0);
        }

        let (count, segments) = (sections.len() as u64, u64::from(self.kind != 1));
        let headers = [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            fields(&[
                (self.kind.into(), 2),
                (self.machine.into(), 2),
                (1, 4),
                (self.text, 8),
            ]),
            fields(&[(64, 8), (file.len() as u64, 8), (0, 4)]),
            fields(&[
                (64, 2),
                (56, 2),
                (segments, 2),
                (64, 2),
                (count + 1, 2),
                (count, 2),
            ]),
            fields(&[
                (1, 4),
                (5, 4),
                (TEXT_OFFSET, 8),
                (self.text, 8),
                (self.text, 8),
            ]),
            fields(&[(loaded, 8), (loaded, 8), (0x1000, 8)]),
        ]
        .concat();
        file[..headers.len()].copy_from_slice(&headers);
        [file, table].concat()
    }

    fn symbol_table(&self) -> [Section; 2] {
        const GLOBAL_FUNCTION: u64 = 0x12;
        let (names, offsets) = string_table(self.functions.iter().map(String::as_str));
        let mut symbols = vec![0; 24];
        for (index, name) in offsets.into_iter().enumerate() {
            symbols.extend(fields(&[(name, 4), (GLOBAL_FUNCTION, 2), (1, 2)]));
            symbols.extend(fields(&[(self.start(index), 8), (FUNCTION_SIZE, 8)]));
        }
        [
            Section::new(".symtab", 2, symbols),
            Section::new(".strtab", 3, names),
        ]
    }

    /// DWARF 4 for the first function alone: line 10 of `src/main.rs`, and line 77 in `spin`.
    fn dwarf(&self) -> [Section; 3] {
        let name_and_range = [0x03, 0x08, 0x11, 0x01, 0x12, 0x07];
        let abbreviations = [
            &[1, 0x11, 1][..],
            &name_and_range,
            &[0x10, 0x17, 0, 0], // the unit, and its line table
            &[2, 0x2e, 1],
            &name_and_range,
            &[0, 0], // a function
            &[3, 0x1d, 0],
            &name_and_range,
            &[0, 0, 0], // an inlined call
        ];
        let entry = |code: u8, name: &str, start: u64, len: u64| {
            [
                &[code],
                name.as_bytes(),
                &[0],
                &fields(&[(self.text + start, 8), (len, 8)]),
            ]
            .concat()
        };
        let info = [
            fields(&[(4, 2), (0, 4), (8, 1)]),
            entry(1, "src/main.rs", 0, FUNCTION_SIZE),
            fields(&[(0, 4)]),
            entry(2, "first", 0, FUNCTION_SIZE),
            entry(3, "spin", INLINED.start, INLINED.end - INLINED.start),
            vec![0, 0],
        ];
        let line_header = [
            &[1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0][..],
            b"src/main.rs\0\0\0\0\0",
        ];
        let lines = [
            fields(&[(4, 2)]),
            with_length(&line_header.concat()),
            [&[0, 9, 2][..], &self.text.to_le_bytes()].concat(),
            vec![3, 9, 1],                   // line 10
            vec![2, 0x10, 3, 0xc3, 0, 1],    // 16 bytes on, 67 lines on
            vec![2, 0x10, 3, 0xbd, 0x7f, 1], // and back
            vec![2, 0x20, 0, 1, 1],          // the end
        ];
        [
            Section::new(".debug_abbrev", 1, abbreviations.concat()),
            Section::new(".debug_info", 1, with_length(&info.concat())),
            Section::new(".debug_line", 1, with_length(&lines.concat())),
        ]
    }
}

struct Section {
    name: &'static str,
    kind: u64,
    flags: u64,
    address: u64,
    bytes: Vec<u8>,
}

impl Section {
    fn new(name: &'static str, kind: u64, bytes: Vec<u8>) -> Self {
        Self {
            kind,
            ..Self::loaded(name, 0, 0, bytes)
        }
    }

    fn loaded(name: &'static str, flags: u64, address: u64, bytes: Vec<u8>) -> Self {
        Self {
            name,
            kind: 1,
            flags,
            address,
            bytes,
        }
    }
}

/// Little-endian values, each with its width in bytes.
fn fields(fields: &[(u64, usize)]) -> Vec<u8> {
    let bytes = |&(value, width): &(u64, usize)| value.to_le_bytes().into_iter().take(width);
    fields.iter().flat_map(bytes).collect()
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn string_table<'a>(names: impl Iterator<Item = &'a str>) -> (Vec<u8>, Vec<u64>) {
    let (mut table, mut offsets) = (vec![0], Vec::new());
    for name in names {
        offsets.push(table.len() as u64);
        table.extend(name.bytes().chain([0]));
    }
    (table, offsets)
}
