//! Works out a JSON Lines file's tables from all of its lines.
//!
//! Invariant: a column's type holds every value that the file has for it. Names that differ only
//! in letter case are one name, unless one image has both.

use rowcast_change::{Column, ColumnType, Operation, Table, TableId, TableName};
use rowcast_fault::{Fault, Result};
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use super::line::{Line, Members};

const MOST_COLUMNS: usize = 10_000;
const MOST_TABLES: usize = 100_000;
pub(super) const DEEPEST_ARRAY: usize = 8;

#[derive(Default)]
pub(super) struct Inference {
    by_name: FxHashMap<String, usize>,
    pub tables: Vec<Inferred>,
}

pub(super) struct Inferred {
    name: TableName,
    /// `None` while a column has had only NULLs.
    pub columns: Vec<(String, Option<ColumnType>)>,
    by_upper_name: FxHashMap<String, Vec<usize>>,
    lacks_before_images: bool,
}

impl Inference {
    pub fn table_of(&mut self, line: &Line) -> Result<usize> {
        let next = self.tables.len();
        let index = *self.by_name.entry(line.table.trim().to_uppercase()).or_insert(next);
        if index >= MOST_TABLES {
            return Err(Fault::fatal(format!(
                "the file has more than {MOST_TABLES} tables; split it"
            )));
        }
        if index == next {
            let (columns, by_upper_name) = Default::default();
            self.tables.push(Inferred {
                name: TableName::parse(line.table.trim()),
                columns,
                by_upper_name,
                lacks_before_images: false,
            });
        }
        Ok(index)
    }

    pub fn learn(&mut self, line: &Line, places: &mut Vec<usize>) -> Result<()> {
        let table = self.table_of(line)?;
        let table = &mut self.tables[table];
        table.lacks_before_images |= line.operation == Operation::Update && line.before.is_none();
        for image in [&line.after, &line.before].into_iter().flatten() {
            table.place(image, places)?;
            for (&index, (_, value)) in places.iter().zip(&image.0) {
                let kind = &mut table.columns[index].1;
                *kind = wider(kind.take(), type_of(value, 0));
            }
        }
        // No line need have a value for it, and it must not be taken for NULL.
        for name in &line.unchanged {
            if table.find(&name.0).is_none() {
                table.add(&name.0)?;
            }
        }
        Ok(())
    }

    pub fn layouts(&self) -> impl Iterator<Item = Table> {
        self.tables.iter().zip(0..).map(|(table, id): (_, TableId)| {
            let column = |(name, kind): &(String, Option<ColumnType>)| {
                Column::new(name.clone(), kind.clone().unwrap_or(ColumnType::Text))
            };
            let columns = table.columns.iter().map(column).collect();
            Table {
                id,
                name: table.name.clone(),
                columns,
                key: Vec::new(),
                before_images: !table.lacks_before_images,
                root_key: Vec::new(),
                inferred: true,
            }
        })
    }
}

impl Inferred {
    pub fn find(&self, name: &str) -> Option<usize> {
        let alike = self.by_upper_name.get(&name.to_uppercase())?;
        alike.iter().find(|&&index| self.columns[index].0 == name).or(alike.first()).copied()
    }

    fn add(&mut self, name: &str) -> Result<usize> {
        let index = self.columns.len();
        if index >= MOST_COLUMNS {
            return Err(Fault::fatal(format!(
                "table {} has more than {MOST_COLUMNS} columns; is a value used as a name?",
                self.name
            )));
        }
        self.by_upper_name.entry(name.to_uppercase()).or_default().push(index);
        self.columns.push((name.to_owned(), None));
        Ok(index)
    }

    /// Finds each member's column, adding those that are new.
    pub fn place(&mut self, image: &Members, places: &mut Vec<usize>) -> Result<()> {
        places.clear();
        let names = || image.0.iter().map(|(name, _)| &*name.0);
        if names().eq(self.columns.iter().map(|(name, _)| name).take(image.0.len())) {
            places.extend(0..image.0.len());
            return Ok(());
        }
        let mut taken = vec![false; self.columns.len() + image.0.len()];
        for name in names() {
            let index = match self.find(name) {
                Some(index) if self.columns[index].0 == name && taken[index] => {
                    return Err(Fault::fatal(format!(
                        "an image has the member {name} twice; keep one"
                    )));
                }
                Some(index)
                    if self.columns[index].0 == name
                        || !(taken[index]
                            || names().any(|other| other == self.columns[index].0)) =>
                {
                    index
                }
                _ => self.add(name)?,
            };
            taken[index] = true;
            places.push(index);
        }
        Ok(())
    }
}

fn type_of(value: &RawValue, depth: usize) -> Option<ColumnType> {
    let text = value.get();
    Some(match text.as_bytes().first()? {
        b'n' => return None,
        b't' | b'f' => ColumnType::Boolean,
        b'[' if depth < DEEPEST_ARRAY => {
            let elements: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            let element =
                elements.iter().map(|element| type_of(element, depth + 1)).fold(None, wider);
            ColumnType::Array(element.unwrap_or(ColumnType::Text).into())
        }
        b'"' | b'{' | b'[' => ColumnType::Text,
        _ if text.parse::<i64>().is_ok() => ColumnType::Integer64,
        _ if text.contains(['e', 'E']) => ColumnType::Float64,
        _ => ColumnType::Decimal,
    })
}

fn wider(one: Option<ColumnType>, other: Option<ColumnType>) -> Option<ColumnType> {
    use ColumnType::*;
    Some(match (one, other) {
        (Some(Array(one)), Some(Array(other))) => Array(wider(Some(*one), Some(*other))?.into()),
        (Some(one), Some(other)) if one == other => one,
        (Some(Integer64 | Decimal | Float64), Some(Integer64 | Decimal | Float64)) => Decimal,
        (Some(_), Some(_)) => Text,
        (one, other) => one.or(other)?,
    })
}
