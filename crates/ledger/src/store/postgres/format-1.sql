-- Format 1. The tables that SQLite's format 3 has too mean the same, and have their columns in the same order.

create table format (number bigint not null);
create unique index on format ((true));
insert into format values (0);

create table revision (latest bigint not null);
create unique index on revision ((true));
insert into revision values (0);

create table agents (
    name text primary key,
    policy text,
    tenant text,
    revoked_at bigint,
    revision bigint not null
);
create index on agents (revision);

create table credentials (
    "user" text primary key,
    agent text not null,
    policy text,
    tenant text,
    label text,
    scram_verifier text not null,
    token_sha256 bytea not null,
    created_at bigint not null,
    expires_at bigint,
    revoked_at bigint,
    revision bigint not null
);
create index on credentials (revision);
create index on credentials (agent);
create index on credentials (expires_at);

-- The room lets a row's many versions stay on its page, where they need no vacuum.
create table spending (
    agent text not null,
    tenant text not null,
    until bigint not null,
    microseconds bigint not null,
    rows bigint not null,
    bytes bigint not null,
    forget_at bigint not null,
    primary key (agent, tenant, until)
) with (fillfactor = 70);
create index on spending (forget_at);
create index on spending (until);

create table reviews (
    id text primary key,
    standing text not null,
    waits_for text,
    is_announced bigint not null,
    seen bigint not null,
    last_seen_at bigint not null,
    revision bigint not null unique
);
create index on reviews (waits_for) where waits_for is not null;

create table review_records (
    review text not null,
    number bigint not null,
    record text not null,
    primary key (review, number)
);
revoke update, delete, truncate on review_records from current_user;

create table proposals (
    id text primary key,
    owner text not null,
    document text not null,
    version bigint not null,
    created_at bigint not null,
    due_at bigint,
    rowid bigint generated always as identity unique
);
create index on proposals (owner, rowid);
create index on proposals (due_at) where due_at is not null;

-- What a single proxy keeps in files.
create table keys (name text primary key, key bytea not null);

-- Cancels on their way to the proxy that has the statement.
create unlogged table cancels (target bytea not null, void_at timestamptz not null);

-- With no policy only the owner sees a row, and not a member of pg_read_all_data.
alter table agents enable row level security;
alter table credentials enable row level security;
alter table spending enable row level security;
alter table reviews enable row level security;
alter table review_records enable row level security;
alter table proposals enable row level security;
alter table keys enable row level security;
alter table cancels enable row level security;
