//! Credentials from a kubeconfig's exec plugin.
//!
//! kube renews only a token that states its expiry: no certificate, and nothing that the server has refused.

use std::io::{self, IsTerminal};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use super::token::bearer;
use crate::backoff;

/// A credential is renewed after this part of the time that it has left, so that a failure can be tried again.
const RENEW_AFTER: f64 = 0.75;
/// Many plugins repeat a cached answer until it expires.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A run that takes longer is killed, unless a person may be logging in.
const LONGEST_RUN: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A client certificate and its key, in PEM form.
#[derive(PartialEq, Eq)]
pub(super) struct Certificate {
    pub(super) chain: String,
    pub(super) key: String,
}

struct Credential {
    header: Option<HeaderValue>,
    certificate: Option<Arc<Certificate>>,
    /// `None` if it lasts until it is refused.
    renew_at: Option<SystemTime>,
}

struct State {
    credential: Credential,
    /// The earliest time for another run; `None` during one.
    may_run_at: Option<Instant>,
    failures: u32,
}

/// No request waits for a renewal: a write that did might leave after the lease has run out.
#[derive(Clone)]
pub(super) struct ExecPlugin {
    config: Arc<ExecConfig>,
    state: watch::Sender<State>,
}

impl ExecPlugin {
    /// Runs it for the first time.
    pub(super) fn start(config: ExecConfig) -> Result<Self, String> {
        let credential = first_run(&config, io::stdin().is_terminal(), Instant::now() + LONGEST_RUN)?;
        let state = State { credential, may_run_at: Some(Instant::now()), failures: 0 };
        Ok(Self { config: Arc::new(config), state: watch::Sender::new(state) })
    }

    /// The `Authorization` header for the next request, which starts a renewal if one is due.
    pub(super) fn header(&self) -> Option<HeaderValue> {
        if self.state.borrow().credential.renew_at.is_some_and(|due| due <= SystemTime::now()) {
            self.renew();
        }
        self.state.borrow().credential.header.clone()
    }

    pub(super) fn certificate(&self) -> Option<Arc<Certificate>> {
        self.state.borrow().credential.certificate.clone()
    }

    /// Runs it again on a thread of its own, unless it is running or has just run.
    pub(super) fn renew(&self) {
        let is_due = |state: &mut State| state.may_run_at.take_if(|time| *time <= Instant::now()).is_some();
        if !self.state.send_if_modified(is_due) {
            return;
        }
        let plugin = self.clone();
        let work = move || plugin.finish(run(&plugin.config, false, Some(Instant::now() + LONGEST_RUN)));
        if let Err(error) = thread::Builder::new().name("credentials".to_owned()).spawn(work) {
            self.finish(Err(error.to_string()));
        }
    }

    fn finish(&self, outcome: Result<Credential, String>) {
        if let Err(cause) = &outcome {
            tracing::warn!("cannot renew the credentials, and will try again: {cause}");
        }
        self.state.send_modify(|state| {
            match outcome {
                Ok(credential) => (state.credential, state.failures) = (credential, 0),
                Err(_) => state.failures = state.failures.saturating_add(1),
            }
            state.may_run_at =
                Some(Instant::now() + SHORTEST_PAUSE.max(backoff::after(state.failures.max(1))));
        });
    }
}

/// At a terminal there is no deadline: even a plugin that reads no input may have a person log in with a browser.
fn first_run(config: &ExecConfig, has_terminal: bool, deadline: Instant) -> Result<Credential, String> {
    let is_interactive = has_terminal && config.interactive_mode != Some(ExecInteractiveMode::Never);
    run(config, is_interactive, (!has_terminal).then_some(deadline))
}

/// An error names only the program, since its arguments and its output may be secret.
fn run(config: &ExecConfig, is_interactive: bool, deadline: Option<Instant>) -> Result<Credential, String> {
    let program = config.command.as_deref().ok_or("the kubeconfig's exec plugin has no command")?;
    let mut info = json!({
        "apiVersion": config.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive},
    });
    if config.provide_cluster_info {
        info["spec"]["cluster"] = json!(config.cluster);
    }
    let variables = config.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let child = Command::new(program)
        .args(config.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| {
            let hint = config.install_hint.as_deref().unwrap_or("install it, or correct the kubeconfig");
            format!("cannot start the exec plugin {program}: {error}; {hint}")
        })?;
    let credential =
        output_of(child, deadline).map_err(|error| error.to_string()).and_then(|text| parse(&text));
    credential.map_err(|cause| format!("the exec plugin {program} gave no credentials: {cause}"))
}

fn output_of(mut child: Child, deadline: Option<Instant>) -> io::Result<String> {
    let (stdout, (sender, printed)) = (child.stdout.take(), mpsc::channel());
    // A full pipe would stop the plugin.
    thread::Builder::new().spawn(move || stdout.map(|stdout| sender.send(io::read_to_string(stdout))))?;
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        match child.try_wait()? {
            Some(status) if !status.success() => {
                return Err(io::Error::other(format!("it failed ({status})")));
            }
            Some(_) if let Ok(text) = printed.try_recv() => return text,
            _ => thread::sleep(POLL_INTERVAL),
        }
    }
    child.kill()?;
    child.wait()?;
    Err(io::Error::other(format!("it did not finish within {LONGEST_RUN:?}")))
}

fn parse(output: &str) -> Result<Credential, String> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Status,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        token: Option<String>,
        client_certificate_data: Option<String>,
        client_key_data: Option<String>,
        expiration_timestamp: Option<String>,
    }

    // The parser's errors quote the input. Like kubectl, this takes YAML too.
    let status = serde_saphyr::from_str::<ExecCredential>(output)
        .map_err(|_| "it must print an ExecCredential that has a status")?
        .status;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let header = given(status.token).map(|token| bearer(&token).ok_or("its token is not one line of text"));
    let certificate = given(status.client_certificate_data).zip(given(status.client_key_data));
    if header.is_none() && certificate.is_none() {
        return Err("it must give a token, or a certificate and its key".to_owned());
    }
    let expiry = status.expiration_timestamp.map(|text| text.parse::<Timestamp>()).transpose();
    let expiry = expiry.map_err(|_| "its expirationTimestamp is no RFC 3339 time")?.map(SystemTime::from);
    let now = SystemTime::now();
    Ok(Credential {
        header: header.transpose()?,
        certificate: certificate.map(|(chain, key)| Arc::new(Certificate { chain, key })),
        renew_at: expiry
            .map(|expiry| now + expiry.duration_since(now).unwrap_or_default().mul_f64(RENEW_AFTER)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> ExecConfig {
        let config =
            json!({"command": "sh", "args": ["-c", script], "env": [{"name": "WORD", "value": "secret"}]});
        serde_json::from_value(config).unwrap()
    }

    #[test]
    fn a_credential_is_renewed_well_before_it_expires() {
        let expiry = Timestamp::now() + Duration::from_hours(100);
        let script = format!(r#"echo "status: {{token: $WORD, expirationTimestamp: '{expiry}'}}""#);
        let credential = run(&shell(&script), false, None).unwrap();
        assert_eq!(credential.header.unwrap(), "Bearer secret");
        let margin = SystemTime::from(expiry).duration_since(credential.renew_at.unwrap()).unwrap();
        assert_eq!(margin.as_secs() / 3600, 24);
    }

    #[test]
    fn a_failure_names_the_plugin_and_the_cause_but_no_secret() {
        for (script, cause) in [
            ("echo $WORD; exit 3", "it failed"),
            ("echo $WORD", "it must print an ExecCredential"),
            (r#"echo "status: {clientKeyData: $WORD}""#, "it must give a token"),
            (r#"echo "status: {token: a, expirationTimestamp: $WORD}""#, "no RFC 3339 time"),
        ] {
            let error = run(&shell(script), false, None).err().unwrap();
            assert!(
                error.contains("plugin sh") && error.contains(cause) && !error.contains("secret"),
                "{error}"
            );
        }
    }

    #[test]
    fn only_a_person_at_a_terminal_is_awaited_past_the_deadline() {
        let error = first_run(&shell("exec sleep 600"), false, Instant::now()).err().unwrap();
        assert!(error.contains("did not finish"), "{error}");
        assert!(first_run(&shell("echo 'status: {token: a}'"), true, Instant::now()).is_ok());
    }
}
