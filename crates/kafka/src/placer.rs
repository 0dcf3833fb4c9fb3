//! Places many keys on one topic's partitions. With a short key, a division and the way into
//! crc32fast each take longer than the hash itself.
//!
//! Invariant: it gives what [`KeyHash::partition`] does.

use crate::KeyHash;

const WORD: usize = 8;

/// A sum after so many more bytes of zeros.
const fn advanced(mut sum: u32, bytes: usize) -> u32 {
    const POLYNOMIAL: u32 = 0xedb8_8320;
    let mut bit = 0;
    while bit < 8 * bytes {
        (sum, bit) = ((sum >> 1) ^ (POLYNOMIAL * (sum & 1)), bit + 1);
    }
    sum
}

/// What a byte adds to a word's sum, by its place and value; and the sum of as many zeros as a key is long.
static SUMS: ([[u32; 256]; WORD], [u32; WORD]) = {
    let (mut bytes, mut zeros, mut index) = ([[0; 256]; WORD], [0; WORD], 0);
    while index < WORD * 256 {
        let (place, value) = (index / 256, index % 256);
        bytes[place][value] = advanced(value as u32, WORD - place);
        zeros[place] = !advanced(u32::MAX, place + 1);
        index += 1;
    }
    (bytes, zeros)
};

/// A hash, and a number of partitions.
#[derive(Debug, Clone, Copy)]
pub struct Placer {
    hash: KeyHash,
    partitions: u32,
    /// Their reciprocal, as in Lemire, Kaser and Kurz, "Faster remainder by direct computation".
    reciprocal: u64,
}

impl Placer {
    /// There is at least one partition.
    pub fn new(hash: KeyHash, partitions: u32) -> Self {
        Self { hash, partitions, reciprocal: (u64::MAX / u64::from(partitions)).wrapping_add(1) }
    }

    /// The partition of the key that is the first so many bytes. The others make it quicker.
    #[inline(always)]
    pub fn partition(self, bytes: &[u8], length: usize) -> u32 {
        let hash = match (self.hash, bytes.first_chunk(), length) {
            (KeyHash::Crc32, Some(&word), 1..=WORD) => {
                let key = (u64::from_le_bytes(word) << (8 * (WORD - length))).to_le_bytes();
                let parts = SUMS.0.iter().zip(key).map(|(sums, byte)| sums[usize::from(byte)]);
                parts.fold(SUMS.1[length - 1], |sum, part| sum ^ part)
            }
            (hash, ..) => hash.of(&bytes[..length]),
        };
        let fraction = self.reciprocal.wrapping_mul(hash.into());
        ((u128::from(fraction) * u128::from(self.partitions)) >> 64) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_lands_where_its_hash_puts_it_whatever_follows_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let hash = rng.choice([KeyHash::Crc32, KeyHash::Murmur2, KeyHash::Fnv1a]).unwrap();
            let partitions = (rng.u32(..) >> rng.u32(..32)).max(1);
            let bytes = Vec::from_iter((0..rng.usize(..14)).map(|_| rng.u8(..)));
            let length = rng.usize(..=bytes.len());
            assert_eq!(
                Placer::new(hash, partitions).partition(&bytes, length),
                hash.partition(&bytes[..length], partitions),
                "{hash:?} of {length} of {bytes:?}, among {partitions}"
            );
        }
    }
}
