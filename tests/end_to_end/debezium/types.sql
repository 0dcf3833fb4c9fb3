-- Every built-in type. Each table has a row of usual values, one of odd ones, and one of NULLs.
CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('sad', 'so, so', 'happy');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN price AS numeric(7, 2);
CREATE DOMAIN code AS varchar(4);

CREATE TABLE numbers (id int PRIMARY KEY, flag bool, small int2, usual int4, big int8, object oid, single float4,
    twice float8, fixed numeric(9, 2), whole numeric(5), wide numeric(60, 10), free numeric,
    cash money, count positive, cost price, bit1 bit(1), bit12 bit(12), bits varbit(20), any_bits varbit);
INSERT INTO numbers VALUES
    (1, true, 7, 70000, 7000000000, 26, 0.1, 0.1, 12.5, 42, 1.5, 1.2300, 12.34, 3, 9.99, '1', '101000000011', '101', '0000000110'),
    (2, false, -32768, -2147483648, -9223372036854775808, 4294967295, -3.4e38, 1e-300, -0.05, -128,
        -12345678901234567890123456789012345678901234567890.0123456789, -1000, -1234567.89, 1, 0, '0', '000000000000', '', '11111111'),
    (4, true, 0, 0, 0, 0, 'NaN', '-Infinity', 'NaN', 128, 0, 'NaN', 0, 1, 1.28, '1', '111111111111', '0', '1'),
    (5, true, 0, 0, 0, 0, 1e7, 12345678.9, 0, 0, 0, 0.000000001, 0, 1, 1, '1', '100000000000', '10000000000000000000', '1');
INSERT INTO numbers VALUES (3);

CREATE TABLE words (id int PRIMARY KEY, padded char(4), varied varchar(9), long text, letter "char", label name,
    bytes bytea, document json, binary_document jsonb, markup xml, identifier uuid, feeling mood, short code,
    address inet, network cidr, hardware macaddr, hardware8 macaddr8, pairs hstore, folded citext, tree ltree,
    numbers int4range, bigs int8range, decimals numrange, days daterange, stamps tsrange, instants tstzrange, place point);
INSERT INTO words VALUES
    (1, 'ab', 'Zoë', E'tab\t"quote" \\ 日本 \x01', 'c', 'a name', '\x00ff10', '{"a": [1, 2]}', '{"b": null, "a": 1.0}', '<a>1</a>',
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'so, so', 'AB', '10.0.0.1', '10.0.0.0/8', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05',
        'a=>1', 'MiXed', 'top.middle', '[1,5)', '[1,)', '(1.5,2.5]', '[2025-01-01,2025-02-01)', '[2025-01-01 10:00,2025-01-02)',
        '[2025-01-01 10:00+02,)', '(1.5,-2)'),
    (2, '', '', '', 'x', '', '', 'null', '[]', '', '00000000-0000-0000-0000-000000000000', 'sad', '', '::1/64', '::/0',
        '00:00:00:00:00:00', '00:00:00:00:00:00:00:00', 'b=>NULL, "a \"b\""=>"x\\y", zz=>1, c=>2', '', '', 'empty', 'empty', 'empty', 'empty', 'empty', 'empty', '(0,0)');
INSERT INTO words VALUES (3);

CREATE TABLE times (id int PRIMARY KEY, day date, clock time, clock0 time(0), clock3 time(3), zoned timetz, stamp timestamp,
    stamp0 timestamp(0), stamp3 timestamp(3), stamp5 timestamp(5), instant timestamptz, instant0 timestamptz(0), instant3 timestamptz(3),
    span interval);
INSERT INTO times VALUES
    (1, '2025-03-04', '09:15:30.123456', '09:15:30', '09:15:30.12', '09:15:30.5+02', '2025-03-04 09:15:30.123456', '2025-03-04 09:15:30',
        '2025-03-04 09:15:30.1', '2025-03-04 09:15:30.12345', '2025-03-04 09:15:30.12+02', '2025-03-04 09:15:30+02', '2025-03-04 09:15:00+02',
        '1 year 2 months 3 days 04:05:06.78'),
    (2, '1492-10-12', '00:00', '23:59:59', '00:00', '00:30+05:30', '1969-12-31 23:59:59.999999', '1600-01-01', '1969-12-31 23:59:59.999',
        '9999-12-31', '1969-12-31 23:59:59.000001+00', '2025-01-01 00:00+00', '1900-01-01 00:00:00.5+00', '-1 month 2 days -00:00:01'),
    (4, '2025-03-04', '23:59:59.999999', '00:00', '00:00', '12:00+00', 'infinity', '-infinity', 'infinity', '-infinity', 'infinity', '-infinity', 'infinity', '0');
INSERT INTO times VALUES (3);

CREATE TABLE lists (id int PRIMARY KEY, flags bool[], smalls int2[], usuals int4[], bigs int8[], singles float4[], twices float8[],
    fixeds numeric(9, 2)[], frees numeric[], longs text[], varieds varchar(9)[], paddeds char(2)[], days date[], clocks time[],
    stamps timestamp[], instants timestamptz[], zoneds timetz[], identifiers uuid[], documents jsonb[], feelings mood[], addresses inet[],
    ranges int4range[], objects oid[], blobs bytea[], spans interval[], counts positive[]);
INSERT INTO lists VALUES
    (1, '{t,NULL}', '{1,NULL}', '{1,2}', '{3}', '{0.5}', '{0.25}', '{1.5,NULL}', '{1.50}', '{"a,b",NULL,""}', '{x}', '{x}', '{2025-03-04}', '{09:15:30}',
        '{2025-03-04 09:15:30.5}', '{2025-03-04 09:15:30.5+02}', '{09:15:30+02}', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', '{"{\"a\": 1}"}', '{sad,happy}',
        '{10.0.0.1}', '{"[1,5)"}', '{26}', '{"\\x00ff"}', '{1 day}', '{3}'),
    (2, '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}');
INSERT INTO lists VALUES (3);

CREATE TABLE others (id int PRIMARY KEY, search tsvector, question tsquery, both_parts pair, segment lseg, frame box, ring circle,
    place pg_lsn, several int4multirange, route jsonpath, class regclass,
    straight line, open path, closed path, shape polygon);
INSERT INTO others VALUES (1, 'a b', 'a & b', '(1,x)', '[(0,0),(1,1)]', '(3,4),(1,2)', '<(0,0),1>', '0/10', '{[1,3)}', '$.a', 'pg_class',
    '{1,2,3}', '[(0,1),(2,3)]', '((0,1),(2,3),(4,9))', '((0,1),(2,3),(4,9))');
INSERT INTO others VALUES (3);

CREATE TABLE required (id serial, part text DEFAULT 'p', flag bool NOT NULL, small int2 NOT NULL, big int8 NOT NULL, twice float8 NOT NULL,
    fixed numeric(9, 2) NOT NULL, free numeric NOT NULL, long text NOT NULL, bytes bytea NOT NULL, document jsonb NOT NULL, identifier uuid NOT NULL,
    feeling mood NOT NULL, day date NOT NULL, clock time NOT NULL, zoned timetz NOT NULL, stamp timestamp NOT NULL, instant timestamptz NOT NULL,
    span interval NOT NULL, longs text[] NOT NULL, bits bit(12) NOT NULL, cash money NOT NULL, pairs hstore NOT NULL, PRIMARY KEY (part, id));
INSERT INTO required VALUES (1, 'p', true, 1, 1, 1, 1, 1, 'a', 'a', '1', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'sad', '2025-03-04', '09:00', '09:00+00',
    '2025-03-04', '2025-03-04', '1 day', '{a}', '000000000001', 1, 'a=>1');

CREATE TABLE defaults (id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, flag bool NOT NULL DEFAULT true, small int2 DEFAULT -3,
    usual int DEFAULT 1 + 1, big int8 NOT NULL DEFAULT 7000000000, single float4 DEFAULT 0.5, twice float8 DEFAULT -1.5, fixed numeric(9, 2) NOT NULL DEFAULT 4.9,
    free numeric DEFAULT 1.5, long text DEFAULT 'it''s', varied varchar(9) NOT NULL DEFAULT 'a b', padded char(3) DEFAULT 'x', made text DEFAULT md5('a'),
    nothing text DEFAULT NULL, bytes bytea DEFAULT '\x01', document jsonb DEFAULT '{"a": 1}', identifier uuid DEFAULT gen_random_uuid(),
    feeling mood DEFAULT 'happy', day date DEFAULT '2025-03-04', today date NOT NULL DEFAULT CURRENT_DATE, clock time DEFAULT '09:15',
    stamp timestamp DEFAULT '2025-03-04 09:15:30', now_stamp timestamp NOT NULL DEFAULT now(), instant timestamptz DEFAULT '2025-03-04 09:15:30+00',
    now_instant timestamptz NOT NULL DEFAULT CURRENT_TIMESTAMP, span interval DEFAULT '1 hour', longs text[] DEFAULT '{}', bit1 bit(1) DEFAULT '1',
    cash money DEFAULT 1.5, count positive DEFAULT 5);
INSERT INTO defaults (id, nothing) VALUES (1, 'a');

-- Keys: text that JSON escapes, numbers that Java spells in its own way, none at all, and a unique index.
CREATE TABLE "Odd name$" ("a b" text, "1é" float8, price numeric(9, 2), at timestamptz, stamps timestamp(3)[], PRIMARY KEY ("a b", "1é", price, at));
INSERT INTO "Odd name$" VALUES (E'\U0001F600 "é" \\ / \x1f\x7f\n', 1e7, 1.5, '2025-03-04', '{2025-03-04}'), ('', 0.00012345, -1, '2025-03-04 10:00:00.5', NULL);
CREATE TABLE keyless (a int, b text);
ALTER TABLE keyless REPLICA IDENTITY FULL;
INSERT INTO keyless VALUES (1, 'x');
CREATE TABLE indexed (a int, b text NOT NULL UNIQUE);
INSERT INTO indexed VALUES (1, 'x');
-- The first index by name gives the key, even if it is partial. A NULL in it becomes the default.
CREATE TABLE twice_indexed (a int DEFAULT 7, b text NOT NULL);
CREATE UNIQUE INDEX b_whole ON twice_indexed (b);
CREATE UNIQUE INDEX a_partial ON twice_indexed (a) WHERE b <> '';
ALTER TABLE twice_indexed REPLICA IDENTITY FULL;
INSERT INTO twice_indexed VALUES (1, 'x'), (NULL, 'y');

CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text NOT NULL, aggregateid text NOT NULL, type text NOT NULL, payload jsonb, attempt int);
INSERT INTO outbox VALUES (DEFAULT, 'order', '7', 'Created', '{"a": 1, "b": [1.5, 2.5], "c": {"d": null, "e": "x", "f": [], "g": {}}}');
