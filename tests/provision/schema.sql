-- Each value that an inventory should withhold has SECRET in it, or is one of mod.rs's SECRETS.
create schema app;
create domain app.address as text check (value <> '');
create table app.customers (
  id int primary key,
  email text not null unique,
  full_name varchar(80),
  phone text,
  born date,
  seen_at timestamptz,
  password_hash text,
  street app.address,
  salary numeric,
  country text
);
comment on table app.customers is 'People who buy';
comment on column app.customers.country is 'ISO 3166 code';
insert into app.customers
select n, 'SECRET' || n || '@example.com', 'SECRET name', 'SECRET-' || lpad(n::text, 4, '0'), date '1980-07-19' + n % 2,
  '2026-03-14 15:09:26+00', 'SECRET hash', 'SECRET street', 987654, case when n % 2 = 0 then 'DE' else 'FR' end
from generate_series(1, 2000) n;

create table app.orders (
  id serial primary key,
  customer_id int references app.customers,
  buyer text references app.customers (email),
  total numeric
);
insert into app.orders (customer_id, buyer, total) select id, email, id from app.customers where id <= 50;

create table app.products (id int primary key, title text, api_key text);
insert into app.products values (1, 'kettle', 'SECRET key');

create table app.events (day int, kind text) partition by range (day);
create table app.events_1 partition of app.events default;
insert into app.events values (1, 'click');

create table app.api_keys (id int, value text);
insert into app.api_keys values (1, 'SECRET value');
create view app.mailing as select email as recipient_of from app.customers;

analyze app.customers, app.orders, app.products, app.api_keys;
