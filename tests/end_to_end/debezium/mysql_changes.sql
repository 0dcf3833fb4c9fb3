-- The rows of `mysql_types.sql` through the log, and every kind of change.
SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00';

UPDATE numbers SET id = id + 100;
UPDATE words SET id = id + 100;
UPDATE times SET id = id + 100;
UPDATE odd_times SET id = id + 100;
UPDATE durations SET id = id + 100;
UPDATE shapes SET id = id + 100;
UPDATE computed SET a = 5;
UPDATE `Odd name$` SET `1st` = 3;

BEGIN;
INSERT INTO defaults () VALUES (), ();
UPDATE defaults SET tiny = 9;
INSERT INTO paired VALUES ('y', 2, '2021-01-01', NULL);
UPDATE paired SET note = 'second';
DELETE FROM paired WHERE a = 'x';
INSERT INTO indexed VALUES (3, 4);
UPDATE loosely_indexed SET a = a + 10;
INSERT INTO keyless VALUES (2, 'two'), (3, 'three');
COMMIT;

UPDATE keyless SET a = 4 WHERE a = 2;
DELETE FROM keyless WHERE a = 1;
DELETE FROM indexed WHERE b = 2;
TRUNCATE computed;
INSERT INTO computed (id, a) VALUES (2, 2);
