//! The order of one commit's records, noted as they are encoded, and joined with their offsets once
//! Kafka has given those.
//!
//! Invariant: a partition's records are noted in the order in which they reach it, so the n-th one
//! noted is at the n-th offset that it was given.

use std::{collections::HashMap, ops::Range};

use rowcast_fault::{Fault, Result};
use rowcast_kafka::Partition;

use crate::{Part, Piece, Place, StreamState};

/// Marks a further copy of a record that goes to every partition.
const UNLISTED: u32 = 1 << 31;
/// The most that each takes in JSON; a place's topic is counted apart.
const RECORD_BYTES: usize = 5;
const RUN_BYTES: usize = 30;
const PLACE_BYTES: usize = 60;

/// Where one commit's records are, by the encoder's number for their partition.
pub type Offsets = HashMap<usize, (Partition, Vec<Range<i64>>)>;

/// The records since the last commit.
#[derive(Debug, Default)]
pub struct Listing {
    records: Vec<u32>,
    /// Here `records` counts the unlisted too.
    pieces: Vec<Piece>,
    present: Piece,
    is_open: bool,
}

impl Listing {
    /// For the commit after the stream's latest. If that ends inside a copy, `copies_again` tells
    /// whether the source starts it over.
    pub fn new(state: &StreamState, copies_again: bool) -> Self {
        let present = Piece { snapshot: state.snapshot, ..Piece::default() };
        let mut listing = Self { is_open: state.unfinished, present, ..Self::default() };
        if state.unfinished && state.snapshot && copies_again {
            listing.piece().abandoned = true;
            listing.end_transaction();
        }
        listing
    }

    /// Tells whose the next records are.
    pub fn set_transaction(&mut self, id: u64, time: i64, snapshot: bool) {
        self.present = Piece { id, time, snapshot, ..Piece::default() };
    }

    /// Notes a record.
    pub fn add(&mut self, partition: usize, is_listed: bool) {
        self.records.push(partition as u32 | if is_listed { 0 } else { UNLISTED });
        self.piece().records += 1;
    }

    /// The source transaction has ended.
    pub fn end_transaction(&mut self) {
        if self.is_open {
            self.piece().unfinished = false;
            self.is_open = false;
        }
    }

    fn piece(&mut self) -> &mut Piece {
        if !self.is_open || self.pieces.is_empty() {
            self.pieces.push(Piece { resumed: self.is_open, unfinished: true, ..self.present });
            self.is_open = true;
        }
        let last = self.pieces.len() - 1;
        &mut self.pieces[last]
    }

    /// Gives what it has, and goes on with the next commit.
    pub fn take(&mut self) -> Self {
        let next = Self {
            records: Vec::with_capacity(self.records.len()),
            pieces: Vec::with_capacity(self.pieces.len()),
            ..*self
        };
        std::mem::replace(self, next)
    }

    pub(crate) fn parts(&self, offsets: Offsets, most_bytes: usize) -> Result<Vec<Part>> {
        let unknown = || Fault::transient("Kafka did not tell where all of a commit's records are");
        let mut cursors = Vec::new();
        for (number, (partition, mut ranges)) in offsets {
            ranges.sort_by_key(|range| range.start);
            cursors.resize_with(cursors.len().max(number + 1), || None);
            // The last is its part's number, and its index there.
            cursors[number] = Some((partition, ranges.into_iter().flatten(), None));
        }
        let (mut parts, mut part, mut bytes, mut records) =
            (Vec::new(), Part::default(), 0, self.records.iter());
        for whole in &self.pieces {
            let mut piece = Piece { records: 0, ..*whole };
            for &record in records.by_ref().take(whole.records as usize) {
                let (partition, offsets, index) = cursors
                    .get_mut((record & !UNLISTED) as usize)
                    .and_then(Option::as_mut)
                    .ok_or_else(unknown)?;
                let offset = offsets.next().ok_or_else(unknown)?;
                if record & UNLISTED != 0 {
                    continue;
                }
                if bytes >= most_bytes {
                    if piece.records > 0 {
                        part.transactions.push(Piece { unfinished: true, ..piece });
                        piece = Piece { records: 0, resumed: true, ..piece };
                    }
                    let next = Part { number: part.number + 1, ..Part::default() };
                    parts.push(std::mem::replace(&mut part, next));
                    bytes = 0;
                }
                let index = match *index {
                    Some((number, index)) if number == part.number => index,
                    _ => {
                        part.partitions.push(Place {
                            topic: partition.topic.to_string(),
                            partition: partition.index,
                            offsets: Vec::new(),
                        });
                        bytes += PLACE_BYTES + partition.topic.len();
                        index.insert((part.number, part.partitions.len() - 1)).1
                    }
                };
                match part.partitions[index].offsets.last_mut() {
                    Some((first, count)) if *first + i64::from(*count) == offset => *count += 1,
                    _ => {
                        part.partitions[index].offsets.push((offset, 1));
                        bytes += RUN_BYTES;
                    }
                }
                part.records.push(index as u32);
                (piece.records, bytes) = (piece.records + 1, bytes + RECORD_BYTES);
            }
            bytes += piece.bytes_after(part.transactions.last());
            part.transactions.push(piece);
        }
        if cursors.iter_mut().flatten().any(|(_, offsets, _)| offsets.next().is_some()) {
            return Err(unknown());
        }
        parts.extend(Some(part).filter(|part| !part.transactions.is_empty()));
        Ok(parts)
    }
}
