//! The locks under test: how each one's worker is built and started, and which of its settings are worth trying.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::protocol::{Kind, Load};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// This library, through the attribute
    LockCore,
    /// This library, through the builder
    PlainApi,
    Redisson,
    Rueidislock,
    Redsync,
    Rslock,
    /// SET NX and a checked delete, written by hand
    SetNx,
    /// No lock at all, to show that the exclusion check can fail; runs only when named
    NoLock,
}

/// A setting, and the values to try. The first is the likeliest to win.
pub type Knob = (&'static str, Vec<String>);

impl Contender {
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::LockCore | Self::PlainApi | Self::NoLock)
    }

    /// Whether it sends `SET` itself. Redis counts commands inside scripts together with requests.
    pub fn sends_set(self) -> bool {
        matches!(self, Self::Redsync | Self::Rslock | Self::SetNx)
    }

    pub fn knobs(self, load: &Load) -> Vec<Knob> {
        fn knob<T: ToString + PartialEq>(name: &'static str, values: &[T]) -> Knob {
            let mut values: Vec<String> = values.iter().map(T::to_string).collect();
            values.dedup();
            (name, values)
        }
        let threads = knob("threads", &[1, cores()]);
        let retry = knob("retry_ms", if load.shared { &[10, 1, 50] } else { &[10] });
        match self {
            Self::LockCore | Self::PlainApi | Self::NoLock => vec![threads],
            Self::Rslock | Self::SetNx => vec![threads, retry],
            Self::Rueidislock => vec![threads, knob("flush_us", &[0, 20])],
            Self::Redsync => vec![
                knob("driver", &["rueidis", "go-redis", "go-redis-pipelined"]),
                threads,
                retry,
            ],
            Self::Redisson => {
                let multi =
                    (load.kind == Kind::Keys).then(|| knob("multi", &["group", "separate"]));
                let common = [
                    knob("api", &["async", "blocking"]),
                    knob("netty_threads", &[cores(), 1, 2 * cores()]),
                ];
                multi.into_iter().chain(common).collect()
            }
        }
    }

    /// Builds the worker if it is not this program. An error says why the contender cannot take part.
    pub fn build(self) -> Result<()> {
        let output = output_directory();
        match self {
            Self::Rueidislock | Self::Redsync => run(
                Command::new("go")
                    .args(["build", "-buildvcs=false", "-o"])
                    .arg(output.join("go-worker")),
                "go",
            ),
            Self::Redisson => {
                let pom = fs::read(peer_directory("java").join("pom.xml"))?;
                let (jars, fetched) = (output.join("jars"), output.join("jars/pom.xml"));
                if !fs::read(&fetched).is_ok_and(|fetched| fetched == pom) {
                    let _ = fs::remove_dir_all(&jars);
                    let copy =
                        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
                    let into = format!("-DoutputDirectory={}", jars.display());
                    run(
                        Command::new("mvn").args(["--quiet", "--batch-mode", copy, &into]),
                        "java",
                    )?;
                    fs::write(fetched, pom)?;
                }
                run(
                    Command::new("javac")
                        .args(["-cp", &class_path(), "Worker.java", "-d"])
                        .arg(output),
                    "java",
                )
            }
            _ => Ok(()),
        }
    }

    pub fn command(self) -> Result<Command> {
        let (program, arguments) = match self {
            Self::Rueidislock | Self::Redsync => (output_directory().join("go-worker"), vec![]),
            Self::Redisson => (
                "java".into(),
                vec![
                    "-XX:+UseParallelGC".into(),
                    "-cp".into(),
                    class_path(),
                    "Worker".into(),
                ],
            ),
            _ => (std::env::current_exe()?, vec!["--worker".into()]),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        Ok(command)
    }
}

impl std::fmt::Display for Contender {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(
            self.to_possible_value()
                .expect("none is skipped")
                .get_name(),
        )
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn peer_directory(language: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("peers")
        .join(language)
}

fn output_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/peers")
}

fn class_path() -> String {
    format!("{0}:{0}/jars/*", output_directory().display())
}

fn run(command: &mut Command, language: &str) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command
        .current_dir(peer_directory(language))
        .output()
        .with_context(|| format!("cannot run `{program}`"))?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(
        output.status.success(),
        "`{program}` failed:\n{}",
        String::from_utf8_lossy(&said)
    );
    Ok(())
}
