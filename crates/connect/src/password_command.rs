//! Passwords that a program prints, such as a cloud's short-lived tokens.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use pgleash_policy::{PasswordCommand, SecretString};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::{Dsn, SecretError};

const TIMEOUT: Duration = Duration::from_secs(20);
/// A program that fails, or whose password is refused, runs again no sooner.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_OUTPUT_BYTES: u64 = 64 * 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    command: PasswordCommand,
    /// Tell the program which login the password is for.
    variables: [(&'static str, String); 4],
}

struct Answer {
    outcome: Result<SecretString, String>,
    given: Instant,
    lasts: Duration,
}

type Slot = Arc<Mutex<Option<Answer>>>;

/// A DSN is read anew for each connection, so the answers are kept apart from it.
static ANSWERS: LazyLock<parking_lot::Mutex<HashMap<Request, Slot>>> =
    LazyLock::new(Default::default);

impl Dsn {
    pub(crate) fn password_request(&self) -> Option<Request> {
        let command = self.command.clone()?;
        let (host, port) = self.hosts().next().unwrap_or_default();
        let variables = [
            ("PGHOST", host.to_owned()),
            ("PGPORT", port.to_string()),
            ("PGUSER", self.user().to_owned()),
            ("PGDATABASE", self.database().to_owned()),
        ];
        Some(Request { command, variables })
    }
}

impl Request {
    /// All who ask at once share one run, which goes on though they give up.
    pub async fn password(&self) -> Result<SecretString, SecretError> {
        let (mut slot, request) = (self.slot().lock_owned().await, self.clone());
        let outcome = match slot.as_ref().filter(|answer| answer.is_fresh()) {
            Some(answer) => answer.outcome.clone(),
            None => tokio::spawn(async move {
                let run = tokio::time::timeout(TIMEOUT, request.run()).await;
                let outcome =
                    run.unwrap_or_else(|_| Err(format!("did not end within {TIMEOUT:?}")));
                let lasts = if outcome.is_ok() { request.command.cache } else { RETRY_AFTER };
                slot.insert(Answer { outcome, given: Instant::now(), lasts }).outcome.clone()
            })
            .await
            .unwrap_or_else(|_| Err("was stopped".to_owned())),
        };
        outcome
            .map_err(|fault| SecretError::Command { program: self.command.program.clone(), fault })
    }

    /// The server has not taken the password, which may have expired early.
    pub fn doubt(&self) {
        if let Ok(Some(answer)) = self.slot().try_lock().as_deref_mut() {
            answer.lasts = answer.lasts.min(RETRY_AFTER);
        }
    }

    fn slot(&self) -> Slot {
        let mut answers = ANSWERS.lock();
        if !answers.contains_key(self) {
            let is_fresh = |slot: &Slot| {
                slot.try_lock().is_ok_and(|it| it.as_ref().is_some_and(Answer::is_fresh))
            };
            answers.retain(|_, slot| Arc::strong_count(slot) > 1 || is_fresh(slot));
        }
        answers.entry(self.clone()).or_default().clone()
    }

    /// What it says on standard error may hold a secret, so that is dropped.
    async fn run(&self) -> Result<SecretString, String> {
        let PasswordCommand { program, arguments, folder, .. } = &self.command;
        let unable = |error: std::io::Error| format!("cannot be run: {error}");
        let program = match program.contains('/') {
            true => std::path::absolute(folder.join(program)).map_err(unable)?,
            false => program.into(),
        };
        let mut child = Command::new(program)
            .args(arguments.iter().map(SecretString::expose))
            .envs(self.variables.clone())
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .map_err(unable)?;
        let output = read_output(child.stdout.take().ok_or("has no output")?).await?;
        let status = child.wait().await.map_err(unable)?;
        match output.trim_start_matches('\u{feff}').trim() {
            _ if !status.success() => Err(format!("failed ({status}); run it by hand to see why")),
            "" => Err("printed nothing".to_owned()),
            text if text.contains(char::is_control) => {
                Err("must print the password alone, on one line".to_owned())
            }
            text => Ok(text.into()),
        }
    }
}

impl Answer {
    fn is_fresh(&self) -> bool {
        self.given.elapsed() < self.lasts
    }
}

async fn read_output(pipe: impl AsyncRead + Unpin) -> Result<String, String> {
    let mut output = String::new();
    match pipe.take(MAX_OUTPUT_BYTES + 1).read_to_string(&mut output).await {
        Ok(bytes) if bytes as u64 <= MAX_OUTPUT_BYTES => Ok(output),
        Ok(_) => Err("printed more than 64 kB".to_owned()),
        Err(error) => Err(format!("printed no text: {error}")),
    }
}
