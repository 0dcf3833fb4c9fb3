-- Every row of types.sql again as an insert, an update, a new key and a delete; then whole rows, large values and a truncate.
DO $$ DECLARE name text; BEGIN
    FOREACH name IN ARRAY ARRAY['numbers', 'words', 'times', 'lists', 'others', 'required', 'defaults'] LOOP
        EXECUTE format('CREATE TEMPORARY TABLE copied AS TABLE %I; UPDATE copied SET id = id + 10; INSERT INTO %1$I TABLE copied; DROP TABLE copied', name);
        COMMIT;
        EXECUTE format('UPDATE %I SET id = id WHERE id = 1; UPDATE %1$I SET id = 100 WHERE id = 11; DELETE FROM %1$I WHERE id = 1', name);
        COMMIT;
    END LOOP;
END $$;
UPDATE words SET long = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n),
    bytes = (SELECT string_agg(sha256(n::text::bytea), '') FROM generate_series(1, 400) n),
    binary_document = (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 400) n),
    pairs = hstore('a', (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)) WHERE id = 2;
UPDATE words SET varied = 'other' WHERE id = 2;
UPDATE lists SET longs = ARRAY(SELECT md5(n::text) FROM generate_series(1, 400) n),
    usuals = ARRAY(SELECT hashtext(n::text) FROM generate_series(1, 2000) n),
    bigs = ARRAY(SELECT hashtextextended(n::text, 0) FROM generate_series(1, 2000) n),
    identifiers = ARRAY(SELECT md5(n::text)::uuid FROM generate_series(1, 400) n) WHERE id = 2;
UPDATE lists SET flags = NULL WHERE id = 2;
ALTER TABLE times REPLICA IDENTITY FULL;
UPDATE times SET day = day + 1 WHERE id = 2;
UPDATE times SET id = 200 WHERE id = 2;
DELETE FROM times WHERE id = 200;
ALTER TABLE others ADD later text;
UPDATE others SET later = 'yes';
TRUNCATE others;
INSERT INTO "Odd name$" SELECT "a b", -"1é", price, at FROM "Odd name$";
UPDATE keyless SET a = 2;
DELETE FROM keyless;
BEGIN;
INSERT INTO indexed VALUES (2, 'y');
INSERT INTO outbox VALUES (DEFAULT, 'order', '8', 'Paid', NULL, 3), (DEFAULT, 'customer', '8', 'Moved', '{"to": "Köln"}', 1);
DELETE FROM outbox;
COMMIT;
