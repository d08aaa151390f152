//! Which server a read goes to.

use std::time::Duration;

use crate::UpstreamError;

/// A server's place in its database's config: the primary, then the replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ServerId(pub(crate) usize);

pub(crate) const PRIMARY: ServerId = ServerId(0);

/// What a caller needs of a backend.
#[derive(Clone, Copy, Debug, Default)]
pub struct Want {
    /// Waiting is fair among these.
    pub agent: u32,
    /// A server that is not in recovery.
    pub primary: bool,
    /// Used only if no other server is up.
    pub avoid: Option<ServerId>,
    /// How long its agent's earlier callers may have waited before it gives way. With `None` it is never
    /// refused for [`Pressure`](crate::Pressure).
    pub patience: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Down,
    /// In recovery, and not known to be within `max_replica_lag`.
    Lagging,
    Standby,
    /// Not in recovery, whatever the config calls it.
    Writable,
}

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub id: ServerId,
    pub health: Health,
    pub is_strained: bool,
    pub load: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Routing {
    pub servers: usize,
    /// False when there are replicas and `primary_fallback` is off.
    pub primary_allowed: bool,
}

impl Routing {
    /// Among equals, the first from `turn` on.
    pub(crate) fn choose(
        self,
        want: Want,
        turn: usize,
        candidates: impl Iterator<Item = Candidate>,
    ) -> Option<ServerId> {
        let rank = |server: &Candidate| {
            let second_choice = (server.id == PRIMARY) != want.primary;
            let rotation = (server.id.0 + self.servers - turn) % self.servers;
            let avoided = want.avoid == Some(server.id);
            (
                server.health == Health::Down,
                avoided,
                second_choice,
                (server.is_strained, server.load),
                rotation,
            )
        };
        candidates
            .filter(|server| self.admits(want, server))
            .min_by_key(rank)
            .map(|server| server.id)
    }

    fn admits(self, want: Want, server: &Candidate) -> bool {
        let suits = match server.health {
            Health::Writable => true,
            Health::Standby => !want.primary,
            Health::Lagging => false,
            // It may be back before its probe has noticed. A replica's lag would be unknown.
            Health::Down => server.id == PRIMARY,
        };
        suits && (self.primary_allowed || server.id != PRIMARY)
    }

    /// Why `choose` found nothing.
    pub(crate) fn refusal(self, want: Want) -> UpstreamError {
        match (want.primary, self.primary_allowed) {
            (true, true) => UpstreamError::NoPrimary,
            (true, false) => UpstreamError::PrimaryForbidden,
            (false, true) => UpstreamError::NoServer,
            (false, false) => UpstreamError::NoReplica,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Health::*;
    use super::*;

    const READ: Want = Want { agent: 0, primary: false, avoid: None, patience: None };
    const SERIALIZABLE: Want = Want { primary: true, ..READ };

    fn pick(fallback: bool, want: Want, turn: usize, servers: &[(Health, u32)]) -> Option<usize> {
        let candidates = servers.iter().enumerate();
        let candidates = candidates.map(|(at, &(health, load))| Candidate {
            id: ServerId(at),
            health,
            is_strained: false,
            load,
        });
        let routing = Routing { servers: servers.len(), primary_allowed: fallback };
        routing.choose(want, turn, candidates).map(|id| id.0)
    }

    #[test]
    fn a_busy_replica_comes_before_an_idle_primary() {
        assert_eq!(pick(true, READ, 0, &[(Writable, 0), (Standby, 50)]), Some(1));
        assert_eq!(pick(true, READ, 0, &[(Writable, 0), (Writable, 50)]), Some(1));
    }

    #[test]
    fn replicas_share_by_load_and_take_turns_when_level() {
        assert_eq!(pick(true, READ, 1, &[(Writable, 0), (Standby, 3), (Standby, 2)]), Some(2));
        let level = [(Writable, 0), (Standby, 1), (Standby, 1)];
        assert_eq!([0, 1, 2, 3].map(|turn| pick(true, READ, turn, &level)), [1, 1, 2, 1].map(Some));
    }

    #[test]
    fn a_strained_replica_comes_after_a_busier_one_and_before_the_primary() {
        let servers = [(Writable, false, 0), (Standby, true, 0), (Standby, false, 9)];
        let pick = |count| {
            let all = servers.into_iter().take(count).enumerate();
            let all = all.map(|(at, (health, is_strained, load))| Candidate {
                id: ServerId(at),
                health,
                is_strained,
                load,
            });
            Routing { servers: count, primary_allowed: true }.choose(READ, 0, all)
        };
        assert_eq!([pick(3), pick(2)], [Some(ServerId(2)), Some(ServerId(1))]);
    }

    #[test]
    fn the_primary_stands_in_only_if_allowed() {
        for replica in [Down, Lagging] {
            assert_eq!(pick(true, READ, 0, &[(Writable, 0), (replica, 0)]), Some(0));
            assert_eq!(pick(false, READ, 0, &[(Writable, 0), (replica, 0)]), None);
        }
        assert_eq!(pick(false, SERIALIZABLE, 0, &[(Writable, 0), (Standby, 0)]), None);
    }

    #[test]
    fn serializable_follows_a_promotion() {
        assert_eq!(pick(true, SERIALIZABLE, 0, &[(Writable, 9), (Writable, 0)]), Some(0));
        assert_eq!(pick(true, SERIALIZABLE, 0, &[(Down, 0), (Standby, 0), (Writable, 9)]), Some(2));
        assert_eq!(pick(true, SERIALIZABLE, 0, &[(Standby, 0), (Writable, 9)]), Some(1));
        assert_eq!(pick(true, SERIALIZABLE, 0, &[(Standby, 0), (Standby, 0)]), None);
    }

    #[test]
    fn an_avoided_server_is_better_than_none() {
        let retry = Want { avoid: Some(ServerId(1)), ..READ };
        assert_eq!(pick(true, retry, 0, &[(Writable, 0), (Standby, 0), (Standby, 9)]), Some(2));
        assert_eq!(pick(true, retry, 0, &[(Writable, 0), (Standby, 0)]), Some(0));
        assert_eq!(pick(true, retry, 0, &[(Down, 0), (Standby, 0)]), Some(1));
        assert_eq!(pick(false, retry, 0, &[(Writable, 0), (Standby, 0)]), Some(1));
    }

    #[test]
    fn a_primary_that_was_down_is_tried_last() {
        assert_eq!(pick(true, READ, 0, &[(Down, 0), (Lagging, 0)]), Some(0));
    }
}
