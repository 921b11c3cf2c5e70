//! The backends of a PC.

use kpmu::Error;
use kpmu_kernel::perf::{self, Clock, Core, Cores, Soft};

/// They are paused in this order, and resumed in reverse.
pub type Pmus = (Soft, Clock);

pub static CORES: Cores<Pmus> = Cores::new(new_pmus, probe);

fn new_pmus() -> Pmus {
    (perf::soft(), perf::clock())
}

/// Plugs in what the calling CPU really has.
fn probe(_core: &Core<Pmus>) -> Result<(), Error> {
    Ok(())
}
