//! Decoding a copybook's records beside iconv, and how comparing unloads grows with their size.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::Command,
};

use anyhow::{Result, ensure};
use xtask::{command::Run, programs, root, services::Folder};

use super::{
    Bench, ROUNDS,
    measure::{Measured, measure, median},
};

const RECORD: usize = 350;
/// 200 MB.
const RECORDS: u64 = 571_500;
const LEAST_RATIO: f64 = 0.5;
const MOST_GROWTH: f64 = 12.0;
const MOST_MEBIBYTES: f64 = 256.0;

/// The copybook's path, and the records.
fn transactions() -> Result<(String, Vec<u8>)> {
    let folder = root().join("../shared/data/carddemo");
    Ok((
        folder.join("cpy/CVTRA06Y.cpy").display().to_string(),
        fs::read(folder.join("ebcdic/AWS.M2.CARDDEMO.DALYTRAN.PS"))?,
    ))
}

/// Of every hundred keys, a day deletes one, adds one and changes one. They are in no order.
fn write_unload(path: &Path, sample: &[u8], records: u64, day: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    // A prime that divides no count here, so each key comes once.
    for key in
        (0..records).map(|number| number * [2_654_435_761, 1_000_000_007][day as usize] % records)
    {
        let mut record = sample[key as usize % 300 * RECORD..][..RECORD].to_vec();
        let id = format!("{:016}", if key % 100 == 0 { key + day * records } else { key });
        record.iter_mut().zip(id.bytes()).for_each(|(byte, digit)| *byte = digit | 0xf0);
        record[16] ^= u8::from(key % 100 == 1 && day == 1);
        file.write_all(&record)?;
    }
    // Or writing it back would be timed with the run.
    Ok(file.into_inner()?.sync_all()?)
}

impl Bench {
    pub(super) fn decoding(&mut self) -> Result<()> {
        let (folder, (copybook, sample)) = (Folder::new("bench")?, transactions()?);
        fs::write(folder.join("data"), sample.repeat(RECORDS as usize / 300))?;
        File::open(folder.join("data"))?.sync_all()?;
        let binary = self.binary.display().to_string();
        let run = |words: &[&str], output: &str| {
            let mut command = Command::new("sh");
            command
                .current_dir(&*folder)
                .args(["-c", &format!("exec taskset -c 0 \"$@\" >{output}"), "sh"])
                .args(words);
            measure(&mut command, |_| Ok(()))
        };
        let decode = [&binary, "decode", "--copybook", &copybook, "data", "--avro"];
        run(&decode, "out.avro")?;
        let count =
            "import fastavro; print(sum(1 for _ in fastavro.reader(open('out.avro', 'rb'))))";
        let counted =
            programs::python("python")?.current_dir(&*folder).args(["-c", count]).read()?;
        ensure!(counted.trim().parse() == Ok(RECORDS), "{counted} records");
        let iconv = ["iconv", "-f", "IBM037", "-t", "UTF-8", "data"];
        let rounds = (0..=ROUNDS).map(|_| {
            Ok([
                run(&iconv, "/dev/null")?,
                run(&decode, "/dev/null")?,
                run(&decode[..5], "/dev/null")?,
            ])
        });
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        println!(
            "\n{RECORDS} records of {RECORD} bytes, on one core: median of {ROUNDS} rounds (least to most)"
        );
        for (index, name) in ["iconv", "rowcast, Avro", "rowcast, JSON"].into_iter().enumerate() {
            let [_, rate, _] = median(
                rounds[1..]
                    .iter()
                    .map(|round| RECORDS as f64 * RECORD as f64 / 1e6 / round[index].seconds),
            );
            let [least, ratio, most] =
                median(rounds[1..].iter().map(|round| round[0].seconds / round[index].seconds));
            println!("  {name:14} {rate:4.0} MB/s  ratio {ratio:.2} ({least:.2} to {most:.2})");
            self.missed.extend(
                (index == 1 && ratio < LEAST_RATIO).then(|| format!("decoding: ratio {ratio:.2}")),
            );
        }
        Ok(())
    }

    pub(super) fn comparing(&mut self) -> Result<()> {
        let (folder, (copybook, sample)) = (Folder::new("bench")?, transactions()?);
        let sizes = [RECORDS, 10 * RECORDS];
        for (records, day) in sizes.into_iter().flat_map(|records| [(records, 0), (records, 1)]) {
            fs::create_dir_all(folder.join(records.to_string()))?;
            write_unload(&folder.join(format!("{records}/{day}")), &sample, records, day)?;
        }
        let run = |records: u64, round: usize| -> Result<Measured> {
            let (name, mut job) =
                (format!("compared-{records}-{round}."), Command::new(&self.binary));
            job.current_dir(&*folder).args([
                "replicate",
                &records.to_string(),
                &format!("kafka://{}/{name}*/key", self.kafka.address),
            ]);
            job.args([
                "--copybook",
                &copybook,
                "--key",
                "DALYTRAN-ID",
                "--no-snapshot",
                "--until-idle",
                "--settle",
                "0",
                "--partitions",
                "6",
            ]);
            let measured = measure(&mut job, |_| Ok(()))?;
            fs::remove_dir_all(folder.join(".rowcast"))?;
            self.check_count(&name, records * 3 / 100).map(|()| measured)
        };
        let rounds = (0..=ROUNDS)
            .map(|round| Ok([run(sizes[0], round)?, run(sizes[1], round)?]))
            .collect::<Result<Vec<_>>>()?;
        println!(
            "\ntwo unsorted unloads compared, into Kafka: median of {ROUNDS} rounds (least to most)"
        );
        for (index, name) in ["200 MB", "2 GB"].into_iter().enumerate() {
            let each = |figure: fn(&Measured, &Measured) -> f64| {
                median(rounds[1..].iter().map(|round| figure(&round[index], &round[0])))
            };
            let ([_, seconds, _], [.., memory]) =
                (each(|run, _| run.seconds), each(|run, _| run.peak_mebibytes));
            let [least, ratio, most] = each(|run, small| run.seconds / small.seconds);
            println!(
                "  {name:6} {seconds:5.1} s  times {ratio:.1} ({least:.1} to {most:.1})  peak {memory:.1} MiB"
            );
            self.missed.extend(
                (ratio > MOST_GROWTH || memory >= MOST_MEBIBYTES)
                    .then(|| format!("comparing {name}: {ratio:.1} times, {memory:.1} MiB")),
            );
        }
        Ok(())
    }
}
