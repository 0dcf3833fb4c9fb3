//! The start of an Avro message that is kept from one change to the next.

use super::*;

#[test]
fn a_message_is_the_same_whatever_was_written_before_it() {
    let connect =
        Dialect::Connect { image_name: "row".into(), dbms: "d".into(), server: "s".into() };
    let metadata = Vec::from(Header::ALL.map(|(header, name)| (header, name.to_owned())));
    let styles = [
        Style { metadata, ..Style::default() },
        Style { operations: ["C", "R", "X"].map(String::from), ..Style::default() },
        Style { dialect: connect, update_images: UpdateImages::Separate, ..Style::default() },
    ];
    let encoders = styles.map(|style| {
        avro(styled(Envelope::Change, stock(), style).unwrap(), Framing::Registered(vec![0, 1]))
    });
    let (mut rng, mut batch, mut shared) =
        (Rng::with_seed(1), ChangeBatch::default(), Scratch::default());
    let rows = [7, 8].map(|id| batch.add_cells(&[Cell::Integer(id), Cell::Null]));
    let (mut encoder, users) = (&encoders[0], ["a", "b"].map(|user| batch.add_text(user)));
    let mut change = Change { after: Some(rows[0]), ..Change::new(1, Operation::Insert) };
    for _ in 0..3000 {
        // One thing at a time, so that each alone must be noticed.
        match rng.u8(..8) {
            0 => encoder = &encoders[rng.usize(..3)],
            1 => change.time += 1,
            2 => change.transaction += 1,
            3 => change.position.commit += 1,
            4 => change.position.ordinal += 1,
            5 => change.user = Some(users[rng.usize(..2)]),
            6 => change.before = Some(rows[rng.usize(..2)]),
            _ => {
                change.operation =
                    [Operation::Insert, Operation::Copy, Operation::Update][rng.usize(..3)]
            }
        }
        let mut values = Vec::new();
        let mut keep = |record: Record| {
            values.push(record.value.map(Vec::from));
            Ok(())
        };
        encoder.encode(&change, &batch, None, &mut shared, &mut keep).unwrap();
        encoder.encode(&change, &batch, None, &mut Scratch::default(), &mut keep).unwrap();
        let (later, first) = values.split_at(values.len() / 2);
        assert_eq!(later, first);
        assert!(first.len() == 1 || first[0] != first[1]);
    }
}
