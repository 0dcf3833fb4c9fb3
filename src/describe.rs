//! `rowcast describe`: shows the tables of a file of DDL as Rowcast reads them.

use std::{fmt::Write, path::PathBuf};

use clap::Args;
use rowcast_diagnostic::Report;
use rowcast_fault::Result;
use rowcast_layout::{Layout, read_sql};
use serde_json::{Value, json};

use crate::terminal::{print, say};

#[derive(Args)]
pub struct DescribeArguments {
    /// CREATE TABLE or DECLARE TABLE statements, of Db2 or PostgreSQL
    file: PathBuf,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &DescribeArguments) -> Result<()> {
    let mut report = Report::default();
    let whole = report
        .texts
        .add(&arguments.file.display().to_string(), &rowcast_plan::read_text(&arguments.file)?);
    let layouts = read_sql(whole, &mut report);
    report.finish()?.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    if layouts.is_empty() {
        say(format_args!("warning: {} defines no table", arguments.file.display()));
    }
    match arguments.json {
        true => print(format_args!("{:#}", Value::from_iter(layouts.iter().map(as_json)))),
        false => print(Vec::from_iter(layouts.iter().map(as_text)).join("\n\n")),
    }
}

fn as_json(layout: &Layout) -> Value {
    let fields = layout.fields.iter().map(|field| {
        json!({"name": field.column.name, "type": field.declared, "kind": field.column.type_name(), "nullable": field.nullable})
    });
    let key = layout.key.iter().map(|&index| &*layout.fields[index].column.name);
    json!({"name": layout.name.to_string(), "fields": Value::from_iter(fields), "key": Value::from_iter(key)})
}

fn as_text(layout: &Layout) -> String {
    let width = |text: fn(&rowcast_layout::Field) -> &String| {
        layout.fields.iter().map(|field| text(field).chars().count()).max().unwrap_or(0).min(200)
    };
    let (names, types) = (width(|field| &field.column.name), width(|field| &field.declared));
    let mut text = layout.name.to_string();
    for (index, field) in layout.fields.iter().enumerate() {
        let key = layout
            .key
            .iter()
            .position(|&part| part == index)
            .map(|place| format!("key {}", place + 1))
            .unwrap_or_default();
        let required = if field.nullable { "" } else { "NOT NULL" };
        let line = format!(
            "  {:names$}  {:types$}  {required:8}  {key}",
            field.column.name, field.declared
        );
        write!(text, "\n{}", line.trim_end()).ok();
    }
    text.replace(|letter: char| letter.is_control() && letter != '\n', "?")
}
