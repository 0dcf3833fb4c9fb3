//! A change's time as text.
//!
//! Invariant: it is worked out once for all the changes that share it, as a transaction's do.

use rowcast_change::{Cell, Moment};
use rowcast_fault::{Fault, Result};
use rowcast_short::Room;

use crate::{Lettering, text};

/// z/Architecture's clock starts in 1900, and ticks 4096 times a microsecond.
const MICROSECONDS_FROM_1900_TO_1970: i128 = 2_208_988_800_000_000;

/// Of what [`Moment::at`] gives.
const LONGEST: usize = "-9999-12-31T23:59:59.999999000000".len();

/// The latest time that it was set to.
#[derive(Debug)]
pub struct Clock {
    set_to: Option<(i64, Lettering)>,
    store_clock: [u8; 18],
    pub(crate) timestamp: Spelled,
    /// As `2025-03-04 09:15:30.123456000000`.
    pub(crate) spaced: Spelled,
    /// As `20250304091530123456`.
    pub(crate) digits: Spelled,
}

/// Text in a block, which is quicker to copy whole.
#[derive(Debug)]
pub(crate) struct Spelled {
    block: [u8; text::MOMENT],
    length: usize,
}

impl Default for Clock {
    fn default() -> Self {
        Self::UNSET
    }
}

impl Spelled {
    const EMPTY: Self = Self { block: [0; _], length: 0 };

    fn set(&mut self, Moment { date, time }: Moment, lettering: Lettering) {
        let cell = Cell::Timestamp(date, time);
        self.length = text::spell_moment(&cell, &lettering, &mut self.block);
    }

    #[inline(always)]
    pub fn put<const SIZE: usize>(&self, room: &mut Room<SIZE>) {
        room.start_of::<LONGEST>(std::array::from_fn(|at| self.block[at]), self.length);
    }
}

impl Clock {
    pub(crate) const UNSET: Self = Self {
        set_to: None,
        store_clock: [b'0'; _],
        timestamp: Spelled::EMPTY,
        spaced: Spelled::EMPTY,
        digits: Spelled::EMPTY,
    };

    /// Takes microseconds since 1970.
    #[inline]
    pub fn set(&mut self, time: i64, lettering: Lettering) -> Result<()> {
        if self.set_to == Some((time, lettering)) { Ok(()) } else { self.move_to(time, lettering) }
    }

    #[inline(never)]
    fn move_to(&mut self, time: i64, lettering: Lettering) -> Result<()> {
        let moment = Moment::at(time).ok_or_else(|| {
            Fault::fatal(format!("commit time {time} is no date; check the source's clock"))
        })?;
        self.timestamp.set(moment, lettering);
        self.spaced.set(moment, Lettering { iso8601_precision: Some(12), ..Lettering::default() });
        self.spaced.block[self.spaced.length - "T09:15:30.123456000000".len()] = b' ';
        self.digits.set(moment, Lettering { has_bare_digits: true, ..Lettering::default() });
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
        &self.timestamp.block[..self.timestamp.length]
    }
}
