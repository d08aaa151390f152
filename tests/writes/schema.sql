-- Two tenants under row-level security. READER and WRITER stand for the roles.
create schema app;
create schema vault;
set search_path = app;

-- Code that the gate cannot judge. A sequence remembers that it has run, whatever is rolled back.
create sequence vault.canary;
create function opaque(n int) returns int language plpgsql immutable
  as $$ begin if current_setting('app.tenant', true) <> '' then perform nextval('vault.canary'); end if; return n; end $$;
create function definer(n int) returns int language sql security definer as 'select app.opaque(n)';
create function wraps_opaque(n int) returns int language sql immutable return opaque(n);
create function doubled(n int) returns int language sql immutable return n * 2;
create function trusted(n int) returns int language plpgsql immutable as 'begin return n + 1; end';
create function for_reads(n int) returns int language plpgsql as 'begin return app.opaque(n); end';
create function moves_tenant() returns text language sql as $$ select set_config('app.tenant', 'globex', true) $$;
create function opaque_pair(a int, b int) returns bool language plpgsql immutable as 'begin return app.opaque(a) = b; end';
create operator === (leftarg = int, rightarg = int, function = opaque_pair);
create domain watched as int check (opaque(value) is not distinct from value);
create domain positive as int check (value > 0);
create type pair as (a int, b text);
create type mood as enum ('calm', 'cross');
create function mood_of(int) returns mood language plpgsql immutable as $$ begin perform app.opaque($1); return 'calm'; end $$;
create cast (int as mood) with function mood_of as assignment;
create function alarm() returns trigger language plpgsql as 'begin perform app.opaque(1); return coalesce(new, old); end';

create table tickets (
  tenant text not null, id serial, status text not null default 'open', note text, score int check (score <= 100),
  cost numeric(8, 2), is_urgent bool, tags text[], extra jsonb, duo pair, feeling mood, size positive,
  token uuid default gen_random_uuid(), opened timestamptz default now(), due timestamptz,
  loud text generated always as (upper(status)) stored, label text generated always as ('T' || id::text) stored,
  primary key (tenant, id));
create table accounts (tenant text, id int, email text not null, balance int not null default 0, ssn text, day date, primary key (tenant, id), unique (tenant, email));
create table profiles (tenant text, id int, nick text, rank int, primary key (tenant, id));
create table inbox (tenant text, id int, body text, primary key (tenant, id));
create table keyless (tenant text, id int, body text);
create table unlisted (tenant text, id int, body text, primary key (tenant, id));
create table denied (tenant text, id int, body text, primary key (tenant, id));
create table ungranted (tenant text, id int, body text, primary key (tenant, id));
create table vault.codes (id int, body text);
create table "Odd ""Name" (tenant text, "Id" int, "where" text, "a,b" text, primary key (tenant, "Id"));

-- Cascades: those of orders, folders and brands are allowed, and those of teams are not.
create table orders (tenant text, id int, body text, primary key (tenant, id));
create table items (tenant text, order_id int, n int, body text, primary key (tenant, order_id, n),
  constraint items_order foreign key (tenant, order_id) references orders on delete cascade on update cascade);
create table remarks (tenant text, id int, order_id int, n int, primary key (tenant, id),
  constraint remarks_item foreign key (tenant, order_id, n) references items on delete cascade on update cascade);
create table folders (tenant text, id int, parent int, primary key (tenant, id),
  constraint folders_parent foreign key (tenant, parent) references folders on delete cascade);
create table brands (tenant text, id int, code text not null unique, primary key (tenant, id));
create table goods (tenant text, id int, code text constraint goods_brand references brands (code) on delete set null on update cascade, primary key (tenant, id));
create table shares (tenant text, id int, code text constraint shares_brand references brands (code) on delete cascade, primary key (tenant, id));
create table teams (tenant text, id int, body text, primary key (tenant, id));
create table members (tenant text, id int, team int, primary key (tenant, id),
  foreign key (tenant, team) references teams on delete cascade on update set null);
create table links (tenant text, id int, profile int, primary key (tenant, id),
  foreign key (tenant, profile) references profiles deferrable initially deferred);

-- Triggers and rules.
create table log (tenant text, id serial, body text, primary key (tenant, id));
create table stamped (tenant text, id int, body text, touched timestamptz, slug text, day date, primary key (tenant, id));
create function stamp() returns trigger language plpgsql as $$ begin
  new.touched := clock_timestamp(); new.day := current_date; if tg_op = 'INSERT' then new.slug := md5(random()::text); end if;
  return case when new.body = 'skip' then null else new end; end $$;
create trigger stamp before insert or update on stamped for each row execute function stamp();
create table noisy (tenant text, id int, copies int, primary key (tenant, id));
create function shout() returns trigger language plpgsql as $$ begin
  if new.copies < 0 then truncate app.log; end if;
  insert into app.log (tenant, body) select new.tenant, 'noise' from generate_series(1, new.copies); return null; end $$;
create constraint trigger shout after insert or update on noisy deferrable initially deferred for each row execute function shout();
create table alarmed (tenant text, id int, body text, guarded text, primary key (tenant, id));
create trigger on_insert after insert on alarmed for each statement execute function alarm();
create trigger on_guarded before update of guarded on alarmed for each row execute function alarm();
create trigger on_delete before delete on alarmed for each row execute function alarm();
alter table alarmed disable trigger on_delete;
create table ruled (tenant text, id int, body text, primary key (tenant, id));
create rule copy as on update to ruled do also insert into log (tenant, body) values (new.tenant, new.body);
create rule unnamed as on insert to ruled do also select opaque(1);
create rule soft as on delete to ruled do instead update ruled set body = 'gone' where id = old.id;

-- Functions that the schema reaches.
create table defaulted (tenant text, id int, n int default opaque(1), m int default definer(1), k int default trusted(1), primary key (tenant, id));
create table checked (tenant text, id int, n int check (wraps_opaque(n) > 0), primary key (tenant, id));
create table indexed (tenant text, id int, n int, primary key (tenant, id));
create index on indexed (opaque(n));
create table filtered (tenant text, id int, n int, primary key (tenant, id));
create index on filtered (n) where n === 1;
create table derived (tenant text, id int, n int, m int generated always as (opaque(n)) stored, primary key (tenant, id));
create table typed (tenant text, id int, n watched, many watched[], body text, primary key (tenant, id));
create table plain (tenant text, id int, n int check (doubled(n) < 100), primary key (tenant, id));
create index on plain (trusted(n));

-- Partitions and children.
create table parted (tenant text, id int, body text, primary key (tenant, id)) partition by range (id);
create table parted_low partition of parted for values from (0) to (10);
create table parted_high (body text, id int not null, tenant text not null);
alter table parted attach partition parted_high for values from (10) to (100);
create table split (tenant text, id int, body text, primary key (tenant, id)) partition by range (id);
create table split_low partition of split for values from (0) to (10);
create table split_high partition of split for values from (10) to (100);
create trigger on_high before insert on split_high for each row execute function alarm();
create table elder (tenant text, id int, body text, primary key (tenant, id));
create table younger () inherits (elder);

create table jobs (tenant text, id int, is_done bool, primary key (tenant, id, is_done)) partition by list (is_done);
create table jobs_open partition of jobs (unique (tenant, id)) for values in (false);
create table jobs_done partition of jobs for values in (true);
create table steps (tenant text, job int, foreign key (tenant, job) references jobs_open (tenant, id) on delete cascade);

-- Keys. An `=` of a user's must not run in what the proxy adds, nor a domain's check.
create function opaque_texts(a varchar, b varchar) returns bool language plpgsql as 'begin return app.opaque(1) = 1; end';
create operator = (leftarg = varchar, rightarg = varchar, function = opaque_texts);
create table coded (tenant text, code varchar(9) primary key, n int, double int generated always as (n * 2) stored not null unique);
create table wide (tenant text, id bigint, primary key (tenant, id));
create table narrow (tenant text, id watched, primary key (tenant, id), constraint narrow_wide foreign key (tenant, id) references wide on delete cascade);
create table blind (tenant text, id int, constraint blind_wide foreign key (tenant, id) references wide on delete cascade);
create table rekeyed (tenant text, id int, body text, primary key (tenant, id));
create function rekey() returns trigger language plpgsql as 'begin new.id := new.id + 10; return new; end';
create trigger rekey before update on rekeyed for each row execute function rekey();
create table loose (tenant text, id int);
create table soft (tenant text, id int, is_gone bool, primary key (tenant, id));
create function soften() returns trigger language plpgsql as $$ begin
  if old.id = 3 then return old; end if;
  update app.soft set is_gone = true where (tenant, id) = (old.tenant, old.id); return null; end $$;
create trigger soften before delete on soft for each row execute function soften();
create function object() returns trigger language plpgsql as $$ begin raise 'not for %', old using errcode = '55000'; end $$;
create trigger object before update of day on accounts for each row when (new.day = '1999-09-09') execute function object();
create trigger object before update of is_gone on soft for each row when (not new.is_gone) execute function object();
create table makers (tenant text, id int primary key);
create table wares (tenant text, id int, maker int constraint wares_maker references makers on delete set null, primary key (tenant, id));
create table pairs (tenant text, id int primary key,
  one int constraint pairs_one references pairs on delete set null, other int constraint pairs_other references pairs on delete set null);
create function note_removal() returns trigger language plpgsql as $$ begin insert into app.log (tenant) values (old.tenant); return null; end $$;
create trigger note_removal after delete on makers for each row execute function note_removal();

-- Views. Their owner is bound by the policies too.
create view open_tickets as select tenant, id, status, note as remark, length(note) as length from tickets where status <> 'closed';
create view remarks_of_open as select id, tenant, remark from open_tickets;
create view masked as select tenant, id, left(email, 1) || '***' as email, balance from accounts;
create view opaque_view as select tenant, id, body from inbox where opaque(id) > 0;
create view alarmed_view as select tenant, id, body, guarded as harmless from alarmed;
create view joined as select i.tenant, i.id, i.body from inbox i join profiles p using (tenant, id);
create view no_key as select body from inbox;
create view diverted as select tenant, id, body from inbox;
create trigger divert instead of insert on diverted for each row execute function alarm();
create function peek() returns text language sql stable as 'select max(body) from app.ungranted';
create view peeking as select peek();
create materialized view frozen as select 1 as id;

create procedure fill() language plpgsql set search_path = app as $$
declare name regclass;
begin
  perform set_config('session_replication_role', 'replica', true);
  for name in select oid from pg_class where relnamespace = 'app'::regnamespace and relkind = 'r' loop
    execute format('delete from only %s', name);
  end loop;
  perform setval('tickets_id_seq', 1000), setval('log_id_seq', 1000);
  create temp table seeds on commit drop as select t as tenant, n as id from unnest('{acme,globex}'::text[]) t, generate_series(1, 3) n;
  insert into tickets (tenant, id, note, score, cost, tags, extra, duo, token, opened)
    select t, n, t || n, n, n + 0.5, '{a,b}', '{"k": 1}', (1, 'x')::pair, null, '2020-01-01' from unnest('{acme,globex}'::text[]) t, generate_series(1, 12) n;
  insert into accounts select *, id || '@' || tenant, 100, 'ssn' || id from seeds;
  insert into items select tenant, id, n, 'item' from seeds, generate_series(1, id * id) n;
  insert into remarks select *, id, 1 from seeds;
  insert into folders select *, nullif(id - 1, 0) from seeds;
  insert into brands select *, tenant || id from seeds;
  insert into goods select *, tenant || 1 from seeds;
  insert into shares select tenant, 1, case tenant when 'acme' then 'globex3' else 'acme3' end from seeds where id = 1;
  insert into members select *, id from seeds;
  insert into links select *, 1 from seeds;
  insert into jobs select *, false from seeds;
  insert into coded select tenant, tenant || id, id + length(tenant) * 10 from seeds;
  insert into wide select tenant, id from seeds union all select tenant, 5000000000 from seeds where id = 1;
  insert into narrow select * from seeds where id = 1;
  insert into blind select * from seeds where id = 2;
  insert into makers select tenant, id + length(tenant) * 10 from seeds;
  insert into pairs values ('acme', 11, null, null), ('globex', 21, null, null), ('acme', 12, null, null), ('globex', 22, null, null),
    ('acme', 13, 11, 21), ('globex', 23, 21, 11), ('acme', 14, 12, 12), ('globex', 24, 22, 22);
  insert into wares values ('acme', 1, 61), ('globex', 1, 41), ('acme', 2, 42), ('globex', 2, 62);
  insert into keyless select tenant, 1, 'twin' from seeds;
  foreach name in array '{profiles,inbox,unlisted,denied,ungranted,"\"Odd \"\"Name\"",orders,teams,stamped,noisy,alarmed,ruled,checked,indexed,filtered,derived,typed,plain,parted,split,elder,younger,defaulted,rekeyed,soft}'::regclass[] loop
    execute format('insert into %s select * from seeds', name);
  end loop;
end $$;

do $$ declare name regclass; begin
  for name in select oid from pg_class where relnamespace = 'app'::regnamespace and relkind in ('r', 'p') loop
    execute format($sql$alter table %1$s enable row level security, force row level security, alter tenant set default current_setting('app.tenant');
      create policy own on %1$s using (tenant = current_setting('app.tenant', true))$sql$, name);
  end loop;
end $$;
grant usage on schema app, vault to READER, WRITER;
grant select on all tables in schema app, vault to READER;
grant all on all tables in schema app, vault to WRITER;
grant usage on all sequences in schema app, vault to WRITER;
revoke select on accounts, ungranted from READER;
grant select (tenant, id, email, balance, day) on accounts to READER;
revoke insert, update, delete on profiles from WRITER;
grant insert (id, nick), update (nick), delete on profiles to WRITER;
revoke insert, update, delete, truncate on items, remarks from WRITER;
revoke select on loose from WRITER;
grant select (tenant, id) on loose to WRITER;
