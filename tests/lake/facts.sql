-- Few distinct values, so that rows tie, and NULL in each column. The floats add up exactly.
select setseed(0.5);
create function pick(variadic anycompatiblearray) returns anycompatible language sql
as 'select $1[floor(random() * (cardinality($1) + 1))::int]';
create table facts (
    id bigint, small smallint, n int, big bigint, price numeric(12, 2), wide numeric(38, 10), r real,
    d double precision, name text, flag boolean, day date, at timestamp, moment timestamptz, key uuid,
    raw bytea, tags text[], region text
);
insert into facts
select id, pick(-32768, -1, 0, 7, 32767), pick(floor(random() * 20)::int, -2147483648, 2147483647, 3, 4),
    pick(9223372036854775807, 9223372036854775806, -9223372036854775807, 9007199254740993, 0, 10000),
    pick(0, 0.01, -0.01, 1.5, 19.99, 9999999999.99, round(random()::numeric * 100, 2)),
    pick(0, 0.0000000001, -1.25, 12345678901234567890123.0123456789),
    pick('0.1'::real, '1e10', '-2.5', 'NaN', '0', '1234567'),
    pick('0.5'::float8, '-0', '0', '1024', '-3.25', '2', '8', 'NaN', 'Infinity'),
    pick('apple', 'Apple', 'APPLE', 'apple ', '', 'Äpfel', 'zebra', '100%', 'a_c', 'abc', 'back\slash', 'it''s', '"q"', '$1', '😀', 'ﬃ', 'NULL'),
    pick(true, false), pick(date '2024-02-29', '2024-03-31', '1969-12-31', '2024-10-27', '9999-12-31'),
    pick(timestamp '2024-03-31 02:30', '2024-03-31 00:00', '1969-12-31 23:59:59.999999', '2024-10-27 23:59:59.5'),
    pick(timestamptz '2024-03-30 23:00Z', '2024-03-31 01:00:00.000001Z', '2024-10-27 00:30Z', '2024-10-27 01:30Z', '2024-10-27 23:30Z'),
    pick(uuid '00000000-0000-0000-0000-000000000001', 'ffffffff-0000-0000-0000-000000000000', '7fffffff-ffff-ffff-8000-000000000000'),
    pick(bytea '\x00', '\x0001', '\xff', '\x7f80'),
    pick('{}', '{a}', '{a,"b c"}', '{NULL,b}', '{"","NULL","{,}"}'::text)::text[],
    pick('eu', 'us east', 'a/b=c')
from generate_series(1, 240) id;
