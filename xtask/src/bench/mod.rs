//! `cargo xtask bench`. `docs/benchmarks.md` has the method.

mod chart;
mod distance;
mod first_build;
mod ratios;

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
const GO_WEBHOOKS: &str = "go-webhooks";
const LIVES: u64 = 100;
const REVIEWED: u64 = 200;
const SMALL: u64 = 1000;
const LARGE: u64 = 10_000;
/// The script that has the phases without rollouts.
const PHASES: &str = "__main__.py";
const ROUND_TRIP: Duration = Duration::from_millis(20);
/// The relay has to know the API server's port, which is the last of three from this one.
const FIRST_PORT: u16 = 19_379;

/// The arguments of `cargo xtask bench`.
#[derive(clap::Args)]
pub struct Args {
    /// What to measure. The report also covers the last results of the other parts
    #[arg(default_values = ["life", "small", "distant", "large", "shards", "webhooks", "wide"])]
    parts: Vec<Part>,
    /// How often each operator runs, in turn with the others
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Kubewright and client-go, over the whole life of 100 objects with real rollouts
    Life,
    /// Every operator, with 1,000 objects
    Small,
    /// Kubewright and client-go, with 1,000 objects and 20 ms to the API server and back
    Distant,
    /// Kubewright and client-go, with 10,000 objects
    Large,
    /// Two shards of 10,000 objects
    Shards,
    /// Admission, beside Go's net/http
    Webhooks,
    /// Each feature, at a usual size and at ten times that
    Wide,
    /// The demo and a new project from empty caches, beside 0.2.0
    FirstBuild,
    /// Nothing
    Report,
}

struct Bench {
    directory: PathBuf,
    operator: PathBuf,
}

/// Runs the parts, and then reports.
pub fn run(args: &Args) -> Result<()> {
    // It needs no peer, and is in no other report.
    if matches!(args.parts[..], [Part::FirstBuild]) {
        return first_build::measure();
    }
    let bench = Bench {
        directory: kubewright_tools::cache_directory()?.join("bench"),
        operator: target_directory().join("release/webapp-operator"),
    };
    let programs = ["--package=webapp-operator", "--package=wide"];
    check(cargo(repository()).args(["build", "--release"]).args(programs))?;
    check(Command::new(repository().join("tests/bench/setup")).arg(&bench.directory))
        .context("the peers build on Debian, with micromamba and a C compiler")?;
    let relay = distance::relay(FIRST_PORT + 2, ROUND_TRIP)?;
    for part in &args.parts {
        bench.measure(*part, args.runs, relay)?;
    }
    report()
}

fn report() -> Result<()> {
    let parts = ["life", "small", "plain", "large", "webhooks"];
    let near = parts.into_iter().map(results).collect::<Result<Vec<_>>>()?.concat();
    let rows = ratios::rows(&ratios::ON_LOOPBACK, &near, RIVAL);
    println!("{}", ratios::table(&rows, RIVAL));
    let distant = ratios::rows(&ratios::AT_A_DISTANCE, &results("distant")?, RIVAL);
    println!(
        "With a round trip of {ROUND_TRIP:?}:\n\n{}",
        ratios::table(&distant, RIVAL)
    );
    let admission = ratios::rows(&ratios::ADMISSION, &near, GO_WEBHOOKS);
    println!("{}", ratios::table(&admission, "net/http"));
    for run in results("shards")?.iter() {
        println!("{}", ratios::shards(run));
    }
    for run in results("wide")?.iter() {
        println!("{}", run["table"].as_str().unwrap_or_default());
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
    fn measure(&self, part: Part, runs: u8, relay: u16) -> Result<()> {
        let brief = ["quiet", "repair", "restart", "noise", "shards"];
        match part {
            Part::Life => self.in_turn("life", "life.py", &[OURS, RIVAL], &[format!("-n{LIVES}")], runs),
            Part::Small => {
                let flags = flags(SMALL, &["quiet", "restarts", "shards"]);
                self.in_turn("small", PHASES, &[OURS, RIVAL], &flags, runs)?;
                // It is in no ratio, so one run is enough.
                self.in_turn("plain", PHASES, &[PLAIN], &flags, 1)
            }
            Part::Distant => {
                let mut flags = flags(SMALL, &brief);
                flags.extend([format!("--port={FIRST_PORT}"), format!("--operator-port={relay}")]);
                self.in_turn("distant", PHASES, &[OURS, RIVAL], &flags, runs)
            }
            Part::Large => {
                let flags = flags(LARGE, &[&brief[..], &["latency"]].concat());
                self.in_turn("large", PHASES, &[OURS, RIVAL], &flags, runs)
            }
            Part::Shards => {
                let flags = flags(LARGE, &["quiet", "repair", "restarts", "noise", "latency"]);
                self.in_turn("shards", PHASES, &[OURS], &flags, 1)
            }
            Part::Webhooks => self.in_turn("webhooks", "reviews.py", &[OURS, GO_WEBHOOKS], &[], runs),
            Part::Wide => {
                let mut wide = self.yardstick("wide.py", &emptied_results("wide")?.join("table.json"));
                wide.args([format!("--port={FIRST_PORT}"), format!("--relay-port={relay}")]);
                wide.arg("--wide").arg(self.operator.with_file_name("wide"));
                wide.arg("--reference").arg(&self.operator);
                check(wide.arg("--xtask").arg(std::env::current_exe()?))
            }
            Part::FirstBuild => first_build::measure(),
            Part::Report => Ok(()),
        }
    }

    fn in_turn(&self, part: &str, script: &str, operators: &[&str], flags: &[String], runs: u8) -> Result<()> {
        let results = emptied_results(part)?;
        for (run, name) in (1..=runs).flat_map(|run| operators.iter().map(move |name| (run, *name))) {
            let mut yardstick = self.yardstick(script, &results.join(format!("{run:03}-{name}.json")));
            yardstick.args(["--name", name]).args(flags);
            check(yardstick.arg(if name == OURS {
                self.operator.clone()
            } else {
                self.directory.join("bin").join(name)
            }))?;
        }
        Ok(())
    }

    fn yardstick(&self, script: &str, results: &Path) -> Command {
        let mut yardstick = Command::new("python3");
        yardstick
            .current_dir(repository())
            .arg(Path::new("tests/bench/yardstick").join(script))
            .arg("--json")
            .arg(results)
            .env("K8S_BIN", self.directory.join("bin"))
            .stdout(std::io::stderr());
        // The operator inherits the environment, and kube would send even loopback requests through a proxy.
        yardstick.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        yardstick
    }
}

fn emptied_results(part: &str) -> Result<PathBuf> {
    let results = target_directory().join("bench").join(part);
    if results.exists() {
        fs::remove_dir_all(&results)?;
    }
    fs::create_dir_all(&results)?;
    Ok(results)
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
