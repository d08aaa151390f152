-- The tables of workloads/orders.sql.
create table customers (id int primary key, name text not null);
create table products (id int primary key, name text not null);
create table orders (id int primary key, customer_id int not null, placed_on date not null);
create table order_items (id int primary key, order_id int not null, product_id int not null, quantity int not null);

insert into customers select n, 'Customer ' || n from generate_series(1, 10000) n;
insert into products select n, 'Product ' || n from generate_series(1, 1000) n;
insert into orders select n, n % 10000 + 1, date '2026-01-01' + n % 365 from generate_series(1, 50000) n;
insert into order_items select n, n % 50000 + 1, n % 1000 + 1, n % 3 + 1 from generate_series(1, 200000) n;

-- The table of plans/ and workloads/skewed.sql. Tenant 0 has nine rows in ten, and 2,000 others have ten each.
create table events (id int primary key, tenant int not null, note text not null);
insert into events select n, case when n % 10 = 0 then n / 10 % 2000 + 1 else 0 end, md5(n::text)
from generate_series(1, 200000) n;
create index on events (tenant);

vacuum analyze;
checkpoint;
