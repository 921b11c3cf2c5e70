//! The tables of `perf stat`.

use core::fmt;

use super::Row;
use super::decimal::Decimal;
use super::metric::Metric;
use crate::time::{NANOS_PER_SECOND, scale};

const COUNT_WIDTH: usize = 18;
const UNIT_WIDTH: usize = 4;
const NAME_WIDTH: usize = 32;
/// perf gives the name less room on a line without a count.
const UNCOUNTED_NAME_WIDTH: usize = 25;
const METRIC_WIDTH: usize = 35;
const METRIC_VALUE_WIDTH: usize = 8;

/// Counts that display as `perf stat` shows them, with the metrics that follow from them.
///
/// A row from a model ends in `(model)`. In CSV, a table with such a row has an eighth column,
/// which says `model` or is empty.
///
/// ```
/// use kpmu::text::{Row, Stat};
/// use kpmu::{Attr, Software};
///
/// let mut row = Row::new(&Attr::software(Software::TaskClock));
/// row.add(1_200_000, 1_200_000, 1_200_000);
/// let table = Stat::new("demo", &[row], 2_400_000).to_string();
/// assert!(table.contains("1.20 msec task-clock                       #    0.500 CPUs utilized"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Stat<'a> {
    title: &'a str,
    rows: &'a [Row<'a>],
    elapsed: u64,
    separator: Option<&'a str>,
}

impl<'a> Stat<'a> {
    /// The table for the workload `title`, which took `elapsed` nanoseconds.
    #[must_use]
    pub const fn new(title: &'a str, rows: &'a [Row<'a>], elapsed: u64) -> Self {
        Self {
            title,
            rows,
            elapsed,
            separator: None,
        }
    }

    /// Changes to the layout of `perf stat -x SEPARATOR`.
    #[must_use]
    pub const fn csv(mut self, separator: &'a str) -> Self {
        self.separator = Some(separator);
        self
    }

    fn human(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n Performance counter stats for '{}':\n", self.title)?;
        let units = self.rows.iter().map(|row| row.unit_name().len());
        let unit_width = units.fold(UNIT_WIDTH, usize::max);
        for row in self.rows {
            self.human_row(f, row, unit_width)?;
        }
        let seconds = Decimal::ratio(self.elapsed, NANOS_PER_SECOND, 9).ok_or(fmt::Error)?;
        writeln!(f, "\n{seconds:COUNT_WIDTH$} seconds time elapsed\n")
    }

    fn human_row(
        &self,
        f: &mut fmt::Formatter<'_>,
        row: &Row<'_>,
        unit_width: usize,
    ) -> fmt::Result {
        let name_width = match row.value() {
            Ok(count) => write!(f, "{count:COUNT_WIDTH$}").map(|()| NAME_WIDTH),
            Err(why) => write!(f, "{why:>COUNT_WIDTH$}").map(|()| UNCOUNTED_NAME_WIDTH),
        }?;
        write!(f, " {:unit_width$} {}", row.unit_name(), row.name)?;

        // Blanks are owed until something follows them, so that no line ends in any.
        let mut owed = name_width.saturating_sub(row.name.chars().count());
        if let Some(Metric { value, sign, label }) = Metric::of(row, self.rows, self.elapsed) {
            let width = METRIC_VALUE_WIDTH - usize::from(sign.len() == 1);
            write!(f, "{:owed$} # {value:width$}{sign} {label}", "")?;
            let used = " # ".len() + value.width().max(width) + sign.len() + 1 + label.len();
            owed = METRIC_WIDTH.saturating_sub(used);
        } else {
            owed += METRIC_WIDTH;
        }
        let share = Decimal::percent(row.running, row.enabled, 2);
        if let Some(share) = share.filter(|_| row.is_multiplexed()) {
            write!(f, "{:owed$}  ({share}%)", "")?;
            owed = 0;
        }
        if row.is_model {
            write!(f, "{:owed$}  (model)", "")?;
        }
        writeln!(f)
    }

    fn csv_row(&self, f: &mut fmt::Formatter<'_>, row: &Row<'_>, sep: &str) -> fmt::Result {
        match row.value() {
            Ok(count) => write!(f, "{count}")?,
            Err(why) => f.write_str(why)?,
        }
        // perf rounds this column down to a whole number, and still prints two decimals.
        let share = match row.is_multiplexed() {
            true => scale(row.running, 100, row.enabled),
            false => 100,
        };
        let (unit, name, running) = (row.unit_name(), row.name, row.running);
        write!(
            f,
            "{sep}{unit}{sep}{name}{sep}{running}{sep}{share}.00{sep}"
        )?;
        match Metric::of(row, self.rows, self.elapsed) {
            Some(Metric { value, label, .. }) => write!(f, "{value}{sep}{label}")?,
            None => f.write_str(sep)?,
        }
        if self.rows.iter().any(|row| row.is_model) {
            write!(f, "{sep}{}", if row.is_model { "model" } else { "" })?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Stat<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.separator {
            Some(sep) => self
                .rows
                .iter()
                .try_for_each(|row| self.csv_row(f, row, sep)),
            None => self.human(f),
        }
    }
}
