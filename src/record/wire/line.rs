//! Framing: the marker, the Z85 text and the checksum around a line's records.

use core::fmt;
use core::ops::Range;

use super::bytes::Reader;
use super::{MAX_LINE, MAX_PAYLOAD, VERSION};

/// Starts a line of every version. `~`, `,` and `;` are not among the [`DIGITS`].
const MARKER: &[u8] = b"~kpmu";
pub(super) const PREFIX: &[u8; 7] = b"~kpmu1,";
pub(super) const SUFFIX: &[u8; 2] = b";\n";

/// Z85 has no space, quote or backslash, so a line survives shells and JSON logs too.
const DIGITS: &[u8; 85] =
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
const NOT_A_DIGIT: u8 = 0xff;

#[allow(clippy::indexing_slicing, reason = "evaluated by the compiler")]
static DIGIT_VALUES: [u8; 256] = {
    let mut values = [NOT_A_DIGIT; 256];
    let mut digit = 0;
    while digit < DIGITS.len() {
        values[DIGITS[digit] as usize] = digit as u8;
        digit += 1;
    }
    values
};

#[inline]
fn digit_value(character: u8) -> u8 {
    let value = DIGIT_VALUES.get(usize::from(character));
    value.copied().unwrap_or(NOT_A_DIGIT)
}

/// The CRC-32 remainder of every value of `log2(N)` bits.
#[allow(clippy::indexing_slicing, reason = "evaluated by the compiler")]
const fn crc_table<const N: usize>() -> [u32; N] {
    let mut table = [0; N];
    let mut index = 0;
    while index < N {
        let mut remainder = index as u32;
        let mut bit = 0;
        while bit < N.ilog2() {
            remainder = (remainder >> 1) ^ ((remainder & 1) * 0xedb8_8320);
            bit += 1;
        }
        table[index] = remainder;
        index += 1;
    }
    table
}

/// Kernels link the small table and readers the fast one.
static SMALL_CRC: [u32; 16] = crc_table();
static FAST_CRC: [u32; 256] = crc_table();

#[inline]
fn crc32<const N: usize>(table: &[u32; N], bytes: &[u8]) -> u32 {
    let bits = const { N.ilog2() };
    let step = |crc: u32, _| (crc >> bits) ^ table.get(crc as usize % N).unwrap_or(&0);
    let feed = |crc, &byte| (0..8 / bits).fold(crc ^ u32::from(byte), step);
    !bytes.iter().fold(!0, feed)
}

/// Writes `payload`, a whole number of four-byte groups, as one line.
pub(super) fn write(sink: &mut dyn fmt::Write, payload: &[u8]) -> fmt::Result {
    let mut text = [0; MAX_LINE];
    let digits = payload.len() / 4 * 5 + 5;
    let line = text
        .get_mut(..PREFIX.len() + digits + SUFFIX.len())
        .ok_or(fmt::Error)?;
    let (prefix, rest) = line.split_first_chunk_mut().ok_or(fmt::Error)?;
    let (body, suffix) = rest.split_last_chunk_mut().ok_or(fmt::Error)?;
    (*prefix, *suffix) = (*PREFIX, *SUFFIX);
    // From the end, as division gives the last digit first. One loop keeps the code small.
    let (mut group, mut digits_left) = (crc32(&SMALL_CRC, payload), 5_u32);
    let mut earlier = payload;
    for digit in body.iter_mut().rev() {
        *digit = DIGITS.get(group as usize % 85).copied().unwrap_or(0);
        (group, digits_left) = (group / 85, digits_left.wrapping_sub(1));
        if digits_left == 0 {
            let Some((rest, &bytes)) = earlier.split_last_chunk() else {
                break;
            };
            (earlier, group, digits_left) = (rest, u32::from_be_bytes(bytes), 5);
        }
    }
    sink.write_str(core::str::from_utf8(line).map_err(|_| fmt::Error)?)
}

#[inline]
fn from_digits(digits: &[u8]) -> Option<u32> {
    let value = digits.iter().try_fold(0, |sum: u64, &character| {
        let digit = digit_value(character);
        (digit != NOT_A_DIGIT).then(|| sum * 85 + u64::from(digit))
    })?;
    value.try_into().ok()
}

/// The version that `text` starts by naming, and what follows.
fn split_version(text: &[u8]) -> Option<(u32, &[u8])> {
    let text = text.strip_prefix(MARKER)?;
    let len = text.iter().take(5).position(|&byte| byte == b',')?;
    let (digits, rest) = text.split_at_checked(len)?;
    let version = core::str::from_utf8(digits).ok()?.parse().ok()?;
    Some((version, rest.get(1..)?))
}

/// Finds the first record line in console text, whether it is intact or not.
///
/// The range leaves out the line end and any other text around the line, so a program that passes
/// a console through can hide just the records.
///
/// ```
/// let text = b"[ 1.25] ~kpmu1,0000c00000; more";
/// assert_eq!(kpmu::wire::find(text), Some(8..26));
/// assert_eq!(kpmu::wire::find(b"cd ~kpmu"), None);
/// ```
#[must_use]
pub fn find(text: &[u8]) -> Option<Range<usize>> {
    let mut starts = text.iter().enumerate().filter(|&(_, &byte)| byte == b'~');
    starts.find_map(|(start, _)| {
        let (_, body) = split_version(text.get(start..)?)?;
        let is_digit = |&&character: &&u8| digit_value(character) != NOT_A_DIGIT;
        let digits = body.iter().take_while(is_digit).count();
        let closed = body.get(digits) == Some(&b';');
        Some(start..text.len() - body.len() + digits + usize::from(closed))
    })
}

/// A line whose checksum is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line<'a> {
    /// How many recordings the writer had ended before this one.
    pub recording: u32,
    /// The line's place in its recording, from 0.
    pub number: u64,
    /// The CRC-32 of the payload. A repeated line has the same.
    pub checksum: u32,
    /// The records, for [`Decoder::decode`](super::Decoder::decode).
    pub records: &'a [u8],
}

impl<'a> Line<'a> {
    /// Checks the line that `text` starts with, and unpacks it into `payload`.
    ///
    /// # Errors
    ///
    /// If the text is not an intact line of this version of the format.
    pub fn parse(text: &[u8], payload: &'a mut [u8; MAX_PAYLOAD]) -> Result<Self, LineError> {
        let (version, mut body) = split_version(text).ok_or(LineError::Damaged)?;
        if version != VERSION {
            return Err(LineError::Version(version));
        }
        let mut len = 0;
        while body.first() != Some(&b';') {
            let (digits, rest) = body.split_at_checked(5).ok_or(LineError::Damaged)?;
            let group = from_digits(digits).ok_or(LineError::Damaged)?;
            let slot = payload.get_mut(len..).and_then(|p| p.first_chunk_mut());
            *slot.ok_or(LineError::TooLong)? = group.to_be_bytes();
            len += 4;
            body = rest;
        }
        Self::check(payload.get(..len).unwrap_or_default()).ok_or(LineError::Damaged)
    }

    fn check(payload: &'a [u8]) -> Option<Self> {
        let (checked, &checksum) = payload.split_last_chunk()?;
        let checksum = u32::from_be_bytes(checksum);
        let mut reader = Reader(checked);
        (crc32(&FAST_CRC, checked) == checksum).then_some(Self {
            recording: reader.narrow()?,
            number: reader.number()?,
            checksum,
            records: reader.0,
        })
    }
}

/// Why a line cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LineError {
    /// It is cut, or its checksum is wrong.
    Damaged,
    /// It is longer than [`MAX_LINE`].
    TooLong,
    /// It is in another version of the format.
    Version(u32),
}

impl fmt::Display for LineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged => f.write_str("the line is cut or damaged"),
            Self::TooLong => write!(f, "the line is longer than {MAX_LINE} characters"),
            Self::Version(found) => write!(
                f,
                "the line is in wire format version {found}, and this reader knows version {VERSION}"
            ),
        }
    }
}

impl core::error::Error for LineError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tables_give_the_standard_crc32_check_value() {
        assert_eq!(crc32(&SMALL_CRC, b"123456789"), 0xcbf4_3926);
        assert_eq!(crc32(&FAST_CRC, b"123456789"), 0xcbf4_3926);
    }

    #[test]
    fn digits_match_the_z85_test_vector() {
        extern crate std;
        let mut line = std::string::String::new();
        write(&mut line, &[0x86, 0x4f, 0xd2, 0x6f, 0xb5, 0x59, 0xf7, 0x5b]).unwrap();
        assert!(line.starts_with("~kpmu1,HelloWorld"));
        assert_eq!(from_digits(b"World"), Some(0xb559_f75b));
        assert_eq!(from_digits(b"#####"), None);
    }
}
