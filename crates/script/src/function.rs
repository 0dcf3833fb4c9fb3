//! The functions that give a value, by name.
//!
//! Invariant: this is the only list of them. Their meanings are in `machine::functions`.

use std::ops::RangeInclusive;

use crate::program::Operator;

/// What a change tells about itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metadata {
    Operation,
    Timestamp,
    PackedTimestamp,
    StoreClock,
    Epoch,
    User,
    Transaction,
    Table,
    Schema,
    Alias,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Function {
    Metadata(Metadata),
    Arithmetic(Operator),
    SetImage,
    IsNull,
    Absolute,
    Join,
    Print,
    Translate,
    ToHex,
    FromHex,
    Trim { start: bool, end: bool },
    Left,
    Right,
    Substring,
    Length,
    Upper,
    Lower,
    Date,
    Time,
    Timestamp,
    DayOfWeek,
}

const MANY: usize = 10_000;

/// Each with how many arguments it takes.
pub(crate) const FUNCTIONS: [(&str, Function, RangeInclusive<usize>); 40] = [
    ("CDCOP", Function::Metadata(Metadata::Operation), 0..=1),
    ("CDCTSTMP", Function::Metadata(Metadata::Timestamp), 0..=1),
    ("CDCTSTMPPK", Function::Metadata(Metadata::PackedTimestamp), 0..=1),
    ("CDCSTCK", Function::Metadata(Metadata::StoreClock), 0..=1),
    ("CDCEPOCH", Function::Metadata(Metadata::Epoch), 0..=1),
    ("CDCUID", Function::Metadata(Metadata::User), 0..=1),
    ("CDCUOW", Function::Metadata(Metadata::Transaction), 0..=1),
    ("DB2TBLNAME", Function::Metadata(Metadata::Table), 0..=1),
    ("CDC_TBNAME", Function::Metadata(Metadata::Table), 0..=1),
    ("DB2QUAL", Function::Metadata(Metadata::Schema), 0..=1),
    ("IMSSEGNAME", Function::Metadata(Metadata::Table), 0..=1),
    ("IMSDBDNAME", Function::Metadata(Metadata::Schema), 0..=1),
    ("RECNAME", Function::Metadata(Metadata::Alias), 0..=1),
    ("SETIMAGE", Function::SetImage, 1..=1),
    ("ISNULL", Function::IsNull, 1..=1),
    ("ADD", Function::Arithmetic(Operator::Add), 2..=MANY),
    ("SUB", Function::Arithmetic(Operator::Subtract), 2..=2),
    ("MULT", Function::Arithmetic(Operator::Multiply), 2..=MANY),
    ("DIV", Function::Arithmetic(Operator::Divide), 2..=2),
    ("MOD", Function::Arithmetic(Operator::Modulo), 2..=2),
    ("ABS", Function::Absolute, 1..=1),
    ("STRING", Function::Join, 1..=MANY),
    ("PRINTF", Function::Print, 1..=MANY),
    ("TRANSLATE", Function::Translate, 3..=3),
    ("C2X", Function::ToHex, 1..=1),
    ("X2C", Function::FromHex, 1..=1),
    ("TRIM", Function::Trim { start: true, end: true }, 1..=1),
    ("LTRIM", Function::Trim { start: true, end: false }, 1..=1),
    ("RTRIM", Function::Trim { start: false, end: true }, 1..=1),
    ("LEFT", Function::Left, 2..=2),
    ("RIGHT", Function::Right, 2..=2),
    ("SUBSTRING", Function::Substring, 2..=3),
    ("SUBSTR", Function::Substring, 2..=3),
    ("LENGTH", Function::Length, 1..=1),
    ("UPPER", Function::Upper, 1..=1),
    ("LOWER", Function::Lower, 1..=1),
    ("DATE", Function::Date, 0..=1),
    ("TIME", Function::Time, 0..=1),
    ("TIMESTAMP", Function::Timestamp, 0..=1),
    ("DAYOFWEEK", Function::DayOfWeek, 0..=1),
];

/// Those that act, and give no value.
pub(crate) const ACTIONS: [(&str, RangeInclusive<usize>); 6] = [
    ("REPLICATE", 1..=2),
    ("APPLY", 1..=2),
    ("CALLPROC", 1..=1),
    ("SETURL", 2..=2),
    ("SETURLKEY", 2..=2),
    ("OUTMSG", 2..=2),
];

const NO_BYTES: &str = "a change comes as fields, not as a record's bytes";
pub(crate) const UNSUPPORTED: [(&str, &str); 5] = [
    ("IMSPGMNAME", "an unload does not tell which program made a change"),
    ("CDCRAW", NO_BYTES),
    ("GET_RAW_RECORD", NO_BYTES),
    ("REMAP", NO_BYTES),
    ("FOREACH", "an array is written whole, and NAME[1] is one element"),
];
