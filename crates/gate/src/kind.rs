//! What an approved statement is, in the terms that the engine needs to run it.

use crate::VerbCall;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Empty,
    /// SELECT, VALUES, TABLE, EXPLAIN, SHOW or COPY TO STDOUT.
    Read,
    /// LOCK in ACCESS SHARE mode.
    Lock,
    /// Runs on the server; `Approved::changes` names what to read back.
    Set,
    /// RESET or SET TO DEFAULT; no name means all.
    Reset {
        name: Option<String>,
        tag: &'static str,
    },
    /// A timeout that is no shorter than the policy's: it only drops an earlier, shorter one.
    Unset {
        name: String,
        local: bool,
    },
    /// Succeeds without the server.
    Ignored {
        tag: &'static str,
    },
    Begin {
        modes: Modes,
        tag: &'static str,
    },
    SetTransaction(Modes),
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Declare {
        cursor: String,
        hold: bool,
    },
    Fetch {
        cursor: String,
        is_move: bool,
        seek: Seek,
    },
    Close(Option<String>),
    Prepare {
        name: String,
    },
    /// EXECUTE or EXPLAIN EXECUTE. Only the arguments have been judged.
    Execute {
        name: String,
    },
    Deallocate(Option<String>),
    DiscardAll,
    /// A verb of guarded writes, which the proxy answers itself.
    Verb(Box<VerbCall>),
}

/// A kept setting that a statement may change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// In lower case.
    pub name: String,
    pub local: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    pub isolation: Option<Isolation>,
    pub deferrable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// Where FETCH or MOVE takes a cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seek {
    Forward,
    Backward,
    Absolute(i64),
    Relative(i64),
}
