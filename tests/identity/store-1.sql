-- A state store as format 1 has it. Every later release must open it, so it never changes.
pragma user_version = 1;
create table revision (latest integer not null) strict;
insert into revision values (0);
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

update revision set latest = 2;
insert into agents values ('kept', 'analyst', null, null, 1), ('other', null, null, 1799400000000, 2);
insert into credentials values ('kept', 'kept', 'analyst', null, null,
    'SCRAM-SHA-256$4096:MDEyMzQ1Njc4OWFiY2RlZg==$IwuekOITzlMxA1sTuf/9lDkOkIoaDawIFcM+aK9YVZA=:jWE4dgKmanHfA28wqSr6JxcXt21pRiz8TtRj8V68R0E=',
    x'd9b1722bbf25c325f4473c659e9ff9eb4b2bf4e43ff55f5e34cf1dcb1cb534b4', 1799400000000, null, null, 1);
insert into spending values ('kept', '', unixepoch() * 1000, 0, 97, 970, (unixepoch() + 86400) * 1000);
