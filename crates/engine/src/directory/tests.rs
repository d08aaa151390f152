//! The bounds on what the fallbacks can make.

use std::sync::Arc;
use std::time::Duration;

use pgleash_ledger::store::Amount;
use pgleash_policy::{Budget, Config, Database, FallbackDatabase, Secret};

use super::Directory;
use crate::principal::Principal;

fn with_fallbacks() -> Directory {
    let secret = || Secret::Literal("host=unused".into());
    let mut config = Config::single("shop", secret(), "bot", secret());
    config.fallback_agent = config.agents.get("bot").cloned();
    config.fallback_database =
        Some(FallbackDatabase { template: Database::new(secret()), has_dbname: false });
    let mut directory = Directory::new();
    directory.adopt(config, Default::default());
    directory
}

#[tokio::test]
async fn guessed_names_push_out_no_database_that_is_in_use() {
    let mut directory = with_fallbacks();
    directory.site("used").unwrap().is_proven = true;
    directory.site("disabled").unwrap().is_disabled = true;
    for guess in 0..1_100 {
        directory.site(&format!("guess {guess}")).unwrap();
    }
    assert_eq!(directory.sites.len(), 1_001);
    assert!(["shop", "used", "disabled"].iter().all(|name| directory.sites.contains_key(*name)));

    directory.sites.values_mut().for_each(|site| site.clients = 1);
    assert_eq!(directory.site("one more").err().unwrap().code(), "53300");
}

#[tokio::test]
async fn unlisted_users_are_bounded_and_leave_room_for_listed_ones() {
    let mut directory = with_fallbacks();
    let mut refusal = |agent: &str| {
        let who = Principal::declared(&directory.config, agent);
        directory.member(&who).err().map(|failure| failure.code().to_owned())
    };
    assert!((0..10_000).all(|number| refusal(&format!("user {number}")).is_none()));
    assert_eq!(["one more", "bot", "user 0"].map(refusal), [Some("53300".into()), None, None]);
}

#[tokio::test]
async fn an_idle_agent_is_not_forgotten_before_its_spending_is_stored() {
    let mut directory = with_fallbacks();
    let mut config = Config::clone(&directory.config);
    let budget = Budget { window: Duration::from_hours(1), time: None, rows: Some(9), bytes: None };
    config.policies.values_mut().for_each(|policy| Arc::make_mut(policy).budget = Some(budget));
    directory.adopt(config, Default::default());
    let who = Principal::declared(&directory.config, "unlisted");
    let account = directory.member(&who).unwrap().agent.account.clone().unwrap();
    account.charge(Amount { rows: 5, ..Amount::default() });

    directory.member(&who).unwrap().last_used -= Duration::from_mins(3);
    directory.tend();
    assert!(directory.members.contains_key(&who));
    account.begin_settlement();
    account.end_settlement(&[], true);
    directory.tend();
    assert!(!directory.members.contains_key(&who));
}
