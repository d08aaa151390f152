//! Review records, as they are stored and exported. This is format 1: a field may be added with a
//! default, and none may change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pgleash_gate::Plan;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::write::Effect;
use crate::{Pass, Visitor};

#[derive(Clone, Serialize, Deserialize)]
pub struct ReviewRecord {
    pub time: String,
    /// An operator, or for a request the agent.
    pub by: String,
    pub note: Option<String>,
    #[serde(flatten)]
    pub deed: Deed,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Deed {
    Requested(Box<Request>),
    Rehearsed(Box<Rehearsal>),
    /// By the first of two reviewers.
    Endorsed(Terms),
    Approved(Terms),
    Rejected,
    /// Of a write, as is the next.
    Committed,
    Expired,
}

/// Whose statement it is, and under which of the client's settings.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub database: String,
    pub agent: String,
    pub tenant: Option<String>,
    /// Of an agent that the config does not declare.
    pub policy: Option<String>,
    pub door: String,
    /// It runs under the caps for tools.
    pub is_tool_call: bool,
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    #[serde(flatten)]
    pub origin: Origin,
    pub sql: String,
    pub params: Vec<Argument>,
    /// `None` if the plan gate has no objection.
    pub rule: Option<String>,
    pub reason: String,
    /// Why one reviewer is not enough.
    pub second_reviewer: Option<String>,
    pub outline: String,
    /// On production.
    pub plan: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write: Option<ProposedWrite>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ProposedWrite {
    pub effect: Effect,
    pub expires: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Argument {
    /// `None` is NULL.
    pub text: Option<String>,
    /// In hex, if the client sent it so.
    pub binary: Option<String>,
    /// 0 leaves the type to the server.
    pub type_oid: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rehearsal {
    /// As it was run.
    pub sql: String,
    pub search_path: String,
    pub timeout_ms: u64,
    pub row_cap: u64,
    pub production_outline: String,
    pub production_plan: Json,
    /// This and all that follow are the clone's.
    pub plan: Json,
    /// Why the query did not run to its end.
    pub failure: Option<String>,
    pub row_count: u64,
    pub elapsed_ms: f64,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    pub analysed_plan: Json,
    pub warnings: Vec<String>,
}

/// What an approval lets through.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// The value that each slot of the shape must have; `None` is any.
    pub constants: Vec<Option<String>>,
    /// Those that are free, in words.
    pub free: Vec<String>,
    pub outlines: BTreeSet<String>,
    /// It takes, or has had, two reviewers. Else it holds only for values that need one.
    pub is_seconded: bool,
    pub tool: Option<Tool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub sql: String,
    pub parameters: Vec<ToolParameter>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolParameter {
    pub name: String,
    /// As a config would spell it.
    pub kind: String,
    /// That of the value which was reviewed, so that the tool means the same.
    pub type_oid: u32,
}

impl ReviewRecord {
    pub(super) fn new(by: &str, note: Option<String>, deed: Deed) -> Self {
        Self { time: format!("{:.3}", Timestamp::now()), by: by.to_owned(), note, deed }
    }
}

impl Origin {
    pub(crate) fn of(visitor: &Visitor, settings: BTreeMap<String, String>) -> Self {
        Self {
            database: visitor.database.clone(),
            agent: visitor.agent.clone(),
            tenant: visitor.pass.as_ref().and_then(|pass| pass.tenant.clone()),
            policy: visitor.pass.as_ref().and_then(|pass| pass.policy.clone()),
            door: visitor.door.to_owned(),
            is_tool_call: visitor.tool.is_some(),
            settings,
        }
    }

    /// The client's settings, as a reviewer is shown them.
    pub fn settings_in_words(&self) -> Option<String> {
        let all: Vec<_> =
            self.settings.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        (!all.is_empty()).then(|| all.join("; "))
    }

    pub(crate) fn visitor(&self) -> Visitor {
        let pass =
            Pass { policy: self.policy.clone(), tenant: self.tenant.clone(), ..Pass::default() };
        let tool = self.is_tool_call.then(String::new);
        Visitor {
            tool,
            pass: Some(Arc::new(pass)),
            ..Visitor::of_tools(&self.agent, &self.database)
        }
    }
}

impl Argument {
    pub fn of_text(text: Option<String>) -> Self {
        Self { text, binary: None, type_oid: 0 }
    }
}

impl Rehearsal {
    /// The analysed one, if the query got that far.
    pub fn best_plan(&self) -> Option<Plan> {
        Plan::stored(&self.analysed_plan).or_else(|| Plan::stored(&self.plan))
    }
}
