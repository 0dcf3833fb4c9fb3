//! Looks 32 bytes up at once in a table of 256, with AVX2.
//!
//! A shuffle looks up in a row of 16, and gives zero for an index below zero. So with 16 taken off the
//! index for each row, a byte gets something from its own row and from every earlier one. Each row is kept
//! as its difference from the one before, and those add up to the byte's own.
//!
//! Invariant: a [`Vectors`] exists only if the processor has AVX2. No pointer is used.

use std::{arch::x86_64::*, mem::transmute};

type Block = [u8; 32];

#[derive(Debug, Clone)]
pub(crate) struct Vectors {
    /// Of the table's lower and upper half, each once for each half of a vector.
    rows: [[__m256i; 2]; 8],
    /// A block of the table's spaces, and their likes. Most of a fixed field is padding.
    padding: [__m256i; 2],
}

fn vector(block: Block) -> __m256i {
    // SAFETY: any 32 bytes are a vector.
    unsafe { transmute(block) }
}

fn block(vector: __m256i) -> Block {
    // SAFETY: any vector is 32 bytes.
    unsafe { transmute(vector) }
}

impl Vectors {
    pub fn new(table: &[u8; 256]) -> Option<Self> {
        let difference = |at: usize| table[at] ^ if at % 128 < 16 { 0 } else { table[at - 16] };
        let row = |start: usize| vector(std::array::from_fn(|at| difference(start + at % 16)));
        let space = table.iter().position(|&like| like == b' ').unwrap_or(0);
        is_x86_feature_detected!("avx2").then(|| Self {
            rows: std::array::from_fn(|number| [row(16 * number), row(128 + 16 * number)]),
            padding: [space as u8, table[space]].map(|byte| vector([byte; 32])),
        })
    }

    /// As [`Translation::extend`](crate::Translation::extend). Does nothing with fewer than 16 bytes.
    #[inline]
    pub fn extend(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<bool> {
        // SAFETY: `new` has seen that the processor has it.
        unsafe { self.extend_by_avx2(bytes, out) }
    }

    #[target_feature(enable = "avx2")]
    fn extend_by_avx2(&self, bytes: &[u8], out: &mut Vec<u8>) -> Option<bool> {
        let (end, mut all) = (out.len() + bytes.len(), _mm256_setzero_si256());
        let mut look_up = |bytes: Block| {
            let likes = self.look_up(vector(bytes));
            all = _mm256_or_si256(all, likes);
            block(likes)
        };
        // The last piece overlaps the one before it.
        if let Some(&last) = bytes.last_chunk() {
            for &whole in bytes[..bytes.len() - 1].as_chunks().0 {
                out.extend_from_slice(&look_up(whole));
            }
            out.truncate(end - 32);
            out.extend_from_slice(&look_up(last));
        } else {
            let mut ends = [0; 32];
            ends[..16].copy_from_slice(bytes.first_chunk::<16>()?);
            ends[16..].copy_from_slice(bytes.last_chunk::<16>()?);
            let likes = look_up(ends);
            out.extend_from_slice(&likes[..16]);
            out.truncate(end - 16);
            out.extend_from_slice(&likes[16..]);
        }
        Some(_mm256_movemask_epi8(all) == 0)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn look_up(&self, bytes: __m256i) -> __m256i {
        if _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, self.padding[0])) == -1 {
            return self.padding[1];
        }
        let mut index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
        let mut halves = [_mm256_setzero_si256(); 2];
        for rows in &self.rows {
            for (half, &row) in halves.iter_mut().zip(rows) {
                *half = _mm256_xor_si256(*half, _mm256_shuffle_epi8(row, index));
            }
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        }
        _mm256_blendv_epi8(halves[0], halves[1], bytes)
    }
}
