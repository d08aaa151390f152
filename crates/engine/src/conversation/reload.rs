//! Takes up a reloaded config, between two messages.
//!
//! A new policy governs the very next statement, inside a transaction too: a client that chains
//! its transactions would otherwise never meet it.

use pgleash_upstream::Profile;

use super::Conversation;
use crate::Failure;
use crate::agent::Agent;

impl Conversation {
    /// No step may be waiting. After an error the connection must close.
    pub(super) async fn follow_reload(&mut self) -> Result<(), Failure> {
        let (agent, profile) = (self.access.agent.clone(), self.access.profile.clone());
        self.access.renew()?;
        self.access.engine().open_account(&self.access.agent).await;
        let today = &self.access.agent;
        let user = |agent: &Agent| agent.login.as_ref().map(|login| login.user.clone());
        let has_moved = user(&agent) != user(today)
            || profile.user != self.access.profile.user
            || agent.settings != today.settings;
        if has_moved || agent.policy != today.policy {
            self.take_up(&agent, &profile, has_moved)?;
        }
        self.follow_move().await
    }

    /// An open transaction first ends on its own backend. While the new server cannot be reached,
    /// statements fail and the connection stays.
    pub(super) async fn follow_move(&mut self) -> Result<(), Failure> {
        if self.access.destination.is_none() || self.pins.has_main() {
            return Ok(());
        }
        let (agent, profile) = (self.access.agent.clone(), self.access.profile.clone());
        match self.access.arrive().await {
            Ok(()) => self.take_up(&agent, &profile, true),
            Err(_) => Ok(()),
        }
    }

    /// `agent` and `profile` are those from before.
    fn take_up(
        &mut self,
        agent: &Agent,
        profile: &Profile,
        has_moved: bool,
    ) -> Result<(), Failure> {
        let (today, search_path) =
            (self.access.agent.clone(), self.access.profile.search_path.clone());
        (self.revision, self.basis) = (self.revision.wrapping_add(1), None);
        self.give_up_backends(has_moved);
        if has_moved {
            // A SET that is bound already may be about a setting that is fixed by now.
            self.names.retain_portals(|portal| portal.home.is_some());
            if self.transaction.settings().search_path() == Some(&profile.search_path) {
                self.transaction.fix("search_path", Some(&search_path));
            }
            for name in agent.settings.keys().chain(today.settings.keys()) {
                let default = match name.as_str() {
                    "search_path" => Some(search_path.as_str()),
                    "client_encoding" => Some(self.access.server_encoding()),
                    _ => None,
                };
                self.transaction
                    .fix(name, today.settings.get(name).map(String::as_str).or(default));
            }
            self.encoding = self.access.encoding(self.transaction.settings())?;
        }
        Ok(())
    }

    /// A portal has its verdict and its caps from the old policy, so it gives no more rows. A
    /// transaction cannot go on as another role or tenant.
    fn give_up_backends(&mut self, has_moved: bool) {
        let ended = |what| {
            Failure::postgres(
                "40001",
                format!("pgleash: the {what} was ended by a change of the config"),
            )
            .hint("Run it again.")
        };
        let cursor = ended("cursor");
        for (_, portal) in self.names.portals().filter(|(_, portal)| portal.home.is_some()) {
            portal.usage.lock().broken.get_or_insert_with(|| cursor.clone());
        }
        let held: Vec<_> =
            self.pins.iter().filter(|pin| pin.held.is_some()).map(|pin| pin.id).collect();
        held.into_iter().for_each(|id| drop(self.lose_pin(id, &cursor)));
        if let Some(id) = self.pins.main().filter(|_| has_moved) {
            self.lose_pin(id, &cursor);
            self.transaction.expire(ended("transaction"));
        }
    }
}
