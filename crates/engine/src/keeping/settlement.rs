//! Stores what has been spent of budgets here, and learns what other processes have spent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pgleash_ledger::store::{Amount, Continuity, Entry, Store, StoreError};

use crate::Engine;
use crate::agent::Agent;

/// How far behind another proxy's clock may be.
const SKEW: Duration = Duration::from_mins(1);

impl Engine {
    /// Reads what the agent has spent, unless that is known.
    pub(crate) async fn open_account(self: &Arc<Self>, agent: &Agent) {
        if agent.account.as_ref().is_some_and(|account| !account.is_open()) {
            Box::pin(self.consult(&self.keeping.spending)).await;
        }
    }

    pub async fn settle_budgets(self: &Arc<Self>) {
        self.keeping.spending.run(self).await.ok();
    }
}

/// Of an account that is known, only the periods that may have changed are read again.
pub(super) fn settle(engine: &Engine, store: &mut Store) -> Result<(), StoreError> {
    let (settled, now) = (engine.keeping.settled.lock().take(), Timestamp::now());
    let continuity = store.resume()?;
    let settled = settled.filter(|_| continuity == Continuity::Unbroken);
    let news_since = if store.has_news()? { settled } else { None };

    let accounts = engine.directory.lock().accounts();
    if store.has_spent_unanswered()? {
        accounts.iter().for_each(|(_, account)| account.confirm_sent());
    }
    let (mut entries, mut unknown, mut wholes) = (Vec::new(), Vec::new(), Vec::new());
    for (who, account) in &accounts {
        let (agent, tenant, due) = (&*who.agent, who.tenant.as_deref(), account.begin_settlement());
        let has_spent = due.amount != Amount::default();
        let is_whole = due.is_unknown || settled.is_none() || has_spent && news_since.is_none();
        entries.extend(has_spent.then_some(Entry {
            agent,
            tenant,
            window: due.window,
            amount: due.amount,
        }));
        unknown.extend(is_whole.then_some((agent, tenant)));
        wholes.push(is_whole);
    }
    let found = store.spend(entries, now, || {
        let mut found = store.spent_by(&unknown)?;
        if let Some(time) = news_since.filter(|_| !accounts.is_empty()) {
            found.extend(store.spent_after(time - SKEW)?);
        }
        Ok(found)
    })?;

    let mut periods = HashMap::<_, Vec<_>>::new();
    for spent in &found {
        periods.entry((&*spent.agent, &*spent.tenant)).or_default().push(spent.period());
    }
    for ((who, account), is_whole) in accounts.iter().zip(wholes) {
        let own = periods.get(&(&*who.agent, who.tenant.as_deref().unwrap_or_default()));
        account.end_settlement(own.map_or(&[], Vec::as_slice), is_whole);
    }
    *engine.keeping.settled.lock() = Some(now);
    Ok(())
}
