//! Gives each column the field that Debezium has for it.
//!
//! Invariant: a column that gets none is named in a warning. A source that does not declare its types
//! gets the fields of the nearest PostgreSQL types.

use rowcast_change::{Column, ColumnType, Declared, members};
use rowcast_fault::{Fault, Result};

use crate::{
    Settings, defaults,
    node::{Content, Node, Presence, Reading},
    schema::{DECIMAL, Kind, PRECISION, Schema},
    settings::{BinaryMode, DecimalMode, TimeMode},
    values::{Conversion, Figure, Time, Unit},
};

const PLAIN_TEXT: [&str; 16] = [
    "text",
    "varchar",
    "bpchar",
    "char",
    "name",
    "citext",
    "inet",
    "cidr",
    "macaddr",
    "macaddr8",
    "int4range",
    "int8range",
    "numrange",
    "daterange",
    "tsrange",
    "tstzrange",
];
/// Debezium has records for these, and we have not.
const LACKING: [&str; 5] = ["geometry", "geography", "vector", "halfvec", "sparsevec"];

type Mapped = (Schema, Conversion);

pub(crate) struct Types<'a> {
    pub settings: &'a Settings,
    /// What the names of groups' records start with.
    pub namespace: String,
}

impl Types<'_> {
    /// `None` for a column of a type that Debezium does not know.
    pub fn field(&self, columns: &[Column], index: usize) -> Result<Option<Node>> {
        let column = &columns[index];
        let name = self.settings.field_names.apply(&column.name, false);
        if let ColumnType::Group(_) = column.column_type {
            let group = self.group(&name, columns, Some(index), Presence::Group(index))?;
            return Ok(Some(group.called(&name).optional()));
        }
        if let Some(declared) =
            column.declared.as_ref().filter(|own| LACKING.contains(&&*own.type_name))
        {
            return Err(Fault::settings(format!(
                "column {}: Rowcast lacks Debezium's record for type {}; leave it out with column.exclude.list",
                column.name, declared.type_name
            )));
        }
        let Some((schema, conversion)) = self.of_type(column, &column.column_type, &name)? else {
            return Ok(None);
        };
        let mut schema = schema.optional(!column.is_required);
        let default = defaults::of(column, &conversion, self.settings).map(|(json, default)| {
            schema.default = Some(json);
            default
        });
        let reading = Reading {
            index,
            column: column.name.clone(),
            conversion,
            default,
            fills_null: false,
            has_warned: Default::default(),
        };
        Ok(Some(Node::new(&name, schema, Content::Column(reading.into()))))
    }

    fn group(
        &self,
        name: &str,
        columns: &[Column],
        group: Option<usize>,
        presence: Presence,
    ) -> Result<Node> {
        let inner = Types { namespace: format!("{}.{name}", self.namespace), ..*self };
        let fields =
            members(columns, group).filter_map(|index| inner.field(columns, index).transpose());
        Node::record(
            &format!("{}.Value", inner.namespace),
            presence,
            fields.collect::<Result<_>>()?,
        )
    }

    fn of_type(
        &self,
        column: &Column,
        column_type: &ColumnType,
        name: &str,
    ) -> Result<Option<Mapped>> {
        let declared = column.declared.as_deref();
        let unknown = || self.settings.includes_unknown.then(|| self.binary());
        Ok(match column_type {
            ColumnType::Record(columns) => {
                let group = self.group(name, columns, None, Presence::Always)?;
                Some((group.schema.clone(), Conversion::Record(group.into_fields())))
            }
            ColumnType::Array(_) if declared.is_some_and(|own| own.type_name == "interval") => None,
            ColumnType::Array(element) => {
                let known = self
                    .of_type(column, element, name)?
                    .filter(|_| declared.is_none_or(|own| !own.is_domain));
                let has_nulls = known.is_some() && declared.is_none_or(|own| own.labels.is_none());
                known.or_else(unknown).map(|(schema, element)| {
                    (
                        Kind::Array(schema.optional(has_nulls).into()).plain(),
                        Conversion::Array { element: element.into(), has_nulls },
                    )
                })
            }
            ColumnType::Text if let Some(declared) = declared => {
                self.spelled(declared).or_else(unknown)
            }
            scalar => Some(self.scalar(column, scalar)),
        })
    }

    fn scalar(&self, column: &Column, column_type: &ColumnType) -> Mapped {
        let declared = column.declared.as_deref();
        let places = declared.and_then(|own| usize::try_from(own.modifier).ok()).unwrap_or(6);
        match column_type {
            ColumnType::Boolean => (Kind::Boolean.plain(), Conversion::Boolean),
            ColumnType::Integer32 => {
                let is_small = declared.is_some_and(|own| own.type_name == "int2");
                (
                    if is_small { Kind::Int16 } else { Kind::Int32 }.plain(),
                    Conversion::Integer { is_long: false },
                )
            }
            ColumnType::Integer64 => (Kind::Int64.plain(), Conversion::Integer { is_long: true }),
            ColumnType::Float32 => (Kind::Float.plain(), Conversion::Float),
            ColumnType::Float64 => (Kind::Double.plain(), Conversion::Double),
            ColumnType::Decimal => {
                let size = match declared.map(|own| own.modifier.saturating_sub(4)) {
                    Some(packed) if packed < 0 => None,
                    // The scale has eleven bits and a sign. One below zero means whole numbers.
                    Some(packed) => Some((packed >> 16, (packed & 0x7ff ^ 0x400) - 0x400)),
                    None => {
                        column.digits.map(|digits| (digits.precision.into(), digits.scale.into()))
                    }
                };
                self.decimal(size.map(|(precision, scale)| {
                    (Some(precision - scale.min(0)), scale.max(0) as usize)
                }))
            }
            ColumnType::Bytes => self.binary(),
            ColumnType::Date | ColumnType::Time | ColumnType::Timestamp => {
                self.time(column_type, places)
            }
            ColumnType::Instant => (
                Kind::Text.semantic("time.ZonedTimestamp"),
                Conversion::Time(Time::Instant(places)),
            ),
            _ => (Kind::Text.plain(), Conversion::Text),
        }
    }

    /// Of a type whose cells are PostgreSQL's text.
    fn spelled(&self, Declared { type_name, modifier, labels, .. }: &Declared) -> Option<Mapped> {
        let (settings, text) =
            (self.settings, |name| (Kind::Text.semantic(name), Conversion::Text));
        Some(match &**type_name {
            _ if let Some(labels) = labels => {
                (text("data.Enum").0.with("allowed", labels.join(",")), Conversion::Text)
            }
            name if PLAIN_TEXT.contains(&name) => (Kind::Text.plain(), Conversion::Text),
            "json" | "jsonb" => text("data.Json"),
            "xml" => text("data.Xml"),
            "ltree" => text("data.Ltree"),
            "tsvector" => text("data.Tsvector"),
            "uuid" => (text("data.Uuid").0, Conversion::Uuid),
            "money" => self.decimal(Some((None, 2))),
            "bit" | "varbit" if *modifier == 1 => (Kind::Boolean.plain(), Conversion::Boolean),
            "bit" | "varbit" => (
                Kind::Bytes
                    .semantic("data.Bits")
                    .with("length", if *modifier > 0 { *modifier } else { i32::MAX }),
                Conversion::Bits,
            ),
            "timetz" => (text("time.ZonedTime").0, Conversion::Time(Time::Zoned)),
            "interval" => {
                let is_text = settings.intervals_as_text;
                let schema = if is_text {
                    text("time.Interval").0
                } else {
                    Kind::Int64.semantic("time.MicroDuration")
                };
                (schema, Conversion::Time(Time::Interval { is_text }))
            }
            "hstore" => {
                let is_map = settings.hstore_as_map;
                let schema = if is_map {
                    Kind::Map(Kind::Text.optional().into()).plain()
                } else {
                    text("data.Json").0
                };
                (schema, Conversion::Hstore { is_map })
            }
            name => {
                Figure::named(name).map(|figure| (figure.schema(), Conversion::Figure(figure)))?
            }
        })
    }

    fn binary(&self) -> Mapped {
        let mode = self.settings.binary;
        (
            if mode == BinaryMode::Bytes { Kind::Bytes } else { Kind::Text }.plain(),
            Conversion::Binary(mode),
        )
    }

    /// Takes the precision and the scale.
    fn decimal(&self, size: Option<(Option<i32>, usize)>) -> Mapped {
        let schema = match (self.settings.decimals, size) {
            (DecimalMode::Double, _) => Kind::Double.plain(),
            (DecimalMode::Text, _) => Kind::Text.plain(),
            (DecimalMode::Precise, Some((precision, scale))) => precision
                .iter()
                .fold(Kind::Bytes.named(DECIMAL).with("scale", scale), |schema, precision| {
                    schema.with(PRECISION, precision)
                }),
            (DecimalMode::Precise, None) => {
                let fields =
                    Kind::record([("scale", Kind::Int32.plain()), ("value", Kind::Bytes.plain())]);
                Schema {
                    doc: Some("Variable scaled decimal"),
                    ..fields.semantic("data.VariableScaleDecimal")
                }
            }
        };
        (schema, Conversion::Decimal(self.settings.decimals, size.map(|(_, scale)| scale)))
    }

    fn time(&self, column_type: &ColumnType, places: usize) -> Mapped {
        let mode = self.settings.times;
        let unit = match mode {
            TimeMode::Iso => Unit::Iso,
            TimeMode::Connect => Unit::Milliseconds,
            TimeMode::Nanoseconds => Unit::Nanoseconds,
            TimeMode::AdaptiveTimeMicroseconds if *column_type == ColumnType::Time => {
                Unit::Microseconds
            }
            TimeMode::Adaptive | TimeMode::AdaptiveTimeMicroseconds if places <= 3 => {
                Unit::Milliseconds
            }
            _ => Unit::Microseconds,
        };
        let (name, time) = match column_type {
            ColumnType::Date => ("Date", Time::Date { is_iso: unit == Unit::Iso }),
            ColumnType::Time => ("Time", Time::OfDay(unit)),
            _ => ("Timestamp", Time::Timestamp(unit, unit == Unit::Milliseconds)),
        };
        let (kind, stem) = match (unit, name) {
            (Unit::Iso, _) => (Kind::Text, "Iso"),
            (_, "Date") | (Unit::Milliseconds, "Time") => (Kind::Int32, ""),
            (Unit::Milliseconds, _) => (Kind::Int64, ""),
            (Unit::Microseconds, _) => (Kind::Int64, "Micro"),
            (Unit::Nanoseconds, _) => (Kind::Int64, "Nano"),
        };
        let schema = match mode {
            TimeMode::Connect => kind.named(&format!("org.apache.kafka.connect.data.{name}")),
            _ => kind.semantic(&format!("time.{stem}{name}")),
        };
        (schema, Conversion::Time(time))
    }
}
