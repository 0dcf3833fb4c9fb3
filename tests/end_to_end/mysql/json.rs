//! MySQL's binary JSON, which the binlog holds, against the text that the server prints.

use super::*;

const DOCUMENTS: &str = r#"'{}'
'[]'
'true'
'-1'
'""'
'[[], {}, [[null]], {"": {"": false}}]'
'{"bb": 1, "a": 2, "é": 3, "ab": 4, "B": 5, "q\\"\\n": 6}'
'[32767, -32768, 32768, 65535, 65536, 2147483647, -2147483648, 4294967295, 4294967296]'
'[9223372036854775807, -9223372036854775808, 9223372036854775808, 18446744073709551615, 18446744073709551616]'
JSON_ARRAY(CAST(1 AS UNSIGNED), CAST(65535 AS UNSIGNED), CAST(4294967295 AS UNSIGNED))
'[0.0, -0.0, 1.0, 0.1, 1e2, 1e14, 1e15, 1e16, 1e21, 1e22, 1e23, 123456789012345.6, 1234567890123456.7, 12345678901234567e3]'
'[1e-4, 1e-5, 1.5e-7, 1e-14, 1e-15, 1e-16, 1.2345678901234567e-15, 5e-324, 1.7976931348623157e308]'
JSON_ARRAY(CONVERT(x'000108090a0b0c0d1f222f5c7f' USING utf8mb4), 'é日本😀', CONVERT(x'e280a8' USING utf8mb4))
JSON_OBJECT('price', 12.50, 'less', -0.001, 'whole', CAST(7 AS DECIMAL(10, 0)), 'zero', 0.00)
JSON_ARRAY(99999999999999999999999999999999999.999999999999999999999999999999, -1000000000.000000001)
CAST(1.10 AS JSON)
JSON_ARRAY(DATE '2025-03-04', TIMESTAMP '2025-03-04 09:15:30', TIMESTAMP '9999-12-31 23:59:59.999999', CAST('0000-00-00' AS DATE))
JSON_ARRAY(TIME '09:15:30', TIME '-838:59:59', TIME '-00:00:00.000001', TIME '100:00:00.5')
CAST(DATE '0001-01-01' AS JSON)
(SELECT JSON_ARRAY(moment, bits, born, bytes, place) FROM others)
JSON_ARRAY(x'', x'00ff', CAST(repeat('x', 57) AS BINARY), CAST(repeat('x', 200) AS BINARY))
JSON_ARRAY(repeat('x', 127), repeat('x', 128), repeat('x', 16384))
JSON_OBJECT('large', repeat('é', 40000), 'inlined', JSON_ARRAY(1), 'n', 70000, 'm', -70000, 'yes', true)
concat(repeat('[', 100), repeat(']', 100))
(SELECT JSON_OBJECTAGG(md5(n), JSON_ARRAY(n * 1000, n / 7)) FROM {numbers})
(SELECT JSON_ARRAYAGG((rand(n) - 0.5) * pow(10, n % 60 - 30)) FROM {numbers})
(SELECT JSON_ARRAYAGG(round(rand(n) * 1000) * pow(10, n % 60 - 30)) FROM {numbers})
(SELECT JSON_ARRAYAGG(pow(2, n - 1075)) FROM {numbers} WHERE n < 2099)
'[221083790735419.625, 221083790735419.875, -23784380102329.3125]'
NULL"#;

#[test]
#[ignore = "needs servers: cargo xtask test"]
fn documents_are_as_the_server_prints_them() -> Result<()> {
    let documents = DOCUMENTS.replace("{numbers}", &numbers(3000));
    let inserts =
        documents.lines().map(|value| format!("INSERT IGNORE INTO t (document) VALUES ({value});"));
    // The last, a NULL where none may be, is kept as a document of no bytes.
    let world = MysqlWorld::new(
        Flavor::Mysql,
        &format!(
            "SET sql_mode = ''; CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, document json NOT NULL);
            CREATE TEMPORARY TABLE others (moment timestamp(3), bits bit(9), born year, bytes blob, place point);
            INSERT INTO others VALUES ('2025-03-04 09:15:30.25', 257, 1999, x'cafe', POINT(1, 2)); {}",
            String::from_iter(inserts)
        ),
    )?;
    assert_eq!(same_by_both_paths(&world, &["t"], "*")?[1], DOCUMENTS.lines().count() as u64);

    // These change a document in place, and leave gaps in it.
    world.sql(
        "UPDATE t SET document = JSON_REMOVE(document, '$.a', '$.inlined') WHERE JSON_TYPE(document) = 'OBJECT';
        UPDATE t SET document = JSON_REPLACE(document, '$.large', 'small', '$[1]', 'y')",
    )?;
    world.until_idle(&[])?;
    world.compare(&[]).map(drop)
}
