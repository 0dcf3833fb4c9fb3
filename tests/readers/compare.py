"""Rebuilds tables from their topics, and compares them with the database, value for value.

The database is read by psycopg, into Python's own types. The replay is strict: a row inserted
twice, or changed while absent, is a failure. Prints how many tables, rows and values are equal.
With --upsert, for a copy that took turns with the stream, a row may come again but not differently.
"""

import argparse
import base64
import collections
import datetime
import decimal
import zlib

import consume
import psycopg
from confluent_kafka.admin import AdminClient
from psycopg import sql

TABLES = """
    SELECT nspname, relname, ARRAY(
        SELECT attname::text FROM pg_index, unnest(indkey) WITH ORDINALITY k (number, place), pg_attribute
        WHERE indrelid = c.oid AND indisprimary AND attrelid = c.oid AND attnum = number ORDER BY place)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema)'
"""


def as_sent(value, avro):
    """A database value as docs/messages.md says that it is written."""
    if isinstance(value, datetime.datetime):
        zone = "+00:00" if value.tzinfo else ""
        value = value.astimezone(datetime.timezone.utc) if value.tzinfo else value
        return value.strftime("%Y-%m-%d-%H.%M.%S.%f") + zone
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, decimal.Decimal) and avro:
        return str(value)
    if isinstance(value, bytes) and not avro:
        return base64.b64encode(value).decode()
    if isinstance(value, list):
        return [as_sent(element, avro) for element in value]
    return value


def replay(arguments, keys):
    """Each table's rows, by partition and then by key."""
    admin = AdminClient({"bootstrap.servers": arguments.brokers})
    topics = consume.topics_of(admin, arguments.prefix)
    assert set(topics) == {arguments.prefix + table for table in keys}, sorted(topics)
    tables = collections.defaultdict(lambda: collections.defaultdict(dict))
    deleted = {}
    for message, value in consume.records(arguments.brokers, arguments.prefix, arguments.registry):
        table, operation, key = value["object_name"], value["change_op"], message.key()
        assert message.topic() == arguments.prefix + table
        rows = tables[table][message.partition()]
        if operation == "T":
            rows.clear()
            continue
        image = value.get("after_image") or value["before_image"]
        assert key == b"".join(f"{image[column]}\0".encode() for column in keys[table]), key
        assert message.partition() == zlib.crc32(key) % len(topics[message.topic()].partitions)
        if not arguments.upsert:
            assert (key in rows) == (operation != "I"), f"{table} {key}: {operation} out of place"
        elif operation == "I":
            assert rows.get(key, {}).items() <= image.items(), f"{table} {key}: its copy differs"
        if operation == "D":
            deleted = rows.pop(key, {})
        else:
            # A row whose key has changed comes straight after its delete.
            unchanged = value.get("unchanged") or []
            earlier = deleted if operation == "I" else rows.get(key, {})
            rows[key] = {name: cell for name, cell in image.items() if name not in unchanged}
            rows[key] |= {name: earlier[name] for name in unchanged if name in earlier}
    return tables


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["database", "brokers", "prefix", "--registry"]:
        parser.add_argument(name)
    parser.add_argument("--upsert", action="store_true")
    arguments = parser.parse_args()

    database = psycopg.connect(arguments.database, row_factory=psycopg.rows.dict_row)
    listed = database.execute(TABLES).fetchall()
    keys = {f"{table['nspname']}.{table['relname']}": table["array"] for table in listed}
    tables = replay(arguments, keys)
    rows = values = 0
    for table, name in zip(listed, keys):
        query = sql.SQL("TABLE {}").format(sql.Identifier(table["nspname"], table["relname"]))
        # As reprs, so that 1.50 is not 1.5, and True is not 1.
        expected = collections.Counter(
            repr(
                sorted(
                    (column, as_sent(value, arguments.registry)) for column, value in row.items()
                )
            )
            for row in database.execute(query)
        )
        found = [row for partition in tables[name].values() for row in partition.values()]
        seen = collections.Counter(repr(sorted(row.items())) for row in found)
        missing, extra = list(expected - seen)[:2], list(seen - expected)[:2]
        assert seen == expected, f"{name}: only in the database {missing}, only in Kafka {extra}"
        rows += len(found)
        values += sum(map(len, found))
    print(len(listed), rows, values)


if __name__ == "__main__":
    main()
