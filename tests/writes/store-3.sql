-- A state store as format 3 has it, with a committed write and an approved one that last until 2100.
-- Every later release must open it, so it never changes.
pragma user_version = 3;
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
CREATE TABLE proposals (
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
INSERT INTO "proposals" VALUES('9672ba59503167ef','["bot","acme","shop"]','{"id":"9672ba59503167ef","owner":"[\"bot\",\"acme\",\"shop\"]","site":"shop","origin":{"database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{}},"sql":"delete from orders where id = 1","params":[],"note":"the customer has asked","created":1799446157385,"expires":4102444800000,"stage":{"committed":{"tables":[{"name":"app.orders","columns":[["tenant",25],["id",23],["body",25]],"key":[0,1]},{"name":"app.items","columns":[["tenant",25],["order_id",23],["n",23],["body",25]],"key":[0,1,2]},{"name":"app.remarks","columns":[["tenant",25],["id",23],["order_id",23],["n",23]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1",null],"after":null,"fresh":[],"timely":[]},{"table":1,"before":["acme","1","1","item"],"after":null,"fresh":[],"timely":[]},{"table":2,"before":["acme","1","1","1"],"after":null,"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157736781,"ended":1799446157741330,"offset":0}},"shown":null,"is_in_review":true}',3,4102444800000,NULL);
INSERT INTO "proposals" VALUES('5240f6bbbb8d6e72','["bot","acme","shop"]','{"id":"5240f6bbbb8d6e72","owner":"[\"bot\",\"acme\",\"shop\"]","site":"shop","origin":{"database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{}},"sql":"update tickets set status = ''closed'' where id = 1","params":[],"note":"the customer has asked","created":1799446157757,"expires":4102444800000,"stage":"open","shown":{"tables":[{"name":"app.tickets","columns":[["tenant",25],["id",23],["status",25],["note",25],["score",23],["cost",1700],["is_urgent",16],["tags",1009],["extra",3802],["duo",16408],["feeling",16410],["size",23],["token",2950],["opened",1184],["due",1184],["loud",25],["label",25]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1","open","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"OPEN","T1"],"after":["acme","1","closed","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"CLOSED","T1"],"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157820470,"ended":1799446157823733,"offset":0},"is_in_review":true}',1,4102444800000,4102444800000);
CREATE TABLE review_records (
  review text not null,
  number integer not null,
  record text not null,
  primary key (review, number)
) strict;
INSERT INTO "review_records" VALUES('9672ba59503167ef',1,'{"time":"2027-01-08T22:09:17.705Z","by":"bot","note":"the customer has asked","event":"requested","database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{},"sql":"delete from orders where id = 1","params":[],"rule":"writes.approval","reason":"it deletes 1 row of app.orders and deletes 1 row of app.items and deletes 1 row of app.remarks","second_reviewer":null,"outline":"","plan":null,"write":{"effect":{"tables":[{"name":"app.orders","columns":[["tenant",25],["id",23],["body",25]],"key":[0,1]},{"name":"app.items","columns":[["tenant",25],["order_id",23],["n",23],["body",25]],"key":[0,1,2]},{"name":"app.remarks","columns":[["tenant",25],["id",23],["order_id",23],["n",23]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1",null],"after":null,"fresh":[],"timely":[]},{"table":1,"before":["acme","1","1","item"],"after":null,"fresh":[],"timely":[]},{"table":2,"before":["acme","1","1","1"],"after":null,"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157683458,"ended":1799446157690704,"offset":0},"expires":"2100-01-01T00:00:00.000Z"}}');
INSERT INTO "review_records" VALUES('9672ba59503167ef',2,'{"time":"2027-01-08T22:09:17.724Z","by":"dba","note":null,"event":"approved","constants":[],"free":[],"outlines":[],"is_seconded":false,"tool":null}');
INSERT INTO "review_records" VALUES('9672ba59503167ef',3,'{"time":"2027-01-08T22:09:17.751Z","by":"pgleash","note":null,"event":"committed"}');
INSERT INTO "review_records" VALUES('5240f6bbbb8d6e72',1,'{"time":"2027-01-08T22:09:17.830Z","by":"bot","note":"the customer has asked","event":"requested","database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{},"sql":"update tickets set status = ''closed'' where id = 1","params":[],"rule":"writes.approval","reason":"it updates 1 row of app.tickets","second_reviewer":null,"outline":"","plan":null,"write":{"effect":{"tables":[{"name":"app.tickets","columns":[["tenant",25],["id",23],["status",25],["note",25],["score",23],["cost",1700],["is_urgent",16],["tags",1009],["extra",3802],["duo",16408],["feeling",16410],["size",23],["token",2950],["opened",1184],["due",1184],["loud",25],["label",25]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1","open","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"OPEN","T1"],"after":["acme","1","closed","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"CLOSED","T1"],"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157820470,"ended":1799446157823733,"offset":0},"expires":"2100-01-01T00:00:00.000Z"}}');
INSERT INTO "review_records" VALUES('5240f6bbbb8d6e72',2,'{"time":"2027-01-08T22:09:17.844Z","by":"dba","note":null,"event":"approved","constants":[],"free":[],"outlines":[],"is_seconded":false,"tool":null}');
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
INSERT INTO "reviews" VALUES('9672ba59503167ef','{"state":"committed","database":"shop","agent":"bot","sql":"delete from orders where id = 1","rule":"writes.approval","reason":"it deletes 1 row of app.orders and deletes 1 row of app.items and deletes 1 row of app.remarks","requested_at":"2027-01-08T22:09:17.705Z","approvals":[],"is_declined":false,"note":null,"is_write":true}',NULL,0,1,1799446157707,3);
INSERT INTO "reviews" VALUES('5240f6bbbb8d6e72','{"state":"approved","database":"shop","agent":"bot","sql":"update tickets set status = ''closed'' where id = 1","rule":"writes.approval","reason":"it updates 1 row of app.tickets","requested_at":"2027-01-08T22:09:17.830Z","approvals":[{"constants":[],"free":[],"outlines":[],"is_seconded":false,"tool":null}],"is_declined":false,"note":null,"is_write":true}',NULL,0,1,1799446157832,5);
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
CREATE INDEX proposals_by_owner on proposals (owner);
CREATE INDEX proposals_due on proposals (due_at) where due_at is not null;
COMMIT;
