//! Reads `DESCRIPTION` and `DATASTORE`.
//!
//! Invariant: clauses may come in any order. A description whose file is at fault still gets its
//! alias, so that the one mistake is not reported again at every use.

use std::{collections::HashMap, rc::Rc};

use rowcast_diagnostic::{Place, Report};
use rowcast_format::Format;
use rowcast_layout::{Layout, read_sql};

use super::{NO_DATABASES, Parser};
use crate::{
    Naming, Word,
    syntax::{Datastore, Description},
};

const SQL_ONLY: &str = "describe the data with DB2SQL or SQLDDL";
const AS_MESSAGES: &str = "write JSON or AVRO";
const NO_MAINFRAME: &str = "it reads the changes of tables, as UTSCDC";

/// The tables of one text. A file is read once, however many descriptions choose from it.
pub(super) struct Definitions {
    layouts: Vec<Layout>,
    /// By `TABLE` and by `SCHEMA_TABLE`.
    by_name: HashMap<String, Vec<usize>>,
}

impl Definitions {
    fn read(text: Place, report: &mut Report) -> Rc<Self> {
        let (layouts, mut by_name) = (read_sql(text, report), HashMap::<_, Vec<_>>::new());
        if layouts.is_empty() && !report.has_errors() {
            report.error(text, "this defines no table; name the file that has the CREATE TABLE");
        }
        for (index, Layout { name, .. }) in layouts.iter().enumerate() {
            for name in [
                name.table.to_uppercase(),
                format!("{}_{}", name.schema, name.table).to_uppercase(),
            ] {
                by_name.entry(name).or_default().push(index);
            }
        }
        Rc::new(Self { layouts, by_name })
    }
}

impl Parser<'_> {
    pub(super) fn description(&mut self) -> Option<()> {
        const SQL: [&str; 4] = ["DB2SQL", "SQLDDL", "ORASQL", "MSSQL"];
        self.refuse_one_of(
            &["COBOL", "IMSDBD", "CSTRUCT", "PL1", "XMLDTD"].map(|kind| (kind, SQL_ONLY)),
        )?;
        if !SQL.iter().any(|kind| self.scanner.eat(kind)) {
            return self.scanner.unknown("kind of description", SQL, SQL_ONLY);
        }
        let definitions = self.definitions()?;
        self.scanner.expect("AS")?;
        let alias = self.scanner.name("an alias")?;
        let layout = definitions.and_then(|definitions| self.layout(&definitions, &alias));
        let (mut key, mut naming) = (Vec::new(), Naming::default());
        while !self.at_end_of_command() {
            self.refuse_one_of(&[("FOR SEGMENT", SQL_ONLY)])?;
            if self.scanner.eat("KEY IS") {
                key = self.names("a column's name")?;
            } else if !self.naming(&mut naming)? {
                return self.scanner.unknown(
                    "clause",
                    ["KEY IS", "TOPIC", "SUBJECT", "SCHEMA ID"],
                    "is a `;` missing before it?",
                );
            }
        }
        naming.alias.get_or_insert_with(|| alias.text.clone());
        self.tree.descriptions.push(Description { alias, group: self.group, layout, key, naming });
        Some(())
    }

    /// The inner `None` is a file that cannot be read.
    fn definitions(&mut self) -> Option<Option<Rc<Definitions>>> {
        if self.scanner.eat("/+") {
            let text = self.scanner.raw_text()?.place;
            return Some(Some(Definitions::read(text, self.scanner.report)));
        }
        let path = self.scanner.value("a file's name")?;
        if !self.definitions.contains_key(&path.text) {
            let text = self.scanner.load(&path.text);
            let Some(text) = self.scanner.report.check(path.place, text) else { return Some(None) };
            self.definitions
                .insert(path.text.clone(), Definitions::read(text, self.scanner.report));
        }
        Some(self.definitions.get(&path.text).cloned())
    }

    /// The text's only table, or else the one that the alias names.
    fn layout(
        &mut self,
        Definitions { layouts, by_name }: &Definitions,
        alias: &Word,
    ) -> Option<Layout> {
        match (&layouts[..], by_name.get(&alias.text.to_uppercase()).map(Vec::as_slice)) {
            ([] | [_], _) => layouts.first().cloned(),
            (_, Some([index])) => Some(layouts[*index].clone()),
            ([first, ..], _) => {
                let (count, first) = (layouts.len(), &first.name.table);
                let message = format!(
                    "this description has {count} tables; choose one by making its name the alias, as in AS {first}"
                );
                self.scanner.report.error(alias.place, message);
                None
            }
        }
    }

    /// Reads one of the clauses that descriptions and mappings share, if it comes next.
    pub(super) fn naming(&mut self, naming: &mut Naming) -> Option<bool> {
        let Naming { topic, subject, alias, namespace, schema_id } = naming;
        for (keyword, value) in
            [("TOPIC", topic), ("SUBJECT", subject), ("ALIAS", alias), ("NAMESPACE", namespace)]
        {
            if self.scanner.eat(keyword) {
                *value = Some(self.scanner.value("a name")?.text);
                return Some(true);
            }
        }
        if !self.scanner.eat("SCHEMA ID") {
            return Some(false);
        }
        let id = self.scanner.value("a schema's id")?;
        let refuse = |_| self.scanner.report.error(id.place, "a schema's id is a whole number");
        *schema_id = Some(id.text.parse().map_err(refuse).ok()?);
        Some(true)
    }

    pub(super) fn datastore(&mut self) -> Option<()> {
        let mut datastore = Datastore { location: self.location()?, ..Datastore::default() };
        let mut has_type = false;
        while !self.at_end_of_command() {
            if self.scanner.eat("OF") {
                (datastore.format, has_type) = (self.format()?, true);
            } else {
                self.datastore_clause(&mut datastore)?;
            }
        }
        let lacks_descriptions = datastore.groups.is_empty() && datastore.aliases.is_empty();
        let needed = [
            (!has_type, "OF JSON"),
            (datastore.alias.text.is_empty(), "AS TARGET"),
            (lacks_descriptions, "DESCRIBED BY GROUP name"),
        ];
        if let Some((_, clause)) = needed.iter().find(|(is_missing, _)| *is_missing) {
            self.scanner.report.error(
                datastore.location.place,
                format!("this datastore needs a clause such as {clause}"),
            );
            return None;
        }
        self.tree.datastores.push(datastore);
        Some(())
    }

    pub(super) fn location(&mut self) -> Option<Word> {
        let location = self.scanner.value("a URL or a path")?;
        let text = location.text.to_ascii_uppercase();
        let scheme = text.split_once("://").map_or(&*text, |(scheme, _)| scheme);
        let instead = match scheme {
            "RDBMS" | "*" => NO_DATABASES,
            "HDFS" | "MQS" | "TCP" => "use kafka:// or a file",
            _ => return Some(location),
        };
        self.scanner.report.unsupported(
            location.place,
            &format!("a datastore at {scheme}"),
            instead,
        );
        None
    }

    /// The inner `None` is `AVRO` alone.
    pub(super) fn format(&mut self) -> Option<Option<Format>> {
        const TYPES: [(&str, Format); 4] = [
            ("JSON", Format::Json),
            ("UTSCDC", Format::Capture),
            ("ORACLECDC", Format::Capture),
            ("CDC MESSAGE", Format::Capture),
        ];
        const AVRO: [(&str, Format); 5] = [
            ("CONFLUENT TOMBSTONE", Format::Tombstone),
            ("TOMBSTONE", Format::Tombstone),
            ("CONFLUENT", Format::Confluent),
            ("CONTAINER", Format::Container),
            ("PLAIN", Format::Plain),
        ];
        self.refuse_one_of(&[
            ("IMSCDC", NO_MAINFRAME),
            ("VSAMCDC", NO_MAINFRAME),
            ("IMSDB", NO_MAINFRAME),
            ("VSAM", NO_MAINFRAME),
            ("RELATIONAL", NO_DATABASES),
            ("DELIMITED", AS_MESSAGES),
            ("BINARY", AS_MESSAGES),
        ])?;
        if !self.scanner.eat("AVRO") {
            let known = ["JSON", "AVRO", "UTSCDC"];
            return self
                .scanner
                .eat_one_of(&TYPES)
                .or_else(|| self.scanner.unknown("type", known, "write JSON, AVRO or UTSCDC"))
                .map(Some);
        }
        let (is_promised, format) = (self.scanner.eat("FORMAT"), self.scanner.eat_one_of(&AVRO));
        if is_promised && format.is_none() {
            return self.scanner.unknown(
                "format",
                AVRO.map(|(name, _)| name),
                "write CONFLUENT, CONFLUENT TOMBSTONE, CONTAINER or PLAIN",
            );
        }
        Some(format)
    }

    fn datastore_clause(&mut self, datastore: &mut Datastore) -> Option<()> {
        // Rowcast always reconnects and passes every update on, and a message carries its own operation.
        const ALWAYS_SO: [&str; 8] = [
            "RECONNECT",
            "BYPASS CHANGE CHECK",
            "FOR INSERT",
            "FOR CHANGE",
            "FOR DELETE",
            "FOR MODIFY",
            "FOR REPLACE",
            "FOR UPDATE",
        ];
        self.refuse_one_of(&[
            ("FORCE QUALIFIER", NO_DATABASES),
            (
                "EXCEPTION",
                "a record that cannot be written stops the job, unless INVALID covers it",
            ),
            ("COLDEL", AS_MESSAGES),
            ("RECDEL", AS_MESSAGES),
            ("CHARDEL", AS_MESSAGES),
        ])?;
        if self.scanner.eat("AS") {
            datastore.alias = self.scanner.name("an alias")?;
        } else if self.scanner.eat("DESCRIBED BY") {
            let mut in_groups = false;
            loop {
                in_groups |= self.scanner.eat("GROUP");
                let list = if in_groups { &mut datastore.groups } else { &mut datastore.aliases };
                list.push(self.scanner.name("a name")?);
                if !self.scanner.eat(",") {
                    break;
                }
            }
        } else if self.scanner.eat("KEY IS") {
            datastore.key = self.names("a column's name")?;
        } else if self.scanner.eat("KEY SUBJECT") {
            datastore.key_subject = Some(self.scanner.value("a subject")?.text);
        } else if self.scanner.eat("ACCEPT ALL") {
            datastore.accepts_all = true;
        } else if self.scanner.eat("STAGING SIZE") || self.scanner.eat("STAGING DELAY") {
            datastore.rotation = Some(self.scanner.last);
            self.scanner.value("a value")?;
        } else if !ALWAYS_SO.iter().any(|clause| self.scanner.eat(clause)) {
            let known = ["DESCRIBED BY", "KEY IS", "KEY SUBJECT", "ACCEPT ALL"]
                .into_iter()
                .chain(ALWAYS_SO);
            return self.scanner.unknown(
                "clause",
                known,
                "a datastore has OF, AS and DESCRIBED BY, and ends in `;`, and a path with a space needs quotes",
            );
        }
        Some(())
    }
}
