//! What the suite found.

use core::fmt;

use super::RULES;
use crate::Error;

pub(super) type Verdict<T = ()> = Result<T, Breach>;

/// How a rule was broken.
#[derive(Clone, Copy)]
pub(super) enum Breach {
    Untrue(&'static str),
    /// A verb that should have worked.
    Failed(&'static str, Error),
    Wrong {
        what: &'static str,
        found: u64,
        expected: u64,
    },
}

pub(super) fn ensure(holds: bool, complaint: &'static str) -> Verdict {
    holds.then_some(()).ok_or(Breach::Untrue(complaint))
}

pub(super) fn compare(what: &'static str, found: u64, expected: u64) -> Verdict {
    (found == expected).then_some(()).ok_or(Breach::Wrong {
        what,
        found,
        expected,
    })
}

/// The rules that a backend breaks, and how. Both `Display` and `Debug` give a line for each.
#[derive(Clone)]
pub struct Report {
    pub(super) pmu: &'static str,
    pub(super) verdicts: [Verdict; RULES.len()],
}

impl Report {
    pub(super) const EMPTY: Self = Self {
        pmu: "",
        verdicts: [Ok(()); RULES.len()],
    };

    /// The names of the broken rules, such as `stopped_event_does_not_grow`.
    pub fn broken(&self) -> impl Iterator<Item = &'static str> {
        self.breaches().map(|(rule, _)| rule)
    }

    fn breaches(&self) -> impl Iterator<Item = (&'static str, Breach)> {
        let verdicts = RULES.iter().zip(&self.verdicts);
        verdicts.filter_map(|(rule, verdict)| Some((rule.name, verdict.err()?)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pmu, broken, all) = (self.pmu, self.broken().count(), RULES.len());
        write!(f, "`{pmu}` breaks {broken} of {all} rules")?;
        self.breaches().try_for_each(|(rule, breach)| match breach {
            Breach::Untrue(complaint) => write!(f, "\n  {rule}: {complaint}"),
            Breach::Failed(verb, error) => write!(f, "\n  {rule}: {verb} failed: {error}"),
            Breach::Wrong {
                what,
                found,
                expected,
            } => write!(f, "\n  {rule}: {what} is {found}, not {expected}"),
        })
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Report {}
