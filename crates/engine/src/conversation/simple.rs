//! The simple protocol's Query, which goes to the backend as Parse, Bind, Describe and Execute.

use std::sync::Arc;

use pgleash_gate::{Approved, Kind};
use pgleash_upstream::relay::Arguments;

use super::judge::{Basis, Origin, sole};
use super::record::Subject;
use super::step::Reply;
use super::{Conversation, Halt};

impl Conversation {
    pub(super) async fn query(&mut self, text: &[u8]) -> Result<(), Halt> {
        self.names.set_statement(b"", None);
        let text = self.read_text(text)?;
        let (verdict, basis) = self.judge(&text, &[]).await?;
        match verdict.len() {
            1 => self.run_alone(text, sole(verdict)?, basis).await,
            _ => Box::pin(self.run_several(&verdict)).await,
        }
    }

    /// Each is judged again, under the settings that those before it have left.
    async fn run_several(&mut self, statements: &[Approved]) -> Result<(), Halt> {
        for statement in statements {
            self.settle().await?;
            let text: Arc<str> = statement.text().into();
            self.subject = Subject::Text(text.clone());
            let (verdict, basis) = self.judge(&text, &[]).await?;
            self.run_alone(text, sole(verdict)?, basis).await?;
        }
        Ok(())
    }

    async fn run_alone(
        &mut self,
        text: Arc<str>,
        approved: Approved,
        basis: Basis,
    ) -> Result<(), Halt> {
        let prepared = self.prepare(text, approved, Vec::new(), basis, Origin::Query);
        self.subject = Subject::Statement(prepared.clone());
        self.transaction.check_accepts(prepared.approved().kind())?;
        if *prepared.approved().kind() != Kind::Empty {
            self.names.set_portal(b"", None);
        }
        // Only in this protocol does a BINARY cursor choose the format.
        let is_binary = match prepared.approved().kind() {
            Kind::Fetch { cursor, .. } => self
                .names
                .find_portal(&self.encoding.encode(cursor))
                .is_some_and(|cursor| cursor.approved().is_binary()),
            _ => false,
        };
        let arguments = if is_binary { Arguments::BINARY_RESULT } else { Arguments::NONE };
        let portal = self.open_portal(b"", prepared, Vec::new(), arguments).await?;
        if let Some(link) = self.pins.link().filter(|_| portal.home.is_some()) {
            link.describe_portal(b"", false);
            self.owe(Reply::Relayed);
        }
        self.describe_verb(&portal);
        self.execute(b"", portal, 0).await
    }
}
