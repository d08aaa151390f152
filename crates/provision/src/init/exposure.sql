-- What lets a role do more than read, or see less than all, whatever init grants.
-- $1 lists the schemas that it is granted.
with reachable as (
    select oid, nspname from pg_namespace
    where nspname !~ '^pg_' and nspname <> 'information_schema'
      and (nspname = any ($1) or has_schema_privilege('public', oid, 'usage'))
)
select 'temp' as kind, null::name as schema, current_database() as name
where has_database_privilege('public', current_database(), 'temp')
union all
select 'create_schema', null, current_database()
where has_database_privilege('public', current_database(), 'create')
union all
select 'create', null, nspname from pg_namespace
where has_schema_privilege('public', oid, 'create')
union all
select 'write', n.nspname, c.relname from pg_class c join reachable n on n.oid = c.relnamespace
where c.relkind in ('r', 'p', 'v', 'f')
  and (has_table_privilege('public', c.oid, 'delete, truncate, trigger')
       or has_any_column_privilege('public', c.oid, 'insert, update'))
union all
-- nextval takes an OID too, so a sequence needs no usable schema.
select 'sequence', n.nspname, c.relname from pg_class c join pg_namespace n on n.oid = c.relnamespace
where case when c.relkind = 'S' then has_sequence_privilege('public', c.oid, 'usage, update') end
union all
select distinct 'definer', n.nspname, p.proname from pg_proc p join reachable n on n.oid = p.pronamespace
where p.prosecdef and has_function_privilege('public', p.oid, 'execute')
union all
select 'large_object', null, proname from pg_proc
where proname in ('lo_creat', 'lo_create', 'lo_from_bytea')
  and pronamespace = 'pg_catalog'::regnamespace and has_function_privilege('public', oid, 'execute')
union all
select 'row_security', n.nspname, c.relname from pg_class c join reachable n on n.oid = c.relnamespace
where c.relrowsecurity
order by 1, 2, 3
