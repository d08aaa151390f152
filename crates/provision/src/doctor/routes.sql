-- Follows readable.sql: the readable relations that lead around row-level security, to a table whose
-- policies are off, or to rows of a table with one of the names in $2.
, below (top, relation) as (
  select oid, oid from relations where relrowsecurity or relname = any ($2::text[]) or oid in (select polrelid from pg_policy)
  union
  select top, inhrelid from below join pg_inherits on inhparent = relation
), above (top, relation) as (
  select oid, oid from relations where relrowsecurity or relname = any ($2::text[])
  union
  select top, inhparent from above join pg_inherits on inhrelid = relation
), sharing as (
  table below union table above
), edges as materialized (
  select distinct v.oid as view, refobjid as source, v.relkind = 'm' as is_stored,
    not exists (
      select from pg_options_to_table(v.reloptions)
      where case when option_name = 'security_invoker' then option_value::bool end
    ) and (o.rolsuper or o.rolbypassrls or not t.relforcerowsecurity and pg_has_role(o.oid, t.relowner, 'usage')) as is_unbound
  from relations v
  join pg_rewrite w on w.ev_class = v.oid and w.ev_type = '1'
  join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass) and refobjid <> v.oid
  join pg_class t on t.oid = refobjid
  join pg_roles o on o.oid = v.relowner
), routes (entry, relation, is_stored, unbound_view) as (
  select distinct relation, relation, false, null::oid from readable
  union
  select entry, source, routes.is_stored or edges.is_stored, case when is_unbound then view end
  from routes join edges on view = relation
)
select distinct jsonb_build_object(
  'holder', case when holder <> 0 then pg_get_userbyid(holder) end,
  'entry', jsonb_build_object('schema', e.nspname, 'name', e.relname, 'quoted', e.oid::regclass::text),
  'is_view', e.relkind in ('v', 'm'),
  'table', jsonb_build_object('schema', t.nspname, 'name', t.relname, 'quoted', t.oid::regclass::text),
  'evades_row_security', evades, 'is_unguarded', is_unguarded,
  'unbound_view', case when not is_stored and r.relrowsecurity and current_setting('server_version_num')::int >= 150000
    then unbound_view::regclass::text end)::text
from routes
join sharing using (relation)
join relations r on r.oid = relation
join relations t on t.oid = top
join relations e on e.oid = entry
join (select distinct holder, relation as entry from readable) holdings using (entry),
lateral (
  select t.relrowsecurity and (not r.relrowsecurity or t.oid = r.oid and (is_stored or unbound_view is not null)),
    not t.relrowsecurity and t.oid = r.oid and t.oid in (select polrelid from pg_policy)
) it (evades, is_unguarded)
where evades or is_unguarded or t.relname = any ($2::text[])
order by 1
