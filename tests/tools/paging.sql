-- Few distinct values and many NULLs, so that most pages end in a tie.
create extension citext schema annex;
create domain sure_status as status;
select setseed(0.5);
create table heap as
select n as id,
    (array[1, 2, 3, null])[1 + floor(random() * 4)] as small,
    (array['a', 'B', 'b', '', 'ż', repeat('long ', 150), null])[1 + floor(random() * 7)] as word,
    (array[0.1, 1 / 3.0, 'NaN', '-Infinity', null]::float4[])[1 + floor(random() * 5)] as ratio,
    (array[1.5, 12345678901234567890.1, 12345678901234567890.2, null])[1 + floor(random() * 4)] as amount,
    timestamptz '2026-10-25 00:30Z' + nullif(floor(random() * 4), 0) * interval '30 min 0.000001 s' as at,
    (array['new', 'paid', null]::status[])[1 + floor(random() * 3)] as status,
    (array['new', 'paid']::status[])[1 + floor(random() * 2)]::sure_status as sure,
    (array['a', 'B', 'c', 'D']::annex.citext[])[1 + floor(random() * 4)] as folded,
    random() < 0.5 as flag,
    json_build_object('n', floor(random() * 3)) as document
from generate_series(1, 45) n;

create table keyed (like heap, primary key (id));
alter table keyed alter flag set not null, alter folded set not null, alter sure set not null;
create index on keyed (small, at);
create index on keyed (word, ratio, amount, status);
create table paired (like heap, primary key (flag, id));
create table parted (like heap, primary key (id)) partition by hash (id);
create table parted_0 partition of parted for values with (modulus 2, remainder 0);
create table parted_1 partition of parted for values with (modulus 2, remainder 1);
-- Neither has a key, though both look as if they had.
create table nullable_key (like heap, unique (id));
create table parent (like heap, primary key (id));
create table child () inherits (parent);
create view doubled as select * from heap union all select * from heap where id < 15;

insert into keyed table heap;
insert into paired table heap;
insert into parted table heap;
insert into nullable_key table heap;
update nullable_key set id = null where id % 3 = 0;
insert into parent table heap;
insert into child select * from heap where id < 15;
