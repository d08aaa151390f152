-- Under `large_table = "4MB"`, activity, readings and notes are large.
create table users (id int primary key, country text not null);
insert into users select n, 'c' || n % 50 from generate_series(1, 2000) n;

-- `kind` is 'view' in nine rows of ten.
create table activity (id int primary key, user_id int not null, day date not null, kind text not null, note text not null);
insert into activity
select n, n * 7 % 2000 + 1, date '2026-01-01' + n / 300, case when n % 10 > 0 then 'view' else 'k' || n % 1000 end, md5(n::text)
from generate_series(1, 100000) n;
create index on activity (day);
create index on activity (kind);
create index on activity (user_id);

create view recent as select id, day, note from activity;

-- No partition is large by itself.
create table readings (day date not null, sensor int not null, note text not null) partition by range (day);
create table readings_1 partition of readings for values from ('2026-01-01') to ('2026-04-01');
create table readings_2 partition of readings for values from ('2026-04-01') to ('2026-07-01');
create table readings_3 partition of readings for values from ('2026-07-01') to ('2026-10-01');
create table readings_4 partition of readings for values from ('2026-10-01') to ('2027-01-01');
insert into readings select day, user_id, note from activity;

create table notes (id int primary key, tenant text not null, body text not null);
insert into notes select id, 't' || id % 3, note from activity;
alter table notes enable row level security, force row level security;
create policy own on notes using (tenant = current_setting('app.tenant', true));

analyze;
