//! The 16550 serial port, which the firmware has set up.

use crate::memory::DEVICES;

const DATA: *mut u8 = (DEVICES + 0x1000_0000) as _;
const LINE_STATUS: *const u8 = (DEVICES + 0x1000_0005) as _;
const HAS_RECEIVED: u8 = 1 << 0;
const CAN_TRANSMIT: u8 = 1 << 5;

fn is_set(flag: u8) -> bool {
    // SAFETY: the register is the port's, and mapped.
    unsafe { LINE_STATUS.read_volatile() & flag != 0 }
}

pub fn write(bytes: &[u8]) {
    for &byte in bytes {
        while !is_set(CAN_TRANSMIT) {}
        // SAFETY: the register is the port's, and mapped.
        unsafe { DATA.write_volatile(byte) };
    }
}

pub fn read() -> Option<u8> {
    // SAFETY: the register is the port's, and mapped.
    is_set(HAS_RECEIVED).then(|| unsafe { DATA.read_volatile() })
}
