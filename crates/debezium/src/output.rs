//! Writes values in the form of one converter.
//!
//! Invariant: in the text forms every member and item is followed by a comma, and closing takes the
//! last one back.

use base64::prelude::BASE64_STANDARD;
use rowcast_format::{write_base64, write_bytes, write_long, write_sized};

use crate::java;

const BLOCK: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Json,
    Avro,
    /// Nothing is quoted.
    Text,
    /// The same, with bytes in base64.
    Header,
}

pub(crate) struct Output<'a> {
    pub form: Form,
    pub bytes: &'a mut Vec<u8>,
}

/// Bytes that every record has. They are kept in whole blocks, since to copy a block takes no call.
#[derive(Debug, Clone, Default)]
pub(crate) struct Prepared {
    blocks: Vec<[u8; BLOCK]>,
    length: usize,
}

impl Prepared {
    pub fn new(bytes: &[u8]) -> Self {
        let mut blocks = vec![[0; BLOCK]; bytes.len().div_ceil(BLOCK)];
        blocks.as_flattened_mut()[..bytes.len()].copy_from_slice(bytes);
        Self { blocks, length: bytes.len() }
    }
}

impl Output<'_> {
    #[inline(always)]
    pub fn prepared(&mut self, prepared: &Prepared) {
        if prepared.length == 0 {
            return;
        }
        let end = self.bytes.len() + prepared.length;
        prepared.blocks.iter().for_each(|block| self.bytes.extend_from_slice(block));
        self.bytes.truncate(end);
    }

    /// Comes before an optional value, or in place of it. Takes where Avro's union has null.
    #[inline(always)]
    pub fn presence(&mut self, is_there: bool, null_branch: i64) {
        match self.form {
            // Both branches' numbers take one byte as varints.
            Form::Avro => self.bytes.push(if null_branch == i64::from(is_there) { 0 } else { 2 }),
            _ if is_there => {}
            _ => self.bytes.extend_from_slice(b"null"),
        }
    }

    pub fn boolean(&mut self, value: bool) {
        match self.form {
            Form::Avro => self.bytes.push(value.into()),
            _ => self.bytes.extend_from_slice(if value { b"true" } else { b"false" }),
        }
    }

    #[inline(always)]
    pub fn integer(&mut self, value: i64) {
        match self.form {
            Form::Avro => write_long(value, self.bytes),
            _ => self.digits(value),
        }
    }

    /// Kept apart, so that a varint does not pay for its stack.
    #[inline(never)]
    fn digits(&mut self, value: i64) {
        self.bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    pub fn float(&mut self, value: f32) {
        match self.form {
            Form::Avro => self.bytes.extend(value.to_le_bytes()),
            _ if value.is_finite() => java::write_float(value, self.bytes),
            _ => self.double(value.into()),
        }
    }

    pub fn double(&mut self, value: f64) {
        match (self.form, value) {
            (Form::Avro, _) => self.bytes.extend(value.to_le_bytes()),
            _ if value.is_finite() => java::write_float(value, self.bytes),
            (_, f64::INFINITY) => self.text("Infinity"),
            (_, f64::NEG_INFINITY) => self.text("-Infinity"),
            _ => self.text("NaN"),
        }
    }

    #[inline(always)]
    pub fn text(&mut self, text: &str) {
        match self.form {
            Form::Json => java::write_string(text, self.bytes),
            Form::Avro => write_bytes(text.as_bytes(), self.bytes),
            Form::Text | Form::Header => self.bytes.extend_from_slice(text.as_bytes()),
        }
    }

    /// Text that `write` makes, and that has nothing to escape.
    pub fn plain_text(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.form == Form::Avro {
            return write_sized(self.bytes, write);
        }
        let quote = (self.form == Form::Json).then_some(b'"');
        self.bytes.extend(quote);
        write(self.bytes);
        self.bytes.extend(quote);
    }

    #[inline]
    pub fn binary(&mut self, bytes: &[u8]) {
        match self.form {
            Form::Json | Form::Header => {
                self.plain_text(|out| write_base64(&BASE64_STANDARD, bytes, out))
            }
            Form::Text => self.bytes.extend_from_slice(bytes),
            Form::Avro => write_bytes(bytes, self.bytes),
        }
    }

    pub fn open_record(&mut self) {
        match self.form {
            Form::Avro => {}
            Form::Text => self.bytes.extend_from_slice(b"Struct{"),
            Form::Json | Form::Header => self.bytes.push(b'{'),
        }
    }

    /// Comes before a field's value.
    pub fn label(&mut self, name: &str) {
        if self.form != Form::Avro {
            self.text(name);
            self.bytes.push(if self.form == Form::Text { b'=' } else { b':' });
        }
    }

    /// Comes after a member or an item.
    pub fn next(&mut self) {
        if self.form != Form::Avro {
            self.bytes.push(b',');
        }
    }

    pub fn close_record(&mut self) {
        self.close(b'}');
    }

    fn close(&mut self, bracket: u8) {
        match (self.form, self.bytes.last_mut()) {
            (Form::Avro, _) => {}
            (_, Some(last @ b',')) => *last = bracket,
            _ => self.bytes.push(bracket),
        }
    }

    /// An array or, with braces, a map.
    pub fn each<T, E>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        match (self.form, items.len()) {
            (Form::Avro, 0) => {}
            (Form::Avro, count) => self.integer(count as i64),
            _ => self.bytes.push(open),
        }
        for item in items {
            write(self, item)?;
            self.next();
        }
        self.bytes.extend((self.form == Form::Avro).then_some(0));
        self.close(close);
        Ok(())
    }

    /// A map of strings.
    pub fn map(&mut self, entries: &[(impl AsRef<str>, Option<impl AsRef<str>>)], has_nulls: bool) {
        let Ok(()) = self.each(*b"{}", entries.iter(), |out, (key, value)| {
            if out.form == Form::Avro {
                out.text(key.as_ref())
            } else {
                out.label(key.as_ref())
            }
            if has_nulls {
                out.presence(value.is_some(), 0);
            }
            value.iter().for_each(|value| out.text(value.as_ref()));
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// One field of a record.
    pub fn field(&mut self, name: &str, write: impl FnOnce(&mut Self)) {
        self.label(name);
        write(self);
        self.next();
    }
}
