//! The console: the first serial port, polled. Output also goes to the screen, if there is one.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use x86_64::instructions::port::Port;

const DATA: u16 = 0x3f8;
const INTERRUPT_ENABLE: u16 = DATA + 1;
const LINE_CONTROL: u16 = DATA + 3;
const MODEM_CONTROL: u16 = DATA + 4;
const LINE_STATUS: u16 = DATA + 5;

const DIVISOR_LATCH: u8 = 0x80;
const EIGHT_BITS_NO_PARITY: u8 = 0x03;
const DTR_AND_RTS: u8 = 0x03;
const DATA_READY: u8 = 0x01;
const READY_TO_SEND: u8 = 0x20;

static HAS_UART: AtomicBool = AtomicBool::new(false);

fn get(register: u16) -> u8 {
    // SAFETY: the UART's ports affect no memory.
    unsafe { Port::new(register).read() }
}

fn set(register: u16, value: u8) {
    // SAFETY: as in `get`.
    unsafe { Port::new(register).write(value) }
}

/// Sets 115200 baud, 8N1. The FIFO is left alone, as changing it drops input that is waiting.
pub fn init() {
    set(LINE_CONTROL, DIVISOR_LATCH);
    set(DATA, 1);
    set(INTERRUPT_ENABLE, 0);
    set(LINE_CONTROL, EIGHT_BITS_NO_PARITY);
    set(INTERRUPT_ENABLE, 0);
    set(MODEM_CONTROL, DTR_AND_RTS);
    HAS_UART.store(get(LINE_CONTROL) == EIGHT_BITS_NO_PARITY, Relaxed);
}

pub fn write(bytes: &[u8]) {
    crate::screen::write(bytes);
    if HAS_UART.load(Relaxed) {
        for &byte in bytes {
            while get(LINE_STATUS) & READY_TO_SEND == 0 {}
            set(DATA, byte);
        }
    }
}

pub fn read() -> Option<u8> {
    (HAS_UART.load(Relaxed) && get(LINE_STATUS) & DATA_READY != 0).then(|| get(DATA))
}
