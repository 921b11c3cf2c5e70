//! The backends of a RISC-V hart.

use kpmu::backend::{clock::Clock, sbi::Sbi, soft::Soft};
use kpmu::hal::sbi::NativeSbi;
use kpmu::{Error, Socket};
use kpmu_proof::Kernel;

pub type CorePmu = Sbi<NativeSbi>;
pub type Pmus = (Soft, Clock<Kernel>, Socket<CorePmu>);

pub fn find_backends(bus: NativeSbi) -> Result<CorePmu, Error> {
    Sbi::probe(bus)
}
