//! A conversation of one batch, on behalf of a tool.

use bytes::BytesMut;
use pgleash_gate::{Approved, Kind};
use pgleash_upstream::relay::Settings;

use super::Conversation;
use super::record::Subject;
use crate::access::Access;
use crate::bulk::BULK_BYTES;
use crate::call::{Collector, Rows, not_one_read};
use crate::frontend::client::Client;
use crate::{Encoding, Failure};

/// Records a call that is dropped before its end. Its backend is then cancelled by the lease.
struct Pending(Box<Conversation>);

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abandon(&Failure::client_left());
    }
}

impl Conversation {
    /// `batch` is the messages for `sql`, up to their Sync.
    pub async fn answer_call(
        access: Access,
        settings: Settings,
        (sql, batch): (&str, BytesMut),
        collector: Collector,
    ) -> Result<Rows, Failure> {
        let bytes = batch.len();
        let client = Client::collecting(collector, batch);
        let mut pending =
            Pending(Box::new(Self::with_client(access, settings, Encoding::UTF8, client)));
        let conversation = &mut *pending.0;
        conversation.attempt.prepay();
        if bytes > BULK_BYTES {
            // For the record of a call that ends here.
            conversation.subject = Subject::Text(sql.into());
            conversation.give_way(bytes).await;
            conversation
                .heed_reload()
                .await
                .inspect_err(|failure| conversation.abandon(failure))?;
        }
        while conversation.client.next_tag().or(conversation.attempt.next_tag()).is_some() {
            let Err(halt) = conversation.advance().await else { continue };
            if let Err(reason) = Box::pin(conversation.recover(halt)).await {
                let failure = reason.unwrap_or_else(super::exchange::connection_lost);
                conversation.abandon(&failure);
                return Err(failure);
            }
        }
        let collector = conversation.client.collector().ok_or_else(Failure::client_left)?;
        collector.failure.take().map_or_else(|| Ok(std::mem::take(&mut collector.rows)), Err)
    }

    pub(super) fn check_fits_call(&self, approved: &Approved) -> Result<(), Failure> {
        match approved.kind() {
            _ if self.client.call_id().is_none() => Ok(()),
            Kind::Read => Ok(()),
            Kind::Empty => {
                Err(Failure::refusal("42601", "statement", "the text holds no statement"))
            }
            _ => Err(not_one_read()),
        }
    }
}
