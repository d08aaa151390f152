-- A fleet's store as format 1 has it: the two writes of store-3.sql, a revoked agent, and a stored one
-- whose budget is spent until 2100. Every later release must open it, so it never changes.
CREATE SCHEMA pgleash;
CREATE TABLE pgleash.agents (
    name text NOT NULL,
    policy text,
    tenant text,
    revoked_at bigint,
    revision bigint NOT NULL
);
CREATE UNLOGGED TABLE pgleash.cancels (
    target bytea NOT NULL,
    void_at timestamp with time zone NOT NULL
);
CREATE TABLE pgleash.credentials (
    "user" text NOT NULL,
    agent text NOT NULL,
    policy text,
    tenant text,
    label text,
    scram_verifier text NOT NULL,
    token_sha256 bytea NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint,
    revoked_at bigint,
    revision bigint NOT NULL
);
CREATE TABLE pgleash.format (
    number bigint NOT NULL
);
CREATE TABLE pgleash.keys (
    name text NOT NULL,
    key bytea NOT NULL
);
CREATE TABLE pgleash.proposals (
    id text NOT NULL,
    owner text NOT NULL,
    document text NOT NULL,
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    due_at bigint,
    rowid bigint NOT NULL
);
ALTER TABLE pgleash.proposals ALTER COLUMN rowid ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgleash.proposals_rowid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgleash.review_records (
    review text NOT NULL,
    number bigint NOT NULL,
    record text NOT NULL
);
CREATE TABLE pgleash.reviews (
    id text NOT NULL,
    standing text NOT NULL,
    waits_for text,
    is_announced bigint NOT NULL,
    seen bigint NOT NULL,
    last_seen_at bigint NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE pgleash.revision (
    latest bigint NOT NULL
);
CREATE TABLE pgleash.spending (
    agent text NOT NULL,
    tenant text NOT NULL,
    until bigint NOT NULL,
    microseconds bigint NOT NULL,
    rows bigint NOT NULL,
    bytes bigint NOT NULL,
    forget_at bigint NOT NULL
)
WITH (fillfactor='70');
INSERT INTO pgleash.agents VALUES ('kept', 'analyst', 'acme', NULL, 1);
INSERT INTO pgleash.agents VALUES ('other', NULL, NULL, 1799400000000, 2);
INSERT INTO pgleash.credentials VALUES ('kept', 'kept', 'analyst', 'acme', NULL, 'SCRAM-SHA-256$4096:MDEyMzQ1Njc4OWFiY2RlZg==$IwuekOITzlMxA1sTuf/9lDkOkIoaDawIFcM+aK9YVZA=:jWE4dgKmanHfA28wqSr6JxcXt21pRiz8TtRj8V68R0E=', '\xd9b1722bbf25c325f4473c659e9ff9eb4b2bf4e43ff55f5e34cf1dcb1cb534b4', 1799400000000, NULL, NULL, 1);
INSERT INTO pgleash.format VALUES (1);
INSERT INTO pgleash.keys VALUES ('salt.key', '\x00087992a5db74ab3a73c5fb5530cfbf2a10bdfa7ee34610cb1d62a1ed7fc02f');
INSERT INTO pgleash.keys VALUES ('cursor.key', '\x56da6ebeac897d8e8504eed47ea7f04d48ab3e4ce70b3dbcab764e536700e0fe');
INSERT INTO pgleash.proposals OVERRIDING SYSTEM VALUE VALUES ('9672ba59503167ef', '["bot","acme","shop"]', '{"id":"9672ba59503167ef","owner":"[\"bot\",\"acme\",\"shop\"]","site":"shop","origin":{"database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{}},"sql":"delete from orders where id = 1","params":[],"note":"the customer has asked","created":1799446157385,"expires":4102444800000,"stage":{"committed":{"tables":[{"name":"app.orders","columns":[["tenant",25],["id",23],["body",25]],"key":[0,1]},{"name":"app.items","columns":[["tenant",25],["order_id",23],["n",23],["body",25]],"key":[0,1,2]},{"name":"app.remarks","columns":[["tenant",25],["id",23],["order_id",23],["n",23]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1",null],"after":null,"fresh":[],"timely":[]},{"table":1,"before":["acme","1","1","item"],"after":null,"fresh":[],"timely":[]},{"table":2,"before":["acme","1","1","1"],"after":null,"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157736781,"ended":1799446157741330,"offset":0}},"shown":null,"is_in_review":true}', 3, 4102444800000, NULL, 1);
INSERT INTO pgleash.proposals OVERRIDING SYSTEM VALUE VALUES ('5240f6bbbb8d6e72', '["bot","acme","shop"]', '{"id":"5240f6bbbb8d6e72","owner":"[\"bot\",\"acme\",\"shop\"]","site":"shop","origin":{"database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{}},"sql":"update tickets set status = ''closed'' where id = 1","params":[],"note":"the customer has asked","created":1799446157757,"expires":4102444800000,"stage":"open","shown":{"tables":[{"name":"app.tickets","columns":[["tenant",25],["id",23],["status",25],["note",25],["score",23],["cost",1700],["is_urgent",16],["tags",1009],["extra",3802],["duo",16408],["feeling",16410],["size",23],["token",2950],["opened",1184],["due",1184],["loud",25],["label",25]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1","open","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"OPEN","T1"],"after":["acme","1","closed","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"CLOSED","T1"],"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157820470,"ended":1799446157823733,"offset":0},"is_in_review":true}', 1, 4102444800000, 4102444800000, 2);
INSERT INTO pgleash.review_records VALUES ('5240f6bbbb8d6e72', 1, '{"time":"2027-01-08T22:09:17.830Z","by":"bot","note":"the customer has asked","event":"requested","database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{},"sql":"update tickets set status = ''closed'' where id = 1","params":[],"rule":"writes.approval","reason":"it updates 1 row of app.tickets","second_reviewer":null,"outline":"","plan":null,"write":{"effect":{"tables":[{"name":"app.tickets","columns":[["tenant",25],["id",23],["status",25],["note",25],["score",23],["cost",1700],["is_urgent",16],["tags",1009],["extra",3802],["duo",16408],["feeling",16410],["size",23],["token",2950],["opened",1184],["due",1184],["loud",25],["label",25]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1","open","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"OPEN","T1"],"after":["acme","1","closed","acme1","1","1.50",null,"{a,b}","{\"k\": 1}","(1,x)",null,null,null,"2020-01-01 00:00:00+00",null,"CLOSED","T1"],"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157820470,"ended":1799446157823733,"offset":0},"expires":"2100-01-01T00:00:00.000Z"}}');
INSERT INTO pgleash.review_records VALUES ('5240f6bbbb8d6e72', 2, '{"time":"2027-01-08T22:09:17.844Z","by":"dba","note":null,"event":"approved","constants":[],"free":[],"outlines":[],"is_seconded":false,"tool":null}');
INSERT INTO pgleash.review_records VALUES ('9672ba59503167ef', 1, '{"time":"2027-01-08T22:09:17.705Z","by":"bot","note":"the customer has asked","event":"requested","database":"shop","agent":"bot","tenant":"acme","policy":null,"door":"json","is_tool_call":true,"settings":{},"sql":"delete from orders where id = 1","params":[],"rule":"writes.approval","reason":"it deletes 1 row of app.orders and deletes 1 row of app.items and deletes 1 row of app.remarks","second_reviewer":null,"outline":"","plan":null,"write":{"effect":{"tables":[{"name":"app.orders","columns":[["tenant",25],["id",23],["body",25]],"key":[0,1]},{"name":"app.items","columns":[["tenant",25],["order_id",23],["n",23],["body",25]],"key":[0,1,2]},{"name":"app.remarks","columns":[["tenant",25],["id",23],["order_id",23],["n",23]],"key":[0,1]}],"changes":[{"table":0,"before":["acme","1",null],"after":null,"fresh":[],"timely":[]},{"table":1,"before":["acme","1","1","item"],"after":null,"fresh":[],"timely":[]},{"table":2,"before":["acme","1","1","1"],"after":null,"fresh":[],"timely":[]}],"side_effects":[],"returned":null,"began":1799446157683458,"ended":1799446157690704,"offset":0},"expires":"2100-01-01T00:00:00.000Z"}}');
INSERT INTO pgleash.review_records VALUES ('9672ba59503167ef', 2, '{"time":"2027-01-08T22:09:17.724Z","by":"dba","note":null,"event":"approved","constants":[],"free":[],"outlines":[],"is_seconded":false,"tool":null}');
INSERT INTO pgleash.review_records VALUES ('9672ba59503167ef', 3, '{"time":"2027-01-08T22:09:17.751Z","by":"pgleash","note":null,"event":"committed"}');
INSERT INTO pgleash.reviews VALUES ('5240f6bbbb8d6e72', '{"state":"approved","database":"shop","agent":"bot","sql":"update tickets set status = ''closed'' where id = 1","rule":"writes.approval","reason":"it updates 1 row of app.tickets","requested_at":"2027-01-08T22:09:17.830Z","approvals":[{"constants":[],"free":[],"outlines":[],"is_seconded":false,"tool":null}],"is_declined":false,"note":null,"is_write":true}', NULL, 0, 1, 1799446157832, 5);
INSERT INTO pgleash.reviews VALUES ('9672ba59503167ef', '{"state":"committed","database":"shop","agent":"bot","sql":"delete from orders where id = 1","rule":"writes.approval","reason":"it deletes 1 row of app.orders and deletes 1 row of app.items and deletes 1 row of app.remarks","requested_at":"2027-01-08T22:09:17.705Z","approvals":[],"is_declined":false,"note":null,"is_write":true}', NULL, 0, 1, 1799446157707, 3);
INSERT INTO pgleash.revision VALUES (2);
INSERT INTO pgleash.spending VALUES ('kept', 'acme', 4102444800000, 0, 100, 970, 4102531200000);
SELECT pg_catalog.setval('pgleash.proposals_rowid_seq', 2, true);
ALTER TABLE ONLY pgleash.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (name);
ALTER TABLE ONLY pgleash.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY ("user");
ALTER TABLE ONLY pgleash.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (name);
ALTER TABLE ONLY pgleash.proposals
    ADD CONSTRAINT proposals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgleash.proposals
    ADD CONSTRAINT proposals_rowid_key UNIQUE (rowid);
ALTER TABLE ONLY pgleash.review_records
    ADD CONSTRAINT review_records_pkey PRIMARY KEY (review, number);
ALTER TABLE ONLY pgleash.reviews
    ADD CONSTRAINT reviews_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgleash.reviews
    ADD CONSTRAINT reviews_revision_key UNIQUE (revision);
ALTER TABLE ONLY pgleash.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (agent, tenant, until);
CREATE INDEX agents_revision_idx ON pgleash.agents USING btree (revision);
CREATE INDEX credentials_agent_idx ON pgleash.credentials USING btree (agent);
CREATE INDEX credentials_expires_at_idx ON pgleash.credentials USING btree (expires_at);
CREATE INDEX credentials_revision_idx ON pgleash.credentials USING btree (revision);
CREATE UNIQUE INDEX format_bool_idx ON pgleash.format USING btree ((true));
CREATE INDEX proposals_due_at_idx ON pgleash.proposals USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX proposals_owner_rowid_idx ON pgleash.proposals USING btree (owner, rowid);
CREATE INDEX reviews_waits_for_idx ON pgleash.reviews USING btree (waits_for) WHERE (waits_for IS NOT NULL);
CREATE UNIQUE INDEX revision_bool_idx ON pgleash.revision USING btree ((true));
CREATE INDEX spending_forget_at_idx ON pgleash.spending USING btree (forget_at);
CREATE INDEX spending_until_idx ON pgleash.spending USING btree (until);
ALTER TABLE pgleash.agents ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.cancels ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.credentials ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.keys ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.proposals ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.review_records ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.reviews ENABLE ROW LEVEL SECURITY;
ALTER TABLE pgleash.spending ENABLE ROW LEVEL SECURITY;
REVOKE UPDATE, DELETE, TRUNCATE ON pgleash.review_records FROM CURRENT_USER;
