-- Every table and view that is not the system's, with what a view over it has to know.
select to_json(r)::text from (
  select c.oid::int8, n.nspname as schema, c.relname as name, c.relkind as kind,
    pg_get_userbyid(c.relowner) as owner, d.description as comment,
    exists (select from pg_depend where (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e')) as in_extension,
    array(select inhparent::int8 from pg_inherits where inhrelid = c.oid) as parents,
    exists (
      select from pg_options_to_table(c.reloptions)
      where case when option_name = 'security_invoker' then option_value::bool end
    ) as is_invoker,
    coalesce(w.xmin = d.xmin, false) as is_as_commented,
    array(
      select distinct jsonb_build_array(refobjid::int8, refobjsubid) from pg_depend
      where (classid, objid, refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass) and refobjid <> c.oid
    ) as sources,
    coalesce((select conkey from pg_constraint where conrelid = c.oid and contype = 'p'), '{}') as primary_key,
    array(
      select json_build_object('columns', conkey, 'table', confrelid::int8, 'references', confkey)
      from pg_constraint where conrelid = c.oid and contype = 'f' and conparentid = 0 order by conname
    ) as foreign_keys,
    array(
      select distinct jsonb_build_array(sn.nspname, s.relname)
      from pg_attrdef a
      join pg_depend on (classid, objid, refclassid) = ('pg_attrdef'::regclass, a.oid, 'pg_class'::regclass)
      join pg_class s on s.oid = refobjid and s.relkind = 'S'
      join pg_namespace sn on sn.oid = s.relnamespace
      where adrelid = c.oid
    ) as sequences,
    c.relrowsecurity as has_row_security,
    array(
      select json_build_object(
        'name', polname, 'is_permissive', polpermissive,
        'roles', array(select pg_get_userbyid(role) from unnest(polroles) role where role <> 0),
        'reads', array(
          select distinct refobjid::int8 from pg_depend
          where (classid, objid, refclassid) = ('pg_policy'::regclass, p.oid, 'pg_class'::regclass) and refobjid <> c.oid))
      from pg_policy p where polrelid = c.oid and polcmd in ('r', '*') and c.relrowsecurity order by polname
    ) as policies,
    array(
      select json_build_object(
        'number', attnum, 'name', attname, 'type_name', format_type(atttypid, atttypmod),
        'type', atttypid::int8, 'collation', attcollation::int8,
        'comment', col_description(c.oid, attnum), 'is_inherited', attinhcount > 0,
        'is_indexed', exists (select from pg_index where indrelid = c.oid and indkey[0] = attnum and indisvalid),
        'computed_from', array(
          select found[1]::int from pg_attrdef, regexp_matches(adbin::text, ':varattno (\d+)', 'g') found
          where attgenerated <> '' and (adrelid, adnum) = (c.oid, attnum)))
      from pg_attribute
      where attrelid = c.oid and attnum > 0 and not attisdropped
      order by attnum
    ) as columns
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  left join pg_description d on (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, 0)
  left join pg_rewrite w on w.ev_class = c.oid and w.ev_type = '1'
  where c.relkind in ('r', 'p', 'v', 'm', 'f') and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
  order by n.nspname, c.relname
) r
