"""Rebuilds a MySQL or MariaDB database from a job's topics or file, and compares every value.

The database is read by PyMySQL, and the server itself converts text, JSON and times. The replay
is as strict as compare.py's. Prints how many tables, rows and values are equal.
"""

import argparse
import base64
import collections
import decimal
import ipaddress
import json
import os
import struct
import urllib.parse

import pymysql

COLUMNS = """
    SELECT c.table_name, column_name, data_type, column_type, numeric_precision
    FROM information_schema.columns c JOIN information_schema.tables t ON c.table_name = t.table_name
    WHERE c.table_schema = %s AND t.table_schema = %s AND table_type = 'BASE TABLE'
    ORDER BY ordinal_position
"""
NUMBERS = "tinyint smallint mediumint int bigint year decimal".split()
BYTES = """binary varbinary tinyblob blob mediumblob longblob geometry point linestring polygon
    multipoint multilinestring multipolygon geometrycollection geomcollection""".split()

Column = collections.namedtuple("Column", "name kind declared width")


def selected(column):
    name = f"`{column.name}`"
    if column.kind in ["float", "double"]:
        return f"CAST({name} AS DOUBLE)"
    if column.kind in [*NUMBERS, *BYTES, "bit"]:
        return name
    return f"CONVERT({name} USING utf8mb4)"


def as_sent(column, value, avro):
    """A database value as the docs say that it is written."""
    if value is None:
        return None
    if column.kind == "decimal" or (column.kind == "bigint" and "unsigned" in column.declared):
        text = format(decimal.Decimal(value), "f")
        return text if avro else json.loads(text, parse_float=decimal.Decimal)
    if column.kind == "bit":
        return format(int.from_bytes(value, "big"), f"0{column.width}b")
    if column.kind in ["datetime", "timestamp"]:
        whole, _, fraction = value.partition(".")
        zone = "+00:00" if column.kind == "timestamp" else ""
        return f"{whole.replace(' ', '-').replace(':', '.')}.{fraction:0<6}{zone}"
    if column.kind == "inet6":
        # RFC 5952's form, which Python gives for a mapped address only since 3.13.
        address = ipaddress.IPv6Address(value)
        return f"::ffff:{address.ipv4_mapped}" if address.ipv4_mapped else str(address)
    if column.kind in BYTES and not avro:
        return base64.b64encode(value).decode()
    return value


def exactly(column, value):
    """As text in which 1.50 is not 1.5, and floats are equal only if their bits are."""
    if column.kind in ["float", "double"] and not isinstance(value, str | None):
        return struct.pack(">f" if column.kind == "float" else ">d", float(value)).hex()
    return repr(value)


def from_file(arguments, keys):
    tables = collections.defaultdict(dict)
    with open(arguments.file, "rb") as lines:
        for place, line in enumerate(lines):
            value = json.loads(line, parse_float=decimal.Decimal)
            table, operation = value["object_name"], value["change_op"]
            rows, old = tables[table], value.get("before_image")
            if operation == "T":
                rows.clear()
                continue
            image = value.get("after_image") or old
            key = repr([image[column] for column in keys[table]]) if keys[table] else place
            if not keys[table] and old:
                del rows[next(earlier for earlier, row in rows.items() if row == old)]
            elif not arguments.upsert:
                assert rows.get(key) == old, f"{table} {key}: {operation} out of place"
            elif operation == "I":
                assert rows.get(key, {}).items() <= image.items(), (
                    f"{table} {key}: its copy differs"
                )
            if operation == "D":
                rows.pop(key, None)
            else:
                rows[key] = image
    return {table: list(rows.values()) for table, rows in tables.items()}


def from_kafka(arguments, keys):
    # Here, since Kafka's client takes longer to load than a small file does to compare.
    import compare

    return {
        table: [row for partition in partitions.values() for row in partition.values()]
        for table, partitions in compare.replay(arguments, keys).items()
    }


def difference(columns, missing, extra):
    """Where the first rows that only one side has differ."""
    if len(missing) != len(extra):
        return f"{len(missing)} rows only in the database, {len(extra)} only in the output: " + (
            f"{missing[:2]!s:.500} and {extra[:2]!s:.500}"
        )
    lines = []
    for rows in zip(missing, extra):
        for column, expected, seen in zip(columns, *rows):
            if expected != seen:
                start = max(len(os.path.commonprefix([expected, seen])) - 30, 0)
                expected, seen = ascii(expected[start:][:70]), ascii(seen[start:][:70])
                lines.append(f"{column.name} {column.declared:.40}: {expected}, but sent {seen}")
    return "\n".join(["", *lines[:60]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["database", "--file", "--brokers", "--prefix", "--registry"]:
        parser.add_argument(name)
    parser.add_argument("--upsert", action="store_true")
    arguments = parser.parse_args()

    url = urllib.parse.urlsplit(arguments.database)
    schema = url.path[1:]
    server = pymysql.connect(host=url.hostname, port=url.port, user=url.username, database=schema)
    cursor = server.cursor()
    cursor.execute("SET sql_mode = '', time_zone = '+00:00', sql_select_limit = 1000000000")
    cursor.execute(COLUMNS, [schema, schema])
    tables, keys = collections.defaultdict(list), {}
    for table, *column in cursor.fetchall():
        tables[f"{schema}.{table}"].append(Column(*column))
    for table in tables:
        cursor.execute(f"SHOW KEYS FROM {table} WHERE key_name = 'PRIMARY'")
        keys[table] = [key[4] for key in cursor.fetchall()]

    rebuilt = (from_file if arguments.file else from_kafka)(arguments, keys)
    rows = values = 0
    for table, columns in tables.items():
        cursor.execute(f"SELECT {', '.join(map(selected, columns))} FROM {table}")
        expected = collections.Counter(
            tuple(
                exactly(column, as_sent(column, value, arguments.registry))
                for column, value in zip(columns, row)
            )
            for row in cursor.fetchall()
        )
        found = rebuilt.get(table, [])
        names = {column.name for column in columns}
        assert all(row.keys() <= names for row in found), f"{table} has no such columns"
        seen = collections.Counter(
            tuple(exactly(column, row.get(column.name)) for column in columns) for row in found
        )
        missing, extra = sorted(expected - seen), sorted(seen - expected)
        assert seen == expected, f"{table}: {difference(columns, missing, extra)}"
        rows += len(found)
        values += len(found) * len(columns)
    print(len(tables), rows, values)


if __name__ == "__main__":
    main()
