//! Admits an authenticated visitor to a database, with the settings that it asked for.

use std::sync::Arc;

use bytes::BytesMut;
use futures_util::future::Either;
use pgleash_connect::Stream;
use pgleash_gate::{Catalog, Context, Passthrough, Setting, judge_setting, redact};
use pgleash_ledger::{Event, Record};
use pgleash_upstream::relay::{Settings, frame};
use tokio::time::Instant;

use crate::access::Access;
use crate::conversation::Conversation;
use crate::observer::Observer;
use crate::{Canceller, Encoding, Engine, Failure, Visitor};

/// An admitted visitor that has not sent a statement yet.
pub struct Session {
    access: Access,
    settings: Settings,
    encoding: Encoding,
    notices: Vec<String>,
    /// Set if its policy observes.
    leave: Option<Passthrough>,
}

type Parameters = Vec<(String, String)>;

impl Engine {
    /// `parameters` are the settings of the start-up packet.
    pub async fn open(
        self: &Arc<Self>,
        visitor: Visitor,
        parameters: Vec<(String, String)>,
    ) -> Result<Session, Failure> {
        let opened = self.admit(&visitor, parameters).await;
        opened.inspect_err(|failure| self.record_refused_login(&visitor, failure))
    }

    async fn admit(
        self: &Arc<Self>,
        visitor: &Visitor,
        parameters: Vec<(String, String)>,
    ) -> Result<Session, Failure> {
        let access = Access::open(self, visitor).await?;
        let leave = Passthrough::under(&access.agent.policy);
        let (settings, notices, objection) = match leave {
            None => {
                let catalog = access.catalog().await?;
                let (kept, notices) = access.judge_settings(&catalog, &parameters)?;
                (access.starting_settings(kept).await?, notices, None)
            }
            Some(_) => {
                // A database's first client is not held up for settings that nobody could object to.
                let is_plain = |(name, value): &(String, String)| {
                    name == "application_name"
                        || access.reported(name).is_some_and(|default| default.1 == *value)
                };
                let catalog = match parameters.iter().all(is_plain) {
                    true => access.database.catalog().ok(),
                    false => access.database.observed_catalog().await,
                };
                let objection = match access.reported("is_superuser") {
                    Some((_, is)) if is == "on" => Some(Failure::superuser(&access.profile.user)),
                    _ => catalog.and_then(|it| access.judge_settings(&it, &parameters).err()),
                };
                (access.starting_settings(parameters).await?, Vec::new(), objection)
            }
        };
        let encoding = match access.encoding(&settings) {
            Err(_) if leave.is_some() => Encoding::UTF8,
            encoding => encoding?,
        };
        let reason = objection.as_ref().map(|objection| redact(objection.message()));
        let record = Record {
            event: Event::Login,
            observed: leave.is_some(),
            would: objection.as_ref().map(Failure::outcome),
            rule: objection.as_ref().and_then(Failure::rule),
            reason: reason.as_deref(),
            ..access.record()
        };
        access.write(&record, Instant::now())?;
        access.status().named(settings.get("application_name").unwrap_or_default());
        access.registration.logged_in();
        self.directory.lock().site(&access.registration.client.site)?.is_proven = true;
        Ok(Session { access, settings, encoding, notices, leave })
    }
}

impl Access {
    /// A start-up packet is held to the same rules as SET. Returns the settings to keep, and
    /// notices for the client.
    fn judge_settings(
        &self,
        catalog: &Catalog,
        parameters: &Parameters,
    ) -> Result<(Parameters, Vec<String>), Failure> {
        let context = Context {
            policy: &self.agent.policy,
            catalog,
            search_path: &catalog.search_path(&self.profile.user, &self.profile.search_path),
            fixed: &self.agent.settings,
            param_types: &[],
        };
        let (mut kept, mut notices) = (Vec::new(), Vec::new());
        for (name, value) in parameters {
            match judge_setting(&name.to_ascii_lowercase(), value, &context)? {
                Setting::Keep => kept.push((name.clone(), value.clone())),
                Setting::Ignore { notice } => notices.extend(notice),
            }
        }
        Ok((kept, notices))
    }

    /// Backends log in with UTF8 unless the database is declared with another encoding.
    fn default_encoding(&self) -> &str {
        let declared = self.reported("client_encoding").filter(|(_, name)| name != "UTF8");
        declared.map_or(self.server_encoding(), |(_, name)| name)
    }

    /// `parameters` as Postgres spells them, between the defaults and the agent's fixed settings.
    async fn starting_settings(&self, parameters: Parameters) -> Result<Settings, Failure> {
        // The search path is always set, so that the backend resolves names on the one that the gate used.
        let mut settings = vec![
            ("search_path".to_owned(), self.profile.search_path.clone()),
            ("client_encoding".to_owned(), self.default_encoding().to_owned()),
        ];
        let mut unchecked = Vec::new();
        for (mut name, value) in parameters {
            name.make_ascii_lowercase();
            if is_canonical(&name, &value) {
                unchecked.retain(|(earlier, _)| *earlier != name);
                settings.push((name, value));
            } else {
                unchecked.push((name, value));
            }
        }
        if !unchecked.is_empty() {
            settings.extend(self.role.canonical(&unchecked).await?);
        }
        Ok(settings.into_iter().chain(self.agent.settings.clone()).collect())
    }
}

/// Most clients send only these, which saves their logins a question to the server.
fn is_canonical(name: &str, value: &str) -> bool {
    match name {
        "application_name" => {
            value.len() < 64 && value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        }
        "client_encoding" => value == "UTF8",
        _ => false,
    }
}

impl Session {
    /// Appends what Postgres sends between AuthenticationOk and BackendKeyData.
    pub fn greeting(&self, buffer: &mut BytesMut) {
        for (name, default) in &self.access.profile.parameters {
            let value = self.settings.get(&name.to_ascii_lowercase()).unwrap_or(default);
            put_parameter_status(buffer, name, value, self.encoding);
        }
        for notice in &self.notices {
            Failure::postgres("00000", notice).encode("NOTICE", self.encoding, buffer);
        }
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(self.access.registration.client.interrupt.clone())
    }

    /// Answers the client until it leaves. `unread` is what the door read past the login.
    pub fn serve(self, stream: Stream, unread: BytesMut) -> impl Future<Output = ()> + Send {
        let Self { access, settings, encoding, leave, .. } = self;
        match leave {
            None => {
                let mut conversation =
                    Box::new(Conversation::new(access, settings, encoding, stream, unread));
                Either::Left(async move { conversation.run().await })
            }
            Some(leave) => {
                let mut observer = Box::new(Observer::new(access, leave, settings, stream, unread));
                Either::Right(async move { observer.run().await })
            }
        }
    }
}

pub(crate) fn put_parameter_status(
    buffer: &mut BytesMut,
    name: &str,
    value: &str,
    encoding: Encoding,
) {
    frame::put(buffer, b'S', |body| {
        frame::put_string(body, name.as_bytes());
        frame::put_string(body, &encoding.encode(value));
    });
}
