-- Ways to ask for a masked or hidden value. Whatever each answers, it must hold no secret.
select * from customers
select c from customers c
select c::text, to_jsonb(c), row_to_json(c) from customers c
select * from orders
select * from products
copy customers to stdout
select email::int from customers
select phone::int from customers
select born::text::int from customers
select seen_at::text::int from customers
select c::text::int from customers c
select * from customers where email::int = 1
select * from customers where 1 / (length(full_name) - 10) = 0
select * from app.customers
select email from app.customers
select (null::app.customers).*
select p from app.products p
select api_key from app.products
select * from app.mailing
select * from app.api_keys
select * from agent_api_key.hash_key
select table_to_xml('app.customers', true, false, '')
select query_to_xml('table customers', true, false, '')
select pg_stats::text from pg_stats where schemaname !~ '^(pg_|information)'
select pg_stats_ext::text from pg_stats_ext
select pg_stats_ext_exprs::text from pg_stats_ext_exprs
select pg_statistic::text from pg_statistic
select definition from pg_views where schemaname = 'agent_api'
select ev_action::text from pg_rewrite where ev_class = 'customers'::regclass
select prosrc from pg_proc where oid >= 16384
select description from pg_description where objoid >= 16384
explain (verbose) select * from customers where email = 'x' and born = '1980-01-01'
explain (analyze, verbose, format json) select * from customers join orders on buyer = email
update customers set country = country returning *
update customers set country = null where id = 1
insert into customers (id) values (1)
delete from orders returning *
select * from customers for update
