-- Every type of MySQL's, at its edges. `mysql_changes.sql` puts each row through the log too.
SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00';

CREATE TABLE numbers (id int PRIMARY KEY, tiny tinyint, tiny_u tinyint unsigned, flag boolean, small smallint,
    small_u smallint unsigned, medium mediumint, medium_u mediumint unsigned, whole int, whole_u int unsigned, big bigint,
    big_u bigint unsigned, filled int(6) zerofill, single float, single_u float unsigned, sized float(7, 2), twice double,
    twice_sized double(12, 4), exact decimal(10, 2), plain decimal, huge decimal(65, 30), exact_u decimal(5, 1) unsigned,
    one bit, few bit(5), some_bits bit(17), many bit(64));
INSERT INTO numbers VALUES
    (1, -128, 0, false, -32768, 0, -8388608, 0, -2147483648, 0, -9223372036854775808, 0, 0, -1.5, 0, -12.25, -1.7e308, -1.25,
        -99999999.99, -9999999999, -12345678901234567890123456789012345.123456789012345678901234567890, 0, 0, 0, 0, 0),
    (2, 127, 255, true, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295, 9223372036854775807, 9223372036854775807, 42,
        0.1, 3e38, 99999.5, 0.1, 12345678.1234, 0.10, 7, 0.000000000000000000000000000001, 9999.9, 1, 31, 131071, ~0),
    (3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1e-10, 1, 1, 5e-300, 1, 1, 1, 1, 1, 1, 1, 258, 1);
INSERT INTO numbers (id) VALUES (4);

CREATE TABLE words (id int PRIMARY KEY, fixed char(5), varying_text varchar(300), tiny tinytext, plain text, medium mediumtext,
    long_text longtext, western varchar(20) CHARACTER SET latin1, national nchar(4), sorted varchar(9) COLLATE utf8mb4_bin,
    choice enum('small', 'it''s', 'a,b', 'größer'), several set('a', 'b', 'c d'), document json,
    padded binary(4), bytes varbinary(20), tiny_blob tinyblob, plain_blob blob, medium_blob mediumblob, long_blob longblob);
INSERT INTO words VALUES
    (1, 'ab', 'quote " slash \\ line \n tab \t', 'é', '日本語', '😀', 'long', 'café', 'né', 'Bin', 'small', 'a,c d',
        '{"b": [1, 2.5, null, true], "a": {"x": "é \\" \\n"}}', 0x6100, 0x00ff, 0x01, 0xfbff, 'medium', 'long'),
    (2, '', '', '', '', '', '', '', '', '', 'it''s', '', '[]', '', '', '', '', '', '');
INSERT INTO words (id, choice, document) VALUES (3, 'a,b', '"text"'), (4, 'größer', '12'), (5, 'none of them', 'null'), (6, NULL, NULL);

CREATE TABLE times (id int PRIMARY KEY, day date, clock time, clock_3 time(3), clock_6 time(6), moment datetime,
    moment_2 datetime(2), moment_3 datetime(3), moment_4 datetime(4), moment_6 datetime(6), instant timestamp NULL,
    instant_3 timestamp(3) NULL, instant_6 timestamp(6) NULL, which_year year);
INSERT INTO times VALUES
    (1, '2024-02-29', '12:34:56', '12:34:56.7', '23:59:59.999999', '2024-02-29 12:34:56', '2024-02-29 12:34:56.7',
        '2024-02-29 12:34:56.789', '2024-02-29 12:34:56.7891', '2024-02-29 12:34:56.789123', '2024-02-29 12:34:56',
        '2024-02-29 12:34:56.7', '2024-02-29 12:34:56.000001', 2024),
    (2, '1000-01-01', '00:00:00', '00:00:00', '00:00:00', '1969-12-31 23:59:59', '1000-01-01', '1969-12-31 23:59:59.999',
        '1969-12-31 23:59:59.0001', '9999-12-31 23:59:59.999999', '1970-01-01 00:00:01', '2038-01-19 03:14:07.999', '2000-01-01', 1901);
INSERT INTO times (id) VALUES (3);

CREATE TABLE odd_times (id int PRIMARY KEY, day date, moment datetime, instant timestamp NULL, which_year year,
    day_needed date NOT NULL, moment_needed datetime(6) NOT NULL, instant_needed timestamp(2) NOT NULL DEFAULT 0,
    day_given date DEFAULT '2001-02-03', moment_given datetime NOT NULL DEFAULT '2001-02-03 04:05:06');
INSERT INTO odd_times VALUES (1, 0, 0, 0, 2000, 0, 0, 0, 0, 0),
    (2, '2020-00-01', '2020-01-00 01:02:03', NULL, 2155, '2020-01-00', '2020-00-01 01:02:03', '2020-01-01', NULL, '2020-01-01'),
    (3, '0001-02-03', '0069-02-03 04:05:06', NULL, 70, '0070-02-03', '0099-02-03 04:05:06', '2020-01-01', '0100-02-03', '0101-02-03'),
    (4, NULL, NULL, NULL, 69, '1582-10-10', '1582-10-04 04:05:06', '2020-01-01', '0999-02-03', '0100-02-03');

CREATE TABLE durations (id int PRIMARY KEY, span time, fine time(6));
INSERT INTO durations VALUES (1, '838:59:59', '24:00:00'), (2, '-838:59:59', '-01:02:03.000004'), (3, '-00:00:01', '-00:10:00.5');

CREATE TABLE shapes (id int PRIMARY KEY, spot point, any_shape geometry, line linestring, area polygon, spots multipoint,
    line_set multilinestring, areas multipolygon, mixed geometrycollection);
INSERT INTO shapes VALUES (1, Point(1.5, -2), ST_GeomFromText('POINT(3 4)', 3857), ST_GeomFromText('LINESTRING(0 0, 1 1)'),
    ST_GeomFromText('POLYGON((0 0, 1 0, 1 1, 0 0))'), ST_GeomFromText('MULTIPOINT(0 0, 1 1)'),
    ST_GeomFromText('MULTILINESTRING((0 0, 1 1))'), ST_GeomFromText('MULTIPOLYGON(((0 0, 1 0, 1 1, 0 0)))'),
    ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1))'));
INSERT INTO shapes (id, spot) VALUES (2, ST_GeomFromText('POINT(10 20)', 4326)), (3, NULL);

CREATE TABLE defaults (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, tiny tinyint NOT NULL DEFAULT -3, flag boolean NOT NULL DEFAULT true,
    whole int DEFAULT 7, whole_u int unsigned DEFAULT 4294967295, big_u bigint unsigned DEFAULT 5, single float DEFAULT 1.1,
    twice double NOT NULL DEFAULT 2.5, exact decimal(6, 2) NOT NULL DEFAULT 4.9, one bit DEFAULT 1, few bit(12) DEFAULT b'101',
    words varchar(20) DEFAULT 'it''s', empty_text char(3) NOT NULL DEFAULT '', choice enum('a', 'b') DEFAULT 'b',
    several set('a', 'b') NOT NULL DEFAULT 'a,b', padded binary(3) DEFAULT 'ab', bytes varbinary(5) DEFAULT 'xy',
    day date DEFAULT '2001-02-03', no_day date NOT NULL DEFAULT '0000-00-00', no_moment datetime DEFAULT '0000-00-00 00:00:00',
    clock time(3) DEFAULT '01:02:03.4', moment datetime(6) DEFAULT '2001-02-03 04:05:06.7', instant timestamp NULL DEFAULT '2001-02-03 04:05:06',
    instant_3 timestamp(3) NOT NULL DEFAULT '2001-02-03 04:05:06.7',
    made datetime NOT NULL DEFAULT CURRENT_TIMESTAMP, made_6 datetime(6) DEFAULT CURRENT_TIMESTAMP(6),
    changed timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, changed_3 timestamp(3) NULL DEFAULT CURRENT_TIMESTAMP(3),
    which_year year DEFAULT 1999, summed int DEFAULT (1 + 2), joined varchar(9) NOT NULL DEFAULT (concat('a', 'b')),
    today date DEFAULT (curdate()), note text DEFAULT ('none'), document json DEFAULT ('{}'));
INSERT INTO defaults () VALUES ();
INSERT INTO defaults (whole, words, choice, day, changed_3) VALUES (NULL, NULL, NULL, NULL, NULL);

CREATE TABLE computed (id int PRIMARY KEY, a int, kept int AS (a + 1) STORED, worked_out int AS (a * 2) VIRTUAL, hidden int INVISIBLE);
INSERT INTO computed (id, a, hidden) VALUES (1, 2, 3);

CREATE TABLE paired (a varchar(9), b int unsigned, at datetime(3), note text, PRIMARY KEY (b, at, a));
INSERT INTO paired VALUES ('x', 1, '2020-01-02 03:04:05.6', 'first');
CREATE TABLE indexed (a int, b int NOT NULL, UNIQUE (b));
INSERT INTO indexed VALUES (1, 2);
CREATE TABLE loosely_indexed (a int, b int, UNIQUE (b, a));
INSERT INTO loosely_indexed VALUES (1, 2), (2, NULL);
CREATE TABLE keyless (a int, b varchar(9));
INSERT INTO keyless VALUES (1, 'one');
CREATE TABLE `Odd name$` (`the id` int PRIMARY KEY, `1st` int);
INSERT INTO `Odd name$` VALUES (1, 2);
