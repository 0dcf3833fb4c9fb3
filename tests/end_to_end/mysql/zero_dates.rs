//! Dates that no calendar has follow one rule, for every type and by both paths.

use super::*;

const TABLE: &str = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
    CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL, wall datetime(3) NOT NULL, moment timestamp NOT NULL DEFAULT 0)";
const ROWS: &str = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'; INSERT INTO t VALUES
    (1, '0000-00-00', '0000-00-00 00:00:00', '0000-00-00 00:00:00'),
    (2, '2020-00-01', '2020-00-01 09:15:30.25', 0), (3, '2020-01-00', '2020-01-00', 0),
    (4, '2023-02-29', '2020-04-31 23:59:59', 0), (5, '2024-02-29', '2024-02-29', '1970-01-01 00:00:01')";

on_both_servers!(in_text_they_are_written_as_they_are);
fn in_text_they_are_written_as_they_are(flavor: Flavor) -> Result<()> {
    let world =
        MysqlWorld::new(flavor, &format!("{TABLE}; {ROWS}, (6, '0000-01-01', '0000-12-31', 0)"))?;
    assert_eq!(same_by_both_paths(&world, &["t"], "*")?, [1, 6, 24]);
    Ok(())
}

on_both_servers!(they_stop_a_job_with_logical_types_or_are_null_if_it_asks);
fn they_stop_a_job_with_logical_types_or_are_null_if_it_asks(flavor: Flavor) -> Result<()> {
    let world = MysqlWorld::new(flavor, TABLE)?;
    let start = world.position()?;
    world.sql(ROWS)?;
    for path in [&[][..], &["--start-at", &start]] {
        for column in ["day", "wall", "moment"] {
            let mut job =
                world.dry_run(&["--format", "avro", "--logical-types", "--columns", column]);
            failure(job.args(path).output()?, &[column, "--zero-dates-as-null"]);
        }
        let as_strings = world.previewed(&[path, &["--format", "avro"]].concat())?;
        assert_eq!(
            world.in_short(&as_strings[1]),
            "t I {id:2,day:2020-00-01,wall:2020-00-01-09.15.30.250000,moment:0000-00-00-00.00.00.000000+00:00}"
        );
        let logical = ["--format", "avro", "--logical-types", "--zero-dates-as-null"];
        let row = &world.previewed(&[path, &logical].concat())?[3];
        assert_eq!(world.in_short(row), "t I {id:4,day:null,wall:null,moment:null}");
        for format in ["json", "avro"] {
            let rows =
                world.previewed(&[path, &["--format", format, "--zero-dates-as-null"]].concat())?;
            let dates = rows.iter().map(|row| {
                listed(["day", "wall", "moment"].map(|column| &row["after_image"][column]))
            });
            let real = "2024-02-29 2024-02-29-00.00.00.000000 1970-01-01-00.00.01.000000+00:00";
            let expected = [&["null null null"; 4][..], &[real]].concat();
            assert_eq!(Vec::from_iter(dates), expected, "{format} {path:?}");
        }
    }
    Ok(())
}
