//! What a client is owed for one message, and how the backend's replies settle it.

use std::sync::Arc;

use pgleash_gate::{Kind, Seek};
use pgleash_policy::OnLimit;
use pgleash_upstream::relay::{Ending, Event, Form, Meter, Report, frame};
use tokio::time::Instant;

use super::exchange::{Turn, connection_lost};
use super::judge::Origin;
use super::portal::Portal;
use super::record::Subject;
use super::{Conversation, Halt};
use crate::Failure;

pub(super) struct Step {
    pub subject: Subject,
    pub reply: Reply,
    /// Changes to the client's names from here on belong to this step or a later one.
    pub names_mark: usize,
}

pub(super) enum Reply {
    /// The relay forwards all that there is.
    Relayed,
    /// Nothing: the plan gate has asked for an EXPLAIN.
    Plan,
    /// A message with no body, such as ParseComplete.
    Empty(u8),
    /// The description of a statement that returns no rows.
    Parameters(Vec<u32>),
    /// Messages of the proxy's own.
    Made(bytes::BytesMut),
    Result(Run),
}

/// One execution of a portal.
pub(super) struct Run {
    pub portal: Arc<Portal>,
    /// Set once it has a `started` record.
    pub audit_id: Option<u64>,
    pub ending: Option<Ending>,
}

impl Conversation {
    /// Owes the client `reply` once the requests made so far have succeeded.
    pub(super) fn owe(&mut self, reply: Reply) {
        match self.pins.link() {
            Some(link) if !link.is_answered() || !self.steps.is_empty() => {
                link.mark();
                let (subject, names_mark) = (self.subject.clone(), self.names.mark());
                self.steps.push_back(Step { subject, reply, names_mark });
            }
            _ => self.put_reply(&reply),
        }
    }

    /// The first execution among the steps. The server holds back its replies to the Parse and
    /// Bind before it, so this is what it is most likely busy with.
    pub(super) fn running(&mut self) -> Option<&mut Run> {
        self.steps.iter_mut().find_map(Step::run)
    }

    /// Handles the replies that have been read.
    pub(super) fn relay(&mut self) -> Result<(), Halt> {
        while let Some(event) = self.next_event()? {
            match event {
                Event::Reached => self.complete_step().map_err(Halt::Broke)?,
                Event::Ended(ending) => {
                    if let Some(run) = self.running() {
                        run.ending = Some(ending);
                    }
                }
                Event::Value(value) => self.shown.push(value),
                Event::Capped(_) if self.policy().on_limit == OnLimit::Truncate => {}
                Event::Capped(cap) => return Err(Halt::Broke(Failure::over_cap(cap))),
                Event::Reshaped => {
                    let mut report =
                        Report::new("ERROR", "0A000", b"cached plan must not change result type");
                    // Drivers know by this field that preparing the statement again will help.
                    report.set(Report::ROUTINE, b"RevalidateCachedQuery");
                    return Err(Halt::Broke(Failure::from_report(report, self.encoding)));
                }
                Event::Failed(report) if report.is_fatal() => {
                    return Err(Halt::Lost(self.translate(report)));
                }
                Event::Failed(report) => {
                    let failure = self.translate(report);
                    self.charge_for_quotation(&failure);
                    return Err(Halt::Broke(failure));
                }
            }
        }
        Ok(())
    }

    pub(super) fn next_event(&mut self) -> Result<Option<Event>, Halt> {
        let max_bytes = self.policy().max_bytes.as_u64();
        let Some(link) = self.pins.link() else { return Ok(None) };
        let event = match self.steps.front_mut().and_then(Step::run) {
            Some(run) => {
                link.relay(self.client.output(), &mut run.portal.source().usage.lock().meter)
            }
            None => link.relay(self.client.output(), &mut Meter::new(0, max_bytes)),
        };
        event.map_err(|desync| {
            tracing::error!("closing a backend: {desync}");
            Halt::Lost(connection_lost())
        })
    }

    fn complete_step(&mut self) -> Result<(), Failure> {
        if let Some(run) = self.steps.front_mut().and_then(Step::run) {
            let (portal, audit_id, ending) = (run.portal.clone(), run.audit_id, run.ending.take());
            self.complete_run(&portal, audit_id, ending.unwrap_or(Ending::Suspended))?;
        }
        if let Some(step) = self.steps.pop_front() {
            self.put_reply(&step.reply);
        }
        self.turn.output_start = self.client.position();
        Ok(())
    }

    /// Records the execution, and only then lets the client have its end.
    fn complete_run(
        &mut self,
        portal: &Arc<Portal>,
        audit_id: Option<u64>,
        ending: Ending,
    ) -> Result<(), Failure> {
        let source = portal.source();
        if let (Kind::Fetch { is_move: true, seek, .. }, Ending::Complete(tag)) =
            (portal.approved().kind(), &ending)
            && source.query().approved().is_limited()
            && *seek != Seek::Backward
        {
            source.usage.lock().skip_within_cap(
                tag.rsplit(' ').next().and_then(|rows| rows.parse().ok()).unwrap_or(0),
            )?;
        }
        self.charge_for_settings(source);
        self.adopt_settings(source.approved().changes())?;
        let now = Instant::now();
        let (mut delivered, mut cap) = {
            let mut usage = source.usage.lock();
            usage.spent += now - self.turn.since;
            (usage.take_delivered(), usage.meter.reached)
        };
        let relayed = delivered;
        if let Some(collector) = self.client.collector() {
            (delivered, cap) = collector.close(cap);
            collector.rows.server =
                self.pins.active.as_ref().map(|pin| pin.lease.server_name().clone());
        }
        self.give_back(source, relayed, delivered);
        let cut = cap.map(Failure::over_cap);
        self.record_result(portal, audit_id, now, delivered, cut.as_ref())?;
        portal.usage.lock().has_run = true;
        source.usage.lock().has_run = true;
        self.open_cursor(portal);
        if let Some(notice) = portal.approved().notice() {
            self.notify("NOTICE", "00000", notice);
        }
        match (cut, ending) {
            (None, Ending::Suspended) => frame::put_empty(self.client.output(), b's'),
            (None, Ending::Complete(tag)) => self.put_tag(&tag),
            (Some(cut), ending) => self.put_truncated(&cut, &ending, delivered.0),
        }
        self.client.release();
        self.attempt.commit();
        self.now = now;
        self.turn = Turn { since: now, output_start: self.client.position() };
        Ok(())
    }

    fn put_truncated(&mut self, cut: &Failure, ending: &Ending, rows: u64) {
        self.notify("WARNING", "01000", &format!("{}, and has been cut there", cut.message()));
        match ending {
            Ending::Suspended => self.put_tag(&format!("SELECT {rows}")),
            Ending::Complete(tag) => match tag.split_once(' ') {
                Some((command @ ("SELECT" | "FETCH" | "COPY"), _)) => {
                    self.put_tag(&format!("{command} {rows}"))
                }
                _ => self.put_tag(tag),
            },
        }
    }

    /// Sends CommandComplete.
    pub(super) fn put_tag(&mut self, tag: &str) {
        frame::put(self.client.output(), b'C', |body| frame::put_string(body, tag.as_bytes()));
    }

    fn put_reply(&mut self, reply: &Reply) {
        let output = self.client.output();
        match reply {
            Reply::Relayed | Reply::Plan | Reply::Result(_) => {}
            Reply::Empty(tag) => frame::put_empty(output, *tag),
            Reply::Made(messages) => output.extend_from_slice(messages),
            Reply::Parameters(types) => {
                frame::put(output, b't', |body| frame::put_types(body, types));
                frame::put_empty(output, b'n');
            }
        }
    }

    /// A server's error, as it would read had the agent's own text been sent.
    fn translate(&self, mut report: Report) -> Failure {
        let prepared = self.steps.front().and_then(|step| step.subject.prepared());
        // A Query has no parameters, which only our Parse and Bind could not know.
        if let Some(query) = prepared.filter(|prepared| prepared.origin == Origin::Query)
            && matches!(report.code(), "08P01" | "42P18")
            && let Some((parameter, at)) = query.approved().first_parameter()
        {
            return Failure::postgres("42P02", format!("there is no parameter {parameter}")).at(at);
        }
        let is_own_text = self.steps.front().is_some_and(|step| !matches!(step.reply, Reply::Plan));
        let prepared =
            prepared.filter(|prepared| is_own_text && prepared.statement.form() != Form::Lookup);
        match report
            .position()
            .zip(prepared)
            .and_then(|(at, prepared)| prepared.statement.source_position(at))
        {
            Some(at) => report.set(Report::POSITION, at.to_string().as_bytes()),
            None => report.remove(Report::POSITION),
        }
        Failure::from_server(report, self.encoding)
    }
}

impl Step {
    pub fn run(&mut self) -> Option<&mut Run> {
        match &mut self.reply {
            Reply::Result(run) => Some(run),
            _ => None,
        }
    }
}
