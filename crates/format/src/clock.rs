//! A change's time as text.
//!
//! Invariant: it is worked out once for all the changes that share it, as a transaction's do.

use rowcast_change::Moment;
use rowcast_fault::{Fault, Result};

use crate::{Lettering, text};

/// z/Architecture's clock starts in 1900, and ticks 4096 times a microsecond.
const MICROSECONDS_FROM_1900_TO_1970: i128 = 2_208_988_800_000_000;

/// The latest time that it was set to.
#[derive(Debug, Default)]
pub struct Clock {
    set_to: Option<(i64, Lettering)>,
    store_clock: [u8; 18],
    timestamp: Vec<u8>,
    /// As `2025-03-04 09:15:30.123456000000`.
    pub(crate) spaced: Vec<u8>,
    /// As `20250304091530123456`.
    pub(crate) digits: Vec<u8>,
}

impl Clock {
    /// Takes microseconds since 1970.
    pub fn set(&mut self, time: i64, lettering: Lettering) -> Result<()> {
        if self.set_to == Some((time, lettering)) {
            return Ok(());
        }
        let moment = Moment::at(time).ok_or_else(|| {
            Fault::fatal(format!("commit time {time} is no date; check the source's clock"))
        })?;
        self.timestamp.clear();
        text::write_timestamp(moment.date, moment.time, lettering, &mut self.timestamp);
        self.spaced.clear();
        text::write_timestamp(
            moment.date,
            moment.time,
            Lettering { iso8601_precision: Some(12), ..Lettering::default() },
            &mut self.spaced,
        );
        let mark = self.spaced.len() - "T09:15:30.123456000000".len();
        self.spaced[mark] = b' ';
        self.digits.clear();
        text::write_timestamp(
            moment.date,
            moment.time,
            Lettering { has_bare_digits: true, ..Lettering::default() },
            &mut self.digits,
        );
        // It outgrows 64 bits in 2042, and carries into the leading epoch byte.
        let ticks = (i128::from(time) + MICROSECONDS_FROM_1900_TO_1970) << 12;
        for (place, digit) in self.store_clock.iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(ticks >> (4 * place)) as usize & 15];
        }
        self.set_to = Some((time, lettering));
        Ok(())
    }

    /// The epoch byte and the clock, in hex.
    pub fn store_clock(&self) -> &[u8; 18] {
        &self.store_clock
    }

    /// The date and time, in UTC.
    pub fn timestamp(&self) -> &[u8] {
        &self.timestamp
    }
}
