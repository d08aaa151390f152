-- Format 1. Times are milliseconds of Unix time.

-- Counts the changes to agents and credentials, so that a proxy reads only what is new to it.
create table revision (latest integer not null) strict;
insert into revision values (0);

-- An agent without a policy is declared elsewhere, and is here because it was once revoked.
create table agents (
    name text primary key,
    policy text,
    tenant text,
    revoked_at integer,
    revision integer not null
) strict;
create index agents_by_revision on agents (revision);

create table credentials (
    user text primary key,
    agent text not null,
    policy text,
    tenant text,
    label text,
    scram_verifier text not null,
    token_sha256 blob not null,
    created_at integer not null,
    expires_at integer,
    revoked_at integer,
    revision integer not null
) strict;
create index credentials_by_revision on credentials (revision);
create index credentials_by_agent on credentials (agent);
create index credentials_by_expiry on credentials (expires_at);

-- What an agent has used in the period that ends at `until`. The tenant is '' if it has none.
create table spending (
    agent text not null,
    tenant text not null,
    until integer not null,
    microseconds integer not null,
    rows integer not null,
    bytes integer not null,
    forget_at integer not null,
    primary key (agent, tenant, until)
) strict, without rowid;
create index spending_by_age on spending (forget_at);
