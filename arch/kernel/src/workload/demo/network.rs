//! Receiving packets: allocation, checksums and hashing.

use super::cache;
use crate::random::Random;
use alloc::vec::Vec;
use core::hint::black_box;

const BURST: usize = 4;
const HEADER: usize = 20;

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn net_poll(random: &mut Random) {
    let packets: Vec<_> = (0..BURST).map(|_| receive_packet(random)).collect();
    for packet in &packets {
        black_box(ethernet_input(packet));
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn receive_packet(random: &mut Random) -> Vec<u8> {
    let mut packet = Vec::new();
    for _ in 0..16 + random.below(80) {
        packet.extend_from_slice(&random.bits().to_le_bytes());
    }
    packet
}

#[unsafe(no_mangle)]
#[inline(never)]
fn ethernet_input(packet: &[u8]) -> u32 {
    crc32(packet) ^ ip_input(packet)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn ip_input(packet: &[u8]) -> u32 {
    let (header, segment) = packet.split_at(HEADER);
    internet_checksum(header) ^ tcp_input(segment)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn tcp_input(segment: &[u8]) -> u32 {
    let flow = hash_bytes(&segment[..4 * HEADER]);
    internet_checksum(segment) ^ u32::from(cache::cache_lookup(flow))
}

#[unsafe(no_mangle)]
#[inline(never)]
fn internet_checksum(bytes: &[u8]) -> u32 {
    bytes.chunks_exact(2).fold(0, |sum, pair| {
        let sum = sum + u32::from(u16::from_be_bytes([pair[0], pair[1]]));
        (sum & 0xffff) + (sum >> 16)
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn crc32(bytes: &[u8]) -> u32 {
    const TABLE: [u32; 256] = {
        let mut table = [0; 256];
        let mut step = 0;
        while step < 256 * 8 {
            let byte = step / 8;
            let crc = if step % 8 == 0 {
                byte as u32
            } else {
                table[byte]
            };
            table[byte] = (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
            step += 1;
        }
        table
    };
    !bytes.iter().fold(!0, |crc: u32, &byte| {
        (crc >> 8) ^ TABLE[usize::from(crc as u8 ^ byte)]
    })
}

/// FNV-1a.
#[unsafe(no_mangle)]
#[inline(never)]
pub(super) fn hash_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
