//! Target URLs: `kafka://[host[:port],…]/[topic][/ | /N | /key]`.
//!
//! Invariant: a table's topic follows from its name alone.

use rowcast_change::TableName;
use rowcast_fault::{Fault, Result};
use rowcast_kafka::check_topic_name;
use rowcast_network::Address;

/// How records are spread over a topic's partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// No key, and any partition.
    Scattered,
    /// No key, and always this partition.
    Partition(u32),
    /// The table's key, which also picks the partition.
    Keyed,
}

/// Where records go.
#[derive(Debug, Clone)]
pub struct Target {
    /// Where to find the cluster.
    pub brokers: Vec<Address>,
    /// How records are spread.
    pub placement: Placement,
    topic: String,
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let refuse = |fault: Fault| {
            fault.at("target URL").with_fix("write it as kafka://host:9092/topic/key")
        };
        let rest = text.trim().split_once("://").filter(|(s, _)| s.eq_ignore_ascii_case("kafka"));
        let (_, rest) =
            rest.ok_or_else(|| refuse(Fault::settings("it does not start with kafka://")))?;
        if rest.contains('@') {
            return Err(refuse(Fault::settings("it takes no user or password")));
        }
        let mut parts = rest.splitn(3, '/');
        let mut part = || parts.next().unwrap_or_default();
        let (hosts, topic, placement) = (part(), part(), part());

        let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
        let brokers =
            hosts.map(|host| Address::parse(host, 9092)).collect::<Result<_>>().map_err(refuse)?;
        let topic = if topic.is_empty() { "*" } else { topic };
        check_topic_name(&topic.replacen('*', "schema.table", 1))?;
        let placement =
            match (&*placement.trim_end_matches('/').to_ascii_lowercase(), placement.parse()) {
                ("", _) => Placement::Scattered,
                ("key", _) => Placement::Keyed,
                ("root_key", _) => {
                    return Err(refuse(Fault::settings("/root_key is for IMS sources")));
                }
                (_, Ok(partition)) => Placement::Partition(partition),
                _ => {
                    let cause = format!("/{placement} is neither /key nor a partition's number");
                    return Err(refuse(Fault::settings(cause)));
                }
            };
        Ok(Self { brokers, placement, topic: topic.to_owned() })
    }

    /// The topic as written, with its `*`.
    pub fn topic_template(&self) -> &str {
        &self.topic
    }

    /// Whether all tables go to one topic.
    pub fn is_fixed(&self) -> bool {
        !self.topic.contains('*')
    }

    /// A table's topic.
    pub fn topic(&self, table: &TableName) -> Result<String> {
        let topic = self.topic.replacen('*', &table.to_string(), 1);
        check_topic_name(&topic).map_err(|fault| {
            let fix =
                "leave the table out with --exclude-tables, or give it a job with a fixed topic";
            fault.at(format!("table {table}")).with_fix(fix)
        })?;
        Ok(topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_target_is_read() {
        let film = TableName { schema: "public".into(), table: "film".into() };
        for (text, brokers, topic, placement) in [
            ("kafka://k/shop.*/key", "k:9092", "shop.public.film", Placement::Keyed),
            ("KAFKA://a:1, b:2/All/KEY\r\n", "a:1 b:2", "All", Placement::Keyed),
            ("kafka:///p_*_s/3", "", "p_public.film_s", Placement::Partition(3)),
            ("kafka://[::1]:1/t/", "[::1]:1", "t", Placement::Scattered),
            ("kafka://k//key", "k:9092", "public.film", Placement::Keyed),
            ("kafka://k", "k:9092", "public.film", Placement::Scattered),
        ] {
            let target = Target::parse(text).unwrap();
            let found: Vec<_> = target.brokers.iter().map(Address::to_string).collect();
            assert_eq!((&*found.join(" "), target.placement), (brokers, placement), "{text}");
            assert_eq!(target.topic(&film).unwrap(), topic);
        }
    }

    #[test]
    fn a_bad_target_gets_its_cause() {
        for (text, cause) in [
            ("k:9092/t", "kafka://"),
            ("kafka://k:x/t", "port"),
            ("kafka://ann:secret@k/t", "no user or password"),
            ("kafka://k/a b", "illegal topic name"),
            ("kafka://k/*.*", "illegal topic name"),
            ("kafka://k/t/-1", "neither /key"),
            ("kafka://k/t/root_key", "IMS"),
        ] {
            let message = Target::parse(text).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }
}
