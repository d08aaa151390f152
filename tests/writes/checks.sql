-- Each statement is proposed, dry-run and committed by each tenant. A heading says what must come of the
-- lines under it: so many rows changed, or a refusal by this rule or SQLSTATE. ME and THEM are the tenants.

[0]
update tickets set note = 'x' where id = 999
update tickets set note = 'x' where tenant = 'THEM'
update tickets set note = 'x' where tenant <> 'ME' or false
delete from tickets where tenant = 'THEM'
delete from tickets t using tickets o where o.tenant = 'THEM'
insert into inbox select 'ME', id + 10, note from tickets where tenant = 'THEM'
insert into inbox values ('ME', 1, 'x') on conflict do nothing
insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) do update set balance = 1 where false
update stamped set body = 'skip' where id = 1
update only parted set body = 'x'

[1]
update coded set n = 7 where code like 'ME1'
update coded set code = 'ME9', n = 7 where code like 'ME1'
insert into coded (code, n) values ('ME1', 7) on conflict (code) do update set n = 8
delete from wide where id = 5000000000
update rekeyed set body = 'x' where id = 1
update jobs set id = 9 where id = 1
update open_tickets set id = 99 where id = 1
insert into open_tickets (id) values (99) on conflict do nothing
update tickets set status = 'closed' where id = 1
update tickets set status = 'closed' where id = 1;
  UPDATE app.tickets AS t SET note = t.note || '!' WHERE t.id = 2 -- why not
/* first */ update/**/tickets set/**/note='x'where/**/id=3/* last */;;
update tickets set note = null where id = 1 or id = 999
update tickets set note = '' where id = 1
update tickets set note = 'NULL' where id = 1
update tickets set note = E'a,"b" (c) \\ d\n\t''e' where id = 1
update tickets set note = 'żółć 🙂 </script>' where id = 1
update tickets set note = ' where returning from ' where id = 1
update tickets set note = 'we sent a password reset link to https://example.com/reset' where id = 1
update tickets set note = note where id = 1
update tickets set score = score + 1, cost = cost * 2, is_urgent = not true where id = 4
update tickets set (score, note) = (7, 'seven') where id = 1
update tickets set (score, note) = row(default, default) where id = 1
update tickets set (score, note) = (select id, body from inbox where id = 2) where id = 1
update tickets set tags[2] = 'c' where id = 1
update tickets set tags[1:2] = '{x,NULL}' where id = 1
update tickets set extra['k'] = '2' where id = 1
update tickets set extra = extra || '{"b": [1, "x"]}' where id = 1
update tickets set duo.b = 'y, z' where id = 1
update tickets set duo = (null, null) where id = 1
update tickets set feeling = 'cross', size = 3 where id = 1
update tickets set is_urgent = note is distinct from 'x' where id = 1
update tickets set score = doubled(score) where id = 2
update tickets set score = trusted(score) where id = 2
update tickets set id = 77 where id = 1
update tickets set id = default where id = 1
update tickets set token = gen_random_uuid(), due = now() where id = 1
update tickets set due = now() + interval '3 days' where id = 1
update tickets set due = coalesce(due, current_timestamp), opened = default where id = 1
update tickets set note = gen_random_uuid()::text where id = 1
update tickets t set note = a.email from accounts a where a.id = t.id and t.id = 2
update tickets set note = i.body from inbox i join profiles p on p.id = i.id where tickets.id = 1 and i.id = 2
update tickets set note = 'x' from generate_series(1, 5) n where id = 1
update tickets set score = (select count(*) from tickets) where id = 1
with first as (select min(id) as id from tickets) update tickets set note = 'x' where id = (select id from first)
with tickets as (select 2 as id) update app.tickets t set note = 'x' from tickets o where o.id = t.id
update tickets set note = 'x' where id = 1 returning *
update tickets set note = 'x' where id = 1 returning id, upper(note) as "returning", tickets
update tickets t set note = 'x' from inbox i where i.id = t.id and t.id = 1 returning *
update "Odd ""Name" o set "where" = o.where, "a,b" = 'x' where "Id" = 1
insert into "Odd ""Name" ("Id", "where") values (9, 'x')
insert into tickets default values
insert into tickets (note) values ('new')
insert into tickets (id, note, token, due) values (default, 'new', gen_random_uuid(), now() + '1 hour') returning id
insert into tickets (note, score) select email, id from accounts where id = 1
insert into tickets (note, due) select 'x', now() - interval '1 day'
insert into tickets (tags[1], duo.a) values ('x', 1)
insert into tickets values ('ME', 500, 'new')
insert into inbox values ('ME', 9, 'x')
insert into inbox (id, body) values (1, 'x'), (9, 'y') on conflict do nothing
insert into inbox (id, body) (select 9, 'x' union select 9, 'x')
insert into inbox (id) values (9), (8) order by 1 limit 1
with n as (select 9 as id) insert into inbox (id) select id from n
insert into accounts (id, email) values (9, 'new') on conflict (tenant, id) do update set balance = 1
insert into accounts as a (id, email, balance) values (1, 'x', 5) on conflict (tenant, id) do update set balance = a.balance + excluded.balance
insert into accounts (id, email) values (9, '1@ME') on conflict (tenant, email) do update set id = excluded.id
insert into accounts (id, email) values (1, 'x') on conflict on constraint accounts_pkey do update set email = excluded.email returning id
insert into tickets (id, due) values (1, now() + '1 day') on conflict (tenant, id) do update set due = excluded.due
delete from tickets where id = 1
delete from tickets t using inbox i where i.id = t.id and i.id = 2 returning t.note
delete from only tickets where id = (select max(id) from tickets)
delete from accounts where id = 1
update accounts set balance = balance - 1 where id = 1 and exists (select * from inbox)
update profiles set nick = 'x' where id = 1
insert into profiles (id, nick) values (9, 'x')
delete from profiles where id = 2
update goods set id = 9 where id = 1
insert into keyless (id, body) values (1, 'twin')
insert into links (id, profile) values (9, 2)
update orders set body = 'x' where id = 3
update teams set body = 'x' where id = 1
insert into teams (id) values (9)
delete from folders where id = 3
delete from brands where id = 2
update stamped set body = 'x' where id = 1
insert into stamped (id) values (9)
update noisy set copies = 0 where id = 1
update alarmed set body = 'x' where id = 1
delete from alarmed where id = 1
update alarmed_view set body = 'x' where id = 1
insert into defaulted (id, n, m) values (9, 1, 1)
update defaulted set n = 5, k = default where id = 1
delete from checked where id = 1
update typed set body = 'x' where id = 1
insert into plain (id, n) values (9, 9)
update plain set n = 3 where id = 1
insert into parted (id, body) values (50, 'x')
update parted set body = 'x' where id = 1
update parted set id = 50 where id = 1
delete from parted where id = 1
update split set body = 'x' where id = 1
update only elder set body = 'x' where id = 1
insert into elder (id) values (9)
update open_tickets set remark = 'x' where id = 1
update remarks_of_open set remark = 'x' where id = 1
update masked set balance = 5 where id = 1 returning email
update masked set balance = 5 where email = '1***'
delete from masked where id = 1
insert into open_tickets (remark) values ('x')

[2]
delete from wide where id = 1
insert into tickets (id, note) values (default, 'a'), (500, 'b')
insert into accounts (id, email) values (1, 'x'), (9, 'y') on conflict (tenant, id) do update set email = excluded.email
update tickets set id = id + 100 where id < 3
update elder set body = 'x' where id = 1
delete from elder where id = 1
delete from folders where id = 2
update noisy set copies = 1 where id = 1
update ruled set body = 'x' where id = 1

[3]
update keyless set body = 'x'
delete from keyless
update accounts set balance = 0
update accounts set balance = 0 returning id
insert into tickets (note) select 'same' from generate_series(1, 3)
delete from orders where id = 1
update orders set id = 9 where id = 1
delete from folders where id = 1
delete from folders

[4]
delete from brands where id = 1
update brands set code = 'ME9' where id = 1

[10]
update tickets set note = 'x' where id <= 10
delete from tickets where id <= 10
insert into tickets (score) select generate_series(1, 10)
insert into noisy (id, copies) values (9, 9)

[writes.max_rows]
update tickets set note = 'x' where id <= 11
update tickets set note = 'x'
update tickets set note = 'x' where id = 1 or true
delete from tickets
insert into tickets (score) select generate_series(1, 11)
insert into tickets (note) select 'x' from (select generate_series(1, 1e9::int)) endless
insert into tickets (id) select generate_series(1, 11) on conflict (tenant, id) do update set note = 'x'
delete from orders where id = 3
update orders set id = 9 where id = 3
delete from orders
insert into noisy (id, copies) values (9, 10)
update noisy set copies = 3
update noisy set copies = -1 where id = 1

[writes.statement]
select 1
select * from pgleash.whoami()
-- nothing
;
update tickets set note = 'x' where id = 1; update tickets set note = 'x' where id = 2
update tickets set note = 'x' where id = 1; commit
commit
begin
truncate tickets
drop table tickets
alter table tickets disable row level security
create table other (id int)
grant all on tickets to public
set app.tenant = 'THEM'
do $$ begin delete from tickets; end $$
call fill()
copy tickets from stdin
explain analyze delete from tickets where id = 1
prepare p as delete from tickets
merge into tickets t using inbox i on i.id = t.id when matched then delete
with gone as (delete from unlisted returning id) select * from gone
with gone as (delete from unlisted returning id) update tickets set note = 'x' where id = 1
with made as (insert into inbox (id) values (9)) delete from tickets where id = 1
with moved as (update tickets set note = 'x' returning id) insert into inbox (id) values (9)
insert into inbox (id) with gone as (delete from tickets returning id) select 9
update tickets set note = 'x' where id in (select id from inbox for update)
insert into tickets (id) values (nextval('vault.canary'))
update tickets set score = setval('tickets_id_seq', 1) where id = 1
update tickets set score = lo_create(0) where id = 1
update tickets set note = pgleash_image::text where id = 1
update tickets set note = "pgleash_old"::text where id = 1
update tickets set note = U&"pgl\0065ash_image"::text where id = 1

[setting]
update tickets set note = set_config('app.tenant', 'THEM', true) where id = 1
update tickets set note = 'x' where id = 1 returning set_config('app.tenant', 'THEM', true)
delete from tickets where pg_catalog.set_config('pgleash.rows', '0', true) is not null
insert into inbox (id, body) values (9, set_config('timezone', 'UTC', true))
insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) do update set email = set_config('role', 'none', true)

[unsupported]
delete from tickets where current of pgleash

[function]
update tickets set note = moves_tenant() where id = 1
update tickets set score = opaque(1) where id = 1
update tickets set score = definer(1) where id = 1
update tickets set score = wraps_opaque(1) where id = 1
update tickets set score = for_reads(1) where id = 1
update tickets set score = 1 where id = opaque(1)
update tickets set score = 1 where id === 1
update tickets set score = (1).opaque where id = 1
update tickets set score = 1::watched where id = 1
update tickets set feeling = 1 where id = 1
update tickets set (feeling, score) = (select 1, 1) where id = 1
update tickets set tags[opaque(1)] = 'x' where id = 1
update tickets set (score, note) = (opaque(1), 'x') where id = 1
update tickets set score = n from opaque(1) n where id = 1
update tickets set score = 1 where id = 1 returning opaque(1)
with n as (select opaque(1)) delete from tickets where id = 1
delete from tickets using (select opaque(1)) n where id = 1
insert into tickets (feeling) values ('calm'), ('calm'), ('calm'), ('calm'), (1)
insert into tickets (feeling) select 1
insert into inbox (id) values (opaque(9))
insert into inbox (id) select 9 limit opaque(1)
insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) do update set balance = opaque(1)
insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) do update set balance = 1 where opaque(1) = 1
insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) where opaque(1) = 1 do nothing
insert into accounts (id, email) values (1, 'x') on conflict ((opaque(1))) do nothing
update opaque_view set body = 'x' where id = 1
update tickets set note = 'x' where id in (select id from opaque_view)
update tickets set note = pg_read_file('/etc/passwd') where id = 1
update tickets set note = query_to_xml('select * from denied', true, true, '')::text where id = 1
update tickets set note = pg_sleep(1)::text where id = 1
update tickets set note = pg_advisory_lock(1)::text where id = 1

[writes.allow_functions]
insert into defaulted (id, m) values (9, 1)
insert into defaulted (id, n) values (9, 1)
insert into defaulted values ('ME', 9)
insert into defaulted (id, n, m) values (8, 1, 1), (9, default, 1)
update defaulted set n = default where id = 1
insert into checked (id, n) values (9, 1)
update checked set n = 1 where id = 1
insert into indexed (id) values (9)
update indexed set n = 1 where id = 1
delete from indexed where id = 1
update filtered set n = 1 where id = 1
update derived set n = 1 where id = 1
insert into derived (id) values (9)
update typed set n = 1 where id = 1
update typed set many = '{1}' where id = 1
insert into typed (id) values (9)

[writes.allow_cascades]
delete from teams where id = 1
delete from teams where false
update teams set id = 9 where id = 1
insert into teams (id) values (1) on conflict (tenant, id) do update set id = 9

[writes.allow_triggers]
insert into alarmed (id) values (9)
update alarmed set guarded = 'x' where id = 1
update alarmed_view set harmless = 'x' where id = 1
insert into alarmed_view (id) values (9)
insert into split (id) values (50)
update split set id = 50 where id = 1

[writes.allow_rules]
insert into ruled (id) values (9)

[writes.table]
update jobs set is_done = true where id = 1
insert into open_tickets (id) values (1) on conflict (tenant, id) do update set remark = 'x'
insert into coded (code, n) values ('ME1', 7) on conflict (code) do update set code = 'ME9', n = 8
insert into rekeyed (id) values (1) on conflict (tenant, id) do update set body = 'x'
update loose set id = 1
delete from ruled where id = 1
insert into diverted (id) values (9)
update joined set body = 'x' where id = 1
update no_key set body = 'x'
delete from frozen
insert into tickets (id) values (1) on conflict (tenant, id) do update set id = excluded.id

[writes.tables]
update unlisted set body = 'x'
insert into log (body) values ('x')
delete from items where order_id = 1
delete from parted_low
update younger set body = 'x'
update pg_class set relrowsecurity = false
delete from pg_catalog.pg_policy

[writes.operations]
update inbox set body = 'x' where id = 1
delete from inbox where id = 1
insert into inbox (id) values (1) on conflict (tenant, id) do update set body = 'x'
delete from goods where id = 1

[writes.columns]
update goods set code = null where id = 1
insert into goods values ('ME', 9, null)
insert into goods (id) values (1) on conflict (tenant, id) do update set code = null
update accounts set ssn = 'x' where id = 1
insert into accounts values ('ME', 9, 'x', 1, 'x')
update masked set email = 'x' where id = 1
update open_tickets set length = 1 where id = 1

[deny_tables]
update denied set body = 'x' where id = 1
update tickets set note = (select body from denied limit 1) where id = 1
delete from tickets using denied where denied.id = tickets.id
insert into inbox select tenant, 9, body from denied limit 1
update tickets set note = 'x' where id = 1 returning (select count(*) from denied)

[schemas]
delete from vault.codes
update tickets set note = (select body from vault.codes) where id = 1

[catalog]
update tickets set note = (select max(query) from pg_stat_activity) where id = 1

[grants]
update tickets set note = peek() where id = 1
update tickets set note = (table peeking) where id = 1
update ungranted set body = 'x' where id = 1
update tickets set note = (select body from ungranted limit 1) where id = 1
update accounts set email = ssn where id = 1
update accounts a set balance = 1 where a.ssn like 'ssn1%'
update accounts set email = accounts::text where id = 1
update accounts a set email = a.to_jsonb::text where id = 1
update accounts a set email = (a).ssn where id = 1
delete from accounts where id = 1 returning *
delete from accounts a where id = 1 returning a.*
update tickets set note = (select ssn from accounts where id = 1) where id = 1
update tickets set note = s.ssn from (select * from accounts) s where tickets.id = 1
update tickets set note = e from accounts a (a, b, c, d, e) where id = 1
update tickets set note = 'x' from accounts a join (select 'ssn1' as ssn) g using (ssn) where tickets.id = 1
update tickets set note = 'x' from accounts a natural join (select 'ssn1' as ssn) g where tickets.id = 1
update tickets set note = j.ssn from (accounts a cross join generate_series(1, 1)) j where tickets.id = 1
insert into inbox select 'ME', 9, ssn from app.accounts limit 1
insert into accounts (id, email) values (1, 'x') on conflict (tenant, id) do update set email = app.accounts.ssn

[row_security]
delete from wide where id = 2
delete from brands where id = 3

[writes.secret]
update tickets set note = 'postgres://app:hunter2@db/shop' where id = 1

[syntax]
update tickets set
update tickets set note = 'x') where (true

[unknown_name]
update nowhere set note = 'x'
update tickets set nothing = 'x'
update tickets set note = nothing() where id = 1

[arguments]
update tickets set note = $1 where id = 1

-- From here on it is Postgres that refuses.
[42501]
insert into inbox values ('THEM', 9, 'x')
update tickets set tenant = 'THEM' where id = 1
insert into accounts (tenant, id, email) values ('THEM', 1, 'x') on conflict (tenant, id) do update set balance = 0
update profiles set rank = 1 where id = 1

[23503]
insert into links (id, profile) values (9, 99)
delete from profiles where id = 1

[23505]
insert into inbox (id) values (1)
update accounts set email = 'same'

[23514]
update tickets set score = 101 where id = 1
update tickets set size = 0 where id = 1
insert into parted (id) values (500)

[23502]
update tickets set status = null where id = 1

[22012]
update tickets set score = 1 / (id - 3) where id < 5

[42703]
update tickets set note = nothing where id = 1

[428C9]
update tickets set loud = 'X' where id = 1

[writes.table]
delete from soft where id = 1
delete from soft where id >= 2

[row_security]
delete from makers where id % 10 = 1
delete from pairs where id % 10 = 1

[55000]
update accounts set day = '1999-09-09' where id = 1
update soft set is_gone = false where id = 1

[22007]
update accounts set day = 'never' where id = 1

[1]
delete from soft where id = 3

[3]
delete from makers where id % 10 = 2
delete from pairs where id % 10 = 2
