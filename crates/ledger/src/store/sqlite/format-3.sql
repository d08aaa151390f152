-- Format 3 adds proposals.

-- Where each proposed write stands. Its history is in the audit log.
create table proposals (
  id text primary key,
  -- The agent, its tenant and the database.
  owner text not null,
  -- JSON.
  document text not null,
  -- Rises with each change, so that of two processes only one can make the next.
  version integer not null,
  created_at integer not null,
  -- When somebody must look at it, if its agent does not.
  due_at integer
) strict;

create index proposals_by_owner on proposals (owner);
create index proposals_due on proposals (due_at) where due_at is not null;
