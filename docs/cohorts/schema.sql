-- Two years of a product: 200,000 users, and 4 million things that they did, most soon after signing up.
create table users (id int primary key, signed_up date not null);
create table activity (user_id int not null, day date not null, action text not null);

insert into users select n, date '2025-01-06' + n / 274 from generate_series(0, 199999) n;
select setseed(0.5);
insert into activity
select greatest(day + ceil(ln(1 - random()) * 18)::int, 0) * 274 + floor(random() * 274), date '2025-01-06' + day, 'visit'
from (select generate_series(0, 3999999) / 5487) days (day);

create index on users (signed_up);
create index on activity (day);
vacuum analyze;
