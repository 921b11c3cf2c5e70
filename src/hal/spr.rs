//! Tilera's special purpose registers.

/// The special purpose registers (SPRs) of the calling tile.
///
/// There is no native form, as Rust has no Tile target. `mfspr` and `mtspr` take the register's
/// number as an immediate, so a port matches on it, with one instruction in each arm.
///
/// Either method may be called from the counters' interrupt, which is an NMI.
pub trait SprBus {
    /// Reads a register. TILEPro's have 32 bits, which may be extended either way.
    fn read(&mut self, number: u16) -> u64;

    /// Writes a register.
    fn write(&mut self, number: u16, value: u64);

    /// Whether a model stands behind it, and not hardware.
    fn is_model(&self) -> bool;
}
