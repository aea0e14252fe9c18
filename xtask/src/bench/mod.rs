//! `cargo xtask bench`. `docs/benchmarks.md` has the method.

mod chart;
mod distance;
mod ratios;
mod webhooks;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::checkout::{cargo, repository, run as check, target_directory};

/// The operators, by the names that their results are kept under.
const OURS: &str = "kubewright";
const RIVAL: &str = "client-go";
const PLAIN: &str = "plain-kube";
const SMALL: u64 = 1000;
const LARGE: u64 = 10_000;
const ROUND_TRIP: Duration = Duration::from_millis(20);
/// The relay has to know the API server's port, which is the last of three from this one.
const FIRST_PORT: u16 = 19_379;

/// The arguments of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Args {
    /// What to measure. The report also covers the last results of the other parts
    #[arg(default_values = ["small", "distant", "large", "shards", "webhooks"])]
    parts: Vec<Part>,
    /// How often each operator runs, in turn with the others
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Every operator, with 1,000 objects
    Small,
    /// Kubewright and client-go, with 1,000 objects and 20 ms to the API server and back
    Distant,
    /// Kubewright and client-go, with 10,000 objects
    Large,
    /// Two shards of 10,000 objects
    Shards,
    /// The latency and throughput of admission
    Webhooks,
    /// Nothing
    Report,
}

struct Bench {
    directory: PathBuf,
    operator: PathBuf,
}

/// Runs the parts, and then reports.
pub async fn run(args: &Args) -> Result<()> {
    let bench = Bench {
        directory: kubewright_tools::cache_directory()?.join("bench"),
        operator: target_directory().join("release/webapp-operator"),
    };
    check(cargo(repository()).args(["build", "--release", "--package=webapp-operator"]))?;
    let brief = ["quiet", "repair", "noise", "shards"];
    for part in &args.parts {
        match part {
            Part::Small => {
                let flags = flags(SMALL, &["quiet", "shards"]);
                bench.in_turn("small", &[OURS, RIVAL], &flags, args.runs)?;
                // It is in no ratio, so one run is enough.
                bench.in_turn("plain", &[PLAIN], &flags, 1)?;
            }
            Part::Distant => {
                let relay = distance::relay(FIRST_PORT + 2, ROUND_TRIP)?;
                let mut flags = flags(SMALL, &brief);
                flags.extend([format!("--port={FIRST_PORT}"), format!("--operator-port={relay}")]);
                bench.in_turn("distant", &[OURS, RIVAL], &flags, args.runs)?;
            }
            Part::Large => bench.in_turn("large", &[OURS, RIVAL], &flags(LARGE, &brief), args.runs)?,
            Part::Shards => {
                let flags = flags(LARGE, &["quiet", "repair", "noise", "latency"]);
                bench.in_turn("shards", &[OURS], &flags, 1)?;
            }
            Part::Webhooks => webhooks::run(&bench.operator).await?,
            Part::Report => {}
        }
    }
    let near = [results("small")?, results("plain")?, results("large")?].concat();
    let rows = ratios::rows(&ratios::ON_LOOPBACK, &near);
    println!("{}", ratios::table(&rows));
    let distant = ratios::rows(&ratios::AT_A_DISTANCE, &results("distant")?);
    println!("With a round trip of {ROUND_TRIP:?}:\n\n{}", ratios::table(&distant));
    for run in results("shards")?.iter() {
        println!("{}", ratios::shards(run));
    }
    let chart = target_directory().join("bench/benchmarks.svg");
    fs::create_dir_all(target_directory().join("bench"))?;
    fs::write(&chart, chart::draw(&rows))?;
    println!("The chart is {}", chart.display());
    Ok(())
}

/// The yardstick's flags for this many objects, without these phases.
fn flags(objects: u64, skipped: &[&str]) -> Vec<String> {
    let skips = skipped.iter().map(|phase| format!("--skip={phase}"));
    skips.chain([format!("-n{objects}")]).collect()
}

impl Bench {
    fn in_turn(&self, part: &str, operators: &[&str], flags: &[String], runs: u8) -> Result<()> {
        check(Command::new(repository().join("tests/bench/setup")).arg(&self.directory))
            .context("the peers build on Debian, with micromamba and a C compiler")?;
        let programs = self.directory.join("bin");
        let results = target_directory().join("bench").join(part);
        if results.exists() {
            fs::remove_dir_all(&results)?;
        }
        fs::create_dir_all(&results)?;
        for (run, name) in (1..=runs).flat_map(|run| operators.iter().map(move |name| (run, *name))) {
            let mut yardstick = Command::new("python3");
            yardstick
                .arg(repository().join("tests/bench/yardstick"))
                .env("K8S_BIN", &programs)
                .stdout(std::io::stderr());
            // The operator inherits the environment, and kube would send even loopback requests through a proxy.
            yardstick.env_remove("HTTPS_PROXY").env_remove("https_proxy");
            yardstick.args(["--name", name]).args(flags);
            yardstick
                .arg("--json")
                .arg(results.join(format!("{run:03}-{name}.json")));
            check(yardstick.arg(if name == OURS {
                self.operator.clone()
            } else {
                programs.join(name)
            }))?;
        }
        Ok(())
    }
}

/// The runs of one part that came to their end, in the order of their rounds.
fn results(part: &str) -> Result<Vec<Value>> {
    let read = |path: &Path| -> Result<Value> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    let files = fs::read_dir(target_directory().join("bench").join(part))
        .into_iter()
        .flatten();
    let mut paths: Vec<PathBuf> = files.map(|file| Ok(file?.path())).collect::<Result<_>>()?;
    paths.sort();
    let runs: Vec<Value> = paths.iter().map(|path| read(path)).collect::<Result<_>>()?;
    Ok(runs.into_iter().filter(|run| run["error"].is_null()).collect())
}
