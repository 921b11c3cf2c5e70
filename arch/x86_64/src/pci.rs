//! Just enough of PCI to find an integrated GPU, which is always on the first bus.

use kpmu_kernel::sync::Lock;
use x86_64::instructions::port::Port;

const IDS: u8 = 0x00;
const COMMAND_AND_STATUS: u8 = 0x04;
const DECODES_MEMORY: u32 = 1 << 1;
const HAS_CAPABILITIES: u32 = 1 << 20;
const CLASS: u8 = 0x08;
const DISPLAY_CLASS: u32 = 0x03;
const HEADER: u8 = 0x0c;
const HAS_FUNCTIONS: u32 = 1 << 23;
const BAR0: u8 = 0x10;
const FIRST_CAPABILITY: u8 = 0x34;
const POWER_MANAGEMENT: u8 = 0x01;

/// The address port and the data port of the configuration space.
static PORTS: Lock<(Port<u32>, Port<u32>)> = Lock::new((Port::new(0xcf8), Port::new(0xcfc)));

/// A function of a device on bus 0, as its device number × 8 + its function number.
#[derive(Clone, Copy)]
pub struct Function(u8);

/// The display controllers on bus 0.
pub fn displays() -> impl Iterator<Item = Function> {
    let functions_of = |device: u8| {
        let has_more = Function(device * 8).read(HEADER) & HAS_FUNCTIONS != 0;
        (0..if has_more { 8 } else { 1 }).map(move |number| Function(device * 8 + number))
    };
    // Where there is no function, every read gives all ones.
    (0..32)
        .flat_map(functions_of)
        .filter(|function| function.read(CLASS) >> 24 == DISPLAY_CLASS)
}

impl Function {
    /// Its vendor and device ids.
    pub fn ids(self) -> (u16, u16) {
        let ids = self.read(IDS);
        (ids as u16, (ids >> 16) as u16)
    }

    /// Whether it is in D0. One without power management always is.
    pub fn is_powered(self) -> bool {
        (self.capability(POWER_MANAGEMENT)).is_none_or(|at| self.read(at.wrapping_add(4)) & 3 == 0)
    }

    /// The physical address of its first BAR, if that is memory and the firmware has placed it.
    pub fn bar0(self) -> Option<usize> {
        let low = self.read(BAR0);
        let high = match low & 0b111 {
            0b000 => 0,
            0b100 => self.read(BAR0 + 4),
            _ => return None,
        };
        Some((high as usize) << 32 | (low & !0xf) as usize).filter(|&address| address != 0)
    }

    /// Lets it answer at its memory BARs.
    pub fn enable_memory(self) {
        // The status half is written as 0, since a 1 would clear its bit.
        let command = self.read(COMMAND_AND_STATUS) & 0xffff | DECODES_MEMORY;
        // SAFETY: the device only begins to answer where the firmware has placed it.
        self.select(COMMAND_AND_STATUS, |data| unsafe { data.write(command) });
    }

    fn capability(self, id: u8) -> Option<u8> {
        /// No more than this many fit, so a longer list has a loop.
        const MOST: usize = 48;
        let has_list = self.read(COMMAND_AND_STATUS) & HAS_CAPABILITIES != 0;
        let first = has_list.then(|| self.read(FIRST_CAPABILITY) as u8);
        core::iter::successors(first, |&at| Some((self.read(at) >> 8) as u8))
            .take(MOST)
            .take_while(|&at| at != 0)
            .find(|&at| self.read(at) as u8 == id)
    }

    fn read(self, offset: u8) -> u32 {
        // SAFETY: reading a header or a capability has no side effect.
        self.select(offset, |data| unsafe { data.read() })
    }

    fn select<R>(self, offset: u8, access: impl FnOnce(&mut Port<u32>) -> R) -> R {
        let (address, data) = &mut *PORTS.lock();
        // SAFETY: this only chooses the register behind the data port, which the lock holds too.
        unsafe { address.write(1 << 31 | u32::from(self.0) << 8 | u32::from(offset & !3)) };
        access(data)
    }
}
