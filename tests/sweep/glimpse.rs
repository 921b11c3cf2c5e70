//! The steps that read a count along the way.

use kpmu::{Error, Reader, Status};

use crate::machine::{Machine, WARM};
use crate::script::{Role, Step};

/// A count that was read along the way, and what it should have been.
#[derive(Clone, Copy, Debug)]
pub struct Glimpse {
    pub step: Step,
    pub count: u64,
    pub due: u64,
    pub has_warned: bool,
}

impl Machine {
    fn glimpse(&self, step: Step, count: u64, due: u64, has_warned: bool) {
        let glimpse = Glimpse {
            step,
            count,
            due,
            has_warned,
        };
        self.output.borrow_mut().glimpses.push(glimpse);
    }

    pub fn count(&self, role: Role) -> Result<(), Error> {
        self.with(role, |events, it| {
            let mut counts = [events.count(it.handle)?, 0];
            events.counts(it.handle, &mut counts[1..])?;
            it.has_warned |= events.read(it.handle)?.status == Status::Failed;
            for count in counts {
                self.glimpse(Step::Count(role), count, it.due, it.has_warned);
            }
            Ok(())
        })
    }

    /// A reader is kept until it is stale. It has no status, so its every count must be true.
    pub fn read_directly_around(&self, steps: &'static [Step]) -> Result<(), Error> {
        let mut reader: Option<Reader<'_>> = None;
        let mut read = || {
            self.with(Role::Counter, |events, it| {
                let count = reader.ok_or(Error::Stale).and_then(|it| it.count());
                match count.or_else(|_| reader.insert(events.reader(it.handle)?).count()) {
                    Ok(count) => self.glimpse(Step::ReadDirectlyAround(&[]), count, it.due, false),
                    Err(Error::Stale) => {}
                    Err(error) => return Err(error),
                }
                Ok(())
            })
        };
        read()?;
        steps.iter().try_for_each(|&step| {
            self.take(step);
            read()
        })
    }

    pub fn measure(&self) -> Result<(), Error> {
        let attrs = [self.event()?; 2];
        let work = || self.take_all([Step::Warm, Step::Tick]);
        let ((), readings) = kpmu::measure(|| self.cpu().events(), attrs, work)?;
        for it in readings {
            self.glimpse(Step::Measure, it.count, WARM, it.status == Status::Failed);
        }
        Ok(())
    }
}
