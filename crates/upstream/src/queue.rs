//! Who gets a pool's next free slot: the waiting agent that holds fewest; among equals, in turns.
//! So while others wait, no agent is given more than half the pool. One that took more while the
//! pool was free is asked to give it back. Under a ration, an agent waits though slots are free.

use std::collections::BTreeMap;

use foldhash::HashMap;

/// A place in the queue; a lower one has waited longer.
pub(crate) type Ticket = u64;

/// `W` is whatever wakes a waiter.
pub(crate) struct FairQueue<W> {
    slots: u32,
    /// More than `slots` for a while after they have been cut.
    taken: u32,
    load: u32,
    /// The most that one agent is given.
    ration: Option<u32>,
    /// Entries stay, so that taking and freeing a slot does not allocate. The config bounds them.
    held: HashMap<u32, u32>,
    waiting: HashMap<u32, Line<W>>,
    /// The waiting agents, in the order of their turns.
    turns: BTreeMap<Ticket, u32>,
    next_ticket: Ticket,
    /// A holder has been asked for its slot, and none has come back since.
    is_reclaiming: bool,
}

struct Line<W> {
    turn: Ticket,
    waiters: BTreeMap<Ticket, W>,
}

impl<W> Default for FairQueue<W> {
    fn default() -> Self {
        Self::new(0)
    }
}

impl<W> FairQueue<W> {
    fn new(slots: u32) -> Self {
        Self {
            slots,
            taken: 0,
            load: 0,
            ration: None,
            held: HashMap::default(),
            waiting: HashMap::default(),
            turns: BTreeMap::new(),
            next_ticket: 0,
            is_reclaiming: false,
        }
    }

    /// Slots held plus slots waited for.
    pub(crate) fn load(&self) -> u32 {
        self.load
    }

    pub(crate) fn held(&self) -> u32 {
        self.taken
    }

    pub(crate) fn has_room(&self) -> bool {
        self.taken < self.slots
    }

    pub(crate) fn has_room_for(&self, agent: u32) -> bool {
        self.has_room() && !self.has_its_ration(agent)
    }

    pub(crate) fn has_its_ration(&self, agent: u32) -> bool {
        self.ration.is_some_and(|ration| self.held_by(agent) >= ration)
    }

    fn held_by(&self, agent: u32) -> u32 {
        self.held.get(&agent).copied().unwrap_or(0)
    }

    /// The agent's first waiter, if that `is_overdue` with another behind it, and the agent holds
    /// and waits for no fewer slots than the average one present.
    pub(crate) fn congestion(&self, agent: u32, is_overdue: impl Fn(&W) -> bool) -> Option<&W> {
        let waiters =
            self.waiting.get(&agent).map(|line| &line.waiters).filter(|it| it.len() > 1)?;
        let first = waiters.values().next().filter(|first| is_overdue(first))?;
        let only_hold = self
            .held
            .iter()
            .filter(|(other, held)| **held > 0 && !self.waiting.contains_key(other));
        let (present, own) =
            (self.waiting.len() + only_hold.count(), self.held_by(agent) as usize + waiters.len());
        (own * present >= self.load as usize).then_some(first)
    }

    /// Whoever has waited longest.
    pub(crate) fn first(&self) -> Option<&W> {
        let heads = self.waiting.values().filter_map(|line| line.waiters.first_key_value());
        heads.min_by_key(|head| head.0).map(|head| head.1)
    }

    /// Returns the waiters who now have a slot. Nobody loses one.
    pub(crate) fn resize(&mut self, slots: u32, ration: Option<u32>) -> Vec<W> {
        (self.slots, self.ration) = (slots, ration);
        std::iter::from_fn(|| self.admit()).collect()
    }

    /// A slot is free only while nobody waits who could have it, so this never overtakes.
    pub(crate) fn try_take(&mut self, agent: u32) -> bool {
        if !self.has_room_for(agent) {
            return false;
        }
        self.taken += 1;
        self.load += 1;
        *self.held.entry(agent).or_default() += 1;
        true
    }

    /// Joins the queue, after `try_take` has failed.
    pub(crate) fn wait(&mut self, agent: u32, waker: W) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.load += 1;
        let line = self.waiting.entry(agent).or_insert_with(|| {
            self.turns.insert(ticket, agent);
            Line { turn: ticket, waiters: BTreeMap::new() }
        });
        line.waiters.insert(ticket, waker);
        ticket
    }

    /// Gives up a ticket that still waits, or else a slot. Returns the waiter who now has that slot.
    pub(crate) fn leave(&mut self, agent: u32, ticket: Option<Ticket>) -> Option<W> {
        self.load -= 1;
        if ticket.and_then(|ticket| self.remove(agent, ticket)).is_some() {
            return None;
        }
        *self.held.entry(agent).or_default() -= 1;
        if let Some(line) = self.waiting.get_mut(&agent) {
            self.turns.remove(&std::mem::replace(&mut line.turn, self.next_ticket));
            self.turns.insert(line.turn, agent);
            self.next_ticket += 1;
        }
        self.taken -= 1;
        self.is_reclaiming = false;
        self.admit()
    }

    /// Whether `agent` must now give up one slot: it holds most, and a waiter `is_starved` whose
    /// agent would still hold no more after the exchange. Only one holder is told at a time.
    pub(crate) fn reclaim(&mut self, agent: u32, is_starved: impl Fn(u32, &W) -> bool) -> bool {
        let own = self.held_by(agent);
        let is_owed = |(&other, line): (&u32, &Line<W>)| {
            let first = line.waiters.values().next();
            self.held_by(other) + 2 <= own
                && !self.has_its_ration(other)
                && first.is_some_and(|waiter| is_starved(other, waiter))
        };
        // Slots that a smaller or paused pool has lost would go to nobody.
        let must = !self.is_reclaiming
            && self.taken == self.slots
            && self.waiting.iter().any(is_owed)
            && self.held.values().all(|other| *other <= own);
        self.is_reclaiming |= must;
        must
    }

    fn admit(&mut self) -> Option<W> {
        let next = self.has_room().then(|| self.most_deserving())??;
        self.taken += 1;
        *self.held.entry(next).or_default() += 1;
        let ticket = *self.waiting.get(&next)?.waiters.first_key_value()?.0;
        self.remove(next, ticket)
    }

    /// Stops at the first agent that holds nothing, so the cost is bounded by the pool's size.
    fn most_deserving(&self) -> Option<u32> {
        let mut best = None;
        let mut fewest = self.ration.unwrap_or(u32::MAX);
        for &agent in self.turns.values() {
            let held = self.held_by(agent);
            if held < fewest {
                (best, fewest) = (Some(agent), held);
            }
            if held == 0 {
                break;
            }
        }
        best
    }

    fn remove(&mut self, agent: u32, ticket: Ticket) -> Option<W> {
        let line = self.waiting.get_mut(&agent)?;
        let waker = line.waiters.remove(&ticket)?;
        if line.waiters.is_empty() {
            self.turns.remove(&line.turn);
            self.waiting.remove(&agent);
        }
        Some(waker)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_freed_slot_goes_to_the_agent_that_holds_fewest() {
        let mut queue = FairQueue::new(3);
        assert!((0..3).all(|_| queue.try_take(1)));
        queue.wait(1, "greedy");
        queue.wait(2, "polite");
        assert!(!queue.try_take(3));
        assert_eq!(queue.leave(1, None), Some("polite"));
        assert_eq!(queue.leave(1, None), Some("greedy"));
        assert_eq!(queue.leave(1, None), None);
        assert!(queue.try_take(3));
    }

    #[test]
    fn the_agent_that_holds_most_gives_slots_back_one_by_one_until_shares_are_even() {
        let mut queue = FairQueue::new(5);
        assert!([1, 1, 1, 1, 2].into_iter().all(|agent| queue.try_take(agent)));
        queue.wait(1, "its own");
        assert!(!queue.reclaim(1, |_, _| true));
        for name in ["first", "second", "third"] {
            queue.wait(3, name);
        }
        assert!(!queue.reclaim(1, |_, _| false) && !queue.reclaim(2, |_, _| true));
        for name in ["first", "second"] {
            assert!(queue.reclaim(1, |_, _| true) && !queue.reclaim(1, |_, _| true));
            assert_eq!(queue.leave(1, None), Some(name));
        }
        assert!((1..=3).all(|agent| !queue.reclaim(agent, |_, _| true)));
    }

    #[test]
    fn growing_admits_waiters_and_shrinking_takes_no_slot_away() {
        let mut queue = FairQueue::new(1);
        assert!(queue.try_take(1));
        queue.wait(2, "first");
        queue.wait(3, "second");
        assert_eq!(queue.resize(2, None), ["first"]);
        assert!(queue.resize(1, None).is_empty());
        assert_eq!(queue.leave(1, None), None);
        assert_eq!(queue.leave(2, None), Some("second"));
    }

    #[test]
    fn a_ration_holds_back_only_the_agent_that_has_it() {
        let mut queue = FairQueue::new(9);
        assert!((0..3).all(|_| queue.try_take(1)) && queue.resize(9, Some(2)).is_empty());
        assert!(!queue.try_take(1));
        queue.wait(1, "first");
        queue.wait(1, "second");
        assert!(queue.try_take(2) && queue.try_take(2));
        assert_eq!([2, 1, 1].map(|agent| queue.leave(agent, None)), [None, None, Some("first")]);
        assert_eq!(queue.resize(9, None), ["second"]);
    }

    #[test]
    fn only_an_agent_with_its_share_of_the_load_and_an_overdue_line_is_congestion() {
        let mut queue = FairQueue::new(6);
        assert!((0..6).all(|_| queue.try_take(1)));
        for (agent, name) in [(2, "light"), (2, "light too"), (1, "heavy")] {
            queue.wait(agent, name);
        }
        assert_eq!([1, 2, 3].map(|agent| queue.congestion(agent, |_| true)), [None; 3]);
        queue.wait(1, "heavy too");
        assert_eq!([1, 2].map(|agent| queue.congestion(agent, |_| true)), [Some(&"heavy"), None]);
        assert_eq!(queue.congestion(1, |_| false), None);
    }

    #[test]
    fn agents_that_hold_as_many_take_turns() {
        let mut queue = FairQueue::new(1);
        assert!(queue.try_take(1));
        for (agent, name) in [(1, "crowd 1"), (1, "crowd 2"), (2, "polite 1"), (2, "polite 2")] {
            queue.wait(agent, name);
        }
        let served = [1, 2, 1, 2].map(|agent| queue.leave(agent, None).unwrap());
        assert_eq!(served, ["polite 1", "crowd 1", "polite 2", "crowd 2"]);
    }

    #[test]
    fn a_waiter_that_gives_up_after_its_turn_came_passes_the_slot_on() {
        let mut queue = FairQueue::new(1);
        assert!(queue.try_take(1));
        let first = queue.wait(2, "first");
        queue.wait(3, "second");
        assert_eq!(queue.leave(1, None), Some("first"));
        assert_eq!(queue.leave(2, Some(first)), Some("second"));
    }

    #[test]
    fn in_random_traffic_a_slot_goes_to_the_first_waiter_of_an_agent_that_holds_fewest() {
        const SLOTS: usize = 5;
        let mut random = StdRng::seed_from_u64(1);
        let mut queue = FairQueue::new(SLOTS as u32);
        let mut holders: Vec<(u32, Option<Ticket>)> = Vec::new();
        let mut waiters: Vec<(u32, Ticket, u32)> = Vec::new();
        for name in 0..20_000 {
            match random.random_range(0..6) {
                0..3 if waiters.len() < 30 => {
                    let agent = random.random_range(0..4);
                    assert_eq!(queue.try_take(agent), holders.len() < SLOTS);
                    match holders.len() < SLOTS {
                        true => holders.push((agent, None)),
                        false => waiters.push((agent, queue.wait(agent, name), name)),
                    }
                }
                3 if !waiters.is_empty() => {
                    let (agent, ticket, _) = waiters.remove(random.random_range(0..waiters.len()));
                    assert_eq!(queue.leave(agent, Some(ticket)), None);
                }
                _ if !holders.is_empty() => {
                    let (agent, ticket) = holders.remove(random.random_range(0..holders.len()));
                    let held = |agent| holders.iter().filter(|holder| holder.0 == agent).count();
                    let served = queue.leave(agent, ticket);
                    let served_agent = waiters
                        .iter()
                        .find(|waiter| Some(waiter.2) == served)
                        .map(|waiter| waiter.0);
                    assert_eq!(
                        served_agent.map(held),
                        waiters.iter().map(|waiter| held(waiter.0)).min()
                    );
                    let next = waiters.iter().position(|waiter| Some(waiter.0) == served_agent);
                    let next = next.map(|at| waiters.remove(at));
                    assert_eq!(served, next.map(|waiter| waiter.2));
                    holders.extend(next.map(|(agent, ticket, _)| (agent, Some(ticket))));
                }
                _ => {}
            }
            assert_eq!(queue.load() as usize, holders.len() + waiters.len());
        }
    }
}
