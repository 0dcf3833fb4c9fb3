//! Turns the bytes of a code page into ASCII, if each has a like there.
//!
//! Invariant: with vectors or without, the result is the table's.

/// In a table, this and all above it stand for a byte that has no like in ASCII.
pub const NOT_ASCII: u8 = 0x80;

/// A table, and the quickest way through it that this processor has.
#[derive(Debug, Clone)]
pub struct Translation {
    table: [u8; 256],
    #[cfg(target_arch = "x86_64")]
    vectors: Option<crate::vector::Vectors>,
}

impl Translation {
    /// Takes each byte's like.
    pub fn new(table: [u8; 256]) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            vectors: crate::vector::Vectors::new(&table),
            table,
        }
    }

    /// One byte's like.
    pub fn of(&self, byte: u8) -> u8 {
        self.table[usize::from(byte)]
    }

    /// Appends the likes of all the bytes or of none, and tells which.
    #[inline]
    pub fn append(&self, bytes: &[u8], out: &mut String) -> bool {
        let start = out.len();
        // The text is away while it may be invalid, so even a panic leaves none such.
        let mut grown = std::mem::take(out).into_bytes();
        let is_ascii = self.extend(bytes, &mut grown);
        if !is_ascii {
            grown.truncate(start);
        }
        // SAFETY: it is the text that it was, followed by ASCII or by nothing.
        *out = unsafe { String::from_utf8_unchecked(grown) };
        is_ascii
    }

    /// Appends what the table has for each byte, and tells whether all of that is ASCII.
    #[inline]
    pub fn extend(&self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Some(is_ascii) = self.vectors.as_ref().and_then(|own| own.extend(bytes, out)) {
            return is_ascii;
        }
        let mut all = 0;
        out.extend(bytes.iter().map(|&byte| {
            all |= self.of(byte);
            self.of(byte)
        }));
        all < NOT_ASCII
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_table_gives_its_likes_or_nothing_at_every_length_and_place() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in 0..140 {
            let mut table = [0; 256].map(|_| rng.u8(..NOT_ASCII));
            let mut bytes = Vec::from_iter((0..length).map(|_| rng.u8(1..)));
            table[1] = b' ';
            bytes[rng.usize(..=length)..].fill(1);
            table[0] = rng.u8(NOT_ASCII..);
            let (translation, mut text) = (Translation::new(table), String::from("é"));
            let likes = bytes.iter().map(|&byte| char::from(table[usize::from(byte)]));
            let expected = String::from_iter(['é'].into_iter().chain(likes));
            assert!(translation.append(&bytes, &mut text));
            assert_eq!(text, expected);
            for place in 0..length {
                let mut bytes = bytes.clone();
                bytes[place] = 0;
                assert!(!translation.append(&bytes, &mut text), "at {place} of {length}");
                assert_eq!(text, expected);
            }
        }
    }
}
