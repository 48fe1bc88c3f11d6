//! `lockctl`: see and fix distributed locks, and run commands under them.

#[cfg(not(unix))]
compile_error!("lockctl needs a Unix system");

mod args;
mod connect;
mod doctor;
mod failure;
mod locks;
mod run;
mod text;
mod view;

use std::process::ExitCode;

use crate::args::{Args, Command};
use crate::failure::{Exit, Failure};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match execute().await {
        Ok(exit) => exit.into(),
        Err(failure) => {
            failure.tell();
            failure.exit.into()
        }
    }
}

async fn execute() -> Result<Exit, Failure> {
    let Args {
        command,
        store,
        json,
    } = Args::read()?;
    let connect = async || Ok::<_, Failure>(store.builder()?.connect().await?);
    match command {
        Command::List {
            start,
            watch,
            every,
        } => {
            let (client, start) = (connect().await?, start.unwrap_or_default());
            match watch {
                true => locks::watch(&client, &start, every, json).await,
                false => locks::list(&client, &start, json).await,
            }
        }
        Command::Inspect { name } => locks::inspect(&connect().await?, &name, json).await,
        Command::ForceUnlock { name, yes } => {
            locks::force_unlock(&connect().await?, &name, yes, json).await
        }
        Command::Run(job) => run::run(store.builder()?, job).await,
        Command::Doctor => doctor::examine(store.builder()?, store.is_quorum(), json).await,
        Command::Supervise(ward) => run::supervise(ward).await,
    }
}
