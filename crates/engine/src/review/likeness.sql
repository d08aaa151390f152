-- What must be alike on production and its clone, as the role in use finds it. $1 lists the
-- relations that a query reads, as [schema, name].
with recursive wanted as (
  select c.*, format('%I.%I', nspname, relname) as name
  from json_array_elements($1::json) listed
  join pg_namespace n on nspname = listed ->> 0
  join pg_class c on relnamespace = n.oid and relname = listed ->> 1
),
parts (whole, oid) as (
  select oid, oid from wanted
  union
  select whole, inhrelid from parts join pg_inherits on inhparent = parts.oid
),
stored as (
  select whole, pg_relation_size(c.oid) as bytes,
    reltuples < 0 or case
      -- pg_stats shows a role nothing of a table that it cannot read whole.
      when has_any_column_privilege(c.oid, 'select') and not row_security_active(c.oid)
        then not exists (select from pg_stats where schemaname = nspname and tablename = relname)
      else pg_stat_get_tuples_inserted(c.oid) > 0
        and pg_stat_get_analyze_count(c.oid) + pg_stat_get_autoanalyze_count(c.oid) = 0
    end as lacks_statistics
  from parts join pg_class c using (oid) join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'm')
)
select convert_to(json_build_object(
  'identity', concat(extract(epoch from pg_postmaster_start_time()), ' ', current_database()),
  'version', current_setting('server_version_num')::int / 10000,
  'powers', array(
    select power from pg_roles, lateral (values
      ('BYPASSRLS', rolbypassrls), ('CREATEROLE', rolcreaterole), ('CREATEDB', rolcreatedb),
      ('REPLICATION', rolreplication)) attribute (power, has)
    where rolname = current_user and has
    union all
    select rolname::text from pg_roles
    where rolname ~ '^pg_' and rolname <> 'pg_database_owner' and pg_has_role(oid, 'member')
  ),
  'guards', (
    select json_object_agg(name, reset_val) from pg_settings
    where name in ('statement_timeout', 'temp_file_limit', 'default_transaction_read_only')
  ),
  'tuning', (
    select json_object_agg(name, reset_val) from pg_settings
    where context = 'user' and name ~ '^enable_|_cost$|_mem$|^hash_mem_multiplier$|^effective_cache_size$|^jit$|_collapse_limit$|^max_parallel_workers_per_gather$'
  ),
  'relations', (
    select coalesce(json_object_agg(name, json_build_object(
      'structure', json_build_object(
        'kind', relkind,
        'columns', array(
          select concat_ws(' ', attname, format_type(atttypid, atttypmod), case when attnotnull then 'not null' end)
          from pg_attribute
          where attrelid = w.oid and attnum > 0 and not attisdropped order by attnum),
        'indexes', array(
          select case when indisunique then 'unique ' else '' end || substring(pg_get_indexdef(indexrelid) from ' USING (.*)')
          from pg_index
          where indrelid = w.oid and indisvalid order by 1),
        'definition', pg_get_viewdef(w.oid),
        'partition key', pg_get_partkeydef(w.oid),
        'row-level security', array(
          select (polpermissive, pg_get_expr(polqual, polrelid))::text from pg_policy
          where polrelid = w.oid and relrowsecurity and polcmd in ('r', '*')
            and exists (select from unnest(polroles) r where case r when 0 then true else pg_has_role(r, 'usage') end)
          order by 1)),
      'rights', array(
        select privilege from unnest('{INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) privilege
        where has_table_privilege(w.oid, privilege)
        union all
        select format('SELECT (%I)', attname) from pg_attribute
        where attrelid = w.oid and attnum > 0 and not attisdropped and has_column_privilege(w.oid, attnum, 'select')
        union all
        select 'all rows, with no row-level security' where not row_security_active(w.oid)),
      'bytes', (select coalesce(sum(bytes), 0) from stored where whole = w.oid),
      'lacks_statistics', exists (select from stored where whole = w.oid and bytes > 65536 and lacks_statistics)
    )), '{}')
    from wanted w
  )
)::text, 'UTF8')
