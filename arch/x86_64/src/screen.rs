//! A copy of the console on the screen: VGA's text mode or, as UEFI has none, a framebuffer.

use crate::memory;
use font8x8::legacy::BASIC_LEGACY as FONT;
use spin::Mutex;

const MOST_COLUMNS: usize = 160;
const MOST_ROWS: usize = 80;
/// A character's size in pixels, before scaling. Each row of the font is drawn twice.
const GLYPH_WIDTH: usize = 8;
const GLYPH_HEIGHT: usize = 16;
/// Characters grow by a step for each multiple of this many pixels across.
const WIDTH_PER_SCALE: usize = 1280;
const GREY_ON_BLACK: u16 = 0x0700;
const GREY: u32 = 0x00c0_c0c0;

/// What a display's memory holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// A character and its colours in 16 bits.
    Text,
    /// A pixel in 32 bits.
    Pixels,
}

/// A display, as the boot loader left it.
pub struct Framebuffer {
    /// Its physical address.
    pub address: usize,
    /// Bytes from one line to the next.
    pub pitch: usize,
    /// In characters or pixels, as is the height.
    pub width: usize,
    pub height: usize,
    pub format: Format,
}

struct Screen {
    framebuffer: Framebuffer,
    /// Where the framebuffer is mapped, once it is.
    mapped: Option<usize>,
    scale: usize,
    columns: usize,
    rows: usize,
    column: usize,
    row: usize,
    /// What it shows. Video memory is far too slow to read back.
    text: [[u8; MOST_COLUMNS]; MOST_ROWS],
}

static SCREEN: Mutex<Option<Screen>> = Mutex::new(None);

/// Clears the screen, and shows all later output on it.
///
/// # Safety
///
/// `framebuffer` must describe video memory that nothing else uses.
pub unsafe fn init(framebuffer: Framebuffer) {
    let Framebuffer { width, height, .. } = framebuffer;
    let scale = (width / WIDTH_PER_SCALE).max(1);
    let (columns, rows) = match framebuffer.format {
        Format::Text => (width, height),
        Format::Pixels => (width / GLYPH_WIDTH / scale, height / GLYPH_HEIGHT / scale),
    };
    if columns == 0 || rows == 0 {
        return;
    }
    let mut screen = SCREEN.lock();
    let screen = screen.insert(Screen {
        framebuffer,
        mapped: None,
        scale,
        columns: columns.min(MOST_COLUMNS),
        rows: rows.min(MOST_ROWS),
        column: 0,
        row: 0,
        text: [[b' '; MOST_COLUMNS]; MOST_ROWS],
    });
    if screen.framebuffer.address + screen.size() <= memory::DIRECT_MAP_SIZE {
        screen.show_at(memory::at_physical(screen.framebuffer.address));
    }
}

/// Maps a framebuffer that lies above the direct map, and shows what was printed so far.
pub fn map_if_high() {
    if let Some(screen @ Screen { mapped: None, .. }) = &mut *SCREEN.lock() {
        screen.show_at(memory::map_device(
            screen.framebuffer.address,
            screen.size(),
        ));
    }
}

pub fn write(bytes: &[u8]) {
    // A panic may have interrupted the holder, and must still reach the serial port.
    if let Some(Some(screen)) = SCREEN.try_lock().as_deref_mut() {
        bytes.iter().for_each(|&byte| screen.print(byte));
    }
}

impl Screen {
    fn size(&self) -> usize {
        self.framebuffer.pitch * self.framebuffer.height
    }

    fn show_at(&mut self, mapped: *mut u8) {
        self.mapped = Some(mapped.expose_provenance());
        for row in 0..self.rows {
            (0..self.columns).for_each(|column| self.draw(row, column));
        }
    }

    fn print(&mut self, byte: u8) {
        const BACKSPACE: u8 = 0x08;
        match byte {
            b'\r' => self.column = 0,
            b'\n' => self.next_line(),
            BACKSPACE => self.column = self.column.saturating_sub(1),
            b' '..=b'~' => self.append(byte),
            // The first byte of a character that the font lacks.
            0xc0.. => self.append(b'?'),
            _ => {}
        }
    }

    fn append(&mut self, character: u8) {
        if self.column == self.columns {
            self.next_line();
        }
        self.set(self.row, self.column, character);
        self.column += 1;
    }

    fn next_line(&mut self) {
        self.column = 0;
        if self.row + 1 < self.rows {
            self.row += 1;
            return;
        }
        for row in 0..self.rows {
            for column in 0..self.columns {
                let below = self.text[..self.rows].get(row + 1);
                self.set(row, column, below.map_or(b' ', |below| below[column]));
            }
        }
    }

    fn set(&mut self, row: usize, column: usize, character: u8) {
        if core::mem::replace(&mut self.text[row][column], character) != character {
            self.draw(row, column);
        }
    }

    fn draw(&self, row: usize, column: usize) {
        let character = self.text[row][column];
        if self.framebuffer.format == Format::Text {
            return self.store(column, row, GREY_ON_BLACK | u16::from(character));
        }
        let (width, height) = (GLYPH_WIDTH * self.scale, GLYPH_HEIGHT * self.scale);
        let glyph = FONT[usize::from(character)];
        for y in 0..height {
            let bits = glyph[y * glyph.len() / height];
            for x in 0..width {
                let is_lit = (bits >> (x / self.scale)) & 1 == 1;
                let colour = if is_lit { GREY } else { 0 };
                self.store(column * width + x, row * height + y, colour);
            }
        }
    }

    fn store<T>(&self, x: usize, y: usize, value: T) {
        if let Some(mapped) = self.mapped {
            let line = (mapped + y * self.framebuffer.pitch) as *mut T;
            // SAFETY: `init` was given this memory, and fitted the rows and columns into it.
            unsafe { line.add(x).write_volatile(value) };
        }
    }
}
