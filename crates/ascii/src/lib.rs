//! Makes text of ASCII, which most values are, without the check of UTF-8 that takes longer than their copy.
//!
//! Invariant: bytes pass unchecked only if none has its high bit set. docs/performance.md has what that gains.

mod translation;
#[cfg(target_arch = "x86_64")]
mod vector;

pub use translation::{NOT_ASCII, Translation};

/// The same as [`str::from_utf8`], and quicker for a short value.
#[inline]
pub fn text(bytes: &[u8]) -> Option<&str> {
    match is_ascii(bytes) {
        // SAFETY: ASCII is UTF-8.
        true => Some(unsafe { str::from_utf8_unchecked(bytes) }),
        false => str::from_utf8(bytes).ok(),
    }
}

/// The standard library's takes the last 31 bytes one by one.
#[inline]
fn is_ascii(bytes: &[u8]) -> bool {
    let all = match (bytes.last_chunk(), bytes.first_chunk().zip(bytes.last_chunk())) {
        _ if bytes.len() > 64 => return bytes.is_ascii(),
        (Some(&last), _) => (bytes.as_chunks().0.iter())
            .fold(u64::from_ne_bytes(last), |all, &word| all | u64::from_ne_bytes(word)),
        (_, Some((&first, &last))) => (u32::from_ne_bytes(first) | u32::from_ne_bytes(last)).into(),
        _ => bytes.iter().fold(0, |all, &byte| all | byte).into(),
    };
    all & u64::from_ne_bytes([NOT_ASCII; 8]) == 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_high_bit_is_seen_at_every_place_of_every_length() {
        for length in 0..100 {
            let plain = "\x7f".repeat(length);
            assert_eq!(super::text(plain.as_bytes()), Some(&*plain));
            for place in 0..length {
                let (mut bytes, mut accented) = (plain.clone().into_bytes(), plain.clone());
                bytes[place] = 0x80;
                assert_eq!(super::text(&bytes), None, "at {place} of {length}");
                accented.insert(place, 'é');
                assert_eq!(super::text(accented.as_bytes()), Some(&*accented));
            }
        }
    }
}
