//! Which partition a key belongs on.
//!
//! Invariant: the same answer as librdkafka's default, so rows stay where SQData put them.

/// librdkafka's `consistent` partitioner.
pub fn crc32_partition(key: &[u8], partitions: u32) -> u32 {
    crc32fast::hash(key) % partitions
}

#[cfg(test)]
mod tests {
    #[test]
    fn known_keys_land_where_librdkafka_puts_them() {
        for (key, expected) in [("", 0), ("kafka", 11), ("1234", 7)] {
            assert_eq!(super::crc32_partition(key.as_bytes(), 12), expected);
        }
    }
}
