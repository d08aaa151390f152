-- What writes depend on beyond the catalog snapshot. $1 has the reading role's name and those of the
-- listed tables. From them the query goes down through views, children and cascades.
with recursive
asked as (
  select (select oid from pg_roles where rolname = $1::json ->> 'reader') as reader,
    array(select json_array_elements_text($1::json -> 'tables'))::name[] as names
),
reached (oid) as (
  select oid from pg_class, asked where relname = any (names) and oid >= 16384 and relkind in ('r', 'p', 'v', 'm', 'f', 'S')
  union
  select next from reached r, lateral (
    select inhrelid from pg_inherits where inhparent = r.oid
    union all
    select refobjid
    from pg_rewrite w join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass)
    where ev_class = r.oid and ev_type = '1'
    union all
    select conrelid from pg_trigger join pg_constraint c on c.oid = tgconstraint
    where tgrelid = r.oid and confrelid = r.oid and (confdeltype in ('c', 'n', 'd') or confupdtype in ('c', 'n', 'd'))
    union all
    -- Through these an agent sees the rows of a cascade.
    select ev_class
    from pg_depend join pg_rewrite w on (classid, objid) = ('pg_rewrite'::regclass, w.oid)
    where (refclassid, refobjid) = ('pg_class'::regclass, r.oid)
      and obj_description(ev_class, 'pg_class') ~ '\npgleash provision: '
  ) links (next)
),
columns as materialized (
  select attrelid, attnum, attname, format_type(atttypid, atttypmod) as type_name, attidentity, attgenerated,
    coalesce(adbin, typdefaultbin)::text as tree
  from reached r
  join pg_attribute on attrelid = r.oid and attnum > 0 and not attisdropped
  join pg_type t on t.oid = atttypid
  left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
),
-- For each table, its columns' names by number.
numbered as materialized (
  select r.oid, array(select attname::text from pg_attribute where attrelid = r.oid and attnum > 0 order by attnum) as names
  from reached r
),
-- Who is shown which rows by which policy.
bindings as materialized (
  select polrelid, polpermissive, regexp_replace(polqual::text, ':location -?\d+', '', 'g') as test,
    polqual::text ~ '^\{CONST ' as is_constant,
    exists (select from unnest(polroles) r where case r when 0 then true else pg_has_role(reader, r, 'usage') end) as binds_reader,
    exists (select from unnest(polroles) r where case r when 0 then true else pg_has_role(r, 'usage') end) as binds_writer
  from pg_policy, asked
  where polcmd in ('r', '*') and polqual is not null
)
select convert_to(json_build_object(
  'readable', (
    select coalesce(json_object_agg(oid::int8, case when not has_table_privilege(reader, oid, 'select') then array(
      select attname from pg_attribute
      where attrelid = c.oid and attnum > 0 and not attisdropped and has_column_privilege(reader, c.oid, attnum, 'select')
    ) end), '{}')
    from pg_class c, asked
    where oid >= 16384 and relkind in ('r', 'p', 'v', 'm', 'f', 'S') and has_any_column_privilege(reader, oid, 'select')
  ),
  'usable', array(select oid::int8 from pg_namespace, asked where has_schema_privilege(reader, oid, 'usage')),
  'barred_views', array(
    select distinct v.oid::int8
    from asked, pg_class v
    join pg_rewrite w on w.ev_class = v.oid
    join pg_depend on (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass) and refobjid <> v.oid
    where v.reloptions is not null and ev_type = '1'
      and exists (select from pg_options_to_table(v.reloptions) where case when option_name = 'security_invoker' then option_value::bool end)
      and not case refobjsubid when 0 then has_table_privilege(reader, refobjid, 'select')
        else has_column_privilege(reader, refobjid, refobjsubid::int2, 'select') end
  ),
  'barred_functions', array(
    select oid::int8 from pg_proc, asked
    where proacl is not null and has_function_privilege(oid, 'execute') and not has_function_privilege(reader, oid, 'execute')
  ),
  'unbound', array(
    select c.oid::int8 from pg_class c, asked join pg_roles r on r.oid = reader
    where relrowsecurity and not rolbypassrls and (relforcerowsecurity or not pg_has_role(reader, relowner, 'usage'))
      and (not row_security_active(c.oid) or c.oid in (
        select polrelid from bindings
        group by polrelid, polpermissive, test, is_constant
        having case when polpermissive then is_constant and bool_or(binds_writer) and not bool_or(binds_reader)
          else bool_or(binds_reader) and not bool_or(binds_writer) end))
  ),
  'tables', (
    select coalesce(json_object_agg(t.oid::int8, json_build_object(
      'columns', coalesce(described, '[]'),
      'can_select_all', has_table_privilege(t.oid, 'select'),
      'can_delete', has_table_privilege(t.oid, 'delete'),
      'keys', array(
        select to_json(array(select names[n] from unnest((indkey::int2[])[0:indnkeyatts - 1]) n))
        from pg_index
        where indrelid = t.oid and indisunique and indisvalid and indpred is null and indexprs is null
          -- A plain `=` must mean what the index does.
          and indclass::oid[] <@ array(select oid from pg_opclass where opcdefault)
          and not exists (
            select from unnest((indkey::int2[])[0:indnkeyatts - 1], indcollation::oid[]) k (n, sorted_by)
            join pg_attribute on (attrelid, attnum) = (t.oid, n)
            where not attnotnull or attcollation <> sorted_by)
        order by not indisprimary, indexrelid),
      'partition_key', array(
        select names[n] from pg_partitioned_table, lateral (
          select unnest(partattrs::int2[])
          union select found[1]::int2 from regexp_matches(partexprs::text, ':varattno (\d+)', 'g') found
        ) numbers (n)
        where partrelid = t.oid and n > 0),
      'checks', array(
        select json_build_array('the constraint ' || conname, {fields})
        from pg_constraint, cast(conbin as text) tree where conrelid = t.oid and contype = 'c' order by oid),
      'expressions', array(
        select json_build_array(name, {fields})
        from (
          select 'the index ' || relname, concat(indexprs, ' ', indpred)
          from pg_index join pg_class on oid = indexrelid where indrelid = t.oid
          union all select 'the partition key', concat(partexprs) from pg_partitioned_table where partrelid = t.oid
          union all select 'the statistics object ' || stxname, concat(stxexprs) from pg_statistic_ext where stxrelid = t.oid
        ) stored (name, tree)
        where length(tree) > 1 order by name),
      'row_policies', (
        select {fields}
        from (select string_agg(concat(polqual, ' ', polwithcheck), ' ') from pg_policy where polrelid = t.oid) stored (tree)),
      'action', (
        select case when pg_relation_is_updatable(ev_class, true) <> 0 then ev_action::text end
        from pg_rewrite where ev_class = t.oid and ev_type = '1'),
      'triggers', array(
        select json_build_object('name', tgname, 'flags', tgtype, 'columns', array(select names[n] from unnest(tgattr::int2[]) n))
        from pg_trigger g
        where tgrelid = t.oid and tgenabled <> 'D'
          -- Before Postgres 15 a partition's copy of a trigger counts as internal.
          and (not tgisinternal or tgfoid >= 16384 or tgconstraint = 0)
        order by tgname),
      'rules', array(
        select json_build_object('name', rulename, 'event', ev_type, 'is_instead', is_instead)
        from pg_rewrite where ev_class = t.oid and ev_type <> '1' and ev_enabled <> 'D' order by rulename),
      -- A partition that is referred to has a copy of the key, under a name of its own.
      'cascades', array(
        select json_build_object(
          'name', root.conname, 'table', root.conrelid::int8, 'on_delete', confdeltype, 'on_update', confupdtype,
          'is_inherited', root.confrelid <> t.oid,
          'referenced', array(select names[n] from unnest(confkey) n),
          'columns', array(
            select attname from unnest(conkey) with ordinality k (n, place)
            join pg_attribute on (attrelid, attnum) = (c.conrelid, n) order by place))
        from pg_constraint c, lateral (
          with recursive line as (
            select c.conname, c.conrelid, c.confrelid, c.conparentid
            union all select p.conname, p.conrelid, p.confrelid, p.conparentid from pg_constraint p join line on p.oid = line.conparentid
          )
          select conname, conrelid, confrelid from line where conparentid = 0
        ) root
        where c.oid in (select tgconstraint from pg_trigger where tgrelid = t.oid) and c.confrelid = t.oid
          and (confdeltype in ('c', 'n', 'd') or confupdtype in ('c', 'n', 'd'))
        order by c.oid)
    )), '{}')
    from numbered t
    left join (
      select attrelid, json_agg(json_build_object(
        'name', attname, 'type_name', type_name, 'is_identity', attidentity <> '', 'is_generated', attgenerated <> '',
        'default', case when tree is not null then {fields} end,
        'sources', array(select distinct names[found[1]::int] from regexp_matches(tree, ':varattno ([1-9]\d*)', 'g') found),
        'reads_clock', coalesce(tree ~ 'SQLVALUEFUNCTION :op [0-8] ', false),
        'can_select', has_column_privilege(attrelid, attnum, 'select'),
        'can_insert', has_column_privilege(attrelid, attnum, 'insert'),
        'can_update', has_column_privilege(attrelid, attnum, 'update')
      ) order by attnum) as described
      from columns join numbered on oid = attrelid
      group by attrelid
    ) by_table on attrelid = t.oid
  )
)::text, case getdatabaseencoding() when 'SQL_ASCII' then 'SQL_ASCII' else 'UTF8' end)
