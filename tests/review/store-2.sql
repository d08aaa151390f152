-- A state store as format 2 has it, with one approved review. Every later release must open it, so it never changes.
pragma user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE agents (
    name text primary key,
    policy text,
    tenant text,
    revoked_at integer,
    revision integer not null
) strict;
CREATE TABLE credentials (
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
CREATE TABLE review_records (
  review text not null,
  number integer not null,
  record text not null,
  primary key (review, number)
) strict;
INSERT INTO "review_records" VALUES('c6f5a6e1efa80323',1,'{"time":"2027-01-08T16:03:42.286Z","by":"dba","note":null,"event":"requested","database":"shop","agent":"bot","tenant":null,"policy":null,"door":"cli","is_tool_call":false,"settings":{},"sql":"select id, note from activity where kind <> ''none'' order by note limit 3","params":[],"rule":"plan.scan","reason":"the plan''s Parallel Seq Scan would read all of public.activity (8.4 MB, about 100000 rows)","second_reviewer":null,"outline":"Seq Scan on public.activity","plan":[{"Plan":{"Async Capable":false,"Disabled":false,"Node Type":"Limit","Output":["id","note"],"Parallel Aware":false,"Plan Rows":3,"Plan Width":37,"Plans":[{"Async Capable":false,"Disabled":false,"Node Type":"Gather Merge","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":99899,"Plan Width":37,"Plans":[{"Async Capable":false,"Disabled":false,"Node Type":"Sort","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Plans":[{"Alias":"activity","Async Capable":false,"Disabled":false,"Filter":"(activity.kind <> ''none''::text)","Node Type":"Seq Scan","Output":["id","note"],"Parallel Aware":true,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Relation Name":"activity","Schema":"public","Startup Cost":0.0,"Total Cost":1766.29}],"Sort Key":["activity.note"],"Startup Cost":2525.81,"Total Cost":2672.72}],"Startup Cost":3525.82,"Total Cost":14911.37,"Workers Planned":1}],"Startup Cost":3525.82,"Total Cost":3526.16},"Settings":{}}]}');
INSERT INTO "review_records" VALUES('c6f5a6e1efa80323',2,'{"time":"2027-01-08T16:03:43.003Z","by":"dba","note":null,"event":"rehearsed","sql":"select id, note from activity where kind <> ''none'' order by note limit 3","search_path":"\"$user\", public","timeout_ms":15000,"row_cap":10000,"production_outline":"Seq Scan on public.activity","production_plan":[{"Plan":{"Async Capable":false,"Disabled":false,"Node Type":"Limit","Output":["id","note"],"Parallel Aware":false,"Plan Rows":3,"Plan Width":37,"Plans":[{"Async Capable":false,"Disabled":false,"Node Type":"Gather Merge","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":99899,"Plan Width":37,"Plans":[{"Async Capable":false,"Disabled":false,"Node Type":"Sort","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Plans":[{"Alias":"activity","Async Capable":false,"Disabled":false,"Filter":"(activity.kind <> ''none''::text)","Node Type":"Seq Scan","Output":["id","note"],"Parallel Aware":true,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Relation Name":"activity","Schema":"public","Startup Cost":0.0,"Total Cost":1766.29}],"Sort Key":["activity.note"],"Startup Cost":2525.81,"Total Cost":2672.72}],"Startup Cost":3525.82,"Total Cost":14911.37,"Workers Planned":1}],"Startup Cost":3525.82,"Total Cost":3526.16},"Settings":{}}],"plan":[{"Plan":{"Async Capable":false,"Disabled":false,"Node Type":"Limit","Output":["id","note"],"Parallel Aware":false,"Plan Rows":3,"Plan Width":37,"Plans":[{"Async Capable":false,"Disabled":false,"Node Type":"Gather Merge","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":99899,"Plan Width":37,"Plans":[{"Async Capable":false,"Disabled":false,"Node Type":"Sort","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Plans":[{"Alias":"activity","Async Capable":false,"Disabled":false,"Filter":"(activity.kind <> ''none''::text)","Node Type":"Seq Scan","Output":["id","note"],"Parallel Aware":true,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Relation Name":"activity","Schema":"public","Startup Cost":0.0,"Total Cost":1766.29}],"Sort Key":["activity.note"],"Startup Cost":2525.81,"Total Cost":2672.72}],"Startup Cost":3525.82,"Total Cost":14911.37,"Workers Planned":1}],"Startup Cost":3525.82,"Total Cost":3526.16},"Settings":{}}],"failure":null,"row_count":3,"elapsed_ms":31.015,"columns":["id","note"],"rows":[["5329","00003e3b9e5336685200ae85d21b4f5e"],["79042","000053b1e684c9e7ea73727b2238ce18"],["84414","00029153d12ae1c9abe59c17ff2e0895"]],"analysed_plan":[{"Execution Time":30.01,"Plan":{"Actual Loops":1,"Actual Rows":3.0,"Actual Startup Time":25.598,"Actual Total Time":29.974,"Async Capable":false,"Disabled":false,"Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Node Type":"Limit","Output":["id","note"],"Parallel Aware":false,"Plan Rows":3,"Plan Width":37,"Plans":[{"Actual Loops":1,"Actual Rows":3.0,"Actual Startup Time":25.596,"Actual Total Time":29.969,"Async Capable":false,"Disabled":false,"Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Node Type":"Gather Merge","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":99899,"Plan Width":37,"Plans":[{"Actual Loops":2,"Actual Rows":2.5,"Actual Startup Time":22.372,"Actual Total Time":22.373,"Async Capable":false,"Disabled":false,"Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Node Type":"Sort","Output":["id","note"],"Parallel Aware":false,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Plans":[{"Actual Loops":2,"Actual Rows":50000.0,"Actual Startup Time":0.022,"Actual Total Time":11.835,"Alias":"activity","Async Capable":false,"Disabled":false,"Filter":"(activity.kind <> ''none''::text)","Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Node Type":"Seq Scan","Output":["id","note"],"Parallel Aware":true,"Parent Relationship":"Outer","Plan Rows":58764,"Plan Width":37,"Relation Name":"activity","Rows Removed by Filter":0,"Schema":"public","Shared Dirtied Blocks":0,"Shared Hit Blocks":1031,"Shared Read Blocks":0,"Shared Written Blocks":0,"Startup Cost":0.0,"Temp Read Blocks":0,"Temp Written Blocks":0,"Total Cost":1766.29,"Workers":[{"Actual Loops":1,"Actual Rows":41419.0,"Actual Startup Time":0.029,"Actual Total Time":10.648,"Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Shared Dirtied Blocks":0,"Shared Hit Blocks":427,"Shared Read Blocks":0,"Shared Written Blocks":0,"Temp Read Blocks":0,"Temp Written Blocks":0,"Worker Number":0}]}],"Shared Dirtied Blocks":0,"Shared Hit Blocks":1069,"Shared Read Blocks":0,"Shared Written Blocks":0,"Sort Key":["activity.note"],"Sort Method":"top-N heapsort","Sort Space Type":"Memory","Sort Space Used":25,"Startup Cost":2525.81,"Temp Read Blocks":0,"Temp Written Blocks":0,"Total Cost":2672.72,"Workers":[{"Actual Loops":1,"Actual Rows":3.0,"Actual Startup Time":19.462,"Actual Total Time":19.464,"Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Shared Dirtied Blocks":0,"Shared Hit Blocks":465,"Shared Read Blocks":0,"Shared Written Blocks":0,"Sort Method":"top-N heapsort","Sort Space Type":"Memory","Sort Space Used":25,"Temp Read Blocks":0,"Temp Written Blocks":0,"Worker Number":0}]}],"Shared Dirtied Blocks":0,"Shared Hit Blocks":1069,"Shared Read Blocks":0,"Shared Written Blocks":0,"Startup Cost":3525.82,"Temp Read Blocks":0,"Temp Written Blocks":0,"Total Cost":14911.37,"Workers Launched":1,"Workers Planned":1}],"Shared Dirtied Blocks":0,"Shared Hit Blocks":1069,"Shared Read Blocks":0,"Shared Written Blocks":0,"Startup Cost":3525.82,"Temp Read Blocks":0,"Temp Written Blocks":0,"Total Cost":3526.16},"Planning":{"Local Dirtied Blocks":0,"Local Hit Blocks":0,"Local Read Blocks":0,"Local Written Blocks":0,"Shared Dirtied Blocks":0,"Shared Hit Blocks":0,"Shared Read Blocks":0,"Shared Written Blocks":0,"Temp Read Blocks":0,"Temp Written Blocks":0},"Planning Time":0.12,"Settings":{},"Triggers":[]}],"warnings":[]}');
INSERT INTO "review_records" VALUES('c6f5a6e1efa80323',3,'{"time":"2027-01-08T16:03:43.423Z","by":"dba","note":null,"event":"approved","constants":[null,"3"],"free":["value 1 (kind, none)"],"outlines":["Seq Scan on public.activity"],"is_seconded":false,"tool":{"name":"top","description":"The first notes","sql":"select id, note from activity where kind <> $1 order by note limit 3","parameters":[{"name":"kind","kind":"string","type_oid":25}]}}');
CREATE TABLE reviews (
  id text primary key,
  standing text not null,
  -- Whose place in the queue it takes, while it waits.
  waits_for text,
  is_announced integer not null,
  seen integer not null,
  last_seen_at integer not null,
  revision integer not null unique
) strict;
INSERT INTO "reviews" VALUES('c6f5a6e1efa80323','{"state":"approved","database":"shop","agent":"bot","sql":"select id, note from activity where kind <> ''none'' order by note limit 3","rule":"plan.scan","reason":"the plan''s Parallel Seq Scan would read all of public.activity (8.4 MB, about 100000 rows)","requested_at":"2027-01-08T16:03:42.286Z","approvals":[{"constants":[null,"3"],"free":["value 1 (kind, none)"],"outlines":["Seq Scan on public.activity"],"is_seconded":false,"tool":{"name":"top","description":"The first notes","sql":"select id, note from activity where kind <> $1 order by note limit 3","parameters":[{"name":"kind","kind":"string","type_oid":25}]}}],"is_declined":false,"note":null}',NULL,0,1,1799424222293,3);
CREATE TABLE revision (latest integer not null) strict;
INSERT INTO "revision" VALUES(0);
CREATE TABLE spending (
    agent text not null,
    tenant text not null,
    until integer not null,
    microseconds integer not null,
    rows integer not null,
    bytes integer not null,
    forget_at integer not null,
    primary key (agent, tenant, until)
) strict, without rowid;
CREATE INDEX agents_by_revision on agents (revision);
CREATE INDEX credentials_by_revision on credentials (revision);
CREATE INDEX credentials_by_agent on credentials (agent);
CREATE INDEX credentials_by_expiry on credentials (expires_at);
CREATE INDEX spending_by_age on spending (forget_at);
CREATE INDEX reviews_waiting on reviews (waits_for) where waits_for is not null;
CREATE TRIGGER review_records_stay before update on review_records
begin select raise(abort, 'review records are append-only'); end;
CREATE TRIGGER review_records_remain before delete on review_records
begin select raise(abort, 'review records are append-only'); end;
COMMIT;
