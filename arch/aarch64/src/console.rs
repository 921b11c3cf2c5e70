//! The PL011 serial port.

const DATA: *mut u32 = 0x0900_0000 as _;
const FLAGS: *const u32 = 0x0900_0018 as _;
const RECEIVER_EMPTY: u32 = 1 << 4;
const TRANSMITTER_FULL: u32 = 1 << 5;

fn is_set(flag: u32) -> bool {
    // SAFETY: the register is the port's, and mapped.
    unsafe { FLAGS.read_volatile() & flag != 0 }
}

pub fn write(bytes: &[u8]) {
    for &byte in bytes {
        while is_set(TRANSMITTER_FULL) {}
        // SAFETY: the register is the port's, and mapped.
        unsafe { DATA.write_volatile(byte.into()) };
    }
}

pub fn read() -> Option<u8> {
    // SAFETY: the register is the port's, and mapped.
    (!is_set(RECEIVER_EMPTY)).then(|| unsafe { DATA.read_volatile() } as u8)
}
